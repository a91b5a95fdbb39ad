import signal

import pytest

from support.daemon import COMMAND, eventually


@pytest.fixture
def slow_start(axl):
    """The command stays in its imports until this returns."""
    (axl.folder / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "def hold(event, arguments):\n"
        "    while event == 'import' and arguments[0] == 'typer' and not os.path.exists(__file__ + '.go'):\n"
        "        time.sleep(0.01)\n"
        "sys.addaudithook(hold)\n"
    )
    axl.env["PYTHONPATH"] = str(axl.folder)
    return (axl.folder / "sitecustomize.py.go").touch


@pytest.mark.parametrize("panes", ["off", "tmux"])
def test_what_is_typed_before_the_ui_is_up_shows_at_once_and_reaches_it(axl, tmux, slow_start, panes):
    axl.script({"root": [{"text": "Heard you."}]})
    terminal = tmux.terminal([COMMAND, "--subagent-panes", panes], axl.env, cwd=axl.project)
    eventually(lambda: b"> " in terminal.output)
    terminal.type("hellx\x7fo \x1b[200~日本\rtwo\x1b[201~\rnext")
    eventually(lambda: "> hello 日本 two next".encode() in terminal.output)
    slow_start()
    eventually(lambda: b"Heard you." in terminal.output, 60)
    [root] = [root for root in axl.json("ls") if root["cwd"] == str(axl.project)]
    assert [e["message"]["text"] for e in axl.log(root["id"]) if "message" in e] == ["hello 日本\ntwo"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_command_that_ends_before_the_ui_leaves_the_terminal_as_it_was(axl, tmux, slow_start, interrupted):
    script = f'trap : INT; stty -g; {COMMAND} --nonsense; echo "[$?]"; stty -g; echo end; exec cat'
    pane = tmux.run("sh", "-c", script, env=axl.env, cwd=axl.project, size=(200, 20))
    tmux.wait_for(pane, ">")
    tmux.keys(pane, "C-c") if interrupted else slow_start()
    before, *said, after, _ = tmux.wait_for(pane, "end").strip().splitlines()
    assert before == after and said[-1] == f"[{128 + signal.SIGINT if interrupted else 2}]"
    assert ">" not in "".join(said)


def test_a_prompt_on_the_command_line_is_the_first_message_with_options_on_both_sides(axl, tmux):
    axl.script({"root": [{"text": "Heard you."}]})
    (axl.project / "notes.txt").write_text("Notes.")
    command = [COMMAND, "--access", "read", "- fix\n- test", "--attach", "notes.txt"]
    terminal = tmux.terminal(command, axl.env, cwd=axl.project)
    eventually(lambda: b"Heard you." in terminal.output, 60)
    [root] = [root for root in axl.json("ls") if root["cwd"] == str(axl.project)]
    log = axl.log(root["id"])
    [message] = [event["message"] for event in log if "message" in event]
    assert message["text"] == "- fix\n- test" and message["attachments"][0]["name"] == "notes.txt"
    assert log[0]["spec"]["authority"]["access"] == "read"

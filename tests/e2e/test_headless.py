"""Trees driven through the installed command."""

import json
import signal
import subprocess

from support.daemon import COMMAND, call, eventually, spawn

HEADLESS = ("--subagent-panes", "headless")
REVIEW = {
    "root": ["lead-coordinator"],
    "lead-coordinator": ["architecture-reviewer", "test-reviewer"],
    "architecture-reviewer": ["boundary-reviewer", "lifecycle-reviewer"],
    "test-reviewer": ["coverage-reviewer"],
    "boundary-reviewer": [],
    "lifecycle-reviewer": [],
    "coverage-reviewer": [],
}


def walk(node):
    yield node
    for child in node["children"]:
        yield from walk(child)


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def held_child(axl, name="scout"):
    gate = axl.folder / "gate"
    axl.script(
        {
            "root": [{"calls": [spawn(name)]}, {"text": "all done", "after": [name]}],
            "*": [{"text": "found it", "until_file": str(gate)}],
        }
    )
    return gate


def root_of(axl, status):
    def find():
        return [r for r in axl.json("ls") if r["cwd"] == str(axl.project) and r["status"] == status]

    return eventually(find)[0]["id"]


def repository(axl):
    (axl.project / "a.txt").write_text("one\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *step]
        subprocess.run(git, cwd=axl.project, env=axl.env, check=True, capture_output=True)


def test_six_subagents_report_bottom_up_over_http(axl, provider):
    provider.script(
        {
            name: [{"calls": [spawn(child) for child in children]}] * bool(children)
            + [{"text": f"<findings of {name}>", "after": children}]
            for name, children in REVIEW.items()
        }
    )
    axl.env |= provider.env()
    outcome = axl.json(*HEADLESS, "run", "Review it.")
    assert list(outcome) == ["session", "status", "answer", "error", "usage", "tree"]
    assert (outcome["status"], outcome["answer"]) == ("completed", "<findings of root>")
    nodes = list(walk(outcome["tree"]))
    assert {node["name"]: [child["name"] for child in node["children"]] for node in nodes} == REVIEW
    assert outcome["usage"]["input_tokens"] == sum(node["usage"]["input_tokens"] for node in nodes) > 0
    for name, children in REVIEW.items():
        text = provider.last_request(name).text
        for other in REVIEW.keys() - {name}:
            assert text.count(f"<findings of {other}>") == (other in children)

    root = outcome["session"]
    assert axl.json("tree", root) == outcome["tree"]
    assert axl.json("wait", root[:-1]) == outcome
    assert "      └─ coverage-reviewer" in axl.cli("tree", root).stdout
    assert "← lead-coordinator: completed" in axl.cli("log", root).stdout
    assert lines(axl.cli("log", root, "--json").stdout) == axl.log(root)
    assert axl.cli("timeline", root).stdout.count("█") > 7
    assert [row["name"] for row in axl.json("timeline", root)] == [node["name"] for node in nodes]


def test_a_piped_answer_is_exact_in_any_locale_and_a_transcript_is_safe(axl):
    answer = "naïve 日本 \x1b]0;title\x07[/b]\r\n"
    axl.script({"root": [{"text": answer}]})
    env = axl.env | {"LANG": "C", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([COMMAND, "run", b"caf\xe9"], cwd=axl.project, env=env, capture_output=True)
    assert (done.stdout, done.stderr) == (answer.encode(), b"")
    assert "naïve 日本 [/b]\n" in axl.cli("log", root_of(axl, "completed")).stdout


def test_each_ending_has_its_exit_status_and_one_line(axl):
    assert "axl login" in axl.cli("run", "hi", status=2).stderr
    assert "nosuch" in axl.cli("tree", "nosuch", status=2).stderr
    axl.script({"root": [{"fail": "on purpose"}]})
    failed = axl.cli("run", "hi", status=1)
    assert (failed.stdout, failed.stderr.count("\n")) == ("", 1)
    assert "on purpose" in failed.stderr
    axl.script({"root": [{"calls": [call("find", glob="*")], "repeat": True}]})
    assert axl.json("run", "hi", "--max-steps", "2", status=3)["tree"]["result"]["reason"] == "max_steps"


def test_events_are_those_of_this_prompt_which_keeps_the_last_ones_delegation(axl):
    axl.script(
        {
            "root": [{"text": "first"}, {"calls": [spawn("late")]}, {"text": "second", "after": ["late"]}],
            "late": [{"text": "ok"}],
        }
    )
    first = lines(axl.cli("run", "one", "--events", *HEADLESS).stdout)
    root = first[0]["session"]
    second = lines(axl.cli("run", "-", "--session", root, "--events", input="two").stdout)
    assert [event for event in first + second if event["session"] == root] == axl.log(root)
    assert len({event["session"] for event in second}) == 2


def test_an_edit_is_refused_without_yes_and_waits_in_the_inbox_when_detached(axl):
    write = {"calls": [call("write", path="new.txt", content="hi\x1b[2J")]}
    ask = {"calls": [call("ask_user", question="Which colour?", options=["red", "blue"])]}
    axl.script({"root": [write, write, ask, {"text": "done"}]})
    assert axl.cli("run", "go").stdout == "done\n"
    root = axl.cli("run", "go", "--detach").stdout.strip()

    def request():
        return eventually(lambda: [each for each in axl.json("approvals") if each["session"] == root])[0]

    first = request()
    assert (first["tool"], first["arguments"]["path"]) == ("write", "new.txt")
    assert "\x1b" not in axl.cli("approvals").stdout
    assert f"axl approve {first['id']}" in axl.cli("wait", root, "--timeout", "0.3", status=124).stderr
    axl.cli("deny", first["id"], "not that name")
    assert not (axl.project / "new.txt").exists()
    axl.cli("approve", request()["id"])
    axl.cli("answer", request()["id"], "green")
    assert axl.cli("wait", root).stdout == "done\n"
    assert (axl.project / "new.txt").exists()
    told = [event["result"]["text"] for event in axl.log(root) if event["type"] == "tool_finished"]
    assert "not that name" in told[0]
    assert "green" in told[2]


def test_ctrl_c_interrupts_the_tree_and_resume_continues_it(axl):
    gate = held_child(axl)
    run = axl.popen("run", "go", "--json", *HEADLESS)
    root = root_of(axl, "waiting")
    run.send_signal(signal.SIGINT)
    outcome = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, [node["status"] for node in walk(outcome["tree"])]) == (130, ["aborted"] * 2)
    assert len(axl.json("resume", root)["sessions"]) == 2
    watch, follow = axl.popen("tree", root, "--watch", "--json"), axl.popen("log", root, "--follow")
    assert json.loads(watch.stdout.readline())["result"] is None
    gate.touch()
    assert lines(watch.stdout.read())[-1]["status"] == "completed"
    assert "all done" in follow.communicate(timeout=60)[0]
    assert (watch.wait(60), follow.returncode) == (0, 0)


def test_a_person_steers_children(axl):
    gate = held_child(axl)
    root = axl.cli("run", "go", "--detach", *HEADLESS).stdout.strip()
    helper = axl.cli("spawn", root, "second-opinion", "Look again.", "--access", "read").stdout.strip()
    assert axl.log(helper)[0]["spec"]["authority"]["access"] == "read"
    eventually(lambda: any(event["type"] == "handed_over" for event in axl.log(helper)))
    axl.cli("withdraw", helper, axl.cli("send", helper, "never mind").stdout.strip())
    axl.cli("send", "second-opinion", "this instead", "--interrupt")
    transcript = axl.cli("log", helper).stdout
    assert "this instead" in transcript
    assert "never mind" not in transcript
    assert axl.json("interrupt", helper) == axl.json("dispose", helper) == {"sessions": [helper]}
    assert "axl attach" in axl.cli("focus", helper, status=1).stderr
    gate.touch()
    assert axl.cli("wait", root).stdout == "all done\n"


def test_one_sessions_model_shell_files_and_compaction(axl):
    repository(axl)
    axl.script({"root": [{"text": "ok"}]})
    root = axl.json("run", "go")["session"]
    assert "off" in axl.cli("spawn", root, "child", "task", status=2).stderr
    other = axl.folder / "other.json"
    other.write_text((axl.folder / "script.json").read_text())
    assert axl.cli("model", root, f"script:{other}").stdout == "scripted model (other.json)\n"
    assert "one" in axl.cli("shell", root, "cat a.txt; false", status=1).stdout
    assert axl.cli("files", root, "a.t").stdout == "a.txt\n"
    axl.cli("compact", root)
    eventually(lambda: any(event["type"] == "compacted" for event in axl.log(root)))


def test_undo_asks_first_and_can_be_redone(axl):
    repository(axl)
    axl.script({"root": [{"calls": [call("bash", command="echo two > a.txt")]}, {"text": "ok"}]})
    root, file = axl.json("--yes", "run", "go")["session"], axl.project / "a.txt"
    assert axl.cli("undo", root, status=2).stdout == "undo  a.txt\n"
    assert file.read_text() == "two\n"
    assert axl.json("undo", root, "--yes") == {"applied": True, "files": ["a.txt"], "kept": []}
    assert file.read_text() == "one\n"
    axl.cli("undo", root, "--redo", "--yes")
    assert file.read_text() == "two\n"


def test_a_conflicting_childs_work_can_be_seen_and_merged_later(axl):
    repository(axl)
    gate, file = axl.folder / "gate", axl.project / "a.txt"
    axl.script(
        {
            "root": [{"calls": [spawn("rival", isolation="worktree")]}, {"text": "ok", "after": ["rival"]}],
            "rival": [
                {"calls": [call("bash", command="echo theirs > a.txt")]},
                {"text": "ok", "until_file": str(gate)},
            ],
        }
    )
    root = axl.cli("run", "go", "--yes", "--detach", *HEADLESS).stdout.strip()
    child = eventually(lambda: axl.json("tree", root)["children"])[0]["id"]
    eventually(lambda: any(event["type"] == "tool_finished" for event in axl.log(child)))
    file.write_text("mine\n")
    gate.touch()
    axl.cli("wait", root)
    assert "+theirs" in axl.cli("diff", child).stdout
    assert "a.txt" in axl.cli("merge", child, status=1).stderr
    file.write_text("one\n")
    assert axl.cli("merge", child).stdout == "a.txt\n"
    assert file.read_text() == "theirs\n"


def test_a_key_from_stdin_is_stored_and_never_shown(own_axl, provider):
    key, url = "sk-from-stdin-0123456789", provider.env()["AXL_BASE_URL"]
    own_axl.start()
    own_axl.cli(
        "login", "openai", "--base-url", url, "--model", "openai/local", "--no-verify", input=f"{key}\r\n"
    )
    assert own_axl.json("models")["current"] == "openai/local"
    report = own_axl.cli("doctor", status=None).stdout
    assert "tmux" in report
    assert key not in report
    holders = [
        path for path in own_axl.home.path.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]
    assert [path.stat().st_mode & 0o777 for path in holders] == [0o600]


def test_trust_is_given_and_taken_back(axl):
    (axl.project / ".axl").mkdir()
    (axl.project / ".axl" / "config.toml").write_text('access = "full"')
    assert "not trusted" in axl.cli("trust", "--show").stdout
    assert axl.json("trust") == {"project": str(axl.project), "keys": ["access"], "trusted": True}
    assert axl.json("trust", "--revoke")["trusted"] is False


def test_in_tmux_a_run_draws_its_tree_and_gives_children_panes(axl, tmux):
    gate = held_child(axl)
    pane = tmux.start(axl, "run", "go", "--subagent-panes", "tmux", size=(200, 50))
    tmux.wait_for(tmux.child("scout"), "found it")
    tmux.wait_for(pane, "◐ waiting")
    gate.touch()
    screen = tmux.wait_for(pane, "[exit 0]")
    assert (screen.count("└─ scout"), screen.count("✓ completed")) == (1, 2)
    assert "all done" in screen
    eventually(lambda: not tmux.children())


def test_approving_an_escalation_for_the_tree_says_that_it_counts_once(axl):
    axl.script({"root": [{"calls": [call("bash", command="true", escalate="why")]}, {"text": "done"}]})
    root = axl.cli("run", "go", "--detach").stdout.strip()
    request = eventually(lambda: [each for each in axl.json("approvals") if each["session"] == root])[0]
    assert "Allowed once" in axl.cli("approve", request["id"], "--tree").stderr


def test_the_live_tree_leaves_no_scraps_when_its_pane_narrows(axl, tmux):
    gate = axl.folder / "gate"
    axl.script({"root": [{"text": "the end", "until_file": str(gate)}]})
    pane = tmux.run("sh", "-c", "seq 50; axl run go; sleep 600", env=axl.env, cwd=axl.project)
    tmux.wait_for(pane, "1 agent")
    tmux("resize-window", "-t", pane, "-x", "30")
    eventually(lambda: any(line.endswith("…") for line in tmux.capture(pane).splitlines()))
    gate.touch()
    tmux.wait_for(pane, "\nthe end")
    assert [line[:4] for line in tmux.capture(pane).strip().splitlines()[-4:]] == [
        "50",
        "root",
        "1 ag",
        "the ",
    ]

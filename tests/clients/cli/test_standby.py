import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.daemon import COMMAND, Axl, alive, eventually

TRACED = {"PYTHONPROFILEIMPORTTIME": "1"}


def standby_of(axl):
    wanted = ["axl.clients.cli.standby", str(axl.home.path)]
    found = [p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [])[-2:] == wanted]
    return min(found, key=psutil.Process.create_time, default=None)


def handed_over(done):
    return " typer\n" not in done.stderr


def with_standby(axl):
    eventually(lambda: handed_over(axl.cli("ls", env=TRACED)), 60)
    eventually(lambda: not standby_of(axl).children())
    return standby_of(axl)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standby")
    owner = Axl(folder / "home", folder)
    with owner.daemon:
        owner.start()
        yield owner.home.path


@pytest.fixture
def axl(home, tmp_path):
    return Axl(home, tmp_path)


def test_a_command_that_is_handed_over_has_its_callers_folder_environment_streams_and_status(axl):
    with_standby(axl)
    command = 'echo "$MARK in $PWD"'
    axl.script({"root": [{"calls": [{"tool": "bash", "arguments": {"command": command}}]}, {"text": "Süß."}]})
    mask = os.umask(0o027)
    try:
        done = axl.cli(
            "--yes", "run", "-", "--json", "--junit", "r.xml", input="Go.", env=TRACED | {"MARK": "m"}
        )
    finally:
        os.umask(mask)
    outcome = json.loads(done.stdout)
    assert handed_over(done) and outcome["answer"] == "Süß."
    assert f"m in {axl.project}" in json.dumps(axl.log(outcome["session"]))
    assert (axl.project / "r.xml").stat().st_mode & 0o777 == 0o640

    axl.script({"root": [{"text": ""}]})
    assert handed_over(axl.cli("run", "Go.", status=1, env=TRACED))
    assert "No such option" in axl.cli("ls", "--nonsense", status=2).stderr
    env = axl.env | TRACED | {"AXL_DEBUG": "1"}
    traced = subprocess.run([COMMAND, "tree", "nobody"], env=env, capture_output=True, text=True)
    assert handed_over(traced) and "Traceback" in traced.stderr and "no session 'nobody'" in traced.stderr


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["ls"], {"AXL_STANDBY": "false"}),
        (["run", "Go.", "--junit", "/dev/null"], {}),
        (["run", "Go.", "--subagent-panes", "tmux"], {}),
    ],
)
def test_a_command_that_does_not_suit_runs_by_itself_and_once(axl, arguments, env):
    with_standby(axl)
    axl.script({"root": [{"text": "Done."}]})
    assert not handed_over(axl.cli(*arguments, env=TRACED | env))
    assert sum(root["cwd"] == str(axl.project) for root in axl.json("ls")) == (arguments[0] == "run")


@pytest.mark.parametrize(
    ("number", "status", "tree"),
    [(signal.SIGINT, 130, "aborted"), (signal.SIGTERM, -15, "running"), (signal.SIGKILL, -9, "running")],
)
def test_a_signal_reaches_the_fork_and_no_fork_is_left(axl, number, status, tree):
    standby = with_standby(axl)
    axl.script({"root": [{"text": "Working", "until_file": str(axl.folder / "never")}]})
    command = axl.popen("run", "Go.", "--events")
    session = next(json.loads(line)["session"] for line in command.stdout if "handed_over" in line)
    [fork] = standby.children()
    command.send_signal(number)
    command.communicate(timeout=30)
    assert command.returncode == status
    eventually(lambda: not alive(fork.pid))
    assert axl.json("tree", session)["status"] == tree
    axl.cli("dispose", session)


def test_ctrl_z_stops_the_fork_too(axl):
    standby = with_standby(axl)
    axl.script({"root": [{"text": "Done.", "until_file": str(axl.project / "go")}]})
    command = axl.popen("run", "Go.", "--events", process_group=0)
    assert command.stdout.readline()
    [fork] = standby.children()
    command.send_signal(signal.SIGTSTP)
    eventually(lambda: {fork.status(), psutil.Process(command.pid).status()} == {psutil.STATUS_STOPPED})
    (axl.project / "go").touch()
    command.send_signal(signal.SIGCONT)
    assert "run_finished" in command.communicate(timeout=30)[0] and command.returncode == 0


def test_ctrl_z_does_nothing_where_no_shell_could_continue_the_command(axl):
    with_standby(axl)
    axl.script({"root": [{"text": "Done.", "until_file": str(axl.project / "go")}]})
    command = axl.popen("run", "Go.", "--events", start_new_session=True)
    assert command.stdout.readline()
    command.send_signal(signal.SIGTSTP)
    (axl.project / "go").touch()
    assert "run_finished" in command.communicate(timeout=30)[0] and command.returncode == 0


@pytest.mark.parametrize("standby", ["true", "false"])
def test_a_command_in_the_background_draws_nothing_over_the_shell(axl, tmux, standby):
    with_standby(axl)
    axl.script({"root": [{"text": "All done.", "until_file": str(axl.project / "go")}]})
    pane = tmux.run("bash", "--norc", env=axl.env | {"AXL_STANDBY": standby}, cwd=axl.project, size=(200, 30))
    tmux.keys(pane, f"{COMMAND} run Go.", "Enter")
    tmux.wait_for(pane, "writing")
    tmux.keys(pane, "C-z")
    tmux.wait_for(pane, "Stopped")
    tmux.keys(pane, "seq 701 704; bg; touch go; wait; echo [$?]", "Enter")
    after = tmux.wait_for(pane, "[0]").partition("Stopped")[2]
    assert "701\n702\n703\n704\n" in after and "All done." in after and "1 agent" not in after


def test_commands_work_while_the_standby_is_frozen_or_dead_and_it_ends_with_the_daemon(own_axl):
    del own_axl.env["AXL_STANDBY"]
    own_axl.start()
    standby = with_standby(own_axl)
    standby.suspend()
    try:
        assert not handed_over(own_axl.cli("ls", env=TRACED))
    finally:
        standby.kill()
    standby = with_standby(own_axl)
    own_axl.cli("daemon", "stop")
    eventually(lambda: not alive(standby.pid))
    assert not (own_axl.home.path / "standby.sock").exists()


def test_the_entry_point_imports_nothing_heavy():
    code = "import sys, axl.clients.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "axl.clients.cli.standby.handover" in loaded
    assert not {"typer", "pydantic", "anyio", "socket", "axl.protocol"} & set(loaded)

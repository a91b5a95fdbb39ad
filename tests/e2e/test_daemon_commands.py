"""The process host: starting, finding, stopping and outliving a daemon."""

import json
import os
import subprocess
import threading

import psutil
from filelock import FileLock

from support.daemon import Axl, alive, call, eventually, spawn


def held_tree(axl):
    """A root that waits for a child, which answers once the returned file exists."""
    gate = axl.folder / "gate"
    axl.script(
        {
            "root": [{"calls": [spawn("scout")]}, {"text": "all done", "after": ["scout"]}],
            "scout": [{"text": "found it", "until_file": str(gate)}],
        }
    )
    return gate


def waiting_root(axl):
    return eventually(lambda: [root for root in axl.json("ls") if root["status"] == "waiting"])[0]["id"]


def test_status_has_every_key_and_starts_nothing(own_axl):
    assert own_axl.json("daemon", "status") == {
        "running": False,
        "pid": None,
        "instance": None,
        "wire_version": None,
        "busy": False,
        "clients": 0,
    }
    assert "No daemon" in own_axl.cli("daemon", "stop").stderr
    assert not own_axl.home.daemon_log.exists()


def test_ten_racing_commands_start_one_daemon_that_holds_no_credential(own_axl):
    own_axl.env |= {"OPENAI_API_KEY": "sk-kept-out", "NO_PROXY": "localhost"}
    racers = [own_axl.popen("daemon", "start", "--json") for _ in range(10)]
    seen = set()
    while any(racer.poll() is None for racer in racers):
        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[-2:] == ["axl.supervisor", str(own_axl.home.path)]:
                seen.add(process.pid)
        threading.Event().wait(0.1)
    answers = [racer.communicate() for racer in racers]
    assert [error for _, error in answers] == [""] * 10
    (pid,) = {json.loads(output)["pid"] for output, _ in answers}
    assert seen <= {pid}
    daemon = psutil.Process(pid)
    assert (daemon.cwd(), os.getsid(pid)) == ("/", pid)
    assert daemon.environ()["NO_PROXY"] == "localhost"
    assert "OPENAI_API_KEY" not in daemon.environ()


def test_a_very_long_home_works_and_is_private(tmp_path):
    axl = Axl(tmp_path / ("long " * 40) / ("ü" * 100), tmp_path)
    axl.script({"root": [{"text": "hello"}]})
    try:
        assert axl.cli("run", "hi").stdout == "hello\n"
        assert [folder.stat().st_mode & 0o777 for folder in (axl.home.path, axl.home.sockets)] == [0o700] * 2
    finally:
        axl.stop()


def test_a_command_waits_for_an_old_daemon_to_let_go_of_the_home(own_axl):
    own_axl.home.prepare()
    with FileLock(own_axl.home.lock):
        listing = own_axl.popen("ls", "--json")
        eventually((own_axl.home.path / "launch.lock").exists)
        assert listing.poll() is None
    assert listing.communicate(timeout=60) == ("[]\n", "")


def test_a_daemon_that_cannot_start_is_one_line_that_names_its_log(own_axl):
    own_axl.home.prepare()
    (own_axl.home.socket / "in the way").mkdir(parents=True)
    error = own_axl.cli("ls", status=1).stderr
    assert error.count("\n") == 1
    assert "could not start" in error
    assert str(own_axl.home.daemon_log) in error


def test_stopping_needs_consent_and_a_waiting_run_launches_no_other(own_axl):
    gate = held_tree(own_axl)
    own_axl.start()
    run = own_axl.popen("run", "go", "--subagent-panes", "headless", "--json")
    root, pid = waiting_root(own_axl), own_axl.status().pid
    assert "--interrupt" in own_axl.cli("daemon", "stop", "--yes", status=1).stderr
    assert "--yes" in own_axl.cli("daemon", "restart", "--interrupt", status=1).stderr
    assert own_axl.status().pid == pid

    own_axl.cli("daemon", "stop", "--interrupt", "--yes")
    output, error = run.communicate(timeout=60)
    assert (run.returncode, json.loads(output)["session"]) == (1, root)
    assert "axl resume" in error
    assert own_axl.status() is None
    eventually(lambda: not alive(pid))

    assert f"axl resume {root}" in own_axl.cli("wait", root, "--timeout", "0.5", status=124).stderr
    gate.touch()
    own_axl.cli("resume", root)
    assert own_axl.cli("wait", root).stdout == "all done\n"
    before = own_axl.status().instance
    assert own_axl.json("daemon", "restart")["instance"] not in (before, None)


def test_a_run_outlives_a_crash_and_a_later_wait_resumes_nothing(own_axl):
    gate = held_tree(own_axl)
    own_axl.start()
    run = own_axl.popen("run", "go", "--subagent-panes", "headless")
    waiting_root(own_axl)
    own_axl.kill()
    gate.touch()
    output, error = run.communicate(timeout=60)
    assert (run.returncode, output) == (0, "all done\n")
    assert "crashed" in error

    gate.unlink()
    own_axl.cli("run", "go", "--subagent-panes", "headless", "--detach")
    root = waiting_root(own_axl)
    own_axl.kill()
    gate.touch()
    assert own_axl.json("wait", root, "--timeout", "0.5", status=124)["status"] == "paused"


def test_commands_do_not_inherit_the_signals_that_the_daemons_starter_ignored(own_axl):
    subprocess.run(["sh", "-c", "trap '' HUP QUIT; axl daemon start"], env=own_axl.env, check=True)
    own_axl.script({"root": [{"calls": [call("bash", command="echo ignored: $(trap)")]}, {"text": "done"}]})
    events = own_axl.log(own_axl.json("run", "go", "--yes")["session"])
    assert [each["result"]["text"] for each in events if each["type"] == "tool_finished"] == ["ignored:"]

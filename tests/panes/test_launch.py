"""From a plain terminal into a tmux session, and back out with the command's last words."""

import subprocess
import sys

import psutil
import pytest

from axl.panes.launch import check, enter_tmux
from axl.protocol.errors import BadConfiguration
from support.daemon import eventually
from support.tmux import Tmux

ENTER = (
    "import os, sys; from axl.panes.launch import enter_tmux;"
    "sys.exit(enter_tmux(sys.argv[1:], os.environ, os.getcwd()))"
)
ASK = 'echo "key $MY_KEY in $TMUX_PANE"; pwd > "$HOME/pwd"; read status; echo "last words" >&2; exit $status'


def enter(tmux, own_axl, cwd=None, **env):
    argv = [sys.executable, "-c", ENTER, "sh", "-c", ASK]
    terminal = tmux.terminal(argv, own_axl.env | {"MY_KEY": "s3cret"} | env, cwd=cwd)
    eventually(lambda: b"key s3cret in %" in terminal.output)
    return terminal


def after_tmux(terminal):
    return terminal.output.rpartition(b"\x1b[?1049l")[2].decode()


@pytest.mark.parametrize("running", [False, True], ids=["new-server", "running-server"])
def test_the_command_gets_the_whole_environment_and_tmux_no_secret(tmp_path, own_axl, binary, running):
    folder = tmp_path / "odd #{pid} $(x) 界;"
    folder.mkdir()
    with Tmux(tmp_path, binary, "set -g remain-on-exit on\nset -g detach-on-destroy off") as tmux:
        others = [tmux.run()] if running else []
        terminal = enter(tmux, own_axl, folder, TMUX=f"{tmux.folder}/stale,1,0", TMUX_PANE="%7")
        pane = tmux.panes()[-1]
        kept = tmux("show-environment", "-g") + tmux("show-environment", "-t", pane)
        server = psutil.Process(int(tmux.show(pane, "#{pid}")))
        processes = [server, *server.children(True), *psutil.Process(terminal.process.pid).children()]
        assert "s3cret" not in kept + str(server.environ())
        assert not [each for each in processes if each.is_running() and "s3cret" in str(each.cmdline())]
        terminal.type("3\r")
        assert terminal.wait() == 3
        assert "last words" in after_tmux(terminal)
        assert (tmp_path / "user" / "pwd").read_text() == f"{folder}\n"
        assert [pane.id for pane in tmux.panes()] == others


def test_detaching_leaves_the_command_running_and_says_how_to_return(tmp_path, own_axl, binary):
    with Tmux(tmp_path, binary) as tmux:
        terminal = enter(tmux, own_axl)
        terminal.type("\x02d")
        assert terminal.wait() == 0
        (pane,) = tmux.panes()
        assert f"tmux attach -t {tmux.show(pane, '#{session_name}')}" in after_tmux(terminal)


def test_destroy_unattached_lets_the_session_start_and_its_end_is_explained(tmp_path, own_axl, binary):
    (tmp_path / "user" / ".tmux.conf").write_text("set -g destroy-unattached on\n")
    with Tmux(tmp_path, binary) as tmux:
        terminal = enter(tmux, own_axl)
        terminal.type("\x02d")
        assert terminal.wait() == 1
        assert "axl --continue" in after_tmux(terminal)


def test_a_missing_or_old_tmux_points_to_headless(tmp_path):
    env = {"PATH": str(tmp_path)}
    with pytest.raises(BadConfiguration, match=r"not installed.*--subagent-panes headless"):
        enter_tmux(["true"], env, tmp_path)
    assert check(env).status == "warning"
    (tmp_path / "tmux").write_text("#!/bin/sh\necho tmux 3.1c\n")
    (tmp_path / "tmux").chmod(0o755)
    with pytest.raises(BadConfiguration, match=r"3\.2 or later.*--subagent-panes headless"):
        enter_tmux(["true"], env, tmp_path)


def test_the_commands_side_loads_no_textual():
    code = "import sys, axl.panes.launch, axl.panes.control; sys.exit('textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

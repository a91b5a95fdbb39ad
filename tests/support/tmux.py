"""A private tmux server, and terminals to sit at. Nothing here can reach anybody's own server."""

import fcntl
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.daemon import COMMAND, alive, eventually

BINARIES = [path for path in os.environ.get("AXL_TEST_TMUX", "").split(":") if path] or ["tmux"]
"""Every tmux to test against."""

_FIELDS = {
    "id": "pane_id",
    "window": "window_id",
    "pid": "pane_pid",
    "left": "pane_left",
    "top": "pane_top",
    "width": "pane_width",
    "height": "pane_height",
    "focused": "&&:#{pane_active},#{window_active}",
    "zoomed": "&&:#{pane_active},#{window_zoomed_flag}",
    "dead": "pane_dead",
    "session": "@axl_child_session",
    "title": "pane_title",
}
_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


@dataclass(frozen=True)
class Pane:
    id: str
    window: str
    pid: int
    left: int
    top: int
    width: int
    height: int
    focused: bool
    zoomed: bool
    dead: bool
    session: str
    """The id of the Axl child that it shows, or nothing."""
    title: str

    def __str__(self):
        return self.id


class Terminal:
    """A program on a pty of its own, as in a terminal window."""

    def __init__(self, argv, env, size=(120, 40), cwd=None):
        self._master, slave = os.openpty()
        self.resize(*size)
        self.output = b""
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL, *map(str, argv)],
            stdin=slave,
            env={"TERM": "xterm-256color"} | env,
            cwd=cwd,
        )
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def type(self, text):
        """Raw input: Alt+N is `"\\x1bn"`, Enter `"\\r"`."""
        os.write(self._master, text.encode())

    def resize(self, width, height):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))

    def wait(self):
        """The exit status, once all the output is in."""
        status = self.process.wait(60)
        self._reader.join(5)
        return status

    def close(self):
        """Close the window."""
        if self._master is not None:
            self.process.send_signal(signal.SIGHUP)
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.process.kill()
            self._reader.join(1)
            os.close(self._master)
            self._master = None

    def _read(self):
        with suppress(OSError, TypeError):
            while data := os.read(self._master, 65536):
                self.output = self.output[-1_000_000:] + data


class Tmux:
    """`config` is the text of a tmux.conf. The server starts with the first session.

    Wherever a pane is asked for, give its id or a `Pane`.
    """

    def __init__(self, tmp_path, binary=None, config="", socket_name="default"):
        self.binary = os.path.abspath(shutil.which(binary or BINARIES[0]) or "tmux is not installed")
        # A socket's path is too short for pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="axl-tmux-", dir="/tmp"))
        self.socket = self.folder / f"tmux-{os.getuid()}" / socket_name
        self.socket.parent.mkdir(mode=0o700)
        (self.folder / "bin").mkdir()
        (self.folder / "bin" / "tmux").symlink_to(self.binary)
        self._config = self.folder / "tmux.conf"
        self._config.write_text(f"set -g default-terminal tmux-256color\nset -s escape-time 20\n{config}\n")
        self._env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8", "SHELL": "/bin/sh"}
        self._terminals = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        for terminal in self._terminals:
            terminal.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def argv(self):
        return [self.binary, "-u", "-S", str(self.socket), "-f", str(self._config)]

    def __call__(self, *arguments, check=True):
        """Run a tmux command, and return what it prints."""
        done = subprocess.run(
            [*self.argv, *map(str, arguments)],
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        assert not (check and done.returncode), f"tmux {arguments}: {done.stderr}"
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def outside(self, env):
        """`env` for a program outside tmux, whose plain `tmux` is this binary and reaches this server."""
        return env | {"PATH": f"{self.folder}/bin:{env['PATH']}", "TMUX_TMPDIR": str(self.folder)}

    def inside(self, pane, env=None):
        """`env` as a program in that pane would have it."""
        server = f"{self.socket},{self.show(pane, '#{pid}')},0"
        return self.outside(env or self._env) | {"TMUX": server, "TMUX_PANE": str(pane)}

    def run(self, *argv, size=(120, 40), env=None, cwd=None):
        """A new session that runs `argv` (by default nothing much) in a window of `size`. Its pane's id."""
        variables = [f"{name}={value}" for name, value in self.outside(env or self._env).items()]
        command = ["/bin/sh", "-c", 'cd "$0" && exec env "$@"', f"{cwd or '/'}/", *variables]
        new = ["new-session", "-d", "-P", "-F", "#{pane_id}", "-x", size[0], "-y", size[1]]
        pane = self(*new, *command, *(argv or ["cat"]))
        if self.show(pane, "#{window_width} #{window_height}") != f"{size[0]} {size[1]}":
            # tmux 3.2 takes the size of the client that made the session.
            self("resize-window", "-t", pane, "-x", size[0], "-y", size[1])
            self("set-option", "-wu", "-t", pane, "window-size")
        return pane

    def start(self, axl, *arguments, size=(120, 40), env=None):
        """Run `axl ARGUMENTS` in a new session, and return the pane's id.

        The pane outlives the command, and then shows `[exit N]`.
        """
        shell = ["/bin/sh", "-c", 'trap : INT; "$@"; echo "[exit $?]"; exec cat', "sh"]
        return self.run(*shell, COMMAND, *arguments, size=size, env=axl.env | (env or {}), cwd=axl.project)

    def terminal(self, argv, env=None, size=(120, 40), cwd=None):
        """Run `argv` in a terminal window outside tmux."""
        self._terminals.append(Terminal(argv, self.outside(env or self._env), size, cwd))
        return self._terminals[-1]

    def attach(self, pane, size=None):
        """A real client on that pane's session. By default the window keeps its size."""
        width, height, session = self.show(pane, "#{window_width} #{window_height} #{session_id}").split()
        size = size or (int(width), int(height) + 1)
        client = self.terminal([*self.argv, "attach-session", "-t", session], size=size)
        eventually(lambda: str(client.process.pid) in self("list-clients", "-F", "#{client_pid}").split())
        return client

    def show(self, pane, format):
        return self("display-message", "-p", "-t", pane, format)

    def keys(self, pane, *keys):
        """Keys by tmux's names, such as `Enter`, `M-n` and `C-t`."""
        self("send-keys", "-t", pane, *keys)

    def type(self, pane, text):
        self("send-keys", "-t", pane, "-H", *(f"{byte:02x}" for byte in text.encode()))

    def paste(self, pane, text):
        (self.folder / "paste").write_text(text)
        self("load-buffer", self.folder / "paste", ";", "paste-buffer", "-d", "-p", "-t", pane)

    def capture(self, pane, *flags):
        return self("capture-pane", "-p", "-t", pane, *flags)

    def wait_for(self, pane, text, seconds=60):
        """Wait until the pane shows `text`, and return its screen."""
        try:
            return eventually(lambda: text in (screen := self.capture(pane)) and screen, seconds)
        except AssertionError:
            raise AssertionError(f"{text!r} never showed in:\n{self.capture(pane)}") from None

    def panes(self):
        """Every pane of the server."""
        format = "|".join(f"#{{{field}}}" for field in _FIELDS.values())
        found = []
        for line in self("list-panes", "-a", "-F", format, check=False).splitlines():
            values = line.split("|", len(_FIELDS) - 1)
            flags = (value == "1" for value in values[7:10])
            found.append(Pane(*values[:2], *map(int, values[2:7]), *flags, *values[10:]))
        return found

    def pane(self, pane):
        return next((found for found in self.panes() if found.id == str(pane)), None)

    def children(self):
        """Axl's tagged panes, by their children's names."""
        return {pane.title.removeprefix("axl:"): pane for pane in self.panes() if pane.session}

    def child(self, name, seconds=60):
        """Wait for that child's pane."""
        return eventually(lambda: self.children().get(name), seconds)

    def options(self, pane):
        """All that is set on the server, and on this pane, its window and its session."""
        scopes = [["-s"], ["-g"], ["-gw"], ["-t", pane], ["-w", "-t", pane], ["-p", "-t", pane]]
        return [self("show-options", *scope) for scope in scopes] + [self("show-hooks", "-g")]

    def kill(self):
        """End the server and whatever runs in its panes."""
        pid = self("display-message", "-p", "#{pid}", check=False) if self.socket.exists() else ""
        if not pid:
            return
        programs = []
        for pane in self.panes():
            with suppress(psutil.Error):
                shell = psutil.Process(pane.pid)
                # A daemon that was started from a pane has left its terminal, and is not ours to end.
                programs += [each for each in (shell, *shell.children(recursive=True)) if each.terminal()]
        self("kill-server", check=False)
        eventually(lambda: not alive(int(pid)))
        with suppress(AssertionError):
            eventually(lambda: not any(alive(program.pid) for program in programs), 5)
        for program in programs:
            with suppress(psutil.Error):
                program.kill()

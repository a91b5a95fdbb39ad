"""Commands and daemons that start as forks of a process which has done their imports.

Imports are most of what a short command or a new daemon costs. A fork runs the same `main` in a process of
its own, with its own folder, environment and streams. What tests a start itself (`popen`, `COMMAND`, a pane,
a daemon that a command launches) is not forked, and with AXL_TEST_COLD=1 nothing is.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
_FOLDER = "AXL_TEST_FORKS"


@contextmanager
def serving():
    """For a whole run: pytest's workers inherit the variable, and so share the servers."""
    # Forking without `exec` is not safe on macOS.
    if os.environ.get("AXL_TEST_COLD") or sys.platform != "linux":
        yield
        return
    with tempfile.TemporaryDirectory(prefix="axl-forks-", dir="/tmp") as folder, ExitStack() as servers:
        for kind in ("command", "gateway", "daemon"):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(f"{folder}/{kind}")
                listener.listen(64)
                server = subprocess.Popen(
                    [sys.executable, "-I", _HERE / "server.py", kind, str(listener.fileno())],
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    cwd="/",
                    env={"LANG": "C.UTF-8", "HOME": folder},
                    start_new_session=True,
                )
            servers.enter_context(server)
        os.environ[_FOLDER] = folder
        try:
            yield
        finally:
            del os.environ[_FOLDER]


def forked(kind, env):
    """The words that start such a process, or None if `env` would have changed the interpreter's start."""
    if _FOLDER not in os.environ or env.get("LANG") != "C.UTF-8":
        return None
    if any(name.startswith(("PYTHON", "LC_", "LD_")) for name in env):
        return None
    return [sys.executable, "-I", "-S", str(_HERE / "stub.py"), f"{os.environ[_FOLDER]}/{kind}"]

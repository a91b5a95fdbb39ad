"""Starting a process that outlives this command. It imports nothing heavy."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from ..protocol.home import Home

# Python's own allocator keeps a megabyte while one object in it lives. glibc gives memory back by the page.
_ALLOCATOR = {"PYTHONMALLOC": "malloc"} if "CS_GNU_LIBC_VERSION" in os.confstr_names else {}
_LOG_BYTES = 4 * 2**20
# A daemon outlives the shell that starts it, and serves others. Each command brings its own credentials.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|TZ|LANG|LANGUAGE|LC_(ALL|CTYPE|MESSAGES)|LOCALE_ARCHIVE|LD_LIBRARY_PATH"
    r"|PYTHONUSERBASE|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
)


def start_daemon(home: Home, env: Mapping[str, str]) -> tuple["subprocess.Popen[bytes]", int]:
    return start_apart("axl.supervisor", home, env, **_ALLOCATOR)


def start_stopped_daemon(home: Home, env: Mapping[str, str]) -> bool:
    """Start the daemon of a used home if none runs, so that its imports overlap this command's.

    Returns whether it did. The launcher, which connects later, handles any failure.
    """
    with suppress(OSError):
        if home.lock.exists() and not home.socket.exists():
            start_daemon(home, env)
            return True
    return False


def start_apart(
    module: str, home: Home, env: Mapping[str, str], **own: str
) -> tuple["subprocess.Popen[bytes]", int]:
    """The process, and where in the log its output begins. `own` is added to its environment."""
    with suppress(FileNotFoundError):
        if home.daemon_log.stat().st_size > _LOG_BYTES:
            home.daemon_log.replace(home.daemon_log.with_suffix(".log.old"))
    with open(home.daemon_log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        logged = log.tell()
        process = subprocess.Popen(
            # Without -E, so that it reads PYTHONMALLOC. Nothing inherited adds a project to its path.
            [sys.executable, "-P", "-m", module, str(home.path)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={key: value for key, value in env.items() if _INHERITED.fullmatch(key)} | own,
            start_new_session=True,
            preexec_fn=_heed_signals,
        )
    # A command may outlive its daemon, which must not linger as a zombie.
    threading.Thread(target=process.wait, daemon=True).start()
    return process, logged


def _heed_signals() -> None:
    # `nohup` and a script's `&` ignore these, which every command of every later session would inherit.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)

"""`python -m axl.clients.cli.standby HOME`: serve that home's commands until its daemon ends."""

import ctypes
import fcntl
import gc
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .handover import DECLINED, SIGNALS, SOCKET, fingerprint

_IDLE_SECONDS = 15 * 60
_COMMAND_BYTES = 1024 * 1024
_PIDFD_OPEN = 434


class Declined(BaseException):
    """The fork will not run this command. It is no `Exception`, which the command line would report."""


def main() -> None:
    folder = os.open(sys.argv[1], os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    daemon = _daemon(Path(sys.argv[1]))
    _warm_up()
    sources = _sources()
    path = f"/proc/self/fd/{folder}/{SOCKET}"
    Path(path).unlink(missing_ok=True)
    os.umask(0o077)
    # So that no fork lingers as a zombie.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        # After an upgrade or an edit, its code is no longer the command's.
        while _called(listener, daemon) and all(_changed(name) == at for name, at in sources.items()):
            with listener.accept()[0] as link:
                if os.fork() == 0:
                    listener.close()
                    os.close(folder)
                    _serve(link)
        os.unlink(path)


def _daemon(home: Path) -> int:
    """A descriptor that becomes readable when the daemon ends."""
    from ....protocol.home import Home

    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(Home(home).socket))
        pid = _peer(link)
    # Pythons that are built for old kernels, as conda's are, have no `os.pidfd_open`.
    if (descriptor := ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0)))) < 0:
        raise OSError
    return descriptor


def _peer(link: socket.socket) -> int:
    return struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def _called(listener: socket.socket, daemon: int) -> bool:
    return select.select([listener, daemon], [], [], _IDLE_SECONDS)[0] == [listener]


def _warm_up() -> None:
    """Import what commands import, and build the validators that `run` and `ls` would build."""
    gc.disable()
    import anyio

    from ....protocol import reports, requests, wire
    from ....protocol.base import skip_plugins
    from ....protocol.settings import Settings
    from ..grammar import preload
    from . import terms

    skip_plugins()
    preload(terms.COMMANDS)
    anyio.run(anyio.sleep, 0)
    for model in (
        *(Settings, wire.Caller, wire.Hello, wire.Call),
        *(requests.Create, requests.Subscribe, requests.Send, requests.Unsubscribe, requests.ListSessions),
        *(reports.Node, reports.Subscribed, reports.Sent, reports.Outcome, reports.Sessions),
    ):
        model.model_rebuild()
    wire.daemon_frames()
    gc.freeze()


def _sources() -> dict[str, int | None]:
    own = (module for name, module in sys.modules.items() if name.startswith("axl."))
    return {module.__file__: _changed(module.__file__) for module in own if module.__file__}


def _changed(name: str) -> int | None:
    try:
        return os.stat(name).st_ctime_ns
    except OSError:
        return None


def _serve(link: socket.socket) -> NoReturn:
    try:
        if _become_caller(link):
            status = _run()
            # Whoever reads the output must see its end as soon as the command has ended.
            os.closerange(0, 3)
            link.send(b"%d" % status)
    finally:
        os._exit(0)  # pyright: ignore[reportPrivateUsage]


def _become_caller(link: socket.socket) -> bool:
    theirs, arguments, env, cwd, umask, ignored, encoding = marshal.loads(link.recv(_COMMAND_BYTES))
    if theirs != fingerprint():
        return False
    os.chdir(cwd)
    os.umask(umask)
    os.environb.clear()
    os.environb.update(env)
    time.tzset()
    sys.argv[:] = arguments
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in set(SIGNALS) & set(ignored):
        signal.signal(number, signal.SIG_IGN)
    link.send(b"%d" % os.getpid())
    *streams, lifeline = socket.recv_fds(link, 2, 4)[1]
    for number, (stream, name) in enumerate(zip(streams, ("stdin", "stdout", "stderr"), strict=True)):
        os.dup2(stream, number)
        os.close(stream)
        mode, buffering = "w" if number else "r", 1 if name == "stderr" else -1
        opened = open(number, mode, buffering, encoding, closefd=False)  # noqa: SIM115
        vars(opened)["caller"] = _peer(link)
        setattr(sys, name, opened)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    return not select.select([lifeline], [], [], 0)[0]


def _run() -> int:
    from ..running import run_here

    def admit(suitable: bool, _: object) -> None:
        if not suitable:
            raise Declined

    try:
        return run_here(admit)
    except Declined:
        return DECLINED
    except Exception as error:
        # With AXL_DEBUG. The fork never reaches the interpreter's own report.
        sys.excepthook(type(error), error, error.__traceback__)
        return 1


with suppress(OSError):
    main()

"""`server.py KIND LISTENER`: import on the first request, then fork for each. It ends with its stdin."""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from axl.protocol.base import Frozen, skip_plugins

KIND = sys.argv[1]


def load(modules):
    for name in modules:
        importlib.import_module(name)
    for model in (models := Frozen.__subclasses__()):
        models += model.__subclasses__()
        model.model_rebuild(raise_errors=False)
    if KIND == "daemon":
        from axl.agents.tools.registry import TOOLS

        for tool in TOOLS.values():
            _ = tool.spec


def prepare(arguments):
    if KIND == "daemon":
        wanted = ["axl.supervisor.__main__", "axl.supervisor.daemon"]
    else:
        from axl.clients.cli import commands

        wanted = [f"{commands.__name__}.{each.name}" for each in pkgutil.iter_modules(commands.__path__)]
        wanted += [
            "axl.clients.cli.main",
            "axl.clients.cli.grammar",
            "axl.clients.cli.standby.terms",
            "filelock",
        ]
        if KIND == "gateway":
            wanted += ["axl.clients.acp.gateway", "axl.clients.mcp.server"]
    if not all(name in sys.modules for name in wanted):
        load([*wanted, "anyio._backends._asyncio"])
    if KIND == "daemon" and "--models" in arguments and "httpcore2" not in sys.modules:
        load(["httpx2", "httpcore2", "axl.supervisor.workers.acp.worker", "axl.agents.tools.mcp.link"])
    gc.freeze()


def serve():
    """Returns only in a fork, with what it is to run."""
    listener = socket.socket(fileno=int(sys.argv[2]))
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    stubs = {}
    while sys.stdin not in (ready := select.select([sys.stdin, listener, woken, *stubs], [], [])[0]):
        for link in stubs.keys() & ready:
            # Its stub was killed.
            os.kill(stubs.pop(link), signal.SIGKILL)
            link.close()
        if woken in ready:
            woken.recv(4096)
        collect(stubs)
        if listener in ready:
            link = listener.accept()[0]
            size, streams, _, _ = socket.recv_fds(link, 4, 3)
            try:
                with link.makefile("rb") as reader:
                    request = marshal.loads(reader.read(int.from_bytes(size)))
            except EOFError:
                request = None
            if request:
                prepare(request[0])
                if not (pid := os.fork()):
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    for each in (listener, woken, wake, link, *stubs):
                        each.close()
                    return streams, *request
                tell(link, pid)
                stubs[link] = pid
            for stream in streams:
                os.close(stream)
    for pid in stubs.values():
        os.kill(pid, signal.SIGTERM)
    os._exit(0)


def collect(stubs):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            for link in [link for link, pid in stubs.items() if pid == ended[0]]:
                tell(link, os.waitstatus_to_exitcode(ended[1]))
                del stubs[link]
                link.close()


def tell(link, number):
    with suppress(OSError):
        link.sendall(number.to_bytes(4, signed=True))


def become(streams, arguments, cwd, env, umask):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        errors, lines = ("backslashreplace", 1) if name == "stderr" else ("surrogateescape", -1)
        stream = open(number, "w" if number else "r", lines, "utf-8", errors, "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environb.update(env)
    time.tzset()
    if tempfile := sys.modules.get("tempfile"):
        tempfile.tempdir = None
    sys.argv = ["axl", *(arguments[:1] if KIND == "daemon" else arguments)]
    gc.enable()


gc.disable()
skip_plugins()
become(*serve())
status = sys.modules["axl.supervisor.__main__" if KIND == "daemon" else "axl.clients.cli.main"].main()
# All of an exit but the taking apart of modules, which would copy every shared page.
threading._shutdown()
atexit._run_exitfuncs()
for each in (sys.stdout, sys.stderr):
    each.flush()
os._exit(status)

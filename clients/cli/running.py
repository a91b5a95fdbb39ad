"""One command, in this process: whatever goes wrong becomes one line and an exit status."""

import codecs
import errno
import gc
import io
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .first_line import FirstLine
from .standby.handover import early_words

if TYPE_CHECKING:
    from .grammar import Admit
    from .host import Host

BROKEN_PIPE = 141


def run_alone() -> int:
    """Run the command here. If a daemon ran already, more are likely: leave a standby process for them."""
    hosts: list[Host] = []
    cold = _start_daemon_early()

    def admit(suits_standby: bool, host: "Host") -> None:
        if suits_standby and not cold and host.home.socket.exists():
            hosts.append(host)

    status = run_here(admit)
    for host in hosts:
        from .standby.terms import start

        start(host)
    return status


def _start_daemon_early() -> bool:
    """Start a stopped daemon for a command that is sure to need it. Returns whether it did."""
    if not (words := early_words()) or words[0] not in ("run", "ls", "search"):
        return False
    from ...protocol.home import Home
    from ..detached import start_stopped_daemon

    with suppress(OSError, RuntimeError):
        return start_stopped_daemon(Home.locate(os.environ), os.environ)
    return False


def run_here(admit: "Admit") -> int:
    # Most commands end before the collector could free anything, and it slows their imports.
    gc.disable()
    _prepare_streams()
    try:
        status = _dispatch(admit)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except SystemExit as leaving:
        # Typer answers a broken pipe with status 1, which would read as a failed run.
        if not isinstance(leaving.__context__, BrokenPipeError):
            raise
        status = BROKEN_PIPE
    except (Exception, BaseExceptionGroup) as error:
        if os.environ.get("AXL_DEBUG"):
            raise
        status = _report(error)
    try:
        sys.stdout.flush()
    except OSError:
        # Or the interpreter tries again as it exits, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    return status


def _dispatch(admit: "Admit") -> int:
    first_line = FirstLine()
    try:
        first_line.open()
        from .grammar import Invocation, dispatch

        return dispatch(sys.argv[1:], Invocation(admit, first_line.take))
    finally:
        first_line.take()


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal gets what its locale can show. A pipe gets UTF-8, which loses nothing.
            limited = stream.isatty() and codecs.lookup(stream.encoding).name != "utf-8"
            stream.reconfigure(encoding=stream.encoding if limited else "utf-8", errors="replace")


def _report(error: BaseException) -> int:
    from pydantic import ValidationError
    from typer import Abort, TyperException

    from ...protocol.errors import AxlError
    from ...protocol.tasks import first_cause
    from ...sdk.text import one_line
    from ..shared.wording.reports import invalid_sentence

    match error := first_cause(error):
        case OSError(errno=errno.EPIPE):
            return BROKEN_PIPE
        case Abort() | KeyboardInterrupt():
            return 130
        case AxlError():
            message, status = str(error), error.exit_status
        case TyperException():
            path = getattr(getattr(error, "ctx", None), "command_path", "axl")
            # Less the character that the grammar puts before prose.
            message, status = error.format_message().strip().replace("\\x00-", "-"), 2
            message = message.replace(": Value error, ", ": ", 1)
            message += f"{'' if message.endswith(('.', '?')) else '.'} See `{path} --help`."
        case ValidationError():
            message, status = invalid_sentence(error), 2
        case OSError(strerror=str()):
            message, status = f"{error.filename or 'Input or output failed'}: {error.strerror}.", 1
        case _:
            message, status = f"Internal error: {error!r}. AXL_DEBUG=1 shows where.", 1
    with suppress(OSError):
        print(f"axl: {one_line(message, 2000)}", file=sys.stderr)
    return status

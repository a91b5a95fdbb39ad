"""Starting a process so that all it starts can be found: in a sandbox, or else under `keeper`."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import anyio
import anyio.to_thread
import psutil
from anyio.abc import Process

from .processes import end_trees


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    contained: bool = False
    """It has a pid namespace of its own, so nothing that it starts can outlive it."""
    release: Callable[[], None] = lambda: None
    """To call, in a thread, once all its processes are gone."""
    stdin: IO[bytes] | None = None


async def start_process(
    launch: Launch, stdin: IO[bytes] | int = subprocess.PIPE, output: int = subprocess.PIPE
) -> tuple[Process, int]:
    """The process, and a descriptor for `exit_status` that the caller closes."""
    report, report_end = os.pipe()
    keeper = (sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), str(report_end))
    try:
        process = await anyio.open_process(
            [*(() if launch.contained else keeper), *launch.argv],
            stdin=stdin,
            stdout=output,
            stderr=output,
            cwd=launch.cwd,
            env=launch.env,
            start_new_session=True,
            pass_fds=() if launch.contained else (report_end,),
        )
    except BaseException:
        os.close(report)
        await anyio.to_thread.run_sync(launch.release)
        raise
    finally:
        os.close(report_end)
    return process, report


async def exit_status(process: Process, report: int) -> int:
    """The program's own, which its keeper reports without waiting for what it left running."""
    await anyio.wait_readable(report)
    reported = os.read(report, 16)
    return int(reported) if reported else await process.wait()


def end_process(process: Process) -> None:
    """With its descendants. It blocks."""
    if process.returncode is None:
        with suppress(psutil.Error):
            end_trees([psutil.Process(process.pid)])

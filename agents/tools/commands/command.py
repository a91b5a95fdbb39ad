"""One running command: no input, no terminal, and a process tree that can always be ended."""

import os
import subprocess
import sys
from contextlib import suppress

import anyio
import anyio.to_thread
from anyio.abc import Process

from . import processes
from .capture import Capture
from .starting import Launch, end_process, exit_status, start_process

_DRAIN_SECONDS = 2
_QUIET_SECONDS = 0.15


class Command:
    def __init__(self, launch: Launch, process: Process, output: int, report: int, capture: Capture) -> None:
        self.capture = capture
        self.status: int | None = None
        self.stopped = False
        self.finished = anyio.Event()
        """The shell has exited and its output is in. What it left running may live on."""
        self.gone = anyio.Event()
        self._launch = launch
        self._process = process
        self._output = output
        self._report = report
        self._closed = anyio.Event()
        self._reads = 0
        self._scope = anyio.CancelScope()

    @classmethod
    async def start(cls, launch: Launch, capture: Capture) -> "Command":
        """Call it shielded, and then run `watch` as a task."""
        # Our own pipes: asyncio would not report the exit until a background child had closed its copy.
        output, output_end = os.pipe()
        try:
            process, report = await start_process(launch, launch.stdin or subprocess.DEVNULL, output_end)
        except BaseException:
            os.close(output)
            raise
        finally:
            os.close(output_end)
        os.set_blocking(output, False)
        return cls(launch, process, output, report, capture)

    async def watch(self) -> None:
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._read)
                    self.status = await exit_status(self._process, self._report)
                    await self._drain()
                    if not self._launch.contained:
                        self.capture.finish()
                        self.finished.set()
                    await self._process.wait()
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._clear_away()

    async def end(self) -> None:
        """Returns once every process is gone, even in a cancelled task."""
        self.stopped = self.status is None
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self.gone.wait()

    async def _read(self) -> None:
        while True:
            await anyio.wait_readable(self._output)
            if not (data := os.read(self._output, 65_536)):
                self._closed.set()
                return
            self._reads += 1
            # What a leftover process prints is dropped, but read, so that it neither blocks nor dies.
            if not self.finished.is_set():
                await self.capture.feed(data)
            if self.capture.flooded or self.finished.is_set():
                await anyio.sleep(0.001)

    async def _drain(self) -> None:
        with anyio.move_on_after(_DRAIN_SECONDS):
            reads = -1
            while reads != self._reads and not self._closed.is_set():
                reads = self._reads
                with anyio.move_on_after(_QUIET_SECONDS):
                    await self._closed.wait()

    async def _clear_away(self) -> None:
        try:
            # Its own limiter: an interrupt must not queue behind other sessions' file work.
            await anyio.to_thread.run_sync(self._end_processes, limiter=anyio.CapacityLimiter(1))
            with anyio.move_on_after(1):
                await self._process.wait()
            if not self.finished.is_set():
                with suppress(BlockingIOError):
                    await self.capture.feed(os.read(self._output, 65_536))
                self.capture.finish()
        finally:
            os.close(self._output)
            os.close(self._report)
            self.finished.set()
            self.gone.set()

    def _end_processes(self) -> None:
        end_process(self._process)
        if self.stopped and sys.platform != "linux":
            # macOS has no way to adopt orphans.
            processes.end_marked((self._launch.env[processes.MARK],))
        self._launch.release()

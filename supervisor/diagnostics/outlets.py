"""Where spans go. Each outlet has a bounded queue and a thread, so a slow one holds up nothing else."""

import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from ...protocol.tasks import Signal
from .spans import Span

_QUEUED = 10_000
_BATCH = 500
_GATHER_SECONDS = 0.05
_FILE_BYTES = 10 * 2**20
_OLDER_FILES = 3

Write = Callable[[Sequence[Span]], None]
"""It blocks, and raises `OSError` if the spans are lost."""


class Outlet:
    def __init__(self, write: Write, tasks: TaskGroup) -> None:
        self.fault: str | None = None
        """Why the latest spans were lost."""
        self._write, self._tasks = write, tasks
        self._queue: deque[Span] = deque(maxlen=_QUEUED)
        self._draining = False
        self._drained = Signal()
        self._thread = anyio.CapacityLimiter(1)

    def put(self, span: Span) -> None:
        self._queue.append(span)
        if not self._draining:
            self._draining = True
            self._tasks.start_soon(self._drain)

    async def flush(self) -> None:
        while self._draining:
            await self._drained.wait()

    async def _drain(self) -> None:
        while self._queue:
            await anyio.sleep(_GATHER_SECONDS)
            batch = [self._queue.popleft() for _ in range(min(_BATCH, len(self._queue)))]
            try:
                await anyio.to_thread.run_sync(self._write, batch, limiter=self._thread)
                self.fault = None
            except Exception as error:
                # Another error's message could quote a header.
                fault = (
                    f"Diagnostics were lost: {error if isinstance(error, OSError) else type(error).__name__}"
                )
                if fault != self.fault:
                    logging.getLogger("axl").warning(fault)
                self.fault = fault
        self._draining = False
        self._drained.notify()


def to_file(path: Path, spans: Sequence[Span], most: int = _FILE_BYTES) -> None:
    data = b"".join(span.line() for span in spans)
    if path.exists() and path.stat().st_size + len(data) > most:
        names = [path, *(path.with_name(f"{path.name}.{n}") for n in range(1, _OLDER_FILES + 1))]
        for older in range(_OLDER_FILES, 0, -1):
            with suppress(FileNotFoundError):
                names[older - 1].replace(names[older])
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def to_stderr(spans: Sequence[Span]) -> None:
    with open(2, "wb", closefd=False) as stream:
        stream.write(b"".join(span.line() for span in spans))

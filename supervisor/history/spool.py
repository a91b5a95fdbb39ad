"""Members that wait on disk for their archive, which opens with the hash of each."""

import hashlib
import os
import tempfile
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import anyio.to_thread

from ...protocol.errors import StorageFailed
from .archive import Member

_CHUNK = 2**20


class Spool:
    """One file with no name, so that not even a crash leaves it behind."""

    def __init__(self, folder: Path) -> None:
        self.members: dict[str, Member] = {}
        self._folder = folder
        self._starts: dict[str, int] = {}
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    def add(self, name: str, pieces: Iterable[bytes]) -> None:
        """It blocks."""
        try:
            file = self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            start, digest = file.tell(), hashlib.sha256()
            for piece in pieces:
                digest.update(piece)
                file.write(piece)
            file.flush()
        except OSError as error:
            raise StorageFailed(
                f"Cannot write to {self._folder}: {error.strerror}. An export needs room there for the tree."
            ) from error
        self._starts[name] = start
        self.members[name] = Member(size=file.tell() - start, sha256=digest.hexdigest())

    async def content(self, name: str) -> AsyncGenerator[bytes]:
        assert self._file
        end = self._starts[name] + self.members[name].size
        for start in range(self._starts[name], end, _CHUNK):
            yield await anyio.to_thread.run_sync(
                os.pread, self._file.fileno(), min(_CHUNK, end - start), start
            )

"""Where each view keeps the cursor that it has acknowledged. Losing one costs a snapshot, nothing more."""

import hashlib
from pathlib import Path
from typing import Protocol


class CursorStore(Protocol):
    def load(self, view: str) -> str | None: ...
    def save(self, view: str, cursor: str) -> None: ...


class MemoryCursors:
    def __init__(self) -> None:
        self._cursors: dict[str, str] = {}

    def load(self, view: str) -> str | None:
        return self._cursors.get(view)

    def save(self, view: str, cursor: str) -> None:
        self._cursors[view] = cursor


class FileCursors:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, view: str) -> str | None:
        path = self._path(view)
        return path.read_text(errors="replace") if path.exists() else None

    def save(self, view: str, cursor: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path(view).write_text(cursor)

    def _path(self, view: str) -> Path:
        return self._folder / hashlib.sha256(view.encode()).hexdigest()

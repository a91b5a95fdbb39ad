"""Which sessions exist. It is only a cache: a log that changed since it was saved is read again."""

import os
from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from ..protocol.base import Frozen, encode
from ..protocol.errors import AxlError, NotFound
from ..protocol.reports import Listing
from .durable import replace_file
from .logs import FileLogs

_FORMAT = 1


class Entry(Frozen):
    root: str
    name: str
    mark: tuple[int, int] | None = None
    """The log's size and time when its tree was last seen whole."""
    listing: Listing | None = None


class _Saved(BaseModel):
    format: int
    entries: dict[str, Entry]


class Index:
    def __init__(self, logs: FileLogs) -> None:
        self.entries: dict[str, Entry] = {}
        self.unreadable: dict[str, AxlError] = {}
        self._logs = logs
        self._path = logs.folder.parent / "index.json"

    def scan(self) -> list[str]:
        """Returns the roots of the trees that must be read again. It blocks."""
        saved, stale = self._saved(), set[str]()
        for file in os.scandir(self._logs.folder):
            session, suffix = os.path.splitext(file.name)
            if suffix != ".jsonl" or not file.is_file():
                continue
            if (entry := saved.pop(session, None)) and entry.mark and entry.mark == _mark(file):
                self.entries[session] = entry
                continue
            try:
                spec = self._logs.spec(session)
            except AxlError as error:
                self.unreadable[session] = error
                continue
            if spec:
                self.entries[session] = Entry(root=spec.root, name=spec.name)
                stale.add(spec.root)
            else:
                self.unreadable[session] = AxlError(
                    f"{file.path} is not a session's log, and was left as it is."
                )
            if entry:
                stale.add(entry.root)
        stale.update(entry.root for entry in saved.values())
        for root in {entry.root for entry in self.entries.values()} - {*self.entries, *self.unreadable}:
            self.unreadable[root] = NotFound(
                f"{self._logs.path(root)} is missing. Its children's logs were left as they are."
            )
        return [root for root in stale if root in self.entries]

    def note(self, session: str, root: str, name: str, listing: Listing | None, *, whole: bool) -> None:
        mark = _mark(self._logs.path(session)) if whole else None
        self.entries[session] = Entry(root=root, name=name, mark=mark, listing=listing)
        self.unreadable.pop(session, None)

    def save(self, entries: dict[str, Entry]) -> None:
        with suppress(OSError):
            replace_file(self._path, encode(_Saved.model_construct(format=_FORMAT, entries=entries)))

    def resolve(self, wanted: str, at_work: Collection[str]) -> str:
        """A name that several children have means the one in a tree that is at work, if only one is."""
        if wanted in self.entries:
            return wanted
        found = [key for key, entry in self.entries.items() if entry.name == wanted and key != entry.root]
        if len(current := [key for key in found if self.entries[key].root in at_work]) == 1:
            return current[0]
        found = found or [
            key for key in {*self.entries, *self.unreadable} if wanted and key.startswith(wanted)
        ]
        if not found:
            raise NotFound(f"There is no session {wanted[:80]!r}. `axl ls` lists them.")
        if len(found) > 1:
            some = ", ".join(sorted(current or found)[:5])
            raise NotFound(f"{wanted!r} fits {len(found)} sessions ({some}). Use the id of one.")
        if found[0] not in self.entries:
            raise self.unreadable[found[0]]
        return found[0]

    def _saved(self) -> dict[str, Entry]:
        with suppress(OSError, ValidationError):
            saved = _Saved.model_validate_json(self._path.read_bytes())
            if saved.format == _FORMAT:
                return saved.entries
        return {}


def _mark(file: "os.DirEntry[str] | os.PathLike[str]") -> tuple[int, int] | None:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns

"""Which files differ from how some sessions found them, going by their logs alone."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from .events import ChangesUndone, FilesChanged


class Written(NamedTuple):
    """A file's short digest before a session's first change and after its last, each with its time."""

    first: tuple[datetime, str]
    last: tuple[datetime, str]

    @property
    def existed(self) -> bool:
        return bool(self.first[1])

    @property
    def differs(self) -> bool:
        return self.first[1] != self.last[1]


def note_written(known: dict[str, Written], event: FilesChanged | ChangesUndone) -> None:
    """Fold a change into `known`. One with no digests counts as a change, unless it is an undo."""
    unknown = [("?", "!")] * len(event.paths) if isinstance(event, FilesChanged) else []
    for path, (old, new) in zip(event.paths, event.versions or unknown, strict=False):
        if not path.endswith("/"):
            known[path] = Written(known[path].first if path in known else (event.at, old), (event.at, new))


def still_changed(sessions: Iterable[Mapping[str, Written]]) -> set[str]:
    """Name the files that these sessions, which share a folder, have together left changed.

    A file that was only moved counts once, by its new name.
    """
    whole: dict[str, Written] = {}
    for written in sessions:
        for path, own in written.items():
            other = whole.get(path, own)
            whole[path] = Written(min(own.first, other.first), max(own.last, other.last))
    ends = {path: (each.first[1], each.last[1]) for path, each in whole.items() if each.differs}
    # An `x` after a digest says that the file is executable.
    added = Counter(new.removesuffix("x") for old, new in ends.values() if not old)
    changed = set(ends)
    for path, (old, new) in ends.items():
        if not new and added[content := old.removesuffix("x")]:
            added[content] -= 1
            changed.remove(path)
    return changed

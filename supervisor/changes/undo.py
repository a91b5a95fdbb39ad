"""Taking back those of a tree's changes that can go without touching anybody else's."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from . import disk
from .checkpoints import Checkpoint, Difference, difference, moment_of, relative
from .disk import Change, ancestors
from .store import Entry, Store, alike, write_atomically


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    change: Change


@dataclass(frozen=True)
class UndoOutcome:
    files: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    workspace: str = ""
    before: str | None = None
    after: str | None = None
    """With `before`, the checkpoints for a redo. None if no file was changed."""


class Undoer:
    def __init__(self, store: Store, moment: Callable[[], int]) -> None:
        self._store, self._moment = store, moment
        self._undone: set[str] = set()

    def undo(self, workspace: str, steps: Sequence[tuple[str, str]], apply: bool) -> UndoOutcome:
        real = os.path.realpath(workspace)
        key = hashlib.sha256(repr(steps).encode()).hexdigest()[:32]
        begun = self._store.path / "undone" / key
        revert, kept = plan(self._store, steps, resumed=key not in self._undone and begun.exists())
        names = revert.names(real)
        if not apply or not names:
            return UndoOutcome(names, relative(kept, real), workspace)

        folders = {*revert.created, *revert.removed}
        before = Checkpoint.of({path: change.old for path, change in revert.files.items()}, folders)
        start = before.save(self._store, self._moment())
        write_atomically(begun, b"")
        try:
            missed = disk.apply(revert.files, self._store)
        except OSError:
            # Half an undo is in no log, so it could not be redone.
            disk.apply(disk.reverse(revert.files), self._store)
            begun.unlink()
            raise
        disk.arrange_folders(remove=revert.removed, create=revert.created)
        self._undone.add(key)
        results = {path: old if path in missed else new for path, (old, new) in revert.files.items()}
        end = Checkpoint.of(results, folders).save(self._store, self._moment())
        done = difference(self._store, start, end).names(real)
        return UndoOutcome(done, relative({*kept, *missed}, real), workspace, start, end)


def net_change(spans: Iterable[Span]) -> Change | None:
    """One file's first and last state. None if it changed while no call was running."""
    first, *later = sorted(spans, key=lambda span: span.start)
    last = first
    for span in later:
        if span.start > last.end and not alike(span.change.old, last.change.new):
            return None
        if span.end > last.end:
            last = span
    return Change(first.change.old, last.change.new)


def plan(store: Store, steps: Sequence[tuple[str, str]], *, resumed: bool) -> tuple[Difference, Set[str]]:
    """The revert, and the files to leave alone. `resumed`: a crash cut this same revert short."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    existed: dict[str, bool] = {}
    for before, after in sorted(steps, key=lambda step: moment_of(step[0])):
        step = difference(store, before, after)
        for path, change in step.files.items():
            spans[path].append(Span(moment_of(before), moment_of(after), change))
        existed = dict.fromkeys(step.created, False) | dict.fromkeys(step.removed, True) | existed

    revert: dict[str, Change] = {}
    kept: set[str] = set()
    for path, history in spans.items():
        change, found = net_change(history), disk.read(path)
        if change is None:
            kept.add(path)
        elif change.old == change.new or (found == change.old and not resumed):
            continue
        elif found == change.old:
            revert[path] = Change(change.new, change.old)
        elif alike(found, change.new):
            revert[path] = Change(found, _restored(change, found))
        else:
            kept.add(path)
    kept |= disk.blocked(revert)
    revert = {path: change for path, change in revert.items() if path not in kept}

    going = {path for path, change in revert.items() if change.new is None}
    for folder in sorted((path for path, was in existed.items() if not was), reverse=True):
        if disk.is_folder(folder) and all(f"{folder}/{name}" in going for name in os.listdir(folder)):
            going.add(folder)
    needed = {folder for path, change in revert.items() if change.new for folder in ancestors(path)}
    return Difference(
        revert,
        created={
            path
            for path, was in existed.items()
            if was and (path in going or not (disk.is_folder(path) or disk.read(path)))
        },
        removed={path for path in going if disk.is_folder(path)} - needed,
    ), kept


def _restored(change: Change, found: Entry | None) -> Entry | None:
    """Permissions that the tree did not change stay as they are now."""
    old, new = change
    return Entry(found.mode, old.blob) if old and new and found and old.mode == new.mode else old

"""Taking back those of a tree's changes that can go without touching anybody else's."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from ....protocol.errors import Conflict
from ....protocol.events import ChangesUndone, FilesChanged
from ....protocol.text import some
from . import disk
from .applying import Applied, Applier
from .checkpoints import Difference, difference, differences, moment_of, relative
from .disk import Attributes, Change, ancestors
from .folders import Place
from .history import Author, HistoryEntry, Kind
from .store import Entry, Store, alike


@dataclass(frozen=True)
class UndoWrite:
    """What an undo has to write, and how its entry will describe that."""

    change: Difference
    kind: Kind
    workspace: str
    reverts: Sequence[str]


@dataclass(frozen=True)
class UndoOutcome:
    files: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    entry: HistoryEntry | None = None
    """None if no file was changed."""
    removed: tuple[str, ...] = ()
    """Those of `files` that are deleted."""
    version: str = ""
    """A digest of exactly what is done to each file."""
    write: UndoWrite | None = None
    """None if there is nothing to write."""


STALE = "Nothing was changed, since the changes are no longer those that were shown. Look again."


def chosen(entries: Sequence[HistoryEntry], author: Author, *, redo: bool) -> list[list[HistoryEntry]]:
    """The sets of entries that could be taken back, of which the first with anything left to do is.

    For an undo that is the prompt's changes, or a redo or a rewind that followed them. For a redo it is
    each undo or revert.
    """
    own = [entry for entry in entries if entry.author.tree == author.tree]
    rolled_back = {name for entry in own if entry.kind == "rollback" for name in entry.reverts}
    reverted = {name for entry in own if entry.before not in rolled_back for name in entry.reverts}
    standing = [entry for entry in own if entry.before not in reverted and entry.kind != "rollback"]
    if redo:
        return [[entry] for entry in reversed(standing) if entry.kind in ("undo", "revert")]
    changes = [entry for entry in standing if entry.kind != "undo" and entry.author.prompt == author.prompt]
    return [changes[-1:] if changes[-1].kind in ("redo", "rewind") else changes] if changes else []


def as_entries(events: Iterable[tuple[FilesChanged | ChangesUndone, Author]]) -> list[HistoryEntry]:
    """Entries for the changes that Axl 0.1.0 recorded in logs alone. They come before any in a history."""
    entries: list[HistoryEntry] = []
    for event, author in sorted(events, key=lambda each: moment_of(each[0].after)):
        undone = isinstance(event, ChangesUndone)
        # Moments in place of numbers, which tell as well whether two calls overlapped.
        began, ended = (moment_of(name) - 2**63 for name in (event.before, event.after))
        entry = HistoryEntry(
            seq=ended,
            began=began,
            position=ended,
            at=event.at.timestamp(),
            kind=("redo" if event.redo else "undo") if undone else "call",
            author=author,
            workspace=event.workspace,
            before=event.before,
            after=event.after,
            reverts=tuple(each.before for each in entries) if undone else (),
        )
        entries.append(entry)
    return entries


def outcome_of(store: Store, place: Place, entries: Sequence[HistoryEntry], kind: Kind) -> UndoOutcome:
    """Work out how to revert `entries`, less the files that somebody else changed too."""
    workspace = entries[-1].workspace
    if not os.path.isdir(real := os.path.realpath(workspace)):
        raise Conflict(f"Nothing was changed, since {workspace} is gone. Move it back there, then {kind}.")
    revert, kept = plan(store, entries)
    names = revert.names(real)
    gone = {*relative((path for path, change in revert.files.items() if not change.new), real)}
    gone |= {f"{name}/" for name in relative(revert.removed, real)}
    shown = ascii((sorted(revert.files.items()), names, sorted(kept)))
    # An undo stays open to a redo for as long as it alone has some of the work. A rewind leaves
    # every entry standing, so that undo and redo are as before once it is taken back.
    standing = kind == "rewind" or (kept and kind == "redo")
    reverts = [] if standing else [entry.before for entry in entries]
    return UndoOutcome(
        names,
        relative(kept, real),
        _warnings(entries, place.head(), real),
        removed=tuple(name for name in names if name in gone),
        version=hashlib.sha256(shown.encode()).hexdigest()[:16],
        write=UndoWrite(revert, kind, workspace, reverts) if names else None,
    )


def carry_out(applier: Applier, place: Place, write: UndoWrite, author: Author, awaits_log: bool) -> Applied:
    """Write an undo whole, or raise if the files are no longer those that it was worked out from."""
    if applier.half_written(place.root):
        applier.finish_rollbacks(place.root)
        raise Conflict(STALE)
    done = applier.apply(
        write.change, write.kind, author, place, write.workspace, write.reverts, awaits_log=awaits_log
    )
    if not isinstance(done, Applied):
        missed = relative(done, os.path.realpath(write.workspace))
        raise Conflict(f"Nothing was changed, since {some(missed)} changed just now. Try again.")
    if not awaits_log:
        applier.confirm(done.intent)
    return done


def plan(store: Store, entries: Sequence[HistoryEntry]) -> tuple[Difference, Set[str]]:
    """The revert, and the files to leave alone."""
    steps: defaultdict[str, list[tuple[HistoryEntry, Change]]] = defaultdict(list)
    existed: dict[str, bool] = {}
    former: dict[str, Attributes] = {}
    read = differences(store, [(entry.before, entry.after) for entry in entries])
    for entry, step in zip(entries, read, strict=True):
        # Asking again for one that is missing raises the store's own error.
        step = step or difference(store, entry.before, entry.after)
        for path, change in step.files.items():
            steps[path].append((entry, change))
        existed = dict.fromkeys(step.created, False) | dict.fromkeys(step.removed, True) | existed
        former = dict(step.former) | former

    revert: dict[str, Change] = {}
    kept = {path for entry in entries for path in entry.contested}
    for path, history in steps.items():
        change, found = _net_change(history), disk.read(path)
        if change is None:
            kept.add(path)
        elif change.old in (change.new, found):
            continue
        elif alike(found, change.new):
            revert[path] = Change(found, _restored(change, found))
        else:
            kept.add(path)
    kept |= disk.blocked({path: change for path, change in revert.items() if path not in kept})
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
        former=former,
    ), kept


def _net_change(steps: Sequence[tuple[HistoryEntry, Change]]) -> Change | None:
    """One file's first and last state. None if somebody else changed it in between."""
    stretches = [[steps[0]]]
    for (earlier, one), (later, other) in pairwise(steps):
        # Axl 0.1.0 gave a change to every call that was running, so its entries can overlap.
        if not alike(one.new, other.old) and not later.began < earlier.seq < 0:
            stretches.append([])
        stretches[-1].append((later, other))
    net: Change | None = None
    for stretch in stretches:
        first = min(stretch, key=lambda step: step[0].began if step[0].seq < 0 else step[0].position)
        change = Change(first[1].old, stretch[-1][1].new)
        # What the tree or a person took back before the next stretch is no obstacle.
        if net is None or net.old in (net.new, change.old):
            net = change
        elif change.old != change.new:
            return None
    return net


def _restored(change: Change, found: Entry | None) -> Entry | None:
    """Permissions that the tree did not change stay as they are now."""
    old, new = change
    return Entry(found.mode, old.blob) if old and new and found and old.mode == new.mode else old


def _warnings(entries: Sequence[HistoryEntry], head: str, workspace: str) -> tuple[str, ...]:
    warnings: list[str] = []
    if (then := entries[0].head) and head and then != head:
        warnings.append(
            f"HEAD has moved from {_named(then)} to {_named(head)} since these changes began. Only files are "
            "restored, so git will show them as uncommitted changes."
        )
    if unsaved := relative({path for entry in entries for path in entry.unsaved}, workspace):
        warnings.append(f"Changed too, but over 100 MiB or unreadable, and so not restored: {some(unsaved)}.")
    if any(entry.overlapped for entry in entries):
        warnings.append(
            "Another tree ran a command in this folder meanwhile, and may have made some changes."
        )
    return tuple(warnings)


def _named(head: str) -> str:
    commit, _, branch = head.partition(" ")
    return commit[:7] if branch == "HEAD" else f"{branch} ({commit[:7]})"

"""Checkpoints, and the difference between two. Paths here are absolute, whatever the workspace."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field, ValidationError

from ....protocol.base import Frozen, OsString, encode
from ....protocol.errors import StorageFailed
from . import disk
from .disk import OPAQUE, Attributes, Change, Changes, ancestors, within
from .snapshots import Snapshot
from .store import Entry, Store


class Checkpoint(Frozen):
    """A whole folder, or only some files."""

    version: Literal[1] = 1
    snapshot: Snapshot | None = None
    files: dict[OsString, Entry | None] = Field(default_factory=dict[str, Entry | None])
    folders: tuple[OsString, ...] = ()
    """Those on the way to `files` that exist."""
    attributes: dict[OsString, Attributes] = Field(default_factory=dict[str, Attributes])
    """Of the files and the folders."""

    @classmethod
    def of(cls, files: Mapping[str, Entry | None], folders: Iterable[str] = ()) -> "Checkpoint":
        nearby = {*folders, *files, *(folder for path in files for folder in ancestors(path))}
        found: dict[str, Attributes] = {}
        for path in sorted(nearby):
            with suppress(OSError):
                found[path] = disk.attributes(os.lstat(path))
        return cls(files=dict(files), folders=tuple(filter(disk.is_folder, found)), attributes=found)

    def save(self, store: Store, moment: int) -> str:
        """The id carries the moment, which tells its age and makes it unique."""
        store.unlogged.add(name := store.put(encode(self)))
        return f"{name}-{moment}"

    @classmethod
    def load(cls, store: Store, name: str) -> "Checkpoint":
        if re.fullmatch(r"[0-9a-f]{40}-\d+", name):
            with suppress(ValidationError):
                return cls.model_validate_json(store.get(name[:40]))
        raise StorageFailed(f"{name!r} is not a checkpoint that this version of Axl can read.")


def moment_of(name: str) -> int:
    return int(name[41:])


@dataclass(frozen=True)
class Difference:
    files: Changes = field(default_factory=dict[str, Change])
    created: Set[str] = frozenset()
    removed: Set[str] = frozenset()
    """Like `created`, these are folders."""
    former: Mapping[str, Attributes] = field(default_factory=dict[str, Attributes])
    """Of the files and the folders as they were."""
    unsaved: Set[str] = frozenset()
    """Files that changed, but are too large or unreadable on one side."""

    def save(self, store: Store, moment: Callable[[], int]) -> tuple[str, str]:
        """Two checkpoints that have this difference, and hold nothing else."""
        needed = {*(path for path, change in self.files.items() if change.old), *self.removed}
        before = Checkpoint(
            files={path: change.old for path, change in self.files.items()},
            folders=tuple(sorted(self.removed)),
            attributes={path: each for path, each in self.former.items() if path in needed},
        )
        after = Checkpoint(
            files={path: change.new for path, change in self.files.items()},
            folders=tuple(sorted(self.created)),
        )
        return before.save(store, moment()), after.save(store, moment())

    def names(self, workspace: str) -> tuple[str, ...]:
        """A folder is named, with a closing slash, only if nothing in it is."""
        folders = {*self.created, *self.removed}
        implied = {folder for path in (*self.files, *folders) for folder in ancestors(path)}
        bare = [f"{name}/" for name in relative(folders - implied - self.files.keys(), workspace)]
        return tuple(sorted([*relative(self.files, workspace), *bare]))

    def versions(self, workspace: str, names: Sequence[str]) -> tuple[tuple[str, str], ...]:
        """Give each of these names a short digest from before and from after. Empty: it was no file."""

        def digest(entry: Entry | None) -> str:
            return f"{entry.blob[:8]}{'x' if entry.mode & 0o100 else ''}" if entry else ""

        changes = {name_in(workspace, path): change for path, change in self.files.items()}
        found = (changes.get(name, Change(None, None)) for name in names)
        return tuple((digest(old), digest(new)) for old, new in found)


def relative(paths: Iterable[str], workspace: str) -> tuple[str, ...]:
    return tuple(sorted(name_in(workspace, path) for path in paths))


def name_in(folder: str, path: str) -> str:
    """Make a real path relative to a folder. For one inside it, this is far quicker than `relpath`."""
    return path[len(folder) + 1 :] if path.startswith(folder + "/") else os.path.relpath(path, folder)


def difference(store: Store, before: str, after: str) -> Difference:
    if before[:40] == after[:40]:
        return Difference()
    return _between(store, Checkpoint.load(store, before), Checkpoint.load(store, after))


def differences(store: Store, pairs: Sequence[tuple[str, str]]) -> list[Difference | None]:
    """Those of many pairs of checkpoints, which are read together. None where one cannot be read."""
    stored = store.find_all({name[:40] for pair in pairs for name in pair})
    found: dict[str, Checkpoint] = {}
    for name, data in stored.items():
        with suppress(ValidationError):
            found[name] = Checkpoint.model_validate_json(data)
    ends = ((found.get(before[:40]), found.get(after[:40])) for before, after in pairs)
    return [_between(store, old, new) if old and new else None for old, new in ends]


def _between(store: Store, old: Checkpoint, new: Checkpoint) -> Difference:
    if old.snapshot and new.snapshot:
        return _between_snapshots(store, old.snapshot, new.snapshot)
    changes = {path: Change(old.files[path], new.files[path]) for path in old.files.keys() & new.files.keys()}
    if old.snapshot or new.snapshot:
        return Difference()
    return Difference(
        {
            path: change
            for path, change in changes.items()
            if change.old != change.new and OPAQUE not in change
        },
        created=set(new.folders) - set(old.folders),
        removed=set(old.folders) - set(new.folders),
        former=old.attributes,
        unsaved={path for path, change in changes.items() if change.old != change.new and OPAQUE in change},
    )


def _between_snapshots(store: Store, old: Snapshot, new: Snapshot) -> Difference:
    if old.root != new.root:
        return Difference()
    files: dict[str, Change] = {}
    had, has = set(old.folders), set(new.folders)
    fields = store.git.names("diff-tree", "-r", "-t", "--no-renames", old.tree, new.tree)
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = about[1:].split()
        sides: list[Entry | None] = []
        for snapshot, folders, mode, blob in ((old, had, old_mode, old_blob), (new, has, new_mode, new_blob)):
            if mode == "040000":
                folders.add(path)
            is_file = mode not in ("040000", "000000")
            sides.append(snapshot.permissions.entry(path, int(mode, 8), blob) if is_file else None)
        if any(sides):
            files[path] = Change(*sides)
    if (
        touched := {path for path, _ in old.permissions.unusual.items() ^ new.permissions.unusual.items()}
        - files.keys()
    ):
        was, now = old.files(store), new.files(store)
        files |= {path: Change(was[path], now[path]) for path in touched if was.get(path) != now.get(path)}

    # A file that only stopped being ignored is not new: undo would delete it.
    hidden_before, hidden_after = set(old.unseen), set(new.unseen)
    former = {path: old.attributes(path, folder=False) for path, change in files.items() if change.old}
    former |= {path: old.attributes(path, folder=True) for path in had - has}
    # One that only became ignored, or stopped being so, has not changed.
    unsaved = {path for path, _ in old.unsaved.items() ^ new.unsaved.items()}
    unsaved -= {path for path in unsaved - old.unsaved.keys() if within(path, hidden_before)}
    unsaved -= {path for path in unsaved - new.unsaved.keys() if within(path, hidden_after)}
    return Difference(
        {
            os.path.join(new.root, path): change
            for path, change in files.items()
            if (change.old or not within(path, hidden_before))
            and (change.new or not within(path, hidden_after))
        },
        created={os.path.join(new.root, path) for path in has - had if not within(path, hidden_before)},
        removed={os.path.join(new.root, path) for path in had - has if not within(path, hidden_after)},
        former={os.path.join(new.root, path): each for path, each in former.items() if each},
        unsaved={os.path.join(new.root, path) for path in unsaved},
    )

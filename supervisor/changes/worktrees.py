"""How changes flow between a worktree and its parent's files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...protocol.errors import Conflict, InvalidRequest
from . import disk, threeway
from .checkouts import Checkouts, file_clock
from .checkpoints import Checkpoint, difference, relative
from .disk import OPAQUE, Change, Changes, ancestors
from .folders import Folders, Place
from .git import Git
from .records import MergeOutcome, Record, Records
from .repository import Repository, config_locations
from .store import Entry, Files, Store
from .threeway import differing, overlay


class Worktrees:
    def __init__(self, store: Store, folders: Folders, moment: Callable[[], int]) -> None:
        self._store, self._folders, self._moment = store, folders, moment
        self.records = Records(store)
        self.checkouts = Checkouts(store, folders, self.records)

    def create(self, child: str, cwd: Path, patterns: Sequence[str], env: Mapping[str, str]) -> Record:
        if self.records.find(child):
            return self._present(child)
        place = self._folders.locate(cwd, env)
        if place.child:
            repository = self.records.get(place.child).repository
        elif place.repository:
            repository = str(place.root)
        else:
            raise InvalidRequest(
                f"A worktree needs a git repository, and {cwd} is not in one (or is ignored by it). "
                'Use isolation "shared", or run `git init` there.'
            )
        git_env = config_locations(env)
        files = self._store.save(self._parent_files(place.root, repository, git_env))
        record = Record(
            child=child,
            root=str(self._folders.worktrees / child / (Path(repository).name or "project")),
            scope="/".join(cwd.resolve().relative_to(place.root).parts),
            parent=str(place.root),
            repository=repository,
            git_env=git_env,
            patterns=tuple(patterns),
            origin=files,
            base=files,
            files=files,
            laid=files,
            ignored=self._store.save({}),
            conflicts={},
        )
        return self.checkouts.build(record)

    def _present(self, child: str) -> Record:
        record = self.checkouts.settle(self.records.get(child))
        return self.checkouts.build(record) if record.state == "saved" else record

    def _reach(self, parent: Path) -> str | None:
        """Make sure that a parent's files are on disk. Returns whose worktree they are."""
        if owner := self._folders.locate(parent).child:
            self._present(owner)
        elif not parent.is_dir():
            raise Conflict(f"{parent} is gone. Put it back, or take the subagent's work from `axl diff`.")
        return owner

    def _parent_files(self, parent: Path, repository: str, env: Mapping[str, str]) -> dict[str, Entry]:
        if owner := self._reach(parent):
            return self._store.load(self.checkouts.look(owner).files)
        return self._folders.scan(Place(parent, "", Repository(Path(repository), env))).files(self._store)

    def rebase_line(self, child: str) -> None:
        record = self.checkouts.look(child)
        if record.state == "present":
            laid, base, files = map(self._store.load, (record.laid, record.base, record.files))
            self.records.put(
                record.but(
                    base=self._store.save(overlay(self._store, laid, base, files)),
                    laid=record.files,
                    private=tuple(sorted({*record.private, *self.checkouts.scan(record).unseen})),
                    ready_at=file_clock(),
                )
            )

    def _work(self, record: Record) -> tuple[Files, Files]:
        """The files that the child changed, as they were and as they are."""
        base, files = self._store.load(record.base), self._store.load(record.files)
        paths = differing(base, files)
        return {path: base[path] for path in paths & base.keys()}, {
            path: files[path] for path in paths & files.keys()
        }

    def diff(self, child: str, *, exact: bool = False) -> tuple[str, str]:
        record = self.checkouts.look(child)
        if record.base == record.files:
            return "", ""
        compare = ("diff-tree", "-r", *map(self._store.tree, self._work(record)))
        git = self._store.git
        patch = _exact_patch(git, compare) if exact else git.run(*compare, "-M", "-p")
        return git.text(*compare, "-M", "--shortstat").strip(), patch.decode(errors="replace")

    def _unresolved(self, record: Record) -> set[str]:
        if not record.conflicts:
            return set()
        _, work = self._work(record)
        present = {name for path in work for name in (path, *ancestors(path))}
        beside = {path for path, shown in record.conflicts.items() if shown != path and shown in present}
        return beside | {path for path, entry in work.items() if threeway.has_markers(self._store, entry)}

    def _roll_back(self, record: Record) -> Record:
        if not record.merging:
            return record
        half = difference(self._store, *record.merging)
        disk.apply(disk.reverse(half.files), self._store)
        disk.arrange_folders(remove=half.created, create=half.removed)
        return self.records.put(record.but(merging=None))

    def merge(self, child: str) -> MergeOutcome:
        record = self._roll_back(self.checkouts.look(child))
        workspace = str(Path(record.parent, record.scope))
        if record.base == record.files:
            return record.merged or MergeOutcome(workspace=workspace)
        self._reach(Path(record.parent))
        changes, conflicts = self._plan(record)
        if conflicts:
            return MergeOutcome(workspace=workspace, conflicts=relative(conflicts, workspace))

        outcome = MergeOutcome(workspace=workspace)
        if changes:
            before = Checkpoint.of({path: change.old for path, change in changes.items()})
            results = {path: change.new for path, change in changes.items()}
            needed = {folder for path, new in results.items() if new for folder in ancestors(path)}
            start = before.save(self._store, self._moment())
            intended = Checkpoint(files=results, folders=tuple(sorted({*before.folders, *needed})))
            record = self.records.put(record.but(merging=(start, intended.save(self._store, self._moment()))))
            try:
                missed = disk.apply(changes, self._store)
            except Exception:
                self._roll_back(record)
                raise
            if missed:
                self._roll_back(record)
                return MergeOutcome(workspace=workspace, conflicts=relative(missed, workspace))
            self._remove_emptied(record, changes)
            end = Checkpoint.of(results).save(self._store, self._moment())
            outcome = MergeOutcome(
                workspace=workspace, files=relative(changes, workspace), before=start, after=end
            )

        origin = overlay(self._store, *map(self._store.load, (record.base, record.origin, record.files)))
        self.records.put(
            record.but(
                origin=self._store.save(origin), base=record.files, conflicts={}, merging=None, merged=outcome
            )
        )
        return outcome

    def _plan(self, record: Record) -> tuple[Changes, set[str]]:
        old, new = self._work(record)
        # From disk and not from a scan, which would miss what the parent ignores.
        found = {path: disk.read(f"{record.parent}/{path}", self._store) for path in old.keys() | new.keys()}
        merged = threeway.merge(
            self._store, old, new, {path: entry for path, entry in found.items() if entry}
        )
        changes = {
            f"{record.parent}/{path}": Change(entry, merged.files.get(path))
            for path, entry in found.items()
            if entry != merged.files.get(path)
        }
        conflicts = {f"{record.parent}/{path}" for path in (*merged.conflicts, *self._unresolved(record))}
        return changes, conflicts | disk.blocked(changes)

    def _remove_emptied(self, record: Record, changes: Changes) -> None:
        working = str(Path(record.parent, record.scope))
        emptied = {folder for path, change in changes.items() if not change.new for folder in ancestors(path)}
        disk.arrange_folders(remove=emptied - {working, *ancestors(working)})

    def refresh(self, child: str) -> tuple[str, ...]:
        record = self._roll_back(self.checkouts.look(child))
        parent = self._parent_files(Path(record.parent), record.repository, record.git_env)
        origin, base, files = map(self._store.load, (record.origin, record.base, record.files))
        # A merge meets the parent's ignored files, and its lack of what set-up did, so the child must too.
        work = differing(base, files)
        for path in work - parent.keys():
            if (entry := disk.read(f"{record.parent}/{path}", self._store)) and entry != OPAQUE:
                parent[path] = entry
        set_up = overlay(self._store, origin, base, parent)
        new_base = {path: entry for path, entry in set_up.items() if path not in work}
        new_base |= {path: parent[path] for path in work & parent.keys()}

        merged = threeway.merge(self._store, base, files, new_base)
        laid = self._store.save(merged.files)
        record = record.but(
            origin=self._store.save(parent),
            base=self._store.save(new_base),
            laid=laid,
            conflicts={**record.conflicts, **merged.conflicts},
            merged=None,
        )
        self.records.put(record.but(files=laid) if record.state == "saved" else record.but(state="updating"))
        record = self._present(child)
        workspace = str(Path(record.root, record.scope))
        return relative((f"{record.root}/{path}" for path in self._unresolved(record)), workspace)


def _exact_patch(git: Git, compare: Sequence[str]) -> bytes:
    """Valid UTF-8 that `git apply` turns into the very bytes: text in another encoding goes as binary."""

    def by_file(*settings: str) -> list[bytes]:
        patch = replace(git, settings=("core.quotePath=true", *settings)).run(*compare, "--binary")
        return re.split(rb"(?m)^(?=diff --git )", patch)

    parts = by_file()
    whole = [part.decode(errors="replace").encode() == part for part in parts]
    if not all(whole):
        binary = by_file("diff.default.binary=true")
        parts = [text if fits else data for text, fits, data in zip(parts, whole, binary, strict=True)]
    return b"".join(parts)

"""Writes a child's work into its parent's folder. The worktree's record commits the merge."""

from dataclasses import dataclass
from pathlib import Path

from ....protocol.errors import Conflict
from ....protocol.text import some
from . import disk, threeway
from .applying import Applied, Applier, take_back
from .checkpoints import Difference, relative
from .disk import Change, Changes, ancestors, within
from .folders import Folders
from .history import Author, Intent
from .records import MergeOutcome, Record
from .store import Files, Store
from .threeway import overlay
from .worktrees import Worktrees


@dataclass(frozen=True)
class Trial:
    """A merge that is in the parent's folder, and is still to be confirmed or taken back."""

    child: str
    listing: str
    outcome: MergeOutcome
    intent: Intent | None
    """None if the parent's files needed no change."""


class Merges:
    def __init__(self, store: Store, folders: Folders, worktrees: Worktrees, applier: Applier) -> None:
        self._store, self._folders, self._worktrees, self._applier = store, folders, worktrees, applier
        self._records = worktrees.records

    def is_current(self, child: str, parent: str) -> bool:
        """Whether the parent's files are still those of this listing."""
        return self._store.save(self._worktrees.parent_files(self._records.get(child))[1]) == parent

    def attempt(self, child: str, listing: str, author: Author) -> Trial | MergeOutcome:
        """Write the work as it was in `listing`. An outcome comes back only if nothing was written."""
        record = self._records.get(child).but(files=listing)
        workspace = str(Path(record.parent, record.scope))
        old, new = self._worktrees.changed(record)
        if not (old or new):
            return record.merged or MergeOutcome(workspace=workspace)
        if hidden := [path for path in {*old, *new} if within(path, record.hidden)]:
            raise Conflict(f"{some(self._worktrees.names(record, hidden))} is hidden from agents.")
        self._worktrees.reach_parent(record)
        changes, conflicts = self._plan(record, old, new)
        if conflicts:
            return MergeOutcome(workspace=workspace, conflicts=relative(conflicts, workspace))
        diffstat = self._worktrees.diffstat(old, new)
        if not changes:
            return Trial(child, listing, MergeOutcome(workspace=workspace, diffstat=diffstat), None)

        emptied = {folder for path, change in changes.items() if not change.new for folder in ancestors(path)}
        emptied -= {each for each in emptied if disk.is_folder(each.replace(record.parent, record.root, 1))}
        wanted = Difference(changes, removed=emptied - {workspace, *ancestors(workspace)})
        place = self._folders.locate(Path(record.parent), record.git_env)
        done = self._applier.apply(wanted, "merge", author, place, workspace)
        if not isinstance(done, Applied):
            return MergeOutcome(workspace=workspace, conflicts=relative(done, workspace))
        outcome = MergeOutcome(
            workspace=workspace,
            files=relative(changes, workspace),
            before=done.entry.before,
            after=done.entry.after,
            entry=done.entry.seq,
            diffstat=diffstat,
        )
        return Trial(child, listing, outcome, done.intent)

    def confirm(self, trial: Trial) -> MergeOutcome:
        try:
            record = self._records.get(trial.child)
            merged = record.but(files=trial.listing)
            base, files = self._store.load(merged.base), self._store.load(merged.files)
            self._records.put(
                record.but(
                    origin=self._store.save(
                        overlay(self._store, base, self._store.load(record.origin), files)
                    ),
                    base=trial.listing,
                    conflicts={},
                    marked=(),
                    moved={},
                    merged=trial.outcome,
                    landed=tuple(map(self._store.save, self._worktrees.changed(merged))),
                )
            )
        except Exception:
            self.revert(trial)
            raise
        if trial.intent:
            self._applier.confirm(trial.intent)
        return trial.outcome

    def revert(self, trial: Trial) -> tuple[str, ...]:
        """Returns the files that somebody changed meanwhile in a way that could not be parted from it."""
        return (
            relative(self._applier.roll_back(trial.intent), trial.outcome.workspace) if trial.intent else ()
        )

    def was_confirmed(self, intent: Intent) -> bool:
        record = self._records.find(intent.author.session)
        return bool(record and record.merged and record.merged.before == intent.before)

    def children(self) -> list[str]:
        return self._records.children()

    def roll_back_released(self, child: str) -> None:
        """Take back a merge that Axl 0.1.0 left half written."""
        if (record := self._records.get(child)).merging and Path(record.parent).is_dir():
            take_back(self._store, *record.merging)
            self._records.put(record.but(merging=None))

    def _plan(self, record: Record, old: Files, new: Files) -> tuple[Changes, set[str]]:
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
        conflicts = {*merged.conflicts, *self._worktrees.unresolved(record, new)}
        return changes, {f"{record.parent}/{path}" for path in conflicts} | disk.blocked(changes)

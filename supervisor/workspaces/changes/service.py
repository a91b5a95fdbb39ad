"""The daemon's one way to the change history and to worktrees."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from ....protocol.errors import Conflict, NotFound, StorageFailed
from ....protocol.events import FilesChanged
from ....protocol.folders import delete_tree
from ....protocol.home import Home
from ....protocol.text import some
from . import disk, undo
from .applying import Applied, Applier
from .calls import CallRecorder
from .checkpoints import Checkpoint, Difference, difference
from .copies import twin
from .folders import Folders, Place
from .history import Author, History, HistoryEntry, Intent, Kind
from .jobs import Jobs
from .merges import Merges, Trial
from .records import MergeOutcome, Record, Sharing
from .recovery import recover
from .scan import TooBig
from .store import Files, Store
from .undo import UndoOutcome, UndoWrite
from .views import Worktree, describe
from .worktrees import Candidate, UnmergedWork, Worktrees

T = TypeVar("T")
Recorded = tuple[HistoryEntry, Difference] | None


class ChangeService:
    def __init__(self, home: Home, edits: AbstractContextManager[object] | None = None) -> None:
        """`edits` is the lock that agents' file tools hold as they replace a file."""
        self._store = store = Store(home.path.resolve())
        self._jobs, self._folders, self._history = Jobs(store), Folders(store), History(store)
        self._calls = CallRecorder(store, self._history, self._moment)
        self._applier = Applier(store, self._history, self._moment, edits or threading.Lock())
        self._worktrees = Worktrees(store, self._folders)
        self._merges = Merges(store, self._folders, self._worktrees, self._applier)
        self._finishing: dict[asyncio.Task[Recorded], str] = {}
        """The calls whose changes are still being recorded, and their trees."""
        self.open_rewinds: list[Applied] = []
        """Those that `recover` found written. Each waits for `keep` or `roll_back`."""
        self._last_moment = 0
        self._unlogged_blocks = 0

    # The change history.

    async def recover(self) -> list[tuple[str, str]]:
        """At the daemon's start: take back half-written merges and undos, and record interrupted calls.

        Returns what trees should be told, each with its root's id.
        """
        if not self._store.path.is_dir():
            return []
        found = await self._jobs.run(
            partial(recover, self._history, self._calls, self._applier, self._merges)
        )
        for intent, ended_at in found.calls:
            self.finish(intent, ended_at)
        self.open_rewinds = found.rewinds
        return found.notes

    async def checkpoint(self, workspace: Path, paths: Sequence[Path] = ()) -> str | None:
        """An id for the files as they are now, or only for `paths`. None if the folder is too big."""
        place = await self._locate(workspace)
        named = [str(workspace / path) for path in paths]
        return await self._jobs.run(lambda: self._checkpoint(place, named, frozenset()), place.root)

    async def look_again(self, workspace: Path, env: Mapping[str, str]) -> None:
        await self._jobs.run(lambda: self._folders.look_again(workspace, env))

    async def begin(
        self,
        author: Author,
        workspace: Path,
        paths: Sequence[Path],
        env: Mapping[str, str],
        denied: Sequence[str] = (),
    ) -> Intent | None:
        """Before a call that can change `paths`, or with none the whole folder. None if that is too big."""
        place = await self._locate(workspace)

        def look() -> Intent | None:
            hidden = (
                frozenset[str]() if paths else self._folders.hidden_in(place.root, env, place.scope, denied)
            )
            named = tuple(os.path.realpath(workspace / path) for path in paths)
            began, before = self._history.next(), self._checkpoint(place, named, hidden)
            if before is None:
                return None
            return Intent(
                began=began,
                kind="call",
                author=author,
                folder=str(place.root),
                workspace=str(workspace),
                head=place.head(),
                before=before,
                paths=named,
                hidden=tuple(hidden),
            )

        if intent := await self._jobs.run(look, place.root):
            with anyio.CancelScope(shield=True):
                await self._jobs.run(partial(self._calls.begin, intent))
        return intent

    def finish(self, intent: Intent, ended_at: int | None = None) -> Awaitable[Recorded]:
        """Record what the call changed, whether or not anybody waits. `ended_at`: see `Calls.record`."""

        def finish() -> Recorded:
            try:
                place = self._folders.locate(Path(intent.workspace))
                if not os.path.isdir(intent.workspace):
                    raise NotFound("It is gone.")
                if not (after := self._checkpoint(place, intent.paths, set(intent.hidden))):
                    raise TooBig(Path(intent.workspace))
                return self._calls.record(intent, after, ended_at)
            finally:
                self._calls.close(intent)

        self._finishing[task := self._jobs.start(finish, Path(intent.folder))] = intent.author.tree
        task.add_done_callback(self._finishing.pop)
        return asyncio.shield(task)

    async def settled(self, tree: str) -> None:
        """Until the history has all that the tree's calls did."""
        if pending := [task for task, owner in self._finishing.items() if owner == tree]:
            await asyncio.wait(pending)

    async def checkpoints_of(self, changes: disk.Changes) -> tuple[str, str]:
        """Those before and after changes that are known already."""
        return await self._jobs.run(lambda: Difference(changes).save(self._store, self._moment))

    async def changed(self, workspace: Path, before: str, after: str) -> tuple[str, ...]:
        return await self._jobs.run(
            lambda: difference(self._store, before, after).names(str(workspace.resolve()))
        )

    async def versions(
        self, workspace: Path, before: str, after: str, names: Sequence[str]
    ) -> tuple[tuple[str, str], ...]:
        """See `Difference.versions`."""
        return await self._jobs.run(
            lambda: difference(self._store, before, after).versions(str(workspace.resolve()), names)
        )

    async def has(self, checkpoints: Iterable[str]) -> bool:
        """Whether retention has left all of these."""
        names = {name[:40] for name in checkpoints}
        return await self._jobs.run(lambda: self._store.git.present(names) == names)

    async def undo(
        self,
        author: Author,
        workspaces: Set[str],
        logged: Sequence[HistoryEntry] = (),
        *,
        apply: bool,
        redo: bool = False,
        expect: str | None = None,
    ) -> UndoOutcome | None:
        """Revert the author's prompt, or its tree's last undo. None if there is no such change.

        `workspaces`: where the tree has worked. `logged`: its changes that no history has.
        """
        await self.settled(author.tree)
        warnings = await self._finish_rollbacks(workspaces, apply=apply)
        entries = [*logged, *await self.entries(author.tree, workspaces)]
        outcome, kind = None, "redo" if redo else "undo"
        for chosen in undo.chosen(entries, author, redo=redo):
            outcome = await self.plan_undo(chosen, kind)
            if chosen[-1].kind == "rewind":
                warnings.append("These are a rewind's changes to files. The conversation stays as it is.")
            if outcome.files or outcome.kept:
                break
        if apply and expect and not (outcome and outcome.write and outcome.version == expect):
            raise Conflict(undo.STALE)
        if apply and outcome and outcome.write:
            outcome = replace(outcome, entry=(await self.write_undo(author, outcome.write)).entry)
        outcome = outcome or (UndoOutcome() if warnings else None)
        return outcome and replace(outcome, warnings=(*warnings, *outcome.warnings))

    async def entries(self, tree: str, workspaces: Set[str]) -> list[HistoryEntry]:
        """List a tree's entries in order, but for those in worktrees. `workspaces`: where it has worked."""
        await self.settled(tree)

        def read() -> list[HistoryEntry]:
            found = (each for name in workspaces for each in self._history.of(Path(name).resolve()))
            own = {each.seq: each for each in found if each.author.tree == tree}.values()
            folders = {each.workspace for each in own}
            outside = {name for name in folders if not self._folders.locate(Path(name)).child}
            return sorted((each for each in own if each.workspace in outside), key=lambda each: each.position)

        return await self._jobs.run(read)

    async def plan_undo(self, entries: Sequence[HistoryEntry], kind: Kind) -> UndoOutcome:
        """Work out how to revert `entries` as one new entry of this `kind`. It writes nothing."""
        if not entries:
            return UndoOutcome()
        place = await self._locate(Path(entries[-1].workspace))
        return await self._jobs.run(partial(undo.outcome_of, self._store, place, entries, kind), place.root)

    async def write_undo(self, author: Author, write: UndoWrite, *, awaits_log: bool = False) -> Applied:
        """Write what `plan_undo` found. With `awaits_log`, follow it with `keep` or `roll_back`."""
        place = await self._locate(Path(write.workspace))
        return await self._jobs.run(
            partial(undo.carry_out, self._applier, place, write, author, awaits_log), place.root
        )

    async def keep(self, done: Applied) -> None:
        """Make a change final, so that no recovery takes it back."""
        await self._jobs.run(partial(self._applier.confirm, done.intent))

    async def roll_back(self, done: Applied) -> list[str]:
        """Take back a change that is not final. Returns the files that later edits keep as they are."""
        return await self._jobs.run(partial(self._applier.roll_back, done.intent), Path(done.intent.folder))

    async def mark(self) -> int:
        """Return a number that is above those of all entries so far, and below those of all later ones."""
        return await self._jobs.run(self._history.next)

    async def _finish_rollbacks(self, workspaces: Set[str], *, apply: bool) -> list[str]:
        """Warn of each change that was left half written, and with `apply` take it back."""
        warnings: list[str] = []
        for root in {(await self._locate(Path(name))).root for name in workspaces}:
            if self._applier.half_written(root):
                kept = (
                    await self._jobs.run(partial(self._applier.finish_rollbacks, root), root) if apply else ()
                )
                rest = f" But for {some(kept)}, edited since in the same lines." if kept else ""
                warnings.append(f"A change that was left half written in {root} is taken back first.{rest}")
        return warnings

    async def on_history(self, workspace: Path, action: Callable[[History, Store], T]) -> T:
        """Run `action` in a thread, while no merge or undo writes to the workspace."""
        place = await self._locate(workspace)
        return await self._jobs.run(lambda: action(self._history, self._store), place.root)

    async def write(
        self, author: Author, workspace: Path, kind: Kind, plan: Callable[[Store], Difference]
    ) -> Recorded:
        """Make the planned change, whole, as one entry. None: a file is not as the plan expects."""
        place = await self._locate(workspace)

        def write() -> Recorded:
            self._applier.finish_rollbacks(place.root)
            done = self._applier.apply(plan(self._store), kind, author, place, str(workspace))
            if not isinstance(done, Applied):
                return None
            self._applier.confirm(done.intent)
            return done.entry, difference(self._store, done.entry.before, done.entry.after)

        return await self._jobs.run(write, place.root)

    async def patch(self, old: Files, new: Files) -> str:
        """What `git apply` needs to turn the `old` files into the `new`."""
        return await self._jobs.run(lambda: self._worktrees.patch(old, new, exact=True))

    async def forget(self, sessions: Set[str]) -> None:
        """Take a deleted tree out of every history."""
        for tree in sessions:
            await self.settled(tree)
        if self._store.path.is_dir():
            await self._jobs.run(
                lambda: self._history.retain(lambda entry: entry.author.tree not in sessions)
            )

    @contextmanager
    def unlogged(self) -> Generator[None]:
        """A checkpoint that is taken in the block is not pruned until every such block has ended."""
        self._unlogged_blocks += 1
        try:
            yield
        finally:
            self._unlogged_blocks -= 1
            if not self._unlogged_blocks:
                self._store.unlogged.clear()

    async def prune(
        self, checkpoints: Set[str], folders: Set[str], days: float, *, dry_run: bool
    ) -> list[int]:
        """Remove what is older than `days`, and what nothing needs. Other work waits meanwhile."""
        from .pruning import prune

        if not self._store.path.is_dir():
            return []
        return await self._jobs.alone(
            lambda: prune(self._store, self._history, checkpoints, folders, days, dry_run=dry_run)
        )

    # Worktrees.

    async def create_worktree(
        self,
        child: str,
        parent_cwd: Path,
        copy: Sequence[str],
        env: Mapping[str, str] | None = None,
        denied: Sequence[str] = (),
    ) -> Worktree:
        """`env` is the session's, and says where the user's git configuration and credentials are."""
        self._worktrees.records.path(child)
        caller = os.environ if env is None else env
        place = await self._jobs.run(lambda: self._folders.locate(parent_cwd, caller))

        def create() -> Record:
            self._applier.finish_rollbacks(place.root)
            return self._worktrees.create(child, parent_cwd, copy, caller, denied)

        return describe(await self._jobs.run(create, self._folders.worktrees / child, place.root))

    def worktree(self, child: str) -> Worktree | None:
        record = self._worktrees.records.find(child)
        return describe(record) if record else None

    async def copy_worktree(
        self,
        child: str,
        copy: str,
        moves: Mapping[str, str],
        later: Sequence[FilesChanged] | None,
        unmerged: Sequence[FilesChanged],
    ) -> tuple[str, str]:
        """Give `copy` a worktree like `child`'s before the changes `later`. Returns both folders."""

        def make(child: str) -> tuple[str, str]:
            record = self._worktrees.checkouts.look(child)
            made = twin(self._store, record, copy, moves, later, unmerged)
            return record.root, self._worktrees.records.put(made).root

        return await self._on_worktree(child, make)

    async def lend(self, child: str, sharing: Sharing) -> list[str]:
        """Give the checkout the parent's ignored files. Returns those that there is no room for."""
        return await self._on_worktree(
            child, partial(self._worktrees.lend, sharing=sharing), with_parent=True
        )

    async def rebase_line(self, child: str) -> None:
        """What changed since the worktree was written or refreshed is set-up, and not the child's work."""
        await self._on_worktree(child, self._worktrees.rebase_line)

    async def work(self, child: str) -> UnmergedWork:
        def look(child: str) -> UnmergedWork:
            record = self._worktrees.checkouts.look(child)
            self._store.unlogged.add(record.files)
            return self._worktrees.work(record)

        return await self._on_worktree(child, look)

    async def changed_since(self, child: str, listing: str) -> bool:
        """As of the last `work`."""
        return await self._on_worktree(child, partial(self._worktrees.changed_since, listing=listing))

    async def ignored_work(self, child: str) -> tuple[str, ...]:
        return await self._on_worktree(child, self._worktrees.ignored_work)

    async def diff(self, child: str, *, exact: bool = False) -> tuple[str, str]:
        """The diffstat and the patch of the work that is not merged. `exact`: for `git apply`."""

        def compare(child: str) -> tuple[str, str]:
            worktrees = self._worktrees
            record = worktrees.checkouts.look(child)
            return worktrees.work(record).diffstat, worktrees.patch(*worktrees.changed(record), exact=exact)

        return await self._on_worktree(child, compare)

    async def texts(
        self, child: str, wanted: Callable[[str], bool]
    ) -> dict[str, tuple[str | None, str | None]]:
        """The `wanted` files of the work that is not merged, each as it was and as it is."""
        return await self._on_worktree(child, partial(self._worktrees.texts, wanted=wanted))

    async def last_merge(self, child: str) -> tuple[MergeOutcome | None, str]:
        """Its outcome, unless a later run has begun, and its patch."""

        def look(child: str) -> tuple[MergeOutcome | None, str]:
            record = self._worktrees.records.get(child)
            patch = self._worktrees.patch(*map(self._store.load, record.landed)) if record.landed else ""
            return record.merged, patch

        return await self._on_worktree(child, look)

    async def refresh(
        self, child: str, env: Mapping[str, str] | None = None, *, remount: bool = True
    ) -> Candidate:
        """Bring the parent's present files into the checkout, with any conflicts marked.

        `remount`: nothing runs in it, so its loans can be mounted anew.
        """

        def refresh(child: str) -> Candidate:
            self._applier.finish_rollbacks(self._worktrees.records.get(child).parent)
            return self._worktrees.refresh(child, env, remount)

        return await self._on_worktree(child, refresh, with_parent=True)

    async def attempt(
        self, child: str, listing: str, author: Author, *, expected: str | None = None
    ) -> Trial | MergeOutcome | None:
        """Write the child's work into its parent's folder, for `confirm` or `revert`. Call it shielded.

        An outcome: nothing was written. None: nor was it, since the parent's files are not as `expected`.
        """

        def attempt(child: str) -> Trial | MergeOutcome | None:
            self._applier.finish_rollbacks(self._worktrees.records.get(child).parent)
            if expected and not self._merges.is_current(child, expected):
                return None
            return self._merges.attempt(child, listing, author)

        return await self._on_worktree(child, attempt, with_parent=True)

    async def confirm(self, trial: Trial) -> MergeOutcome:
        return await self._on_worktree(trial.child, lambda _: self._merges.confirm(trial), with_parent=True)

    async def revert(self, trial: Trial) -> tuple[str, ...]:
        """Returns the files that could not be taken back, since somebody has edited the same lines."""
        return await self._on_worktree(trial.child, lambda _: self._merges.revert(trial), with_parent=True)

    async def release(self, child: str) -> bool:
        """Delete the checkout if all the work in it is merged or saved."""
        return await self._on_worktree(child, self._worktrees.checkouts.release)

    def release_later(self, child: str) -> None:
        """The same for one that may still be in the making, with no wait for it."""
        self._jobs.start(partial(self._worktrees.checkouts.release, child), self._folders.worktrees / child)

    async def unmerged(self, child: str) -> str:
        """What `discard` would lose, in words. Empty if nothing."""
        if not self.worktree(child):
            return ""
        diffstat, aside = (await self.work(child)).diffstat, self._worktrees.records.get(child).aside
        return ", ".join(filter(None, [diffstat, f"commits in {some(aside)}" if aside else ""]))

    async def discard(self, child: str) -> None:
        """Delete the worktree, if there is one, whatever is in it."""
        checkout, records = self._folders.worktrees / child, self._worktrees.records

        def remove() -> None:
            with suppress(StorageFailed):
                if record := records.find(child):
                    self._worktrees.checkouts.clear(record)
            delete_tree(checkout)
            delete_tree(records.path(child, "git"))
            for ending in ("ignore", "json"):
                records.path(child, ending).unlink(missing_ok=True)

        if checkout.exists() or records.path(child).exists():
            await self._jobs.run(remove, checkout, *checkout.glob("*"))

    async def on_checkout(self, child: str, action: Callable[[Worktrees, Store], T]) -> T:
        """Run `action` in a thread, while nothing else uses the child's checkout."""
        return await self._on_worktree(child, lambda _: action(self._worktrees, self._store))

    async def _on_worktree(self, child: str, action: Callable[[str], T], *, with_parent: bool = False) -> T:
        record = await self._jobs.run(lambda: self._worktrees.records.get(child))
        # Always the child's lock before the parent's, so no two callers wait for each other.
        roots = (record.root, record.parent) if with_parent else (record.root,)
        return await self._jobs.run(lambda: action(child), *map(Path, roots))

    async def _locate(self, workspace: Path) -> Place:
        return await self._jobs.run(lambda: self._folders.locate(workspace))

    def _moment(self) -> int:
        self._last_moment = moment = max(time.time_ns(), self._last_moment + 1)
        return moment

    def _checkpoint(self, place: Place, paths: Sequence[str], hidden: Set[str]) -> str | None:
        try:
            if paths:
                real = map(os.path.realpath, paths)
                checkpoint = Checkpoint.of({path: disk.read(path, self._store) for path in real})
            elif not (place.root / place.scope).is_dir():
                return None
            elif place.child:
                record = self._worktrees.records.get(place.child)
                checkpoint = Checkpoint(snapshot=self._worktrees.checkouts.scan(record))
            else:
                checkpoint = Checkpoint(snapshot=self._folders.scan(place, hidden))
        except TooBig:
            return None
        return checkpoint.save(self._store, self._moment())

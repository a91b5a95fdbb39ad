"""The daemon's one way to checkpoints, undo and worktrees."""

import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence, Set
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from ...policies.repository import find_repository
from ...protocol.errors import StorageFailed
from ...protocol.events import ChangesUndone, FilesChanged
from ...protocol.home import Home
from ...protocol.tasks import Signal
from . import disk
from .checkpoints import Checkpoint, difference
from .copies import twin
from .folders import Folders, Place
from .records import MergeOutcome, Record
from .scan import TooBig
from .store import Store
from .undo import Undoer, UndoOutcome
from .worktrees import Worktrees

T = TypeVar("T")


@dataclass(frozen=True)
class Worktree:
    cwd: Path
    root: Path
    readable: tuple[Path, ...] = ()
    """The objects that its git borrows, which a sandbox would not show if they lie under /tmp."""


class Workspaces:
    def __init__(self, home: Home) -> None:
        self._store = Store(home.path.resolve())
        self._folders = Folders(self._store)
        self._worktrees = Worktrees(self._store, self._folders, self._moment)
        self._locks: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()
        # Its own threads, so that slow git never holds up the writing of logs.
        self._threads = anyio.CapacityLimiter(16)
        self._last_moment = 0
        self._undoer = Undoer(self._store, self._moment)
        self._unlogged_blocks = 0
        self._entrance = anyio.Lock(fast_acquire=True)
        self._actions = 0
        self._finished = Signal()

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

    async def prune(self, checkpoints: Set[str], folders: Set[str], *, dry_run: bool) -> list[int]:
        """Remove what neither these nor a worktree need. Other work waits only for the last part."""
        from .pruning import Pruning

        pruning = Pruning(self._store)
        try:
            await anyio.to_thread.run_sync(pruning.keep, checkpoints)
            async with self._entrance:
                while self._actions:
                    await self._finished.wait()
                return await anyio.to_thread.run_sync(pruning.finish, folders, dry_run)
        except OSError as error:
            raise StorageFailed(
                f"Cannot use {error.filename}: {error.strerror}. Fix that and retry."
            ) from error

    async def checkpoint(self, workspace: Path, paths: Sequence[Path] = ()) -> str | None:
        """An id for the files as they are now, or only for `paths`. None if the folder is too big."""
        place = await self._run(lambda: self._folders.locate(workspace))
        return await self._run(
            lambda: self._checkpoint(place, [workspace / path for path in paths]), place.root
        )

    async def checkpoints_of(self, changes: disk.Changes) -> tuple[str, str]:
        """Those before and after changes that are known already."""

        def save(side: int) -> str:
            files = {path: change[side] for path, change in changes.items()}
            return Checkpoint.of(files).save(self._store, self._moment())

        return await self._run(lambda: (save(0), save(1)))

    async def changed(self, workspace: Path, before: str, after: str) -> tuple[str, ...]:
        return await self._run(lambda: difference(self._store, before, after).names(str(workspace.resolve())))

    async def undo(self, steps: Sequence[FilesChanged | ChangesUndone], *, apply: bool) -> UndoOutcome:
        """Revert what `steps` changed, less the files that somebody else changed too."""
        if not steps:
            return UndoOutcome()
        place = await self._run(lambda: self._folders.locate(Path(steps[0].workspace)))
        pairs = [(step.before, step.after) for step in steps]
        return await self._run(lambda: self._undoer.undo(steps[0].workspace, pairs, apply), place.root)

    async def create_worktree(
        self, child: str, parent_cwd: Path, copy: Sequence[str], env: Mapping[str, str] | None = None
    ) -> Worktree:
        """`env` is the session's, and says where the user's git configuration is."""
        self._worktrees.records.path(child)
        caller = os.environ if env is None else env
        place = await self._run(lambda: self._folders.locate(parent_cwd, caller))
        return _describe(
            await self._run(lambda: self._worktrees.create(child, parent_cwd, copy, caller), place.root)
        )

    def worktree(self, child: str) -> Worktree | None:
        record = self._worktrees.records.find(child)
        return _describe(record) if record else None

    async def worktree_origin(self, child: str) -> tuple[str, str]:
        """The worktree's folder, and that of the repository which it stands for."""
        record = await self._run(lambda: self._worktrees.records.get(child))
        return record.root, record.repository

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

    async def rebase_line(self, child: str) -> None:
        """What changed since the worktree was written or refreshed is set-up, and not the child's work."""
        await self._on_worktree(child, self._worktrees.rebase_line)

    async def diff(self, child: str, *, exact: bool = False) -> tuple[str, str]:
        """The diffstat and the patch of the work that is not merged. `exact`: for `git apply`."""
        return await self._on_worktree(child, partial(self._worktrees.diff, exact=exact))

    async def merge(self, child: str) -> MergeOutcome:
        """All or nothing. Until `release` or `refresh`, a repeat gives the same outcome."""
        return await self._on_worktree(child, self._worktrees.merge, with_parent=True)

    async def refresh(self, child: str) -> tuple[str, ...]:
        """Bring in the parent's present files. Returns those in which the child must resolve a conflict."""
        return await self._on_worktree(child, self._worktrees.refresh, with_parent=True)

    async def release(self, child: str) -> bool:
        """Delete the checkout if all the work in it is merged or saved."""
        return await self._on_worktree(child, self._worktrees.checkouts.release)

    async def unmerged(self, child: str) -> str:
        """What `discard` would lose, in words. Empty if nothing."""
        if self.worktree(child) is None:
            return ""
        return (await self.diff(child))[0]

    async def discard(self, child: str) -> None:
        """Delete the worktree, if there is one, whatever is in it."""
        checkout, records = self._folders.worktrees / child, self._worktrees.records

        def remove() -> None:
            with suppress(StorageFailed):
                if record := records.find(child):
                    self._worktrees.checkouts.clear(record)
            disk.delete_tree(checkout)
            disk.delete_tree(records.path(child, "git"))
            for ending in ("ignore", "json"):
                records.path(child, ending).unlink(missing_ok=True)

        if checkout.exists() or records.path(child).exists():
            await self._run(remove, *checkout.glob("*"))

    async def on_checkout(self, child: str, action: Callable[[Worktrees, Store], T]) -> T:
        """Run `action` in a thread, while nothing else uses the child's checkout."""
        return await self._on_worktree(child, lambda _: action(self._worktrees, self._store))

    async def _on_worktree(self, child: str, action: Callable[[str], T], *, with_parent: bool = False) -> T:
        record = await self._run(lambda: self._worktrees.records.get(child))
        # Always the child's lock before the parent's, so no two callers wait for each other.
        roots = (record.root, record.parent) if with_parent else (record.root,)
        return await self._run(lambda: action(child), *map(Path, roots))

    async def _run(self, action: Callable[[], T], *roots: Path) -> T:
        """Once begun, `action` runs to its end even if the caller is cancelled."""

        def prepared() -> T:
            try:
                self._store.prepare()
                return action()
            except OSError as error:
                where = f" ({error.filename})" if error.filename else ""
                raise StorageFailed(
                    f"Cannot use a file{where}: {error.strerror or error}. Fix that and retry."
                ) from error

        async with AsyncExitStack() as held:
            for root in roots:
                await held.enter_async_context(self._locks.setdefault(root, anyio.Lock()))
            async with self._entrance:
                self._actions += 1
            try:
                return await anyio.to_thread.run_sync(prepared, limiter=self._threads)
            finally:
                self._actions -= 1
                self._finished.notify()

    def _moment(self) -> int:
        self._last_moment = moment = max(time.time_ns(), self._last_moment + 1)
        return moment

    def _checkpoint(self, place: Place, paths: Sequence[Path]) -> str | None:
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
                checkpoint = Checkpoint(snapshot=self._folders.scan(place))
        except TooBig:
            return None
        return checkpoint.save(self._store, self._moment())


def _describe(record: Record) -> Worktree:
    lender = find_repository(Path(record.repository))
    borrowed = (lender.common / "objects",) if lender else ()
    return Worktree(Path(record.root, record.scope), Path(record.root), borrowed)

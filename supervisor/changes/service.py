"""How a tree's changes move: checkpoints around calls, worktrees for children, merges upwards, and undo."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import anyio

from ...protocol import events as ev
from ...protocol.content import Message, ResultKey, ToolResult
from ...protocol.errors import AxlError, Conflict, InvalidRequest
from ...protocol.reports import Diff, Merged, Undone
from ..trees import lineage
from ..trees.session import Session
from ..trees.tree import Tree
from .workspaces import Workspaces

if TYPE_CHECKING:
    from ..placement.mirror import Mirror


@dataclass
class _Checkout:
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    ready_for: int = 0
    """The run that it has been made ready for."""


class Files:
    def __init__(self, workspaces: Workspaces) -> None:
        self.workspaces = workspaces
        self._checkouts: WeakKeyDictionary[Session, _Checkout] = WeakKeyDictionary()

    def workspace(self, session: Session) -> tuple[Path, tuple[Path, ...]]:
        """The folder that the session may change, and what else of Axl's it must be able to read."""
        for above in lineage.upwards(session):
            if _isolated(above) and (worktree := self.workspaces.worktree(above.id)):
                # Not the whole checkout: a merge must not write where the parent could not.
                return worktree.cwd, (worktree.root, *worktree.readable)
        return Path(session.spec.cwd), ()

    @asynccontextmanager
    async def watch(self, tree: Tree, session: Session, paths: Sequence[Path]) -> AsyncGenerator[None]:
        """Record what the block changes, even if it is interrupted. Failing to costs only the undo."""
        workspace, _ = self.workspace(session)
        with self.workspaces.unlogged():
            before = await self._checkpoint(tree, workspace, paths)
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    after = before and await self._checkpoint(tree, workspace, paths)
                    if before and after and (changed := await self._changed(tree, workspace, before, after)):
                        await session.commit(
                            ev.FilesChanged(
                                workspace=str(workspace), paths=changed, before=before, after=after
                            )
                        )

    @asynccontextmanager
    async def watch_node(self, session: Session, mirror: "Mirror") -> AsyncGenerator[None]:
        """The same for a worktree on a node, which says itself what changed."""
        workspace, _ = self.workspace(session)
        with self.workspaces.unlogged(), mirror.watch() as changes:
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    if changes:
                        before, after = await self.workspaces.checkpoints_of(dict(changes))
                        paths = await self.workspaces.changed(workspace, before, after)
                        await session.commit(
                            ev.FilesChanged(workspace=str(workspace), paths=paths, before=before, after=after)
                        )

    async def prepare(
        self, session: Session, set_up: Callable[[Session], Awaitable[ToolResult | None]]
    ) -> None:
        """Before a run: bring up to date the worktree that it works in, and each one above that."""
        for owner in reversed([above for above in lineage.upwards(session) if _isolated(above)]):
            checkout = self._checkout(owner)
            async with checkout.lock:
                if checkout.ready_for != owner.state.run:
                    await self._make_ready(owner, set_up)
                    checkout.ready_for = owner.state.run

    async def diffstat(self, session: Session) -> str | None:
        if not _isolated(session):
            return None
        async with in_step(session):
            return (await self.workspaces.diff(session.id))[0] or None

    def to_merge(self, parent: Session) -> list[tuple[Session, ResultKey]]:
        """Children whose unread result carries finished work that no merge has been tried for."""
        return [
            (child, key)
            for child in parent.children
            if _isolated(child) and child.state.status == "completed" and lineage.unread(child)
            if (key := ResultKey(child=child.id, run=child.state.run))
            if child.id not in parent.state.merges or parent.state.merges[child.id].key != key
        ]

    async def merge_results(self, parent: Session) -> None:
        for child, key in self.to_merge(parent):
            async with self._checkout(child).lock:
                if child.state.live:
                    continue
                try:
                    async with in_step(parent):
                        await self._merge(parent, child, key)
                except AxlError as error:
                    await parent.commit(ev.ChildMerged(key=key, name=child.spec.name, error=str(error)))

    async def diff(self, child: Session, *, exact: bool = False) -> Diff:
        _owner_of(child)
        async with in_step(child):
            diffstat, patch = await self.workspaces.diff(child.id, exact=exact)
        return Diff(session=child.id, diffstat=diffstat, patch=patch)

    async def merge(self, child: Session) -> Merged:
        parent = _owner_of(child)
        async with self._checkout(child).lock:
            if child.state.live:
                raise Conflict(f"{child.spec.name} is still at work. Wait for it, or interrupt it.")
            async with in_step(parent):
                merged = await self._merge(parent, child, ResultKey(child=child.id, run=child.state.run))
        return Merged(session=child.id, files=merged.files, conflicts=merged.conflicts)

    async def release(self, session: Session) -> None:
        if _isolated(session):
            async with self._checkout(session).lock:
                with suppress(AxlError):
                    await self.workspaces.release(session.id)

    async def undo(self, tree: Tree, *, apply: bool, redo: bool) -> Undone:
        if tree.root.state.live:
            raise Conflict("The tree is still at work. Wait for it, or interrupt it, before you undo.")
        steps = await self._steps(tree, redo)
        if not steps:
            return Undone(applied=apply, files=(), kept=())
        with self.workspaces.unlogged():
            done = await self.workspaces.undo(steps, apply=apply)
            if apply and done.files and done.before and done.after:
                await tree.root.commit(
                    ev.ChangesUndone(
                        redo=redo,
                        workspace=str(done.workspace),
                        paths=done.files,
                        before=done.before,
                        after=done.after,
                    )
                )
        return Undone(applied=apply, files=done.files, kept=done.kept)

    async def _steps(self, tree: Tree, redo: bool) -> list[ev.FilesChanged | ev.ChangesUndone]:
        """What the last prompt did to the root's files, or else the undo or redo that came after it."""
        changes: list[ev.FilesChanged | ev.ChangesUndone] = []
        for session in lineage.walk(tree.root):
            in_worktree = any(_isolated(above) for above in lineage.upwards(session))
            if not in_worktree and session.state.updated and session.state.updated >= tree.prompt.at:
                events = (await tree.logs.read(session.id)).events
                changes += [
                    e for e in events if isinstance(e, ev.FilesChanged | ev.ChangesUndone) and e.before
                ]
        changes = sorted((change for change in changes if change.at >= tree.prompt.at), key=lambda e: e.at)
        last = changes[-1] if changes else None
        if isinstance(last, ev.ChangesUndone):
            return [last] if last.redo != redo else []
        return [] if redo else changes

    async def _make_ready(
        self, owner: Session, set_up: Callable[[Session], Awaitable[ToolResult | None]]
    ) -> None:
        missing = not Path(owner.spec.cwd).is_dir()
        if owner.state.steps and not missing:
            return
        notes: list[str] = []
        if (missing or owner.state.run > 1) and (conflicts := await self.workspaces.refresh(owner.id)):
            notes.append(
                "Your worktree now holds your parent's latest changes. They conflict with yours in "
                f"{', '.join(conflicts)}. Resolve the conflict markers there."
            )
        if (missing or owner.state.run == 1) and (result := await set_up(owner)):
            await self.workspaces.rebase_line(owner.id)
            notes += [f"The set-up command of your worktree failed:\n{result.text}"] * result.error
        for number, note in enumerate(notes):
            message = Message(id=f"worktree-{owner.state.seq}-{number}", sender="axl", text=note)
            await owner.commit(ev.MessageQueued(message=message))

    async def _merge(self, parent: Session, child: Session, key: ResultKey) -> ev.ChildMerged:
        with anyio.CancelScope(shield=True), self.workspaces.unlogged():
            done = await self.workspaces.merge(child.id)
            merged = ev.ChildMerged(key=key, name=child.spec.name, files=done.files, conflicts=done.conflicts)
            events: list[ev.AnyEvent] = [merged]
            if done.files and not done.conflicts and done.before and done.after:
                events.append(
                    ev.FilesChanged(
                        workspace=str(done.workspace), paths=done.files, before=done.before, after=done.after
                    )
                )
            await parent.commit(*events)
            if not done.conflicts:
                with suppress(AxlError):
                    await self.workspaces.release(child.id)
            return merged
        raise AssertionError("A shielded block is never cancelled.")

    async def _checkpoint(self, tree: Tree, workspace: Path, paths: Sequence[Path]) -> str | None:
        try:
            found, why = await self.workspaces.checkpoint(workspace, paths), "It is too big, or gone."
        except AxlError as error:
            found, why = None, str(error)
        if found is None:
            await _warn_of_gap(tree, workspace, why)
        return found

    async def _changed(self, tree: Tree, workspace: Path, before: str, after: str) -> tuple[str, ...]:
        try:
            return await self.workspaces.changed(workspace, before, after)
        except AxlError:
            await _warn_of_gap(tree, workspace, "A checkpoint is missing or damaged.")
            return ()

    def _checkout(self, session: Session) -> _Checkout:
        return self._checkouts.setdefault(session, _Checkout())


def in_step(session: Session) -> AbstractAsyncContextManager[None]:
    """For using the folder that the session works in. If that is on a node, the daemon has only a copy."""
    tenancy = lineage.tenancy(session)
    return tenancy.site.in_step() if tenancy else nullcontext()


async def _warn_of_gap(tree: Tree, workspace: Path, why: str) -> None:
    await tree.warn(f"Changes in {workspace} are not all recorded, so undo will miss some. {why}")


def _isolated(session: Session) -> bool:
    return session.spec.isolation == "worktree"


def _owner_of(child: Session) -> Session:
    if child.parent is None or not _isolated(child):
        raise InvalidRequest(
            f"{child.spec.name} has no worktree of its own: its changes are already in {child.spec.cwd}. "
            "`axl undo` lists them."
        )
    return child.parent

"""The trees in memory. One is loaded on first use, and leaves when nobody has needed it for a while."""

import logging
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Coroutine, Set
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from ...protocol.base import Encoded
from ...protocol.errors import AxlError, NotFound
from ...protocol.events import SessionCreated
from ...protocol.requests import ListSessions
from ...protocol.spec import SessionSpec
from ...protocol.tasks import Tasks
from ..faults import GuardedTasks, contained
from ..logs.index import Index, page_of
from ..logs.jsonl import FileLogs
from ..memory import Memory
from . import recovery
from .ports import Services
from .session import Session
from .tree import Tree

# Long enough for a client that lost its link to come back to a cursor that still holds.
_LINGER_SECONDS = 15
# More than this is a lost index, and not a crash. Only listing and searching wait for them all.
_READ_BEFORE_SERVING = 200
_FLUSH_SECONDS = 3


class Forest:
    """All the trees of one home: those in memory, and through the index the rest."""

    def __init__(self, services: Services, tasks: Tasks) -> None:
        self.trees: dict[str, Tree] = {}
        self._services, self._tasks = services, tasks
        self.logs = FileLogs(services.home.sessions)
        self.index = Index(self.logs)
        self._holders = Counter[str]()
        self._used: set[str] = set()
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._closing = False
        self.indexed = anyio.Event()
        """Set once the index knows every tree."""

    async def recover(self, deleted: Set[str]) -> None:
        """Read each tree whose logs changed since the index was saved. That pauses what a crash left open.

        `deleted`: sessions whose logs are still there, though they have been deleted.
        """

        async def finish(roots: list[str]) -> None:
            try:
                await self._refresh(roots, keep_paused=len(roots) <= _READ_BEFORE_SERVING)
            finally:
                self.indexed.set()

        stale: list[str] = []
        with contained("scan the logs"):
            stale = await anyio.to_thread.run_sync(self.index.scan)
        self.index.forget(deleted)
        if len(stale) > _READ_BEFORE_SERVING:
            self._tasks.start_soon(finish, stale)
        else:
            await finish(stale)

    async def create(self, spec: SessionSpec) -> None:
        """Start a new tree's log, unless it has one."""
        async with self._lock(spec.id):
            if spec.id not in self.index.entries:
                tree = self._plant(spec)
                await tree.root.commit(SessionCreated(spec=spec))
                self.trees[spec.id] = tree
                self._note(tree)

    async def admit(self, root: str, members: list[str]) -> None:
        """Take in a tree whose logs were just written."""
        async with self._lock(root):
            self.trees[root] = await self._read(root, members)
            self._note(self.trees[root])

    @asynccontextmanager
    async def hold(self, wanted: str) -> AsyncGenerator[tuple[Tree, Session]]:
        """Find a session by its id or name, and keep its tree in memory for the block."""
        session, root = self._locate(wanted)
        self._holders[root] += 1
        try:
            if root not in self.trees:
                async with self._lock(root):
                    if root not in self.trees:
                        # It may have been deleted while this waited.
                        members = self.members(self._locate(session)[1])
                        with anyio.CancelScope(shield=True):
                            self.trees[root] = await self._read(root, members)
            tree = self.trees[root]
            if session not in tree.sessions:
                raise NotFound(f"Session {session} has lost its parent's log, and cannot be opened.")
            yield tree, tree.sessions[session]
        finally:
            self._holders -= Counter([root])
            self._used.add(root)

    async def listing(self, request: ListSessions) -> Encoded:
        """List a page of the trees."""
        await self.indexed.wait()
        for tree in self.trees.values():
            self._note(tree)
        loaded = (tree.listing() for tree in self.trees.values())
        blocked = tuple(each for each in loaded if each.blocked and request.cwd in (None, each.cwd))
        return await page_of(self.index, request, self._refresh, blocked)

    def identify(self, wanted: str) -> str:
        """Return the whole id of the session that a person means."""
        return self._locate(wanted)[0]

    def members(self, root: str) -> list[str]:
        """List the sessions whose logs belong to a tree."""
        return self.index.members([root])[root]

    @asynccontextmanager
    async def removing(self, tree: Tree) -> AsyncGenerator[None]:
        """End the tree for good and tell its subscribers. The block removes its files."""
        root = tree.root.id
        async with self._lock(root):
            tree.closing = True
            tree.feed.end(f"Session {root} was deleted.")
            del self.trees[root]
            self.index.forget([*tree.sessions, *self.members(root)])
            await tree.close()
            for session in tree.sessions.values():
                await session.written()
            yield
        await self.index.save()

    async def tend(self, catch_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Unload trees that nobody needs, for ever. `catch_up` follows new logs, while no tree is at work."""
        memory, behind = Memory(), True
        while True:
            await anyio.sleep(_LINGER_SECONDS)
            used, self._used = self._used, {root for root, tree in self.trees.items() if tree.working}
            needed = {*used, *self._used, *self._holders}
            if resting := [
                root for root, tree in self.trees.items() if not (root in needed or tree.feed.halted)
            ]:
                for root in resting:
                    with contained(f"unload the tree {root}"):
                        await self._unload(root)
                with contained("save the index and free memory"):
                    await self.index.save()
                    memory.release(idle=not self.trees)
            behind = behind or bool(resting)
            if behind and not any(tree.working for tree in self.trees.values()):
                behind = False
                self._tasks.start_soon(catch_up)

    async def suspend(self) -> None:
        """Stop all work and start no more. Every open run is paused, and keeps its queue."""
        self._closing = True
        trees = list(self.trees.values())
        for tree in trees:
            tree.closing = True
        failures: list[AxlError] = []
        async with anyio.create_task_group() as tasks:
            for tree in trees:
                GuardedTasks(tasks, f"the tree {tree.root.id}").start_soon(_suspend, tree, failures)
        if failures:
            raise failures[0]

    async def aclose(self) -> None:
        """Save the index, and flush the tracers."""
        for tree in self.trees.values():
            self._note(tree, whole=True)
        await self.index.save()
        with anyio.move_on_after(_FLUSH_SECONDS):
            for tracer in [tree.tracer for tree in self.trees.values() if tree.tracer]:
                await tracer.flush()

    async def _refresh(self, roots: list[str], *, keep_paused: bool = False) -> None:
        """Bring the index up to date for these trees. One that cannot be read is noted as that.

        `keep_paused`: a tree that a crash paused stays in memory, since its client will soon ask for it.
        """
        for root, members in self.index.members(roots).items():
            async with self._lock(root):
                if self._closing:
                    break
                try:
                    if tree := self.trees.get(root):
                        self._note(tree)
                    elif root in self.index.entries:
                        with anyio.CancelScope(shield=True):
                            self._note(tree := await self._read(root, members), whole=True)
                            if keep_paused and (pause := tree.root.state.pause) and pause.reason == "crash":
                                self.trees[root] = tree
                except AxlError as error:
                    self.index.unreadable[root] = error
                except Exception:
                    logging.getLogger("axl").exception("Cannot recover %s", root)
                    self.index.unreadable[root] = AxlError(
                        f"Session {root} cannot be read. See daemon.log in AXL_HOME."
                    )
        await self.index.save()

    def _locate(self, wanted: str) -> tuple[str, str]:
        """Return the ids of the session that is meant, and of its root."""
        for root, tree in self.trees.items():
            if wanted in tree.sessions:
                return wanted, root
        for tree in self.trees.values():
            if wanted not in self.index.entries:
                self._note(tree)
        session = self.index.resolve(
            wanted, [root for root, tree in self.trees.items() if tree.root.state.live]
        )
        return session, self.index.entries[session].root

    async def _read(self, root: str, members: list[str]) -> Tree:
        """Rebuild a tree from its logs."""
        stored = await self.logs.read(root, mend=True)
        match stored.events[:1]:
            case [SessionCreated(spec=spec)]:
                tree, began = self._plant(spec), self._services.now()
                await recovery.restore(tree, stored, members)
                await recovery.tell_of_remade_logs(tree, began)
                self.index.unreadable.pop(root, None)
                return tree
            case _:
                raise NotFound(f"The log of this tree's root, {self.logs.path(root)}, is missing or empty.")

    def _plant(self, spec: SessionSpec) -> Tree:
        """Make a tree in memory, with only its root."""
        tree = Tree(spec, self._services, self.logs, self._tasks)
        tree.closing = self._closing
        return tree

    async def _unload(self, root: str) -> None:
        """Take a tree out of memory, unless it is in use after all."""
        async with self._lock(root):
            tree = self.trees.get(root)
            if tree and not (self._holders[root] or tree.working or tree.feed.halted):
                del self.trees[root]
                self._note(tree, whole=True)
                await tree.close()

    def _note(self, tree: Tree, *, whole: bool = False) -> None:
        """Put a tree in the index. `whole`: the next start need not read it, unless a run is going."""
        whole = (
            whole
            and not tree.feed.halted
            and all(_needs_no_recovery(session) for session in tree.sessions.values())
        )
        for session in tree.sessions.values():
            listing = tree.listing() if session is tree.root else None
            self.index.note(session.id, tree.root.id, session.spec.name, listing, whole=whole)

    def _lock(self, root: str) -> anyio.Lock:
        """Return the lock that loading, creating and removing a tree hold."""
        return self._locks.setdefault(root, anyio.Lock())


def _needs_no_recovery(session: Session) -> bool:
    """Whether recovery would leave the session's log as it is."""
    return not session.state.live or (
        session.state.pause is not None and session.state.pause.reason != "quota"
    )


async def _suspend(tree: Tree, failures: list[AxlError]) -> None:
    """Stop one tree's work, and pause its runs."""
    async with tree.transaction():
        await tree.close()
        try:
            await recovery.suspend(tree, "shutdown")
        except AxlError as error:
            failures.append(error)

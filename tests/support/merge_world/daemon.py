"""A daemon's real trees, logs, history and merge queue, with no models and no commands."""

import asyncio
import logging
import os
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import anyio

from axl.protocol import events as ev
from axl.protocol.content import ResultKey, Text, ToolResult
from axl.protocol.home import Home
from axl.protocol.spec import Limits, Mode, SessionSpec
from axl.supervisor.core import lineage, recovery
from axl.supervisor.core.endings import Ending
from axl.supervisor.core.tree import Tree
from axl.supervisor.history import rewind
from axl.supervisor.logs.jsonl import FileLogs
from axl.supervisor.workspaces.changes.service import ChangeService
from axl.supervisor.workspaces.queue import Landing
from axl.supervisor.workspaces.shared import SharedKind
from axl.supervisor.workspaces.undoing import undo
from axl.supervisor.workspaces.worktree import WorktreeKind, WorktreeWorkspace
from support.trees import bare_services

from .folder import passes, texts
from .fuse import Crash

TREES = ("oak", "elm")


@asynccontextmanager
async def running(folder, project):
    """A daemon whose home is in `folder`. It fails if recovery logs an error in place of raising it."""

    def fail(*_):
        raise AssertionError("Recovery gave something up.")

    def report(loop, context):
        if not isinstance(context.get("exception"), Crash):
            loop.default_exception_handler(context)

    async def sharing(workspace, worktree):
        return daemon.sharing[workspace.session.id]

    asyncio.get_running_loop().set_exception_handler(report)
    # A killed program loses nothing that it has written, so syncs would only cost time.
    with (
        patch("os.fsync", lambda _: None),
        patch.object(WorktreeWorkspace, "sharing", sharing),
        patch.dict(os.environ, HOME=str(folder), XDG_CONFIG_HOME=str(folder)),
        patch.object(logging.getLogger("axl"), "exception", fail),
    ):
        async with anyio.create_task_group() as tasks:
            daemon = Daemon(folder, project, tasks)
            await daemon.start()
            try:
                yield daemon
            finally:
                await daemon.bury()


class Daemon:
    def __init__(self, folder, project, tasks):
        self._folder, self._project, self._tasks = folder, project, tasks
        self.sharing = {}
        self.notes = []
        """What recovery has had to tell."""
        (folder / "logs").mkdir(exist_ok=True)

    async def start(self):
        """Begin a new life, with only what is on disk."""
        self.spaces = ChangeService(home := Home(self._folder / "home"))
        shared, self.trees = SharedKind(self.spaces), {}
        services = bare_services(home=home, workspaces=(WorktreeKind(shared), shared))
        self.notes += [note for _, note in await self.spaces.recover()]
        logs = FileLogs(self._folder / "logs")
        for name in TREES:
            await self.spaces.settled(name)
            spec = SessionSpec(id=name, name=name, root=name, cwd=str(self._project))
            tree = self.trees[name] = Tree(spec, services, logs, self._tasks)
            if (stored := await logs.read(name, mend=True)).events:
                await recovery.restore(tree, stored, ())
            else:
                await tree.root.commit(ev.SessionCreated(spec=spec))
        for done in self.spaces.open_rewinds:
            await rewind.settle(self.trees[done.intent.author.tree], done)

    async def survives(self, fuse, action):
        """Run `action` under the fuse. If that blows, nothing of this life is left running."""
        with fuse.armed():
            try:
                await action()
            except* Crash:
                pass
            await self._jobs_ended()
        if fuse.blown:
            await self.bury()
        return not fuse.blown

    async def bury(self):
        """Do what the end of its process would: close the pipes of the commands' witnesses."""
        await self._jobs_ended()
        for witness in self.spaces._calls._witnesses.values():
            witness.stdin.close()
            witness.wait()
        # File times are coarse, and what follows must be later than the witnesses' marks.
        (clock := self._folder / "clock").touch()
        died = clock.stat().st_mtime_ns
        while clock.stat().st_mtime_ns == died:
            clock.touch()

    async def _jobs_ended(self):
        if jobs := set(self.spaces._jobs._begun):
            await asyncio.wait(jobs)

    def history(self):
        return self.spaces._history.of(self._project)

    def find(self, name):
        """The session of this name, after its tree."""
        return next((tree, tree.sessions[name]) for tree in self.trees.values() if name in tree.sessions)

    async def wake(self, name):
        """Set the session to work, in a new prompt if its tree is at rest."""
        tree, session = self.find(name)
        if not tree.root.state.live:
            await tree.root.commit(ev.PromptOpened(mode=Mode(), limits=Limits()))
        for each in reversed(list(lineage.upwards(session))):
            await each.commit(*tree.opening(each))
        await tree.workspace(session).prepare()
        if not session.state.steps:
            await session.commit(ev.ModelReplied(model="none", parts=(Text(text="On it."),)))

    async def stop(self, name):
        tree, session = self.find(name)
        async with tree.transaction():
            await tree.end(session, Ending())

    async def spawn(self, parent, name, check, sharing):
        """Start a child in a worktree, and return its folder. `mounted` lets a candidate prove its checks."""
        tree, above = self.find(parent)
        worktree = await self.spaces.create_worktree(name, Path(above.spec.cwd), ())
        spec = SessionSpec(
            id=name,
            name=name,
            root=tree.root.id,
            parent=parent,
            depth=above.spec.depth + 1,
            cwd=str(worktree.cwd),
            isolation="worktree",
            check=check,
        )
        self.sharing[name] = sharing
        async with tree.transaction():
            await tree.add_child(above, ev.ChildSpawned(spec=spec, task="Work.", prompt=tree.prompt.id))
        await self.wake(name)
        return worktree.cwd

    def workspace(self, name):
        tree, session = self.find(name)
        return tree.workspace(session)

    def recording(self, name, paths):
        return self.workspace(name).recording(self.find(name)[1], paths)

    async def undo(self, name, **how):
        async with self.trees[name].transaction():
            return await undo(self.trees[name], **how)

    async def note_passed(self, name, check):
        tree, session = self.find(name)
        await session.commit(ev.CommandRan(by="check", command=check, result=ToolResult(text="")))
        tree.workspace(session).note_passed([check])

    async def answer(self, name):
        """Leave a child with nothing that would postpone its merge: no live child, and no mail."""
        _, session = self.find(name)
        for child in session.children:
            await self.stop(child.id)
        results = [ResultKey(child=got.child, run=got.result.run) for got in session.state.results.values()]
        await session.commit(ev.HandedOver(messages=tuple(session.state.messages), results=tuple(results)))

    async def land(self, name, *, by_parent=False, meanwhile=None):
        """Merge through the queue. `meanwhile(on_candidate)` is awaited after each check."""
        tree, child = self.find(name)
        actor = child.parent if by_parent else child
        return await Landing(tree.workspace(child), actor, Checker(child, meanwhile)).checked()

    async def told(self, name):
        """All that recovery has said, and all the warnings in the tree's log."""
        events = (await self.trees[name].logs.read(name)).events
        return " ".join((*self.notes, *(each.text for each in events if isinstance(each, ev.Notice))))


class Checker:
    def __init__(self, child, meanwhile):
        self._child, self._meanwhile = child, meanwhile

    async def on_candidate(self, command):
        return await self._run(command, self._child)

    async def in_parent(self, command):
        return await self._run(command, self._child.parent)

    async def admit(self, workspace, paths):
        pass

    async def _run(self, command, where):
        assert os.path.isdir(where.spec.cwd), "A check ran in a folder that is not there."
        result = ToolResult(text=command, error=not passes(command, texts(where.spec.cwd)))
        if self._meanwhile:
            await self._meanwhile(where is self._child)
        return result

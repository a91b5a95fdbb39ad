"""The user's own folder, which a root shares with its children, and their calls in its history."""

import math
import time
from collections.abc import AsyncGenerator, Awaitable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import anyio

from ...agents.tools.kit import Toolkit
from ...agents.tools.tool import ToolContext
from ...protocol import events as ev
from ...protocol.errors import AxlError, Halted, InvalidRequest
from ..core import lineage
from ..core.ports import Changed, OwnWork, Workspace, WorkspaceKind, WorkspacePaths
from ..core.session import Session
from ..core.tree import Tree
from .changes.disk import Changes
from .changes.history import Author, Intent
from .changes.service import ChangeService, Recorded

_CANCEL_POLL_SECONDS = 0.01
_LONGEST_PROMPT = timedelta(days=7)


class SharedKind(WorkspaceKind):
    """The kind of every session that no other kind takes."""

    def __init__(self, changes: ChangeService) -> None:
        self.changes = changes
        self.passed: dict[tuple[str, str], datetime] = {}
        """When each command last passed as a check in each folder, for whichever tree."""

    def open(self, tree: Tree, session: Session) -> Workspace:
        return SharedWorkspace(self, tree, session)


class SharedWorkspace(Workspace):
    """A folder whose changes are in place at once, so there is nothing to merge. The others build on it."""

    private = False

    def __init__(self, kind: SharedKind, tree: Tree, session: Session) -> None:
        self.tree, self.session, self.changes, self._shared = tree, session, kind.changes, kind
        self._looked_for: str | None = None
        """On a root's: the prompt for which its folder was last looked at afresh."""

    def paths(self) -> WorkspacePaths:
        return WorkspacePaths(Path(self.session.spec.cwd))

    def describe(self, sections: Sequence[str]) -> tuple[str, list[str]]:
        return self.session.spec.cwd, list(sections)

    def open_tools(self, context: ToolContext) -> Toolkit:
        return self.tree.services.toolkits.open(context, self.tree.tasks)

    def in_step(self) -> AbstractAsyncContextManager[None]:
        """Keep the daemon's own copy of the files current for the block. Here that is the only one."""
        return nullcontext()

    @asynccontextmanager
    async def recording(self, author: Session, paths: Sequence[Path]) -> AsyncGenerator[None]:
        """A failure to record costs only the undo."""
        with self.changes.unlogged():
            intent = await self._begin(author, paths)
        try:
            yield
        finally:
            if intent:
                recorded = self.changes.finish(intent, time.time_ns() if _cancelled() else None)
                chore = self.tree.start_task(self.tree.chores, partial(self._log, author, intent, recorded))
                # An interrupt does not wait for the checkpoint, yet a call that is over keeps its result.
                # Under a fixed schedule it does wait, or the receipt would depend on which came first.
                while not chore.ended.is_set() and (self.tree.schedule.fixed or not _cancelled()):
                    with anyio.move_on_after(_CANCEL_POLL_SECONDS, shield=True):
                        await chore.ended.wait()

    def note_changes(self, changes: Changes) -> None:
        """Remember changes to these files, for `known_changed`."""

    def note_passed(self, checks: Iterable[str]) -> None:
        now, shared = self.tree.now(), self._shared
        recent = {key: at for key, at in shared.passed.items() if now - at < _LONGEST_PROMPT}
        shared.passed = recent | {(self.session.spec.cwd, command): now for command in checks}

    def guards(self) -> list[str]:
        """List what no merge here may turn red: the goal, and the checks that passed during the prompt."""
        tree, owner = self.tree, worktree_owner(self.session)
        sharing = (each for each in lineage.walk(owner or tree.root) if worktree_owner(each) is owner)
        own = [command for each in lineage.working_for(sharing, tree.prompt) for command in each.state.passed]
        # What other trees do is no part of a recording.
        others = () if tree.schedule.fixed else self._shared.passed.items()
        here = self.session.spec.cwd
        goal = [tree.root.spec.check] if tree.root.spec.check and not owner else []
        return goal + own + [command for (cwd, command), at in others if cwd == here and at >= tree.prompt.at]

    async def changed(self) -> Changed:
        return Changed()

    def known_changed(self) -> tuple[str, ...]:
        return ()

    @property
    def unsettled(self) -> bool:
        return False

    def own_work(self) -> OwnWork:
        spec = self.session.spec
        raise InvalidRequest(
            f"{spec.name} has no worktree of its own: its changes are already in {spec.cwd}. "
            "`axl changes` shows them."
        )

    async def _begin(self, author: Session, paths: Sequence[Path]) -> Intent | None:
        tree, folder, root = self.tree, self.paths().writable, workspace_of(self.tree, self.tree.root)
        try:
            if root._looked_for != tree.prompt.id:
                await self.changes.look_again(folder, tree.terms.env)
                root._looked_for = tree.prompt.id
            env, denied = tree.terms.env, tree.terms.settings.deny_paths
            intent = await self.changes.begin(author_of(tree, author), folder, paths, env, denied)
            why = "It is too big, or gone."
        except AxlError as error:
            intent, why = None, str(error)
        if intent is None:
            await self._warn_of_gap(folder, why)
        return intent

    async def _log(self, author: Session, intent: Intent, recorded: Awaitable[Recorded]) -> None:
        """Put a call's entry in its session's log too, for clients to show."""
        folder = Path(intent.workspace)
        try:
            found = await recorded
        except Exception as error:
            await self._warn_of_gap(folder, str(error))
            if isinstance(error, AxlError):
                return
            raise
        if found and (paths := found[1].names(str(folder.resolve()))):
            entry, changes = found
            self.note_changes(changes.files)
            await author.commit(
                ev.FilesChanged(
                    workspace=intent.workspace,
                    paths=paths,
                    before=entry.before,
                    after=entry.after,
                    entry=entry.seq,
                    versions=changes.versions(str(folder.resolve()), paths),
                )
            )

    async def _warn_of_gap(self, folder: Path, why: str) -> None:
        await self.tree.warn(f"Changes in {folder} are not all recorded, so undo will miss some. {why}")


async def log_written(session: Session, *events: ev.AnyEvent, what: str) -> None:
    """Log a change that is on disk already. A failure must not read as if nothing had been done."""
    try:
        await session.commit(*events)
    except Halted as error:
        raise Halted(f"The files were {what}, but the log does not say so. {error}") from error


def workspace_of(tree: Tree, session: Session) -> SharedWorkspace:
    """Return a session's workspace, with what those of this folder have beyond the port."""
    workspace = tree.workspace(session)
    assert isinstance(workspace, SharedWorkspace)
    return workspace


def worktree_owner(session: Session) -> Session | None:
    """Return the session whose worktree it works in: itself, an ancestor, or none."""
    return next((above for above in lineage.upwards(session) if above.spec.isolation == "worktree"), None)


def author_of(tree: Tree, session: Session) -> Author:
    """Name a session as the change history does."""
    return Author(tree=tree.root.id, prompt=tree.prompt.id, session=session.id, name=session.spec.name)


def _cancelled() -> bool:
    return anyio.current_effective_deadline() == -math.inf

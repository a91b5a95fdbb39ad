"""A child's private copy of its parent's files: making it ready for a run, and merging it back."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from ...agents.mail import as_data, check_output
from ...agents.prompt import worktree_section
from ...agents.tools.files import disk
from ...protocol import events as ev
from ...protocol.content import Message, ResultKey, ToolResult
from ...protocol.errors import AxlError, Conflict, Halted
from ...protocol.reports import Diff, Merged
from ...protocol.spec import ChildRequest, SessionSpec
from ...protocol.text import some
from ..config.terms import Terms
from ..core import lineage
from ..core.endings import not_merged
from ..core.ports import Changed, Conflicted, FailedCheck, OwnWork, Workspace, WorkspaceKind, WorkspacePaths
from ..core.session import Session
from ..core.tools import kit_of
from ..core.tree import Tree
from .changes.checkpoints import relative
from .changes.disk import Changes
from .changes.records import Sharing
from .changes.store import Entry
from .changes.views import Worktree
from .changes.worktrees import UnmergedWork
from .checks import MergeChecker
from .queue import Landing
from .shared import SharedKind, SharedWorkspace, workspace_of, worktree_owner

_HUNK = re.compile(
    r"(?:^.*\n){0,3}^<{7} subagent's version(?s:.*?)^>{7} parent's version.*\n?(?:.*\n){0,3}", re.M
)
_SHOWN_CHARACTERS = 12_000


class WorktreeKind(WorkspaceKind):
    """The kind of a child with `isolation: "worktree"`, and of those below it that share its files."""

    def __init__(self, shared: SharedKind) -> None:
        self.shared = shared
        self._queues: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()

    async def create(
        self, tree: Tree, parent: Session, spec: SessionSpec, request: ChildRequest, terms: Terms
    ) -> SessionSpec:
        if spec.isolation != "worktree":
            return spec
        async with workspace_of(tree, parent).in_step():
            made = await self.shared.changes.create_worktree(
                spec.id, Path(spec.cwd), terms.settings.worktree_copy, terms.env, terms.settings.deny_paths
            )
        return spec.model_copy(update={"cwd": str(made.cwd)})

    def abandon(self, identity: str, request: ChildRequest) -> None:
        if request.isolation == "worktree":
            self.shared.changes.release_later(identity)

    def open(self, tree: Tree, session: Session) -> Workspace | None:
        return WorktreeWorkspace(self, tree, session) if worktree_owner(session) else None

    def queue(self, folder: Path) -> anyio.Lock:
        """Return the lock that merges into a folder hold one at a time, whichever trees they belong to."""
        return self._queues.setdefault(folder, anyio.Lock())


class WorktreeWorkspace(SharedWorkspace):
    """A worktree, as one session has it. Only its owner's is `private`, and uses the fields below."""

    def __init__(self, kind: WorktreeKind, tree: Tree, session: Session) -> None:
        super().__init__(kind.shared, tree, session)
        owner = worktree_owner(session)
        assert owner and owner.parent
        self.kind, self.owner, self.private = kind, owner, owner is session
        self.above = workspace_of(tree, owner.parent)
        """What it is a copy of."""
        self.turned_red = set[str]()
        """The checks that have failed in the parent's folder ever since its work was tried there."""
        self.originals: dict[str, Entry | None] = {}
        """The files that calls have changed since the last merge, each as it was."""
        self._lock = anyio.Lock()
        self._ready_for = 0
        """The run that it has been made ready for."""

    @property
    def owners(self) -> "WorktreeWorkspace":
        """The same worktree, as its owner has it."""
        workspace = self.tree.workspace(self.owner)
        assert isinstance(workspace, WorktreeWorkspace)
        return workspace

    def paths(self) -> WorkspacePaths:
        if not (worktree := self.changes.worktree(self.owner.id)):
            return super().paths()
        # Not the whole checkout: a merge must not write where the parent could not.
        return WorkspacePaths(worktree.cwd, (worktree.root, *worktree.readable), worktree.view)

    def describe(self, sections: Sequence[str]) -> tuple[str, list[str]]:
        cwd = self.session.spec.cwd
        if view := self.paths().view:
            cwd, sections = str(view.outward(Path(cwd))), list(map(view.reworded, sections))
        return cwd, [*sections, worktree_section(view, own=self.private)]

    async def prepare(self) -> None:
        await self.owners._prepare_checkouts()

    def note_changes(self, changes: Changes) -> None:
        originals = self.owners.originals
        for path, (old, new) in changes.items():
            if originals.setdefault(path, old) == new:
                del originals[path]

    def known_changed(self) -> tuple[str, ...]:
        return relative(self.originals, self.session.spec.cwd)

    async def work(self) -> UnmergedWork:
        """Look at the checkout, and return what its owner has changed and not merged."""
        async with self.in_step():
            return await self.changes.work(self.owner.id)

    async def changed(self) -> Changed:
        if not self.private:
            return Changed()
        work = await self.work()
        return Changed(work.paths, work.diffstat, work.existing)

    def own_work(self) -> OwnWork:
        return self if self.private else super().own_work()

    async def diff(self, *, exact: bool = False) -> Diff:
        async with self.in_step():
            diffstat, patch = await self.changes.diff(self.session.id, exact=exact)
        return Diff(session=self.session.id, diffstat=diffstat, patch=patch)

    async def texts(self, wanted: Callable[[str], bool]) -> dict[str, tuple[str | None, str | None]]:
        async with self.in_step():
            return await self.changes.texts(self.session.id, wanted)

    async def last_merge(self) -> str:
        return (await self.changes.last_merge(self.session.id))[1]

    async def merge(self) -> ev.ChildMerged | Conflicted | FailedCheck | None:
        return await self._landing(self.session).checked()

    async def merge_nothing(self) -> str:
        return await self._landing(self.session).tell_of_nothing()

    async def explain(self, conflict: Conflicted) -> str:
        return (
            "Your work is not merged yet. Your worktree now also holds your parent's latest changes, and "
            f"they conflict with yours in {some(conflict.files)}. Resolve each conflict so that both sides' "
            "changes work, and remove its markers. Where a file cannot hold markers, the parent's lies "
            "beside yours as NAME.parent-version: delete it once you have chosen. Then answer again, in full."
        ) + await self._hunks(conflict.files)

    async def merge_for(self, actor: Session) -> str:
        name = self.session.spec.name
        async with self._lock:
            self._require_stopped()
            if not (await self.work()).paths:
                return f"{name} has no unmerged work."
            outcome = await self._landing(actor).checked()
        if isinstance(outcome, Conflicted):
            raise Conflict(
                f"Nothing was merged, for conflicts in {some(outcome.files)}. Ask {name} to resolve them."
            )
        if isinstance(outcome, FailedCheck):
            own = self.session.spec.held and outcome.command == self.session.spec.check
            how = "fails on the merged files" if own else "passes on your files, and fails with this work"
            raise Conflict(
                f"Nothing was merged: `{outcome.command}` {how}. "
                f"Ask {name} to mend that.\n{as_data(check_output(outcome.result))}"
            )
        assert outcome
        await self.release()
        passed = [f"Passed: {', '.join(f'`{check}`' for check in outcome.checks)}."] if outcome.checks else []
        return " ".join(
            (f"Merged {name}: {some(outcome.files, 50) or 'your files had it all'}.", *passed, *outcome.notes)
        )

    async def merge_for_person(self, env: Mapping[str, str]) -> Merged:
        """This is how a person overrules a check."""
        child = self.session
        async with self._lock:
            self._require_stopped()
            merged = await self._landing(self.above.session, env).unchecked(by_person=True)
        if merged.landed:
            await self.release()
        unproven = merged.files and (child.spec.check or self.above.guards())
        warnings = ("No check was run on the merged files.",) if unproven else ()
        return Merged(session=child.id, files=merged.files, conflicts=merged.conflicts, warnings=warnings)

    @property
    def unsettled(self) -> bool:
        child, result = self.session, self.session.state.result
        if child.spec.held or not (self.private and result and lineage.unread(child)):
            return False
        told = self.above.session.state.merges.get(child.id)
        if told and told.key == ResultKey(child=child.id, run=child.state.run):
            return False
        queued = self.tree.schedule.queues_merges
        return result.status == "completed" or (queued and result.reason != "check_failed")

    async def settle(self) -> None:
        """A stop does not wait for a look at the child's files, so that is done here.

        A completed child has merged itself, unless Axl 0.1.0 ran or recorded it. That one is merged here.
        """
        child, parent, merged = self.session, self.above.session, None
        if not self.unsettled:
            return
        async with self._lock:
            if child.state.live or not (result := child.state.result):
                return
            try:
                if result.status == "completed":
                    merged = await self._landing(parent).unchecked(by_person=False)
                elif (work := await self.changed()).paths:
                    await parent.commit(not_merged(child, work, error="It did not finish."))
            except Halted:
                raise
            except AxlError as error:
                await parent.commit(not_merged(child, error=str(error)))
        if merged and merged.landed:
            await self.release()

    async def release(self) -> None:
        if self.private:
            async with self._lock:
                if not self.session.state.live:
                    with suppress(AxlError):
                        await self.changes.release(self.session.id)

    async def sharing(self, worktree: Worktree) -> Sharing | None:
        """Decide how the checkout can have the parent's ignored files. None: it does without."""
        tree, setup = self.tree, self.tree.terms.settings.worktree_setup
        # A set-up command that names the project takes what it wants from there, and must still find it.
        if not tree.schedule.queues_merges or str(worktree.project) in (setup or ""):
            return None
        terms, programs = kit_of(tree, self.session).context.terms, tree.services.toolkits.programs
        # A checkout cannot cover the folder that it lies in.
        if not terms.wants_sandbox or worktree.root.is_relative_to(worktree.project):
            return "cloned"
        await programs.sandbox(worktree.project)
        found = programs.bubblewrap
        # A set-up command installs packages, which it cannot do into a read-only mount.
        return "mounted" if found and (found.overlays or not setup) else "cloned"

    async def set_up(self, command: str) -> ToolResult:
        """Run `worktree_setup` in a new checkout."""
        return await kit_of(self.tree, self.session).command(command, by_person=True)

    async def _prepare_checkouts(self) -> None:
        """Make each worktree above this one ready for its owner's run, and then this one."""
        if isinstance(self.above, WorktreeWorkspace):
            await self.above.owners._prepare_checkouts()
        async with self._lock:
            if self._ready_for != self.session.state.run:
                await self._make_ready()
                self._ready_for = self.session.state.run

    async def _make_ready(self) -> None:
        """Bring in the parent's latest files, lend its ignored ones, and set a new checkout up."""
        owner, changes, setup = self.session, self.changes, self.tree.terms.settings.worktree_setup
        missing = not Path(owner.spec.cwd).is_dir()
        new = missing or not owner.state.steps
        notes: list[str] = []
        if new and (missing or owner.state.run > 1):
            async with self.above.in_step():
                candidate = await changes.refresh(owner.id, self.tree.terms.env)
            if candidate.conflicts:
                notes.append(
                    "Your worktree now holds your parent's latest changes. They conflict with yours in "
                    f"{', '.join(candidate.conflicts)}. Resolve the conflict markers there."
                )
        worktree = changes.worktree(owner.id)
        # One that Axl 0.1.0 left in mid-run goes on as its agent knows it.
        sharing = worktree and (new or worktree.view) and await self.sharing(worktree)
        if sharing and (left_out := await changes.lend(owner.id, sharing)) and new:
            notes.append(f"These ignored files could not be copied into your worktree: {some(left_out)}.")
        if setup and new and (missing or owner.state.run == 1):
            result = await self.set_up(setup)
            await changes.rebase_line(owner.id)
            notes += [f"The set-up command of your worktree failed:\n{result.text}"] if result.error else []
        for number, note in enumerate(notes):
            message = Message(id=f"worktree-{owner.state.seq}-{number}", sender="axl", text=note)
            await owner.commit(ev.MessageQueued(message=message))

    def _landing(self, actor: Session, env: Mapping[str, str] | None = None) -> Landing:
        return Landing(self, actor, MergeChecker(self.tree, self.session, actor, env))

    def _require_stopped(self) -> None:
        if self.session.state.live:
            raise Conflict(f"{self.session.spec.name} is still at work. Wait for it, or interrupt it.")

    async def _hunks(self, names: tuple[str, ...]) -> str:
        """Show the conflicts themselves, as far as they are short. That saves the agent a step."""
        kit, shown = kit_of(self.tree, self.session), ""
        redact = (await kit.env()).redact
        for name in names:
            path = Path(self.session.spec.cwd, name)
            with suppress(OSError, AxlError, UnicodeDecodeError):
                data = await anyio.to_thread.run_sync(disk.content, path) or b""
                text = await anyio.to_thread.run_sync(redact, data.decode())
                hunks = ((text.count("\n", 0, each.start()) + 1, each[0]) for each in _HUNK.finditer(text))
                part = "".join(f"\n\n{name}, from line {line}:\n{hunk.rstrip()}" for line, hunk in hunks)
                if part and len(shown + part) <= _SHOWN_CHARACTERS:
                    shown += part
                    kit.seen[path] = disk.digest(data)
        return as_data(shown)

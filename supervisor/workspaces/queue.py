"""The merge queue: a child's work lands only if it turns no passing check red.

Merges into one folder go one at a time. The child's checkout becomes the candidate, which is the parent's
present files and the child's work, and the checks run there. Where that cannot prove enough, they run again
in the parent's folder, and a merge that fails them is taken back.
"""

import os
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import anyio

from ...protocol import events as ev
from ...protocol.content import Message, ResultKey, ToolResult
from ...protocol.errors import AxlError, Conflict, NotFound
from ...protocol.text import some
from ..core import lineage
from ..core.endings import not_merged
from ..core.ports import Conflicted, FailedCheck
from ..core.session import Session
from .changes.disk import OPAQUE, Change
from .changes.merges import Trial
from .changes.records import MergeOutcome
from .changes.worktrees import Candidate, UnmergedWork
from .shared import author_of, log_written

if TYPE_CHECKING:
    from .worktree import WorktreeWorkspace

# A parent that goes on editing would otherwise keep a child checking for ever.
_CANDIDATES = 2


class Checker(Protocol):
    """Runs checks, and judges a merge, for whoever asks for it. A refused check raises `NotAllowed`."""

    async def on_candidate(self, command: str) -> ToolResult: ...
    async def in_parent(self, command: str) -> ToolResult: ...
    async def admit(self, workspace: Path, paths: Sequence[Path]) -> None:
        """Raise `Conflict` unless the parent's path rules let these be written."""


class Landing:
    """One attempt to merge one child's work. It raises `AxlError` if that cannot be tried."""

    def __init__(self, own: "WorktreeWorkspace", actor: Session, checker: Checker) -> None:
        """`actor` asks to merge the work in `own`: the child as it ends, or one in its parent's folder."""
        self._own, self._above, self._changes, self._checker = own, own.above, own.changes, checker
        self._tree, self._child, self._parent, self._actor = own.tree, own.session, own.above.session, actor
        self._key = ResultKey(child=own.session.id, run=own.session.state.run)
        if not (worktree := own.changes.worktree(own.session.id)):
            raise NotFound(f"The worktree of {own.session.spec.name} is not in this home.")
        self._worktree = worktree
        self._workspace = worktree.parent / worktree.cwd.relative_to(worktree.root)
        self._checks: list[str] = []
        self._notes: list[str] = []
        self._admitted: set[str] = set()

    async def checked(self) -> ev.ChildMerged | Conflicted | FailedCheck | None:
        """Merge through the queue. None: the child has more to do first."""
        with self._changes.unlogged():
            return await self._checked()

    async def _checked(self) -> ev.ChildMerged | Conflicted | FailedCheck | None:
        tree, child, view = self._tree, self._child, self._worktree.view
        # Before the queue, so that nobody else waits while a person is asked.
        ignored = await self._note_what_stays(await self._admissible())
        self._actor.draft.activity("waiting to merge")
        async with tree.schedule.queued(self._actor, self._own.kind.queue(self._worktree.parent)):
            self._actor.draft.activity("checking")
            passed = (*self._above.guards(), *self._own.guards())
            self._checks = list(dict.fromkeys(filter(None, (child.spec.check, *passed))))
            if self._actor is not child and (not view or child.spec.placement):
                return await self._tried()
            # A check can pass on what the parent lacks, or by a path that leads to the parent's code.
            busy = bool(child.kit and child.kit.busy)
            differs = ignored or busy or tree.terms.settings.worktree_setup or not (view and view.mounted)
            for _ in range(_CANDIDATES):
                candidate = await self._candidate(remount=not busy)
                if candidate.conflicts:
                    return Conflicted(candidate.conflicts, candidate.fresh)
                if red := await self._first_red(candidate):
                    return red
                work = await self._admissible()
                if self._checks and await self._changes.changed_since(child.id, candidate.listing):
                    continue
                if self._checks and differs and not child.spec.placement:
                    break
                async with tree.schedule.merging(self._actor):
                    if self._postponed():
                        return None
                    merged = await self._merge(work, candidate.parent if self._checks else None)
                if isinstance(merged, ev.ChildMerged):
                    return merged
            return await self._tried()

    async def unchecked(self, *, by_person: bool) -> ev.ChildMerged:
        """Merge with no check, and tell the parent how it went."""
        with self._changes.unlogged():
            merged = await self._merge(await self._admissible(), None, by_person=by_person)
        assert merged
        if isinstance(merged, Conflicted):
            await self._parent.commit(merged := not_merged(self._child, conflicts=merged.files))
        return merged

    async def tell_of_nothing(self) -> str:
        """Tell the parent of a run with no work. Returns the diffstat of a merge from before a crash."""
        done, _ = await self._changes.last_merge(self._child.id)
        told = self._parent.state.merges.get(self._child.id)
        if not (told and told.key == self._key and told.landed):
            await self._note_what_stays(await self._own.work())
            await self._tell(done or MergeOutcome(workspace=str(self._workspace)))
        return done.diffstat if done else ""

    async def _note_what_stays(self, work: UnmergedWork) -> bool:
        """Returns whether the child changed anything that a check may need and no merge carries."""
        self._notes += work.notes
        if ignored := await self._changes.ignored_work(self._child.id):
            self._notes.append(
                f"No ignored file or empty folder is merged, so this stays behind: {some(ignored)}."
            )
        return bool(ignored)

    async def _candidate(self, *, remount: bool) -> Candidate:
        async with self._tree.schedule.merging(self._actor), self._own.in_step(), self._above.in_step():
            return await self._changes.refresh(self._child.id, self._tree.terms.env, remount=remount)

    async def _first_red(self, candidate: Candidate) -> FailedCheck | None:
        for command in list(self._checks):
            if (result := await self._checker.on_candidate(command)).error:
                answers_for_it = self._actor is self._child or self._child.spec.held
                required = answers_for_it and command == self._child.spec.check
                if required or not (await self._checker.in_parent(command)).error:
                    return FailedCheck(command, result, self._why(command, combined=candidate.combined))
                self._drop(command, result)
        return None

    def _why(self, command: str, *, combined: bool = False, in_parent: bool = False) -> str | None:
        """Tell the child why a check failed. `combined`: it ran on files that the child had not seen."""
        own = command == self._child.spec.check
        what = "Your check" if own else "This check passes on your parent's files, but it"
        if in_parent:
            return (
                f"{what} failed when your work was tried in your parent's folder, so the merge was taken "
                f"back. Only files that git does not ignore are merged. {' '.join(self._notes)}".rstrip()
                + " Mend the cause, then answer again"
            )
        if combined or not own:
            return (
                f"Your work is not merged yet. {what} fails on your parent's latest files together with your "
                "work, which is what your worktree now holds. Mend the cause, then answer again"
            )
        return None

    def _drop(self, command: str, result: ToolResult) -> None:
        """Leave out a check for which the work is not to blame. One that never ran holds the merge back."""
        if result.sandbox_failed:
            why = result.text.splitlines()[0]
            raise Conflict(f"The sandbox did not start, so `{command}` could not judge the work. {why}")
        self._checks.remove(command)
        self._notes.append(f"In your folder `{command}` fails with this work and without it.")

    async def _tried(self) -> ev.ChildMerged | Conflicted | FailedCheck | None:
        """Merge, run the checks in the parent's folder, and take the merge back if it turned one red."""
        # First, since a run on the merged files may leave output that a later one trips over.
        green = self._own.turned_red
        if self._child.spec.held and self._child.spec.check:
            # It was chosen for passing this one, which the parent's files alone may well fail.
            green = {*green, self._child.spec.check}
        for command in (command for command in self._checks if command not in green):
            if not (await self._checker.in_parent(command)).error:
                green = {*green, command}
        work, trial = await self._admissible(), None
        try:
            async with self._tree.schedule.merging(self._actor):
                if self._postponed():
                    return None
                with anyio.CancelScope(shield=True):
                    trial = await self._attempt(work, None)
            assert trial
            if not (isinstance(trial, Trial) and (red := await self._turned_red(green))):
                done, trial = trial, None
                return await self._settle(done)
        finally:
            if isinstance(trial, Trial):
                await self._revert(trial)
        # This builds the parent's own files again, too.
        spoilt = self._own.turned_red
        if (await self._checker.in_parent(red.command)).error and red.command not in spoilt:
            spoilt.add(red.command)
            await self._tell_of_trial(f"`{red.command}` still fails, perhaps on ignored files that it wrote")
        return red

    async def _turned_red(self, green: Set[str]) -> FailedCheck | None:
        for command in list(self._checks):
            if (result := await self._checker.in_parent(command)).error:
                if command in green:
                    return FailedCheck(command, result, self._why(command, in_parent=True))
                self._drop(command, result)
        return None

    async def _tell_of_trial(self, trouble: str) -> None:
        text = f"The work of {self._child.spec.name} was tried in your folder and taken back, but {trouble}."
        message = Message(id=f"trial-{self._parent.state.seq}", sender="axl", text=text)
        if self._parent.state.live:
            await self._parent.commit(ev.MessageQueued(message=message))
        await self._tree.warn(text)

    async def _admissible(self) -> UnmergedWork:
        """The child's work, once it is sure that all of it may land."""
        work = await self._own.work()
        if work.unsaved:
            raise Conflict(
                f"{some(work.unsaved)} is over 100 MiB or unreadable, and cannot be merged. Move it out of "
                f"{self._worktree.cwd}, or have the child delete or ignore it, and merge again."
            )
        if new := sorted(set(work.paths) - self._admitted):
            await self._checker.admit(
                self._workspace, [Path(os.path.normpath(self._workspace / p)) for p in new]
            )
            self._admitted.update(new)
        return work

    def _postponed(self) -> bool:
        child = self._child
        return self._actor is child and (child.state.has_mail or lineage.has_live_children(child))

    async def _merge(
        self, work: UnmergedWork, expected: str | None, *, by_person: bool = False
    ) -> ev.ChildMerged | Conflicted | None:
        """None: the parent's files are no longer those that were checked."""
        with anyio.CancelScope(shield=True):
            attempt = await self._attempt(work, expected)
            return attempt and await self._settle(attempt, by_person=by_person)

    async def _attempt(self, work: UnmergedWork, expected: str | None) -> Trial | MergeOutcome | None:
        async with self._above.in_step():
            writer = author_of(self._tree, self._child)
            return await self._changes.attempt(self._child.id, work.listing, writer, expected=expected)

    async def _revert(self, trial: Trial) -> None:
        with anyio.CancelScope(shield=True):
            async with self._above.in_step():
                kept = await self._changes.revert(trial)
            if kept:
                await self._tell_of_trial(
                    f"for {some(kept)}, which somebody edited meanwhile in the same lines"
                )

    async def _settle(
        self, attempt: Trial | MergeOutcome, *, by_person: bool = False
    ) -> ev.ChildMerged | Conflicted:
        with anyio.CancelScope(shield=True):
            done = await self._changes.confirm(attempt) if isinstance(attempt, Trial) else attempt
            return (
                Conflicted(done.conflicts) if done.conflicts else await self._tell(done, by_person=by_person)
            )
        raise AssertionError("A shielded block is never cancelled.")

    async def _tell(self, done: MergeOutcome, *, by_person: bool = False) -> ev.ChildMerged:
        merged = ev.ChildMerged(
            key=self._key,
            name=self._child.spec.name,
            files=done.files,
            diffstat=done.diffstat or None,
            checks=tuple(self._checks),
            notes=tuple(self._notes),
            by_person=by_person,
        )
        events: list[ev.AnyEvent] = [merged]
        if done.files and done.before and done.after:
            versions = ()
            # The files are written by now, so nothing may keep the merge out of the log.
            with suppress(AxlError, OSError):
                versions = await self._changes.versions(
                    Path(done.workspace), done.before, done.after, done.files
                )
            events.append(
                ev.FilesChanged(
                    workspace=done.workspace,
                    paths=done.files,
                    before=done.before,
                    after=done.after,
                    entry=done.entry,
                    versions=versions,
                    checked=bool(self._checks),
                )
            )
        if self._actor in (self._child, self._parent):
            await log_written(self._parent, *events, what="merged")
        else:
            # A model that reaches past a coordinator answers for the files, in its own receipt.
            await log_written(self._parent, merged, what="merged")
            await log_written(self._actor, *events[1:], what="merged")
        self._own.originals.clear()
        written = (os.path.normpath(f"{self._parent.spec.cwd}/{path}") for path in done.files)
        self._above.note_changes(dict.fromkeys(written, Change(OPAQUE, None)))
        self._above.note_passed(self._checks)
        return merged

"""What follows a worker's last reply: the session's check, and for one with files of its own the merge."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...protocol import events as ev
from ...protocol.content import UNMERGED_FILES, Message, ToolCall, ToolResult
from ...protocol.errors import AxlError, Halted, NotAllowed
from .endings import Ending, not_merged
from .ports import Changed, Conflicted, FailedCheck, Worker
from .schedule import CHECK_CALL
from .session import Session
from .tools import kit_of
from .tree import Tree

CHECK_RETURNS = 3
CONFLICT_RETURNS = 3
# Each sibling that lands first can bring a new conflict to a child that has resolved all the earlier ones.
FRESH_CONFLICT_RETURNS = 6
_OUTPUT_CHARACTERS = 600
_RAN = re.compile(r"\[The command (?:ended with exit code (\d+)|timed out|was )")
# What launchers say, with a status of their own, when the program that they should start is missing.
_MISSING = re.compile(
    r"\S*python[\d.]*: No module named |npm (?:error|ERR!) Missing script|error: Failed to spawn"
)


def is_goal(tree: Tree, command: str) -> bool:
    """Whether a check is the root's. Only a person sets that one, so it runs as their own commands do."""
    return command == tree.root.spec.check


async def run_check(tree: Tree, session: Session, command: str) -> ToolResult:
    """Run a check in the session's own folder. Raises `NotAllowed` if it may not run."""
    session.draft.activity("checking")
    run = partial(kit_of(tree, session).command, command, by_person=is_goal(tree, command))
    return await tree.schedule.call(session, ToolCall(id=CHECK_CALL, name="check", arguments=command), run)


class Conclusion:
    """Decides how a run ends, if nothing more arrives. None: the agent is sent back to work."""

    def __init__(self, tree: Tree, session: Session) -> None:
        self._tree, self._session, self._workspace = tree, session, tree.workspace(session)

    async def of(self, worker: Worker) -> Ending | None:
        """Conclude the worker's work. It is kept at hand only while a check may send it back."""
        state = self._session.state
        if not state.spec.check:
            await worker.rest()
        if state.checks > CHECK_RETURNS:
            ending = await self._of_failed_checks()
        else:
            ending = await (self._of_answer() if state.answered else self._with_work(worker.no_answer()))
        if ending:
            await worker.rest()
        return ending

    async def _of_answer(self) -> Ending | None:
        """Check an answer, and merge its work if it has any."""
        if self._session.spec.held or not (self._workspace.private and self._tree.schedule.queues_merges):
            return await self._check_alone()
        if (work := await self._workspace.changed()).paths:
            return await self._merge(work)
        ending = await self._check_alone()
        if ending and ending.status == "completed" and not ending.diffstat:
            return replace(ending, diffstat=await self._workspace.own_work().merge_nothing() or None)
        return await self._merge(ending.work) if ending and ending.status == "completed" else ending

    async def _of_failed_checks(self) -> Ending:
        """Fail a run whose checks have gone back as often as they may."""
        ran = (each for each in reversed(self._session.history or ()) if isinstance(each, ev.CommandRan))
        last = next((each for each in ran if each.by == "check"), None)
        command = last.command if last else self._session.spec.check
        whose = "Its check" if command == self._session.spec.check else "A check that passes without its work"
        ending = await self._failed(f"{whose} still fails: {command}")
        return replace(ending, check_output=last and last.result.text[-_OUTPUT_CHARACTERS:])

    async def _with_work(self, ending: Ending) -> Ending:
        """Add to an ending the work that stays unmerged."""
        work = await self._workspace.changed()
        return replace(
            ending, diffstat=work.diffstat or None, unmerged=work.paths[:UNMERGED_FILES], work=work
        )

    async def _check_alone(self) -> Ending | None:
        """Run the session's check, if it has one, with no merge."""
        session = self._session
        # A plan changes nothing, so it cannot meet the goal.
        check = None if self._tree.prompt.mode.plan and not session.parent else session.spec.check
        if check:
            try:
                result = await run_check(self._tree, session, check)
            except NotAllowed as refusal:
                # The agent can do nothing about this, so it does not go back to work.
                return await self._failed(f"Its check was not run. {refusal}")
            if result.error:
                return await self._send_back(FailedCheck(check, result))
            await session.commit(ev.CommandRan(by="check", command=check, result=result))
            self._workspace.note_passed([check])
        return await self._with_work(Ending(check="passed" if check else None))

    async def _merge(self, work: Changed | None) -> Ending | None:
        """Merge the work, with its checks. A conflict or a failed check goes back to the agent."""
        session, check, began = self._session, self._session.spec.check, self._session.state.seq
        assert session.parent
        try:
            outcome = await self._workspace.own_work().merge()
        except Halted:
            raise
        except AxlError as error:
            ran = (each for each in session.history or () if isinstance(each, ev.CommandRan))
            passed = any(each.seq > began and each.command == check for each in ran)
            if check and not passed and isinstance(error, NotAllowed):
                return await self._failed(f"Its check was not run. {error}")
            await session.parent.commit(not_merged(session, error=str(error)))
            return await self._with_work(Ending(check="passed" if passed else None))
        match outcome:
            case None:
                return None
            case FailedCheck():
                return await self._send_back(outcome)
            case Conflicted():
                return await self._return_conflict(outcome)
            case ev.ChildMerged():
                passed = check in outcome.checks
                return Ending(check="passed" if passed else None, diffstat=outcome.diffstat, work=work)

    async def _send_back(self, failed: FailedCheck) -> Ending | None:
        """Give a failed check to the agent, unless it could not start or has gone back too often."""
        session, command, result = self._session, failed.command, failed.result
        await session.commit(ev.CommandRan(by="check", command=command, result=result, why=failed.why))
        own = command == session.spec.check and self._tree.schedule.queues_merges
        if own and _could_not_start(result, session.state.files):
            said = " ".join(result.text[-_OUTPUT_CHARACTERS:].split())
            return await self._failed(
                f"Its check `{command}` could not start, so it was not tried again: {said}"
            )
        # A coordinator has no model that could mend anything.
        final = session.state.checks > CHECK_RETURNS or session.spec.worker
        return await self._of_failed_checks() if final else None

    async def _failed(self, error: str) -> Ending:
        """Return the ending of a run that its check fails."""
        return await self._with_work(Ending("failed", "check_failed", error, check="failed"))

    async def _return_conflict(self, conflict: Conflicted) -> Ending | None:
        """Give a conflict to the agent, or after too many leave it to the parent."""
        session, name = self._session, f"conflict-{self._session.state.run}-"
        assert session.parent
        returns = sum(each.startswith(name) for each in session.state.seen_messages)
        if returns >= (FRESH_CONFLICT_RETURNS if conflict.fresh else CONFLICT_RETURNS):
            await session.parent.commit(not_merged(session, conflicts=conflict.files))
            return await self._with_work(Ending())
        message = Message(
            id=f"{name}{returns}", sender="axl", text=await self._workspace.own_work().explain(conflict)
        )
        await session.commit(ev.MessageQueued(message=message))
        return None


def _could_not_start(result: ToolResult, changed: Iterable[str]) -> bool:
    """Whether a check failed before it judged anything, as when its program is missing.

    Not if its output names one of the `changed` files: a script that the agent wrote is the agent's to mend.
    """
    endings = _RAN.findall(result.text)
    missing = (
        result.sandbox_failed or not endings or endings[-1] in ("126", "127") or _MISSING.match(result.text)
    )
    words = set(re.findall(r"[\w.-]*\w", result.text))
    return bool(missing) and words.isdisjoint(Path(path).name for path in changed)

"""The events that end a run, or close what a stopped step left open."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...agents.loop import RunEnded
from ...agents.models.port import ContextOverflow, ModelFailed, ModelMisconfigured
from ...agents.tools.registry import DELEGATION, in_running_order
from ...protocol import events as ev
from ...protocol.content import (
    LIMIT_REASONS,
    RESULT_CHARACTERS,
    UNMERGED_FILES,
    Reason,
    Receipt,
    Result,
    ResultKey,
    Text,
    ToolResult,
)
from ...protocol.errors import AxlError, BadConfiguration, Halted
from ...protocol.tasks import first_cause
from .. import faults
from .ports import Changed
from .session import Session

_UNKNOWN = "{why} while this call ran, so its outcome is unknown. Check what it did before you repeat it."


@dataclass(frozen=True)
class Ending:
    """How a run ends: all of its result but the text."""

    status: Literal["completed", "failed", "aborted"] = "completed"
    reason: Reason | None = None
    error: str | None = None
    check: Literal["passed", "failed"] | None = None
    diffstat: str | None = None
    unmerged: tuple[str, ...] = ()
    check_output: str | None = None
    work: Changed | None = None
    """What the session's own files last showed of its work, if they were looked at."""
    spares_jobs: bool = False
    """An aborted root keeps the jobs of earlier prompts, and those that a person moved to the background."""

    def leaving(self, unmerged: Sequence[str]) -> "Ending":
        """Add the unmerged files that a run which was cut short leaves."""
        if self.diffstat or self.status == "completed" or not unmerged:
            return self
        diffstat = f"{len(unmerged)} {'file' if len(unmerged) == 1 else 'files'} changed"
        return replace(self, diffstat=diffstat, unmerged=tuple(unmerged[:UNMERGED_FILES]))

    def below(self) -> "Ending":
        """Say how the live runs under a session end with it."""
        if self.status == "aborted" or self.reason in ("budget", "max_spawns"):
            return Ending("aborted", self.reason, self.error)
        return Ending("aborted", "parent_failed", "A session above this one failed.")


INTERRUPTED = Ending("aborted", "interrupted", "Interrupted.")
DISPOSED = Ending("aborted", "disposed", "Disposed.")


def ending_for(error: BaseException) -> Ending:
    """Say how an exception ends a run. `Halted` is raised again, since nothing can be written."""
    match error := first_cause(error):
        case Halted():
            raise error
        case RunEnded():
            return Ending("failed", error.reason, str(error))
        case ModelMisconfigured() | BadConfiguration():
            return Ending("failed", "configuration", str(error))
        case ContextOverflow():
            return Ending("failed", "context", f"The request does not fit the model's window. {error}")
        case ModelFailed():
            return Ending("failed", "provider", str(error))
        case AxlError():
            return Ending("failed", "internal", str(error))
        case _:
            logging.getLogger("axl").error("A run failed", exc_info=error)
            return Ending("failed", "internal", faults.describe(error))


def not_merged(
    child: Session, work: Changed | None = None, *, conflicts: Sequence[str] = (), error: str | None = None
) -> ev.ChildMerged:
    """Make the event that tells a parent why a child's work is not in its files."""
    return ev.ChildMerged(
        key=ResultKey(child=child.id, run=child.state.run),
        name=child.spec.name,
        conflicts=tuple(conflicts),
        error=error,
        diffstat=work and work.diffstat,
        unmerged=work.paths[:UNMERGED_FILES] if work else (),
    )


def result_of(session: Session, ending: Ending) -> Result:
    """Write the bounded result of the session's run."""
    text = "".join(session.draft.texts) or session.state.last_text
    if ending.reason in LIMIT_REASONS:
        text = "\n\n".join(filter(None, [text, *_reports(session)]))
    truncated = session.parent is not None and len(text) > RESULT_CHARACTERS
    return Result(
        run=session.state.run,
        status=ending.status,
        reason=ending.reason,
        text=text[:RESULT_CHARACTERS] if truncated else text,
        truncated=truncated,
        error=ending.error,
        check=ending.check,
        check_output=ending.check_output,
        diffstat=ending.diffstat,
        unmerged=ending.unmerged,
        receipt=_receipt(session, ending),
    )


def _receipt(session: Session, ending: Ending) -> Receipt:
    """Write what the run did. In a worktree, a look at the files counts for more than the calls' record."""
    deeds = session.state.deeds
    files = deeds.files()
    # A stop does not wait for the look at what the running command has changed.
    last = next(reversed(deeds.commands.values()), None)
    unsure = deeds.files_unsure or bool(ending.status != "completed" and last and last.exit is None)
    if not (session.parent and session.spec.isolation == "worktree"):
        existing = [path for path, existed in files.items() if existed]
        return deeds.receipt(files, existing, deeds.merged, unsure=unsure)
    merge = session.parent.state.merges.get(session.id)
    landed = merge.files if merge and merge.landed and merge.key.run == session.state.run else ()
    looked = ending.work.paths if ending.work else ()
    paths = {*landed, *looked} if ending.work or landed else {*files, *ending.unmerged}
    existing = {*(ending.work.existing if ending.work else ()), *filter(files.get, paths.difference(looked))}
    merged = not ending.unmerged and ending.status == "completed" if paths else None
    return deeds.receipt(paths, existing, merged, unsure=unsure and not ending.work)


def loose_ends(session: Session, why: str, *, keep_unstarted: bool = False) -> list[ev.AnyEvent]:
    """Make the events that close a stopped step's approvals, calls and reply.

    `keep_unstarted`: calls that never began stay open, to be run when the session continues.
    """
    state = session.state
    events: list[ev.AnyEvent] = [
        ev.ApprovalResolved(approval=key, outcome="withdrawn") for key in state.approvals
    ]
    for number, call in enumerate(in_running_order(state.open_calls.values())):
        if (started := call.id in state.started_calls) or not keep_unstarted:
            # Delegation records no intent, so a crash may have come between its effect and its result.
            delegated = number == 0 and state.pause and call.name in DELEGATION
            text = _UNKNOWN if started or delegated else "{why} before this call began."
            events.append(
                ev.ToolFinished(call=call.id, result=ToolResult(text=text.format(why=why), error=True))
            )
    if (said := "".join(session.draft.texts)).strip() and state.spec.model_name and not keep_unstarted:
        events.append(
            ev.ModelReplied(model=state.spec.model_name, parts=(Text(text=said),), end="interrupted")
        )
    return events


def _reports(session: Session) -> list[str]:
    """Quote what the children reported, which an agent that met a limit had no chance to sum up."""
    prompt = session.state.started and session.state.started.prompt
    return [
        f"From {child.spec.name} ({result.status}):\n{result.text[:4000]}"
        for child in session.children[-12:]
        if (result := child.state.result) and result.text and child.state.started
        if child.state.started.prompt == prompt
    ]

"""The `job` tool: read a background command's output, wait for it, send it input, or stop it."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import anyio
from pydantic import ConfigDict, Field

from ....protocol.base import Frozen
from ....protocol.content import ToolResult
from ....protocol.errors import Conflict, InvalidRequest, NotAllowed
from ....protocol.tool_display import ToolDisplay
from ..jobs import RunningJob
from ..tool import Action, RawResult, ToolDef, ToolEnv
from .shell import checked_seconds

_WAIT_SECONDS = 120
_INPUT_SECONDS = 5
_SEARCH_SECONDS = 0.1
_END_OF_INPUT = "\x04"


class JobArguments(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    action: Literal["read", "wait", "input", "stop"]
    text: str | None = Field(
        default=None, max_length=64_000, description="wait: a regex to wait for. input: a line to send."
    )
    timeout: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description=f"wait: seconds. Default {_WAIT_SECONDS}."
    )


async def _plan(env: ToolEnv, arguments: JobArguments) -> Action:
    job, text = env.kit.shell.jobs.find(arguments.id), arguments.text
    if text and arguments.action in ("read", "stop"):
        raise InvalidRequest(f"`text` goes with wait or input, not with {arguments.action}.")
    if arguments.timeout and arguments.action != "wait":
        raise InvalidRequest(f"`timeout` goes with wait, not with {arguments.action}.")
    match arguments.action:
        case "read":
            return Action("read", partial(_report, job))
        case "wait":
            seconds = checked_seconds(arguments.timeout) or _WAIT_SECONDS
            return Action("read", partial(_wait, env, job, _matcher(text) if text else None, seconds))
        case "stop":
            return Action("read", partial(_stop, job))
        case "input":
            if text is None:
                raise InvalidRequest("input needs `text`: a line to send, or \\u0004 to end the job's input.")
            if env.authority.access == "read" and job.clearance.access != "read":
                raise NotAllowed(f"Job {job.id} may write, and this session has only read access now.")
            # The job may be a shell, so its input is judged as a command that runs where it does.
            clearance, send = job.clearance, partial(_send, job, text)
            return Action("command", send, text, escalate=clearance.escalate, no_sandbox=clearance.no_sandbox)


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Match the text as it is written, or as a regular expression if it is one."""
    # Unlike `re`, it can give up on a pattern that would hold the daemon for minutes.
    import regex

    def matches(output: str) -> bool:
        try:
            return pattern in output or bool(
                regex.search(pattern, output, regex.MULTILINE, timeout=_SEARCH_SECONDS)
            )
        except regex.error:
            return False
        except TimeoutError:
            raise InvalidRequest("That pattern takes too long to search for. Use a simpler one.") from None

    return matches


async def _wait(
    env: ToolEnv, job: RunningJob, matches: Callable[[str], bool] | None, seconds: float
) -> ToolResult:
    capture, searched, found = job.command.capture, -1, False

    def done() -> bool:
        nonlocal searched, found
        if matches and searched != capture.size:
            searched, found = capture.size, matches(capture.unread())
        return found or job.over.is_set()

    with job.watched(), anyio.move_on_after(seconds) as timer:
        released = await env.kit.shell.attend(env, job.command, job.over, done)
        if released:
            return await _report(job, " The user ended the wait.")
    if timer.cancelled_caught:
        missing = "Nothing new matched" if matches else "It did not end"
        return await _report(job, f" {missing} in {seconds:g} s.", waited=True)
    return await _report(job, "" if not matches else " Its output matched." if found else " Nothing matched.")


async def _stop(job: RunningJob) -> ToolResult:
    with job.watched():
        await job.stop()
    return await _report(job)


async def _send(job: RunningJob, text: str) -> ToolResult:
    line, last = text.removesuffix(_END_OF_INPUT), text.endswith(_END_OF_INPUT)
    line += "" if last or line.endswith("\n") else "\n"
    if job.command.finished.is_set():
        raise Conflict(f"Job {job.id} has ended, so it takes no input. Read its output.")
    try:
        with anyio.fail_after(_INPUT_SECONDS):
            await job.command.send(line.encode(), last=last)
    except TimeoutError:
        raise Conflict(
            f"Job {job.id} is not reading its input. Part of the text may reach it later."
        ) from None
    except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        raise Conflict(
            f"Job {job.id} has no open input. Only a command that was started with `background` has one."
        ) from None
    return ToolResult(text=f"Sent to job {job.id}. Use wait or read for its answer.")


async def _report(job: RunningJob, remark: str = "", *, waited: bool = False) -> ToolResult:
    state, over = job.state, job.over.is_set()
    output = await job.command.capture.take()
    lines = (f"Job {job.id} {state}.{remark}", output or "(no new output)", *await job.explain(output))
    return RawResult(
        text="\n".join(lines),
        files=await job.command.capture.files(output),
        exit_code=job.command.exit_code if over else None,
        waited=waited,
    )


JOB = ToolDef(
    name="job",
    arguments=JobArguments,
    action=_plan,
    risk="read",
    rarer_risk="command",
    acts_on="commands",
    ordered=True,
    needs_session=True,
    aliases=("BashOutput", "KillShell", "KillBash", "TaskOutput", "TaskStop"),
    display=ToolDisplay(subject="action id text", kind="execute"),
)

"""The `bash` tool, and the shell that runs one session's commands."""

import logging
import os
import re
import shlex
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
from pydantic import Field

from ....policies.commands import leaves_running
from ....policies.environment import withheld_variables
from ....policies.hints import listening_ports, missed_variables, stopped_by_sandbox
from ....protocol.base import Frozen
from ....protocol.content import ToolResult, ending_in_words
from ....protocol.errors import InvalidRequest, NotAllowed, NotFound
from ....protocol.home import Home
from ....protocol.tasks import Tasks
from ....protocol.tool_display import ToolDisplay
from ..jobs import Clearance, Jobs, RunningJob
from ..sandbox.capture import Capture
from ..sandbox.command import RunningCommand
from ..sandbox.launcher import Launcher
from ..sandbox.programs import Sandbox
from ..tool import Action, RawResult, ToolDef, ToolEnv

DEFAULT_SECONDS = 300
MAX_SECONDS = 3600
# Linux takes no longer argument.
_COMMAND_BYTES = 120_000
# A job that fails at once should say so at once, and a quick server be up for the next call.
_JOB_START_SECONDS = 0.5
_LOOK_SECONDS = 0.1
# The second is git's, which goes on to report success when it cannot record a branch's upstream.
_SURE_SIGNS = (": Read-only file system", "config: Device or resource busy")
_NO_MOUNT_POINT = re.compile(r"Can't [a-z ]+? (/.+): [A-Z][\w -]+$", re.MULTILINE)
_STOPPED = "was stopped while it ran, so its outcome is unknown. Check what it did before you repeat it"


class BashArguments(Frozen):
    command: str = Field(min_length=1)
    cwd: str | None = None
    timeout: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description=f"In seconds. Default {DEFAULT_SECONDS}."
    )
    background: bool = Field(default=False, description="Return at once with a job id, and keep it running.")
    escalate: str | None = Field(
        default=None, description="Only if the sandbox stopped it: why it must run outside. Asks the user."
    )


@dataclass(frozen=True)
class _Run:
    """A command that is ready to start."""

    env: ToolEnv
    text: str
    script: str
    """What the shell is given: `text`, after a change of folder if the call named one."""
    folder: Path
    seconds: float | None
    sandbox: Sandbox | None
    clearance: Clearance


def checked_seconds(timeout: float | None) -> float | None:
    """Refuse a timeout past the limit, which is most often one in milliseconds."""
    if timeout and timeout > MAX_SECONDS:
        raise InvalidRequest(
            f"`timeout` is in seconds, and at most {MAX_SECONDS}. If you meant milliseconds, give "
            f"{min(timeout / 1000, MAX_SECONDS):g}. A command with `background` can run longer."
        )
    return timeout


class SessionShell:
    """Runs one session's commands, and keeps its background jobs."""

    def __init__(self, home: Home, tasks: Tasks) -> None:
        self._tasks = tasks
        self._launcher = Launcher(home)
        self._live: set[RunningCommand] = set()
        self.jobs = Jobs(tasks)
        self._moved: set[RunningCommand] = set()
        """Those that a person moved to the background."""
        self._releases: set[anyio.CancelScope] = set()
        """One for each call that waits, and that a person may let go on."""
        self._starting = anyio.Lock()

    @property
    def busy(self) -> bool:
        return bool(self.jobs.running)

    async def bash(self, env: ToolEnv, arguments: BashArguments) -> Action:
        if "\0" in arguments.command:
            raise InvalidRequest("A command cannot hold a NUL character.")
        if len(arguments.command.encode()) > _COMMAND_BYTES:
            raise InvalidRequest("The command is too long. Write it to a file, and run that.")
        seconds, text = checked_seconds(arguments.timeout), arguments.command
        folder, script, detail = env.cwd, text, text
        if arguments.cwd:
            folder, named = await anyio.to_thread.run_sync(_folder, env, arguments.cwd)
            if named != ".":
                # The shell goes there itself, since only it sees a worktree's mounts and its own /tmp.
                script = f"CDPATH= cd -- {shlex.quote(named)} || exit; {text}"
                detail = f"cd {shlex.quote(named)} && {text}"
        escalate = (arguments.escalate or "").strip()
        if escalate.lower() in ("false", "no", "none", "null"):
            escalate = ""
        sandbox, problem = None, "this session asked for none"
        confined = env.terms.wants_sandbox and not escalate
        # A worktree's view needs bubblewrap even outside the sandbox.
        if confined or (env.view and env.view.mounted):
            found = await env.programs.sandbox(env.workspace)
            if confined:
                sandbox, problem = None if found.problem else found, found.problem
        clearance = Clearance(env.authority.access, escalate or None, problem)
        run = _Run(env, text, script, folder, seconds, sandbox, clearance)
        start = self._background if arguments.background else self._foreground
        return Action(
            "command",
            partial(self._past_closed_sockets, partial(start, run)),
            detail=detail,
            escalate=clearance.escalate,
            no_sandbox=problem,
        )

    async def attend(
        self, env: ToolEnv, command: RunningCommand, wake: anyio.Event, done: Callable[[], bool]
    ) -> bool:
        """Show people a command's output until `done`. Returns True if a person ended the wait first."""
        shown = ""
        with anyio.CancelScope() as release:
            if env.movable:
                self._releases.add(release)
            try:
                while not done():
                    if (tail := command.capture.last_lines()) != shown:
                        env.context.output(shown := tail)
                    with anyio.move_on_after(_LOOK_SECONDS):
                        await wake.wait()
            finally:
                self._releases.discard(release)
        return release.cancelled_caught

    def release(self) -> bool:
        """Let the calls that wait go on, and leave their commands running as jobs. False: there is none."""
        if self._releases:
            self.jobs.make_room()
        for release in self._releases:
            release.cancel()
        return bool(self._releases)

    async def stop(self, since: float | None = None) -> None:
        """End all that runs. With `since`: only what began after that time, and no person moved."""
        with anyio.CancelScope(shield=True):
            async with self._starting:
                spared = {
                    each for each in self._live if since and (each.started < since or each in self._moved)
                }
                async with anyio.create_task_group() as ending:
                    for job in self.jobs.running:
                        if job.command not in spared:
                            ending.start_soon(job.stop, "Its agent's run ended")
                    for command in self._live - spared:
                        ending.start_soon(command.end)
                if spared:
                    return
                if self._launcher.marks.used:
                    await anyio.to_thread.run_sync(self._launcher.marks.end_all)
                self._launcher.close_network()

    async def _past_closed_sockets(self, run: Callable[[], Awaitable[ToolResult]]) -> ToolResult:
        """Run the command, and again if a socket closed before bubblewrap could cover it."""
        while True:
            result = await run()
            found = _NO_MOUNT_POINT.search(result.text) if result.sandbox_failed else None
            if not (found and self._launcher.forget_closed(Path(found[1]))):
                return result

    async def _foreground(self, run: _Run) -> ToolResult:
        env, seconds, moved = run.env, run.seconds or DEFAULT_SECONDS, False
        span = env.ledger.command_started(env)
        try:
            command = await self._start(run)
            try:
                async with command.time_limit(seconds) as timer:
                    moved = await self.attend(env, command, command.finished, command.finished.is_set)
            except anyio.get_cancelled_exc_class():
                await command.end()
                env.keep(await _outcome(run, command, _STOPPED))
                raise
            finally:
                if not (moved or command.finished.is_set()):
                    await command.end()
        finally:
            span.end = time.time()
        if moved:
            self._moved.add(command)
            job = self._follow(run, command)
            ending = f"was moved to the background by the user, as job {job.id}. You are told when it ends"
            result = (await _outcome(run, command, ending)).model_copy(update={"error": False})
        elif timer.cancelled_caught:
            result = await _outcome(
                run, command, f"timed out after {seconds:g} s. Raise timeout, or use background"
            )
        else:
            result = await _outcome(run, command, _STOPPED)
        env.keep(result)
        return result

    async def _background(self, run: _Run) -> ToolResult:
        self.jobs.make_room()
        job = self._follow(run, await self._start(run, stdin=subprocess.PIPE), run.seconds)
        with job.watched():
            try:
                with anyio.move_on_after(_JOB_START_SECONDS):
                    await job.over.wait()
            except BaseException:
                await job.stop()
                run.env.keep(await _outcome(run, job.command, _STOPPED))
                raise
        if not job.over.is_set():
            limit = f" It is stopped after {run.seconds:g} s, its timeout." if run.seconds else ""
            text = f"Started job {job.id}. You are told when it ends; the job tool reads it, or waits for it."
            return ToolResult(text="\n".join((text + limit, *await _notes(run, job.command, ""))))
        outcome = await _outcome(run, job.command, job.state)
        return outcome.model_copy(
            update={"text": f"Started job {job.id}, which ended at once.\n{outcome.text}"}
        )

    def _follow(self, run: _Run, command: RunningCommand, seconds: float | None = None) -> RunningJob:
        """Make a job of a command."""

        async def explain(output: str) -> list[str]:
            return await _notes(run, command, output) if output else command.network_notes()

        context = run.env.context
        job = RunningJob(self.jobs.next_id(context.jobs_started), command, run.clearance, explain)
        self.jobs.follow(job, run.env.clean(run.text), context.record_job, seconds)
        return job

    async def _start(self, run: _Run, stdin: int | None = None) -> RunningCommand:
        env = run.env
        async with self._starting:
            # From the first placeholder to the task that clears it away, nothing may come between.
            with anyio.CancelScope(shield=True):
                launch = await anyio.to_thread.run_sync(self._launcher.prepare, env, run.script, run.sandbox)
                launch = replace(launch, stdin=stdin, inherited=env.variables)
                command = await RunningCommand.start(launch, Capture(env.redact, env.kit.output))
                self._live.add(command)
                with suppress(RuntimeError):
                    self._tasks.start_soon(self._watch, command)
                    return command
                with anyio.move_on_after(0):
                    await self._watch(command)
        raise NotAllowed("This session has ended, so it runs no more commands.")

    async def _watch(self, command: RunningCommand) -> None:
        try:
            await command.watch()
        except Exception:
            # The command has been ended. Its task group is the tree's, which must go on.
            logging.getLogger(__name__).exception("Watching a command failed")
        finally:
            self._live.discard(command)
            self._moved.discard(command)


def _folder(env: ToolEnv, named: str) -> tuple[Path, str]:
    """Find the folder that a call named: its real path, and what a command calls it. It blocks."""
    folder = env.locate(named)
    if not os.path.isdir(env.reach(folder)):
        raise NotFound(f"`cwd` is {named[:200]!r}, and there is no such folder. Nothing was run.")
    return folder, env.shown(folder)


async def _outcome(run: _Run, command: RunningCommand, otherwise: str) -> ToolResult:
    """Report a command, even in a cancelled task. `otherwise`: what became of it if it has no exit code."""
    code, output, notes, files = command.exit_code, "", list[str](), ()
    with anyio.CancelScope(shield=True):
        output = await command.capture.take()
        notes, files = await _notes(run, command, output), await command.capture.files(output)
    if code == 0:
        lines = [output or "(no output)"]
    else:
        lines = [output, f"[The command {otherwise if code is None else ending_in_words(code)}.]"]
    text = "\n".join(filter(None, (*lines, *notes)))
    # Bubblewrap has no exit status of its own.
    sandbox_failed = code != 0 and output.startswith("bwrap: ")
    return RawResult(text=text, error=code != 0, files=files, exit_code=code, sandbox_failed=sandbox_failed)


async def _notes(run: _Run, command: RunningCommand, output: str) -> list[str]:
    """Say what Axl kept from a command, where that shows."""
    env, failed, refused = run.env, command.status != 0, command.network_notes()
    notes = [*refused]
    withheld = withheld_variables(env.variables, env.secrets, env.settings.pass_env)
    if missed := missed_variables(run.text, output if failed else "", withheld):
        notes.append(
            f"[Axl withholds {', '.join(missed)} from commands, since that may be a model provider's key. "
            "The user can pass a variable on with the setting `pass_env`.]"
        )
    if not run.sandbox:
        return notes
    if not run.sandbox.is_seatbelt and leaves_running(run.text):
        notes.append("[In the sandbox, what `&` starts ends with its command. To keep it, use `background`.]")

    def look() -> str | None:
        network, user = env.authority.network, env.resolve("~")
        return stopped_by_sandbox(
            run.text, output, env.rules(), run.folder, user, network=network, listening=listening_ports
        )

    # A pipeline or a later command often hides the failure from the exit status.
    suspect = failed or any(sign in output[-2000:] for sign in _SURE_SIGNS)
    if suspect and not refused and (what := await anyio.to_thread.run_sync(look)):
        advice = (
            "This session has read access, and can write only in $TMPDIR."
            if env.authority.access == "read"
            else "If it is needed, run the command again with `escalate` set to the reason."
        )
        notes.append(f"[The sandbox probably stopped {what}. {advice}]")
    return notes


BASH = ToolDef(
    name="bash",
    arguments=BashArguments,
    action=lambda env, arguments: env.kit.shell.bash(env, arguments),
    risk="command",
    acts_on="commands",
    ordered=True,
    aliases=("shell",),
    companions=("job",),
    display=ToolDisplay(subject="command", kind="execute", block="command", language="bash"),
)

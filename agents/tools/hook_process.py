"""Runs one hook's command, outside the sandbox, with its facts as JSON on standard input."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

import anyio
import anyio.to_thread

from ...policies.environment import command_environment
from ...policies.redaction import Redactor
from .sandbox.capture import Capture
from .sandbox.command import MARK, LaunchPlan, Marks, RunningCommand
from .tool import ToolEnv

_STDOUT_BYTES = 4 * 1024 * 1024


@dataclass(frozen=True)
class HookCall:
    argv: Sequence[str]
    facts: Mapping[str, object]
    timeout: float
    variables: Mapping[str, str] = field(default_factory=dict[str, str])
    apart: bool = False
    """Its standard output is kept apart from the rest."""
    folder: Path | None = None
    """Where it starts. None: in the project's folder."""


@dataclass(frozen=True)
class HookExit:
    status: int | None
    """None: it ran out of time."""
    said: str
    """What it printed, redacted."""
    stdout: str = ""
    """If that was kept apart. It is not redacted, since it may hold a call's new arguments."""


class Hooks(Protocol):
    """The port that carries out a hook."""

    async def run(self, env: ToolEnv, call: HookCall) -> HookExit:
        """Run one hook. Raises `OSError` if it cannot start."""
        ...


def in_shell(command: str) -> list[str]:
    shell = shutil.which("bash", path="/bin:/usr/bin")
    return [*([shell, "--norc"] if shell else ["/bin/sh"]), "-c", command]


class ShellHooks:
    """Runs a hook as a process."""

    async def run(self, env: ToolEnv, call: HookCall) -> HookExit:
        marks, folder = Marks(env.home), call.folder or env.project or env.cwd
        capture = Capture(Redactor(env.variables, env.secrets), env.kit.output)
        given = await anyio.to_thread.run_sync(_input, call.facts)
        try:
            with given, tempfile.NamedTemporaryFile() as stdout:
                variables = command_environment(env.variables, env.secrets) | dict(call.variables)
                variables |= {MARK: marks.issue(contained=True), "PWD": str(folder)}
                redirect = ("/bin/sh", "-c", 'exec "$@" >> "$0"', stdout.name) if call.apart else ()
                launch = LaunchPlan([*redirect, *call.argv], folder, variables, stdin=given)
                status = await _finished(call.timeout, launch, capture)
                printed = stdout.read(_STDOUT_BYTES).decode(errors="replace")
        finally:
            marks.end_all()
        return HookExit(status, (await capture.take()).strip(), printed)


async def _finished(timeout: float, launch: LaunchPlan, capture: Capture) -> int | None:
    """Its exit status, or None if it ran out of time. Nothing that it started outlives it."""
    status: int | None = None

    async def finish(command: RunningCommand) -> None:
        nonlocal status
        try:
            with anyio.move_on_after(timeout):
                await command.finished.wait()
            status = command.status
        finally:
            await command.end()

    async with anyio.create_task_group() as tasks:
        with anyio.CancelScope(shield=True):
            command = await RunningCommand.start(launch, capture)
            tasks.start_soon(command.watch)
            tasks.start_soon(finish, command)
    return status


def _input(facts: Mapping[str, object]) -> IO[bytes]:
    """A file, not a pipe: a hook that never reads it cannot block the writer."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(json.dumps(facts).encode() + b"\n")
    file.seek(0)
    return file

"""What outlasts a call: a `Toolkit` for each session, and the `Toolkits` that a daemon's sessions share."""

import logging
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from ...protocol.content import ToolCall, ToolResult
from ...protocol.errors import Halted, NotAllowed
from ...protocol.folders import delete_tree
from ...protocol.home import Home
from ...protocol.inherited import own_umask
from ...protocol.reports import Check
from ...protocol.settings import Settings
from ...protocol.tasks import Tasks
from . import gate
from .builtin.shell import BASH, SessionShell
from .builtin.subagent import Children
from .files.ledger import Ledger
from .hook_process import Hooks, ShellHooks
from .network.session import SessionNetwork
from .registry import STANDARD
from .results import cause_of, result_of
from .sandbox.command import reap
from .sandbox.launcher import Placeholders
from .sandbox.programs import Programs
from .sandbox.view import SharedMounts
from .tool import Action, Tool, ToolContext, ToolEnv

if TYPE_CHECKING:
    from .network.fetch import Page

CHECK_SECONDS = 1800
_KEPT_SECONDS = 14 * 24 * 3600


class Toolkit:
    """One session's tools, with its jobs and what it has read.

    Its folder is on this machine. For one elsewhere, override `prepare`, `lend`, `busy`, `stop` and `aclose`.
    """

    tools: Mapping[str, Tool] = STANDARD

    def __init__(self, shared: "Toolkits", context: ToolContext, tasks: Tasks) -> None:
        self.shared, self.context = shared, context
        self.shell = SessionShell(shared.home, tasks)
        self.network = SessionNetwork(tasks)
        self.pages: dict[str, Page] = {}
        """By URL, the latest web pages that were too long for one result."""
        self.opened = time.time()
        self.seen = {Path(path): digest for path, digest in context.seen.items()}
        """The digest of each file as this agent last knew it."""
        self.marks: set[str] = set()
        """The marks that have stood in for a secret in this agent's tools."""
        self.scratch = shared.home.path / "scratch" / f"{context.session}-{self.opened * 1e6:.0f}"
        """Removed when the kit is closed, which may overlap with the opening of the session's next."""
        self.stopped: dict[str, ToolResult] = {}
        """By call, or by a person's command: the output so far of one that was stopped, to be logged."""
        self.output = shared.home.path / "output" / context.session

    async def env(self) -> ToolEnv:
        """Build the environment of one call, off the event loop."""
        return await anyio.to_thread.run_sync(self.context.env, self)

    async def call(
        self, call: ToolCall, offered: Mapping[str, Tool], children: Children | None = None
    ) -> ToolResult:
        """Run a model's call through the gate. Raises nothing but cancellation and `Halted`."""

        async def run(env: ToolEnv) -> ToolResult:
            return await gate.run_call(replace(env, children=children, movable=True), call, offered)

        return await self._guarded(run, call.id)

    async def command(self, command: str, *, by_person: bool) -> ToolResult:
        """Run a check or a person's command. Only a check can need approval, and raise `NotAllowed`."""
        refusals: list[NotAllowed] = []

        async def attempt(env: ToolEnv) -> ToolResult:
            action = await self.prepare(env, BASH, {"command": command, "timeout": CHECK_SECONDS})
            if by_person:
                await gate.admit(env, BASH.name, {"command": command}, action, by_person=True)
                return await self.context.perform(None, action)
            try:
                return await gate.run_action(env, None, BASH.name, {"command": command}, action)
            except NotAllowed as refusal:
                refusals.append(refusal)
                raise

        async def run(env: ToolEnv) -> ToolResult:
            return await result_of(env, BASH.name, partial(attempt, replace(env, movable=by_person)))

        result = await self._guarded(run, command if by_person else None)
        if refusals:
            raise NotAllowed(result.text)
        return result

    async def prepare(self, env: ToolEnv, tool: Tool, arguments: Mapping[str, object]) -> Action:
        """Plan a call on files or commands, where the session's folder is."""
        return await tool.prepare(env, arguments)

    async def lend(self, file: Path) -> Path | None:
        """Return where commands can read this file of the output folder, or None if they cannot."""
        return file

    @property
    def busy(self) -> bool:
        """Whether a background job is alive."""
        return self.shell.busy

    async def stop(self) -> None:
        """End the jobs, and all that the session's commands left running, even in a cancelled task."""
        await self.shell.stop()
        self.network.close()

    async def aclose(self) -> None:
        """Stop, and give up all that the session holds. What it changed stays."""
        with anyio.CancelScope(shield=True):
            await self.stop()
            await anyio.to_thread.run_sync(self._tidy)

    def notes(self) -> str:
        """Describe the sandbox, for the system prompt. The same from step to step, so that caches hit."""
        terms, authority = self.context.terms, self.context.authority
        if not terms.wants_sandbox:
            limit = " You have read access: change no file." if terms.access == "read" else ""
            return f"Commands run with no sandbox, with all of the user's rights.{limit}"
        hidden = ", ".join(dict.fromkeys(pattern for group in authority.denied for pattern in group))[:500]
        denied = hidden and f" These are hidden too, and only look blank: {hidden}"
        writable = ", ".join(("the workspace (less .axl and git's hooks and config)", *authority.paths))
        return "\n".join(
            (
                "Commands run in a sandbox. Credential folders are hidden, and $TMPDIR is your own." + denied,
                "You have read access: you can run commands, but write only in $TMPDIR."
                if terms.access == "read"
                else f"You can write in $TMPDIR and {writable}. For more, use `escalate`.",
                "The network is open."
                if authority.network
                else "HTTP(S) goes by a proxy that asks the user about new hosts: it needs no `escalate`. "
                "localhost has the servers that you start with `background`.",
            )
        )

    async def _guarded(self, run: Callable[[ToolEnv], Awaitable[ToolResult]], key: str | None) -> ToolResult:
        """Run one call in a new environment. A fault outside the tool itself also costs only that call.

        If it is stopped, what its command had printed goes into `stopped`, under `key`.
        """
        kept: list[ToolResult] = []

        async def latest() -> ToolResult:
            return kept[-1]

        try:
            env = replace(await self.env(), keep=kept.append)
            try:
                return await run(env)
            except anyio.get_cancelled_exc_class():
                if kept and key:
                    self.stopped[key] = await result_of(env, BASH.name, latest)
                raise
        except Exception as error:
            if isinstance(cause := cause_of(error), Halted):
                raise cause from cause.__cause__
            logging.getLogger(__name__).exception("A tool call failed")
            # The error's own text is left out, since nothing has redacted it.
            fault = f"A fault in Axl ({type(cause).__name__}), which daemon.log in AXL_HOME describes."
            return ToolResult(text=f"{fault} The call may have run: check before you repeat it.", error=True)

    def _tidy(self) -> None:
        self.shared.mounts.release(self.scratch)
        with suppress(OSError):
            delete_tree(self.scratch)
            self.output.rmdir()


class Toolkits:
    """Opens each session's `Toolkit`, and holds what all those of one machine share."""

    def __init__(self, home: Home, search_path: str | None = None, hooks: Hooks | None = None) -> None:
        search_path = os.environ.get("PATH", os.defpath) if search_path is None else search_path
        self.home = home
        self.hooks = hooks or ShellHooks()
        self.programs = Programs(search_path, home.path)
        self.ledger = Ledger()
        self.umask = own_umask()
        self.mounts = SharedMounts()
        self.placeholders = Placeholders(home)

    def open(self, context: ToolContext, tasks: Tasks) -> Toolkit:
        """Open the tools of a session whose folder is on this machine. They hold nothing until used."""
        return Toolkit(self, context, tasks)

    async def reap(self) -> int:
        """Clear up after a dead daemon, before any command runs. Return how many processes that ended."""
        return await anyio.to_thread.run_sync(self._reap)

    async def checks(self, settings: Settings) -> list[Check]:
        ripgrep = await anyio.to_thread.run_sync(self.programs.find, "rg")
        missing = "not installed, so searches are slower. Install the ripgrep package."
        return [
            await self._sandbox_check(settings),
            Check(name="ripgrep", status="ok" if ripgrep else "warning", detail=ripgrep or missing),
        ]

    async def _sandbox_check(self, settings: Settings) -> Check:
        check = partial(Check, name="sandbox")
        if settings.sandbox == "off":
            return check(status="warning", detail='turned off by the setting sandbox = "off"')
        found = await self.programs.sandbox()
        if found.problem:
            return check(
                status="failed" if settings.sandbox == "required" else "warning",
                detail=f"cannot start: {found.problem}. On Linux it needs bubblewrap and user namespaces.",
            )
        if not found.is_seatbelt and not found.nsenter:
            detail = "works, but nsenter (util-linux) does not, so commands cannot reach background servers"
            return check(status="warning", detail=detail)
        if not found.is_seatbelt and not found.overlays:
            return check(
                status="ok", detail=f"{found.program}, with no overlays: worktrees get dependencies read-only"
            )
        return check(status="ok", detail=found.program)

    def _reap(self) -> int:
        ended = reap(self.home)
        self.placeholders.clear()
        for kind in ("output", "scratch"):
            for folder in (self.home.path / kind).glob("*"):
                with suppress(OSError):
                    if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        delete_tree(folder)
        return ended

"""One MCP server of one tree: started once, shared by its sessions, and started again if it has died."""

import importlib
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from ....policies.environment import command_environment
from ....policies.redaction import Redactor
from ....protocol.base import scrub
from ....protocol.errors import AxlError, Disconnected
from ....protocol.home import Home
from ....protocol.settings import Risk
from ....protocol.tasks import Tasks, first_cause
from ...models.port import ToolSpec
from ..outside import (
    CallInputs,
    Json,
    OutsideReply,
    OutsideRequest,
    OutsideTool,
    mapped,
    shown,
    tool_name,
)
from ..sandbox.command import MARK, Marks
from ..tool import described
from .calls import Call, Calls
from .entries import ServerEntry
from .prompts import Prompt
from .tokens import SignInNeeded, TokenFile

if TYPE_CHECKING:
    from .link import McpClient, ServedTool

_CLOSING_SECONDS = 2
_DESCRIPTION_CHARACTERS = 2000
_UNSURE = " The call was not repeated, and may have taken effect: check before you repeat it."
_READ_RESOURCE = "read_resource"
_RESOURCE_ARGUMENTS: Json = {"type": "object", "properties": {"uri": {"type": "string"}}}


@dataclass
class _ServerRun:
    """One connection, from its start to its end."""

    calls: Calls
    link: "McpClient | None" = None
    problem: str | None = None
    said: bytes = b""
    settled: anyio.Event = field(default_factory=anyio.Event)
    """It is connected, or has failed."""
    ending: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Server:
    def __init__(
        self, entry: ServerEntry, env: Mapping[str, str], secrets: Iterable[str], home: Home, tasks: Tasks
    ) -> None:
        self.entry = entry
        self.tools: tuple[OutsideTool, ...] = ()
        self.prompts: tuple[Prompt, ...] = ()
        self.skipped: tuple[str, ...] = ()
        """A sentence for each tool or prompt that cannot be used."""
        self.instructions = ""
        self.problem: str | None = None
        """Why its last start failed."""
        self.hung = self.needs_login = False
        secrets = tuple(secrets)
        self._env = command_environment(env, secrets) | dict(entry.env)
        self._redact = Redactor({**env, **entry.env}, (*secrets, *entry.secrets))
        self._home, self._tasks, self._tokens = home, tasks, TokenFile(home)
        self._runs: list[_ServerRun] = []
        self._stale = self._closed = False

    def start(self) -> None:
        """Start the server in the background, unless it runs."""
        if not self._closed and (not self._runs or self._runs[-1].ending.is_set()):
            run = _ServerRun(Calls(self.entry.timeout, lambda text: self._redact(scrub(text))))
            self._runs = [*(each for each in self._runs if not each.ended.is_set()), run]
            self._tasks.start_soon(self._run, run)

    async def settle(self) -> None:
        """Wait until its tools are known. One that has failed keeps nobody waiting again."""
        if self._runs and not self.problem:
            run = self._runs[-1]
            await run.settled.wait()
            if self._stale and run.link and not run.ending.is_set():
                with anyio.move_on_after(self.entry.startup_timeout):
                    try:
                        await self._list(run.link)
                    except Exception:
                        self._stale = True

    async def prompt_text(self, prompt: Prompt, typed: str) -> str:
        """Fetch a prompt, filled in with what a person typed after its command."""
        arguments = prompt.filled(typed)
        reply = await self._call(lambda link: link.prompt(prompt.name, arguments), "read", CallInputs())
        if reply.error or not reply.text.strip():
            raise AxlError(f"/{prompt.command} gave no prompt. {reply.text}".strip())
        return reply.text

    async def aclose(self) -> None:
        self._closed = True
        for run in self._runs:
            self._end(run)
            if not run.settled.is_set():
                run.scope.cancel()
        for run in self._runs:
            await run.ended.wait()

    async def _run(self, run: _ServerRun) -> None:
        marks, entry = Marks(self._home), self.entry
        try:
            with run.scope:
                await self._converse(run, marks)
            if not run.settled.is_set():
                self.hung = True
                run.problem = f"it did not answer in {entry.startup_timeout:g} s (`startup_timeout`)"
        except Exception as error:
            self.needs_login = isinstance(first_cause(error), SignInNeeded)
            run.problem = _why(first_cause(error), entry)
        finally:
            if not run.settled.is_set():
                self.problem = self._told(f"The MCP server {entry.name} could not start: {run.problem}.", run)
            run.ending.set()
            run.settled.set()
            run.calls.cancel()
            with anyio.CancelScope(shield=True):
                try:
                    await anyio.to_thread.run_sync(marks.end_all)
                except Exception:
                    logging.getLogger(__name__).exception("Clearing up after an MCP server failed")
            run.ended.set()

    async def _converse(self, run: _ServerRun, marks: Marks) -> None:
        await anyio.to_thread.run_sync(importlib.import_module, ".link", __package__, abandon_on_cancel=True)
        from .link import ServerCallbacks, connect

        def closed() -> None:
            if run.settled.is_set():
                self._end(run)

        def changed() -> None:
            self._stale = True

        def complained(data: bytes) -> None:
            run.said = (run.said + data)[-8192:]

        # The mark lets the next daemon end what this one leaves behind if it is killed.
        env = self._env | ({MARK: marks.issue()} if self.entry.transport == "stdio" else {})
        run.scope.deadline = anyio.current_time() + self.entry.startup_timeout
        callbacks = ServerCallbacks(closed, changed, complained, run.calls.asker)
        async with connect(self.entry, env, callbacks, self._tokens) as link:
            await self._list(link)
            run.scope.deadline = float("inf")
            run.link, self.problem, self.needs_login = link, None, False
            self.instructions = self._redact(link.instructions.strip())[:_DESCRIPTION_CHARACTERS]
            run.settled.set()
            await run.ending.wait()

    def _end(self, run: _ServerRun) -> None:
        run.ending.set()
        run.scope.deadline = min(run.scope.deadline, anyio.current_time() + _CLOSING_SECONDS)

    async def _list(self, link: "McpClient") -> None:
        self._stale = False
        offer, server = await link.offer(), self.entry.name
        wanted = Counter(tool_name("mcp", server, tool.name) for tool in offer.tools)
        tools: list[OutsideTool] = []
        for tool in offer.tools:
            name = tool_name("mcp", server, tool.name)
            # Of `x.get` and `x_get`, the one that needs no respelling keeps the name.
            marked = wanted[name] > 1 and not name.endswith(tool.name)
            tools.append(self._tool(tool_name("mcp", server, tool.name, marked=marked), tool))
        if offer.has_resources:
            name = tool_name("mcp", server, _READ_RESOURCE)
            tools.append(self._reader(tool_name("mcp", server, _READ_RESOURCE, marked=name in wanted)))
        self.tools = tuple(tools)
        self.prompts = tuple(replace(each, description=self._fit(each.description)) for each in offer.prompts)
        self.skipped = tuple(
            self._fit(f"From the MCP server {server}, skipped {each}.") for each in offer.skipped
        )

    def _fit(self, text: str) -> str:
        return self._redact(scrub(text.strip()))[:_DESCRIPTION_CHARACTERS]

    def _risk(self, name: str, risk: Risk) -> Risk:
        for pattern, chosen in self.entry.risks.items():
            risk = chosen if fnmatchcase(name, pattern) else risk
        return risk

    def _tool(self, name: str, tool: "ServedTool") -> OutsideTool:
        entry, risk = self.entry, self._risk(tool.name, tool.risk)

        def plan(given: Json) -> OutsideRequest:
            arguments = {tool.arguments.names.get(key, key): value for key, value in given.items()}
            detail = f"{tool.name} on the MCP server {entry.name}\n{shown(arguments)}"
            return OutsideRequest(
                detail, partial(self._call, lambda link: link.call(tool.name, arguments), risk)
            )

        spec = ToolSpec(name, self._fit(tool.description), tool.arguments.schema)
        return OutsideTool(spec, risk, entry.name, entry.source, plan)

    def _reader(self, name: str) -> OutsideTool:
        """Make the tool that lists and reads the server's resources."""
        entry, risk = self.entry, self._risk(_READ_RESOURCE, "read")

        def plan(given: Json) -> OutsideRequest:
            uri = str(given.get("uri") or "")

            def request(link: "McpClient") -> Awaitable[OutsideReply]:
                return link.read_resource(uri) if uri else link.list_resources()

            detail = f"Read {uri or 'the list of resources'} on the MCP server {entry.name}"
            return OutsideRequest(detail, partial(self._call, request, risk))

        spec = ToolSpec(name, described(_READ_RESOURCE), _RESOURCE_ARGUMENTS)
        return OutsideTool(spec, risk, entry.name, entry.source, plan)

    async def _call(
        self, request: Callable[["McpClient"], Awaitable[OutsideReply]], risk: Risk, inputs: CallInputs
    ) -> OutsideReply:
        self.start()
        entry, run, unsure = self.entry, self._runs[-1], "" if risk == "read" else _UNSURE
        await run.settled.wait()
        if not run.link or self._closed:
            raise AxlError(self.problem or f"The MCP server {entry.name} was closed.")
        outcome, call = None, Call(inputs.ask)
        async with run.calls.running(call):
            try:
                outcome = await run.link.attempt(request(run.link))
            except Disconnected:
                self._end(run)
        if outcome:
            if call.note:
                # A direct call would show the data in place of the text.
                outcome = replace(outcome, text=outcome.text + call.note, data=None)
            return await anyio.to_thread.run_sync(self._cleaned, outcome)
        if not run.ending.is_set():
            raise AxlError(f"The MCP server {entry.name} did not answer in {entry.timeout:g} s.{unsure}")
        await run.ended.wait()
        lost = f"The MCP server {entry.name} stopped before it answered. The next call starts it again."
        raise AxlError(self._told(lost + unsure, run))

    def _cleaned(self, outcome: OutsideReply) -> OutsideReply:
        # The call itself may have refreshed a token.
        tokens = Redactor({}, self._tokens.secrets()) if self.entry.oauth else str

        def redact(text: str) -> str:
            return self._redact(tokens(text))

        return replace(outcome, text=redact(outcome.text), data=mapped(outcome.data, redact))

    def _told(self, message: str, run: _ServerRun) -> str:
        last = self._redact(run.said.decode(errors="replace")).strip().splitlines()[-3:]
        said = " ".join(dict.fromkeys(line.strip() for line in last))[-400:]
        return self._redact(message) + (f" It said: {said}" if said else "")


def _why(error: BaseException, entry: ServerEntry) -> str:
    if isinstance(error, FileNotFoundError) and entry.transport == "stdio":
        return f"there is no program {entry.target}" if entry.cwd.is_dir() else f"no folder {entry.cwd}"
    # A URL can hold a credential.
    text = str(error).replace(entry.target, "its URL") if entry.transport != "stdio" else str(error)
    return (text.strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")

"""One live connection, on the official SDK. Importing it takes about a second."""

import logging
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread
import httpx2
import mcp_types as types
from anyio.abc import ObjectReceiveStream
from mcp import Client, InputRequiredRoundsExceededError
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from ....protocol.errors import AxlError, Disconnected
from ....protocol.settings import Risk
from ....protocol.tasks import background, first_cause
from ..catalogs.schemas import listed, table
from ..outside import Ask, Json, OutsideReply
from ..routes import route_for
from .content import block_text, text_and_images, tool_reply
from .elicitation import Interview
from .entries import ServerEntry
from .oauth import SignIn
from .prompts import Prompt
from .repairs import Repairs
from .schemas import PortableSchema, portable
from .tokens import TokenFile

PageT = TypeVar("PageT", bound=types.PaginatedResult)
_PAGES = 200
_PROMPTS_SECONDS = 10
_LISTEN_AGAIN_SECONDS = 30
# A whole result is one event, and the SDK's own limit of 1 MiB is less than many a screenshot.
_EVENT_BYTES = 64 * 2**20
_VERSION = version("axl-agents")


@dataclass(frozen=True)
class ServerCallbacks:
    """What a connection reports to its owner."""

    closed: Callable[[], None]
    changed: Callable[[], None]
    """The server's list of tools or of prompts has changed."""
    complained: Callable[[bytes], None]
    """Its stderr, or the status with which it refused a request."""
    asker: Callable[[], Awaitable[Ask]]
    """The server asks for input. It returns the way to the person who should answer."""


@dataclass(frozen=True)
class ServedTool:
    name: str
    description: str
    arguments: PortableSchema
    risk: Risk


@dataclass(frozen=True)
class Offer:
    tools: Sequence[ServedTool]
    prompts: Sequence[Prompt]
    has_resources: bool
    skipped: Sequence[str]
    """What could not be used, and why."""


class McpClient:
    def __init__(self, client: Client, name: str, repairs: Repairs, sign_in: SignIn | None) -> None:
        self._client, self._name, self._repairs, self._sign_in = client, name, repairs, sign_in

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    async def offer(self) -> Offer:
        client, skipped = self._client, self._repairs.skipped
        able = client.server_capabilities
        skipped.clear()
        pages = await _pages(client.list_tools) if able.tools is not None else []
        tools = await anyio.to_thread.run_sync(
            _offered, [tool for page in pages for tool in page.tools], skipped
        )
        prompts: list[Prompt] = []
        try:
            with anyio.fail_after(_PROMPTS_SECONDS):
                prompts = await self._prompts() if able.prompts is not None else []
        except (MCPError, AxlError, ValidationError, TimeoutError, OAuthError) as error:
            why = str(error).partition("\n")[0]
            skipped.append(f"the prompts: {why[:200] or 'it did not list them'}")
        return Offer(tools, prompts, able.resources is not None, tuple(skipped))

    async def _prompts(self) -> list[Prompt]:
        return [
            Prompt(
                self._name,
                prompt.name,
                prompt.description or prompt.title or "",
                tuple(each.name for each in prompt.arguments or ()),
                tuple(each.name for each in prompt.arguments or () if each.required),
            )
            for page in await _pages(self._client.list_prompts)
            for prompt in page.prompts
        ]

    async def call(self, name: str, arguments: Json) -> OutsideReply:
        """Call one of the server's tools. Cancelling it tells the server."""
        return await anyio.to_thread.run_sync(tool_reply, await self._client.call_tool(name, arguments))

    async def read_resource(self, uri: str) -> OutsideReply:
        contents = (await self._client.read_resource(uri)).contents
        blocks = [types.EmbeddedResource(type="resource", resource=each) for each in contents]
        text, images = await anyio.to_thread.run_sync(text_and_images, blocks)
        return OutsideReply(text or "(empty)", images=images)

    async def list_resources(self) -> OutsideReply:
        self._repairs.skipped.clear()
        plain, patterns = (
            await _pages(self._client.list_resources),
            await _pages(self._client.list_resource_templates),
        )
        found = [(each.uri, each) for page in plain for each in page.resources]
        templates = [(each.uri_template, each) for page in patterns for each in page.resource_templates]
        lines = [
            "  ".join(
                filter(None, (uri, each.name, each.mime_type, " ".join((each.description or "").split())))
            )
            for uri, each in (*found, *templates)
        ]
        lines += (f"[Left out {what}]" for what in self._repairs.skipped)
        return OutsideReply("\n".join(lines) or "It lists no resources.")

    async def prompt(self, name: str, arguments: dict[str, str]) -> OutsideReply:
        """Fetch a prompt as one message. Turns that it gives to the assistant are labelled."""
        messages = (await self._client.get_prompt(name, arguments)).messages
        labelled = any(each.role != "user" for each in messages)
        turns = ((f"[{each.role}]\n" if labelled else "") + block_text(each.content) for each in messages)
        return OutsideReply("\n\n".join(turns))

    async def attempt(self, request: Awaitable[OutsideReply]) -> OutsideReply:
        """Wait for a request, and make a result of a refusal. Raises `Disconnected` if the server goes."""
        try:
            return await request
        except (ConnectionClosedError, anyio.BrokenResourceError, anyio.ClosedResourceError) as error:
            raise Disconnected(str(error)) from error
        except OAuthError as error:
            assert self._sign_in
            return OutsideReply(
                f"The server refused the call: {await self._sign_in.refusal(error)}.", error=True
            )
        except MCPError as error:
            # Some servers say so with another status than the protocol's 404.
            said = re.search("session (terminated|not found)", error.message, re.IGNORECASE)
            if said or isinstance(error, SessionNotFoundError):
                raise Disconnected(error.message) from error
            # A server can refuse until a person has been to a page of its own.
            asked = map(table, listed(table(error.data).get("elicitations")))
            pages = "".join(
                f"\nAsk the user to open {each.get('url')} ({each.get('message')})" for each in asked
            )
            return OutsideReply(f"The server refused the call: {error.message}{pages}", error=True)
        except InputRequiredRoundsExceededError as error:
            return OutsideReply(f"The server still wanted input after {error.max_rounds} rounds.", error=True)
        except ValidationError:
            return OutsideReply("The server's answer is not a valid result.", error=True)


@asynccontextmanager
async def connect(
    entry: ServerEntry, env: Mapping[str, str], watch: ServerCallbacks, tokens: TokenFile
) -> AsyncGenerator[McpClient]:
    """Connect to a server. `env` is all that its program gets, or names the proxy for its URL."""
    sign_in = SignIn(entry, env, tokens) if entry.oauth else None
    try:
        async with _connect(entry, env, watch, sign_in) as client:
            yield client
    except Exception as error:
        if sign_in and isinstance(cause := first_cause(error), OAuthError):
            raise await sign_in.refusal(cause) from None
        raise


@asynccontextmanager
async def _connect(
    entry: ServerEntry, env: Mapping[str, str], watch: ServerCallbacks, sign_in: SignIn | None
) -> AsyncGenerator[McpClient]:
    for name in ("mcp", "client"):
        # The SDK logs what it cannot parse, and that can hold a server's secrets.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    auth, repairs = await sign_in.auth() if sign_in else None, Repairs()

    async def elicit(
        context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        interview = Interview(entry.name, params.message, await watch.asker())
        if isinstance(params, types.ElicitRequestURLParams):
            return types.ElicitResult(action=await interview.visit(params.url))
        try:
            action, answers = await interview.form(params.requested_schema)
        except ValueError as error:
            return types.ErrorData(code=types.INVALID_PARAMS, message=str(error))
        return types.ElicitResult(action=action, content=cast(Any, answers) if action == "accept" else None)

    async def notified(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            watch.changed()

    def client(mode: str) -> Client:
        return Client(
            _watched(
                _program(entry, env, watch)
                if entry.transport == "stdio"
                else _remote(entry, env, watch, auth),
                watch,
            ),
            mode=mode,
            cache=None,
            validate_tool_results=False,
            message_handler=notified,
            elicitation_callback=elicit,
            middleware=[repairs],
            client_info=types.Implementation(name="axl", version=_VERSION),
        )

    async with AsyncExitStack() as stack:
        try:
            # The handshake first: many servers die on, or never answer, the newer `server/discover`.
            opened = await stack.enter_async_context(client("legacy"))
        except Exception as error:
            cause = first_cause(error)
            if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
                raise
            opened = await stack.enter_async_context(client("auto"))
        able = opened.server_capabilities
        if any(each and each.list_changed for each in (able.tools, able.prompts)):
            (await stack.enter_async_context(background())).start_soon(_follow_changes, opened, watch)
        yield McpClient(opened, entry.name, repairs, sign_in)


async def _follow_changes(client: Client, watch: ServerCallbacks) -> None:
    """Listen for changes of its lists, which servers from protocol 2026-07-28 on tell only to listeners."""
    with suppress(ListenNotSupportedError, MCPError):
        while True:
            # A token that cannot be had just now must not end the connection, and the calls on it.
            with suppress(SubscriptionLost, OAuthError):
                async with client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                    # What changed while nobody listened is not told later.
                    watch.changed()
                    async for _ in changes:
                        watch.changed()
            await anyio.sleep(_LISTEN_AGAIN_SECONDS)


@dataclass
class _Incoming(ObjectReceiveStream[object]):
    """A server's messages. It reports their end, which the SDK does only when a call fails."""

    messages: Any
    closed: Callable[[], None]

    @property
    def last_context(self) -> Context | None:
        """By this the SDK ties a server's question to the call in whose HTTP response it came."""
        return getattr(self.messages, "last_context", None)

    async def receive(self) -> object:
        try:
            return await self.messages.receive()
        except anyio.EndOfStream:
            self.closed()
            raise

    async def aclose(self) -> None:
        await self.messages.aclose()


@asynccontextmanager
async def _watched(
    transport: AbstractAsyncContextManager[Any], watch: ServerCallbacks
) -> AsyncGenerator[Any]:
    async with transport as (incoming, outgoing):
        yield _Incoming(incoming, watch.closed), outgoing


@asynccontextmanager
async def _program(entry: ServerEntry, env: Mapping[str, str], watch: ServerCallbacks) -> AsyncGenerator[Any]:
    program = StdioServerParameters(command=entry.target, args=list(entry.args), env=dict(env), cwd=entry.cwd)
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)

    async def listen() -> None:
        while True:
            await anyio.wait_readable(ours)
            watch.complained(os.read(ours, 65_536))

    try:
        with open(theirs, "w") as errors:
            async with background() as tasks:
                tasks.start_soon(listen)
                async with stdio_client(program, errors) as streams:
                    yield streams
    finally:
        with suppress(BlockingIOError):
            watch.complained(os.read(ours, 65_536))
        os.close(ours)


@asynccontextmanager
async def _remote(
    entry: ServerEntry, env: Mapping[str, str], watch: ServerCallbacks, token: httpx2.Auth | None
) -> AsyncGenerator[Any]:
    options = await anyio.to_thread.run_sync(route_for(entry.target, env).options, httpx2.Proxy)

    async def answered(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and not token:
            watch.complained(b"\nHTTP %d. Check the credential in its `headers`." % response.status_code)

    def http(headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(entry.headers),
            auth=token,
            timeout=httpx2.Timeout(entry.startup_timeout, read=None),
            **options,
            trust_env=False,
            event_hooks={"response": [answered]},
        )

    if entry.transport == "sse":
        async with sse_client(
            entry.target, httpx_client_factory=http, max_sse_event_size=_EVENT_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            http() as client,
            streamable_http_client(
                entry.target, http_client=client, max_sse_event_size=_EVENT_BYTES
            ) as streams,
        ):
            yield streams


def _offered(tools: Sequence[types.Tool], skipped: list[str]) -> list[ServedTool]:
    found: dict[str, ServedTool] = {}
    for tool in tools:
        try:
            arguments = portable(tool.input_schema)
        except ValueError as error:
            skipped.append(f"the tool {tool.name[:80]}: {str(error)[:200]}")
        else:
            found[tool.name] = ServedTool(
                tool.name, tool.description or tool.title or "", arguments, _risk(tool)
            )
    return list(found.values())


def _risk(tool: types.Tool) -> Risk:
    hints = tool.annotations
    if hints and hints.read_only_hint:
        return "read"
    return "destructive" if hints and hints.destructive_hint else "write"


async def _pages(fetch: Callable[..., Awaitable[PageT]]) -> list[PageT]:
    """Fetch every page of a list. A server that lacks the method has none."""
    pages: list[PageT] = []
    cursors: list[str | None] = [None]
    while len(pages) < _PAGES:
        try:
            pages.append(page := await fetch(cursor=cursors[-1]))
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
            return pages
        if not page.next_cursor or page.next_cursor in cursors:
            return pages
        cursors.append(page.next_cursor)
    raise AxlError(f"one of its lists goes on past {_PAGES} pages")

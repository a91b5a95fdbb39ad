"""Every other provider, through LiteLLM's public API. Importing this module takes seconds.

LiteLLM sends its requests through a transport of Axl's. So they take the caller's proxy and certificates,
and an error is classed by what the server sent, not by what LiteLLM makes of it.
"""

import json
import logging
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import anyio
import anyio.to_thread
import httpx
from pydantic import JsonValue

from ...tools.routes import Route, route_for
from ..accounts import Endpoint, concealed
from ..errors import ProviderError, one_line
from ..port import ModelFailed, ModelMisconfigured
from ..providers import KNOWN, OLLAMA, OLLAMA_CONTEXT_TOKENS, VERTEX
from .chat import CHAT
from .encoder import Encoder
from .http import CONNECT_SECONDS, Events, causes, connection_error, events_in, head, route_error
from .wire import Json, Wire, WireRequest

# Without these, the import goes to the network and loads a `.env` from the current folder.
os.environ.update(
    LITELLM_OFFLINE_MODE="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",
)
litellm: Any = import_module("litellm")
litellm.suppress_debug_info = True
# Its guard against a looping model trips on a long table or a row of dashes.
litellm.REPEATED_STREAMING_CHUNK_LIMIT = 2000
# Its log quotes requests and errors, keys and all.
logging.getLogger("LiteLLM").disabled = True

# A provider's own reason to stop. LiteLLM reports a broken call, an error or an unknown one as a plain stop.
_OWN_STOP = re.compile(rb'"(?:finish_reason|finishReason|stopReason|done_reason)": ?"(\w+)"')
_TOKEN_HEADERS = ("authorization", "x-amz-security-token")


@dataclass
class _Exchange:
    """What the transport saw of one request."""

    endpoint: Endpoint
    failure: Exception | None = None
    tail: bytes = b""
    responses: list[httpx.Response] = field(default_factory=list[httpx.Response])


_exchange = ContextVar[_Exchange]("exchange")


class _WatchedStream(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, exchange: _Exchange, route: Route) -> None:
        self._response, self._exchange, self._route = response, exchange, route

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        try:
            async for chunk in self._response.aiter_bytes():
                exchange.tail = exchange.tail[-4096:] + chunk
                yield chunk
        except httpx.HTTPError as error:
            exchange.failure = connection_error(error, exchange.endpoint, self._route)
            raise

    async def aclose(self) -> None:
        await self._response.aclose()


class _CallersTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._pools: dict[Route, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = _exchange.get()
        route, exchange.failure = route_for(str(request.url), exchange.endpoint.env), None
        try:
            if route not in self._pools:
                self._pools[route] = await anyio.to_thread.run_sync(_pool, route)
            response = await self._pools[route].handle_async_request(request)
        except ModelFailed as error:
            exchange.failure = error
            raise
        except httpx.HTTPError as error:
            exchange.failure = connection_error(error, exchange.endpoint, route)
            raise
        exchange.responses.append(response)
        # The body is passed on decoded.
        dropped = ("content-encoding", "content-length")
        headers = {name: value for name, value in response.headers.items() if name not in dropped}
        if response.is_success:
            stream = _WatchedStream(response, exchange, route)
            return httpx.Response(response.status_code, headers=headers, stream=stream)
        # A cloud's library makes tokens that the endpoint does not know.
        sent = (request.headers.get(name, "").rpartition(" ")[2] for name in _TOKEN_HEADERS)
        body = concealed(await head(response.aiter_bytes()), sent)
        exchange.failure = ProviderError(response.status_code, body, headers)
        return httpx.Response(response.status_code, headers=headers, content=body)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


def _pool(route: Route) -> httpx.AsyncHTTPTransport:
    try:
        limits = httpx.Limits(max_connections=None)
        return httpx.AsyncHTTPTransport(**route.options(httpx.Proxy), limits=limits)
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise route_error(error) from None


class LiteLLMCarrier:
    def __init__(self) -> None:
        self._http = httpx.AsyncClient(transport=_CallersTransport(), trust_env=False, timeout=None)
        self._handler = litellm.AsyncHTTPHandler(client=self._http)
        litellm.aclient_session = self._http
        # Its clients for OpenAI's library each hold on to the session that they were made with.
        litellm.in_memory_llm_clients_cache.flush_cache()

    def calls_tools(self, endpoint: Endpoint) -> bool:
        """Where LiteLLM holds tools to be unsupported, it would leave them out without a word."""
        provider, _, name = endpoint.model.partition("/")
        if endpoint.provider in KNOWN:
            return True
        supported = litellm.get_supported_openai_params(model=name, custom_llm_provider=provider)
        return supported is None or "tools" in supported

    @asynccontextmanager
    async def stream(self, wire: Wire, ask: WireRequest, encoder: Encoder) -> AsyncGenerator[Events]:
        """As `Connections.stream`, for chat completions and for Claude's own API at a cloud."""
        # A copy, since LiteLLM edits schemas in place.
        body: Json = json.loads(encoder.encode(wire, ask)[1])
        options, exchange = body | self._options(wire, body, ask), _Exchange(ask.endpoint)
        _exchange.set(exchange)
        try:
            stream = await _guarded(self._open(wire, options), exchange)
            if wire is CHAT:
                events = self._chunks(stream, exchange)
            else:
                events = events_in(self._items(stream, exchange), ask.endpoint)
            async with aclosing(events):
                yield events
        finally:
            # An interrupted request would go on being billed.
            with anyio.move_on_after(2, shield=True):
                for response in exchange.responses:
                    await response.aclose()

    async def aclose(self) -> None:
        with anyio.move_on_after(1, shield=True):
            await self._http.aclose()
            await litellm.close_litellm_async_clients()

    async def _open(self, wire: Wire, options: Json) -> Any:
        """Start the request on Axl's transport, which providers take in one of two ways."""
        create = litellm.acompletion if wire is CHAT else litellm.anthropic.messages.acreate
        try:
            return await create(**options, client=self._handler)
        except Exception as error:
            # Those that LiteLLM reaches by OpenAI's library fail on this client before they send anything.
            # They take `aclient_session`. LiteLLM has no list of them.
            if not any(_is_wrong_client(each, self._handler) for each in causes(error)):
                raise
        return await create(**options)

    async def _items(self, stream: Any, exchange: _Exchange) -> AsyncIterator[Any]:
        items = aiter(stream)
        while (item := await _guarded(anext(items, None), exchange)) is not None:
            yield item

    async def _chunks(self, stream: Any, exchange: _Exchange) -> AsyncGenerator[Mapping[str, JsonValue]]:
        """LiteLLM's chunks, with the provider's own reason to stop. It makes one up where none came."""
        reason = None
        async for chunk in self._items(stream, exchange):
            event = chunk.model_dump(include={"choices"}, exclude_none=True, warnings=False)
            for choice in event.get("choices", ()):
                reason = choice.pop("finish_reason", None) or reason
            yield event
        if (own := _OWN_STOP.findall(exchange.tail)) and reason != "content_filter":
            reason = own[-1].decode()
        elif not (stream.received_finish_reason or stream.intermittent_finish_reason):
            reason = None
        # The usage in its last chunk may be an estimate.
        usage = (usage := stream.final_usage()) and usage.model_dump(exclude_none=True, warnings=False)
        yield {"choices": [{"finish_reason": reason}], "usage": usage}

    def _options(self, wire: Wire, body: Json, ask: WireRequest) -> Json:
        endpoint = ask.endpoint
        provider, ollama = endpoint.provider, endpoint.provider is OLLAMA
        options: Json = {
            **endpoint.cloud,
            "model": endpoint.model,
            "max_retries": 0,
            "drop_params": True,
            "timeout": httpx.Timeout(None, connect=CONNECT_SECONDS),
            "api_base": endpoint.base_url or (OLLAMA.url if ollama else None),
            # With no key at all, LiteLLM would look for one in the daemon's environment.
            "api_key": endpoint.key or (None if ollama or endpoint.cloud else "no-key"),
            "extra_headers": {**endpoint.provider.headers, **wire.headers(body), **endpoint.headers} or None,
        }
        if wire is CHAT and provider not in KNOWN and ask.request.tools:
            options["allowed_openai_params"] = ["tools"]
        if ollama:
            options["num_ctx"] = ask.context_tokens or OLLAMA_CONTEXT_TOKENS
            # LiteLLM asks the default Ollama server about any model that it does not list, blocking the loop.
            litellm.model_cost.setdefault(endpoint.model, {"litellm_provider": "ollama_chat", "mode": "chat"})
        return options


def _is_wrong_client(error: BaseException, client: object) -> bool:
    return (isinstance(error, AttributeError) and error.obj is client) or "client is not an instance" in str(
        error
    )


async def _guarded(pending: Awaitable[Any], exchange: _Exchange) -> Any:
    """Await a call into LiteLLM. Only what is raised here is classed as the provider's error."""
    try:
        return await pending
    except Exception as error:
        # Not chained: the cause may quote the key.
        raise exchange.failure or _unsent(error, exchange) from None


def _unsent(error: Exception, exchange: _Exchange) -> Exception:
    """Explain an error that the transport did not see: one inside a stream, or before any request."""
    endpoint, chain = exchange.endpoint, list(causes(error))
    text = re.split(r"Traceback \(|Original exception:", str(error))[0]
    text = re.sub(r"^(\s*(litellm\.)?\w*(Error|Exception)\s*[:-])+", "", text)
    said = one_line(endpoint.conceal(text))
    if exchange.responses:
        # An error in Ollama's stream has no status, and LiteLLM makes up a 400.
        status: object = None if endpoint.provider is OLLAMA else getattr(error, "status_code", None)
        return ProviderError(None, json.dumps({"message": text[:4000], "code": status}))
    if "LLM Provider NOT provided" in text:
        model = endpoint.model
        return ModelMisconfigured(
            f"Unknown provider in {model}. For a compatible server, write openai/{model}."
        )
    if any(type(each).__module__.startswith(("google.auth", "botocore")) for each in chain) or (
        endpoint.provider is VERTEX and "credentials" in text.lower()
    ):
        return ModelMisconfigured(f"Cannot sign in to {endpoint.provider.label}: {said}")
    if any(isinstance(each, httpx.HTTPStatusError) for each in chain):
        return ProviderError(getattr(error, "status_code", 500), text)
    if any(isinstance(each, httpx.TransportError) for each in chain):
        return connection_error(error, endpoint, Route())
    return ModelFailed(f"LiteLLM could not make the request for {endpoint.model}: {said}")

"""Streams of events from a server, by the caller's proxy and certificates."""

import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread
from pydantic import JsonValue

from ...tools.routes import Route, route_for
from ..accounts import Endpoint
from ..errors import BODY_BYTES, ProviderError, RetryableError, one_line
from ..port import ModelFailed, ModelMisconfigured
from .encoder import Encoder
from .wire import Wire, WireRequest

if TYPE_CHECKING:
    import httpx2

Events = AsyncIterator[Mapping[str, JsonValue] | None]
"""None is the `[DONE]` that ends a stream of chat completions."""

CONNECT_SECONDS = 10
# The last event of the Responses API repeats the whole reply.
_EVENT_BYTES = 32 * 2**20


class Connections:
    """The daemon's pools of connections to models: one for each proxy and set of certificates."""

    def __init__(self) -> None:
        self._clients: dict[Route, httpx2.AsyncClient] = {}
        self._opening = anyio.Lock()

    async def client(self, url: str, env: Mapping[str, str]) -> "httpx2.AsyncClient":
        route = route_for(url, env)
        if route not in self._clients:
            async with self._opening:
                if route not in self._clients:
                    self._clients[route] = await anyio.to_thread.run_sync(_client, route)
        return self._clients[route]

    @asynccontextmanager
    async def stream(self, wire: Wire, ask: WireRequest, encoder: Encoder) -> AsyncGenerator[Events]:
        """Send a request. Raises `ProviderError` unless the server accepts it. Leaving closes it."""
        endpoint, (body, content) = ask.endpoint, encoder.encode(wire, ask)
        url = endpoint.api_root + wire.path
        client = await self.client(url, endpoint.env)
        import httpx2

        headers = {"Content-Type": "application/json", "Accept": "text/event-stream", "User-Agent": "axl"}
        headers |= {**endpoint.provider.headers, **wire.headers(body), **endpoint.authorization}
        response = None
        try:
            request = client.build_request("POST", url, content=content, headers=headers)
            response = await client.send(request, stream=True)
            if not response.is_success:
                raise ProviderError(
                    response.status_code, await head(response.aiter_bytes()), response.headers
                )
            async with aclosing(events_in(response.aiter_bytes(), endpoint)) as events:
                yield events
        except httpx2.InvalidURL:
            raise ModelMisconfigured(
                f"{endpoint.server} is not a server's address. Check base_url."
            ) from None
        except (httpx2.HTTPError, ssl.SSLError) as error:
            raise connection_error(error, endpoint, route_for(url, endpoint.env)) from None
        finally:
            if response:
                with anyio.move_on_after(2, shield=True):
                    await response.aclose()

    async def aclose(self) -> None:
        with anyio.move_on_after(1, shield=True):
            for client in self._clients.values():
                await client.aclose()


def _client(route: Route) -> "httpx2.AsyncClient":
    """Blocks: it imports the library, and may read certificates."""
    # OpenSSL takes about as long over the certificates as the import does, and can use another core.
    with ThreadPoolExecutor(1) as beside:
        # They are cached, and `options` below raises whatever went wrong here.
        beside.submit(route.certificates)
        import httpx2
    try:
        return httpx2.AsyncClient(
            **route.options(httpx2.Proxy),
            trust_env=False,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30),
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise route_error(error) from None


def route_error(error: Exception) -> ModelMisconfigured:
    """Explain why no client could be made for a route."""
    if isinstance(error, OSError):
        return ModelMisconfigured(
            "Cannot read the certificates that SSL_CERT_FILE or REQUESTS_CA_BUNDLE names: "
            f"{one_line(error.strerror or '')} Name a PEM file by its full path."
        )
    # The error may quote the proxy's password.
    return ModelMisconfigured(
        "HTTPS_PROXY is not the address of an HTTP proxy, or else HTTP_PROXY or ALL_PROXY is not. "
        "Write it like http://proxy:3128."
    )


def connection_error(error: BaseException, endpoint: Endpoint, route: Route) -> ModelFailed:
    """Explain an error of the network, from either of the HTTP libraries."""
    chain = list(causes(error))
    said = one_line(
        endpoint.conceal(next((str(each) for each in chain if str(each)), "the connection closed"))
    )
    if refused := next((each for each in chain if isinstance(each, ssl.SSLCertVerificationError)), None):
        return ModelMisconfigured(
            f"The certificate of {endpoint.server} is not trusted: {one_line(refused.verify_message)} "
            "If your organisation signs it, name its CA's certificate in SSL_CERT_FILE."
        )
    kinds = {type(each).__name__ for each in chain}
    if not kinds & {"ConnectError", "ConnectTimeout", "ProxyError"}:
        return RetryableError("cut", f"The answer from {endpoint.model} broke off: {said}")
    if route.proxy:
        way = f"through the proxy {route.proxy.rpartition('@')[2]}: {said} Check HTTPS_PROXY and NO_PROXY."
    else:
        way = f"({said.rstrip('.')}). Check base_url and the server, or set HTTPS_PROXY."
    return RetryableError("unreachable", f"Cannot reach {endpoint.server} {way}")


def malformed(endpoint: Endpoint) -> RetryableError:
    return RetryableError("cut", f"The answer from {endpoint.model} holds a malformed event.")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(12):
        if error is None:
            return
        yield error
        error = getattr(error, "original_exception", None) or error.__cause__ or error.__context__


async def head(chunks: AsyncIterator[bytes]) -> str:
    """The start of a body, however long it is."""
    data = b""
    async for chunk in chunks:
        if len(data := data + chunk) >= BODY_BYTES:
            break
    return data.decode(errors="replace")


async def events_in(
    chunks: AsyncIterator[bytes], endpoint: Endpoint
) -> AsyncGenerator[Mapping[str, JsonValue] | None]:
    """Parse server-sent events, whatever content type they came under: servers often give a wrong one."""
    import httpx2

    start, any_event = bytearray(), False

    async def watched() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            start.extend(chunk[: max(0, BODY_BYTES - len(start))])
            yield chunk

    headers, request = {"Content-Type": "text/event-stream"}, httpx2.Request("POST", "/")
    response = httpx2.Response(200, headers=headers, content=watched(), request=request)
    async for event in httpx2.EventSource(response, _EVENT_BYTES):
        any_event = True
        if event.data.strip() == "[DONE]":
            yield None
        elif event.data.strip():
            try:
                value: JsonValue = json.loads(event.data)
            except (ValueError, RecursionError):
                value = None
            if event.event == "error":
                raise ProviderError(None, event.data)
            if not isinstance(value, dict):
                raise malformed(endpoint)
            yield value
    text = start.decode(errors="replace").strip()
    if not any_event and text.startswith("{") and '"error"' in text:
        raise ProviderError(None, text)
    if not any_event and text.startswith(("{", "<")):
        raise ModelMisconfigured(
            f"{endpoint.server} answered with no stream of events: {one_line(endpoint.conceal(text))} "
            "Check base_url and wire."
        )

"""An HTTP proxy for one connection at a time. It tunnels TLS unread, and reaches only what is permitted."""

import base64
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import anyio
import anyio.to_thread
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from ....protocol.errors import AxlError, InvalidRequest, NotAllowed
from ....protocol.hosts import Host
from ....protocol.tasks import background
from ..routes import proxy_for, route_for
from .permit import Permit, Unreachable

CLOSED = (OSError, anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, h11.ProtocolError)
"""How a connection ends when its other side goes away, or does not speak HTTP."""

_CONNECT_SECONDS = 15
_CHUNK_BYTES = 256 * 1024
_FOR_THE_PROXY = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"host")
_Headers = list[tuple[bytes, bytes]]
Report = Callable[[str], None]
"""Takes the sentence that says why a connection was not made."""


class _Peer:
    """One side of an HTTP exchange."""

    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream, self.http = stream, h11.Connection(role, max_incomplete_event_size=256 * 1024)

    async def receive(self) -> h11.Event:
        while not isinstance(event := self.http.next_event(), h11.Event):
            try:
                self.http.receive_data(await self.stream.receive(_CHUNK_BYTES))
            except anyio.EndOfStream:
                self.http.receive_data(b"")
        if isinstance(event, h11.ConnectionClosed):
            raise anyio.EndOfStream
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send(data)


async def serve(stream: ByteStream, permit: Permit, report: Report) -> None:
    """Answer one client of the proxy: with a tunnel, one forwarded request, or the reason for neither."""
    client = _Peer(stream, h11.SERVER)
    request = await client.receive()
    assert isinstance(request, h11.Request)
    try:
        await (_tunnel if request.method == b"CONNECT" else _forward)(client, request, permit)
    except AxlError as error:
        await _turn_away(stream, error, report)


async def relay(stream: ByteStream, host: Host, permit: Permit, report: Report) -> None:
    """Join a connection to a port of the person's loopback, whatever protocol it speaks."""
    try:
        server = await _dial(await permit.addresses(host, proxied=False), host)
    except AxlError as error:
        await _turn_away(stream, error, report)
    else:
        async with server:
            await splice(stream, server)


async def splice(first: ByteStream, second: ByteStream) -> None:
    """Copy bytes both ways, until both have ended."""

    async def copy(source: ByteStream, target: ByteStream) -> None:
        with suppress(anyio.EndOfStream):
            while True:
                await target.send(await source.receive(_CHUNK_BYTES))
        # TLS cannot close one direction alone.
        await (target.aclose() if isinstance(target, TLSStream) else target.send_eof())

    async with anyio.create_task_group() as copying:
        copying.start_soon(copy, first, second)
        await copy(second, first)


async def _tunnel(client: _Peer, request: h11.Request, permit: Permit) -> None:
    host = _host(request.target.decode(), 443)
    server, upstream = await _connect(host, "https", permit)
    async with server:
        early = b""
        if upstream is not None:
            early = await _tunnel_through(_Peer(server, h11.CLIENT), host, upstream)
        await client.stream.send(b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
        if sent_ahead := client.http.trailing_data[0]:
            await server.send(sent_ahead)
        await splice(client.stream, server)


async def _tunnel_through(proxy: _Peer, host: Host, login: _Headers) -> bytes:
    """Have the user's own proxy open a tunnel. Returns what has already come through it."""
    target = str(host).encode()
    try:
        await proxy.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *login]))
        await proxy.send(h11.EndOfMessage())
        answer = await proxy.receive()
    except CLOSED as error:
        raise Unreachable(f"The proxy that HTTPS_PROXY names gave no answer for {host}.") from error
    assert isinstance(answer, h11.Response | h11.InformationalResponse)
    if not 200 <= answer.status_code < 300:
        raise Unreachable(f"The proxy that HTTPS_PROXY names answered {answer.status_code} for {host}.")
    return proxy.http.trailing_data[0]


async def _forward(client: _Peer, request: h11.Request, permit: Permit) -> None:
    """Pass on one plain request. Both connections then close, so that no second one goes unjudged."""
    scheme, _, rest = request.target.decode().partition("://")
    if scheme.lower() != "http":
        raise InvalidRequest("The sandbox's proxy takes http:// addresses, and CONNECT for all others.")
    named, _, path = rest.partition("/")
    host = _host(named.rpartition("@")[2], 80)
    name = str(Host(host.name) if host.port == 80 else host)
    stream, upstream = await _connect(host, "http", permit)
    target = f"/{path}" if upstream is None else f"http://{name}/{path}"
    headers = [(b"Host", name.encode()), *_passed_on(request.headers.raw_items()), *(upstream or ())]
    server = _Peer(stream, h11.CLIENT)

    async def upload() -> None:
        # A server may answer, and close, before it has read the body.
        with suppress(*CLOSED):
            while client.http.their_state is h11.SEND_BODY:
                await server.send(await client.receive())

    async with stream, background() as tasks:
        await server.send(h11.Request(method=request.method, target=target, headers=headers))
        tasks.start_soon(upload)
        while server.http.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = await server.receive()
            if isinstance(event, h11.Response):
                kept = _passed_on(event.headers.raw_items())
                event = h11.Response(status_code=event.status_code, reason=event.reason, headers=kept)
            await client.send(event)


def _passed_on(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    return [*(each for each in headers if each[0].lower() not in _FOR_THE_PROXY), (b"Connection", b"close")]


def _host(text: str, port: int) -> Host:
    with suppress(ValueError):
        if "*" not in text:
            host = Host.parse(text)
            return Host(host.name, host.port or port)
    raise InvalidRequest(f"{text[:100]!r} is not a host.")


async def _connect(host: Host, scheme: str, permit: Permit) -> tuple[ByteStream, _Headers | None]:
    """Connect to a host, or to the user's own proxy for it. For that proxy, also return its login."""
    variables = permit.env.variables
    upstream = proxy_for(f"{scheme}://{host}", variables)
    addresses = await permit.addresses(host, proxied=upstream is not None)
    if upstream is None:
        return await _dial(addresses, host), None
    variable = f"{scheme.upper()}_PROXY"
    try:
        parts = urlsplit(upstream)
        proxy = Host(parts.hostname or "", parts.port or {"http": 80, "https": 443}[parts.scheme])
    except (ValueError, KeyError):
        parts = proxy = None
    if not (parts and proxy and parts.scheme in ("http", "https")):
        raise Unreachable(f"{variable} is not the address of an HTTP proxy, such as http://proxy:3128.")
    stream = await _dial([proxy.name], proxy, f"the proxy that {variable} names, ")
    if parts.scheme == "https":
        try:
            context = await anyio.to_thread.run_sync(route_for(upstream, variables).certificates)
            stream = await TLSStream.wrap(
                stream, hostname=proxy.name, ssl_context=context, standard_compatible=False
            )
        except CLOSED as error:
            await stream.aclose()
            raise Unreachable(f"TLS to the proxy that {variable} names failed: {error}") from error
    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
    return stream, [(b"Proxy-Authorization", b"Basic " + login)] if parts.username else []


async def _dial(addresses: Sequence[str], host: Host, what: str = "") -> ByteStream:
    """Connect to the first of a host's addresses that answers."""
    assert host.port
    why = "it did not answer"
    for address in addresses[:4]:
        try:
            with anyio.move_on_after(_CONNECT_SECONDS):
                return await anyio.connect_tcp(address, host.port)
        except OSError as error:
            refused = isinstance(error.__cause__, ConnectionRefusedError)
            why = "it refused the connection" if refused else str(error.__cause__ or error)
    raise Unreachable(f"Cannot connect to {what}{host}: {why}.")


async def _turn_away(stream: ByteStream, error: AxlError, report: Report) -> None:
    """Answer with an error. Package managers give up at a 403, where they would retry a dead network."""
    report(str(error))
    status = "403 Blocked by the sandbox" if isinstance(error, NotAllowed) else "502 Bad Gateway"
    body = f"{error}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    await stream.send(f"{head}Connection: close\r\n\r\n".encode() + body)
    await stream.send_eof()
    # Closing with input unread would reset the connection, and could cost the client the answer.
    with anyio.move_on_after(1):
        async for _ in stream:
            pass

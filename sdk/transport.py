"""Transports carry frames, and know nothing of what is in them."""

from collections.abc import Awaitable, Callable
from ssl import SSLContext
from typing import Protocol

import anyio

from ..protocol.errors import Disconnected
from ..protocol.home import Home
from ..protocol.lines import unix_lines
from ..protocol.wire import FRAME_BYTES


class Transport(Protocol):
    """`send` and `receive` raise `Disconnected` once the link is lost. Several tasks may `send` at once."""

    async def send(self, frame: bytes) -> None: ...
    async def receive(self) -> bytes: ...
    async def aclose(self) -> None: ...


TransportFactory = Callable[[], Awaitable[Transport]]
"""Opens a link, at first and for each reconnection. Raises `Disconnected` if nobody answers."""


def unix_socket(home: Home) -> TransportFactory:
    async def open_link() -> Transport:
        home.prepare()
        try:
            return await unix_lines(await anyio.connect_unix(home.socket), FRAME_BYTES)
        except OSError as error:
            raise Disconnected(
                f"No daemon is running for {home.path}. `axl daemon start` starts one."
            ) from error

    return open_link


def websocket(url: str, token: str, *, ssl: SSLContext | None = None) -> TransportFactory:
    """`url` ends in `/wire`. A refused token raises `Unauthorized`, and is not tried again."""

    async def open_link() -> Transport:
        from .websocket_link import open_websocket

        return await open_websocket(url, token, ssl)

    return open_link

"""Transports carry frames, and know nothing of what is in them."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import anyio
from anyio.abc import SocketAttribute, SocketStream

from ..protocol.errors import Disconnected
from ..protocol.home import Home
from ..protocol.lines import Lines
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
            async with await anyio.connect_unix(home.socket) as dialled:
                # On asyncio, anyio's Unix stream logs an `InvalidStateError` if data arrives as it closes.
                copy = dialled.extra(SocketAttribute.raw_socket).dup()
            return Lines(await SocketStream.from_socket(copy), FRAME_BYTES)
        except OSError as error:
            raise Disconnected(
                f"No daemon is running for {home.path}. `axl daemon start` starts one."
            ) from error

    return open_link

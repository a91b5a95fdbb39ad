"""Opening a client. It connects to a daemon and never launches one."""

import os
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import asynccontextmanager

from ..protocol.home import Home
from ..protocol.tasks import background
from ..protocol.wire import Caller, Hello
from .client import Client
from .connection import Connection
from .transport import TransportFactory, unix_socket


@asynccontextmanager
async def connect(
    transport: TransportFactory | None = None,
    *,
    caller: Caller | None = None,
    name: str = "sdk",
    capabilities: Iterable[str] | None = None,
    heartbeat_seconds: float = 10,
    reconnect_seconds: float = 30,
    reword: Callable[[str], str] | None = None,
) -> AsyncGenerator[Client]:
    """By default: this process's folder and environment, and the daemon of its `AXL_HOME`.

    `reword` gets each of Axl's own sentences, to fit the commands that they advise to another machine.
    """
    caller = caller or Caller(cwd=os.getcwd(), env=dict(os.environ))
    hello = Hello(
        client=name,
        client_id=uuid.uuid4().hex,
        caller=caller,
        capabilities=None if capabilities is None else tuple(capabilities),
    )
    factory = transport or unix_socket(Home.locate(caller.env))
    async with background() as tasks:
        connection = Connection(
            factory, hello, tasks, heartbeat=heartbeat_seconds, patience=reconnect_seconds, reword=reword
        )
        await connection.open()
        try:
            yield Client(connection)
        finally:
            await connection.aclose()

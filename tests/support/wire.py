"""The web gateway's app, served in the test's own event loop."""

import socket
from contextlib import asynccontextmanager

import anyio
import uvicorn

from axl import sdk
from axl.clients.remote.tokens import Tokens
from axl.clients.web.app import build_app
from axl.clients.web.gateway import Gateway


@asynccontextmanager
async def websocket(axl, scope="admin"):
    """A transport factory with a token of its own."""
    # Not a copy of the environment, since a test chooses its model later.
    caller = sdk.Caller.model_construct(cwd=str(axl.project), env=axl.env)
    gateway = Gateway(axl.home, Tokens(axl.home), sdk.unix_socket(axl.home), caller, sdk.Options())
    token, secret = gateway.tokens.create(scope)
    server = uvicorn.Server(uvicorn.Config(build_app(gateway), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}/wire"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            try:
                yield sdk.websocket(url, secret)
            finally:
                server.should_exit = True
    gateway.tokens.revoke(token.id)

"""The gateway's routes."""

from functools import partial

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...protocol.errors import AxlError, Unauthorized
from ..remote.route import wire_route
from .gateway import Gateway
from .guard import Guard
from .live import Pages
from .logins import log_in
from .transfers import download, upload


def build_app(gateway: Gateway) -> Starlette:
    pages = Pages(gateway)
    routes: list[BaseRoute] = [
        WebSocketRoute("/live", pages.serve),
        Route("/upload", partial(upload, gateway, pages), methods=["POST"]),
        Route("/download", partial(download, pages), methods=["POST"]),
        Route("/login", partial(log_in, gateway), methods=["POST"]),
        wire_route(gateway.tokens, gateway.transport, gateway.caller),
    ]
    return Starlette(
        routes=[*routes, Mount("/", _Assets(packages=[(__package__ or "", "static")], html=True))],
        middleware=[Middleware(Guard, gateway.public)],
        exception_handlers={AxlError: _refuse, ClientDisconnect: _refuse},
    )


class _Assets(StaticFiles):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await super().__call__(scope, receive, send)
        else:
            await WebSocketClose()(scope, receive, send)


async def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 401 if isinstance(error, Unauthorized) else 400)

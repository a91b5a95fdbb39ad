"""The async SDK. `connect` gives a `Client`; its subscriptions keep a `Projection` current."""

from ..protocol.errors import AxlError
from ..protocol.home import Home
from ..protocol.requests import Options
from ..protocol.spec import Budget, ChildRequest
from ..protocol.wire import Caller
from .client import Client, connect
from .cursors import CursorStore, FileCursors, MemoryCursors
from .host import HostControl
from .projection import CallEntry, Entry, Projection, SessionView, Span
from .subscription import Subscription
from .transport import Transport, TransportFactory, child_process, unix_socket, websocket

__all__ = [
    "AxlError",
    "Budget",
    "CallEntry",
    "Caller",
    "ChildRequest",
    "Client",
    "CursorStore",
    "Entry",
    "FileCursors",
    "Home",
    "HostControl",
    "MemoryCursors",
    "Options",
    "Projection",
    "SessionView",
    "Span",
    "Subscription",
    "Transport",
    "TransportFactory",
    "child_process",
    "connect",
    "unix_socket",
    "websocket",
]

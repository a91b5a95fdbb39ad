"""Host control: one request and one reply on a connection of their own, versioned apart from the wire.

So a newer command can still inspect and stop an older daemon. Gateways never forward these.
"""

from typing import Literal

from .base import Frozen

HOST_VERSION = 1


class HostRequest(Frozen):
    type: Literal["host"] = "host"
    host_version: int = HOST_VERSION
    action: Literal["status", "shutdown", "force"]
    instance: str | None = None
    """The daemon that `shutdown` or `force` is meant for."""
    generation: str | None = None
    """The preview that the person agreed to."""
    interrupt: bool = False
    confirmed: bool = False
    """Stop although other clients are attached."""
    client_id: str | None = None
    """The asker's own session connection, which does not count as another client."""


class Work(Frozen):
    session: str
    title: str
    live_sessions: int


class HostStatus(Frozen):
    """The daemon's state, and the preview of what a shutdown would affect."""

    type: Literal["host_status"] = "host_status"
    running: bool = True
    pid: int
    instance: str
    wire_version: int
    busy: bool
    clients: int
    work: tuple[Work, ...] = ()
    generation: str
    """Changes whenever the set of working trees or of attached clients does."""
    phase: Literal["serving", "stopping", "failed", "stopped"] = "serving"
    error: str | None = None

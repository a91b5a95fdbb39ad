"""The line with which `axl rpc` opens its output. What comes before it is a login shell's noise."""

from typing import Literal

from pydantic import ValidationError

from .base import Frozen, OsString
from .errors import BadConfiguration, VersionMismatch
from .wire import WIRE_VERSION

READY_MARK = b'{"type":"axl_ready"'


class Ready(Frozen):
    type: Literal["axl_ready"] = "axl_ready"
    wire_version: int = WIRE_VERSION
    cwd: OsString = ""
    """The absolute folder in which new sessions work."""
    home: OsString = ""
    """What `~` means there."""
    error: str | None = None
    """Why the gateway cannot serve. It then ends."""


def read_ready(line: bytes, peer: str) -> Ready:
    try:
        ready = Ready.model_validate_json(line)
    except ValidationError:
        ready = None
    if ready is None or ready.wire_version != WIRE_VERSION:
        raise VersionMismatch(
            f"Axl on {peer} does not speak wire version {WIRE_VERSION}. Install one version on both sides."
        )
    if ready.error:
        raise BadConfiguration(f"On {peer}: {ready.error}")
    return ready

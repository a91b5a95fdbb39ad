"""Scopes: the capabilities that a gateway asks the daemon for, on behalf of a token's holder."""

from typing import Literal

from .requests import CAPABILITIES

Scope = Literal["read", "control", "admin"]

_WATCHING = frozenset({"sessions", "tree", "subscribe", "approvals", "diff", "search", "usage", "download"})
_WORKING = frozenset(
    {"create", "send", "withdraw", "spawn", "interrupt", "dispose", "resume", "set_model", "compact"}
    | {"approve", "deny", "answer", "merge", "undo", "shell", "files", "call_tool"}
    | {"models", "tools", "library", "fork", "export", "upload"}
)


def capabilities_of(scope: Scope) -> frozenset[str]:
    """What is listed in neither set is `admin`'s alone, so a new capability widens no token by accident."""
    match scope:
        case "read":
            return CAPABILITIES & _WATCHING
        case "control":
            return CAPABILITIES & (_WATCHING | _WORKING)
        case "admin":
            return CAPABILITIES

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
    """The rest is `admin`'s alone: set-up, what deletes or imports, and whatever nobody has classified."""
    match scope:
        case "read":
            return CAPABILITIES & _WATCHING
        case "control":
            return CAPABILITIES & (_WATCHING | _WORKING)
        case "admin":
            return CAPABILITIES

"""Tests of delegation: a private daemon, scripted or recorded models, and assertions on the tree.

pytest loads `plugin` in every project where Axl is installed, so the rest is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .agent import Agent, Call
    from .daemon import PrivateDaemon
    from .kit import Kit
    from .replies import Reply, answer, call, calls, spawn

__all__ = ["Agent", "Call", "Kit", "PrivateDaemon", "Reply", "answer", "call", "calls", "spawn"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"Agent": "agent", "Call": "agent", "Kit": "kit", "PrivateDaemon": "daemon"}.get(name, "replies")
    return getattr(importlib.import_module(f".{module}", __name__), name)

"""Who may read an artifact. The answer comes from memory, before any backend is reached."""

from dataclasses import dataclass
from typing import Protocol

from ..trees.tree import Tree


class Authorizer(Protocol):
    def may_read(self, sha256: str) -> bool: ...


class TrustedLocal:
    """The daemon's own work, on hashes that it took from its own logs."""

    def may_read(self, sha256: str) -> bool:
        return True


@dataclass(frozen=True)
class OwnTree:
    """What an event of this tree refers to. So a fork or an import needs no grant of its own."""

    tree: Tree

    def may_read(self, sha256: str) -> bool:
        return any(sha256 in session.state.artifacts for session in self.tree.sessions.values())

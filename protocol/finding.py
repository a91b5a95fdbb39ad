"""What `search`, `usage` and `delete` answer with. These are also the shapes that `--json` prints."""

from datetime import datetime
from typing import Literal

from .base import Frozen, OsString

Kind = Literal["prompt", "reply", "reasoning", "call", "output", "note"]
Grouping = Literal["day", "model", "project"]


class Hit(Frozen):
    session: str
    name: str
    root: str
    title: str
    cwd: OsString
    """With `title`, the root's."""
    event: str
    at: datetime
    kind: Kind
    snippet: str
    matches: tuple[tuple[int, int], ...]
    """Where each term starts and ends in `snippet`, in characters."""


class Hits(Frozen):
    hits: tuple[Hit, ...]
    """The latest first."""
    more: bool = False
    """There are older ones beyond the limit."""


class Spend(Frozen):
    day: str | None = None
    model: str | None = None
    project: OsString | None = None
    requests: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_usd: float | None
    """None where any price is unknown."""
    known_cost_usd: float
    unpriced_requests: int


class Spending(Frozen):
    rows: tuple[Spend, ...]
    total: Spend


class Unmerged(Frozen):
    session: str
    name: str
    diffstat: str


class Deleted(Frozen):
    applied: bool
    session: str
    title: str
    sessions: tuple[str, ...]
    unmerged: tuple[Unmerged, ...]
    """Work in children's worktrees that goes with the tree."""

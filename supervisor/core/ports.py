"""What the core needs of the features around it: a `Worker`, a `Workspace` and a `Schedule`.

`daemon.py` puts their implementations into `Services`. `Schedule` is in `schedule.py`, with its live form.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ...agents.models.port import ModelReply, Models
from ...agents.tools.kit import Toolkit, Toolkits
from ...agents.tools.sandbox.view import WorktreeView
from ...agents.tools.tool import ToolContext
from ...protocol.content import ToolCall, ToolResult
from ...protocol.errors import Conflict, InvalidRequest
from ...protocol.events import ChildMerged
from ...protocol.home import Home
from ...protocol.reports import Context, Diff, Merged
from ...protocol.spec import Authority, Budget, ChildRequest, Orders, Role, SessionSpec
from ..config.terms import Terms

if TYPE_CHECKING:
    from ..storage.artifacts import Artifacts
    from .endings import Ending
    from .opening import Opening
    from .schedule import Schedule
    from .session import Session
    from .tree import Tree


class Worker(Protocol):
    """Does the work of one run. The run keeps the waiting, the checks, the merge and the one result."""

    async def work(self) -> None:
        """Work until the log holds an answer, or a last reply that is none. `RunEnded` fails the run.

        It takes its mail with `run.hand_over`, and goes on from whatever state the log is in.
        """

    def no_answer(self) -> "Ending":
        """Say how the run ends, now that the last reply is no answer."""
        ...

    async def rest(self) -> None:
        """Stop anything of its own that could still change files. `work` may be called again."""


class WorkerKind(Protocol):
    """One kind of `Worker`. A session gets the first kind in `Services.workers` that takes its spec."""

    def takes(self, spec: SessionSpec) -> bool:
        """Whether a session with this spec is of this kind."""
        ...

    def orders_for(self, request: ChildRequest) -> Orders | None:
        """Return orders for a coordinator of this kind, if one should stand in for the child asked for."""

    async def accept(
        self, tree: "Tree", spec: SessionSpec, orders: Orders | None, opening: "Opening"
    ) -> None:
        """Raise unless the session, which may be new, can act on these orders. None: on a person's words."""
        if orders:
            raise InvalidRequest(f"{spec.name} does not direct {orders.worker[:40]}, and takes no orders.")

    def admit(
        self, role: Role | None, authority: Authority, terms: Terms, budgets: Iterable[Budget | None]
    ) -> None:
        """Raise `NotAllowed` if a new child could not be held to its limits, or to the budgets above it."""

    def open(self, tree: "Tree", session: "Session") -> AbstractAsyncContextManager[Worker]:
        """Provide the worker of one run. Whatever it started ends with the block."""
        ...

    def require_model(self, session: "Session") -> None:
        """Raise `Conflict` unless a person can choose the session's model and compact its context."""

    async def compact(self, tree: "Tree", session: "Session", focus: str | None) -> None:
        """Compact the context of a session that is at rest. `focus`: what a person asks of the summary."""

    async def context(self, tree: "Tree", session: "Session") -> Context:
        """Report what fills the session's window."""
        raise Conflict(f"{session.spec.name} has no model of Axl's, so Axl does not see its context.")


class WorkspacePaths(NamedTuple):
    """Where a session's tools work."""

    writable: Path
    readable: tuple[Path, ...] = ()
    """What else of Axl's own folders they may read."""
    view: WorktreeView | None = None
    """How they see those, if not as they lie on disk."""


@dataclass(frozen=True)
class Changed:
    """What a session has changed in files of its own, and not merged."""

    paths: tuple[str, ...] = ()
    diffstat: str = ""
    existing: tuple[str, ...] = ()
    """Those of `paths` that were there before."""


@dataclass(frozen=True)
class FailedCheck:
    """A check that kept work from being merged: the child's own, or one that the merge would turn red."""

    command: str
    result: ToolResult
    why: str | None = None
    """What to tell the child. None if its own check failed on its own files."""


@dataclass(frozen=True)
class Conflicted:
    """Files in which a child's work conflicts with its parent's."""

    files: tuple[str, ...]
    fresh: bool = False
    """The child had resolved all earlier conflicts."""


class OwnWork(Protocol):
    """What a child has done in files of its own. It never decides to merge: its caller does."""

    async def diff(self, *, exact: bool = False) -> Diff:
        """Return the patch of what is not merged. `exact`: for `git apply`."""
        ...

    async def texts(self, wanted: Callable[[str], bool]) -> dict[str, tuple[str | None, str | None]]:
        """Read the `wanted` files of that work, each as it was and as it is. None: there is no such file."""
        ...

    async def last_merge(self) -> str:
        """Return the patch of the latest merge, if there was one."""
        ...

    async def merge(self) -> ChildMerged | Conflicted | FailedCheck | None:
        """Merge the work of a session that has answered, if its checks allow. None: it has more to do."""
        ...

    async def merge_nothing(self) -> str:
        """Tell the parent of a run with no work. Returns the diffstat of a merge from before a crash."""
        ...

    async def explain(self, conflict: Conflicted) -> str:
        """Return the message that sends a conflict back to the child."""
        ...

    async def merge_for(self, actor: "Session") -> str:
        """Merge a stopped child's work, if the checks allow, and return what to tell `actor`, who asked.

        That is its parent, or the model above the coordinators between them.
        """
        ...

    async def merge_for_person(self, env: Mapping[str, str]) -> Merged:
        """Merge a stopped child's work with no check."""
        ...


class Workspace(Protocol):
    """The files that one session works in."""

    private: bool
    """The files are the session's own, and its changes reach its parent only by a merge."""

    def paths(self) -> WorkspacePaths:
        """Look up where the tools work now."""
        ...

    def describe(self, sections: Sequence[str]) -> tuple[str, list[str]]:
        """Return the folder's name and the prompt's sections as the agent should see them, with any more."""
        ...

    async def prepare(self) -> None:
        """Make the files ready for a run."""

    async def before_step(self) -> None:
        """Put in the agent's inbox whatever has happened to its workspace since its last step."""

    async def after_side_task(self) -> None:
        """Give up whatever only a person's command needed."""

    def open_tools(self, context: ToolContext) -> Toolkit:
        """Open tools that run in these files."""
        ...

    def recording(self, author: "Session", paths: Sequence[Path]) -> AbstractAsyncContextManager[None]:
        """Record what the block changes, in `paths` or with none anywhere, even if it is interrupted."""
        ...

    def note_passed(self, checks: Iterable[str]) -> None:
        """Remember that these pass here, so that no merge turns them red."""

    async def changed(self) -> Changed:
        """Look at the work that is not merged."""
        ...

    def known_changed(self) -> tuple[str, ...]:
        """Name the files of that work as far as finished calls show them, without reading the disk."""
        ...

    def own_work(self) -> OwnWork:
        """Return that work, to read or merge. Raises `InvalidRequest` unless the files are `private`."""
        ...

    @property
    def unsettled(self) -> bool:
        """Whether the parent has an unread result of this session, and no word yet of its work."""
        ...

    async def settle(self) -> None:
        """Tell the parent what became of that work."""

    async def release(self) -> None:
        """Free the disk space of a session that is not at work. Nothing of its work is lost."""


class WorkspaceKind(Protocol):
    """One kind of `Workspace`. Each in `Services.workspaces` passes over the sessions that are not its."""

    async def create(
        self, tree: "Tree", parent: "Session", spec: SessionSpec, request: ChildRequest, terms: Terms
    ) -> SessionSpec:
        """Make what a new child needs, and return its spec with that in it. `spec.cwd` is the parent's."""
        return spec

    def abandon(self, identity: str, request: ChildRequest) -> None:
        """Remove, with no wait, what `create` made or began for a child that was refused after all."""

    def open(self, tree: "Tree", session: "Session") -> Workspace | None:
        """Return the session's workspace, or None if that is of another kind. It reads no disk."""


class Tracer(Protocol):
    """Watches one tree's calls and requests, and changes nothing."""

    def begin_call(self, session: "Session", call: ToolCall, *, known: bool = True) -> None:
        """Note that a call begins. `known`: its name is a tool's."""

    async def request(
        self, session: "Session", purpose: str, ask: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply:
        """Make a request by calling `ask`, and note how it went."""
        ...

    async def flush(self) -> None:
        """Send what is still waiting."""


def _now() -> datetime:
    """Read the wall clock."""
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class Services:
    """What all the trees of one daemon share."""

    home: Home
    models: Models
    toolkits: Toolkits
    workers: Sequence[WorkerKind]
    workspaces: Sequence[WorkspaceKind]
    schedule: Callable[["Tree"], "Schedule"]
    """Gives a tree the schedule that it starts with."""
    secrets: Callable[[], tuple[str, ...]] = tuple
    """Reads the stored keys, which tool output must not show. Call it in a thread."""
    terms_changed: Callable[["Tree"], Awaitable[None]] | None = None
    """Called when a tree gets new terms, which may ask for a `Tracer`."""
    finish_rewind: Callable[["Tree"], Awaitable[None]] | None = None
    """Called as a tree recovers whose root was last rewound: its children's logs may lack that."""
    now: Callable[[], datetime] = _now

    def worker_for(self, spec: SessionSpec) -> WorkerKind:
        """Return the kind of worker that a session with this spec gets."""
        return next(kind for kind in self.workers if kind.takes(spec))

    def orders_for(self, request: ChildRequest) -> Orders | None:
        """Return the orders of the coordinator that stands in for such a child, if one does."""
        return next(filter(None, (kind.orders_for(request) for kind in self.workers)), None)

    @cached_property
    def artifacts(self) -> "Artifacts":
        """The home's artifacts. Their storage is imported on first use."""
        from ..storage.artifacts import Artifacts
        from ..storage.backends import Storage

        return Artifacts(Storage(self.home))

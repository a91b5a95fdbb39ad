"""The tools with which an agent delegates. The supervisor does the work."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Annotated, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from ....protocol.content import RESULT_CHARACTERS, ToolResult
from ....protocol.graph import WORKER
from ....protocol.spec import Access, Budget, ChildContext, ChildRequest, Cpus, GraphTask, Isolation, Orders
from ....protocol.tool_display import ToolDisplay
from ...mail import as_data
from ..tool import Action, ToolDef, ToolEnv

_PAGE_BYTES, _PAGE_LINES = 45_000, 1_900


class Children(Protocol):
    """What an agent can do to its children. Each raises `AxlError` to refuse. `child` is a name or an id."""

    async def spawn(self, request: ChildRequest) -> str:
        """Start a child, and return its name."""
        ...

    def notes(self, child: str) -> list[str]:
        """List what the child's agent file asks for and does not get."""
        ...

    async def message(self, child: str, text: str, interrupt: bool, check: str | None) -> None:
        """Send the child a message. `check` replaces the child's check, and an empty one removes it."""

    async def stop(self, child: str) -> bool:
        """Stop the child and all below it. Return False if it was not at work."""
        ...

    async def wait(self, children: Sequence[str]) -> list[str]:
        """Wait until these have completed, or one has failed, or a message comes. With none named, all count.

        Return the names of all the children that are still at work.
        """
        ...

    async def order(self, graph: str | None, orders: Orders) -> str:
        """Give orders to a task graph, or with no name to a new one. Return its name."""
        ...

    async def ask_parent(self, question: str) -> str:
        """Put a question to the agent's own parent, wait, and return how that went."""
        ...

    async def answer(self, child: str) -> str: ...
    async def diff(self, child: str) -> str: ...
    async def merge(self, child: str) -> str: ...


class _Arguments(BaseModel):
    # A misspelt restriction must be refused, not dropped.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Start(_Arguments):
    name: str = Field(description="Short, such as test-reviewer")
    task: str
    context: ChildContext | None = Field(
        default=None,
        description="fork: it starts from your conversation, read from the cache. Default: fresh",
    )
    agent: str | None = Field(default=None, description="A role, by name")
    model: str | None = Field(default=None, description="Default: yours")
    tools: tuple[str, ...] | None = Field(default=None, description="The only tools for it and all below it")
    access: Access | None = Field(default=None, description="At most yours, which is the default")
    isolation: Isolation | None = Field(
        default=None,
        description="worktree: its own copy of the project, merged into your files when it completes",
    )
    check: str | None = Field(default=None, description="A shell command that must pass when it finishes")
    budget: Budget | None = None
    attempts: int | tuple[str, ...] | None = Field(
        default=None,
        description="2 to 4 tries in worktrees, or a model or agent:NAME for each. Only the best that passes "
        "`check` is merged. Multiplies the cost",
    )
    in_turn: bool = Field(default=False, description="Attempts go one by one until one passes")


class _StartOnCluster(_Start):
    cpus: Cpus | None = Field(default=None, description="With a worktree: CPUs to reserve on a cluster node")


class _Child(_Arguments):
    child: str = Field(description="Its name")


class _Say(_Child):
    message: str
    interrupt: bool = Field(default=False, description="Replace its current step instead of waiting for it")
    check: str | None = Field(default=None, description="Replaces its check. Empty removes it")


class _Wait(_Arguments):
    children: tuple[str, ...] = Field(default=(), description="Names. Default: all")


class _Read(_Child):
    offset: int = Field(default=0, ge=0, description="In characters")
    diff: bool = Field(default=False, description="Its worktree's changes, instead of its answer")


_TEXT = {"type": "string"}
# `subagent` describes the other arguments, and every request would pay for them twice.
_TASK_AS_SHOWN = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("name", "task", "isolation", "check"), _TEXT),
        "after": {"type": "array", "items": _TEXT},
    },
    "required": ["name", "task"],
}


class _Tasks(_Arguments):
    tasks: tuple[Annotated[GraphTask, WithJsonSchema(_TASK_AS_SHOWN)], ...] = ()
    graph: str | None = Field(default=None, description="An earlier graph to change")
    retry: tuple[str, ...] = ()
    cancel: tuple[str, ...] = ()


class _Ask(_Arguments):
    question: str = Field(min_length=1, max_length=8000)


A = TypeVar("A", bound=_Arguments)


async def _start(children: Children, arguments: _Start) -> str:
    name = await children.spawn(ChildRequest.model_validate(arguments.model_dump()))
    return "\n".join((f"Started {name}. Its result will reach you by itself.", *children.notes(name)))


async def _order(children: Children, arguments: _Tasks) -> str:
    orders = Orders(worker=WORKER, tasks=arguments.tasks, retry=arguments.retry, cancel=arguments.cancel)
    name = await children.order(arguments.graph, orders)
    return (
        f"The graph {name} has your orders, and its summary will reach you by itself. "
        f"To the other tools, each of its tasks is the child {name}/NAME."
    )


async def _ask(children: Children, arguments: _Ask) -> str:
    return await children.ask_parent(arguments.question)


async def _say(children: Children, arguments: _Say) -> str:
    await children.message(arguments.child, arguments.message, arguments.interrupt, arguments.check)
    return f"Sent to {arguments.child}."


async def _stop(children: Children, arguments: _Child) -> str:
    return f"Stopped {arguments.child}." if await children.stop(arguments.child) else "It was not at work."


async def _wait(children: Children, arguments: _Wait) -> str:
    working = await children.wait(arguments.children)
    return f"Still at work: {', '.join(working)}." if working else "No child is at work."


async def _read(children: Children, arguments: _Read) -> str:
    whole = children.diff if arguments.diff else children.answer
    return _page(await whole(arguments.child), arguments.offset)


async def _merge(children: Children, arguments: _Child) -> str:
    return await children.merge(arguments.child)


def _page(answer: str, offset: int) -> str:
    """Cut one page out of an answer, small enough that the gate passes it whole."""
    offset = min(offset, len(answer))
    page = answer[offset : offset + RESULT_CHARACTERS].encode()[:_PAGE_BYTES].decode(errors="ignore")
    page = "".join(page.splitlines(keepends=True)[:_PAGE_LINES])
    end = offset + len(page)
    more = f"Continue with offset {end}." if end < len(answer) else "That is the end."
    return f"{as_data(page)}\n[Characters {offset} to {end} of {len(answer)}. {more}]"


def _tool(
    name: str, kind: type[A], do: Callable[[Children, A], Awaitable[str]], display: ToolDisplay
) -> ToolDef[A]:
    async def action(env: ToolEnv, arguments: A) -> Action:
        async def run() -> ToolResult:
            assert env.children
            return ToolResult(text=await do(env.children, arguments))

        return Action("read", run)

    return ToolDef(
        name=name,
        arguments=kind,
        action=action,
        risk="read",
        acts_on="children",
        # So that five spawns in one reply refuse the fifth, every time.
        ordered=True,
        repeatable=True,
        needs_session=True,
        display=display,
    )


MESSAGE = _tool(
    "subagent_message", _Say, _say, ToolDisplay("child message", folded="nothing", block="message")
)
STOP = _tool("subagent_stop", _Child, _stop, ToolDisplay("child", folded="nothing"))
# Last, since the spawns that it is meant for may follow it in its reply.
WAIT = replace(
    _tool("subagent_wait", _Wait, _wait, ToolDisplay("children", folded="nothing")), runs_last=True
)
READ = _tool("subagent_read", _Read, _read, ToolDisplay("child", folded="count"))
MERGE = replace(_tool("subagent_merge", _Child, _merge, ToolDisplay("child")), repeatable=False)
TASKS = _tool("subagent_tasks", _Tasks, _order, ToolDisplay("graph retry cancel", folded="nothing"))
ASK_PARENT = _tool("ask_parent", _Ask, _ask, ToolDisplay("question", folded="nothing"))
START = replace(
    _tool("subagent", _Start, _start, ToolDisplay("name", folded="nothing", block="task")),
    aliases=("Task", "Agent"),
    companions=(WAIT.name, MESSAGE.name, STOP.name, READ.name, MERGE.name, TASKS.name),
)
START_ON_CLUSTER = replace(START, arguments=_StartOnCluster)

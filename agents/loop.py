"""The agent loop: take mail, ask the model, run its calls, until it answers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import anyio

from ..policies.repeats import Repeats
from ..protocol.content import Reason, ToolCall, ToolResult
from ..protocol.events import AnyEvent, ToolFinished
from ..protocol.state import SessionState
from .requester import Requester
from .tools.registry import in_running_order


class RunEnded(Exception):
    """Ends a run that cannot go on, with the reason for its result."""

    def __init__(self, reason: Reason | None, error: str) -> None:
        super().__init__(error)
        self.reason: Reason | None = reason


class LoopAgent(Protocol):
    """What the loop needs of the session that it drives."""

    @property
    def state(self) -> SessionState: ...
    @property
    def max_steps(self) -> int: ...
    @property
    def notices_cycles(self) -> bool: ...
    def ordered(self, call: ToolCall) -> bool: ...
    async def look(self) -> None:
        """Mark the timing point before the inbox is looked at, where a replay may wait."""

    async def take_mail(self) -> None:
        """Hand the inbox to the model."""
        ...

    async def call(self, call: ToolCall) -> ToolResult: ...
    def stopped(self, call: ToolCall) -> ToolResult | None:
        """Take the result so far of a call that was just stopped, if it has one."""
        ...

    async def tell(self, text: str) -> None:
        """Put a note from Axl in the inbox."""

    async def record(self, *events: AnyEvent) -> None: ...


async def work(agent: LoopAgent, requester: Requester) -> None:
    """Run calls and ask the model, until it replies with no call. It goes on from any state of the log."""
    repeats = Repeats(cycles=agent.notices_cycles)
    while True:
        if calls := in_running_order(agent.state.open_calls.values()):
            repeats.see(await _run_calls(agent, calls))
        if repeats.stop:
            raise RunEnded("repeated_failure", repeats.stop)
        if agent.state.steps >= agent.max_steps:
            raise RunEnded("max_steps", f"The run took {agent.max_steps} steps, which is `max_steps`.")
        await agent.look()
        if agent.state.has_mail:
            repeats = Repeats(cycles=agent.notices_cycles)
        elif repeats.warning:
            await agent.tell(repeats.warning)
        await agent.take_mail()
        await requester.reply()
        if not agent.state.open_calls:
            return


async def _run_calls(agent: LoopAgent, calls: Sequence[ToolCall]) -> list[tuple[ToolCall, ToolResult]]:
    """Run one reply's calls, batch by batch, and record each result as it comes."""
    results: dict[str, ToolResult] = {}

    async def run(call: ToolCall) -> None:
        try:
            results[call.id] = await agent.call(call)
        finally:
            # A call that has taken effect is recorded, even as an interrupt arrives.
            if result := results.get(call.id) or agent.stopped(call):
                with anyio.CancelScope(shield=True):
                    await agent.record(ToolFinished(call=call.id, result=result))

    for batch in _batches(agent, calls):
        async with anyio.create_task_group() as tasks:
            for call in batch:
                tasks.start_soon(run, call)
    return [(call, results[call.id]) for call in calls]


def _batches(agent: LoopAgent, calls: Sequence[ToolCall], most: int = 16) -> Iterator[list[ToolCall]]:
    """Group the calls that may run at the same time. An ordered one is alone in its batch."""
    batch: list[ToolCall] = []
    for call in calls:
        if batch and (agent.ordered(call) or agent.ordered(batch[-1]) or len(batch) == most):
            yield batch
            batch = []
        batch.append(call)
    yield batch

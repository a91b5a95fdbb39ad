"""The calls that wait for one server, and which of them a question of that server belongs to."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

import anyio

from ....protocol.events import ApprovalResolved
from ..outside import Ask

_UNCLEAR_SECONDS = 3
_WITHDRAWN = ApprovalResolved(approval="", outcome="withdrawn")
_NOBODY = "\n[The server had a question for a person. Nobody was there to answer, so it was cancelled.]"
_UNCLEAR = (
    "\n[The server had a question for a person, and did not say for which of several calls, so it was "
    "cancelled. Its calls now run one at a time. If this one needed the answer, make it again.]"
)


@dataclass(eq=False)
class Call:
    ask: Ask | None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """It is cancelled when the call runs out of time, or the connection ends."""
    questions: list[anyio.CancelScope] = field(default_factory=list[anyio.CancelScope])
    """Those that wait in its session's inbox."""
    answered: bool = False
    note: str = ""
    """For the end of its result."""


# The SDK runs a question's callback in the context of its call, wherever the protocol ties the two together.
_CURRENT: ContextVar[Call | None] = ContextVar("mcp_call", default=None)


class Calls:
    def __init__(self, timeout: float, clean: Callable[[str], str]) -> None:
        """`clean` makes the server's words fit to be stored and shown."""
        self._timeout, self._clean = timeout, clean
        self._waiting: list[Call] = []
        self._one_ended = anyio.Event()
        self._turn: anyio.Lock | None = None
        """Calls take turns once the server has asked a question without saying for which."""

    @asynccontextmanager
    async def running(self, call: Call) -> AsyncGenerator[None]:
        """Count a call as waiting for the length of the block, which ends early if its `scope` does."""
        async with self._turn or nullcontext():
            with call.scope:
                call.scope.deadline = anyio.current_time() + self._timeout
                self._waiting.append(call)
                token = _CURRENT.set(call)
                try:
                    yield
                    call.answered = True
                finally:
                    _CURRENT.reset(token)
                    self._waiting.remove(call)
                    for question in call.questions:
                        question.cancel()
                    self._one_ended.set()
                    self._one_ended = anyio.Event()

    def cancel(self) -> None:
        """End every call, and those that wait for their turn too."""
        self._timeout = 0
        for call in self._waiting:
            call.scope.cancel()

    async def asker(self) -> Ask:
        """Return what puts the request that has just come to the session whose call it belongs to."""
        return partial(self._ask, _CURRENT.get() or await self._only_possible())

    async def _only_possible(self) -> Call | None:
        """Find the call that asks by waiting for the server to answer the others."""
        self._turn = self._turn or anyio.Lock()
        possible = list(self._waiting)
        with anyio.move_on_after(_UNCLEAR_SECONDS):
            while len(possible) > 1:
                await self._one_ended.wait()
                possible = [call for call in possible if not call.answered]
        if len(possible) == 1:
            return possible[0]
        for call in possible:
            call.note = _UNCLEAR
        return None

    async def _ask(self, call: Call | None, question: str, options: Sequence[str]) -> ApprovalResolved:
        if call is None or call not in self._waiting:
            return _WITHDRAWN
        if not call.ask:
            call.note = _NOBODY
            return _WITHDRAWN
        with anyio.CancelScope() as scope:
            call.questions.append(scope)
            try:
                self._set_deadlines()
                return await call.ask(self._clean(question), [*map(self._clean, options)])
            finally:
                call.questions.remove(scope)
                self._set_deadlines()
        return _WITHDRAWN

    def _set_deadlines(self) -> None:
        """Stop the calls' clocks while a person is asked, and start them afresh afterwards."""
        asking = any(call.questions for call in self._waiting)
        for call in self._waiting:
            call.scope.deadline = float("inf") if asking else anyio.current_time() + self._timeout

"""One agent's dealings with its model: each request is built from the log and fitted to the window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ..protocol.content import Part, Prefix, ToolCall, is_answer
from ..protocol.events import AnyEvent, Compacted, ModelReplied, RequestLost
from ..protocol.spec import ModelChoice
from ..protocol.state import SessionState
from . import context
from .context import Window
from .models.port import ContextOverflow, ModelReply, ModelRequest, ToolSpec, UserTurn
from .prompt import Briefing
from .request import CONTINUE, Conversation, TurnBuilder, usable_id

_OVERFLOW_RETRIES = 5
_SUMMARY_TOKENS = 3_000


class SessionModel(Protocol):
    """The session's log and its model, as the supervisor offers them."""

    @property
    def state(self) -> SessionState: ...
    @property
    def history(self) -> Sequence[AnyEvent]: ...
    @property
    def inherited(self) -> Sequence[AnyEvent]:
        """For a fork, the events that its history follows on from."""
        ...

    def briefing(self) -> Briefing: ...
    def frame(self) -> ModelRequest:
        """The request without its prefix and its turns."""
        ...

    async def prune(self, talk: Conversation, window: Window, size: int) -> bool:
        """Record a pruning if one is due, and say whether one was. `size`: the next request's tokens."""
        ...

    def roster(self) -> str: ...
    async def window(self) -> Window: ...
    async def request(self, request: ModelRequest) -> ModelReply:
        """Waits out a pause, and returns only within the budgets."""
        ...

    async def record(self, *events: AnyEvent) -> None: ...


class _Head:
    """What a prefix puts at the start of each request."""

    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix
        self.tools = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in prefix.tools)
        self.system = f"{prefix.system}\n\n{prefix.role}"
        self.tokens = context.prefix_tokens(self.system, self.tools)


@dataclass(frozen=True)
class _Next:
    """The request that the log leads to."""

    request: ModelRequest
    tokens: int
    """An estimate of its size."""
    unseen_from: int
    """The `seq` of the first event that it knows nothing of."""


class _Fold:
    """A session's conversation and its turns, as they fit one window."""

    def __init__(self, model: SessionModel, window: Window, *, learned: bool) -> None:
        self.fits = window.longest, learned
        self.talk = Conversation()
        self._window, self._learned, self._seen = window, learned, 0
        self._add(model.inherited)
        fit = partial(context.fit_calls, window=window)
        self.turns = TurnBuilder(self.talk, window.longest, fit, context.tokens_in)

    def catch_up(self, history: Sequence[AnyEvent]) -> None:
        new = history[self._seen :]
        self._seen += len(new)
        self._add(new)

    def _add(self, events: Sequence[AnyEvent]) -> None:
        for event in events:
            self.talk.add(context.fit_mail(event, self._window) if self._learned else event)


class Requester:
    def __init__(self, model: SessionModel) -> None:
        self._model = model
        self._learned: dict[ModelChoice | None, int] = {}
        self._fold: _Fold | None = None
        self._head: _Head | None = None

    async def reply(self) -> None:
        """Get the model's next reply, and record it."""
        overflows = 0
        while True:
            choice, window = self._model.state.spec.model, await self._window()
            await self._brief(window)
            step = self._next(window)
            if await self._model.prune(self._talk(window), window, step.tokens):
                step = self._next(window)
            if step.tokens > window.usable and await self._compact(window, window.usable // 4):
                await self._brief(window)
                step = self._next(window)
            try:
                reply = await self._model.request(step.request)
                break
            except ContextOverflow:
                overflows += 1
                if overflows > _OVERFLOW_RETRIES:
                    raise
                # The provider knows better than any table: work with a window that this request overfills.
                self._learned[choice] = int(0.7 * min(step.tokens, window.tokens or 1 << 40))
        await self._model.record(
            ModelReplied(
                model=reply.model,
                parts=_with_usable_ids(reply.parts, self._talk(window).call_ids),
                usage=reply.usage,
                cached_tokens=reply.cached_tokens,
                context_tokens=window.tokens,
                end=reply.end,
                detail=reply.detail,
                unseen_from=step.unseen_from,
            )
        )

    async def make_room(self, results: Sequence[str]) -> int | None:
        """How many characters of each result fit, after compacting if that helps. None: all."""
        window = await self._window()
        if window.tokens is None:
            return None
        used = self._next(window).tokens
        crowded = context.result_share(results, window.usable - used) is not None and used > window.usable / 2
        if crowded and await self._compact(window, window.usable // 8):
            used = self._next(window).tokens
        return context.result_share(results, window.usable - used)

    async def compact(self, focus: str | None = None) -> bool:
        """Compact on a person's wish, however full the window is. `focus`: what they ask of the summary."""
        window = await self._window()
        _, tokens = self._folded(window).turns.build()
        return await self._compact(window, tokens // 4, focus)

    async def _compact(self, window: Window, keep_tokens: int, focus: str | None = None) -> bool:
        async def ask_in_place(instruction: str) -> ModelReply | None:
            step = self._next(window)
            if window.tokens and step.tokens + max(window.reserved, _SUMMARY_TOKENS) > window.tokens:
                return None
            turns = step.request.turns[:-1] if step.request.turns[-1] is CONTINUE else step.request.turns
            request = replace(step.request, turns=(*turns, UserTurn(instruction)), purpose="summary")
            try:
                reply = await self._model.request(request)
            except ContextOverflow:
                return None
            if any(map(is_answer, reply.parts)) and not any(isinstance(p, ToolCall) for p in reply.parts):
                return reply
            await self._model.record(RequestLost(model=reply.model, usage=reply.usage))
            return None

        async def ask(system: str, text: str) -> ModelReply:
            request = replace(self._model.frame(), system=system, turns=(UserTurn(text),))
            return await self._model.request(replace(request, purpose="summary"))

        async def record(compacted: Compacted) -> None:
            await self._model.record(compacted.model_copy(update={"roster": self._model.roster()}))

        talk = self._talk(window)
        fitted = replace(talk, exchanges=[context.fit_calls(each, window) for each in talk.exchanges])
        return await context.compact(fitted, window, keep_tokens, focus, ask_in_place, ask, record)

    async def _brief(self, window: Window) -> None:
        """Give the session its prefix, or tell it what has changed since."""
        if news := self._model.briefing().news(self._talk(window)):
            await self._model.record(news)

    def _talk(self, window: Window) -> Conversation:
        return self._folded(window).talk

    def _folded(self, window: Window) -> _Fold:
        learned = self._model.state.spec.model in self._learned
        if self._fold is None or self._fold.fits != (window.longest, learned):
            self._fold = _Fold(self._model, window, learned=learned)
        self._fold.catch_up(self._model.history)
        return self._fold

    async def _window(self) -> Window:
        window = await self._model.window()
        return replace(window, tokens=self._learned.get(self._model.state.spec.model, window.tokens))

    def _next(self, window: Window) -> _Next:
        fold = self._folded(window)
        prefix = fold.talk.prefix or self._model.briefing().prefix()
        if self._head is None or self._head.prefix is not prefix:
            self._head = _Head(prefix)
        head, (turns, in_turns) = self._head, fold.turns.build()
        request = replace(
            self._model.frame(), tools=head.tools, system=head.system, shared=len(prefix.system), turns=turns
        )
        tokens = context.corrected(head.tokens + in_turns, turns, fold.talk.reported)
        return _Next(request, tokens, self._model.state.seq + 1)


def _with_usable_ids(parts: Sequence[Part], used: set[str]) -> tuple[Part, ...]:
    """Give each call an id of its own: the log pairs results by id, and servers repeat ids or send none."""
    return tuple(
        part.model_copy(update={"id": usable_id(part.id, used)}) if isinstance(part, ToolCall) else part
        for part in parts
    )

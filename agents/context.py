"""Keeping a conversation inside a model's window: its size, and compaction."""

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..protocol.content import Reasoning, Text, ToolCall
from ..protocol.events import AnyEvent, Compacted, HandedOver
from .attachments import tokens_of
from .mail import from_axl
from .models.port import AssistantTurn, ContextOverflow, ModelReply, ToolSpec, ToolTurn, Turn, UserTurn
from .prompt import template
from .request import Conversation, Exchange, clip, exchange_turns

# Code and JSON take about 3 bytes a token and prose 4, so this errs towards compacting early.
BYTES_PER_TOKEN = 3
_FULL = 0.85
_KEEP_TOKENS = 20_000
_UNKNOWN_WINDOW = 128_000


@dataclass(frozen=True)
class Window:
    tokens: int | None
    reserved: int = 0
    """For the reply."""
    compact_at: int | None = None
    """A size at which to compact though the window has room, as where the price rises."""

    @property
    def usable(self) -> int:
        """How full a request may be. Where the size is unknown, only an overflow error tells."""
        limit = self.compact_at or 1 << 40
        if self.tokens is None:
            return limit
        return min(limit, int(max(min(_FULL * self.tokens, self.tokens - self.reserved), self.tokens / 2)))

    @property
    def longest(self) -> int | None:
        """Characters for one tool result: a quarter of the window."""
        return self.tokens and self.usable * BYTES_PER_TOKEN // 4


def tokens_in(turns: Iterable[Turn]) -> int:
    return sum(8 + _tokens(_text(turn)) + _attached_tokens(turn) for turn in turns)


def prefix_tokens(system: str, tools: Iterable[ToolSpec]) -> int:
    return _tokens(system) + sum(_tokens(tool.description + json.dumps(tool.parameters)) for tool in tools)


def corrected(estimate: int, turns: Sequence[Turn], reported: int) -> int:
    """Correct a request's estimated size by `reported`: the provider's count up to its last reply, or 0."""
    last = next((i for i in reversed(range(len(turns))) if isinstance(turns[i], AssistantTurn)), None)
    if not reported or last is None:
        return estimate
    # Some servers count only what their cache missed, so a report cannot fall far below the estimate.
    return max(reported + tokens_in(turns[last + 1 :]), estimate * 2 // 3)


def result_share(texts: Sequence[str], free_tokens: int) -> int | None:
    """Characters for each result, or None if all fit whole. Short ones leave their share to the rest."""
    size = sum(len(text.encode()) for text in texts)
    # Some room stays free for the work that the results lead to, and for their frames.
    room = (0.7 * free_tokens - 80 * len(texts)) * BYTES_PER_TOKEN
    if size <= max(room, 0):
        return None
    return _share(texts, room * sum(map(len, texts)) / size)


def fit_mail(event: AnyEvent, window: Window) -> AnyEvent:
    """Fit children's results again, when they were handed over for a window that proved too large."""
    if not (window.longest and isinstance(event, HandedOver) and event.results):
        return event
    each = max(200, 2 * window.longest // len(event.results))
    return event.model_copy(update={"result_characters": min(each, event.result_characters or each)})


def fit_calls(exchange: Exchange, window: Window) -> Exchange:
    """Results that came together share half the window, so that the model sees some of each."""
    if window.longest is None:
        return exchange
    room = 2 * window.longest
    texts = [result.text for result in exchange.results.values()]
    each = _share(texts, room) if sum(map(len, texts)) > room else None
    # A larger share is cut further by the limit for one result, and must not be cut twice.
    if each is None or each >= room // 2 - 100:
        return exchange
    results = {key: r.model_copy(update={"text": clip(r.text, each)}) for key, r in exchange.results.items()}
    return replace(exchange, results=results)


def _share(texts: Sequence[str], left: float) -> int:
    lengths = sorted(map(len, texts))
    while len(lengths) > 1 and lengths[0] <= left / len(lengths):
        left -= lengths.pop(0)
    return max(200, int(left / len(lengths)))


async def compact(
    talk: Conversation,
    window: Window,
    keep_tokens: int,
    focus: str | None,
    ask_in_place: Callable[[str], Awaitable[ModelReply | None]],
    ask: Callable[[str, str], Awaitable[ModelReply]],
    record: Callable[[Compacted], Awaitable[None]],
) -> bool:
    """Summarise all but the latest exchanges. False if there is nothing to summarise.

    `ask_in_place` adds an instruction to the session's own request, which its cache then serves. Where that
    gives no summary, `ask` is given a system prompt and the conversation's text, a page at a time.
    """
    exchanges = [exchange_turns(exchange, set(), window.longest) for exchange in talk.exchanges]
    cut, kept = len(exchanges), 0
    while cut and (kept := kept + tokens_in(exchanges[cut - 1])) <= min(keep_tokens, _KEEP_TOKENS):
        cut -= 1
    # Mail or results that the model has yet to answer stay as they came, unless nothing else can go.
    if cut == len(exchanges) > 1:
        last = talk.exchanges[-1]
        if last.reply is None or (last.results and tokens_in(exchanges[-1]) <= 0.6 * window.usable):
            cut -= 1
    if not any(exchanges[:cut]):
        return False
    room = (
        min(window.usable, _UNKNOWN_WINDOW if window.tokens is None else window.usable) * BYTES_PER_TOKEN // 2
    )
    summary = talk.compacted.summary if talk.compacted else ""
    system = template("summary").format(words=max(100, min(1500, room // 40)))
    system += f"\n\nThe user asks this of the notes, and it comes first:\n{focus}" if focus else ""
    keep_from = talk.exchanges[cut].seq if cut < len(exchanges) else talk.exchanges[-1].seq + 1

    async def keep(text: str, reply: ModelReply, reached: int, *, interim: bool) -> None:
        usage, cached = reply.usage, reply.cached_tokens
        await record(
            Compacted(summary=text, keep_from=reached, usage=usage, cached_tokens=cached, interim=interim)
        )

    if reply := await ask_in_place(from_axl(f"Pause your work, and call no tool. {system}")):
        await keep(clip(_said(reply), room // 3), reply, keep_from, interim=False)
        return True
    pending = list(_pages(((talk.exchanges[n].seq, turn) for n in range(cut) for turn in exchanges[n]), room))
    while pending:
        seq, page = pending.pop(0)
        try:
            reply = await ask(system, f"Earlier notes:\n{summary}\n\n{page}" if summary else page)
        except ContextOverflow:
            if len(page) < 2000:
                raise
            pending[:0] = (seq, page[: len(page) // 2]), (seq, page[len(page) // 2 :])
            continue
        # A model that gives no summary must not cost the agent its memory: keep an excerpt instead.
        summary = clip(_said(reply) or f"{summary}\n{page}", room // 3)
        # Page by page, so that a budget counts each request and an interrupt wastes none.
        reached = pending[0][0] if pending else keep_from
        await keep(summary, reply, reached, interim=bool(pending))
    return True


def _said(reply: ModelReply) -> str:
    return "".join(part.text for part in reply.parts if isinstance(part, Text)).strip()


def _pages(turns: Iterable[tuple[int, Turn]], room: int) -> Iterator[tuple[int, str]]:
    """Split turns into pages to summarise, each with the `seq` of the exchange that it begins in."""
    page: list[str] = []
    size = first = 0
    for seq, turn in turns:
        speaker = {UserTurn: "To the agent", AssistantTurn: "Agent", ToolTurn: "Tool"}[type(turn)]
        longest = min(room // 2, 4000) if isinstance(turn, ToolTurn) else room // 2
        item = f"## {speaker}\n{clip(_text(turn), longest)}"
        if page and size + len(item.encode()) > room:
            yield first, "\n\n".join(page)
            page, size = [], 0
        first = first if page else seq
        page.append(item)
        size += len(item.encode())
    yield first, "\n\n".join(page)


def _text(turn: Turn) -> str:
    return "\n".join(map(_part_text, turn.parts)) if isinstance(turn, AssistantTurn) else turn.text


def _attached_tokens(turn: Turn) -> int:
    if isinstance(turn, AssistantTurn) or not turn.attachments:
        return 0
    return tokens_of(turn.attachments, BYTES_PER_TOKEN)


def _part_text(part: Text | Reasoning | ToolCall) -> str:
    return f"{part.name} {part.arguments}" if isinstance(part, ToolCall) else part.text


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN

"""One reply as it streams in: its parts in their order, its usage, and how it ended."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from ....protocol.content import Part, Reasoning, Text, ToolCall
from ..meter import TokenCounts
from ..port import Listener, ToolSpec
from ..stray_calls import holds_call

MAX_REPLY_CHARACTERS = 4 * 2**20
MAX_CALLS = 128
_MAX_PARTS = 4096

ReplyEnd = Literal["done", "length", "filtered", "overflow"]

_FOR_CALLS = "tool_use tool_call tool_calls function_call"
# Every wire's and vendor's reasons to stop, in lower case. A reply with any other is not used.
_STOPS: dict[ReplyEnd, str] = {
    "done": f"stop end_turn complete completed stop_sequence eos eos_token {_FOR_CALLS}",
    "length": "length max_tokens max_output_tokens",
    "filtered": "refusal content_filter content_filtered safety recitation sensitive guardrail_intervened "
    "prohibited_content blocklist spii",
    "overflow": "model_context_window_exceeded model_length",
}


@dataclass
class StreamedPart:
    kind: Literal["text", "reasoning", "call"]
    id: str = ""
    name: str = ""
    signature: str | None = None
    redacted: bool = False
    phase: str | None = None
    opaque: dict[str, JsonValue] = field(default_factory=dict[str, JsonValue])
    """What the wire wants back with this part."""
    fragments: list[str] = field(default_factory=list[str])
    """Of the text, or of a call's arguments."""

    @property
    def text(self) -> str:
        return _mend("".join(self.fragments))


class ReplyBuilder:
    def __init__(self, wire: str, listener: Listener, alive: Callable[[], None]) -> None:
        """`alive` is called at each sign that the model is at work."""
        self._wire, self._listener, self.alive = wire, listener, alive
        self._size = self.calls = 0
        self._spoke: dict[str, StreamedPart] = {}
        self.streamed: list[StreamedPart] = []
        self.counts = TokenCounts()
        self.stop: str | None = None
        """The provider's reason to stop. None: its end mark has not come."""
        self.detail: str | None = None
        """What the provider said about that."""
        self.closed = False
        """The stream's last event has come."""

    @property
    def full(self) -> bool:
        return self._size > MAX_REPLY_CHARACTERS or self.calls > MAX_CALLS or len(self.streamed) > _MAX_PARTS

    @property
    def answering(self) -> bool:
        """Whether text or a call has begun."""
        return any(part.kind == "call" or (part.kind == "text" and part.fragments) for part in self.streamed)

    @property
    def end(self) -> ReplyEnd | None:
        """None: there is no reason to stop, or none that Axl knows."""
        stop = "length" if self.full else (self.stop or "").lower()
        return next((end for end, stops in _STOPS.items() if stop in stops.split()), None)

    def lacks_its_call(self, tools: Sequence[ToolSpec]) -> bool:
        """Whether the model has called one of `tools`, but its server has passed on no call, or only text."""
        if self.end != "done" or self.calls or not tools:
            return False
        text = "".join(part.text for part in self.streamed if part.kind == "text")
        return (self.stop or "").lower() in _FOR_CALLS.split() or holds_call(text, (t.name for t in tools))

    def add(self, part: StreamedPart) -> StreamedPart:
        self.streamed.append(part)
        if part.kind == "call":
            self.calls += 1
            self._listener.activity(f"preparing {_mend(part.name)[:64]}")
            self.grew(len(part.name))
        return part

    def add_unknown(self, kind: str) -> None:
        """Leave a note in the place of a part that Axl cannot use."""
        note = f"[Axl left out a part of this reply, of the unknown type {kind[:60]!r}.]"
        self.add(StreamedPart("reasoning", fragments=[note]))

    def write(self, part: StreamedPart, fragment: str | None) -> None:
        if not fragment:
            return
        part.fragments.append(fragment)
        self.grew(len(fragment))
        if part.kind != "call":
            gap = "" if self._spoke.get(part.kind, part) is part else "\n\n"
            self._spoke[part.kind] = part
            (self._listener.text if part.kind == "text" else self._listener.reasoning)(gap + _mend(fragment))

    def grew(self, characters: int) -> None:
        self._size += characters
        if characters:
            self.alive()

    def parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        # The calls of a reply that was refused must not run.
        calls_left = 0 if self.end == "filtered" else MAX_CALLS
        for part in self.streamed:
            text = part.text
            opaque = json.dumps({self._wire: part.opaque}) if part.opaque else None
            if part.kind == "text" and text.strip():
                parts.append(Text(text=text, phase=part.phase, opaque=opaque))
            elif part.kind == "reasoning" and (text or part.signature or opaque):
                seal = part.signature
                parts.append(Reasoning(text=text, signature=seal, redacted=part.redacted, opaque=opaque))
            elif part.kind == "call" and calls_left:
                calls_left -= 1
                # A call that was cut before its arguments must not run as one that has none.
                arguments = text.strip() or ("{" if self.end == "length" else "{}")
                name, identity, seal = _mend(part.name), _mend(part.id), part.signature
                parts.append(
                    ToolCall(id=identity, name=name, arguments=arguments, signature=seal, opaque=opaque)
                )
        return tuple(parts)


def _mend(text: str) -> str:
    """Join a surrogate pair that was split between chunks, and replace a lone half."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

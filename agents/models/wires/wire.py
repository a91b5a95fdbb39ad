"""What a wire is, and the history as every wire needs it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Protocol

import pydantic_core
from pydantic import AfterValidator, BeforeValidator, JsonValue

from ....protocol.base import scrub
from ....protocol.content import Part, Reasoning, Text, ToolCall
from ..accounts import Endpoint
from ..catalog import CatalogEntry
from ..port import AssistantTurn, ModelRequest, ToolTurn, Turn, UserTurn
from ..profiles import Profile
from .reply import ReplyBuilder

Json = dict[str, object]
Count = Annotated[int, BeforeValidator(lambda n: n or 0), AfterValidator(lambda n: n if 0 < n < 10**9 else 0)]
"""A number of tokens. Null, or one that cannot be true, counts as none reported."""


@dataclass(frozen=True)
class WireRequest:
    """A request, with all that decides how it is written."""

    request: ModelRequest
    endpoint: Endpoint
    profile: Profile
    entry: CatalogEntry
    effort: str | None = None
    max_output_tokens: int | None = None
    context_tokens: int | None = None
    refused: frozenset[str] = frozenset()
    """The keys of `Wire.extras` that this server has refused."""
    earlier: tuple[Turn, ...] = ()
    """Turns before those of `request`, which are encoded already."""

    @property
    def name(self) -> str:
        """The model's name at its provider."""
        return self.endpoint.model.partition("/")[2]

    @property
    def cache_mark(self) -> Json | None:
        """What to mark a prefix with, where only marked ones are cached and this one will be sent again."""
        # A summary that has the session's tools extends its last request, and must be marked to read that.
        apart = self.request.purpose == "summary" and not self.request.tools
        # Behind the Messages API, a name that does not say so may still be a Claude's.
        takes_marks = self.profile.claude or self.endpoint.wire == "messages"
        if not takes_marks or apart or "cache" in self.refused:
            return None
        hour = self.request.waits_long and "hour" not in self.refused
        return {"type": "ephemeral", "ttl": "1h"} if hour else {"type": "ephemeral"}

    def turns(self) -> list[Turn]:
        """The history with no two replies in a row, and with no other model's reasoning or opaque data.

        Messages in a row stay apart: a cache knows whole blocks, so one that was sent must not grow.
        """
        return merged(_portable(self.request, self.endpoint.model), messages=False)


class StreamReader(Protocol):
    def read(self, event: Mapping[str, JsonValue]) -> None:
        """Take one event of the stream. Raises `ProviderError`, or `ValidationError` if it is malformed."""


@dataclass(frozen=True)
class Wire:
    path: str
    body: Callable[[WireRequest], Json]
    reader: Callable[[ReplyBuilder], StreamReader]
    extras: Mapping[str, str]
    """What a request can do without, each with the words of a server that refuses it."""
    headers: Callable[[Json], Mapping[str, str]] = lambda _: {}
    """Those that a body calls for."""
    history: str = "messages"
    """The key of a body's list of turns."""


CACHE_EXTRAS = {"hour": r"\bttl\b", "cache": r"cache_control"}
# A model that takes no effort at all. One that refuses a level must fail, and name those that it takes.
EFFORT_EXTRA = {
    "effort": r"^(?!.*(value|level))((?=.*effort).*(unknown|unsupported|unrecognized|not (support|permitted))"
    r"|.*does not support thinking)"
}


def cache_points(roles: list[object]) -> set[int]:
    """The messages to mark: the previous request's last, to read it, and this one's, to write it."""
    answers = [index for index, role in enumerate(roles) if role == "assistant"]
    return {len(roles) - 1, *(index - 1 for index in answers[-1:])}


def opaque_of(part: Part, wire: str) -> dict[str, JsonValue]:
    """What `wire` kept with a part. Nothing, if the part came by another wire or its data is damaged."""
    with suppress(ValueError, RecursionError):
        kept: JsonValue = json.loads(part.opaque or "{}")
        if isinstance(kept, dict) and isinstance(own := kept.get(wire), dict):
            return own
    return {}


def to_json(body: object) -> bytes:
    try:
        return pydantic_core.to_json(body)
    except pydantic_core.PydanticSerializationError:
        # It refuses lone surrogates, and very deep nesting.
        return scrub(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()


def merged(turns: Iterable[Turn], *, messages: bool = True) -> list[Turn]:
    """Join neighbours of one role. Many chat templates insist that roles alternate, the user's first."""
    joined: list[Turn] = []
    for turn in turns:
        match joined[-1] if joined else None, turn:
            case UserTurn() as first, UserTurn() as second if messages:
                joined[-1] = UserTurn(f"{first.text}\n\n{second.text}", images=first.images + second.images)
            case AssistantTurn(parts=before), AssistantTurn(parts=after):
                said = (Text(text=part.text) for part in before if isinstance(part, Text))
                joined[-1] = replace(turn, parts=(*said, *after))
            case None, AssistantTurn():
                joined += [UserTurn("(The conversation so far follows.)"), turn]
            case _:
                joined.append(turn)
    return joined


def _portable(request: ModelRequest, model: str) -> Iterator[Turn]:
    tools = bool(request.tools)
    for turn in request.turns:
        match turn:
            case AssistantTurn():
                own = turn.model == model and tools
                parts = [p for part in turn.parts if (p := _portable_part(part, own, tools))]
                # Providers refuse reasoning that leads to nothing.
                while parts and isinstance(parts[-1], Reasoning):
                    parts.pop()
                if parts:
                    yield replace(turn, parts=tuple(parts))
            case ToolTurn() if not tools:
                text = f"[{'Error from' if turn.error else 'Result of'} {turn.name}]\n{turn.text}"
                yield UserTurn(text, images=turn.images)
            case ToolTurn():
                yield turn if turn.text.strip() else replace(turn, text="(no output)")
            case UserTurn():
                yield turn if turn.text.strip() else replace(turn, text="(empty message)")


def _portable_part(part: Part, own: bool, tools: bool) -> Part | None:
    match part:
        case Text() if not part.text.strip():
            return None
        case Text():
            return part if own else Text(text=part.text, phase=part.phase)
        case Reasoning():
            return part if own else None
        case ToolCall() if not tools:
            # Providers refuse the history of a tool that the request does not define.
            return Text(text=f"[Called {part.name} with {part.arguments}]")
        case ToolCall():
            name = re.sub(r"[^A-Za-z0-9_-]", "_", part.name)[:64] or "unnamed"
            signature, opaque = (part.signature, part.opaque) if own else (None, None)
            return ToolCall(
                id=part.id, name=name, arguments=part.arguments, signature=signature, opaque=opaque
            )

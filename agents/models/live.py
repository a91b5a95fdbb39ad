"""`axl doctor --live`: small requests that try what Axl relies on in a provider."""

import base64
import hashlib
import io
import re
from dataclasses import replace

import anyio.to_thread

from ...protocol.content import Artifact, Reasoning, Text, ToolCall, ToolResult, Usage
from ...protocol.events import ModelReplied
from ...protocol.reports import Check, Trial, Tried
from ..request import Exchange, exchange_turns
from .accounts import Endpoint
from .port import (
    Image,
    Model,
    ModelFacts,
    ModelFailed,
    ModelReply,
    ModelRequest,
    SilentListener,
    ToolSpec,
    UserTurn,
)
from .profiles import profile_of
from .providers import ANTHROPIC, OLLAMA, OPENAI
from .remote import IMAGE_UNSEEN, REASONING_REFUSED

_TOOL = ToolSpec(
    "weather",
    "Get the weather in one city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
# Providers cache no prefix of under 4,096 tokens for some models.
_PADDING = "\n".join(f"Note {number}: this line only fills the cache." for number in range(450))
# A shorter answer may come in one piece from a server that streams.
_LONG_TASK = "Say in about 60 words what to wear in Oslo in winter."
_TOOL_TASK = (
    "Which is warmer now, the capital of France or that of Norway? Call `weather` for both at once. "
    "Then answer in one word."
)


class _Asker(SilentListener):
    """Asks a model, and notes what its replies used and how they came."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.usage = Usage()
        self.pieces = 0
        self.activities: list[str] = []

    async def ask(self, request: ModelRequest) -> ModelReply:
        reply = await self._model.reply(request, self)
        self.usage += reply.usage
        return reply

    def text(self, delta: str) -> None:
        self.pieces += 1

    def activity(self, what: str) -> None:
        self.activities.append(what)

    def restart(self) -> None:
        self.pieces = 0

    def lost(self, model: str, usage: Usage) -> None:
        self.usage += usage


def is_own_server(endpoint: Endpoint, facts: ModelFacts) -> bool:
    """Whether the model seems to run on a server of the user's own, which bills nothing and may be slow."""
    compatible = endpoint.provider in (OPENAI, ANTHROPIC) and bool(endpoint.base_url)
    return endpoint.provider is OLLAMA or (
        compatible and not facts.priced and not profile_of(endpoint.model).claude
    )


async def try_model(model: Model, trial: Trial, *, padded: bool) -> Tried:
    """Run one trial. `padded`: make the prompt long enough for a provider to cache it."""
    asker = _Asker(model)
    try:
        match trial:
            case "stream":
                checks = (await _try_stream(asker),)
            case "tools":
                checks = await _try_tools(asker, padded)
            case "image":
                checks = (await _try_image(asker),)
    except ModelFailed as error:
        checks = (Check(name="live request", status="failed", detail=str(error)),)
    return Tried(checks=checks, usage=asker.usage)


async def _try_stream(asker: _Asker) -> Check:
    await asker.ask(ModelRequest(("doctor",), 0, "", (UserTurn(_LONG_TASK),)))
    pieces = "1 piece" if asker.pieces == 1 else f"{asker.pieces} pieces"
    return _check("stream", asker.pieces > 1, f"a reply's text came in {pieces}")


async def _try_tools(asker: _Asker, padded: bool) -> tuple[Check, ...]:
    first = ModelRequest(("doctor",), 0, _PADDING if padded else "", (UserTurn(_TOOL_TASK),), (_TOOL,))
    first = replace(first, cache_key="doctor")
    called = await asker.ask(first)
    calls = [part for part in called.parts if isinstance(part, ToolCall)]
    results = {call.id: ToolResult(text=f"{20 - 9 * n} degrees") for n, call in enumerate(calls)}
    exchange = Exchange(0, reply=ModelReplied(model=called.model, parts=called.parts), results=results)
    turns = (*first.turns, *exchange_turns(exchange, set()), *(() if calls else [UserTurn("Guess.")]))
    second = await asker.ask(replace(first, turns=turns))
    cache = f"{second.cached_tokens:,} of {second.usage.input_tokens:,} tokens were read from it"
    if not (padded or second.cached_tokens):
        cache = "not tried with a long prompt, since this seems to be a server of your own"
    return (
        _check("parallel calls", len(calls) > 1, f"{len(calls)} in one reply, of 2 asked for"),
        _reasoning(called, refused=REASONING_REFUSED in asker.activities),
        _check("cache", second.cached_tokens > 0, cache),
    )


async def _try_image(asker: _Asker) -> Check:
    question = UserTurn("Name this image's colour in one word.", images=(await _red_image(),))
    seen = await asker.ask(ModelRequest(("doctor",), 0, "", (question,)))
    if IMAGE_UNSEEN in asker.activities:
        return _check("image", False, "the model takes none")
    colour = "".join(part.text for part in seen.parts if isinstance(part, Text))
    named = bool(re.search(r"\bred\b", colour, re.IGNORECASE))
    return _check("image", named, f"its colour was {'' if named else 'not '}named")


def _check(name: str, held: bool, detail: str) -> Check:
    return Check(name=f"live {name}", status="ok" if held else "warning", detail=detail)


def _reasoning(said: ModelReply, *, refused: bool) -> Check:
    thoughts = [part for part in said.parts if isinstance(part, Reasoning)]
    sealed_call = any(isinstance(part, ToolCall) and part.signature for part in said.parts)
    if not (sealed_call or any(part.opaque or part.signature is not None for part in thoughts)):
        gave = "only a summary" if thoughts else "none"
        return _check("reasoning", False, f"the model gave {gave}, so none went back")
    return _check("reasoning", not refused, f"it went back and was {'refused' if refused else 'accepted'}")


async def _red_image() -> Image:
    def draw() -> bytes:
        import PIL.Image

        PIL.Image.new("RGB", (224, 224), "red").save(out := io.BytesIO(), "png")
        return out.getvalue()

    data = await anyio.to_thread.run_sync(draw)
    digest = hashlib.sha256(data).hexdigest()
    artifact = Artifact(sha256=digest, name="colour.png", media_type="image/png", size=len(data))
    return Image(artifact, f"data:image/png;base64,{base64.b64encode(data).decode()}")

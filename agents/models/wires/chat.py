"""Chat completions, as OpenRouter and compatible servers really speak them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, cast

from pydantic import BeforeValidator, ConfigDict, JsonValue

from ....protocol.base import Frozen, scrub
from ....protocol.content import Reasoning, Text, ToolCall
from ..errors import ProviderError
from ..meter import TokenCounts
from ..port import AssistantTurn, Image, ToolTurn, Turn, UserTurn
from ..providers import LITELLM_PROXY, OPENROUTER
from .messages import adaptive_thinking
from .reply import ReplyBuilder, StreamedPart
from .wire import CACHE_EXTRAS, EFFORT_EXTRA, Count, Json, Wire, WireRequest, cache_points, merged, opaque_of

# The fields in which vendors show their reasoning.
_SHOWN = ("reasoning_content", "reasoning", "reasoning_text")
# Their other fields that belong to it. These are kept as they came, and go back.
_KEPT = re.compile(r"reason|think|thought|signature|encrypted|extra_content")
# A server with no parser for reasoning leaves it at the start of the text.
_INLINE = re.compile(r"(?s)\s*<think>(.*?)(?:</think>\s*|$)")


def chat_body(ask: WireRequest) -> Json:
    request, turns = ask.request, merged(_images_apart(ask.turns()), messages=not ask.profile.claude)
    messages: list[Json] = [{"role": "system", "content": request.system}] if request.system.strip() else []
    for message in (_message(turn, ask) for turn in turns):
        if messages and messages[-1]["role"] == message["role"] == "user":
            messages[-1]["content"] = [*_parts(messages[-1]), *_parts(message)]
        else:
            messages.append(message)
    if mark := ask.cache_mark:
        for index in cache_points([message["role"] for message in messages]):
            _mark(messages[index], mark)
        if parts := request.system_parts:
            messages[0]["content"] = [{"type": "text", "text": part, "cache_control": mark} for part in parts]
    body: Json = {"model": ask.name, "messages": messages, "stream": True}
    if "usage" not in ask.refused:
        body["stream_options"] = {"include_usage": True}
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": dict(t.parameters)},
            }
            for t in request.tools
        ]
    if ask.max_output_tokens:
        body["max_tokens" if "limit" in ask.refused else ask.profile.limit_field] = ask.max_output_tokens
    binds = ask.profile.claude and ask.profile.thinks_unasked and "binding" not in ask.refused
    if binds and ask.endpoint.provider is LITELLM_PROXY:
        # It passes on Anthropic's own fields, and adds the beta header that they call for.
        body |= adaptive_thinking(ask)
    elif ask.effort and ask.endpoint.provider is OPENROUTER:
        body["reasoning"] = {"effort": ask.effort}
    elif ask.effort:
        body["reasoning_effort"] = ask.effort
    return body


def _images_apart(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Move tools' images to a user's message: a tool's has none, and nothing may come between those."""
    due: tuple[Image, ...] = ()
    for turn in (*turns, None):
        if isinstance(turn, ToolTurn):
            due += turn.images
        elif due:
            yield UserTurn("[Axl] The images from those calls, in order:", images=due)
            due = ()
        if turn:
            yield turn


def _message(turn: Turn, ask: WireRequest) -> Json:
    match turn:
        case UserTurn() if turn.images:
            images = ({"type": "image_url", "image_url": {"url": image.url}} for image in turn.images)
            return {"role": "user", "content": [{"type": "text", "text": turn.text}, *images]}
        case UserTurn():
            return {"role": "user", "content": turn.text}
        case ToolTurn():
            return {"role": "tool", "tool_call_id": turn.call, "content": turn.text}
        case AssistantTurn():
            text = "\n\n".join(part.text for part in turn.parts if isinstance(part, Text))
            message: Json = {"role": "assistant", "content": text or None}
            echo = "reasoning" not in ask.refused
            if calls := [_call(part, echo) for part in turn.parts if isinstance(part, ToolCall)]:
                message["tool_calls"] = calls
            if not echo:
                return message
            fields = _reasoning([part for part in turn.parts if isinstance(part, Reasoning)], bool(calls))
            if (inline := fields.pop("content", None)) is not None:
                message["content"] = f"<think>{inline}</think>\n\n{text}"
            return message | (
                fields or ({"reasoning_content": ""} if calls and ask.profile.needs_reasoning else {})
            )


def _call(call: ToolCall, echo: bool) -> Json:
    arguments = call.arguments
    if re.search(r"\\u[dD][89a-fA-F]", arguments):
        # An escaped lone surrogate would become a real one where the server parses the arguments.
        arguments = scrub(json.dumps(json.loads(arguments), ensure_ascii=False))
    kept = opaque_of(call, "chat") if echo else {}
    if call.signature and not kept and echo:
        # Older logs hold Gemini's signature here.
        kept = {"provider_specific_fields": {"thought_signature": call.signature}}
    return {
        **kept,
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def _reasoning(parts: Sequence[Reasoning], calls: bool) -> Json:
    """A reply's reasoning, in the fields in which it came."""
    fields: Json = {}
    for part in parts:
        if kept := opaque_of(part, "chat"):
            fields |= {key: part.text if value is None else value for key, value in kept.items()}
        # Older logs do not name the fields.
        elif part.signature and part.signature.startswith("["):
            with suppress(ValueError):
                return {"reasoning_details": json.loads(part.signature)}
        elif calls and part.signature is None and not part.opaque:
            fields["reasoning_content"] = part.text
    return fields


def _parts(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else cast("list[Json]", content)


def _mark(message: Json, mark: Json) -> None:
    parts = _parts(message)
    message["content"] = [*parts[:-1], {**parts[-1], "cache_control": mark}]


def _as_text(value: JsonValue) -> str:
    """Servers send arguments as an object, and null for nothing."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


_Lenient = Annotated[str, BeforeValidator(_as_text)]


class _Function(Frozen):
    name: _Lenient = ""
    arguments: _Lenient = ""


class _CallDelta(Frozen):
    model_config = ConfigDict(extra="allow")

    index: int | None = None
    id: _Lenient = ""
    type: str | None = None
    function: _Function | None = None


class _ContentPart(Frozen):
    text: str = ""
    thinking: "tuple[_ContentPart, ...]" = ()


class _Delta(Frozen):
    model_config = ConfigDict(extra="allow")

    content: str | tuple[_ContentPart, ...] | None = None
    refusal: str | None = None
    tool_calls: tuple[_CallDelta, ...] | None = None


class _Choice(Frozen):
    delta: _Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: str | None = None
    error: JsonValue = None


class _PromptDetails(Frozen):
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0


class _CostDetails(Frozen):
    upstream_inference_cost: float | None = None


class _ChatUsage(Frozen):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    total_tokens: Count = 0
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cost: JsonValue = None
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None


class _Chunk(Frozen):
    choices: tuple[_Choice, ...] | None = None
    usage: _ChatUsage | None = None


class ChatReader:
    def __init__(self, reply: ReplyBuilder) -> None:
        self._reply = reply
        self._reasoning = reply.add(StreamedPart("reasoning"))
        self._text = reply.add(StreamedPart("text"))
        self._calls: list[tuple[int | None, StreamedPart]] = []
        self._refused = False

    def read(self, event: Mapping[str, JsonValue]) -> None:
        reply = self._reply
        if event.get("error") or event.get("object") == "error":
            raise ProviderError(None, json.dumps(event))
        chunk = _Chunk.model_validate(event)
        if chunk.usage:
            reply.counts = _counts(chunk.usage)
        for choice in (chunk.choices or ())[:1]:
            if choice.error:
                raise ProviderError(None, json.dumps(choice.error))
            if choice.delta:
                self._add(choice.delta)
            if choice.finish_reason:
                self._part_inline_reasoning()
                reply.stop = "refusal" if self._refused else choice.finish_reason
                # A gateway may report as a plain stop what the model's maker called a broken call.
                if re.search("MALFORMED|UNEXPECTED", choice.native_finish_reason or ""):
                    reply.stop = choice.native_finish_reason

    def _add(self, delta: _Delta) -> None:
        reply = self._reply
        if extra := delta.model_extra:
            self._add_reasoning(extra)
        if isinstance(delta.content, tuple):
            for part in delta.content:
                reply.write(self._reasoning, "".join(thought.text for thought in part.thinking))
                reply.write(self._text, part.text)
        else:
            reply.write(self._text, delta.content)
        if delta.refusal:
            self._refused, reply.detail = True, (reply.detail or "") + delta.refusal
            reply.grew(len(delta.refusal))
        for call in delta.tool_calls or ():
            self._add_call(call)

    def _part_inline_reasoning(self) -> None:
        if not self._reasoning.fragments and (found := _INLINE.match(text := self._text.text)):
            self._reasoning.fragments, self._text.fragments = [found[1]], [text[found.end() :]]
            self._reasoning.opaque["content"] = None

    def _add_reasoning(self, extra: Mapping[str, JsonValue]) -> None:
        for key in _SHOWN:
            if (text := extra.get(key)) and isinstance(text, str):
                self._reply.write(self._reasoning, text)
                # None stands for the part's text, so that the log does not hold it twice.
                self._reasoning.opaque[key] = None
                break
        hidden = {k: v for k, v in extra.items() if not (k in _SHOWN and isinstance(v, str))}
        self._keep(self._reasoning, {k: v for k, v in hidden.items() if _KEPT.search(k)})

    def _keep(self, part: StreamedPart, fields: Mapping[str, JsonValue]) -> None:
        for key, value in fields.items():
            if value:
                self._reply.grew(len(str(value)))
                part.opaque[key] = _joined(part.opaque.get(key), value)

    def _add_call(self, delta: _CallDelta) -> None:
        # LiteLLM hides Gemini's signature in the id.
        identifier, _, signature = delta.id.partition("__thought__")
        function = delta.function or _Function()
        name, arguments = function.name, function.arguments
        if not (identifier or name or arguments or self._calls):
            return
        call = self._continued(delta.index, identifier, name, arguments)
        if call is None:
            call = self._reply.add(StreamedPart("call", id=identifier, name=name))
            self._calls.append((delta.index, call))
        elif name != call.name:
            call.name += name
        if arguments.strip() and call.fragments == ["{}"]:
            # Some servers open a call with empty arguments, and then stream the real ones.
            call.fragments.clear()
        self._reply.write(call, arguments)
        call.signature = signature or call.signature
        self._keep(call, delta.model_extra or {})

    def _continued(
        self, index: int | None, identifier: str, name: str, arguments: str
    ) -> StreamedPart | None:
        """The call that a fragment belongs to. An id or an index may be missing, repeated or ever new."""
        latest = [call for _, call in reversed(self._calls)]
        same_index = [call for at, call in reversed(self._calls) if at == index]
        same_id = [call for call in same_index + latest if identifier and call.id == identifier]
        if not name:
            return next(iter(same_id + same_index + latest), None)
        call = next(iter(same_index), None)
        if call is None or (identifier and call.id and identifier != call.id):
            return None
        if name != call.name:
            return None if call.fragments and call.name else call
        starts_again = arguments.lstrip().startswith("{") or (not arguments and not identifier)
        return None if starts_again and _is_object(call.text) else call


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _joined(before: JsonValue, more: JsonValue) -> JsonValue:
    """A field as it would have come without streaming."""
    if isinstance(before, str) and isinstance(more, str):
        return before if before == more else before + more
    if isinstance(before, dict) and isinstance(more, dict):
        return before | more
    if not isinstance(more, list):
        return more
    items = before if isinstance(before, list) else []
    for item in more:
        last = items[-1] if items else None
        if isinstance(last, dict) and isinstance(item, dict) and _continues(last, item):
            for key, value in item.items():
                if value:
                    grows = key in ("text", "summary", "thinking")
                    last[key] = f"{last.get(key) or ''}{value}" if grows else value
        else:
            items.append(item)
    return items


def _continues(last: Mapping[str, JsonValue], item: Mapping[str, JsonValue]) -> bool:
    """Whether `item` is a further fragment of the block `last`. A signature ends a block."""
    whole = "data" in item or last.get("signature")
    return not whole and all(last.get(key) == item.get(key) for key in ("type", "index"))


def _counts(usage: _ChatUsage) -> TokenCounts:
    details = usage.prompt_tokens_details or _PromptDetails()
    cost = usage.cost if isinstance(usage.cost, int | float) else None
    if cost is not None and usage.is_byok and usage.cost_details:
        # With a user's own key for the model's maker, OpenRouter's `cost` is only its fee.
        cost += usage.cost_details.upstream_inference_cost or 0
    return TokenCounts(
        sent=usage.prompt_tokens,
        # Gemini and xAI count reasoning only in the total.
        received=max(
            usage.completion_tokens, usage.prompt_tokens and usage.total_tokens - usage.prompt_tokens
        ),
        cached=details.cached_tokens or usage.prompt_cache_hit_tokens,
        written=details.cache_write_tokens or usage.cache_creation_input_tokens,
        cost_usd=cost if cost is not None and 0 <= cost < 1e6 else None,
    )


CHAT = Wire(
    "/chat/completions",
    chat_body,
    ChatReader,
    {
        "usage": r"stream_options|include_usage",
        "limit": r"max_completion_tokens",
        "binding": r"^(?!.*signature).*(block_binding|output_config|thinking\.adaptive|'thinking')",
        **EFFORT_EXTRA,
        "reasoning": r"(?=.*(reasoning(?!_effort)|thinking_blocks|extra_content|provider_specific))"
        r".*(unknown|unsupported|unrecognized|not (permitted|allowed|supported)|extra_forbidden)",
        **CACHE_EXTRAS,
    },
)

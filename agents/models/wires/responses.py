"""OpenAI's Responses API, used without storage: each request carries the whole history."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cache

from pydantic import Field, JsonValue

from ....protocol.base import Frozen
from ....protocol.content import Part, Reasoning, Text, ToolCall
from ..errors import ProviderError
from ..meter import TokenCounts
from ..port import AssistantTurn, Image, ToolTurn, Turn, UserTurn
from ..providers import CHATGPT
from .reply import ReplyBuilder, StreamedPart
from .wire import EFFORT_EXTRA, Count, Json, Wire, WireRequest, opaque_of

_NAMESPACE = {"name": "axl", "description": "The tools of this session."}
_DELTAS = (
    "response.output_text.delta",
    "response.refusal.delta",
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
    "response.function_call_arguments.delta",
)


def _body(ask: WireRequest) -> Json:
    request, refused = ask.request, ask.refused
    items = [item for turn in ask.turns() for item in _items(turn, phases="phase" not in refused)]
    body: Json = {"model": ask.name, "input": items, "store": False, "stream": True}
    marked = ask.profile.breakpoints and "breakpoint" not in refused and ask.endpoint.provider is not CHATGPT
    if marked and request.system_parts:
        # So that siblings can read what they share. `instructions` cannot carry a mark.
        mark = {"type": "input_text", "prompt_cache_breakpoint": {"mode": "explicit"}}
        content = [mark | {"text": text} for text in request.system_parts]
        items.insert(0, {"type": "message", "role": "system", "content": content})
    elif request.system.strip():
        body["instructions"] = request.system
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": dict(tool.parameters),
                # Otherwise every optional argument becomes a required one.
                "strict": False,
            }
            for tool in request.tools
        ]
    if request.cache_key and "cache_key" not in refused:
        body["prompt_cache_key"] = hashlib.sha256(request.cache_key.encode()).hexdigest()[:32]
    if ask.endpoint.provider is CHATGPT:
        # A plan takes tools only in a namespace, and no limit on the output.
        if request.tools:
            body["tools"] = [{"type": "namespace", **_NAMESPACE, "tools": body["tools"]}]
        for item in items:
            item |= {"namespace": _NAMESPACE["name"]} if item["type"] == "function_call" else {}
    elif ask.max_output_tokens:
        body["max_output_tokens"] = ask.max_output_tokens
    if ask.effort or ask.profile.thinks_unasked:
        summary = {} if "summary" in refused else {"summary": "auto"}
        body["reasoning"] = summary | ({"effort": ask.effort} if ask.effort else {})
        if "include" not in refused:
            body["include"] = ["reasoning.encrypted_content"]
    return body


def _items(turn: Turn, *, phases: bool) -> Iterator[Json]:
    match turn:
        case UserTurn():
            yield {"type": "message", "role": "user", "content": _content(turn.text, turn.images)}
        case ToolTurn():
            output = _content(turn.text, turn.images) if turn.images else turn.text
            yield {"type": "function_call_output", "call_id": turn.call, "output": output}
        case AssistantTurn():
            # The server pairs reasoning with what follows by their ids, so it gets all of them or none.
            whole = all(opaque_of(part, "responses") for part in turn.parts)
            for part in turn.parts:
                if whole or not isinstance(part, Reasoning):
                    yield _item(part, opaque_of(part, "responses") if whole else {}, phases)


def _item(part: Part, kept: Mapping[str, JsonValue], phases: bool) -> Json:
    item: Json = {"id": kept["id"]} if kept.get("id") else {}
    match part:
        case Reasoning():
            item |= {"type": "reasoning", "summary": []}
            if part.text:
                field, kind = (
                    ("content", "reasoning_text") if kept.get("raw") else ("summary", "summary_text")
                )
                item[field] = [{"type": kind, "text": part.text}]
            return item | ({"encrypted_content": kept["encrypted"]} if kept.get("encrypted") else {})
        case ToolCall():
            call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
            return item | {"type": "function_call", **call}
        case Text():
            block: Json = {"type": "output_text", "text": part.text, "annotations": []}
            item |= {"status": "completed", "content": [block]} if item else {"content": part.text}
            item |= {"phase": part.phase} if part.phase and phases else {}
            return item | {"type": "message", "role": "assistant"}


def _content(text: str, images: tuple[Image, ...]) -> list[Json]:
    shown: list[Json] = [{"type": "input_image", "image_url": each.url, "detail": "auto"} for each in images]
    return [{"type": "input_text", "text": text}, *shown]


class _ItemText(Frozen):
    text: str | None = None
    refusal: str | None = None


class _Item(Frozen):
    type: str = ""
    id: str | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    encrypted_content: str | None = None
    content: tuple[_ItemText, ...] | None = None
    summary: tuple[_ItemText, ...] | None = None


class _InputDetails(Frozen):
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0


class _ResponseUsage(Frozen):
    input_tokens: Count = 0
    output_tokens: Count = 0
    input_tokens_details: _InputDetails | None = None


class _Incomplete(Frozen):
    reason: str | None = None


class _Response(Frozen):
    status: str | None = None
    output: tuple[_Item, ...] | None = None
    usage: _ResponseUsage | None = None
    incomplete_details: _Incomplete | None = None
    error: JsonValue = None


@cache
def _no_item() -> _Item:
    return _Item()


@cache
def _no_response() -> _Response:
    return _Response()


class _ResponseEvent(Frozen):
    output_index: int = 0
    summary_index: int = 0
    delta: str = ""
    item: _Item = Field(default_factory=_no_item)
    response: _Response = Field(default_factory=_no_response)


class _ResponseReader:
    def __init__(self, reply: ReplyBuilder) -> None:
        self._reply = reply
        self._open: dict[int, StreamedPart] = {}
        self._refusal: str | None = None

    def read(self, event: Mapping[str, JsonValue]) -> None:
        reply = self._reply
        match event.get("type"):
            case kind if kind in _DELTAS:
                more = _ResponseEvent.model_validate(event)
                if more.output_index not in self._open and kind == _DELTAS[0]:
                    # Some servers announce no item.
                    self._open[more.output_index] = reply.add(StreamedPart("text"))
                if part := self._open.get(more.output_index):
                    reply.write(part, more.delta)
            case "response.reasoning_summary_part.added":
                more = _ResponseEvent.model_validate(event)
                if more.summary_index and (part := self._open.get(more.output_index)):
                    reply.write(part, "\n\n")
            case "response.output_item.added":
                start = _ResponseEvent.model_validate(event)
                if part := self._start(start.item):
                    self._open[start.output_index] = part
            case "response.output_item.done":
                done = _ResponseEvent.model_validate(event)
                self._finish(self._open.pop(done.output_index, None), done.item)
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._end(kind.removeprefix("response."), _ResponseEvent.model_validate(event).response)
            case kind if kind == "error" or event.get("error"):
                raise ProviderError(None, json.dumps(event))
            case _ if any(part.kind == "reasoning" for part in self._open.values()):
                # Reasoning with no summary shows nothing but keep-alives.
                reply.alive()
            case _:
                pass

    def _start(self, item: _Item) -> StreamedPart | None:
        self._reply.alive()
        match item.type:
            case "message":
                return self._reply.add(StreamedPart("text", phase=item.phase))
            case "reasoning":
                return self._reply.add(StreamedPart("reasoning"))
            case "function_call":
                return self._reply.add(StreamedPart("call", id=item.call_id or "", name=item.name or ""))
            case _:
                return None

    def _finish(self, part: StreamedPart | None, item: _Item) -> None:
        """Take an item as it is when whole, which counts over what was streamed of it."""
        if not (part := part or self._start(item)):
            self._reply.add_unknown(item.type)
            return
        texts = [each.text or each.refusal or "" for each in item.content or item.summary or ()]
        whole = item.arguments or ("" if part.kind == "text" else "\n\n").join(texts)
        if whole and part.fragments:
            part.fragments = [whole]
        else:
            self._reply.write(part, whole)
        self._refusal = next((each.refusal for each in item.content or () if each.refusal), self._refusal)
        part.id, part.name, part.phase = (
            item.call_id or part.id,
            item.name or part.name,
            item.phase or part.phase,
        )
        if part.kind != "reasoning":
            part.opaque = {"id": item.id}
        elif item.encrypted_content or item.content:
            # An id alone would name an item that the server has not stored.
            part.opaque = {"id": item.id, "encrypted": item.encrypted_content, "raw": bool(item.content)}
            self._reply.grew(len(item.encrypted_content or ""))

    def _end(self, kind: str, response: _Response) -> None:
        reply = self._reply
        if usage := response.usage:
            details = usage.input_tokens_details or _InputDetails()
            cached, written = details.cached_tokens, details.cache_write_tokens
            reply.counts = TokenCounts(usage.input_tokens, usage.output_tokens, cached, written)
        if kind == "failed" or response.error:
            raise ProviderError(None, json.dumps({"error": response.error or "no reason given"}))
        # Some servers send items only here, or never say that the last one is done.
        streamed, called = bool(reply.streamed), bool(reply.calls)
        for index, item in enumerate(response.output or ()):
            if index in self._open or not (called if item.type == "function_call" else streamed):
                self._finish(self._open.pop(index, None), item)
        stop = (response.status or kind) if kind == "completed" else kind
        if response.incomplete_details:
            stop = response.incomplete_details.reason or stop
        reply.stop, reply.detail, reply.closed = "refusal" if self._refusal else stop, self._refusal, True


RESPONSES = Wire(
    "/responses",
    _body,
    _ResponseReader,
    {
        "summary": r"reasoning\.summary|reasoning summar",
        "include": r"\binclude\b|encrypted content is not supported",
        "cache_key": r"prompt_cache_key",
        "breakpoint": r"prompt_cache_breakpoint|system messages? (is|are) not",
        "phase": r"\bphase\b",
        **EFFORT_EXTRA,
    },
    history="input",
)

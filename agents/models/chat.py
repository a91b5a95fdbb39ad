"""A `ModelRequest` as LiteLLM's arguments, less whatever the chosen provider would refuse."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

from ...protocol.base import scrub
from ...protocol.content import Reasoning, Text, ToolCall
from ...protocol.spec import ModelChoice
from .port import AssistantTurn, Image, ModelRequest, ToolTurn, Turn, UserTurn
from .providers import ANTHROPIC, OLLAMA, OPENROUTER, provider_of

# Ollama's own default is a few thousand tokens, and it drops what does not fit without a word.
OLLAMA_CONTEXT_TOKENS = 32_768

# The tokens that LiteLLM allows Claude for each effort.
_THINKING_BUDGETS = {"minimal": 1024, "low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}

Json = dict[str, object]


def chat_request(
    request: ModelRequest, choice: ModelChoice, *, reasoning: bool = True, adaptive: bool = False
) -> Json:
    """`reasoning=False` leaves out the earlier reasoning, for a provider that has refused it.

    `adaptive`: the model decides at each step whether to think, so a turn with no thinking is in order.
    """
    provider = provider_of(choice.name)
    claude = provider is ANTHROPIC or (provider is OPENROUTER and "/anthropic/" in choice.name)
    turns = _merged(_images_apart(_portable(request, choice.name if reasoning else None)))
    messages: list[Json] = (
        [{"role": "system", "content": scrub(request.system)}] if request.system.strip() else []
    )
    messages += (_message(turn, choice.name) for turn in turns)
    if claude and request.purpose == "step":
        _mark_for_caching(messages)
    options: Json = {"model": choice.name, "messages": messages}
    if request.tools:
        options["tools"] = [
            {
                "type": "function",
                # A copy, since LiteLLM edits schemas in place.
                "function": _copy(
                    {"name": t.name, "description": t.description, "parameters": dict(t.parameters)}
                ),
            }
            for t in request.tools
        ]
    if choice.max_output_tokens:
        options["max_tokens"] = choice.max_output_tokens
    budgeted = claude and not adaptive
    if (effort := choice.reasoning_effort) and not (budgeted and _in_unsigned_tool_loop(turns)):
        limit = choice.max_output_tokens
        if not (budgeted and limit and limit <= _THINKING_BUDGETS.get(effort, 0)):
            options["reasoning_effort"] = effort
        elif limit // 2 >= _THINKING_BUDGETS["minimal"]:
            # The thinking must leave room for an answer.
            options["thinking"] = {"type": "enabled", "budget_tokens": limit // 2}
    if provider is OLLAMA:
        options["num_ctx"] = choice.context_tokens or OLLAMA_CONTEXT_TOKENS
    return options


def _copy(value: object) -> object:
    return json.loads(scrub(json.dumps(value, ensure_ascii=False)))


def _portable(request: ModelRequest, model: str | None) -> Iterator[Turn]:
    for turn in request.turns:
        match turn:
            case AssistantTurn():
                own = turn.model == model and bool(request.tools)
                parts = [p for part in turn.parts if (p := _portable_part(part, own, bool(request.tools)))]
                if not all(isinstance(part, Reasoning) for part in parts):
                    yield replace(turn, parts=tuple(parts))
            case ToolTurn() if not request.tools:
                text = f"[{'Error from' if turn.error else 'Result of'} {turn.name}]\n{turn.text}"
                yield UserTurn(text, images=turn.images)
            case ToolTurn():
                yield turn
            case UserTurn():
                yield turn if turn.text.strip() else UserTurn("(empty message)")


def _portable_part(
    part: Text | Reasoning | ToolCall, own: bool, tools: bool
) -> Text | Reasoning | ToolCall | None:
    match part:
        case Text():
            return part if part.text.strip() else None
        case Reasoning():
            return part if own else None
        case ToolCall() if not tools:
            # Providers refuse the history of a tool that the request does not define.
            return Text(text=f"[Called {part.name} with {part.arguments}]")
        case ToolCall():
            return part if own or not part.signature else part.model_copy(update={"signature": None})


def _images_apart(turns: Iterator[Turn]) -> Iterator[Turn]:
    """OpenAI's format has no image in a tool's message, and nothing may come between such messages."""
    due: tuple[Image, ...] = ()
    for turn in (*turns, None):
        if isinstance(turn, ToolTurn):
            due += turn.images
        elif due:
            yield UserTurn("[Axl] The images from those calls, in order:", images=due)
            due = ()
        if turn:
            yield turn


def _merged(turns: Iterator[Turn]) -> list[Turn]:
    """Many chat templates insist that the roles alternate, beginning with the user."""
    merged: list[Turn] = []
    for turn in turns:
        match merged[-1] if merged else None, turn:
            case UserTurn() as first, UserTurn() as second:
                merged[-1] = UserTurn(f"{first.text}\n\n{second.text}", images=first.images + second.images)
            case AssistantTurn(parts=before), AssistantTurn(parts=after):
                merged[-1] = replace(turn, parts=(*(p for p in before if isinstance(p, Text)), *after))
            case None, AssistantTurn():
                merged += [UserTurn("(The conversation so far follows.)"), turn]
            case _:
                merged.append(turn)
    return merged


def _message(turn: Turn, model: str) -> Json:
    match turn:
        case UserTurn() if turn.images:
            images = ({"type": "image_url", "image_url": {"url": image.url}} for image in turn.images)
            return {"role": "user", "content": [{"type": "text", "text": scrub(turn.text)}, *images]}
        case UserTurn():
            return {"role": "user", "content": scrub(turn.text)}
        case ToolTurn():
            text = scrub(turn.text) if turn.text.strip() else "(no output)"
            return {"role": "tool", "tool_call_id": turn.call, "content": text}
        case AssistantTurn():
            text = "\n\n".join(part.text for part in turn.parts if isinstance(part, Text))
            message: Json = {"role": "assistant", "content": scrub(text) or None}
            if calls := [_call(part) for part in turn.parts if isinstance(part, ToolCall)]:
                message["tool_calls"] = calls
            return message | _reasoning(
                [p for p in turn.parts if isinstance(p, Reasoning)], model, bool(calls)
            )


def _call(call: ToolCall) -> Json:
    arguments = scrub(call.arguments)
    if re.search(r"\\u[dD][89a-fA-F]", arguments):
        # An escaped lone surrogate would become a real one where LiteLLM parses the arguments.
        arguments = scrub(json.dumps(json.loads(arguments), ensure_ascii=False))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    message: Json = {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
    if call.signature:
        message["provider_specific_fields"] = {"thought_signature": call.signature}
    return message


def _reasoning(parts: Sequence[Reasoning], model: str, calls: bool) -> Json:
    provider, signed = provider_of(model), [part for part in parts if part.signature]
    if provider is OPENROUTER and signed:
        with suppress(ValueError):
            return {"reasoning_details": json.loads(signed[-1].signature or "")}
    if provider is ANTHROPIC or signed:
        blocks = [
            {"type": "redacted_thinking", "data": part.signature}
            if part.redacted
            else {"type": "thinking", "thinking": part.text, "signature": part.signature}
            for part in signed
        ]
        return {"thinking_blocks": blocks} if blocks else {}
    # Servers that show their reasoning want it back beside the calls that it led to.
    return {"reasoning_content": scrub("".join(part.text for part in parts))} if parts and calls else {}


def _in_unsigned_tool_loop(turns: Sequence[Turn]) -> bool:
    """Claude refuses to start thinking in the middle of a tool loop that began without it."""
    opening: AssistantTurn | None = None
    for before, turn in zip([None, *turns], turns, strict=False):
        if isinstance(turn, AssistantTurn):
            opening = opening or turn
        elif isinstance(turn, UserTurn) and not isinstance(before, ToolTurn):
            opening = None
    return bool(opening and not any(isinstance(p, Reasoning) and p.signature for p in opening.parts))


def _mark_for_caching(messages: list[Json]) -> None:
    """The system prompt, which siblings share; the previous request's end, to read; this one's, to write."""
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index in {0, answers[-1] - 1 if answers else 0, len(messages) - 1}:
        message = messages[index]
        if message["role"] == "tool":
            message["cache_control"] = {"type": "ephemeral"}
        elif isinstance(message["content"], list):
            cast(list[Json], message["content"])[-1]["cache_control"] = {"type": "ephemeral"}
        else:
            text = message["content"]
            message["content"] = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]

"""What real providers refuse in a request, as pure functions of its body."""

import hashlib
import json
import re


def signature_of(model, thinking):
    """What the loopback provider seals its thinking with."""
    return "sig" + hashlib.sha256(f"{model}\0{thinking}".encode()).hexdigest()[:24]


def text_of(content):
    if isinstance(content, list):
        return "\n".join(text_of(block.get("text") or block.get("content")) for block in content)
    return content or ""


def _general(body):
    try:
        json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        yield "the body holds a lone surrogate"
    if not body.get("messages"):
        yield "messages must not be empty"
    if body.get("tools") == []:
        yield "tools must not be an empty list"


def _call(identifier, name, seen, longest):
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{longest}}}", identifier or ""):
        yield f"ill-formed tool call id {identifier!r}"
    if identifier in seen:
        yield f"duplicate tool call id {identifier!r}"
    seen.add(identifier)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name or ""):
        yield f"ill-formed tool name {name!r}"


def _is_object(text):
    def refuse(constant):
        raise ValueError(constant)

    try:
        return isinstance(json.loads(text, parse_constant=refuse), dict)
    except (ValueError, TypeError):
        return False


def openai_faults(body):
    faults, seen, due, previous = list(_general(body)), set(), [], "system"
    for message in body.get("messages") or []:
        role, calls = message.get("role"), message.get("tool_calls")
        if foreign := set(message) & {"thinking_blocks", "cache_control"}:
            faults.append(f"unknown field {min(foreign)}")
        marked = isinstance(message.get("content"), list) and any(
            "cache_control" in b for b in message["content"]
        )
        if marked and not any(name in body.get("model", "") for name in ("claude", "sonnet")):
            faults.append("unknown field cache_control")
        if role == "tool":
            if message.get("tool_call_id") in due:
                due.remove(message["tool_call_id"])
            else:
                faults.append(f"tool message {message.get('tool_call_id')!r} answers no open call")
        elif due:
            faults.append(f"tool calls {due} have no tool message")
            due = []
        if role not in ("system", "developer", "user", "assistant", "tool"):
            faults.append(f"unknown role {role!r}")
        if role == "system" and previous != "system":
            faults.append("a system message must come first")
        if role == "assistant" and previous in ("system", "assistant"):
            faults.append(f"an assistant message follows a {previous} message")
        if calls == []:
            faults.append("tool_calls must not be an empty list")
        if not calls and not text_of(message.get("content")).strip():
            faults.append(f"empty {role} message")
        for call in calls or []:
            faults += _call(call.get("id"), call["function"].get("name"), seen, 40)
            if not _is_object(call["function"].get("arguments")):
                faults.append(f"the arguments of {call.get('id')!r} are not a JSON object")
            due.append(call.get("id"))
        previous = role
    if due:
        faults.append(f"tool calls {due} have no tool message")
    if previous not in ("user", "tool"):
        faults.append("the last message must be a user's or a tool's")
    return faults


def as_chat(body):
    """The messages that a request to the Responses API amounts to."""
    messages = [{"role": "system", "content": body["instructions"]}] if "instructions" in body else []
    for item in body.get("input") or []:
        content = item.get("content") or item.get("output") or ""
        if isinstance(content, list):
            content = [{"type": "text", "text": b["text"]} if "text" in b else b for b in content]
        if item["type"] == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": content})
        elif item.get("role") in ("user", "system"):
            messages.append({"role": item["role"], "content": content})
        elif item["type"] != "reasoning":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": []})
            if item["type"] == "message":
                messages[-1]["content"] += blocks_of({"content": content})
            else:
                function = {"name": item["name"], "arguments": item["arguments"]}
                messages[-1].setdefault("tool_calls", []).append(
                    {"id": item["call_id"], "function": function}
                )
    return messages


def responses_faults(body):
    faults, items = openai_faults(body | {"messages": as_chat(body)}), body.get("input") or []
    if body.get("store") is not False:
        faults.append("the request would be stored")
    if any(tool.get("strict") is not False for tool in body.get("tools", []) if tool["type"] == "function"):
        faults.append("a strict tool has no optional arguments")
    for item, after in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning":
            if item.get("encrypted_content") != signature_of(body["model"], text_of(item["summary"])):
                faults.append("The encrypted content could not be verified")
            if "id" not in after:
                faults.append("An item of type 'reasoning' was provided without its required following item")
    return faults


def blocks_of(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def anthropic_faults(body):
    faults, seen, due = list(_general(body)), set(), []
    messages = body.get("messages") or []
    for number, message in enumerate(messages):
        role, blocks = message.get("role"), blocks_of(message)
        if role != ("user", "assistant")[number % 2]:
            faults.append("roles must alternate, beginning with user")
        if not blocks:
            faults.append(f"empty {role} message")
        leading = [block.get("tool_use_id") for block in blocks[: len(due)]]
        results = [block for block in blocks if block["type"] == "tool_result"]
        if sorted(map(str, leading)) != sorted(map(str, due)) or len(results) != len(due):
            faults.append(f"message {number} must begin with exactly the tool results of {due}")
        due = []
        for block in blocks:
            if block["type"] == "text" and not block["text"].strip():
                faults.append("text content blocks must contain non-whitespace text")
            elif block["type"] == "tool_use":
                faults += _call(block.get("id"), block.get("name"), seen, 64)
                if not isinstance(block.get("input"), dict):
                    faults.append(f"the input of {block.get('id')!r} is not an object")
                due.append(block.get("id"))
            elif block["type"] == "thinking":
                if block.get("signature") != signature_of(body.get("model"), block.get("thinking")):
                    faults.append("Invalid `signature` in `thinking` block")
            elif block["type"] == "tool_result" and block.get("is_error") and not block.get("content"):
                faults.append("an error result must not be empty")
        if role == "assistant" and blocks and blocks[-1]["type"] == "thinking":
            faults.append("the final block in an assistant message cannot be thinking")
    if messages and messages[-1].get("role") != "user":
        faults.append("the last message must be the user's")
    if seen and not body.get("tools"):
        faults.append("requests with tool_use blocks must define tools")
    if json.dumps(body).count('"cache_control": {') > 4:
        faults.append("at most 4 blocks may have cache_control")
    if not body.get("max_tokens"):
        faults.append("max_tokens is required")
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled":
        if thinking["budget_tokens"] >= body.get("max_tokens", 0):
            faults.append("max_tokens must be greater than thinking.budget_tokens")
        turn = _open_tool_turn(messages)
        if turn and blocks_of(turn)[0]["type"] not in ("thinking", "redacted_thinking"):
            faults.append("with thinking enabled, the final assistant turn must start with a thinking block")
    return faults


FAULTS = {"openai": openai_faults, "anthropic": anthropic_faults, "responses": responses_faults}


def _open_tool_turn(messages):
    """The assistant message that began the tool loop in which the request ends."""
    first = None
    for message in messages:
        if message.get("role") == "assistant":
            first = first or message
        elif not any(block["type"] == "tool_result" for block in blocks_of(message)):
            first = None
    return first

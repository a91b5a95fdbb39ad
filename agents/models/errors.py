"""What a provider's error means: try again, pause, compact or stop. It is classed by status and body."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Literal
from urllib.parse import urlsplit

from pydantic import JsonValue

from ...protocol.base import scrub
from .accounts import Endpoint
from .port import ContextOverflow, ModelFailed, ModelMisconfigured, QuotaSpent

LONGEST_WAIT_SECONDS = 120
"""A provider that asks for more has run out of quota in all but name, so the tree pauses."""
BODY_BYTES = 20_000
"""How much of an error's body is looked at."""

_UNPAID = (
    r"insufficient[_ ](quota|credits?|balance|funds)|credit balance is too low|billing[_ ](hard[_ ])?limit|"
    r"reached your .{0,40}(usage|spend(ing)?) limit|key limit exceeded|billing_error|"
    r"budget_exceeded|used all available credits"
)
# A 429 is about a limit for certain, so looser words may tell which one.
_SPENT = rf"{_UNPAID}|exceeded.(your )?current.quota|usage[_ ]limit|spend(ing)? limit"
_OVERFLOWS = (
    r"context[_ ](length|window|size|limit)",  # OpenAI, OpenRouter, vLLM, llama.cpp, LM Studio, MiniMax
    r"prompt (is )?too long",  # Anthropic, Ollama
    r"input is too long",  # Bedrock
    r"request[_ ]too[_ ]large",  # Anthropic's limit in bytes, and a request above a whole minute's tokens
    r"exceeds the maximum number of tokens",  # Gemini
    r"maximum prompt length",  # xAI
    r"reduce the length of the messages",  # Groq, Cerebras
    r"exceeded model token limit",  # Kimi
    r"prompt token count of \d+ exceeds",  # GitHub Copilot
    r"exceed the configured limit",  # Azure
    r"maximum model length",  # vLLM
    r"range of input length should be",  # Alibaba
    r"prompt exceeds max length",  # Z.ai
    r"`inputs` (tokens \+ `max_new_tokens`|must have less than)",  # Text Generation Inference
    r"(input length|token count).{0,30} exceeds (the )?maximum",  # SGLang, NVIDIA
    r"model only supports up to",  # Vertex
    r"request payload size exceeds",  # Gemini's limit in bytes
    r"exceed max message tokens",  # Volcengine
    r"too many tokens(?!, please wait)",  # Cohere. Bedrock's limit on the rate begins alike
    r"exceed the total tokens limit",  # watsonx
)
_NO_TOOLS = (
    r"not support (tools|tool[ _](use|call)|function[ _]call)|support tool use|enable-auto-tool-choice|"
    r"(tools?|tool calling|function calling)\W* (is|are) not (supported|enabled)|tools param requires"
)
# An error inside a stream has no status of its own. By its type or code, it stands for one.
_STATUSES = (
    (r"rate_limit|quota|usage_limit|resource_exhausted|throttling", 429),
    (r"authentication|invalid_api_key", 401),
    (r"permission|not_eligible|not_authorized", 403),
    (r"image|unsupported|mismatch", 400),
    (r"not_found", 404),
    (r"invalid|context_length|_policy|too_large|billing|validation", 400),
)


class ProviderError(Exception):
    """An error as a server sent it. Its text may quote a key, so only `explain` reads it."""

    def __init__(self, status: int | None, body: str, headers: Mapping[str, str] | None = None) -> None:
        """`status`: None for an error that came inside a stream."""
        super().__init__()
        self.status, self.body, self.headers = status, body[:BODY_BYTES], headers or {}


class RetryableError(ModelFailed):
    """A fault that another try may not meet."""

    def __init__(
        self,
        kind: Literal["rate", "server", "unreachable", "stall", "cut", "unusable"],
        message: str,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class ToolsRefused(ModelMisconfigured):
    pass


class KeyRefused(ModelMisconfigured):
    pass


class RequestRefused(ModelFailed):
    """The server takes something in the request for invalid. A plainer request may pass."""

    def __init__(self, message: str, words: str) -> None:
        super().__init__(message)
        self.words = words
        """The provider's own, with its codes for the error."""


def explain(error: ProviderError, endpoint: Endpoint) -> ModelFailed:
    body, model = endpoint.conceal(error.body), endpoint.model
    message, codes = _read(body)
    # Again, since the body may hold a secret with JSON's escapes in it.
    message = endpoint.conceal(message)
    status, said = error.status or _status_of(codes), one_line(message)
    wait = _seconds_named(body) if (asked := seconds_to_wait(error.headers)) is None else asked
    # A refusal may quote the conversation, whose words say nothing about the cause.
    own = map(_unquoted, (message, *_relayed(message)))
    words = body if status == 429 else " ".join((*own, *codes))

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, words, re.IGNORECASE))

    if status == 429 and says(r'\blimit: 0\b|"quotaValue": ?"0"'):
        other = endpoint.provider.free_model
        way_out = f"Pay for it, or use --model {other}." if other and other != model else "Choose another."
        return ModelMisconfigured(f"This key has no quota at all for {model}. {way_out}")
    # Gemini words its limits per minute like a spent quota.
    lasting = says("per[- ]?day") or (says(_SPENT) and not says("PerMinute"))
    lasting = lasting or (wait or 0) > LONGEST_WAIT_SECONDS
    if status == 402 or (status == 429 and lasting) or (status in (400, 403) and says(_UNPAID)):
        until = datetime.now(UTC) + timedelta(seconds=wait) if wait else _time_named(body)
        return QuotaSpent(f"The quota or balance for {model} is spent: {said}", until)
    if status == 429 and not says("request too large"):
        return RetryableError("rate", f"{model} is rate limited: {said}", wait)
    if status == 413 or says("|".join(_OVERFLOWS)):
        return ContextOverflow(f"The conversation is too long for {model}: {said}")
    if status == 401 or says("API key not valid|API_KEY_INVALID"):
        key = f"refused the key from {endpoint.key_source}" if endpoint.key_source else "needs a key"
        return KeyRefused(f"{endpoint.server} {key}. Set a valid one, or run `axl login`.")
    if status == 407:
        return ModelMisconfigured(
            "The proxy refused the request. Check the user and password in HTTPS_PROXY."
        )
    if 300 <= status < 400:
        target = one_line(endpoint.conceal(error.headers.get("location", "another address")))
        return ModelMisconfigured(f"{endpoint.server} redirects to {target} Set base_url to the new address.")
    if says(_NO_TOOLS):
        return ToolsRefused(f'{model} cannot call tools: {said} Set tool_calling to "auto" or "json".')
    # OpenRouter refuses an image with a 404, and llama.cpp with a 500.
    blind = status in (404, 500) and says(
        r"(support|accept)\w* image|image.{0,20} not supported|multi-?modal"
    )
    if not blind and (
        status == 404 or says(r"not a valid model|invalid model|model_not_found|model \S+ not found")
    ):
        advice = "Try `axl models`."
        if endpoint.wire in ("chat", "responses") and not urlsplit(endpoint.api_root).path.strip("/"):
            advice = "Check the model's name, and the address: most servers need /v1 at its end."
        return ModelMisconfigured(f"{endpoint.server} does not know {model}: {said} {advice}")
    if status == 403:
        return ModelMisconfigured(f"{endpoint.server} denied access to {model}: {said}")
    if blind or status in (400, 415, 422):
        return RequestRefused(f"{model} refused the request: {said}", words)
    if status < 500 and status not in (408, 409, 424, 425, 499):
        return ModelFailed(f"{model} refused the request: {said}")
    if error.status is None and not says("overloaded"):
        return RetryableError("cut", f"The answer from {model} broke off: {said}")
    return RetryableError("server", f"{model} failed: {said}", wait)


def one_line(text: str) -> str:
    """A server's text as one short sentence for a person."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]|<[^<>]*>", " ", scrub(text[:4000]))
    return f"{' '.join(text.split())[:300].rstrip('.') or 'no reason given'}."


def _read(body: str) -> tuple[str, list[str]]:
    """The message in an error's body, and its codes. A body of an unknown shape is its own message."""
    codes: list[str] = []

    def message(value: JsonValue) -> str | None:
        match value:
            case str():
                with suppress(ValueError):
                    return message(json.loads(value)) if value.lstrip()[:1] in ("{", "[") else value
                return value
            case [first, *_]:
                return message(first)
            case dict():
                for key in ("code", "type", "status", "param", "loc"):
                    if isinstance(code := value.get(key), str | int | list):
                        codes.append(str(code))
                # OpenRouter has the words of the provider behind it in `metadata.raw`.
                keys = ("error", "metadata", "raw", "message", "Message", "msg", "detail")
                return next(filter(None, (message(value.get(key)) for key in keys)), None)
            case _:
                return None

    with suppress(RecursionError):
        return message(body) or body, codes
    return body, []


def _status_of(codes: list[str]) -> int:
    numbers = (int(code) for code in codes if re.fullmatch(r"[45]\d\d", code))
    named = (status for pattern, status in _STATUSES if re.search(pattern, " ".join(codes), re.IGNORECASE))
    return next(numbers, None) or next(named, 500)


def _relayed(message: str) -> list[str]:
    """The messages of the errors that a gateway has put inside its own, as JSON or as Python prints it."""
    return [found[2] for found in re.finditer(r"""(["'])message\1: ?\1((?:\\.|(?!\1)[^\\])*)""", message)]


def _unquoted(message: str) -> str:
    """Leave out quoted phrases. A quoted word stays: it is the name of a field."""
    quotation = r"""(?s)(?<!\w)(["'`])(?:(?!\1).)*(?:\1|$)"""
    return re.sub(quotation, lambda found: "" if " " in found[0] else found[0], message)


def seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    lowered = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := lowered.get(name, "")):
            return float(value) * unit
    with suppress(ValueError, TypeError):
        return max(
            0, (parsedate_to_datetime(lowered.get("retry-after", "")) - datetime.now(UTC)).total_seconds()
        )
    return None


def _seconds_named(text: str) -> float | None:
    if found := re.search(r"resets_in_seconds\W+(\d{1,8})", text):
        return float(found[1])
    span = r"(?:(\d{1,3})h)?(?:(\d{1,4})m)?(\d{1,6}(?:\.\d+)?)s"
    found = re.search(rf"(?:retryDelay\W+|(?:retry|try again) in ){span}", text)
    return found and int(found[1] or 0) * 3600 + int(found[2] or 0) * 60 + float(found[3])


def _time_named(text: str) -> datetime | None:
    with suppress(ValueError):
        if found := re.search(r"(\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC", text):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}Z")
    return None

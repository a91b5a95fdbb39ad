"""Token counts where no provider gives them."""

from collections.abc import Iterable

from ...protocol.content import Reasoning, Text, ToolCall
from .port import AssistantTurn, ModelRequest

_CHARACTERS_PER_TOKEN = 4


def estimate_usage(request: ModelRequest, reply: Iterable[Text | Reasoning | ToolCall]) -> tuple[int, int]:
    """The tokens sent and the tokens received."""
    sent = (
        len(request.system)
        + sum(len(tool.description) + len(str(tool.parameters)) for tool in request.tools)
        + sum(_size(t.parts) if isinstance(t, AssistantTurn) else len(t.text) for t in request.turns)
    )
    return -(-sent // _CHARACTERS_PER_TOKEN), -(-_size(reply) // _CHARACTERS_PER_TOKEN)


def _size(parts: Iterable[Text | Reasoning | ToolCall]) -> int:
    return sum(len(p.name) + len(p.arguments) if isinstance(p, ToolCall) else len(p.text) for p in parts)

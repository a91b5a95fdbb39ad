"""Budgets, and the guard against an agent that goes in circles."""

from dataclasses import dataclass

from ..protocol.content import ToolCall, ToolResult, Usage
from ..protocol.errors import NotAllowed
from ..protocol.spec import Budget

WARN_AT_REPEAT = 3
STOP_AT_REPEAT = 5


def spent(budget: Budget, usage: Usage, seconds: float) -> str | None:
    """Which part of `budget` is used up, as a sentence."""
    if budget.usd is not None and usage.cost_usd is None:
        return f"The budget of ${budget.usd:g} cannot be kept: a model with no known price answered."
    if budget.usd is not None and (usage.cost_usd or 0) >= budget.usd:
        return f"The budget of ${budget.usd:g} is spent (${usage.cost_usd:.4f})."
    if budget.tokens is not None and usage.tokens >= budget.tokens:
        return f"The budget of {budget.tokens:,} tokens is spent ({usage.tokens:,})."
    if budget.minutes is not None and seconds >= 60 * budget.minutes:
        return f"The budget of {budget.minutes:g} minutes is spent."
    return None


def narrow_budget(wanted: Budget, above: Budget) -> None:
    for unit in Budget.model_fields:
        asked, limit = getattr(wanted, unit), getattr(above, unit)
        if asked is not None and limit is not None and asked > limit:
            raise NotAllowed(
                f"A budget of {asked:g} {unit} is more than the parent's {limit:g}. Ask for less."
            )


def unpriced(model: str) -> str:
    return f"A USD budget needs a price, and none is known for {model}. Use a budget of tokens or minutes."


@dataclass
class Repeats:
    """Counts the replies in a row that made the same calls and got the same errors."""

    count: int = 0
    _last: object = None

    def see(self, outcomes: list[tuple[ToolCall, ToolResult]]) -> None:
        failed = all(result.error for _, result in outcomes)
        # Only an error's end is compared: its start can name a new file of kept output each time.
        mark = [(call.name, call.arguments, result.text[-200:]) for call, result in outcomes]
        self.count = (self.count + 1 if mark == self._last else 1) if failed else 0
        self._last = mark

"""A usage report as cells, the same in every client."""

from collections.abc import Sequence

from ...protocol.finding import Grouping, Spend, Spending
from ...sdk.text import one_line
from .display import count, model_label, money, tokens

_TITLES = ("REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST")
FIGURES = len(_TITLES)
"""How many cells at the end of a row are figures."""


def rows(found: Spending, by: Sequence[Grouping]) -> list[list[str]]:
    """The titles, the rows, and the total."""
    return [
        [*(key.upper() for key in by), *_TITLES],
        *([*(_label(row, key) for key in by), *_figures(row)] for row in found.rows),
        [*("" if at else "total" for at in range(len(by))), *_figures(found.total)],
    ]


def unpriced(found: Spending) -> str:
    requests = found.total.unpriced_requests
    return f"$? stands for {count(requests, 'request')} whose price is unknown." if requests else ""


def _label(row: Spend, key: Grouping) -> str:
    return one_line(model_label(row.model) if key == "model" else getattr(row, key), 200)


def _figures(row: Spend) -> list[str]:
    partly = f"{money(row.known_cost_usd)} + " if row.cost_usd is None and row.known_cost_usd else ""
    amounts = map(tokens, (row.input_tokens, row.cached_tokens, row.output_tokens))
    return [f"{row.requests:,}", *amounts, partly + money(row.cost_usd)]

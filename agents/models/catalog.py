"""Models' context windows and prices: from the `prices` setting, else from LiteLLM's table.

The table is read as a file, since importing LiteLLM takes seconds.
"""

import importlib.util
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...protocol.errors import BadConfiguration
from ...protocol.settings import ModelPrices
from .providers import LITELLM_PROXY, OPENROUTER, VERCEL, full_name

Row = Mapping[str, Any]

# Models that are newer than the table, each with a listed one of the same window and prices.
LISTED_AS = {"claude-sonnet-5-6": "claude-sonnet-5-5", "claude-opus-5-6": "claude-opus-5-5"}
_GATEWAYS = (OPENROUTER.name, VERCEL.name, LITELLM_PROXY.name)
_ROW_BYTES = 32_000


@dataclass(frozen=True)
class Prices:
    """In USD for one token of a request that has more than `above` tokens of input."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_write: float
    above: int = 0


@dataclass(frozen=True)
class CatalogEntry:
    context_tokens: int | None = None
    output_tokens: int | None = None
    tiers: tuple[Prices, ...] = ()
    """By rising `above`. Empty: the price is unknown."""
    calls_tools: bool | None = None
    sees_images: bool | None = None
    responses_only: bool = False

    def overridden(self, setting: Mapping[str, ModelPrices], model: str) -> "CatalogEntry":
        """Apply the `prices` setting, which may name the model with or without its provider."""
        names = model, model.replace("ollama_chat/", "ollama/", 1), model.partition("/")[2]
        given = next((setting[name] for name in names if name in setting), None)
        if given is None:
            return self
        entry = replace(self, context_tokens=given.context_tokens or self.context_tokens)
        if given.input is None or given.output is None:
            return entry
        read = given.input if given.cache_read is None else given.cache_read
        write = given.input if given.cache_write is None else given.cache_write
        hour = max(write, 2 * given.input)
        prices = Prices(given.input / 1e6, given.output / 1e6, read / 1e6, write / 1e6, hour / 1e6)
        return replace(entry, tiers=(prices,))


def find_entry(model: str) -> CatalogEntry:
    """Read one model's entry, which takes a small part of the time of the whole table. Blocks."""
    data = _table_bytes()

    def row(key: str) -> Row | None:
        name = json.dumps(key).encode() + b":"
        if (start := data.find(name)) < 0:
            return None
        text = data[start + len(name) :][:_ROW_BYTES].decode(errors="replace").lstrip()
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith("{") else None

    return look_up(row, model)


def read_table() -> Mapping[str, Row]:
    """Read every row. Blocks."""
    table: dict[str, Row] = json.loads(_table_bytes())
    return {new: table[old] for new, old in LISTED_AS.items() if old in table} | table


def look_up(row_of: Callable[[str], Row | None], model: str) -> CatalogEntry:
    for name in _names(model):
        provider, _, rest = name.partition("/")
        # The table divides some providers, as in `bedrock_converse` and `vertex_ai-anthropic_models`.
        owner = rf"{re.escape(provider)}(-|_converse|$)"
        for row in map(row_of, (name, rest.removeprefix("converse/"))):
            if row and re.match(owner, row.get("litellm_provider") or ""):
                return _entry(row)
    return CatalogEntry()


def _names(model: str) -> list[str]:
    """The names under which the table may list a model: its own, its maker's, and those of `LISTED_AS`."""
    provider, _, rest = model.partition("/")
    names = [model]
    if provider in _GATEWAYS:
        # OpenRouter's endings that only choose among the servers of one model.
        rest = re.sub(r":(nitro|floor|exacto|online)$", "", rest)
        names.append(f"{provider}/{rest}")
        with suppress(BadConfiguration):
            own = full_name(rest.replace("google/", "gemini/", 1))
            names += [own, own.replace(".", "-")]
    names += [name.replace(new, old) for name in names for new, old in LISTED_AS.items()]
    return list(dict.fromkeys(names))


def _entry(row: Row) -> CatalogEntry:
    return CatalogEntry(
        context_tokens=row.get("max_input_tokens"),
        output_tokens=row.get("max_output_tokens"),
        tiers=_tiers(row),
        calls_tools=row.get("supports_function_calling"),
        sees_images=bool(row.get("supports_vision")),
        responses_only=row.get("mode") == "responses",
    )


def _tiers(row: Row) -> tuple[Prices, ...]:
    if row.get("input_cost_per_token") is None:
        ranges = (each for each in row.get("tiered_pricing", ()) if "range" in each)
        return tuple(_tier(each, int(each["range"][0])) for each in ranges)
    steps = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", field) for field in row)
    return tuple(_tier(row, above) for above in (0, *sorted(1000 * int(step[1]) for step in steps if step)))


def _tier(row: Row, above: int) -> Prices:
    def price(field: str, otherwise: float) -> float:
        found = row.get(f"{field}_above_{above // 1000}k_tokens", row.get(field))
        return otherwise if found is None else found

    plain = price("input_cost_per_token", 0)
    write = price("cache_creation_input_token_cost", plain)
    return Prices(
        input=plain,
        output=price("output_cost_per_token", 0),
        cache_read=price("cache_read_input_token_cost", plain),
        cache_write=write,
        hour_write=price("cache_creation_input_token_cost_above_1hr", max(write, 2 * plain)),
        above=above,
    )


def _table_bytes() -> bytes:
    spec = importlib.util.find_spec("litellm")
    path = Path(spec.origin or "" if spec else "").parent / "model_prices_and_context_window_backup.json"
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadConfiguration(f"Cannot read {path}: {error.strerror}. Install Axl again.") from error

"""A large reply made small by fixed rules: the same reply always gives the same text."""

import json
from collections.abc import Callable, Sequence
from itertools import islice

from pydantic import JsonValue

SHOWN_CHARACTERS = 16_000
# Items of a list, characters of a string, and depth. The first that fits is used.
_STEPS = ((100, 2000, 8), (50, 500, 6), (25, 300, 5), (10, 200, 4), (5, 120, 3), (2, 80, 2), (1, 40, 1))
_KEYS = 60
_NOTE = "[Reduced: each … marks a cut. Ask for one record, a filter or a page to see more.]"


def reduced(data: JsonValue, fields: Sequence[str], redact: Callable[[str], str]) -> str:
    """`redact` comes before each cut, which could otherwise leave half of a secret."""
    if isinstance(data, str):
        if len(data) <= SHOWN_CHARACTERS:
            return data
        text, half = redact(data), SHOWN_CHARACTERS // 2
        return f"{text[:half]}\n[… {len(data) - 2 * half:,} characters left out]\n{text[-half:]}"
    data = _chosen(data, fields) if fields else data
    text = _compact(data)
    if len(text) <= SHOWN_CHARACTERS:
        return text
    for step in _STEPS:
        if len(text := _compact(_cut(data, *step, redact))) <= SHOWN_CHARACTERS:
            break
    return f"{redact(text)[:SHOWN_CHARACTERS]}\n{_NOTE}"


def _compact(data: JsonValue) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _chosen(data: JsonValue, fields: Sequence[str]) -> JsonValue:
    """A record is an object with one of `fields`. What lies around the records, such as a total, stays."""
    if isinstance(data, list):
        return [_chosen(item, fields) for item in data]
    if not isinstance(data, dict):
        return data
    if any(name in data for name in fields) and not any(_are_records(each, fields) for each in data.values()):
        return {name: data[name] for name in fields if name in data}
    return {key: _chosen(item, fields) for key, item in data.items()}


def _are_records(value: JsonValue, fields: Sequence[str]) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and len(fields) > 1 and all(name in first for name in fields)


def _cut(data: JsonValue, items: int, characters: int, depth: int, redact: Callable[[str], str]) -> JsonValue:
    match data:
        case str() if len(data) > characters:
            return f"{redact(data[: characters + 8192])[:characters]}… {len(data) - characters:,} more"
        case list() | dict() if data and not depth:
            return f"… {len(data):,} {'items' if isinstance(data, list) else 'keys'}"
        case list():
            kept = [_cut(item, items, characters, depth - 1, redact) for item in data[:items]]
            return [*kept, f"… {len(data) - items:,} more of {len(data):,}"] if len(data) > items else kept
        case dict():
            first = islice(data.items(), _KEYS)
            shown = {key: _cut(item, items, characters, depth - 1, redact) for key, item in first}
            return shown | {"…": f"{len(data) - _KEYS:,} more keys"} if len(data) > _KEYS else shown
        case _:
            return data

"""The limits in a project's Claude Code settings. Axl does not enforce them, so it says so."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from .header import Entry, as_mapping
from .places import Broken, Shelf, read_text

_SHOWN = 5


def unapplied_rules(shelves: Iterable[Shelf]) -> Iterator[str]:
    for shelf in (each for each in shelves if each.dialect == "claude" and each.inside):
        paths = (shelf.folder / name for name in ("settings.json", "settings.local.json"))
        for path in filter(Path.is_file, paths):
            try:
                rules = _rules(read_text(path, shelf.inside))
            except Broken as error:
                yield error.warning(path)
                continue
            if rules:
                more = f" and {len(rules) - _SHOWN} more" if rules[_SHOWN:] else ""
                yield (
                    f"Axl does not enforce the permission rules in {path}: {', '.join(rules[:_SHOWN])[:400]}"
                    f"{more}. Use `deny_commands`, `tools` or `access` in .axl/config.toml."
                )


def _rules(text: str) -> list[str]:
    try:
        settings = as_mapping(json.loads(text if text.strip() else "{}")) or {}
    except (ValueError, RecursionError) as error:
        raise Broken("it is not valid JSON", getattr(error, "lineno", None)) from error
    permissions = as_mapping(settings.get("permissions")) or {}
    return [rule for key in ("deny", "ask") for rule in Entry(key, permissions.get(key) or [], 0).listed()]

"""Code in pieces, each with the name of its colour. Importing this imports Pygments."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Literal

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name  # pyright: ignore[reportUnknownVariableType]
from pygments.util import ClassNotFound

Colour = Literal["keyword", "dim", "literal", "good", "bad", "accent", "name"]

_COLOURS: Mapping[tuple[str, ...], Colour] = MappingProxyType(
    {
        ("Keyword",): "keyword",
        ("Operator", "Word"): "keyword",
        ("Comment",): "dim",
        ("Literal",): "literal",
        ("Literal", "String"): "good",
        ("Generic", "Inserted"): "good",
        ("Generic", "Deleted"): "bad",
        ("Name", "Function"): "accent",
        ("Name", "Tag"): "accent",
        ("Name", "Class"): "name",
        ("Name", "Builtin"): "name",
        ("Name", "Decorator"): "name",
    }
)
_LONG_LINE = 1000


def too_long(code: str) -> bool:
    """Whether highlighting it would stall the screen."""
    return len(code) > 20_000 or max(map(len, code.split("\n"))) > _LONG_LINE


def pieces(code: str, language: str) -> list[tuple[Colour | None, str]]:
    if (lexer := _lexer(language.lower())) is None:
        return [(None, code)]
    found: list[tuple[Colour | None, str]] = [
        (_colour(tuple(kind)), text) for kind, text in lexer.get_tokens(code)
    ]
    # Some lexers drop what they cannot place, and no text may be lost.
    return found if "".join(text for _, text in found) == code else [(None, code)]


def _colour(kind: tuple[str, ...]) -> Colour | None:
    return _COLOURS.get(kind[:2]) or _COLOURS.get(kind[:1])


@lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False) if language else None
    except ClassNotFound:
        return None

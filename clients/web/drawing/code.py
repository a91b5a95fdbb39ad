"""Highlighted code and diffs."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name  # pyright: ignore[reportUnknownVariableType]
from pygments.util import ClassNotFound

from ....sdk.text import plain
from ...tui.drawing.code import diff_counts, diff_lines
from ...wording.display import count
from ..elements import Element, Node, h

_HIGHLIGHTED_CHARACTERS = 20_000
_HIGHLIGHTED_LINE = 1000
_SHOWN_LINE = 2000


def code_block(code: str, language: str, *, growing: bool = False) -> Element:
    code = plain(code).removesuffix("\n")
    head = h("div.bar", h("span", language[:30]), h("button", "Copy", type="button", data_copy=True))
    return h(
        "div.code", head, h("pre", h("code", code if growing else _tokens(code, language)), tabindex="0")
    )


@lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False) if language else None
    except ClassNotFound:
        return None


def _tokens(code: str, language: str) -> list[Node]:
    modest = len(code) <= _HIGHLIGHTED_CHARACTERS and max(map(len, code.split("\n"))) <= _HIGHLIGHTED_LINE
    if not modest or (lexer := _lexer(language[:30].lower())) is None:
        return [code]
    styled = groupby(lexer.get_tokens(code), lambda token: _style(tuple(token[0])))
    runs = [(style, "".join(text for _, text in run)) for style, run in styled]
    # Some lexers drop what they cannot place.
    if "".join(text for _, text in runs) != code:
        return [code]
    return [h(f"span.{style}", text) if style else text for style, text in runs]


def _style(kind: tuple[str, ...]) -> str:
    match kind:
        case ("Keyword", *_) | ("Operator", "Word"):
            return "keyword"
        case ("Comment", *_):
            return "dim"
        case ("Literal", "String", *_) | ("Generic", "Inserted"):
            return "good"
        case ("Generic", "Deleted"):
            return "bad"
        case ("Literal", *_):
            return "literal"
        case ("Name", "Function" | "Class" | "Tag" | "Builtin" | "Decorator", *_):
            return "symbol"
        case _:
            return ""


def tally(patch: str) -> Element:
    added, removed = diff_counts(patch)
    return h("span.tally", h("span.good", f"+{added}"), " ", h("span.bad", f"−{removed}"))


def diff_block(patch: str, most: int, *, names: bool = False, whole_lines: bool = False) -> Element:
    lines = [line for line in diff_lines(patch.replace("\r\n", "\n")) if names or line[0] != "file"]

    def rows() -> Iterator[Element]:
        for sign, number, text in lines[:most]:
            if sign in ("file", "gap"):
                yield h(f"div.{sign}", text or "⋯")
            else:
                shown = text if whole_lines or len(text) <= _SHOWN_LINE else text[:_SHOWN_LINE] + "…"
                tag = {"+": "ins", "-": "del"}.get(sign, "div")
                yield h(f"{tag}.line", shown, data_line=str(number or ""), data_sign=sign)

    rest = h("div.gap", f"… {count(len(lines) - most, 'more line')}") if len(lines) > most else None
    return h("div.diff", rows(), rest)

"""Highlighted code and diffs."""

import re
from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name  # pyright: ignore[reportUnknownVariableType]
from pygments.util import ClassNotFound
from rich.style import Style
from rich.text import Text

from .look import Look
from .rows import LONG, banded, cut, hang, prose, row, safe, wrap

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_LONG_LINE = 1000


def code_rows(code: str, language: str, look: Look, width: int, *, growing: bool = False) -> list[Text]:
    """`growing`: more is on its way, so each line is highlighted alone and only once."""
    lines = code.split("\n")
    if len(code) > LONG or max(map(len, lines)) > _LONG_LINE:
        return prose(code, width)
    if growing:
        return [each for line in lines for each in wrap(_highlight_line(line, language, look), width)]
    return wrap(_highlight(code, language, look), width)


@lru_cache(maxsize=1024)
def _highlight_line(line: str, language: str, look: Look) -> Text:
    return _highlight(line, language, look)


@lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False) if language else None
    except ClassNotFound:
        return None


def _highlight(code: str, language: str, look: Look) -> Text:
    lexer = _lexer(language.lower())
    if lexer is None:
        return row(code)
    styles: dict[tuple[str, ...], Style] = {
        ("Keyword",): look.keyword,
        ("Operator", "Word"): look.keyword,
        ("Comment",): look.dim,
        ("Literal",): look.literal,
        ("Literal", "String"): look.good,
        ("Generic", "Inserted"): look.good,
        ("Generic", "Deleted"): look.bad,
        ("Name", "Function"): look.accent,
        ("Name", "Tag"): look.accent,
        ("Name", "Class"): look.name,
        ("Name", "Builtin"): look.name,
        ("Name", "Decorator"): look.name,
    }
    text = Text()
    for kind, value in lexer.get_tokens(code):
        text.append(value, styles.get(tuple(kind)[:2]) or styles.get(tuple(kind)[:1]))
    # Some lexers drop what they cannot place, and no text may be lost.
    return text if text.plain == code else row(code)


def diff_counts(patch: str) -> tuple[int, int]:
    signs = [sign for sign, _, _ in _diff_lines(patch)]
    return signs.count("+"), signs.count("-")


def diff_rows(
    patch: str, look: Look, width: int, *, names: bool = False, most: int | None = None
) -> tuple[list[Text], int]:
    """The rows, and how many lines lie beyond `most`. With `most`, long lines are cut and not wrapped."""
    lines = [line for line in _diff_lines(safe(patch)) if names or line[0] != "file"]
    if lines and lines[0][0] == "gap":
        del lines[0]
    most = most and (len(lines) if len(lines) == most + 1 else most)
    digits = len(str(max((number for _, number, _ in lines), default=0)))
    room = max(width - digits - 3, 2)
    rows: list[Text] = []
    for sign, number, text in lines[:most]:
        if sign == "file":
            rows += prose(text, width, look.bold)
        elif sign == "gap":
            rows.append(row((f"{'⋮':>{digits}}", look.faint)))
        else:
            body = [cut(row(text), room)] if most else prose(text, room)
            style = {"+": look.added, "-": look.removed}.get(sign)
            drawn = hang(row((f"{number or '':>{digits}} ", look.dim), f"{sign} "), body)
            rows += [banded(each, width, style) for each in drawn] if style else drawn
    return rows, len(lines[most:]) if most else 0


def _diff_lines(patch: str) -> list[tuple[str, int, str]]:
    """Sign, line number and text. Hunks are counted out, since content can look like a header."""
    lines: list[tuple[str, int, str]] = []
    old = new = old_left = new_left = 0
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("\\"):
            continue
        if old_left > 0 or new_left > 0:
            sign = line[:1] if line[:1] in ("+", "-") else " "
            lines.append((sign, old if sign == "-" else new, line[1:]))
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif found := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in found.groups())
            if lines and lines[-1][0] != "file":
                lines.append(("gap", 0, ""))
        elif line.startswith(("--- ", "+++ ")):
            name = ("file", 0, re.sub("^[ab]/", "", line[4:]))
            if name[2] != "/dev/null" and lines[-1:] != [name]:
                lines.append(name)
        elif line and not line.startswith(("diff --git ", "index ")):
            lines.append((" ", 0, line))
    return lines


diff_lines = _diff_lines
"""The web page draws the same lines."""

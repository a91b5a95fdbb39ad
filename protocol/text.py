"""Turns a file's bytes into text, explains why pasted text does not parse, and shortens lists of names."""

from collections.abc import Sequence
from pathlib import Path

from .errors import BadConfiguration

_PASTED = {
    "\xa0": "Replace the no-break space with an ordinary one",
    "“": "Use straight quotes",
    "```": "Remove the Markdown fence",
}


def decode_utf8(data: bytes, path: Path) -> str:
    """Decode JSON or TOML, which must be UTF-8. A byte order mark is allowed."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadConfiguration(f"{path}:{line}: it is not UTF-8. Save it as UTF-8.") from None


def decode_text(data: bytes) -> str:
    """Decode prose as editors save it: UTF-8, perhaps with a mark, or marked UTF-16. It never fails."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def hints_near(text: str, line: int, *, tabs: bool = False) -> list[str]:
    """Advise on what came along with a paste. Parsers do not name it, and often stop one line after it."""
    near = "\n".join(text.split("\n")[max(0, line - 2) : line])
    hints = {"\t": "Indent with spaces, not tabs"} | _PASTED if tabs else _PASTED
    return [hint for mark, hint in hints.items() if mark in near]


def some(names: Sequence[str], most: int = 20) -> str:
    """List names in a sentence, and count those beyond the `most`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")

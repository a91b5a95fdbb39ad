"""Fills in a command's or a skill's placeholders, as the tool that it was written for would."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .header import ParsedFile
from .places import Broken, Dialect

_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_ASSIGNED = re.compile(r"""(?<!\S)([A-Z][A-Z0-9_]*)=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_PLACE = re.compile(
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,2})\]|(?P<number>\d{1,2})(?!\w|[.,]\d)"
    r"|(?P<name>ARGUMENTS|[A-Za-z_]\w*|@)"
    r"|\{(?P<braced>\d{1,2}|@|ARGUMENTS)(?::-(?P<default>[^}]*)|:(?P<start>\d+)(?::(?P<length>\d+))?)?\})",
    # In Japanese or Korean, the next word follows a placeholder with no space.
    re.ASCII,
)
_SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`")
_SHELL_ANYWHERE = re.compile(r"!`([^`\n]+)`")
_SHELL_BLOCK = re.compile(r"^([ \t]*)```![ \t]*$", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(CLAUDE_\w+)\}|\$(CLAUDE_\w+)")


def plugin_root(path: Path) -> Path | None:
    """Find the plugin that a file is part of: a folder with a manifest, or else the one above `skills`."""
    marked = (folder for folder in path.parents[:6] if os.path.isfile(folder / ".claude-plugin/plugin.json"))
    usual = (folder.parent for folder in path.parents if folder.name in ("skills", "commands", "agents"))
    return next(marked, None) or next(usual, None)


def plugin_data(claude_folder: Path, plugin: str) -> Path:
    """Name the folder in which the plugin `NAME@MARKET` keeps its own files."""
    return claude_folder / "plugins" / "data" / re.sub(r"[^\w-]", "-", plugin)


def with_variables(text: str, path: Path, known: Mapping[str, str]) -> str:
    """Fill in Claude Code's variables in the text of the file at `path`."""
    if "CLAUDE_" not in text:
        return text
    root = plugin_root(path)
    values = {"CLAUDE_SKILL_DIR": str(path.parent), "CLAUDE_PLUGIN_ROOT": str(root or ""), **known}
    match root.parts if root else ():
        case (*above, "plugins", "cache", market, name, _):
            values["CLAUDE_PLUGIN_DATA"] = str(plugin_data(Path(*above), f"{name}@{market}"))
        case _:
            pass
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[2]) or found[0], text)


def session_variables(session: str, project: Path) -> dict[str, str]:
    return {"CLAUDE_SESSION_ID": session, "CLAUDE_PROJECT_DIR": str(project)}


def with_arguments(template: str, arguments: str, dialect: Dialect, document: ParsedFile) -> str:
    """Put the arguments in their places, or after the text if it has none for them."""
    # The agent runs these, so that they pass the gate like any other command.
    template = (_SHELL_ANYWHERE if dialect == "opencode" else _SHELL).sub(r"(run `\1` for this)", template)
    template = _SHELL_BLOCK.sub(r"\1(run this for its output)\n\1```sh", template)
    words = ["".join(parts) for parts in _WORD.findall(arguments)]
    named = {name: " ".join(words[index : index + 1]) for index, name in enumerate(_names(document))}
    named |= {"ARGUMENTS": arguments} | ({"@": arguments} if dialect == "pi" else {})
    if dialect == "codex":
        named |= {name: "".join(value) for name, *value in _ASSIGNED.findall(arguments)}
    places = list(_PLACE.finditer(template))
    numbers = [int(found["number"]) for found in places if found["number"] and not found["escape"]]
    first = 1 if dialect != "claude" or _counts_from_one(places, numbers, words, document) else 0
    used: list[str] = []

    def value_of(found: re.Match[str]) -> str | None:
        if found["name"]:
            return named.get(found["name"])
        if found["braced"]:
            return _braced(found, words) if dialect == "pi" else None
        if (index := int(found["index"]) if found["index"] else int(found["number"]) - first) < 0:
            return None
        if dialect == "opencode" and found["number"] and int(found["number"]) == max(numbers, default=0):
            return " ".join(words[index:])
        # Claude Code leaves a place with no argument as it is: it may be a script's own `$1`.
        return words[index] if index < len(words) else None if dialect == "claude" else ""

    def replaced(found: re.Match[str]) -> str:
        if dialect == "codex" and template.endswith("$", 0, found.start()):
            return found[0]
        if dialect == "claude" and found["escape"] and (not found["name"] or found["name"] in named):
            return found[0] if found["braced"] else found[0][1:]
        if (value := value_of(found)) is None:
            return found[0]
        used.append(value)
        return found["escape"] + value

    # One pass, so that an argument which holds `$1` stays as it was typed.
    text = _PLACE.sub(replaced, template)
    return text if used or not arguments else f"{text}\n\nArguments: {arguments}"


def _counts_from_one(
    places: Sequence[re.Match[str]], numbers: Sequence[int], words: Sequence[str], document: ParsedFile
) -> bool:
    """Whether it was written when Claude Code's first argument was `$1`.

    Counted from 0, such a file would lose its first argument and leave its last place unfilled.
    """
    otherwise = 0 in numbers or any(found["index"] or found["name"] == "ARGUMENTS" for found in places)
    return (
        bool(document.get("argumenthint")) and 1 in numbers and not otherwise and len(words) <= max(numbers)
    )


def _braced(found: re.Match[str], words: Sequence[str]) -> str:
    """Fill in one of pi's `${1:-default}`, `${@:2}` and `${@:2:1}`."""
    if found["braced"].isdigit():
        chosen = words[max(int(found["braced"]) - 1, 0) :][:1]
    else:
        chosen = words[max(int(found["start"] or 1) - 1, 0) :][: int(found["length"] or len(words))]
    return " ".join(chosen) or found["default"] or ""


def _names(document: ParsedFile) -> list[str]:
    try:
        return entry.items() if (entry := document.get("arguments")) else []
    except Broken:
        # Some files describe their arguments here, in a shape of their own.
        return []

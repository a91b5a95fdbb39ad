"""Front matter as people write it, which is often not valid YAML.

Each top-level key is read by itself, so a description with a bare colon cannot spoil the tool list.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from .places import Broken

DECORATION = frozenset(
    {"color", "colour", "hidden", "background", "nicknamecandidates", "version", "author", "tags"}
    | {"category", "license", "metadata", "emoji", "icon", "title", "compatibility", "homepage"}
)
"""Keys that only describe a file, so that nothing is lost with them."""
_FENCE = re.compile(r"\s*---+[ \t]*\n")
_END = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""(["']?)([A-Za-z_][\w.-]*)\1[ \t]*:(?!//)(.*)""")
_PROSE = frozenset({"description", "argumenthint", "whentouse"})
_SPEAKERS = frozenset({"user", "assistant", "context", "example", "examples", "commentary", "note", "usage"})
_RESTRICTION = "(tools|disallowedTools|permission|permissionMode|access)"
_MISTYPED = re.compile(rf"{_RESTRICTION}(\s*[=：]|\s+[A-Z\[])")
_INDENTED = re.compile(rf"\s+{_RESTRICTION}:(\s|$)")
_BLOCK_SCALAR = re.compile(r"[|>][-+\d]{0,2}(\s+#.*)?")
# libyaml's bindings recurse in C, where deep nesting would end the process.
_FAST_CHARACTERS = 3000
_DEEPEST = 100
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")


@dataclass(frozen=True)
class HeaderEntry:
    key: str
    """As it was written."""
    value: object
    """Text, a list or a map; None where nothing follows the key."""
    line: int

    @property
    def named(self) -> str:
        """Its key and line, for a note. An entry of a JSON file has no line."""
        return f"`{self.key}` (line {self.line})" if self.line else f"`{self.key}`"

    def text(self) -> str:
        if not isinstance(self.value, str | None):
            raise Broken(f"`{self.key}` must be text", self.line)
        return (self.value or "").strip()

    def flag(self) -> bool:
        if (found := truth(self.value)) is None:
            raise Broken(f"`{self.key}` must be true or false", self.line)
        return found

    def count(self) -> int:
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text := str(self.value)):
            raise Broken(f"`{self.key}` must be a whole number above 0", self.line)
        return int(text)

    def items(self) -> list[str]:
        """A list, or text with commas or spaces between its items. `Bash(git diff:*)` is one item."""
        texts = self.listed() if self.value is not None else []
        if "".join(texts).count("(") != "".join(texts).count(")"):
            raise Broken(f"`{self.key}` has a bracket that is not closed", self.line)
        return [item.strip("\"'") for item in re.findall(r"(?:[^\s,;(]|\([^)]*\))+", ", ".join(texts))]

    def listed(self) -> list[str]:
        given = self.value
        values = cast(list[object], given) if isinstance(given, list) else [given]
        if not all(isinstance(value, str) for value in values):
            raise Broken(f"`{self.key}` must be a list of names", self.line)
        return cast(list[str], values)

    def mapping(self) -> dict[str, object] | None:
        return as_mapping(self.value)


@dataclass(frozen=True)
class ParsedFile:
    header: Mapping[str, HeaderEntry] | None
    """By `folded` key. None: the file has no front matter."""
    body: str

    def get(self, *keys: str) -> HeaderEntry | None:
        found = ((self.header or {}).get(key) for key in keys)
        return next((entry for entry in found if entry and entry.value is not None), None)

    def text(self, *keys: str) -> str:
        return entry.text() if (entry := self.get(*keys)) else ""

    def flag(self, *keys: str, default: bool = False) -> bool:
        return entry.flag() if (entry := self.get(*keys)) else default

    def name(self, otherwise: str) -> str:
        entry = self.get("name")
        return checked_name(self.text("name") or otherwise, entry.line if entry else None)

    def description(self) -> str:
        """The description on one line. With none given, the body's first line stands in."""
        text = self.text("description") or self.body.lstrip("# \n").partition("\n")[0]
        return " ".join(text.split())


def checked_name(name: str, line: int | None = None) -> str:
    if not re.fullmatch(r"\w[^\x00-\x1f\x7f/\\\[\]{}]{0,99}", name):
        raise Broken(f"{name[:40]!r} is not a name: use up to 100 letters, digits and hyphens", line)
    return name


def folded(key: str) -> str:
    """Normalise a key, so that `maxTurns`, `max_turns` and `max-turns` are one."""
    return re.sub(r"[-_]", "", key.lower())


def truth(value: object) -> bool | None:
    word = str(value).lower() if isinstance(value, str | bool) else ""
    return True if word in _TRUE else False if word in _FALSE else None


def as_mapping(value: object) -> dict[str, object] | None:
    return cast(dict[str, object], value) if isinstance(value, dict) else None


def parse(text: str) -> ParsedFile:
    opening = _FENCE.match(text)
    if not opening:
        return ParsedFile(None, text.strip())
    first = text.count("\n", 0, opening.end()) + 1
    if not (end := _END.search(text, opening.end())):
        raise Broken("the front matter has no closing `---` line", first - 1)
    header: dict[str, HeaderEntry] = {}
    for key, line, lines in _blocks(text[opening.end() : end.start()].split("\n"), first):
        if folded(key) in header:
            raise Broken(f"`{key}` is given twice. Keep one", line)
        header[folded(key)] = HeaderEntry(key, _value(key, line, lines), line)
    return ParsedFile(header, text[end.end() :].strip())


def _blocks(lines: list[str], first: int) -> list[tuple[str, int, list[str]]]:
    """Each key, its line, and the lines of its value."""
    blocks: list[tuple[str, int, list[str]]] = []
    margin = next((line[: len(line) - len(line.lstrip())] for line in lines if line.strip()), "")
    prose, examples = False, 0
    for number, whole in enumerate(lines, first):
        line = whole.removeprefix(margin).replace("\u00a0", " ")
        found = _KEY.fullmatch(line)
        inside = examples > 0 and any("</example>" in later for later in lines[number - first :])
        if found and not (prose and (inside or found[2].lower() in _SPEAKERS) and not _is_fork(found)):
            blocks.append((found[2], number, [found[3].strip()]))
            prose, examples = folded(found[2]) in _PROSE, 0
        elif line.startswith("#") or not (blocks or line.strip()):
            continue
        elif blocks and ((prose and not _MISTYPED.match(line)) or not line or line[0] in " \t-]}"):
            blocks[-1][2].append(line)
        else:
            raise Broken("expected `key: value`", number)
        examples += line.count("<example>") - line.count("</example>")
    return blocks


def _is_fork(found: re.Match[str]) -> bool:
    return (found[2], found[3].strip()) == ("context", "fork")


def _value(key: str, line: int, lines: list[str]) -> object:
    start, whole = lines[0], "\n".join(lines).strip()
    if not whole:
        return None
    if folded(key) in _PROSE:
        return _prose(key, line, lines)
    if whole == start and start[0] not in "[{\"'|>#":
        plain = re.sub(r"\s+#.*", "", start)
        return None if plain in ("null", "~") else plain
    value = _yaml(key, line, lines)
    if isinstance(value, str) and start[:1] not in "\"'|>" and re.search(r"\n\s+[\w-]+:\s", whole):
        raise Broken(f"the lines after `{key}` are indented. Start each key at the margin", line + 1)
    return value if value != "" or start[:1] in ("'", '"') else None


def _prose(key: str, line: int, lines: list[str]) -> str:
    start, whole = lines[0], "\n".join(lines).strip()
    if swallowed := _indented_key(lines):
        raise Broken(f"this key is indented, so it reads as part of `{key}`. Unindent it", line + swallowed)
    if _BLOCK_SCALAR.fullmatch(start):
        return "\n".join(each.strip() for each in lines[1:]).strip()
    if whole[0] in "\"'":
        try:
            if isinstance(value := _yaml(key, line, lines), str):
                return value
        except Broken:
            if whole.count(whole[0]) == 1:
                raise
        return whole[1:-1] if whole[-1] == whole[0] else whole
    if whole[0] == "[" and "]" not in whole:
        raise Broken(f"`{key}` has a bracket that is not closed", line)
    return whole.replace("\\n", "\n")


def _indented_key(lines: list[str]) -> int | None:
    """Find a restriction that slipped into a description, where it would be lost without a word."""
    plain = not _BLOCK_SCALAR.fullmatch(lines[0])
    return next((n for n, line in enumerate(lines) if plain and n and _INDENTED.match(line)), None)


def _yaml(key: str, line: int, lines: list[str]) -> object:
    import yaml

    rest = (re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), each) for each in lines[1:])
    # `*` and `mcp_*` are patterns here, never aliases.
    rest = (re.sub(r"^(\s*(?:- )?)(\*[\w*]*)(?=:|\s*$)", r'\1"\2"', each) for each in rest)
    text = "\n".join((f"key: {lines[0]}", *rest))
    if text.count("[") + text.count("{") - text.count("]") - text.count("}") > _DEEPEST:
        raise Broken(f"`{key}` has brackets that are not closed", line)
    fast = len(text) < _FAST_CHARACTERS and yaml.__with_libyaml__
    try:
        # The base loaders make only text, lists and maps: `no` stays a word and nothing is executed.
        return yaml.load(text, yaml.CBaseLoader if fast else yaml.BaseLoader)["key"]
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "flow" in (error.context or "") else error.problem_mark
        offset = min(mark.line if mark else 0, "\n".join(lines).rstrip().count("\n"))
        raise Broken(f"`{key}` is not valid YAML ({error.problem})", line + offset) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise Broken(f"`{key}` is not valid YAML", line) from error

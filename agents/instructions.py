"""A project's instructions to agents: `AGENTS.md`, `CLAUDE.md`, their imports, and other tools' rules."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..policies.denied import DeniedPaths
from ..protocol.content import ToolCall, parse_arguments
from ..protocol.errors import BadConfiguration
from ..protocol.home import Home, with_user_home
from ..protocol.text import decode_text
from ..protocol.tool_display import patched_files
from .library import places
from .library.header import HeaderEntry, parse
from .library.listing import bounded
from .library.mentions import Mention, mentioned
from .library.places import Broken, ConfigFolder
from .library.setups.finding import denied_in, settings_files
from .tools.files import globs

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".cursorrules")
_OVERRIDE = "AGENTS.override.md"
_BYTES = 64 * 1024
_ALL_CHARACTERS = 192 * 1024
_LISTED_CHARACTERS = 4000
_IMPORT_DEPTH = 5
_MOST_WORDS = 200
_MOST_MATCHES = 100
_GLOB_DEPTH = 20


class Instructions:
    """Gathers the instruction files for one agent, each once. It reads the disk."""

    def __init__(self, cwd: Path, home: Home, env: Mapping[str, str]) -> None:
        self._home, self._env = home, env
        self._folders = places.project_folders(cwd, home)
        self._seen: set[object] = set()
        self._room = _ALL_CHARACTERS
        self.warnings: list[str] = []
        self.found: dict[Path, str] = {}
        """Each file that applies, and when."""

    def standing(self) -> list[str]:
        """Read those that always apply: the user's own, then the project's from its top down."""
        configs = places.user_configs(self._home, self._env)
        own = (config.folder / name for config in configs for name in (_OVERRIDE, *_NAMES[:2]))
        # People keep one copy for each tool, so only the first counts.
        found = [*self._file(first, None)] if (first := next(filter(os.path.isfile, own), None)) else []
        for folder in reversed(self._folders):
            found += self._folder(folder)
        return [*found, *self._from_settings(), *self._rules(()), *self._cursor_rules(self._folders, ())]

    def near(self, paths: Iterable[Path]) -> list[str]:
        """Read those that apply to these paths, and were not gathered before."""
        top = self._folders[-1]
        inside = [path for path in paths if path.is_relative_to(top)]
        found: list[str] = []
        for path in inside:
            for folder in reversed((path, *path.parents)):
                parts = set(folder.parts[len(top.parts) :])
                if parts and folder not in self._folders and not parts & {"node_modules", ".venv", ".git"}:
                    found += self._folder(folder, f"\nThey apply to the files under {folder}.")
        below = dict.fromkeys(each for path in inside for each in path.parents if top in each.parents)
        return [*found, *self._rules(inside), *self._cursor_rules([*below, *self._folders], inside)]

    @cached_property
    def _denied(self) -> DeniedPaths:
        try:
            return denied_in(self._folders[0], self._home, self._env)
        except BadConfiguration as error:
            raise Broken(f"deny_paths cannot be read. {error}") from error

    def _inside(self, folder: Path) -> Path:
        top = self._folders[-1]
        # A link to another repository must not make that one the boundary.
        linked_out = not Path(os.path.realpath(folder)).is_relative_to(top.resolve())
        return places.boundary(top if linked_out else folder, top, self._env)

    def _folder(self, folder: Path, scope: str = "") -> Iterator[str]:
        names = (_OVERRIDE, *_NAMES[1:]) if os.path.isfile(folder / _OVERRIDE) else _NAMES
        for path in filter(os.path.isfile, (folder / name for name in names)):
            yield from self._file(path, self._inside(folder), scope)

    def _rules(self, touched: Iterable[Path]) -> Iterator[str]:
        own = (each for each in places.user_configs(self._home, self._env) if each.dialect == "claude")
        configs = [(config, self._folders[-1]) for config in own] + [
            (ConfigFolder(folder / ".claude", "claude", self._inside(folder)), folder)
            for folder in reversed(self._folders)
            if os.path.isdir(folder / ".claude/rules")
        ]
        for config, folder in configs:
            names = [str(path.relative_to(folder)) for path in touched if path.is_relative_to(folder)]
            for path in places.files_in(config, ("rules",), ".md", self.warnings):
                try:
                    patterns = parse(places.read_text(path, config.inside)).get("paths")
                    if patterns is None or (names and _matches(patterns, names)):
                        yield from self._file(path, config.inside)
                    else:
                        self.found.setdefault(path, "to the files that it names")
                except Broken as error:
                    self.warnings.append(error.warning(path))

    def _cursor_rules(self, folders: Iterable[Path], touched: Iterable[Path]) -> Iterator[str]:
        """A rule applies always, or to its `globs`, or else is listed for the model to read if it fits."""
        for folder in reversed(list(dict.fromkeys(folders))):
            if not os.path.isdir(folder / ".cursor/rules"):
                continue
            config = ConfigFolder(folder / ".cursor", "shared", self._inside(folder))
            names = [str(path.relative_to(folder)) for path in touched if path.is_relative_to(folder)]
            offered: dict[str, str] = {}
            for path in places.files_in(config, ("rules",), (".mdc", ".md"), self.warnings):
                try:
                    rule = parse(places.read_text(path, config.inside))
                    patterns = rule.get("globs")
                    always = rule.header is None or rule.flag("alwaysapply")
                    if always or (patterns and names and _matches(patterns, names)):
                        yield from self._file(path, config.inside)
                    elif patterns and any(patterns.listed()):
                        self.found.setdefault(path, "to the files that it names")
                    elif path not in self.found:
                        self.found[path] = "when the model finds that it fits"
                        offered[str(path.relative_to(folder))] = rule.description()
                except Broken as error:
                    self.warnings.append(error.warning(path))
            if offered:
                listed = bounded(offered, _LISTED_CHARACTERS)[0]
                opening = "Read each of these when it fits your work:"
                yield f"# Instructions from {config.folder}/rules\n{opening}\n{listed}"

    def _from_settings(self) -> Iterator[str]:
        """Read those that other tools' settings hold or name."""
        for file in settings_files(self._folders[0], self._home, self._env):
            if file.prompt:
                yield f"# Instructions from {file.path}\n{file.prompt[:_BYTES]}"
            for written in file.instructions:
                pattern = with_user_home(written, self._env.get("HOME", "~"))
                # A relative name leads into the project, even from the user's own file.
                inside = file.inside or (None if os.path.isabs(pattern) else self._inside(file.folder))
                try:
                    matches = self._matching(file.folder, Path(pattern).parts, inside)
                    paths = sorted(islice(filter(os.path.isfile, matches), _MOST_MATCHES + 1))
                except (Broken, RecursionError) as error:
                    self.warnings.append(f"Skipped the instructions {written} in {file.path}: {error}.")
                    continue
                if paths[_MOST_MATCHES:]:
                    self.warnings.append(
                        f"Read only {_MOST_MATCHES} of the files that {written} in {file.path} names."
                    )
                elif not paths and file.inside:
                    self.warnings.append(f"No file matches the instructions {written} in {file.path}.")
                for path in paths[:_MOST_MATCHES]:
                    yield from self._file(Path(os.path.normpath(path)), inside)

    def _matching(self, folder: Path, parts: Sequence[str], inside: Path | None) -> Iterator[Path]:
        """Expand a glob's parts. Unlike `glob`, it searches nothing outside, and no link makes it loop."""
        if not parts:
            yield folder
        elif parts[0] == "**":
            for each, _, _ in places.walk(folder, inside, self.warnings, _GLOB_DEPTH):
                yield from self._matching(each, parts[1:] or ("*",), inside)
        elif glob.escape(parts[0]) == parts[0]:
            yield from self._matching(folder / parts[0], parts[1:], inside)
        else:
            for name in glob.iglob(parts[0], root_dir=places.contained(folder, inside)):
                if len(parts) == 1 or os.path.isdir(folder / name):
                    yield from self._matching(folder / name, parts[1:], inside)

    def _file(self, path: Path, inside: Path | None, scope: str = "", depth: int = 0) -> Iterator[str]:
        if (real := os.path.realpath(path)) in self._seen:
            return
        try:
            if self._denied.covers_link(path):
                raise Broken("deny_paths lists it")
            data = places.read_bytes(path, inside, _BYTES)
            text = decode_text(data[:_BYTES]).strip()
            if "\0" in text:
                raise Broken("it is not text")
        except Broken as error:
            self.warnings.append(error.warning(path))
            return
        repeated = (path.parent, text) in self._seen
        self._seen |= {real, (path.parent, text)}
        if repeated or not text:
            return
        self.found.setdefault(
            path, "to every agent" if self._room > 0 else "only as a name, since the others fill the room"
        )
        shown, self._room = text[: max(self._room, 0)], self._room - len(text)
        rest = "\n(The file goes on. Read it for the rest.)" if len(data) > _BYTES or shown != text else ""
        yield f"# Instructions from {path}{scope}\n{shown}{rest}"
        if depth < _IMPORT_DEPTH and self._room > 0:
            for imported in mentioned(text, path.parent, places.user_folder(self._env)):
                if imported.suffix:
                    yield from self._part(imported, inside)
                else:
                    yield from self._file(imported.path, inside, scope, depth + 1)

    def _part(self, mention: Mention, inside: Path | None) -> Iterator[str]:
        """Read some lines of a file, or the list of a folder. Neither imports anything further."""
        if mention in self._seen:
            return
        self._seen.add(mention)
        try:
            if self._denied.covers_link(mention.path):
                raise Broken("deny_paths lists it")
            text = mention.read(inside, self._denied.covers_link).rstrip()
            if len(text) > min(self._room, _BYTES):
                raise Broken("the instructions have no room for so much of it")
        except Broken as error:
            self.warnings.append(error.warning(mention.path))
            return
        self._room -= len(text)
        yield f"# Contents of {mention}\n{text}"


def touched(calls: Iterable[ToolCall], cwd: Path) -> list[Path]:
    """The paths that calls name: as an argument, or as a word of a command."""
    named: list[str] = []
    for call in calls:
        with suppress(ValueError):
            named += _named(parse_arguments(call), cwd)
    paths = (Path(os.path.normpath(cwd / name)) for name in named if "\0" not in name and len(name) < 1000)
    return list(dict.fromkeys(paths))


def _named(arguments: Mapping[str, object], cwd: Path) -> Iterator[str]:
    if isinstance(path := arguments.get("path"), str):
        yield path
    yield from patched_files(arguments.get("patch"))
    if isinstance(command := arguments.get("command"), str):
        found = re.findall(r""""([^"]+)"|'([^']+)'|([^\s;&|<>()=:"']+)""", command)[:_MOST_WORDS]
        words = ("".join(parts) for parts in found)
        yield from (word for word in words if "/" in word or os.path.lexists(cwd / word))


def _matches(patterns: HeaderEntry, names: Iterable[str]) -> bool:
    written = (each.strip() for text in patterns.listed() for each in re.split(r",(?![^{]*\})", text))
    try:
        matches = globs.matcher(written)
    except ValueError as error:
        raise Broken(f"`{patterns.key}` holds a pattern that is not valid", patterns.line) from error
    return any(map(matches, names))


def instructions(cwd: Path, home: Home, env: Mapping[str, str]) -> list[str]:
    return Instructions(cwd, home, env).standing()

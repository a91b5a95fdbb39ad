"""The Claude Code plugins that the user has installed, and that the settings switch on."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..header import as_mapping
from ..placeholders import plugin_data
from ..places import ConfigFolder, contained
from . import claude
from .file import SetupFile, items, table, text, texts

_ABOUT = (
    "name",
    "displayName",
    "version",
    "description",
    "author",
    "homepage",
    "repository",
    "license",
    "keywords",
)
_NOT_READ = ("output-styles", ".lsp.json", "monitors", "bin", "settings.json")


@dataclass(frozen=True)
class Plugin:
    config: ConfigFolder
    """Its agents, skills and commands."""
    file: SetupFile
    """Its manifest, with its hooks and servers."""


def enabled_plugins(
    claude_folder: Path, files: Sequence[SetupFile], folders: Sequence[Path]
) -> Iterator[Plugin]:
    """Read the plugins that `files` switch on. Of two files, the later decides."""
    deciding = {key: file for file in files for key in file.plugins}
    if not (wanted := {key: file for key, file in deciding.items() if file.plugins[key]}):
        return
    record = SetupFile(claude_folder / "plugins" / "installed_plugins.json", None, claude_folder)
    installed = as_mapping(record.load().get("plugins")) or {}
    for key, file in wanted.items():
        rows = (as_mapping(row) or {} for row in items(installed.get(key)))
        here = (row for row in rows if row.get("projectPath") in (None, *map(str, folders)))
        paths = [
            path for row in here if isinstance(path := row.get("installPath"), str) and os.path.isdir(path)
        ]
        if paths:
            data = plugin_data(claude_folder, key)
            yield _read(key.partition("@")[0], Path(paths[-1]), data, folders[-1])
        else:
            damaged = record.problem and os.path.lexists(record.path)
            file.skip(
                f"the plugin {key}", f"{record.path} cannot be read" if damaged else "it is not installed"
            )


def _read(name: str, root: Path, data: Path, project: Path) -> Plugin:
    file = SetupFile(root / ".claude-plugin" / "plugin.json", None, project, expects_trust=True)
    given = {"CLAUDE_PLUGIN_ROOT": str(root), "CLAUDE_PLUGIN_DATA": str(data)}
    manifest = file.load() if os.path.lexists(file.path) else {}
    more: list[tuple[str, Path]] = []

    def parts(kind: str, value: object) -> None:
        more.extend((kind, contained(root / each, root.resolve())) for each in texts(value))

    def tables(wrapper: str, value: object) -> Iterator[object]:
        """Each is written in place, or names a file."""
        named = dict.fromkeys(os.path.normpath(text(each)) for each in items(value) if isinstance(each, str))
        found = [table(each) for each in items(value) if not isinstance(each, str)]
        for path in named:
            other = SetupFile(root / path, root.resolve(), root)
            found.append(other.load())
            if other.problem:
                file.skip(path, other.problem.removeprefix("Skipped ").rstrip("."), limit=True)
        return (each.get(wrapper, each) for each in found)

    def hooks(value: object) -> None:
        for each in tables("hooks", value):
            claude.read_hooks(file, given, each)

    def servers(value: object) -> None:
        for each in tables("mcpServers", value):
            claude.read_servers(file, _filled(each, given), f"plugin_{name}_")

    for key, usual in (("hooks", "hooks/hooks.json"), ("mcpServers", ".mcp.json")):
        if os.path.isfile(root / usual):
            manifest[key] = [usual, *items(manifest.get(key) or [])]
    kinds = ("agents", "skills", "commands")
    readers = {**{kind: partial(parts, kind) for kind in kinds}, "hooks": hooks, "mcpServers": servers}
    file.take({key: value for key, value in manifest.items() if key not in _ABOUT}, readers)
    file.applied += [kind for kind in kinds if os.path.isdir(root / kind)]
    for part in (each for each in _NOT_READ if os.path.exists(root / each)):
        file.skip(part)
    return Plugin(ConfigFolder(root, "claude", plugin=name, more=tuple(more)), file)


def _filled(value: object, given: Mapping[str, str]) -> object:
    written = json.dumps(value)
    for name, path in given.items():
        written = written.replace(f"${{{name}}}", json.dumps(path)[1:-1])
    return json.loads(written)

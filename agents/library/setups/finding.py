"""Finds other tools' settings for a folder: the user's own, then the project's from its top down."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....policies.denied import DeniedPaths
from ....policies.paths import denied_paths
from ....protocol.home import Home
from ....protocol.layers import read_layers
from .. import places
from ..places import Dialect
from . import claude, codex, codex_rules, opencode
from .file import SetupFile
from .plugins import Plugin, enabled_plugins

_OPENCODE = ("opencode.json", "opencode.jsonc")
_CURSOR_SERVERS = ".cursor/mcp.json"
_NAMES: Mapping[Dialect, tuple[str, ...]] = {
    "claude": ("settings.json", "settings.local.json"),
    "opencode": _OPENCODE,
    "codex": ("config.toml",),
}
# They may guard calls, so their loss is named.
_NOT_RUN: Mapping[Dialect, tuple[str, ...]] = {
    "opencode": ("plugin", "plugins", "tool", "tools"),
    "codex": ("hooks.json",),
}


def settings_files(cwd: Path, home: Home, env: Mapping[str, str]) -> list[SetupFile]:
    """Read each settings file that exists. Where two disagree, their tool would follow the later."""
    found: dict[str, SetupFile] = {}
    folders = places.project_folders(cwd, home)
    for path, dialect, folder in _candidates(folders, home, env):
        if os.path.lexists(path) and (real := os.path.realpath(path)) not in found:
            inside = folder and places.boundary(folder, folders[-1], env)
            file = found[real] = SetupFile(path, inside, folder or folders[-1])
            if path.name in _NOT_RUN.get(dialect, ()):
                file.skip("all of it", "Axl runs only Claude Code's hooks and plugins", limit=True)
            elif path.match(_CURSOR_SERVERS):
                file.skip("mcpServers", "Axl does not start Cursor's servers. Copy them to .mcp.json")
            elif path.suffix == ".rules":
                codex_rules.read_rules(file)
            elif dialect == "claude":
                claude.read_settings(file)
                claude.read_paths_from(file, (folder or cwd).relative_to(folders[-1]))
            elif dialect == "opencode":
                opencode.read_settings(file, env)
            else:
                codex.read_settings(file)
    return list(found.values())


def claude_state(cwd: Path, home: Home, env: Mapping[str, str]) -> list[SetupFile]:
    """Read the servers in `.claude.json`. It is apart from the rest because it can be large."""
    user = places.user_folder(env)
    if not (user and os.path.isfile(path := user / env.get("CLAUDE_CONFIG_DIR", "") / ".claude.json")):
        return []
    folders = places.project_folders(cwd, home)
    claude.read_state(file := SetupFile(path, None, folders[-1]), reversed(folders))
    return [file]


def plugins_of(files: Sequence[SetupFile], cwd: Path, home: Home, env: Mapping[str, str]) -> list[Plugin]:
    if not any(file.plugins for file in files):
        return []
    own = (config.folder for config in places.user_configs(home, env) if config.dialect == "claude")
    return [
        each for folder in own for each in enabled_plugins(folder, files, places.project_folders(cwd, home))
    ]


def denied_in(cwd: Path, home: Home, env: Mapping[str, str]) -> DeniedPaths:
    """Read what no agent may see in a folder, where no session's authority is at hand. It needs no trust."""
    settings = read_layers(home, cwd, env).merged()
    groups = (settings.deny_paths, *(file.hidden for file in settings_files(cwd, home, env)))
    return denied_paths(tuple(filter(None, groups)), cwd, home, env)


def _candidates(
    folders: Sequence[Path], home: Home, env: Mapping[str, str]
) -> Iterator[tuple[Path, Dialect, Path | None]]:
    """Yield each path, its tool, and the project's folder that it is for. None: it is the user's own."""
    for config in places.user_configs(home, env):
        if config.dialect == "opencode":
            yield config.folder / "config.json", "opencode", None
        for path in _paths_in(config.folder, config.dialect):
            yield path, config.dialect, None
    if named := env.get("OPENCODE_CONFIG"):
        path = Path(os.path.normpath(folders[0] / named))
        yield path, "opencode", folders[-1] if path.is_relative_to(folders[-1]) else None
    for folder in reversed(folders):
        if not os.path.lexists(folder / ".mcp.json"):
            yield folder / _CURSOR_SERVERS, "shared", folder
        for name in _OPENCODE:
            yield folder / name, "opencode", folder
        for dialect in _NAMES:
            for path in _paths_in(folder / f".{dialect}", dialect):
                yield path, dialect, folder


def _paths_in(folder: Path, dialect: Dialect) -> list[Path]:
    named = [folder / name for name in (*_NAMES.get(dialect, ()), *_NOT_RUN.get(dialect, ()))]
    return [*named, *sorted(folder.glob("rules/*.rules"))] if dialect == "codex" else named

"""Where MCP servers and catalogs are declared. Each file is read once, so what is trusted is what is used."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from pydantic import ValidationError

from ...protocol.home import with_user_home
from ...protocol.layers import Layer
from ...protocol.settings import CatalogSetting
from .references import referenced_files

_CATALOG_ENDINGS = (".yaml", ".yml", ".json")
_OPENAPI = re.compile(rb"""openapi["']?\s*:\s*["']?3""")
_LARGEST_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Source:
    path: Path
    data: bytes = field(default=b"", repr=False)
    problem: str | None = None
    """Why it cannot be used, beginning with the place."""
    name: str | None = None
    setting: CatalogSetting | None = None
    """With `name`: the table in the settings that declares this catalog."""
    parts: tuple[tuple[Path, bytes | str], ...] = field(default=(), repr=False)
    """The files that a catalog refers to, each with its bytes or with why it could not be read."""

    @property
    def mark(self) -> str:
        digest = hashlib.sha256(os.fsencode(self.path) + b"\0" + self.data)
        for path, data in self.parts:
            if isinstance(data, bytes):
                digest.update(Source(path, data).mark.encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Sources:
    """Of two with one name, the later wins."""

    project: Path = Path()
    servers: tuple[Layer | Source, ...] = field(default=(), repr=False)
    catalogs: tuple[Source, ...] = ()
    credentials: tuple[str, ...] = ()
    """The variables that the settings give to catalogs, even to those that are not loaded."""


def server_files(cwd: Path, project: Path) -> list[Source]:
    """The nearest `.mcp.json` within the project."""
    paths = (folder / ".mcp.json" for folder in (cwd, *cwd.parents) if folder.is_relative_to(project))
    return [_read(path) for path in paths if os.path.lexists(path)][:1]


def catalog_files(
    folder: Path, base: Path, layer: Layer, env: Mapping[str, str], *, of_project: bool = False
) -> list[Source]:
    """Those in `folder`, and those that `layer` names, relative to `base`.

    Each may refer to files under its own folder, and a project's to any in the project.
    """
    found: list[Source] = []
    for source in _catalogs(folder, base, layer, env):
        within = base if of_project and source.path.is_relative_to(base) else source.path.parent
        found.append(replace(source, parts=referenced_files(source.path, source.data, within)))
    parts = {path for source in found for path, _ in source.parts}
    return [each for each in found if each.name or each.path not in parts or _OPENAPI.search(each.data)]


def _catalogs(folder: Path, base: Path, layer: Layer, env: Mapping[str, str]) -> list[Source]:
    named = list(_named(base, layer, env))
    if any(source.path == Path(layer.source) for source in named):
        return named
    found: list[Source] = []
    broken = {source.name for source in named if source.problem}
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            listed = path.suffix.lower() in _CATALOG_ENDINGS and not path.name.startswith(".")
            if listed and path.stem not in broken and all(path != source.path for source in named):
                found.append(_read(path))
    return found + named


def catalog_credentials(layer: Layer) -> Iterator[str]:
    for written in _table(layer.values.get("catalogs")).values():
        if isinstance(name := _table(_table(written).get("auth")).get("env"), str):
            yield name


def _named(base: Path, layer: Layer, env: Mapping[str, str]) -> Iterator[Source]:
    """A broken table holds its file back, which would otherwise load without the table's limits."""
    unknown = f"Until it names its file, none in the `catalogs` folder beside {Path(layer.source).name} loads"
    if not isinstance(layer.values.get("catalogs", {}), dict):
        problem = f"{layer.at('catalogs')}: begin each catalog with [catalogs.NAME]. {unknown}"
        yield Source(Path(layer.source), problem=problem)
    for name, written in _table(layer.values.get("catalogs")).items():
        path = None
        if isinstance(file := _table(written).get("file"), str):
            path = Path(os.path.normpath(base / with_user_home(file.strip(), env.get("HOME", "~"))))
        try:
            setting = CatalogSetting.model_validate(written)
        except ValidationError as error:
            problem = layer.fault(("catalogs", name), error) + ("" if path else f". {unknown}")
            yield Source(path or Path(layer.source), problem=problem, name=name)
        else:
            yield _read(path or base, name, setting)


def _table(value: object) -> dict[str, object]:
    return cast(dict[str, object], value) if isinstance(value, dict) else {}


def _read(path: Path, name: str | None = None, setting: CatalogSetting | None = None) -> Source:
    try:
        # Reading a pipe or a device might never end.
        if path.stat().st_size <= _LARGEST_BYTES and path.is_file():
            return Source(path, path.read_bytes(), None, name, setting)
        problem = f"it is not a file of at most {_LARGEST_BYTES >> 20} MiB"
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or str(error)
    return Source(path, b"", f"{path}: {problem}", name, setting)

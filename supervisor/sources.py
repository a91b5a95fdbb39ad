"""Where MCP servers and catalogs are declared. Each file is read once, so what is trusted is what is used."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..protocol.settings import CatalogSetting, Layer, Settings

_CATALOG_ENDINGS = (".yaml", ".yml", ".json")
_LARGEST_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Source:
    path: Path
    data: bytes = field(default=b"", repr=False)
    problem: str | None = None
    """Why it could not be read."""
    name: str | None = None
    setting: CatalogSetting | None = None
    """With `name`: the table in the settings that declares this catalog."""

    @property
    def mark(self) -> str:
        return hashlib.sha256(os.fsencode(self.path) + b"\0" + self.data).hexdigest()


@dataclass(frozen=True)
class Sources:
    """Of two with one name, the later wins."""

    project: Path = Path()
    servers: tuple[Layer | Source, ...] = field(default=(), repr=False)
    catalogs: tuple[Source, ...] = ()


def server_files(cwd: Path, project: Path) -> list[Source]:
    """The nearest `.mcp.json` within the project."""
    paths = (folder / ".mcp.json" for folder in (cwd, *cwd.parents) if folder.is_relative_to(project))
    return [_read(path) for path in paths if os.path.lexists(path)][:1]


def catalog_files(folder: Path, base: Path, layer: Layer, env: Mapping[str, str]) -> list[Source]:
    """Those in `folder`, and those that `layer` names, relative to `base`."""
    named = list(_named(base, layer, env))
    found: list[Source] = []
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            listed = path.suffix.lower() in _CATALOG_ENDINGS and not path.name.startswith(".")
            if listed and all(path != source.path for source in named):
                found.append(_read(path))
    return found + named


def _named(base: Path, layer: Layer, env: Mapping[str, str]) -> Iterator[Source]:
    if "catalogs" in layer.values:
        for name, setting in Settings.model_validate(layer.values).catalogs.items():
            file = env.get("HOME", "~") + setting.file[1:] if setting.file.startswith("~/") else setting.file
            yield _read(Path(os.path.normpath(base / file)), name, setting)


def _read(path: Path, name: str | None = None, setting: CatalogSetting | None = None) -> Source:
    try:
        # Reading a pipe or a device might never end.
        if path.stat().st_size > _LARGEST_BYTES or not path.is_file():
            return Source(path, b"", f"it is not a file of at most {_LARGEST_BYTES >> 20} MiB", name, setting)
        return Source(path, path.read_bytes(), None, name, setting)
    except (OSError, ValueError) as error:
        return Source(path, b"", getattr(error, "strerror", None) or str(error), name, setting)

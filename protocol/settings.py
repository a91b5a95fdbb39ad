"""Every setting, and its layers: the environment over the project's file over the home's.

The daemon decides which of a project's settings to trust. Clients use only the presentation keys.
"""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from .base import Frozen
from .errors import BadConfiguration
from .home import Home
from .spec import MAX_CHILDREN, MAX_DEPTH, MAX_DESCENDANTS, Access


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
PaneMode = Literal["off", "tmux", "headless", "auto"]

Risk = Literal["read", "write", "destructive", "billing"]
_TABLES = ("keys", "hooks", "mcp_servers", "catalogs")


class Hook(Frozen):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    on: Literal["before_tool", "after_tool", "child_end", "tree_end"]
    command: str = Field(min_length=1)
    tools: Names | None = None
    """Patterns of tool names. None: every tool."""
    timeout: float = Field(default=30, gt=0, le=600)


class CatalogAuth(Frozen):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    env: str = Field(pattern=r"^[A-Za-z_]\w*$")
    """The variable that holds the credential."""
    type: Literal["bearer", "basic", "header", "query"] = "bearer"
    name: str = Field(default="X-API-Key", pattern=r"^[\w.-]+$")
    """Of the header or the query parameter."""


class CatalogSetting(Frozen):
    """Names a catalog's file, and overrides what it says."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    file: str
    base_url: str | None = None
    auth: CatalogAuth | None = None
    only: Names | None = None
    """Patterns of `NOUN VERB`."""
    risks: dict[str, Risk] = Field(default_factory=dict[str, Risk])


class Settings(Frozen):
    model_config = ConfigDict(str_strip_whitespace=True, allow_inf_nan=False)

    model: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    fallback_models: Names = ()
    child_models: Names | None = None
    reasoning_effort: str | None = None
    max_output_tokens: int | None = Field(default=None, gt=0)
    context_tokens: int | None = Field(default=None, ge=2000)
    tool_calling: Literal["auto", "native", "json"] = "auto"
    stall_seconds: float = Field(default=300, gt=0)
    max_retries: int = Field(default=6, ge=0)

    max_depth: int = Field(default=MAX_DEPTH, ge=0, le=MAX_DEPTH)
    max_children: int = Field(default=MAX_CHILDREN, ge=0, le=MAX_CHILDREN)
    max_descendants: int = Field(default=MAX_DESCENDANTS, ge=0, le=MAX_DESCENDANTS)
    max_steps: int = Field(default=200, gt=0)
    max_spawns: int = Field(default=100, ge=0)
    budget_usd: float | None = Field(default=None, gt=0)
    budget_tokens: int | None = Field(default=None, gt=0)
    budget_minutes: float | None = Field(default=None, gt=0)

    access: Access = "write"
    tools: Names | None = None
    sandbox: Literal["auto", "required", "off"] = "auto"
    network: bool = False
    writable_paths: Names = ()
    allow_commands: Names = ()
    deny_commands: Names = ()
    worktree_copy: Names = ()
    worktree_setup: str | None = None
    idle_minutes: float = Field(default=30, gt=0)

    hooks: tuple[Hook, ...] = ()
    mcp_servers: dict[str, object] = Field(default_factory=dict[str, object], repr=False)
    """Checked one by one where they are used, so that a broken entry costs only itself."""
    catalogs: dict[str, CatalogSetting] = Field(default_factory=dict[str, CatalogSetting])

    subagent_panes: PaneMode = "off"
    layout: Literal["tiled", "main"] = "tiled"
    theme: Literal["dark", "light"] = "dark"
    notify: Literal["bell", "desktop", "off"] = "bell"
    keys: dict[str, str] = Field(default_factory=dict[str, str])


@dataclass(frozen=True)
class Layer:
    source: str
    values: Mapping[str, object]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layers:
    home: Layer
    project: Layer
    env: Layer

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.home.warnings + self.project.warnings

    def merged(self) -> Settings:
        layers = [layer.values for layer in (self.home, self.project, self.env) if layer.values]
        values = {key: value for layer in layers for key, value in layer.items()}
        # These add up: a project's own must not lift the user's.
        for key in values.keys() & {"deny_commands", "hooks"}:
            items = (item for layer in layers for item in getattr(Settings.model_validate(layer), key))
            values[key] = tuple(dict.fromkeys(items))
        return Settings.model_validate(values)


def project_root(cwd: Path, home: Home) -> Path:
    """The nearest folder with `.axl` or `.git` in it, else `cwd`."""
    for folder in (cwd, *cwd.parents):
        # An empty `.axl` may be only the sandbox's mount point.
        if (folder / ".git").exists() or (any((folder / ".axl").glob("*")) and folder / ".axl" != home.path):
            return folder
    return cwd


def read_layers(home: Home, cwd: Path, env: Mapping[str, str]) -> Layers:
    names = {key: f"AXL_{key.upper()}" for key in Settings.model_fields if key not in _TABLES}
    from_env = {key: env[name] for key, name in names.items() if env.get(name)}
    return Layers(
        home=_read_file(home.config),
        project=_read_file(project_root(cwd, home) / ".axl" / "config.toml"),
        env=_checked(Layer("the environment", from_env), names),
    )


def decode_text(data: bytes) -> str:
    """A text file as editors save it: UTF-8, perhaps with a mark, or marked UTF-16."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _read_file(path: Path) -> Layer:
    try:
        values = tomllib.loads(decode_text(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return Layer(str(path), {})
    except OSError as error:
        raise BadConfiguration(f"Cannot read {path}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise BadConfiguration(f"{path} is not valid TOML: {error}. Correct that line.") from error
    known = {key: value for key, value in values.items() if key in Settings.model_fields}
    warnings = tuple(_unknown(key, path) for key in values if key not in known)
    return _checked(Layer(str(path), known, warnings), {})


def _unknown(key: str, path: Path) -> str:
    close = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
    return f"Ignored the unknown setting {key!r} in {path}." + (
        f" Did you mean {close[0]!r}?" if close else ""
    )


def _checked(layer: Layer, names: Mapping[str, str]) -> Layer:
    try:
        if layer.values:
            Settings.model_validate(layer.values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        shown = "" if key == "api_key" else f" = {layer.values[key]!r}"
        if key in _TABLES[1:]:
            # These tables can hold secrets, so the place is named and not the value.
            shown = "".join(f".{part + 1 if isinstance(part, int) else part}" for part in first["loc"][1:])
        raise BadConfiguration(f"{names.get(key, key)}{shown} in {layer.source}: {first['msg']}.") from error
    return layer

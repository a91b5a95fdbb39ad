"""Every setting, with its default and its bounds. `layers` reads them."""

import json
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from .base import Frozen
from .hosts import HostRule
from .spec import (
    DEFAULT_SPAWNS,
    DEFAULT_STEPS,
    MAX_CHILDREN,
    MAX_DEPTH,
    MAX_DESCENDANTS,
    Access,
    Backend,
    Cpus,
)

# Git would take each of these without a word, and match nothing that was meant: a comment, a variable,
# braces, two lines, a Windows path, `..`, a part that is empty or `.`, or a bare `~`.
_MATCHES_NOTHING = re.compile(r"^#|^\$\w+/|[{\n]|\\(\w|\.\w|$)|(^|/)\.\.(/|$)|[^/!]/\.?/|(^|/)\.$|^~$")


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _outlets(value: object) -> object:
    return () if value == "off" or value is False else _split(value)


def _table(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


def _patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        if not pattern.strip("!/") or _MATCHES_NOTHING.search(pattern) or not _brackets_are_sound(pattern):
            raise ValueError(
                f"{pattern!r} is not a .gitignore pattern. Write one path with `/`, such as `keys/*.pem` or "
                "`~/notes/`, with no `..`, `{a,b}`, variable or comment"
            )
    return patterns


def _by_glob(commands: dict[str, str]) -> dict[str, str]:
    for glob, command in commands.items():
        if not (glob.strip("!/") and command and _brackets_are_sound(glob)) or glob.endswith("\\"):
            raise ValueError('each entry must be a glob and a command, such as "*.py" = "ruff check {file}"')
    return commands


def _brackets_are_sound(glob: str) -> bool:
    """Whether each `[` of a glob is closed, around ranges that run upwards."""
    plain = re.sub(r"\\.", "", glob)
    ranges = (pair for inside in re.findall(r"\[(.+?)\]", plain) for pair in re.findall(r"(.)-(.)", inside))
    return "[" not in re.sub(r"\[.+?\]", "", plain) and all(low <= high for low, high in ranges)


def _search_service(value: str) -> str:
    if not re.fullmatch(r"auto|provider|off|brave|tavily|https?://[\w.:\[\]-]+(/[\w./-]*)?", value):
        raise ValueError("it must be auto, provider, off, brave, tavily or the URL of a SearXNG server")
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
PaneMode = Literal["off", "tmux", "headless", "auto"]

Risk = Literal["read", "write", "destructive", "billing"]


class Hook(Frozen):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    on: Literal[
        "before_tool",
        "after_tool",
        "child_end",
        "tree_end",
        "session_start",
        "prompt",
        "before_compact",
        "approval",
        "stop",
    ]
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


class ModelPrices(Frozen):
    """In USD for a million tokens. Cached tokens cost as much as other input unless they have a price."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    input: float | None = Field(default=None, ge=0)
    output: float | None = Field(default=None, ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    context_tokens: int | None = Field(default=None, ge=2000)

    @model_validator(mode="after")
    def _whole(self) -> "ModelPrices":
        if self.model_fields_set - {"context_tokens"} and None in (self.input, self.output):
            raise ValueError("a price needs both `input` and `output`")
        return self


class Backends(Frozen):
    model_config = ConfigDict(extra="forbid")

    records: Backend = "files"
    blobs: Backend = "files"

    @model_validator(mode="before")
    @classmethod
    def _one_for_both(cls, value: object) -> object:
        return dict.fromkeys(("records", "blobs"), value.strip()) if isinstance(value, str) else value

    def __str__(self) -> str:
        same = self.records == self.blobs
        return self.blobs if same else f"{self.records} for records and {self.blobs} for blobs"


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
    compact_at_tokens: int | None = Field(default=None, ge=2000)
    prune: bool = True
    wire: Literal["auto", "messages", "responses", "chat", "litellm"] = "auto"
    prices: Annotated[dict[str, ModelPrices], BeforeValidator(_table)] = Field(
        default_factory=dict[str, ModelPrices]
    )
    """By a model's full name."""
    tool_calling: Literal["auto", "native", "json"] = "auto"
    vision: bool = True
    stall_seconds: float = Field(default=300, gt=0)
    max_retries: int = Field(default=6, ge=0)

    max_depth: int = Field(default=MAX_DEPTH, ge=0, le=MAX_DEPTH)
    max_children: int = Field(default=MAX_CHILDREN, ge=0, le=MAX_CHILDREN)
    max_descendants: int = Field(default=MAX_DESCENDANTS, ge=0, le=MAX_DESCENDANTS)
    max_steps: int = Field(default=DEFAULT_STEPS, gt=0)
    max_spawns: int = Field(default=DEFAULT_SPAWNS, ge=0)
    budget_usd: float | None = Field(default=None, gt=0)
    budget_tokens: int | None = Field(default=None, gt=0)
    budget_minutes: float | None = Field(default=None, gt=0)
    cost_notice_usd: float = Field(default=5, ge=0)

    access: Access = "write"
    tools: Names | None = None
    sandbox: Literal["auto", "required", "off"] = "auto"
    network: bool = False
    allow_hosts: Annotated[tuple[HostRule, ...], BeforeValidator(_split)] = ()
    web_search: Annotated[str, AfterValidator(_search_service)] = "auto"
    writable_paths: Names = ()
    allow_commands: Names = ()
    deny_commands: Names = ()
    deny_paths: Annotated[Names, AfterValidator(_patterns)] = ()
    after_edit: Annotated[dict[str, str], BeforeValidator(_table), AfterValidator(_by_glob)] = Field(
        default_factory=dict[str, str]
    )
    """Commands, by the glob of the files that they check."""
    pass_env: Names = ()
    worktree_copy: Names = ()
    worktree_setup: str | None = None
    keep_changes_days: float = Field(default=30, ge=0, le=36_500)
    placement: Literal["local", "ray"] = "local"
    ray_address: str | None = None
    ray_cpus: Cpus = 1
    idle_minutes: float = Field(default=30, gt=0)
    storage: Backends | None = None
    """None: as the home has it, and files for a new one."""

    diagnostics: Annotated[tuple[Literal["file", "stderr", "otel"], ...], BeforeValidator(_outlets)] = ()
    otel_endpoint: str | None = Field(default=None, repr=False)

    hooks: tuple[Hook, ...] = ()
    mcp_servers: dict[str, object] = Field(default_factory=dict[str, object], repr=False)
    """Checked one by one where they are used, so that a broken entry costs only itself."""
    catalogs: object = Field(default_factory=dict[str, object], repr=False)
    """A `CatalogSetting` for each name, checked in the same way."""

    standby: bool = True
    ssh_command: str = "ssh"
    remote_command: str | None = None

    subagent_panes: PaneMode = "off"
    layout: Literal["tiled", "main"] = "tiled"
    theme: Literal["dark", "light"] = "dark"
    notify: Literal["bell", "desktop", "off"] = "bell"
    keys: dict[str, str] = Field(default_factory=dict[str, str])

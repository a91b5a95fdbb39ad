"""One settings file of another tool: what it asks for in Axl's terms, and what Axl cannot do of it."""

import json
import tomllib
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from ....protocol.base import scrub
from ....protocol.errors import BadConfiguration
from ....protocol.rules import Rule
from ...tools.claude_hooks import ClaudeHook
from ..header import ParsedFile, as_mapping
from ..permissions import hidden_by
from ..places import Broken, read_bytes

# `.claude.json` also holds its tool's history.
_BYTES = 32 * 1024 * 1024


@dataclass(eq=False)
class SetupFile:
    path: Path
    inside: Path | None
    """The real folder that its links must stay in. None: it is the user's own."""
    folder: Path
    """What its relative paths start from."""
    data: bytes = field(default=b"", repr=False)
    problem: str | None = None
    """The warning, if it cannot be read at all."""

    rules: list[Rule] = field(default_factory=list[Rule])
    root_rules: list[Rule] = field(default_factory=list[Rule])
    """Further rules, for the agent that the person talks to and not for its children."""
    read_only: bool | None = None
    instructions: list[str] = field(default_factory=list[str])
    """Globs of files."""
    prompt: str = ""
    """Instructions that it holds itself."""
    agents: dict[str, ParsedFile] = field(default_factory=dict[str, ParsedFile])
    commands: dict[str, ParsedFile] = field(default_factory=dict[str, ParsedFile])
    included: list[tuple[str, Path]] = field(default_factory=list[tuple[str, Path]])
    """The name of each agent or command that holds another file's text, and that file."""
    servers_off: list[str] = field(default_factory=list[str])
    mcp_json_off: list[str] = field(default_factory=list[str])
    """The servers of `.mcp.json` that it switches off."""

    # In a project, these wait for trust, as do the rules that allow.
    hosts: list[str] = field(default_factory=list[str])
    writable: list[str] = field(default_factory=list[str])
    env: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    hooks: list[ClaudeHook] = field(default_factory=list[ClaudeHook])
    hooks_off: bool = False
    servers: dict[str, object] = field(default_factory=dict[str, object], repr=False)
    """As `.mcp.json` has them."""
    plugins: dict[str, bool] = field(default_factory=dict[str, bool])

    # The user's own files of Claude Code, which starts no program in a folder before it is trusted.
    expects_trust: bool = False
    trusts_project: bool = False
    """It records that the user trusted this project there."""
    project_servers: list[str] = field(default_factory=list[str])
    """Those of `servers` that the user added for this project."""

    applied: list[str] = field(default_factory=list[str])
    unapplied: list[str] = field(default_factory=list[str])
    lost_limits: list[str] = field(default_factory=list[str])
    """Those of `unapplied` that may have been meant to stop something."""

    @property
    def hidden(self) -> tuple[str, ...]:
        """Word its rules against reading as `deny_paths`."""
        return hidden_by(self.rules) + hidden_by(self.root_rules)

    @property
    def programs_for_any_folder(self) -> list[str]:
        """Name the servers that it starts in whatever folder it is used in."""
        programs = (name for name, entry in self.servers.items() if "command" in table(entry))
        return [name for name in programs if name not in self.project_servers]

    @property
    def needing_trust(self) -> list[str]:
        """Name what in it could start a program or widen access."""
        parts = {
            "allow rules": self.hosts or any(rule.effect == "allow" and rule.approves for rule in self.rules),
            "writable folders": self.writable,
            "env": self.env,
            "hooks": self.hooks or self.hooks_off,
            "MCP servers": self.servers,
            "plugins' hooks and servers": self.plugins,
        }
        return [name for name, given in parts.items() if given] if self.inside else []

    def load(self) -> dict[str, object]:
        """Read and parse the file. One that cannot be used is empty, and has a `problem`."""
        try:
            self.data = read_bytes(self.path, self.inside, _BYTES)
            if len(self.data) > _BYTES:
                raise Broken(f"it is over {_BYTES >> 20} MiB")
            value = _parsed(self.path, self.data)
            return {} if value is None else table(value)
        except Broken as error:
            self.problem = error.warning(self.path)
        except BadConfiguration as error:
            self.problem = f"Skipped {str(error).rstrip('.')}."
        return {}

    def take(
        self, values: Mapping[str, object], readers: Mapping[str, Callable[[object], object]], under: str = ""
    ) -> None:
        """Give each key to its reader. Every key ends up in `applied` or in `unapplied`."""
        for key, value in values.items():
            if key in readers and value is not None:
                with self.trying(under + key, limit=True):
                    readers[key](value)
                    self.applied += [] if under else [key]
            elif key != "$schema":
                self.skip(
                    under + key, limit=key.strip().lower().startswith(("permission", "deny", "sandbox"))
                )

    def skip(self, name: str, why: str = "", *, limit: bool = False) -> None:
        if (text := scrub(f"{name[:200]} ({why})" if why else name[:200])) not in self.unapplied:
            self.unapplied.append(text)
            self.lost_limits += [text] if limit else []

    @contextmanager
    def trying(self, name: str, *, limit: bool = False) -> Generator[None]:
        """Name a part as not applied if reading it raises `Broken`. The other parts go on."""
        try:
            yield
        except (Broken, OverflowError) as error:
            self.skip(name, str(error), limit=limit)


def table(value: object) -> dict[str, object]:
    if (found := as_mapping(value)) is None:
        raise Broken("it must be a table of keys and values")
    return found


def items(value: object) -> list[object]:
    """Take a list, or one item for a list of one."""
    return cast(list[object], value) if isinstance(value, list) else [value]


def text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise Broken("it must be text")
    return scrub(value)


def texts(value: object) -> list[str]:
    return list(map(text, items(value)))


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise Broken("it must be true or false")
    return value


def variables(value: object) -> dict[str, str]:
    found = {
        key: each if isinstance(each, str) else json.dumps(each, default=str)
        for key, each in table(value).items()
    }
    if any("=" in key or not key or "\0" in key + each for key, each in found.items()):
        raise Broken("it must map the names of variables to text")
    return found


def _parsed(path: Path, data: bytes) -> object:
    if path.suffix == ".toml":
        try:
            return tomllib.loads(data.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise Broken(f"it is not valid TOML in UTF-8: {error}") from error
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    # This reader knows comments and words each fault, but takes long to import.
    from ....protocol.documents import ConfigFile

    return ConfigFile(path, data).value

"""Agent files: Axl's own, Claude Code's, OpenCode's, Codex's and pi's."""

import difflib
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import cast

from pydantic import ValidationError

from ...protocol.rules import Rule
from ...protocol.spec import Access, Budget, Isolation
from .header import DECORATION, HeaderEntry, ParsedFile, checked_name, folded, parse
from .placeholders import with_variables
from .places import Broken, ConfigFolder, contained, each_read, files_in, read_text
from .restrictions import Restrictions
from .setups.file import SetupFile

BUILT_IN = "built-in"

_ONLY = ("tools", "allowedtools")
_WITHOUT = ("disallowedtools", "excludetools")
_PERMISSION = ("permission", "permissions")
_MODES = ("access", "permissionmode", "sandboxmode")
_STEPS = ("maxsteps", "maxturns", "steps")
_EFFORT = ("reasoningeffort", "modelreasoningeffort", "effort", "thinking")
_PROMPT = ("developerinstructions", "prompt")
_OWN = ("command", "env", "statefolders", "check", "budget")
_READ = (
    *("name", "description", "model", "isolation", "skills", "skill", "disable", "disabled", "mode"),
    *(*_ONLY, *_WITHOUT, *_PERMISSION, *_MODES, *_STEPS, *_EFFORT, *_PROMPT),
)
_ADVICE = {
    "mcpservers": "it gets the session's MCP servers. Choose among them with `tools`",
    "hooks": "put hooks in Axl's settings",
    **dict.fromkeys(_OWN, "it counts only in `.axl/agents`"),
}


@dataclass(frozen=True)
class AgentFile:
    name: str
    description: str
    source: str
    prompt: str
    tools: tuple[str, ...] | None
    without: tuple[str, ...]
    rules: tuple[Rule, ...]
    access: Access | None
    model: str | None
    reasoning_effort: str | None
    max_steps: int | None
    isolation: Isolation | None
    check: str | None
    budget: Budget | None
    skills: tuple[str, ...]
    """Loaded into its prompt from the start."""
    command: tuple[str, ...] | None
    env_names: tuple[str, ...]
    state_folders: tuple[str, ...]
    in_project: bool
    notes: tuple[str, ...]


def load_agents(
    configs: Iterable[ConfigFolder], files: Iterable[SetupFile], warnings: list[str]
) -> dict[str, AgentFile]:
    found: dict[str, AgentFile | None] = {}
    for config in configs:
        here: dict[str, Path] = {}
        for path, name, agent in agents_on(config, warnings):
            if here.setdefault(name, path) != path:
                warnings.append(f"Skipped {path}: {here[name]} already defines the agent `{name}`.")
            found.setdefault(name, agent)
    for file in files:
        config = ConfigFolder(file.path.parent, "opencode", file.inside)
        for name, document in file.agents.items():
            if name in found:
                warnings.append(
                    f"Skipped the agent `{name}` in {file.path}: another file already defines it."
                )
                continue
            try:
                off = document.flag("disable", "disabled")
                found[name] = None if off else _agent(document, name, str(file.path), config)
            except Broken as error:
                warnings.append(f"Skipped the agent `{name}` in {file.path}: {error}.")
    for agent in _built_in():
        found.setdefault(agent.name, agent)
    return {name: agent for name, agent in found.items() if agent}


def agents_on(config: ConfigFolder, warnings: list[str]) -> Iterator[tuple[Path, str, AgentFile | None]]:
    """Read one folder's agent files, as path, name and agent. None: the file switches its agent off."""
    suffix = ".toml" if config.dialect == "codex" else ".md"
    folders = {"opencode": ("agents", "agent"), "shared": ()}.get(config.dialect, ("agents",))
    return each_read(files_in(config, folders, suffix, warnings), partial(_read, config), warnings)


@cache
def _built_in() -> tuple[AgentFile, ...]:
    folder = Path(__file__).with_name("built_in")
    return tuple(
        _agent(parse(read_text(folder / f"{name}.md", None)), name, BUILT_IN, ConfigFolder(folder, "axl"))
        for name in ("explorer", "reviewer", "worker", "coordinator")
    )


def _read(config: ConfigFolder, path: Path) -> tuple[Path, str, AgentFile | None]:
    text = read_text(path, config.inside)
    document = _toml(text) if config.dialect == "codex" else parse(text)
    if document.header is None:
        raise Broken("an agent file starts with front matter between two `---` lines", 1)
    name = checked_name(path.stem) if config.dialect == "opencode" else document.name(path.stem)
    name = config.qualified(name)
    if document.flag("disable", "disabled"):
        return path, name, None
    agent = _agent(document, name, str(path), config)
    if agent.command and config.inside:
        # Agents cannot write in `.axl`, but could in a file that it links to.
        own = contained(config.folder.parent, config.inside) / config.folder.name
        if not contained(path, config.inside).is_relative_to(own):
            raise Broken("an agent with a `command` must lie in `.axl` itself, not behind a link")
    return path, name, agent


def _toml(text: str) -> ParsedFile:
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        raise Broken(f"it is not valid TOML ({str(error).partition(' (at ')[0]})", line) from error

    def line_of(key: str) -> int:
        found = re.search(rf"^[ \t\[]*{re.escape(key)}\b", text, re.MULTILINE)
        return text.count("\n", 0, found.start() if found else 0) + 1

    if not values:
        raise Broken("it is empty", 1)
    return ParsedFile(
        {folded(key): HeaderEntry(key, value, line_of(key)) for key, value in values.items()}, ""
    )


def _agent(document: ParsedFile, name: str, source: str, config: ConfigFolder) -> AgentFile:
    limits = Restrictions(config.dialect)
    for keys, apply in (
        (_ONLY, limits.tools),
        (_WITHOUT, limits.disallowed),
        (_PERMISSION, limits.permission),
        (_MODES, limits.mode),
    ):
        for entry in filter(None, map(document.get, keys)):
            apply(entry)
    own = document if config.dialect == "axl" else ParsedFile({}, "")
    steps, skills, env = document.get(*_STEPS), document.get("skills", "skill"), own.get("env")
    model = document.text("model")
    prompt = "\n\n".join(filter(None, (document.text(*_PROMPT), document.body)))
    return AgentFile(
        name=name,
        description=document.description() or document.text(*_PROMPT).partition("\n")[0],
        source=source,
        prompt=with_variables(prompt, Path(source), {}),
        tools=None if limits.only is None else tuple(limits.only),
        without=tuple(dict.fromkeys(limits.without)),
        rules=tuple(limits.rules),
        access=limits.access,
        model=None if model.lower() in ("", "inherit", "default") else model,
        reasoning_effort=_effort(document.get(*_EFFORT), limits.notes),
        max_steps=steps.count() if steps else None,
        isolation=_isolation(document.get("isolation")),
        check=own.text("check") or None,
        budget=_budget(own.get("budget")),
        skills=tuple(skills.items()) if skills else (),
        command=_command(own.get("command")),
        env_names=_env_names(env) if env else (),
        state_folders=_folders(own.get("statefolders")),
        in_project=config.inside is not None,
        notes=tuple(dict.fromkeys((*limits.notes, *_unread(document.header or {}, config)))),
    )


def _unread(header: Mapping[str, HeaderEntry], config: ConfigFolder) -> Iterator[str]:
    known = (*_READ, *_OWN) if config.dialect == "axl" else _READ
    for key, entry in header.items():
        if key not in known and key not in DECORATION:
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.8)
            advice = _ADVICE.get(key) or (f"did you mean `{close[0]}`?" if close else "")
            yield f"{entry.named} is not applied" + (f": {advice}" if advice else "")


def _effort(entry: HeaderEntry | None, notes: list[str]) -> str | None:
    word = entry.value.lower() if entry and isinstance(entry.value, str) else None
    if word in ("minimal", "low", "medium", "high"):
        return word
    if entry:
        notes.append(f"{entry.named} is not applied: use minimal, low, medium or high")
    return None


def _isolation(entry: HeaderEntry | None) -> Isolation | None:
    if entry and entry.text().lower() not in ("shared", "worktree"):
        raise Broken("`isolation` must be shared or worktree", entry.line)
    return cast(Isolation, entry.text().lower()) if entry else None


def _budget(entry: HeaderEntry | None) -> Budget | None:
    if entry is None:
        return None
    try:
        return Budget.model_validate(entry.value)
    except ValidationError as error:
        raise Broken("`budget` takes `usd`, `tokens` and `minutes`, each above 0", entry.line) from error


def _command(entry: HeaderEntry | None) -> tuple[str, ...] | None:
    if entry is None:
        return None
    try:
        words = shlex.split(entry.value) if isinstance(entry.value, str) else entry.listed()
    except ValueError as error:
        raise Broken("`command` has a quote that is not closed", entry.line) from error
    if not words or not words[0]:
        raise Broken("`command` is empty", entry.line)
    return tuple(words)


def _env_names(entry: HeaderEntry) -> tuple[str, ...]:
    names = entry.items()
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in names):
        raise Broken("`env` lists the names of variables to pass on, without values", entry.line)
    return tuple(names)


def _folders(entry: HeaderEntry | None) -> tuple[str, ...]:
    if entry is None:
        return ()
    names = entry.value.split(",") if isinstance(entry.value, str) else entry.listed()
    return tuple(filter(None, map(str.strip, names)))

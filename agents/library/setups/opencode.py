"""OpenCode's `opencode.json`."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from ....policies.authority import covers
from ....protocol.home import with_user_home
from ....protocol.rules import Rule
from ..header import HeaderEntry, ParsedFile, as_mapping, checked_name, folded
from ..permissions import Permission, opencode_permissions, opencode_rule
from ..places import Broken, read_text
from .file import SetupFile, flag, items, table, text, texts, variables

_MODES = ("plan", "title", "summary", "compaction")
_SERVER_KEYS = frozenset(
    {"type", "command", "environment", "cwd", "url", "headers", "enabled", "disabled", "timeout", "oauth"}
)


def read_settings(file: SetupFile, env: Mapping[str, str]) -> None:
    readers = {
        **dict.fromkeys(("permission", "permissions"), partial(_permissions, file, file.rules)),
        **dict.fromkeys(("agent", "agents"), partial(_agents, file, env)),
        **dict.fromkeys(("command", "commands"), partial(_commands, file, env)),
        "tools": partial(_tools, file, file.rules),
        "instructions": partial(_instructions, file),
        "mcp": partial(_servers, file, env),
    }
    file.take(_in_order(file.load()), readers)


def _in_order(written: Mapping[str, object]) -> dict[str, object]:
    """`tools` is the older form, which `permission` overrides. An agent builds on both."""
    return dict(sorted(written.items(), key=lambda pair: (pair[0] != "tools", pair[0].startswith("agent"))))


def _permissions(file: SetupFile, rules: list[Rule], value: object) -> None:
    """Read each rule apart, so that a slip in one does not lose the others."""
    by_tool = {"*": value} if isinstance(value, str) else as_mapping(value)
    if by_tool is None:
        parts: list[object] = [[rule] for rule in items(value)]
    else:
        patterns = {action: as_mapping(rule) or {"*": rule} for action, rule in by_tool.items() if rule != {}}
        parts = [{action: {key: effect}} for action in patterns for key, effect in patterns[action].items()]
    for part in parts:
        with file.trying("a permission", limit=True):
            for permission in opencode_permissions(part):
                with file.trying(f"permission.{permission.action}", limit=permission.effect == "deny"):
                    rules.append(opencode_rule(permission))


def _tools(file: SetupFile, rules: list[Rule], value: object) -> None:
    for name, state in table(value).items():
        with file.trying(f"tools.{name}", limit=True):
            rule = opencode_rule(Permission(name, "*", "allow" if flag(state) else "deny"))
            rules.append(rule.model_copy(update={"approves": False}))


def _instructions(file: SetupFile, value: object) -> None:
    for pattern in texts(value):
        if re.match(r"https?://", pattern):
            file.skip(f"the instructions at {pattern}", "Axl reads only files")
        else:
            file.instructions.append(pattern)


def _agents(file: SetupFile, env: Mapping[str, str], value: object) -> None:
    for name, written in table(value).items():
        with file.trying(f"agent.{name}", limit=True):
            if name == "build":
                _main_agent(file, table(written))
                continue
            if name in _MODES:
                raise Broken("it sets up one of OpenCode's own modes")
            body = "system" if "system" in table(written) else "prompt"
            name = checked_name(name)
            file.agents[name] = _document(file, env, name, table(written), body)


def _main_agent(file: SetupFile, written: Mapping[str, object]) -> None:
    """Take the limits of `build`, the agent that a person talks to. Its `allow` rules are only exceptions."""
    switches: list[Rule] = []
    rules: list[Rule] = []
    readers = {
        **dict.fromkeys(("permission", "permissions"), partial(_permissions, file, rules)),
        "tools": partial(_tools, file, switches),
    }
    file.take(written, readers, "agent.build.")
    for switch in switches:
        # A tool that is switched on keeps the permissions that the file gives it.
        file.root_rules += (switch, *(_permissions_on(file, switch) if switch.effect == "allow" else ()))
    file.root_rules += (rule.model_copy(update={"approves": False}) for rule in rules)


def _permissions_on(file: SetupFile, switch: Rule) -> Iterator[Rule]:
    """Narrow the file's own permissions to the tools of a switch. Only a switch has no `approves`."""
    for rule in (each for each in file.rules if each.approves):
        named = (*switch.tools, *rule.tools)
        if tools := tuple(name for name in named if covers(rule.tools, name) and covers(switch.tools, name)):
            yield rule.model_copy(update={"tools": tuple(dict.fromkeys(tools))})


def _commands(file: SetupFile, env: Mapping[str, str], value: object) -> None:
    for name, written in table(value).items():
        with file.trying(f"command.{name}"):
            name = checked_name(name.replace("/", ":"))
            if not (document := _document(file, env, name, table(written), "template")).body:
                raise Broken("it has no `template`")
            document.description()
            file.commands[name] = document


def _document(
    file: SetupFile, env: Mapping[str, str], name: str, written: Mapping[str, object], body: str
) -> ParsedFile:
    """Make of an entry what its Markdown file would be."""
    header = {folded(key): HeaderEntry(key, value, 0) for key, value in written.items() if key != body}
    prompt = text(written.get(body) or "")
    for variable in re.findall(r"\{env:\w+\}", prompt):
        file.skip(f"{variable} in {name}", "Axl puts no variable in a prompt")
    return ParsedFile(header, _with_files(file, env, prompt, name).strip())


def _with_files(file: SetupFile, env: Mapping[str, str], written: str, part: str = "") -> str:
    """Fill in each `{file:…}`. `part`: the agent or command whose prompt it is."""

    def content(found: re.Match[str]) -> str:
        try:
            path = file.path.parent / with_user_home(found[1], env.get("HOME", "~"))
            if part:
                file.included.append((part, path))
            return read_text(path, file.inside).strip()
        except Broken as error:
            raise Broken(f"{found[1]}: {error}") from error

    return re.sub(r"\{file:([^}]+)\}", content, written)


def _servers(file: SetupFile, env: Mapping[str, str], value: object) -> None:
    def filled(written: str) -> str:
        # A variable that is not set is empty there.
        return _with_files(file, env, re.sub(r"(?<!\$)\{env:(\w+)\}", r"${\1:-}", written))

    servers = table(value)
    if isinstance(servers.get("servers"), dict) and "type" not in table(servers["servers"]):
        servers = {**table(servers.pop("servers")), **servers}
    for name, raw in servers.items():
        with file.trying(f"mcp.{name}"):
            written = table(raw)
            if written.get("enabled") is False or written.get("disabled") is True:
                file.servers[name] = {"disabled": True}
                continue
            entry: dict[str, object] = {"cwd": written.get("cwd")}
            if command := [filled(word) for word in texts(written.get("command") or [])]:
                entry |= {"command": command[0], "args": command[1:]}
            elif "url" in written:
                entry["url"] = filled(text(written["url"]))
            else:
                raise Broken("it needs a `command`, or a `url`")
            for theirs, ours in (("environment", "env"), ("headers", "headers")):
                entry[ours] = {
                    key: filled(each) for key, each in variables(written.get(theirs) or {}).items()
                }
            if (oauth := written.get("oauth", True)) is not True:
                entry["oauth"] = oauth is not False and {
                    key: filled(text(each)) if isinstance(each, str) else each
                    for key, each in table(oauth).items()
                }
            if isinstance(timeout := written.get("timeout"), int | float):
                entry["startup_timeout"] = timeout / 1000
            elif timeout:
                file.skip(f"mcp.{name}.timeout")
            file.servers[name] = entry
            for key in sorted(written.keys() - _SERVER_KEYS):
                file.skip(f"mcp.{name}.{key}")

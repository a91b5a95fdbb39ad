"""Claude Code's `settings.json`, and the servers in its `.claude.json`."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from ....protocol.hosts import Host
from ....protocol.rules import ANY, Effect, Rule
from ...tools.claude_hooks import EVENTS, ClaudeHook
from ..header import as_mapping
from ..permissions import claude_rule
from ..places import Broken
from .file import SetupFile, flag, items, table, text, texts, variables

_EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")
_HOOK_KEYS = frozenset({"type", "command", "args", "timeout", "async", "if", "statusMessage", "description"})
_SERVER_KEYS = frozenset(
    {"type", "command", "args", "env", "cwd", "url", "headers", "timeout", "disabled", "oauth"}
    | {"serverUrl", "httpUrl", "enabled", "startup_timeout", "risks"}
)
# They would set up that tool's own model, or move the folder whose credentials the sandbox hides.
_NOT_FOR_COMMANDS = re.compile(r"(?:ANTHROPIC|CLAUDE|AXL)_\w+|HOME")


def read_settings(file: SetupFile) -> None:
    def switch_hooks(value: object) -> None:
        file.hooks_off = flag(value)

    readers = {
        "permissions": partial(_permissions, file),
        "env": partial(_env, file),
        "hooks": partial(read_hooks, file, {}),
        "disableAllHooks": switch_hooks,
        "enabledPlugins": partial(_plugins, file),
        "disabledMcpjsonServers": partial(_mcp_json_off, file),
    }
    file.expects_trust = not file.inside
    file.take(file.load(), readers)


def read_paths_from(file: SetupFile, below: Path) -> None:
    """Make the file's relative patterns start from a folder `below` the project's top.

    The user's own limits go on holding from the top too.
    """
    if not below.parts:
        return
    start, rules = re.sub(r"[][*?\\]", r"\\\g<0>", str(below)), list[Rule]()
    for rule in file.rules:
        if rule.syntax != "gitignore" or rule.pattern.startswith(("//", "~/", "!")):
            rules.append(rule)
            continue
        at_any_depth = "" if "/" in rule.pattern.rstrip("/") else "**/"
        pattern = f"./{start}/{at_any_depth}{re.sub(r'^[.]?/', '', rule.pattern)}"
        if not file.inside and rule.effect != "allow":
            rules.append(rule)
        rules.append(rule.model_copy(update={"pattern": pattern}))
    file.rules = rules


def read_state(file: SetupFile, folders: Iterable[Path]) -> None:
    """Take the user's servers, and those that they added for this project. The rest is no setting."""
    state = file.load()
    projects = as_mapping(state.get("projects")) or {}
    readers = {
        "mcpServers": partial(read_servers, file),
        "disabledMcpServers": partial(_servers_off, file),
        "disabledMcpjsonServers": partial(_mcp_json_off, file),
    }
    here = [as_mapping(projects.get(str(folder))) or {} for folder in folders]
    file.expects_trust = True
    file.trusts_project = any(scope.get("hasTrustDialogAccepted") is True for scope in here)
    file.project_servers = [name for scope in here for name in as_mapping(scope.get("mcpServers")) or {}]
    for scope in (state, *here):
        file.take({key: scope[key] for key in readers if scope.get(key)}, readers)


def read_servers(file: SetupFile, value: object, prefix: str = "") -> None:
    for name, entry in table(value).items():
        with file.trying(f"mcpServers.{name}"):
            written = table(entry)
            file.servers[prefix + name] = {key: written[key] for key in written.keys() & _SERVER_KEYS}
            for key in sorted(written.keys() - _SERVER_KEYS):
                file.skip(f"mcpServers.{name}.{key}")


def read_hooks(file: SetupFile, given: Mapping[str, str], value: object) -> None:
    """`given`: the variables that each of these hooks gets."""
    for event, groups in table(value).items():
        if event not in EVENTS:
            file.skip(f"hooks.{event}", "Axl has no such event", limit=True)
            continue
        for group in items(groups):
            with file.trying(f"hooks.{event}", limit=True):
                if "hooks" not in table(group):
                    raise Broken("each entry needs a list of `hooks`")
                for written in items(table(group)["hooks"]):
                    with file.trying(f"a hook of {event}", limit=True):
                        matcher = text(table(group).get("matcher") or "")
                        file.hooks.append(_hook(event, matcher, table(written), given))
                        for key in sorted(table(written).keys() - _HOOK_KEYS):
                            file.skip(f"`{key}` of a hook of {event}")


def _hook(event: str, matcher: str, written: Mapping[str, object], given: Mapping[str, str]) -> ClaudeHook:
    if (kind := written.get("type", "command")) != "command":
        raise Broken(f"its type is {str(kind)[:20]}, and Axl runs only commands")
    if not isinstance(command := written.get("command"), str) or not command.strip():
        raise Broken("it has no `command`")
    if not isinstance(timeout := written.get("timeout", 600), int | float) or not timeout > 0:
        raise Broken("its `timeout` must be a number of seconds")
    try:
        re.compile("" if matcher == ANY else matcher)
    except (re.error, OverflowError, RecursionError) as error:
        raise Broken(f"its matcher is not a regular expression: {error}") from error
    return ClaudeHook(
        event=event,
        matcher=matcher,
        command=text(command),
        args=tuple(texts(written["args"])) if "args" in written else None,
        timeout=timeout,
        background=written.get("async") is True,
        condition=claude_rule(text(written["if"]), "deny") if "if" in written else None,
        variables=tuple(given.items()),
    )


def _permissions(file: SetupFile, value: object) -> None:
    def folders(value: object) -> None:
        file.writable += texts(value)

    def mode(value: object) -> None:
        if value != "default":
            raise Broken("Axl's own flags choose the mode")

    readers = {effect: partial(_rules, file, effect) for effect in _EFFECTS}
    file.take(
        table(value), {**readers, "additionalDirectories": folders, "defaultMode": mode}, "permissions."
    )
    # There the strictest rule wins, and here the last.
    file.rules.sort(key=lambda rule: _EFFECTS.index(rule.effect))


def _rules(file: SetupFile, effect: Effect, value: object) -> None:
    for written in items(value):
        with file.trying(f"the {effect} rule {written}", limit=effect != "allow"):
            rule = _anchored(claude_rule(text(written), effect), file)
            if effect == "allow" and rule.tools == ("web_fetch",):
                file.hosts.append(_host(rule.pattern))
            else:
                file.rules.append(rule)


def _anchored(rule: Rule, file: SetupFile) -> Rule:
    """In the user's own file, `/x` starts from that file's folder."""
    if file.inside or rule.syntax != "gitignore" or not re.match(r"/[^/]", rule.pattern):
        return rule
    return rule.model_copy(update={"pattern": f"/{file.path.parent}{rule.pattern}"})


def _host(pattern: str) -> str:
    try:
        return str(Host.parse(pattern))
    except ValueError as error:
        raise Broken("Axl allows hosts only by name") from error


def _env(file: SetupFile, value: object) -> None:
    for name, setting in variables(value).items():
        if _NOT_FOR_COMMANDS.fullmatch(name):
            file.skip(f"env.{name}")
        else:
            file.env[name] = setting


def _plugins(file: SetupFile, value: object) -> None:
    file.plugins |= {name: bool(state) for name, state in table(value).items()}


def _servers_off(file: SetupFile, value: object) -> None:
    file.servers_off += texts(value)


def _mcp_json_off(file: SetupFile, value: object) -> None:
    file.mcp_json_off += texts(value)

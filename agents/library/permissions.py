"""Other tools' names for tools, and their permission rules, in Axl's terms."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, cast

from ...policies.denied import gitignore_matcher
from ...protocol.rules import ANY, Effect, Rule
from ..tools.outside import tool_name
from ..tools.registry import TOOLS, plain_names
from .header import as_mapping, folded
from .places import Broken, Dialect

_NAMES = {folded(name): tool.name for tool in TOOLS.values() for name in (tool.name, *tool.aliases)}
# Axl has nothing like these, so forbidding one needs no note.
_ABSENT = frozenset(
    {"codesearch", "notebookedit", "lsp", "slashcommand", "exitplanmode"}
    | {"enterplanmode", "toolsearch", "powershell"}
)
_ON_PATHS = frozenset({"read", "edit", "write", "grep", "find"})
_ON_NAMES = frozenset({"skill", "subagent", "web_search"})
_BY_ARGUMENT = re.compile(
    r"(model|isolation|run_in_background|timeout|command|dangerouslyDisableSandbox):[^*]"
)
# People forbid these to save tokens. They hold no secret, and builds fail without them.
_BULK = re.compile(
    r"(^|/)(node_modules|\.?venv|vendor|dist|build|target|out|coverage|__pycache__|\.next|\.git|\.\w*cache)[/*]*$"
    r"|\.(lock|pyc|map|min\.js|min\.css)$|-lock\.(json|yaml)$"
)


class Permission(NamedTuple):
    """One of OpenCode's rules."""

    action: str
    resource: str
    effect: Effect


def is_absent(name: str) -> bool:
    return folded(name) in _ABSENT


def tools_named(name: str, dialect: Dialect) -> list[str]:
    """Return the patterns of Axl's tools that a name means. There are none if Axl has nothing like it."""
    if known := _NAMES.get(folded(name)):
        return [*plain_names([known])]
    if name.startswith("mcp__"):
        return [_as_offered(name if name.count("__") > 1 or "*" in name else f"{name}__*")]
    if is_absent(name):
        return []
    if dialect == "opencode" and ("_" in name or "*" in name):
        # OpenCode joins an MCP server's name and its tool's with one underscore.
        cuts = [index for index, letter in enumerate(name) if letter == "_"]
        servers = [f"mcp__{name[:cut]}__{name[cut + 1 :]}" for cut in cuts] or [f"mcp__{name}"]
        own = (tool for other, tool in _NAMES.items() if fnmatchcase(other, name))
        return [*dict.fromkeys(own), *map(_as_offered, servers)]
    # A catalog's tool, which is known only once a session has loaded its catalogs.
    return [name] if "__" in name or (dialect == "axl" and ("_" in name or "*" in name)) else []


def _as_offered(pattern: str) -> str:
    """Spell an MCP tool's name as the model gets it: with no dots or spaces, and shortened if it is long."""
    return (
        re.sub(r"[^\w*?\[\]!-]", "_", pattern, flags=re.ASCII)
        if re.search(r"[*?\[]", pattern)
        else tool_name(pattern)
    )


def split_rule(written: str) -> tuple[str, str]:
    """Take `Bash(git diff:*)` apart. The pattern is empty if it covers the whole tool."""
    name, _, pattern = written.strip().partition("(")
    pattern = pattern.removesuffix(")").strip()
    return name.strip(), "" if pattern in ("*", "**", "*:*", ":*") else pattern


def claude_rule(written: str, effect: Effect) -> Rule:
    """Read a rule such as `Bash(git diff:*)`. Raises `Broken` if Axl cannot hold a call to it."""
    name, pattern = split_rule(written)
    if "(" in written and not written.rstrip().endswith(")"):
        raise Broken("its bracket is not closed")
    if not (tools := (ANY,) if name == ANY else tuple(tools_named(name, "claude"))):
        raise Broken("Axl has no such tool")
    tools = ("edit", "write") if tools == ("edit",) else tools
    if not pattern:
        return Rule(effect=effect, tools=tools, written=written)
    if tools[0] in _ON_PATHS:
        _check_path(pattern)
        return Rule(effect=effect, tools=tools, pattern=pattern, syntax="gitignore", written=written)
    if tools == ("web_fetch",) and pattern.startswith("domain:"):
        host = pattern.removeprefix("domain:").strip()
        return Rule(effect=effect, tools=tools, pattern=host, syntax="domain", written=written)
    if _BY_ARGUMENT.match(pattern) or not (tools == ("bash",) or tools[0] in _ON_NAMES):
        raise Broken("Axl cannot match that part of a call")
    pattern = re.sub(r"\s*:\*$", " *", _with_plain_spaces(pattern))
    return Rule(effect=effect, tools=tools, pattern=pattern, written=written)


def _with_plain_spaces(pattern: str) -> str:
    """A rule copied from a web page can hold no-break spaces, with which it would match no command."""
    return pattern.replace("\xa0", " ")


def _check_path(pattern: str) -> None:
    try:
        gitignore_matcher((pattern,))
    except (ValueError, re.error) as error:
        raise Broken("it is not a .gitignore pattern") from error
    if re.search(r"\{.*,.*\}|(^|/)\.\.(/|$)", pattern):
        raise Broken("a .gitignore pattern has no `..` or `{a,b}`")


def opencode_permissions(value: object) -> list[Permission]:
    """Read OpenCode's `permission` map, or its later `permissions` list, in order. Raises `Broken`."""
    found: list[tuple[object, object, object]] = []
    if isinstance(value, list):
        listed = (as_mapping(each) or {} for each in cast(list[object], value))
        found += [(each.get("action"), each.get("resource", ANY), each.get("effect")) for each in listed]
    else:
        for action, rule in _by_pattern(value).items():
            found += [(action, resource, effect) for resource, effect in _by_pattern(rule).items()]
    for action, resource, effect in found:
        if not (isinstance(action, str) and isinstance(resource, str)):
            raise Broken("each permission needs an `action`, a `resource` and an `effect`")
        if str(effect).lower() not in ("allow", "ask", "deny"):
            raise Broken(f"the permission `{action}` must be allow, ask or deny")
    return [Permission(str(one), str(two), cast(Effect, str(effect).lower())) for one, two, effect in found]


def _by_pattern(value: object) -> dict[str, object]:
    return {ANY: value} if (patterns := as_mapping(value)) is None else patterns


def opencode_rule(permission: Permission) -> Rule:
    """Raises `Broken` if Axl cannot hold a call to it."""
    action, resource, effect = permission
    if action in ("external_directory", "doom_loop"):
        raise Broken("Axl's own rules apply")
    special = {ANY: [ANY], "edit": ["edit", "write"]}
    if not (tools := special.get(action) or tools_named(action, "opencode")):
        raise Broken("Axl has no such tool")
    if action == "bash":
        resource = _with_plain_spaces(resource)
    whole = resource in (ANY, "**", "**/*")
    return Rule(
        effect=effect,
        tools=tuple(tools),
        pattern=ANY if whole else resource.replace("$HOME", "~"),
        written=f"{action}: {effect}" if whole else f"{action} {resource}: {effect}",
        yields=whole and effect == "ask",
    )


def hidden_by(rules: Iterable[Rule]) -> tuple[str, ...]:
    """Word the rules against reading as `deny_paths`, which searches and sandboxed commands obey too."""
    patterns: list[str] = []
    for rule in (each for each in rules if each.tools == ("read",)):
        if rule.pattern == ANY:
            patterns.clear()
        elif rule.effect == "deny":
            patterns += [] if _BULK.search(rule.pattern) else [_as_gitignore(rule)]
        elif patterns:
            patterns.append(f"!{_as_gitignore(rule)}")
    return tuple(patterns)


def _as_gitignore(rule: Rule) -> str:
    if rule.syntax == "gitignore":
        pattern = rule.pattern
    else:
        # A wildcard's `*` crosses folders.
        pattern = re.sub(r"(^|/)\*(?=/)", r"\1**", rule.pattern.replace("\\", "/").replace("[", "\\["))
        pattern = re.sub(r"(?<!\*)/\*(?=[^*/])", "/**/*", pattern)
    # To find `//**/.env` outside the project, every call would search the whole disk.
    return re.sub(r"^[~/]/(?=\*\*/)", "", pattern)

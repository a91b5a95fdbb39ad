"""Codex's `config.toml`."""

from collections.abc import Mapping
from functools import partial

from ....protocol.rules import Effect, Rule
from ...tools.outside import tool_name
from ..header import as_mapping
from ..places import Broken
from .file import SetupFile, table, text, texts, variables

_RENAMED = {"startup_timeout_sec": "startup_timeout", "http_headers": "headers"}
_SAME = ("command", "args", "env", "cwd", "url", "enabled")
# A server gets the whole environment but for provider keys, which `env_vars` can name.
_READ = (
    "tool_timeout_sec",
    "startup_timeout_ms",
    "env_vars",
    "env_http_headers",
    "bearer_token_env_var",
    "scopes",
)


def read_settings(file: SetupFile) -> None:
    def mode(value: object) -> None:
        if value not in ("read-only", "workspace-write", "danger-full-access"):
            raise Broken("it must be read-only, workspace-write or danger-full-access")
        file.read_only = value == "read-only"
        if value == "danger-full-access":
            raise Broken("only `--access full` leaves the sandbox")

    def folders(value: object) -> None:
        file.writable += texts(value)

    def sandbox(value: object) -> None:
        file.take(table(value), {"writable_roots": folders}, "sandbox_workspace_write.")

    def prompt(value: object) -> None:
        file.prompt = text(value).strip()

    readers = {
        "sandbox_mode": mode,
        "sandbox_workspace_write": sandbox,
        "developer_instructions": prompt,
        "mcp_servers": partial(_servers, file),
    }
    written = file.load()
    profiles, name = as_mapping(written.get("profiles")) or {}, str(written.get("profile"))
    if chosen := as_mapping(profiles.get(name)):
        written = {key: value for key, value in written.items() if key not in ("profile", "profiles")}
        written |= {f"profiles.{other}": profiles[other] for other in profiles if other != name} | chosen
        file.applied.append("profile")
    file.take(written, readers)


def _servers(file: SetupFile, value: object) -> None:
    for name, raw in table(value).items():
        with file.trying(f"mcp_servers.{name}"):
            written = table(raw)
            file.rules += _tool_rules(name, written)
            file.servers[name] = _entry(written)
            for key in sorted(
                written.keys() - {*_SAME, *_RENAMED, *_READ, "enabled_tools", "disabled_tools"}
            ):
                file.skip(f"mcp_servers.{name}.{key}")


def _entry(written: Mapping[str, object]) -> dict[str, object]:
    entry = {_RENAMED.get(key, key): value for key, value in written.items() if key in (*_SAME, *_RENAMED)}
    headers = variables(entry.get("headers", {}))
    headers |= {key: f"${{{name}:-}}" for key, name in variables(written.get("env_http_headers", {})).items()}
    if token := written.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{text(token)}}}"
    if "scopes" in written:
        entry["oauth"] = {"scopes": texts(written["scopes"])}
    passed = {name: f"${{{name}:-}}" for name in texts(written.get("env_vars", []))}
    if isinstance(milliseconds := written.get("startup_timeout_ms"), int | float):
        entry.setdefault("startup_timeout", milliseconds / 1000)
    if isinstance(seconds := written.get("tool_timeout_sec"), int | float):
        # An entry's large `timeout` is read as milliseconds.
        entry["timeout"] = max(seconds, 1) * 1000
    return entry | {"headers": headers, "env": passed | variables(entry.get("env", {}))}


def _tool_rules(server: str, written: Mapping[str, object]) -> list[Rule]:
    def rule(effect: Effect, key: str, tools: list[str]) -> Rule:
        return Rule(effect=effect, approves=False, tools=tuple(tools), written=f"mcp_servers.{server}.{key}")

    def named(key: str) -> list[str]:
        return [tool_name("mcp", server, tool) for tool in texts(written.get(key, []))]

    rules: list[Rule] = []
    if "enabled_tools" in written:
        every = f"{tool_name('mcp', server)}__*"
        rules += [
            rule("deny", "enabled_tools", [every]),
            rule("allow", "enabled_tools", named("enabled_tools")),
        ]
    if "disabled_tools" in written:
        rules.append(rule("deny", "disabled_tools", named("disabled_tools")))
    return rules

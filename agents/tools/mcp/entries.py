"""MCP servers as `.mcp.json` and the settings declare them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

from pydantic import AliasChoices, ConfigDict, Field, ValidationError, field_validator

from ....protocol.base import Frozen
from ....protocol.documents import ConfigFile, cause, expand, secret_variables
from ....protocol.errors import BadConfiguration
from ....protocol.home import with_user_home
from ....protocol.settings import Risk

_WRAPPERS = ("mcpServers", "servers", "mcp_servers")
# Claude Code and its like write a timeout in milliseconds, and nobody means 1000 seconds or more.
_MILLISECONDS_FROM = 1000
_PRIVATE_URL = re.compile(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?/")
_NOTE = re.compile(r"description|name|[$_]?comments?|//")
Transport = Literal["stdio", "http", "sse"]


class OAuthOptions(Frozen):
    """How to sign in to a server. Most need none of it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True, extra="allow")

    client_id: str | None = Field(default=None, validation_alias=AliasChoices("client_id", "clientId"))
    client_secret: str | None = Field(
        default=None, repr=False, validation_alias=AliasChoices("client_secret", "clientSecret")
    )
    private_key: str | None = Field(default=None, repr=False)
    algorithm: str = "RS256"
    """The one with which `private_key` signs."""
    issuer: str | None = None
    scopes: tuple[str, ...] | None = Field(default=None, validation_alias=AliasChoices("scopes", "scope"))
    callback_port: int | None = Field(
        default=None, gt=0, lt=65536, validation_alias=AliasChoices("callback_port", "callbackPort")
    )
    client_metadata_url: str | None = None
    grant: Literal["authorization_code", "client_credentials", "token_exchange"] = "authorization_code"
    idp_token_url: str | None = None
    """For `token_exchange`: where the company's identity provider exchanges `idp_id_token`."""
    idp_id_token: str | None = Field(default=None, repr=False)
    idp_client_id: str | None = None
    idp_client_secret: str | None = Field(default=None, repr=False)

    @property
    def needs_person(self) -> bool:
        return self.grant == "authorization_code"

    @property
    def secrets(self) -> tuple[str, ...]:
        given = (self.client_secret, self.private_key, self.idp_id_token, self.idp_client_secret)
        return tuple(filter(None, given))

    @field_validator("scopes", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value


class _Written(Frozen):
    """A server's entry as it is written."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="allow")

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str | bool] = Field(default_factory=dict[str, str | bool])
    cwd: str = "."
    url: str | None = Field(default=None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = Field(default_factory=dict[str, str])
    disabled: bool = False
    enabled: bool = True
    startup_timeout: float = Field(default=30, gt=0)
    timeout: float = Field(default=300, gt=0)
    risks: dict[str, Risk] = Field(default_factory=dict[str, Risk])
    oauth: OAuthOptions | bool = True


@dataclass(frozen=True)
class ServerEntry:
    """How to reach one MCP server, with the variables filled in."""

    name: str
    source: str
    transport: Transport
    target: str = field(repr=False)
    """The program, or the URL."""
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    cwd: Path
    startup_timeout: float
    timeout: float
    risks: Mapping[str, Risk]
    oauth: OAuthOptions | None = None
    """None: it has no sign-in."""


Entries = dict[str, ServerEntry | None]
"""None: turned off, which also hides an earlier entry of that name."""


def from_file(path: Path, data: bytes, env: Mapping[str, str], warnings: list[str]) -> Entries:
    try:
        document = ConfigFile(path, data)
        whole = document.value or {}
        wrapper = [key for key in _WRAPPERS if isinstance(whole, dict) and key in whole][:1]
        servers = (whole[wrapper[0]] or {}) if wrapper and isinstance(whole, dict) else whole
        if not isinstance(servers, dict):
            raise BadConfiguration(f"{document.at(*wrapper)}: it must map each server's name to its entry")
    except BadConfiguration as error:
        warnings.append(f"Skipped a file of MCP servers. {error}.")
        return {}
    if isinstance(whole, dict) and wrapper:
        beside = (key for key in whole if key not in (*wrapper, "$schema") and whole[key])
        if unread := [key for key in beside if not _NOTE.fullmatch(key)]:
            warnings.append(f"Not applied, from {path}: {', '.join(unread)}.")
    named = {name: entry for name, entry in servers.items() if name not in ("$schema", "inputs")}
    return from_table(named, str(path), path.parent, env, warnings, lambda *at: document.at(*wrapper, *at))


def from_table(
    servers: Mapping[str, object],
    source: str,
    folder: Path,
    env: Mapping[str, str] | None,
    warnings: list[str],
    place: Callable[..., str] | None = None,
) -> Entries:
    """Read the servers of a settings table. With no `env`, no variable is filled in."""
    found: Entries = {}
    if env is not None:
        env = {"workspaceFolder": str(folder), "CLAUDE_PROJECT_DIR": str(folder)} | dict(env)
    for name, raw in servers.items():
        try:
            if isinstance(raw, dict):
                raw = {key: item for key, item in cast(dict[str, object], raw).items() if item is not None}
            written = _Written.model_validate(raw)
            entry = found[name] = _entry(name, source, written, folder, env)
            if entry and (unread := _unread(written, entry)):
                warnings.append(f"Not applied, from {source}: {', '.join(unread)} of the MCP server {name}.")
        except (ValidationError, BadConfiguration) as error:
            invalid = isinstance(error, ValidationError)
            where = place(name, *(error.errors()[0]["loc"] if invalid else ())) if place else source
            warnings.append(f"Skipped the MCP server {name}. {where}: {cause(error) if invalid else error}.")
    return found


def _unread(written: _Written, entry: ServerEntry) -> list[str]:
    """Name the keys of an entry that have no effect. A note for its readers asks for none."""
    keys = [key for key, value in (written.model_extra or {}).items() if value and not _NOTE.fullmatch(key)]
    if entry.oauth:
        return [*keys, *(f"oauth.{key}" for key in entry.oauth.model_extra or ())]
    return [*keys, "oauth"] if isinstance(written.oauth, OAuthOptions) else keys


def _entry(
    name: str, source: str, written: _Written, folder: Path, variables: Mapping[str, str] | None
) -> ServerEntry | None:
    def filled(text: str) -> str:
        return text if variables is None else expand(text, variables)

    env = variables or {}
    if written.disabled or not written.enabled:
        return None
    kind = written.type or ("stdio" if written.command or not written.url else "http")
    target = filled((written.command if kind == "stdio" else written.url) or "").strip()
    if kind == "stdio" and not target:
        raise BadConfiguration("it needs a `command`, or a `url`")
    if kind != "stdio" and not target.startswith(("http://", "https://")):
        raise BadConfiguration("it needs a `url` that begins with http:// or https://")
    given = {key: text if isinstance(text, str) else str(text).lower() for key, text in written.env.items()}
    headers = {key: filled(text).strip() for key, text in written.headers.items()}
    if odd := [key for key, text in headers.items() if not (text.isascii() and text.isprintable())]:
        raise BadConfiguration(f"the header {odd[0]} must be one line of ASCII")
    texts = [*given.items(), *written.headers.items(), *(("", text) for text in (*written.args, written.url))]
    has_credential = (
        "authorization" in map(str.lower, headers) or "@" in target.partition("://")[2].partition("/")[0]
    )
    oauth = None if kind == "stdio" or has_credential else _oauth(written.oauth, filled)
    return ServerEntry(
        name=name,
        source=source,
        transport=kind if kind == "stdio" or kind == "sse" else "http",
        target=with_user_home(target, env.get("HOME", "~")),
        args=tuple(map(filled, written.args)),
        env={key: filled(text) for key, text in given.items()},
        headers=headers,
        secrets=(
            *(env.get(each, "") for key, text in texts for each in secret_variables(key, text or "")),
            *(text.rpartition(" ")[2] for key, text in headers.items() if key.lower() == "authorization"),
            *(oauth.secrets if oauth else ()),
        ),
        cwd=folder / filled(written.cwd),
        startup_timeout=written.startup_timeout,
        timeout=written.timeout / 1000 if written.timeout >= _MILLISECONDS_FROM else written.timeout,
        risks=written.risks,
        oauth=oauth,
    )


def _oauth(written: OAuthOptions | bool, filled: Callable[[str], str]) -> OAuthOptions | None:
    if isinstance(written, bool):
        return OAuthOptions() if written else None
    values = written.model_dump().items()
    options = OAuthOptions.model_validate({key: filled(v) if isinstance(v, str) else v for key, v in values})
    proof = options.client_secret or options.private_key
    if proof and not options.client_id:
        raise BadConfiguration("`oauth` needs the `client_id` that its secret belongs to")
    if not options.needs_person and not proof:
        raise BadConfiguration("that `grant` needs a `client_id`, with a `client_secret` or a `private_key`")
    if options.grant == "token_exchange":
        if not (options.idp_token_url and options.idp_id_token and options.idp_client_id):
            raise BadConfiguration("that `grant` needs `idp_token_url`, `idp_id_token` and `idp_client_id`")
        if not _PRIVATE_URL.match(options.idp_token_url):
            raise BadConfiguration("`idp_token_url` is sent a token, so it must begin with https://")
    return options

"""An operation and its arguments as an HTTP request. Credentials are kept apart until it is sent."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, quote_plus, unquote, urlencode, urlsplit

from pydantic import JsonValue

from ....protocol.documents import expand, secret_variables
from ....protocol.errors import BadConfiguration, InvalidRequest
from ..outside import Json, shown
from .catalog import FORM, MULTIPART, SLOT, ApiOperation, Catalog, Parameter, Scheme

_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True)
class BodyPart:
    name: str
    text: str
    """The value, or a file's path."""
    is_file: bool
    media: str | None


@dataclass(frozen=True)
class ApiRequest:
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    detail: str
    """For whoever approves it."""
    parts: tuple[BodyPart, ...] = ()
    """What the body is to be made of, once the files are read."""

    @property
    def uploads(self) -> tuple[str, ...]:
        return tuple(part.text for part in self.parts if part.is_file)


@dataclass(frozen=True)
class Credentials:
    headers: Mapping[str, str] = field(repr=False)
    query: Mapping[str, str] = field(repr=False)
    spellings: tuple[str, ...] = field(repr=False)
    """Each way in which a server might echo one, the longest first."""


def build(catalog: Catalog, operation: ApiOperation, arguments: Json, env: Mapping[str, str]) -> ApiRequest:
    slots: dict[str, str] = {}
    query: list[tuple[str, str]] = []
    headers: dict[str, str] = {}
    cookies: list[str] = []
    parts: list[BodyPart] = []
    fields: Json = {}
    body: JsonValue = fields
    # In the catalog's order, so that the same call is the same bytes whoever makes it.
    for name, parameter in operation.parameters.items():
        if name not in arguments:
            continue
        value = arguments[name]
        match parameter.place:
            case "path":
                slots[parameter.name] = _segment(name, value)
            case "query" if parameter.spread and not parameter.joined and isinstance(value, dict):
                query += _pairs("", value)
            case "query":
                query += _pairs(parameter.name, _text(value) if parameter.joined else value)
            case "header":
                if not _HEADER_VALUE.fullmatch(_text(value)):
                    raise InvalidRequest(f"`{name}` goes in a header, so it must be one line of ASCII.")
                headers[parameter.name] = _text(value).strip()
            case "cookie":
                cookies.append(f"{quote(parameter.name)}={quote(_text(value))}")
            case _ if parameter.upload or operation.media == MULTIPART:
                items = value if isinstance(value, list) else [value]
                parts += (_part(parameter, item) for item in items if item is not None)
            case "body":
                fields[parameter.name] = value
            case "whole":
                body = value
    if missing := set(SLOT.findall(operation.path)) - slots.keys():
        raise InvalidRequest(f"`{min(missing)}` is required.")
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    url = base_url(catalog, env, operation.base_url) + SLOT.sub(
        lambda slot: slots[slot[1]], operation.path.partition("#")[0]
    )
    if query:
        url += ("&" if "?" in url else "?") + urlencode(query)
    detail = "\n".join((f"{operation.method} {url}", *(f"{key}: {text}" for key, text in headers.items())))
    if operation.media is None or (operation.media == MULTIPART and not parts):
        return ApiRequest(operation.method, url, headers, None, detail)
    headers["Content-Type"] = operation.media
    if parts:
        lines = (f"{part.name}: {'uploads the file ' if part.is_file else ''}{part.text}" for part in parts)
        return ApiRequest(operation.method, url, headers, None, "\n".join((detail, *lines)), tuple(parts))
    if operation.media == FORM:
        encoded = urlencode(list(_pairs("", body)))
    else:
        encoded = json.dumps(body) if "json" in operation.media else _text(body or "")
    return ApiRequest(operation.method, url, headers, encoded.encode(), f"{detail}\n{shown(body)}")


def _part(parameter: Parameter, value: JsonValue) -> BodyPart:
    media = parameter.media or ("application/json" if isinstance(value, dict) else None)
    return BodyPart(parameter.name, _text(value), parameter.upload, media)


def base_url(catalog: Catalog, env: Mapping[str, str], own: str | None = None) -> str:
    url = _expanded(catalog, own or catalog.base_url, env).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[?#\s]|://[^/]*@", url):
        raise BadConfiguration(
            f"The base_url of {catalog.name} must be http(s)://HOST[/PATH], with no password or query. "
            f"See {catalog.path}."
        )
    return url


def credential_names(catalog: Catalog) -> list[str]:
    in_headers = [name for header in catalog.headers.items() for name in secret_variables(*header)]
    choices = {choice for each in catalog.operations for choice in each.security or ()}
    own = sorted({scheme.auth.env for choice in choices for scheme in choice})
    return [*filter(None, (catalog.auth and catalog.auth.env, catalog.variable)), *own, *in_headers]


def check_credentials(catalog: Catalog, env: Mapping[str, str]) -> None:
    """Raise if any operation lacks a credential that it needs."""
    for operation in {(each.security, each.public): each for each in catalog.operations}.values():
        credentials(catalog, env, operation)


def _chosen(catalog: Catalog, env: Mapping[str, str], operation: ApiOperation | None) -> tuple[Scheme, ...]:
    """Choose the first of an operation's choices whose variables are all set."""
    if operation and operation.security is not None:
        # The catalog's variable stands in for one scheme of a choice, once no choice has all of its own.
        stand_ins = (
            (replace(first, auth=first.auth.model_copy(update={"env": catalog.variable})), *rest)
            for first, *rest in operation.security
        )
        choices = (*operation.security, *stand_ins)
    else:
        choices = ((Scheme(catalog.auth),),) if catalog.auth else ()
    for choice in choices:
        if all(env.get(scheme.auth.env, "").strip() for scheme in choice):
            return choice
    if not choices or (operation and operation.public):
        return ()
    wanted = " and ".join(scheme.auth.env for scheme in choices[-1])
    raise BadConfiguration(f"The catalog {catalog.name} needs a credential. Set {wanted} where you run axl.")


def credentials(
    catalog: Catalog, env: Mapping[str, str], operation: ApiOperation | None = None
) -> Credentials:
    headers = {name: _expanded(catalog, value, env).strip() for name, value in catalog.headers.items()}
    query: dict[str, str] = {}
    secrets = [env.get(name, "").strip() for name in credential_names(catalog)]
    for scheme in _chosen(catalog, env, operation):
        auth, secret = scheme.auth, env[scheme.auth.env].strip()
        match auth.type:
            case "bearer":
                headers["Authorization"] = f"Bearer {secret}"
            case "basic":
                encoded = base64.b64encode(secret.encode(errors="surrogateescape")).decode()
                headers["Authorization"] = f"Basic {encoded}"
                secrets += [encoded, secret.partition(":")[2]]
            case "header" if scheme.cookie:
                headers["Cookie"] = "; ".join(filter(None, (headers.get("Cookie"), f"{auth.name}={secret}")))
            case "header":
                headers[auth.name] = secret
            case "query":
                query[auth.name] = secret
    for name, value in headers.items():
        # The HTTP library's own complaint would quote the value.
        if not _HEADER_VALUE.fullmatch(value):
            raise BadConfiguration(f"The header {name} of {catalog.name} must be one line of ASCII.")
    forms = {form for text in secrets for form in (text, quote(text, safe=""), quote_plus(text))}
    return Credentials(headers, query, tuple(sorted((f for f in forms if len(f) > 3), key=lambda f: -len(f))))


def _expanded(catalog: Catalog, text: str, env: Mapping[str, str]) -> str:
    try:
        return expand(text, env)
    except BadConfiguration as error:
        raise BadConfiguration(f"The catalog {catalog.name} cannot be used: {error}.") from error


def _segment(name: str, value: JsonValue) -> str:
    text = _text(value)
    # Encoding is not enough: many servers decode a slash, some twice, before they choose the route.
    decoded = unquote(unquote(text))
    if value is None or not decoded.partition(";")[0].strip(". ") or re.search(r"[/\\\x00-\x1f]", decoded):
        raise InvalidRequest(
            f"`{name}` is one step of the path, so it cannot be empty, be only dots or hold a slash."
        )
    return quote(text, safe=",")


def _pairs(name: str, value: JsonValue) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _pairs(f"{name}[{key}]" if name else key, item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pairs(f"{name}[{index}]" if isinstance(item, dict) else name, item)
    elif value is not None:
        yield name, _text(value)


def _text(value: JsonValue) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)

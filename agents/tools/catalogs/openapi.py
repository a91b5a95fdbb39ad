"""An OpenAPI 3 document as a catalog."""

import re
from dataclasses import replace
from typing import get_args
from urllib.parse import urljoin

from pydantic import JsonValue

from ....protocol.documents import ConfigFile
from ....protocol.errors import BadConfiguration
from ....protocol.settings import Risk
from ..outside import Json
from .bundle import Parts, bundled
from .catalog import (
    FORM,
    METHODS,
    MULTIPART,
    SLOT,
    ApiOperation,
    Catalog,
    Parameter,
    check_path,
    usual_risk,
    word,
)
from .schemas import Inliner, argument_name, listed, resolved, resolved_list, table
from .security import Schemes

_OWN_HEADERS = ("authorization", "accept", "content-type")
_FILE: Json = {"type": "string", "description": "The path of a file to upload."}


def read_openapi(document: ConfigFile, name: str | None, parts: Parts) -> Catalog:
    whole = bundled(document, parts)
    if not str(whole.get("openapi")).startswith("3"):
        raise BadConfiguration(f"{document.at('swagger')}: only OpenAPI 3 is read. Convert it first")
    name = name or word(document.path.name.partition(".")[0])
    try:
        paths = _mapping(whole, whole.get("paths"), "`paths`")
        whole |= {key: resolved_list(whole, whole.get(key)) for key in ("servers", "security")}
    except ValueError as error:
        raise BadConfiguration(f"{document.at('paths')}: {error}") from error
    operations: dict[tuple[str, str], ApiOperation] = {}
    warnings: list[str] = []
    schemes = Schemes(whole, name)
    for path, given in paths.items():
        try:
            item = {} if path.startswith("x-") else _mapping(whole, given, "it")
        except ValueError as error:
            warnings.append(f"Skipped {path}. {document.at('paths', path)}: {error}.")
            continue
        for method in (method for method in (*METHODS, "OPTIONS", "TRACE") if method.lower() in item):
            try:
                first = operation = _operation(whole, path, method, item, schemes)
            except ValueError as error:
                where = document.at("paths", path, method.lower())
                warnings.append(f"Skipped {method} {path}. {where}: {error}.")
                continue
            number = 1
            while operations.setdefault((operation.noun, operation.verb), operation) is not operation:
                number += 1
                operation = replace(first, verb=f"{first.verb}-{number}")
    warnings += (
        f"{document.at('components', 'securitySchemes', scheme)}: the security scheme {scheme} is not sent, "
        f"since {why}. Give `auth` in the settings."
        for scheme, why in schemes.problems.items()
    )
    return Catalog(
        name,
        document.path,
        _server(whole),
        tuple(operations.values()),
        schemes.usual(),
        warnings=tuple(warnings),
        variable=schemes.variable,
    )


def _mapping(whole: Json, value: JsonValue, what: str) -> Json:
    if not isinstance(value, dict | None):
        raise ValueError(f"{what} must be a mapping")
    return resolved(whole, value)


def _server(owner: Json) -> str:
    server = table(next(iter(listed(owner.get("servers"))), None))
    defaults = {name: table(each).get("default") for name, each in table(server.get("variables")).items()}
    return SLOT.sub(lambda slot: str(defaults.get(slot[1], slot[0])), str(server.get("url") or ""))


def _operation(whole: Json, path: str, method: str, item: Json, schemes: Schemes) -> ApiOperation:
    if method not in METHODS:
        raise ValueError("that method is never sent")
    given, inline = _mapping(whole, item[method.lower()], "it"), Inliner(whole)
    found = {("path", slot): Parameter(slot, "path", {"type": "string"}, True) for slot in SLOT.findall(path)}
    for declared in (resolved_list(whole, owner.get("parameters")) for owner in (item, given)):
        if not isinstance(declared, list | None):
            raise ValueError("`parameters` must be a list")
        for parameter in (_parameter(resolved(whole, raw), inline) for raw in declared or ()):
            if parameter.place != "header" or parameter.name.lower() not in _OWN_HEADERS:
                found[parameter.place, parameter.name] = parameter
    media, fields = _body(_mapping(whole, given.get("requestBody"), "`requestBody`"), inline)
    parameters: dict[str, Parameter] = {}
    for parameter in (*found.values(), *fields):
        name = argument_name(parameter.name)
        name = f"{parameter.place}_{name}" if name in parameters or not name else name
        while name in parameters:
            name += "_"
        parameters[name] = parameter
    check_path(path, parameters)
    risk = given.get("x-axl-risk", usual_risk(method))
    if not (risks := [each for each in get_args(Risk) if each == risk]):
        raise ValueError("x-axl-risk must be read, write, destructive or billing")
    security = resolved_list(whole, given.get("security", whole.get("security")))
    own_server = _server(given) or _server(item)
    return ApiOperation(
        *_words(path, method, given),
        method,
        path,
        risks[0],
        str(given.get("summary") or given.get("description") or "").strip(),
        parameters,
        media=media,
        public=not all(listed(security) or [None]),
        security=None if security is None else schemes.choices(security),
        base_url=urljoin(_server(whole), own_server) if own_server else None,
    )


def _parameter(entry: Json, inline: Inliner) -> Parameter:
    name, place = entry.get("name"), str(entry.get("in"))
    if name is None or not (place == "path" or place == "query" or place == "header" or place == "cookie"):
        raise ValueError("each parameter needs a `name`, and `in` must be path, query, header or cookie")
    described: Json = {"description": entry["description"]} if "description" in entry else {}
    # With `content`, the value is sent as one text in that format.
    if media := next(iter(table(entry.get("content"))), None):
        about = f"{entry.get('description') or ''} Written as {media}.".strip()
        described = {"type": "string", "description": about}
    schema = inline(table(entry.get("schema")) | described)
    required = place == "path" or entry.get("required") is True
    deep = entry.get("style") == "deepObject"
    return Parameter(str(name), place, schema, required, entry.get("explode") is False, spread=not deep)


def _body(body: Json, inline: Inliner) -> tuple[str | None, list[Parameter]]:
    content, required = table(body.get("content")), body.get("required") is True
    if not content:
        return None, []
    chosen = min(content, key=lambda each: ("json" not in each, FORM not in each, MULTIPART not in each))
    for form in (each for each in content if MULTIPART in each):
        # Many APIs list JSON too for a body with a file in it, though only a form can carry one.
        offered = inline.writable(inline.merged(table(content[form]).get("schema")))
        if any(_holds_file(inline, field) for field in offered.values()):
            chosen = form
    media, raw = chosen.partition(";")[0].strip().lower(), table(content[chosen]).get("schema")
    schema = inline.merged(raw)
    structured = "json" in media or media in (FORM, MULTIPART, "*/*")
    if not structured and (media.startswith("text/") or media.endswith("xml")) and not _is_file(schema):
        text: Json = {"type": "string", "description": f"The body, as {media}."}
        return media.replace("*", "plain"), [Parameter("body", "whole", text, required)]
    if media.startswith("multipart/") and (media != MULTIPART or not inline.writable(schema)):
        raise ValueError(f"its body is {media}, and only form-data with listed fields can be sent")
    if not structured or _is_file(schema):
        return media, [Parameter("file", "whole", _FILE, True, upload=True)]
    media = "application/json" if "*" in media else media
    properties = inline.writable(schema)
    if media != MULTIPART and (not properties or "oneOf" in schema or "anyOf" in schema):
        return media, [Parameter("body", "whole", inline(raw), required)]
    needed, encoding = listed(schema.get("required")), table(table(content[chosen]).get("encoding"))
    fields: list[Parameter] = []
    for name, item in properties.items():
        shape = _upload_schema(inline, item) if media == MULTIPART else None
        # It may list several types, or a range. A file's own name then says which it is.
        kind = str(table(encoding.get(name)).get("contentType"))
        kind = kind if re.fullmatch(r"[\w.+-]+/[\w.+-]+", kind, re.ASCII) else None
        fields.append(
            Parameter(name, "body", shape or inline(item), name in needed, upload=bool(shape), media=kind)
        )
    return media, fields


def _upload_schema(inline: Inliner, field: JsonValue) -> Json | None:
    """Describe a form's field as one path or a list of them, if it takes files."""
    schema = inline.merged(field)
    for choice in (schema, *map(inline.merged, listed(schema.get("anyOf") or schema.get("oneOf")))):
        # From OpenAPI 3.1 on, a part whose schema says nothing is a file.
        if _is_file(choice) or not choice.keys() - {"description", "title"}:
            return _FILE
        if _is_file(inline.merged(choice.get("items"))):
            return {"type": "array", "items": _FILE}
    return None


def _holds_file(inline: Inliner, field: JsonValue) -> bool:
    schema = inline.merged(field)
    return _is_file(schema) or _is_file(inline.merged(schema.get("items")))


def _is_file(schema: Json) -> bool:
    raw = "contentMediaType" in schema and "contentEncoding" not in schema
    return raw or schema.get("format") == "binary" or schema.get("type") == "file"


def _words(path: str, method: str, given: Json) -> tuple[str, str]:
    """Find an operation's noun and verb: `listServers` under the tag `servers` is `servers list`."""
    steps = [word(step) for step in path.split("/") if not re.fullmatch(r"api|v\d+|.*\{.*|\W*", step)]
    noun = word(str(next(iter(listed(given.get("tags"))), ""))) or next(iter(steps), "root")
    if not (named := word(str(given.get("operationId") or ""))):
        listing = method == "GET" and not path.rstrip("/").endswith("}")
        usual = {"POST": "create", "PUT": "replace", "PATCH": "update"}.get(method, method.lower())
        named = "-".join(("list" if listing else usual, *steps))
    own = re.compile(rf"(?:^|-){re.escape(noun.removesuffix('s'))}s?(?=-|$)")
    return noun, own.sub("", named, count=1).strip("-") or named

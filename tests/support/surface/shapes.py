"""Facts about JSON: from a schema, or from a value that was really printed."""

import json

from .pins import requires

_BOUNDS = {
    "at most": ("maximum", "exclusiveMaximum", "maxLength", "maxItems"),
    "at least": ("minimum", "exclusiveMinimum", "minLength", "minItems"),
}
_KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def of_schema(subject, schema, *, given, definitions=None):
    """`given`: a program writes this value, so it may come to take more but never to demand more.

    Otherwise a program reads it, so it may gain keys and values, but no type and no absence.
    With `definitions`, references are followed. Without, they are named.
    """
    choices = schema.get("anyOf") or schema.get("oneOf") or [schema]
    if definitions is not None:
        choices = [definitions[_named(each)] if "$ref" in each else each for each in choices]
    kinds = sorted({_named(each) if "$ref" in each else each.get("type", "anything") for each in choices})
    if given or "oneOf" in schema:
        yield from (f"{subject}: may be {kind}" for kind in kinds)
    else:
        yield f"{subject}: is {' or '.join(kinds)}"
    if given and "default" in schema and not isinstance(schema["default"], dict):
        yield f"{subject}: defaults to {json.dumps(schema['default'])}"
    for each in choices:
        values = each.get("enum", [each["const"]] if "const" in each else [])
        yield from (f"{subject}: may be {json.dumps(value)}" for value in values)
        for words, keys in _BOUNDS.items() if given else ():
            yield from (f"{subject}: {words} {each[key]}" for key in keys if key in each)
        inner = {f".{key}": value for key, value in each.get("properties", {}).items()}
        inner |= {"[]": each.get("items"), ".*": each.get("additionalProperties")}
        inner |= {f"[{at}]": item for at, item in enumerate(each.get("prefixItems", ()))}
        for step, value in inner.items():
            if isinstance(value, dict):
                yield from of_schema(subject + step, value, given=given, definitions=definitions)
        if given and "properties" in each:
            yield requires(subject, each.get("required", ()))
        elif not given:
            yield from (f"{subject}.{key}: is always there" for key in each.get("required", ()))


def reachable(schema, definitions, found=None):
    """The names of the definitions that `schema` leads to."""
    found = set() if found is None else found
    if isinstance(schema, dict) and "$ref" in schema and _named(schema) not in found:
        found.add(_named(schema))
        reachable(definitions[_named(schema)], definitions, found)
    elif isinstance(schema, dict | list):
        for each in schema.values() if isinstance(schema, dict) else schema:
            reachable(each, definitions, found)
    return found


def _named(schema):
    return schema["$ref"].rpartition("/")[2]


def of_value(subject, value, opaque=()):
    """What lies under a key in `opaque` is someone else's, or differs from one machine to the next."""
    yield f"{subject}: {_KINDS.get(type(value), 'null')}"
    if isinstance(value, list):
        for item in value:
            yield from of_value(f"{subject}[]", item, opaque)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in opaque:
                yield f"{subject}.{key}: present"
            else:
                yield from of_value(f"{subject}.{key}", item, opaque)

"""Makes a tool's schema one that every provider accepts. One that they refuse fails the whole request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from jsonschema import Draft202012Validator
from pydantic import JsonValue

from ..catalogs.schemas import Inliner, argument_name, listed, resolved, table
from ..outside import Json

_UNIONS = ("anyOf", "oneOf", "allOf")
_HOLD_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_DROPPED = ("$schema", "$id", "$defs", "definitions", "$comment")
_DEEPEST = 12
_REFERENCES = 100
_ACCEPTED_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


@dataclass(frozen=True)
class PortableSchema:
    schema: Json
    names: Mapping[str, str]
    """The server's name for each argument that had to be spelled another way."""


def portable(given: Json) -> PortableSchema:
    """Inline references, give arrays items, flatten a union of arguments, and respell their names.

    The server still checks each call by its own schema. Raises `ValueError` for a `$ref` that leads nowhere.
    """
    schema = _Rewriter(given)(given, ())
    branches = [table(branch) for key in _UNIONS for branch in listed(schema.get(key))]
    fields = _united(branches) | table(schema.get("properties"))
    demanding = (schema, *map(table, listed(schema.get("allOf"))))
    required = dict.fromkeys(str(name) for each in demanding for name in listed(each.get("required")))
    # Gemini refuses a schema that requires an argument which it does not list.
    fields |= {name: Json() for name in required if name not in fields}
    spelled: dict[str, str] = {}
    for name in fields:
        new = name
        if not _ACCEPTED_NAME.fullmatch(name):
            new = argument_name(name) or "argument"
            while new in fields or new in spelled.values():
                new += "_"
        spelled[name] = new
    schema = {key: item for key, item in schema.items() if key not in (*_UNIONS, "enum", "not", "required")}
    schema |= {"type": "object", "properties": {spelled[name]: _valid(item) for name, item in fields.items()}}
    if required:
        schema["required"] = [spelled[name] for name in required]
    if not _is_valid(schema | {"properties": {}}):
        schema = {key: schema[key] for key in ("type", "properties", "required") if key in schema}
    return PortableSchema(schema, {new: name for name, new in spelled.items() if new != name})


def _united(branches: list[Json]) -> Json:
    """Gather the arguments of a union's branches. One that differs between them keeps each of its forms."""
    forms: dict[str, list[JsonValue]] = {}
    for branch in branches:
        for name, item in table(branch.get("properties")).items():
            if item not in forms.setdefault(name, []):
                forms[name].append(item)
    return {name: {"anyOf": each} if len(each) > 1 else each[0] for name, each in forms.items()}


class _Rewriter:
    def __init__(self, root: Json) -> None:
        self._root, self._left = root, _REFERENCES

    def __call__(self, value: JsonValue, above: tuple[JsonValue, ...]) -> Json:
        reference = table(value).get("$ref")
        schema = {key: item for key, item in resolved(self._root, value).items() if key not in _DROPPED}
        self._left -= reference is not None
        if len(above) >= _DEEPEST or (reference and (reference in above or self._left < 0)):
            schema = {key: schema[key] for key in ("type", "description") if key in schema}
        above = (*above, reference)
        if isinstance(items := schema.get("items"), list):
            # The older way to write a tuple.
            schema["items"] = {"anyOf": items} if items else {}
        for key, item in schema.items():
            if key in _HOLD_ONE and isinstance(item, dict):
                schema[key] = self(item, above)
            elif key in (*_UNIONS, "prefixItems"):
                schema[key] = [self(each, above) for each in listed(item)]
            elif key in ("properties", "patternProperties"):
                schema[key] = {name: self(each, above) for name, each in table(item).items()}
        if "array" in (schema.get("type"), *listed(schema.get("type"))):
            schema["items"] = table(schema.get("items"))
        return schema


def _valid(schema: JsonValue) -> JsonValue:
    """Return the schema, or only its plain parts if it breaks the rules of JSON Schema."""
    return schema if _is_valid(schema) else Inliner({})(schema)


def _is_valid(schema: JsonValue) -> bool:
    checker = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    return checker.is_valid(schema)  # pyright: ignore[reportUnknownMemberType]

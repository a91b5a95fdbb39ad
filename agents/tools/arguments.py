"""A tool's arguments: their schema, and the check of a call's.

An unknown one is refused: without it, the call means something else.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import TypeVar, cast

from pydantic import BaseModel, JsonValue, ValidationError

from ...protocol.errors import InvalidRequest

A = TypeVar("A", bound=BaseModel)
_LISTED = 5
_Schema = dict[str, JsonValue]

# What every provider accepts. pydantic still enforces the bounds that are left out.
_PORTABLE = ("type", "description", "enum", "required")


def validated(tool: str, model: type[A], arguments: Mapping[str, object]) -> A:
    """Read a built-in tool's arguments, or raise with what is wrong and what it takes."""
    # Models write null for an argument that they mean to leave out.
    given = {key: value for key, value in arguments.items() if value is not None}
    try:
        return model.model_validate(given, extra="forbid")
    except ValidationError as error:
        found = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        faults = [
            _unknown(place) if each["type"] == "extra_forbidden" else f"{place}: {each['msg']}"
            for each in found
            for place in [".".join(map(str, each["loc"]))]
        ]
        raise invalid(tool, faults, model.model_fields) from None


def refuse_unknown(tool: str, arguments: Mapping[str, object], known: Collection[str]) -> None:
    """Raise if an argument has a value, and is not among the `known`."""
    if unknown := [key for key, value in arguments.items() if key not in known and value is not None]:
        raise invalid(tool, [*map(_unknown, unknown)], known)


def invalid(tool: str, faults: list[str], known: Collection[str]) -> InvalidRequest:
    takes = ", ".join(known)[:600] or "no arguments"
    return InvalidRequest(f"Invalid arguments for {tool}. {'; '.join(faults[:_LISTED])}. It takes: {takes}.")


def _unknown(name: str) -> str:
    return f"{name[:100]}: there is no such argument, so nothing was done"


@cache
def schema_of(arguments: type[BaseModel]) -> Mapping[str, object]:
    """A JSON schema with no titles, references or null unions."""
    whole: _Schema = arguments.model_json_schema()
    whole.pop("description", None)
    return _compact(whole, cast(dict[str, _Schema], whole.get("$defs", {})))


def _compact(schema: _Schema, definitions: Mapping[str, _Schema]) -> _Schema:
    if isinstance(reference := schema.get("$ref"), str):
        target = {k: v for k, v in definitions[reference.rpartition("/")[2]].items() if k != "description"}
        return _compact(target | {k: v for k, v in schema.items() if k != "$ref"}, definitions)
    result = {key: schema[key] for key in _PORTABLE if key in schema}
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if "anyOf" in schema:
        choices = cast(list[_Schema], schema["anyOf"])
        kept = [_compact(choice, definitions) for choice in choices if choice.get("type") != "null"]
        union: _Schema = {"anyOf": [*kept]}
        return (kept[0] if len(kept) == 1 else union) | result
    if isinstance(items := schema.get("items"), dict):
        result["items"] = _compact(items, definitions)
    if "properties" in schema:
        properties = cast(dict[str, _Schema], schema["properties"])
        result["properties"] = {name: _compact(value, definitions) for name, value in properties.items()}
    return result

"""A tool whose arguments are a pydantic model."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar, cast

from pydantic import BaseModel, JsonValue

from ..models.port import ToolSpec
from .port import Action

A = TypeVar("A", bound=BaseModel)
_Schema = dict[str, JsonValue]

# What every provider accepts. pydantic still enforces the bounds that are left out.
_PORTABLE = ("type", "description", "enum", "required")


class TypedTool(Generic[A]):
    def __init__(
        self,
        name: str,
        description: str,
        arguments: type[A],
        prepare: Callable[[A], Awaitable[Action]],
        *,
        ordered: bool = False,
    ) -> None:
        self._name = name
        self._description = description
        self._arguments = arguments
        self._prepare = prepare
        self.ordered = ordered

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self._name, self._description, schema_of(self._arguments))

    async def prepare(self, arguments: Mapping[str, object]) -> Action:
        # Models write null for an argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        return await self._prepare(self._arguments.model_validate(given))


@cache
def described(name: str) -> str:
    """A built-in tool's description."""
    return (Path(__file__).with_name("descriptions") / f"{name}.md").read_text("utf-8").strip()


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

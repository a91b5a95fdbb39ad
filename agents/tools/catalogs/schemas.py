"""A document's schemas, made self-contained and small enough for a prompt."""

import re
from typing import cast
from urllib.parse import unquote

from pydantic import JsonValue

from ..outside import Json

FILES = "x-axl-files"
"""Where a document holds its other files, by name: a list of the one value, or why it is missing."""
_DEEPEST = 6
_NODES = 150
_HOPS = 8
_DESCRIPTION_CHARACTERS = 300
_NUMBERS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")


def table(value: JsonValue) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else []


def argument_name(name: str) -> str:
    """Spell a name as providers require of an argument. It can come out empty."""
    return re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_")[:55]


def resolved(document: Json, value: JsonValue) -> Json:
    """Follow `$ref` within the document and its `FILES`. Raises `ValueError` for one that leads elsewhere."""
    found = table(value)
    for _ in range(20):
        if not isinstance(reference := found.get("$ref"), str):
            return found
        found = _target(document, reference) | {key: item for key, item in found.items() if key != "$ref"}
    raise ValueError("a $ref leads back to itself")


def resolved_list(document: Json, value: JsonValue) -> JsonValue:
    """Follow a `$ref` that stands for a whole list, such as an operation's `parameters`."""
    return _value_at(document, reference) if isinstance(reference := table(value).get("$ref"), str) else value


def _target(document: Json, reference: str) -> Json:
    if not isinstance(target := _value_at(document, reference), dict | bool):
        raise ValueError(f"$ref {reference.removesuffix('#')} leads to no mapping")
    return table(target)


def _value_at(document: Json, reference: str, hops: int = _HOPS) -> JsonValue:
    file, _, pointer = reference.partition("#")
    reference, target = reference.removesuffix("#"), cast(JsonValue, document)
    if "://" in file:
        raise ValueError(f"$ref {reference} is a URL, and none is fetched. Save that file beside this one")
    if file:
        if not isinstance(held := table(document.get(FILES)).get(file), list):
            why = f"cannot be read: {held}" if held else "is in another file, which was not found"
            raise ValueError(f"$ref {reference} {why}")
        target = held[0]
    for part in unquote(pointer).removeprefix("/").split("/") if pointer else ():
        step = part.replace("~1", "/").replace("~0", "~")
        # The way can lead through another `$ref`, as when `schemas` is a file of its own.
        while hops and step not in table(target) and isinstance(onward := table(target).get("$ref"), str):
            hops -= 1
            target = _value_at(document, onward, hops // 2)
        items = {str(n): item for n, item in enumerate(target)} if isinstance(target, list) else target
        target = table(items).get(step)
    if target is None:
        raise ValueError(f"$ref {reference} leads nowhere")
    return target


class Inliner:
    """Inlines one operation's schemas. Where they recurse or grow too large, only the type is kept."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._left = _NODES

    def __call__(self, value: JsonValue, above: tuple[int, ...] = ()) -> Json:
        schema = self.merged(value)
        self._left -= 1
        kept = _plain(schema)
        identity = hash(reference) if isinstance(reference := table(value).get("$ref"), str) else id(value)
        if len(above) >= _DEEPEST or self._left <= 0 or identity in above:
            return kept | ({"items": {}} if kept.get("type") == "array" else {})
        above = (*above, identity)
        if properties := self.writable(schema):
            kept["properties"] = {name: self(item, above) for name, item in properties.items()}
            if required := [name for name in properties if name in listed(schema.get("required"))]:
                kept["required"] = [*required]
        if "items" in schema or kept.get("type") == "array":
            kept["items"] = self(schema.get("items"), above)
        if choices := listed(schema.get("anyOf") or schema.get("oneOf")):
            kept["anyOf"] = [self(choice, above) for choice in choices]
        return kept

    def merged(self, value: JsonValue, depth: int = 0) -> Json:
        """Return a schema with its `$ref` followed and its `allOf` folded in."""
        schema = dict(resolved(self._document, value))
        if isinstance(table(schema.get("properties")).get("$ref"), str):
            schema["properties"] = resolved(self._document, schema["properties"])
        for part in listed(schema.get("allOf")) if depth < _DEEPEST and self._left > -_NODES else ():
            self._left -= 1
            other = self.merged(part, depth + 1)
            properties = table(schema.get("properties")) | table(other.get("properties"))
            required = [*listed(schema.get("required")), *listed(other.get("required"))]
            schema = other | schema
            schema["properties"], schema["required"] = properties, required
        return schema

    def writable(self, schema: Json) -> Json:
        properties = table(schema.get("properties")).items()
        return {name: item for name, item in properties if not table(item).get("readOnly")}


def _plain(schema: Json) -> Json:
    kept: Json = {key: number for key in _NUMBERS if (number := _number(schema.get(key))) is not None}
    named = schema.get("type")
    kinds: list[JsonValue] = [kind for kind in _TYPES if kind == named or kind in listed(named)]
    if kinds and schema.get("nullable") is True:
        kinds.append("null")
    if kinds:
        kept["type"] = kinds[0] if len(kinds) == 1 else kinds
    if isinstance(description := schema.get("description"), str):
        kept["description"] = description.strip()[:_DESCRIPTION_CHARACTERS]
    choices = [schema["const"]] if "const" in schema else listed(schema.get("enum"))
    if choices and all(map(_scalar, choices)):
        # `enum: [1, 2]` beside `type: string` is how YAML reads a list that was meant as text.
        kept["enum"] = [str(each) if named == "string" and each is not None else each for each in choices]
    if schema.get("default") is not None and _scalar(schema["default"]):
        kept["default"] = schema["default"]
    return kept


def _number(value: JsonValue) -> float | None:
    """Read a bound, which hand-written documents often put in quotes."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _scalar(value: object) -> bool:
    return value is None or isinstance(value, str | int | float)

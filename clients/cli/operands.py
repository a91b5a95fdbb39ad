"""The words after `axl api CATALOG NOUN VERB`, as that operation's arguments."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic import JsonValue

from ...protocol.errors import InvalidRequest
from ...protocol.reports import ToolInfo

_Json = dict[str, JsonValue]


def arguments_of(tool: ToolInfo, words: Sequence[str]) -> _Json:
    schemas, rest = _schemas(tool), list(words)
    names = {name.replace("_", "-"): name for name in schemas} | {name: name for name in schemas}
    arguments: _Json = {}
    loose: list[str] = []
    while rest:
        word = rest.pop(0)
        key, assigned, text = word.removeprefix("--").partition("=")
        if word.startswith("{"):
            arguments |= _object(word)
        elif key in names and (assigned or word.startswith("--")):
            name = names[key]
            if not assigned and "boolean" in _kinds(schemas[name]):
                text = rest.pop(0) if rest[:1] in (["true"], ["false"]) else "true"
            elif not assigned and not rest:
                raise InvalidRequest(f"{word} needs a value.")
            elif not assigned:
                text = rest.pop(0)
            value, earlier = _value(text, schemas[name]), arguments.get(name)
            both = isinstance(earlier, list) and isinstance(value, list)
            arguments[name] = [*earlier, *value] if both else value  # pyright: ignore
        elif word.startswith("--") or (assigned and key.isidentifier() and text.strip("=")):
            raise InvalidRequest(f"There is no argument {key[:60]!r}. {_takes(tool)}")
        else:
            loose.append(word)
    open_slots = [name for name in _slots(tool) if name not in arguments]
    if len(loose) > len(open_slots):
        raise InvalidRequest(f"{loose[len(open_slots)][:60]!r} is one word too many. {_takes(tool)}")
    arguments |= {name: _value(text, schemas[name]) for name, text in zip(open_slots, loose, strict=False)}
    if missing := [name for name in _required(tool) if name not in arguments]:
        raise InvalidRequest(f"It needs --{missing[0]}. {_takes(tool)}")
    return arguments


def usage(tool: ToolInfo) -> list[_Json]:
    return [
        {
            "argument": f"--{name}",
            "type": "|".join(map(str, _listed(schema.get("enum")) or _kinds(schema))),
            "required": "yes" if name in _required(tool) else "",
            "description": schema.get("description"),
        }
        for name, schema in _schemas(tool).items()
    ]


def _takes(tool: ToolInfo) -> str:
    return (
        f"`{tool.noun} {tool.verb}` takes: {', '.join(f'--{name}' for name in _schemas(tool)) or 'nothing'}."
    )


def _slots(tool: ToolInfo) -> list[str]:
    """A description ends with the method and the path."""
    slots = re.findall(r"\{([^{}/]+)\}", tool.description.rpartition(" ")[2])
    return [name for name in slots if name in _schemas(tool)]


def _schemas(tool: ToolInfo) -> dict[str, _Json]:
    return {name: _table(schema) for name, schema in _table(tool.parameters.get("properties")).items()}


def _required(tool: ToolInfo) -> list[str]:
    return [str(name) for name in _listed(tool.parameters.get("required"))]


def _kinds(schema: _Json) -> list[JsonValue]:
    kind = schema.get("type")
    return [kind] if isinstance(kind, str) else _listed(kind)


def _value(text: str, schema: _Json) -> JsonValue:
    """By the schema, so that `007` stays text where text is wanted. The gate refuses what does not fit."""
    kinds = _kinds(schema)
    if "array" in kinds and not text.startswith("["):
        return [_value(text, _table(schema.get("items")))]
    if "string" not in kinds:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _object(word: str) -> _Json:
    try:
        return json.loads(word)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"The arguments are not valid JSON: {error}.") from error


def _table(value: JsonValue) -> _Json:
    return value if isinstance(value, dict) else {}


def _listed(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else []

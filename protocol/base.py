"""The base of every model that crosses a boundary, and how it becomes bytes."""

import json
import os
import re
from typing import Annotated, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic_core import PydanticSerializationError

_SURROGATE = re.compile("[\ud800-\udfff]")


class Frozen(BaseModel):
    # Validators are built on first use, which keeps a short command's start short.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Encoded(Frozen):
    """Stands in for a large model whose JSON is already at hand."""

    data: bytes


def skip_plugins() -> None:
    """Turn off pydantic's plugins in one of Axl's own processes.

    Looking for them reads the metadata of every package.
    """
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"


def scrub(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    return _SURROGATE.sub("\ufffd", text)


def encode(model: BaseModel) -> bytes:
    """Serialise a model as one line of JSON, without its newline."""
    if isinstance(model, Encoded):
        return model.data
    try:
        return model.model_dump_json().encode()
    except PydanticSerializationError:
        text = json.dumps(
            model.model_dump(),
            ensure_ascii=False,
            separators=(",", ":"),
            default=lambda value: value.isoformat(),
        )
        return scrub(text).encode()


def _escape_bytes(text: str) -> str:
    return re.sub("[\udc80-\udcff]", lambda found: f"\0{ord(found[0]) - 0xDC00:02x}", text)


def _unescape_bytes(text: object) -> str:
    if isinstance(text, os.PathLike):
        text = os.fsdecode(cast(os.PathLike[str], text))
    if not isinstance(text, str):
        raise ValueError("expected a string")
    return re.sub("\0([89a-f][0-9a-f])", lambda found: chr(0xDC00 + int(found[1], 16)), text)


OsString = Annotated[
    str, PlainValidator(_unescape_bytes), PlainSerializer(_escape_bytes), WithJsonSchema({"type": "string"})
]
"""A path or an environment value. A byte that is not UTF-8 travels as NUL and two hex digits."""


def _refuse_nul(text: str, info: ValidationInfo) -> str:
    # Only as it arrives, so that a client gets the daemon's refusal and not a validation error of its own.
    if info.mode == "json" and "\0" in text:
        raise ValueError("no path or variable can hold a NUL character. Remove it")
    return text


GivenOsString = Annotated[OsString, AfterValidator(_refuse_nul)]
"""An `OsString` from a client. It is checked as it enters the daemon, and can then go to any system call."""


def absent(value: object) -> bool:
    """For `Field(exclude_if=…)`: leave an unused field out of the JSON."""
    return value is None

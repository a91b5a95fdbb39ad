"""Reading what a later daemon sends, by leaving out what this release has no name for."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from ..protocol.errors import VersionMismatch

T = TypeVar("T")


def read(validate: Callable[[Any], T], data: object) -> T:
    """It takes unknown fields, kinds of event or part, and reasons out of `data`."""
    while True:
        try:
            return validate(data)
        except ValidationError as error:
            # From the end, so that taking an item out of a list moves none that is still to go.
            for fault in reversed(error.errors()):
                kind, where = fault["type"], fault["loc"]
                new_reason = kind == "literal_error" and where[-2:] == ("result", "reason")
                if not where or not (new_reason or kind in ("extra_forbidden", "union_tag_invalid")):
                    raise VersionMismatch(
                        f"The daemon sent a `{'.'.join(map(str, where))}` that this Axl cannot read. "
                        "Install one version on both sides, then run `axl daemon restart`."
                    ) from error
                _remove(data, where)


def _remove(data: Any, where: tuple[str | int, ...]) -> None:
    for step in where[:-1]:
        # A location also names the tag of each union that it passes through.
        if isinstance(step, int) or step in data:
            data = data[step]
    del data[where[-1]]

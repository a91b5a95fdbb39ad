"""The replies of a scripted model, in the shape of a script file."""

from collections.abc import Iterable

Reply = dict[str, object]


def call(tool: str, /, **arguments: object) -> dict[str, object]:
    return {"tool": tool, "arguments": arguments}


def spawn(name: str, task: str | None = None, **more: object) -> dict[str, object]:
    return call("subagent", name=name, task=task or f"Do the work of {name}.", **more)


def calls(*made: dict[str, object], after: str | Iterable[str] = ()) -> Reply:
    """One reply that calls these tools, once the results of the children in `after` have arrived."""
    return {"calls": list(made), "after": _names(after)}


def answer(text: str, *, after: str | Iterable[str] = ()) -> Reply:
    return {"text": text, "after": _names(after)}


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)

"""The public Python names: those in each module's `__all__`, and their members."""

import ast
import dataclasses
import inspect
import ssl
import textwrap
import types
import typing
from functools import cache

from pydantic import BaseModel

from axl import sdk
from axl.clients import testkit

from .pins import requires

MODULES = (sdk, sdk.reports, sdk.content, sdk.events, testkit)
ONLY = {
    "Subscription": "projection current until events __aiter__",
    "Projection": "sessions events halted top status children walk parent path delivered approvals node "
    "outcome settled",
    "SessionView": "id name state entries spans text reasoning activity output",
    "SessionState": "spec status title created updated run live pause result messages approvals usage plan "
    "files artifacts",
    "Home": "path locate sessions config daemon_log",
    "Options": " ".join(sdk.Options.model_fields),
    "Call": "tool arguments output ok",
    "Outcome": " ".join([*sdk.reports.Outcome.model_fields, "exit_status"]),
    "Amount": "count bytes",
}
"""Classes that also have members for Axl's own use, and those that are public."""
BUILT_BY_PROGRAMS = {
    *("Options", "Budget", "ChildRequest", "Caller", "Artifact"),
    *("Home", "HostControl", "FileCursors", "MemoryCursors", "Kit", "PrivateDaemon"),
}
"""Only Axl makes the others, so their constructors are no promise."""
_PRIVATE_PARAMETERS = {("Kit", "recordings")}
_SPECIAL = ("__aiter__", "__iter__", "__getitem__", "__contains__", "__enter__", "__add__")


@cache
def public():
    found = [(module, name, getattr(module, name)) for module in MODULES for name in module.__all__]
    return [each for each in found if not inspect.ismodule(each[2])]


def _is_class(thing):
    return inspect.isclass(thing) and not typing.get_origin(thing)


def _bare(kind):
    return _bare(typing.get_args(kind)[0]) if typing.get_origin(kind) is typing.Annotated else kind


def _is_union(kind):
    return typing.get_origin(kind) in (typing.Union, types.UnionType)


def shown(kind, *, alias=True):
    """A type by its public name. It fails on a class of Axl's that has none."""
    kind = _bare(kind)
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    names = [name for _, name, thing in public() if _bare(thing) == kind]
    if names and alias and origin is not dict:
        return names[0]
    if isinstance(kind, list):
        return f"[{', '.join(map(shown, kind))}]"
    if _is_union(kind):
        return " | ".join(map(shown, inner))
    if origin is typing.Literal:
        return " | ".join(map(repr, inner))
    if origin:
        return f"{origin.__name__}[{', '.join(map(shown, inner))}]"
    assert not getattr(kind, "__module__", "").startswith("axl."), f"{kind} is handed out, so export it"
    return {type(None): "None", ...: "..."}.get(kind) or getattr(kind, "__name__", None) or kind._name


def _choices(kind, *, alias=True):
    kind = _bare(kind)
    if _is_union(kind):
        return [choice for each in typing.get_args(kind) for choice in _choices(each)]
    if typing.get_origin(kind) is typing.Literal:
        return list(map(repr, typing.get_args(kind)))
    return [shown(kind, alias=alias)]


def _hints(thing):
    return typing.get_type_hints(inspect.unwrap(thing), localns={"SSLContext": ssl.SSLContext})


def _parameters(owner, function):
    found = inspect.signature(function).parameters.values()
    return [p for p in found if p.name not in ("self", "cls") and (owner, p.name) not in _PRIVATE_PARAMETERS]


def _manner(function):
    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        return "async with" if hasattr(function, "__wrapped__") else "async for"
    return "await" if inspect.iscoroutinefunction(function) else ""


def _returned(function):
    kind = _hints(function)["return"]
    return shown(typing.get_args(kind)[0] if _manner(function).startswith("async") else kind)


def _default(value):
    return f"{type(value).__name__}()" if isinstance(value, BaseModel) else repr(value)


def members(kind):
    """Each name, with a function or, for an attribute, its type if that is declared."""
    found = {}
    if issubclass(kind, BaseModel):
        found = {name: field.annotation for name, field in kind.model_fields.items()}
    elif dataclasses.is_dataclass(kind):
        found = _hints(kind)
    elif inspect.isfunction(vars(kind).get("__init__")) and not getattr(kind, "_is_protocol", False):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind.__init__)))):
            stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            found |= {node.attr: None} if stored else {}
    for base in reversed([base for base in kind.__mro__ if base.__module__.startswith("axl.")]):
        for name, member in list(vars(base).items()):
            if isinstance(member, property):
                found[name] = _hints(member.fget)["return"]
            elif inspect.isfunction(member := getattr(member, "__func__", member)):
                found[name] = member
    only = ONLY.get(kind.__name__, "").split()
    names = only or [name for name in found if name[0] != "_" or name in _SPECIAL]
    return {name: found[name] for name in names if name in found}


def _constructor(kind):
    built = kind.__name__ in BUILT_BY_PROGRAMS and not issubclass(kind, BaseModel)
    return kind.__init__ if built else None


def _function_facts(subject, function, owner=""):
    hints, parameters = _hints(function), _parameters(owner, function)
    if function.__name__ != "__init__":
        yield f"{subject}: {_manner(function) or 'call'} gives {_returned(function)}"
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    yield requires(subject, [p.name for p in parameters if p.default is p.empty and p.kind not in variadic])
    for at, p in enumerate(parameters, 1):
        about = f"{subject}({'*' * (p.kind is p.VAR_POSITIONAL)}{'**' * (p.kind is p.VAR_KEYWORD)}{p.name})"
        yield from (f"{about}: takes {choice}" for choice in _choices(hints[p.name]))
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
            yield f"{about}: is argument {at}"
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            yield f"{about}: may be named"
        if p.default is not p.empty:
            yield f"{about}: defaults to {_default(p.default)}"


def _class_facts(subject, kind):
    exported = [thing for _, _, thing in public() if _is_class(thing)]
    yield f"{subject}: is a class"
    yield from (f"{subject}: is a {base.__name__}" for base in kind.__mro__[1:] if base in exported)
    if issubclass(kind, sdk.AxlError):
        yield f"{subject}: has code {kind.code} and exit status {kind.exit_status}"
    if constructor := _constructor(kind):
        yield from _function_facts(subject, constructor, kind.__name__)
    fields = kind.model_fields if issubclass(kind, BaseModel) and kind.__name__ in BUILT_BY_PROGRAMS else {}
    if fields:
        yield requires(subject, [name for name, field in fields.items() if field.is_required()])
    if getattr(kind, "_is_protocol", False):
        yield requires(subject, members(kind))
    for name, member in members(kind).items():
        if inspect.isfunction(member):
            yield from _function_facts(f"{subject}.{name}", member)
        elif name in fields or typing.get_origin(_bare(member)) is typing.Literal:
            yield from (f"{subject}.{name}: may be {choice}" for choice in _choices(member))
        else:
            yield f"{subject}.{name}: is {shown(member) if member else 'there'}"


def facts():
    for module, name, thing in public():
        subject = f"{module.__name__.removeprefix('axl.')}.{name}"
        if _is_class(thing):
            yield from _class_facts(subject, thing)
        elif inspect.isfunction(thing):
            yield from _function_facts(subject, thing)
        else:
            yield from (f"{subject}: may be {choice}" for choice in _choices(thing, alias=False))


def _line(text, thing):
    about = " ".join((thing.__doc__ or "").split())
    return f"- `{text}`" + (f"  \n  {about}" if about else "")


def _signature(name, function, owner=""):
    hints, parts = _hints(function), []
    for p in _parameters(owner, function):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not any(part[0] == "*" for part in parts):
            parts.append("*")
        default = "" if p.default is p.empty else f" = {_default(p.default)}"
        parts.append(f"{stars}{p.name}: {shown(hints[p.name])}{default}")
    gives = "" if owner else f" -> {_returned(function)}"
    return _line(f"{_manner(function)} {name}({', '.join(parts)}){gives}".strip(), function)


def _section(name, kind):
    bases = [base for base in kind.__bases__ if any(base is thing for _, _, thing in public())]
    inherited = members(bases[0]) if bases else {}
    own = {key: member for key, member in members(kind).items() if key not in inherited}
    about = [f"Extends `{base.__name__}`." for base in bases]
    if issubclass(kind, sdk.AxlError):
        about.append(f"Code `{kind.code}`, exit status {kind.exit_status}.")
    if kind.__doc__ and not kind.__doc__.startswith(f"{name}("):
        about.append(" ".join(kind.__doc__.split()))
    fields = [f"`{k}: {shown(m)}`" if m else f"`{k}`" for k, m in own.items() if not inspect.isfunction(m)]
    lines = [_signature(name, kind.__init__, name)] if _constructor(kind) else []
    lines += [f"- {', '.join(fields)}"] if fields else []
    lines += [_signature(key, member) for key, member in own.items() if inspect.isfunction(member)]
    return "\n\n".join(filter(None, (f"### {name}", " ".join(about), "\n".join(lines))))


def page():
    yield "# Python names\n\nGenerated from the code by `scripts/generate`."
    yield (
        "These are all the public names. [The SDK](../guides/sdk.md) and "
        "[Testing delegation](../guides/testing-delegation.md) show them in use."
    )
    for module in MODULES:
        yield f"## {module.__name__}\n\n{module.__doc__.splitlines()[0]}"
        own = [(name, thing) for holder, name, thing in public() if holder is module]
        yield "\n".join(
            _signature(name, thing)
            if inspect.isfunction(thing)
            else f"- `{name} = {shown(thing, alias=False)}`"
            for name, thing in own
            if not _is_class(thing)
        )
        yield from (_section(name, thing) for name, thing in own if _is_class(thing))

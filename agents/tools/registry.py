"""The built-in tools. Whatever needs to know something of a tool by its name asks here."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from ...protocol.content import ToolCall
from ..models.profiles import profile_of
from .builtin import apply_patch, edit, job, person, read, search, shell, skill, subagent, web
from .tool import Target, Tool, ToolDef

# In the order in which a model is shown them.
_DECLARED: tuple[ToolDef[Any], ...] = (
    read.READ,
    edit.WRITE,
    edit.EDIT,
    apply_patch.APPLY_PATCH,
    shell.BASH,
    job.JOB,
    search.GREP,
    search.FIND,
    web.FETCH,
    web.SEARCH,
    person.ASK_USER,
    person.PLAN,
    skill.SKILL,
    subagent.START,
    subagent.WAIT,
    subagent.MESSAGE,
    subagent.STOP,
    subagent.READ,
    subagent.MERGE,
    subagent.TASKS,
    subagent.ASK_PARENT,
)

ToolDefs = Mapping[str, ToolDef[Any]]
TOOLS: ToolDefs = MappingProxyType({tool.name: tool for tool in _DECLARED})


def plain_names(names: Iterable[str]) -> tuple[str, ...]:
    """Put in place of a tool that stands for others, those others. Rules about tools name only them."""
    meant = ((TOOLS[name].stands_for if name in TOOLS else ()) or (name,) for name in names)
    return tuple(dict.fromkeys(name for each in meant for name in each))


def fitted(allowed: Mapping[str, Tool], model: str) -> Mapping[str, Tool]:
    """Give `apply_patch` to a model that is trained on it, if it may both edit and write, and to no other."""
    patch = apply_patch.APPLY_PATCH
    if profile_of(model).patches and all(name in allowed for name in patch.stands_for):
        return {**allowed, patch.name: patch}
    return {name: tool for name, tool in allowed.items() if name != patch.name}


def in_running_order(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """Put one reply's calls in the order in which they run."""
    return sorted(calls, key=lambda call: call.name in TOOLS and TOOLS[call.name].runs_last)


def acting_on(*targets: Target) -> ToolDefs:
    return {name: tool for name, tool in TOOLS.items() if tool.acts_on in targets}


DELEGATION = acting_on("children")
STANDARD = acting_on("files", "commands", "log", "other")
"""Those that any session may be offered."""


def delegation_tools(*, cluster: bool) -> ToolDefs:
    """Return the tools on children. `cluster`: a child may be placed on one."""
    return {**DELEGATION, subagent.START.name: subagent.START_ON_CLUSTER} if cluster else DELEGATION

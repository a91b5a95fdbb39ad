"""Tool calls as Claude Code's hooks know them: its names for tools, and for their arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import anyio.to_thread

from ...policies.rules import ruling_on, strictest
from ...protocol.content import ToolResult
from ...protocol.errors import NotAllowed
from ...protocol.rules import RuleList
from .claude_hooks import Answer, ClaudeHook, hooks_for, run_hooks
from .registry import TOOLS
from .subjects import subject_of
from .tool import ToolEnv

Arguments = Mapping[str, object]

# For each tool: its names there, of which a hook is given the first, and the arguments that differ.
_THEIRS: Mapping[str, tuple[tuple[str, ...], Mapping[str, str]]] = {
    "bash": (("Bash",), {"background": "run_in_background"}),
    "read": (("Read",), {"path": "file_path"}),
    "write": (("Write",), {"path": "file_path"}),
    "edit": (
        ("Edit",),
        {"path": "file_path", "old": "old_string", "new": "new_string", "all": "replace_all"},
    ),
    "grep": (("Grep",), {"ignore_case": "-i"}),
    "find": (("Glob",), {"glob": "pattern"}),
    "web_fetch": (("WebFetch",), {}),
    "web_search": (("WebSearch",), {}),
    "skill": (("Skill",), {"name": "skill", "arguments": "args"}),
    "plan": (("TodoWrite",), {"steps": "todos"}),
    "ask_user": (("AskUserQuestion",), {}),
    "subagent": (("Agent", "Task"), {"task": "prompt", "agent": "subagent_type", "name": "description"}),
}


def names_of(tool: str) -> tuple[str, ...]:
    return _THEIRS[tool][0] if tool in _THEIRS else (tool,)


async def before(env: ToolEnv, event: str, call: str | None, tool: str, arguments: Arguments) -> Answer:
    """Run the hooks that may refuse a call, or change its arguments. Raises `NotAllowed` if one refuses."""
    answer = await _run(env, event, tool, arguments, {"tool_use_id": call})
    if refusals := [*answer.blocks, *filter(None, [answer.stop])]:
        raise NotAllowed(f"Refused by a hook. {' '.join(dict.fromkeys(refusals))}")
    if answer.arguments is None:
        return answer
    if event != "PreToolUse" or (tool in TOOLS and TOOLS[tool].parts):
        raise NotAllowed(
            f"A {event} hook changed the arguments, which Axl cannot do for this call of {tool}."
        )
    return replace(answer, arguments={**arguments, **_ours(tool, answer.arguments)})


async def after(
    env: ToolEnv, call: str | None, tool: str, arguments: Arguments, result: ToolResult
) -> list[str]:
    """Run the hooks that follow a call, and return what they have to tell the model."""
    if result.error:
        event, facts = "PostToolUseFailure", {"error": result.text, "is_interrupt": False}
    else:
        response = {"success": True, "stdout": result.text, "stderr": "", "interrupted": False}
        path = await anyio.to_thread.run_sync(_file_path, env, arguments)
        event, facts = "PostToolUse", {"tool_response": response | ({"filePath": path} if path else {})}
    answer = await _run(env, event, tool, arguments, {"tool_use_id": call, **facts})
    return [*answer.blocks, *answer.context]


async def _run(env: ToolEnv, event: str, tool: str, arguments: Arguments, facts: Arguments) -> Answer:
    whole = Answer()
    if not hooks_for(env.claude_hooks, event):
        return whole
    for hooks, call in await anyio.to_thread.run_sync(lambda: list(_calls(env, event, tool, arguments))):
        answer = await run_hooks(env, hooks, {**call, **facts})
        whole.blocks += answer.blocks
        whole.context += answer.context
        whole.ruling = strictest((whole.ruling, answer.ruling))
        whole.arguments, whole.stop = answer.arguments or whole.arguments, answer.stop or whole.stop
    if whole.stop:
        env.hook_memory.stopping[env.session] = whole.stop
    return whole


def _calls(
    env: ToolEnv, event: str, tool: str, arguments: Arguments
) -> Iterator[tuple[list[ClaudeHook], Arguments]]:
    """Pair the hooks with the call. Each file of a patch is a call of `Write` or of `Edit`. It blocks."""
    split = TOOLS[tool].parts if tool in TOOLS else None
    for part in split(arguments) if split else [{tool: arguments}]:
        done: list[ClaudeHook] = []
        for name, given in part.items():
            matching = hooks_for(env.claude_hooks, event, *names_of(name))
            if hooks := [each for each in matching if each not in done and _holds(env, each, name, given)]:
                done += hooks
                yield hooks, {"tool_name": names_of(name)[0], "tool_input": _theirs(env, name, given)}


def _holds(env: ToolEnv, hook: ClaudeHook, tool: str, arguments: Arguments) -> bool:
    if hook.condition is None:
        return True
    return bool(ruling_on(subject_of(env, tool, arguments), [RuleList(source="", rules=(hook.condition,))]))


def _file_path(env: ToolEnv, arguments: Arguments) -> str | None:
    """Those hooks expect a full path, which in a worktree must be the checkout's."""
    return str(env.resolve(named)) if isinstance(named := arguments.get("path"), str) else None


def _theirs(env: ToolEnv, tool: str, arguments: Arguments) -> Arguments:
    if tool not in _THEIRS:
        return arguments
    given = {key: value for key, value in arguments.items() if value is not None}
    if path := _file_path(env, given):
        given["path"] = path
    if tool == "bash" and isinstance(seconds := given.get("timeout"), int | float):
        given["timeout"] = round(seconds * 1000)
    return {_THEIRS[tool][1].get(key, key): value for key, value in given.items()}


def _ours(tool: str, theirs: Arguments) -> Arguments:
    if tool not in _THEIRS:
        return theirs
    back = {their: our for our, their in _THEIRS[tool][1].items()}
    given = {back.get(key, key): value for key, value in theirs.items()}
    if tool == "bash":
        given.pop("description", None)
        if isinstance(milliseconds := given.get("timeout"), int | float):
            given["timeout"] = milliseconds / 1000
    return given

"""Runs hooks that were written for Claude Code, with its matchers, its JSON and its exit statuses."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import anyio

from ...policies.rules import Ruling, strictest
from ...protocol.rules import Rule
from .hook_process import HookCall, in_shell
from .tool import ToolEnv

EVENTS = (
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "Notification"),
    *("SessionStart", "UserPromptSubmit", "PreCompact", "SubagentStart", "Stop", "SubagentStop"),
)
_BLOCKS = 2
_PLAIN_OUTPUT_COUNTS = ("SessionStart", "UserPromptSubmit")
_CHARACTERS = 10_000
_MODES = {"ask": "default", "sandboxed": "acceptEdits", "yes": "bypassPermissions"}


@dataclass(frozen=True)
class ClaudeHook:
    event: str
    matcher: str
    command: str
    args: tuple[str, ...] | None
    """If given, `command` is a program that gets these, with no shell."""
    timeout: float
    background: bool
    """Its answer decides nothing."""
    condition: Rule | None
    """It runs only for the calls that this covers."""
    variables: tuple[tuple[str, str], ...]
    folder: Path | None = None
    """What stands in for the project's folder, if it must keep out of that."""

    @property
    def guards(self) -> bool:
        """Whether it can refuse a call or a prompt."""
        return self.event in ("PreToolUse", "UserPromptSubmit") and not self.background

    def matches(self, names: Sequence[str]) -> bool:
        """A matcher is a list of exact names, or else a regular expression. Some events have no `names`."""
        if self.matcher in ("", "*") or not names:
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return any(each.strip() in names for each in re.split(r"[|,]", self.matcher))
        return any(re.search(self.matcher, name) for name in names)


@dataclass
class Answer:
    """What the hooks of one event said, together."""

    blocks: list[str] = field(default_factory=list[str])
    context: list[str] = field(default_factory=list[str])
    """For the model."""
    ruling: Ruling | None = None
    arguments: dict[str, object] | None = None
    """To call the tool with, in place of the model's."""
    stop: str | None = None


async def run_hooks(
    env: ToolEnv,
    hooks: Sequence[ClaudeHook],
    facts: Mapping[str, object],
    variables: Mapping[str, str] | None = None,
) -> Answer:
    """Run the hooks of one event at the same time. One that fails is reported, and blocks nothing."""
    answer, mode = Answer(), env.terms.mode
    common = {
        "session_id": env.session,
        # Axl's log is not in the form that such a hook would parse.
        "transcript_path": os.devnull,
        "cwd": str(env.cwd),
        "permission_mode": "plan" if mode.plan else _MODES[mode.approval],
    }

    async def run(hook: ClaudeHook) -> None:
        given = {
            "CLAUDE_PROJECT_DIR": str(hook.folder or env.project or env.cwd),
            **dict(hook.variables),
            **(variables or {}),
        }
        await _run(env, hook, {**common, "hook_event_name": hook.event, **facts}, given, answer)

    async with anyio.create_task_group() as tasks:
        for hook in hooks:
            tasks.start_soon(run, hook)
    return answer


def hooks_for(hooks: Sequence[ClaudeHook], event: str, *names: str) -> list[ClaudeHook]:
    return [hook for hook in hooks if hook.event == event and hook.matches(names)]


async def _run(
    env: ToolEnv, hook: ClaudeHook, facts: Mapping[str, object], given: Mapping[str, str], answer: Answer
) -> None:
    def fill(word: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: given.get(found[1], found[0]), word)

    argv = (
        in_shell(hook.command) if hook.args is None else [fill(each) for each in (hook.command, *hook.args)]
    )
    named = f"The {hook.event} hook `{hook.command[:200]}`"
    try:
        for needed in filter(None, (given.get("CLAUDE_PLUGIN_DATA"), hook.folder)):
            await anyio.Path(needed).mkdir(parents=True, exist_ok=True)
        call = HookCall(argv, facts, hook.timeout, given, apart=True, folder=hook.folder)
        ended = await env.kit.shared.hooks.run(env, call)
    except OSError as error:
        await env.context.warn(env.clean(f"{named} could not start: {error.strerror or error}."))
        return
    said, reply = ended.said[-_CHARACTERS:], _as_object(ended.stdout)
    answer = Answer() if hook.background else answer
    if ended.status == _BLOCKS or (reply and ended.status is not None):
        earlier = len(answer.blocks)
        _read_reply(env, named, reply, answer, said if ended.status == _BLOCKS else "")
        if ended.status == _BLOCKS and len(answer.blocks) == earlier:
            answer.blocks.append(said or _text(env, reply.get("reason")) or f"{named} gave no reason.")
        if message := _text(env, reply.get("systemMessage")):
            await env.context.warn(message)
    elif ended.status != 0:
        how = f"ended with status {ended.status}" if ended.status else f"did not finish in {hook.timeout:g} s"
        await env.context.warn(env.clean(f"{named} {how}. {said[-1000:]}".strip()))
    elif hook.event in _PLAIN_OUTPUT_COUNTS and (printed := _text(env, ended.stdout)):
        answer.context.append(printed)


def _read_reply(env: ToolEnv, named: str, reply: Mapping[str, object], answer: Answer, said: str) -> None:
    """`said` is the reason for a refusal that gives none."""
    specific = _as_table(reply.get("hookSpecificOutput"))
    request = _as_table(specific.get("decision"))
    decision = specific.get("permissionDecision") or request.get("behavior") or reply.get("decision")
    why = _text(
        env, specific.get("permissionDecisionReason") or request.get("message") or reply.get("reason")
    )
    if decision in ("deny", "block"):
        answer.blocks.append(why or said or f"{named} gave no reason.")
        if request.get("interrupt") is True:
            answer.stop = answer.blocks[-1]
    elif decision in ("ask", "defer"):
        answer.ruling = Ruling("ask", f"A hook asks for approval. {why}".strip())
    elif decision in ("allow", "approve"):
        answer.ruling = strictest((answer.ruling, Ruling("allow")))
    if changed := _as_table(specific.get("updatedInput") or request.get("updatedInput")):
        answer.arguments = changed
    if context := _text(env, specific.get("additionalContext")):
        answer.context.append(context)
    if reply.get("continue") is False:
        answer.stop = _text(env, reply.get("stopReason")) or f"{named} gave no reason."


def _text(env: ToolEnv, value: object) -> str:
    return env.fit(value.strip(), _CHARACTERS) if isinstance(value, str) else ""


def _as_table(value: object) -> dict[str, object]:
    return cast(dict[str, object], value) if isinstance(value, dict) else {}


def _as_object(printed: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        return _as_table(json.loads(printed))
    return {}

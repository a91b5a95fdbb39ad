"""The one gate: the tool exists, its arguments are valid, it is allowed and approved; then it runs."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from ...policies import approval
from ...policies.approval import Allow, ApprovalTerms, Ask, Refuse, Verdict
from ...policies.paths import PathRules
from ...policies.repository import real
from ...policies.rules import Ruling, strictest
from ...protocol.content import ToolCall, ToolResult, parse_arguments
from ...protocol.errors import InvalidRequest, NotAllowed, NotFound
from ...protocol.media import IMAGE_TYPES, is_text
from . import after_edit, claude_calls, hooks
from .builtin.read import READ
from .claude_hooks import hooks_for
from .registry import STANDARD, TOOLS
from .results import DIFF_CHARACTERS, result_of
from .subjects import ruling_for
from .tool import Action, RawResult, Tool, ToolEnv
from .tool_search import Relay, relayed

_LISTED_TOOLS = 60
_ADDRESS = re.compile(r"\s*artifact:([0-9a-f]{4,64})\s*")


async def run_call(env: ToolEnv, call: ToolCall, offered: Mapping[str, Tool]) -> ToolResult:
    """Take one call through the gate, and return what the model is to be shown."""

    async def attempt() -> ToolResult:
        nonlocal call
        if isinstance(offered.get(call.name), Relay):
            name, given = relayed(_parsed(call))
            call = ToolCall(id=call.id, name=name, arguments=given)
        if call.name not in offered:
            names = [name for name, tool in offered.items() if not isinstance(tool, Relay)]
            names = names[:_LISTED_TOOLS] + ["…"] * (len(names) > _LISTED_TOOLS)
            tools = f"Your tools: {', '.join(names) or 'none'}."
            if call.name in STANDARD:
                raise NotAllowed(f"The tool {call.name} is not allowed in this session. {tools}")
            raise NotFound(f"Unknown tool {call.name[:100]!r}. {tools}")
        arguments = _parsed(call)
        action = await _prepare(env, offered[call.name], arguments)
        if env.claude_hooks:
            return await _run_with_claude_hooks(env, call.id, offered[call.name], arguments, action)
        return await run_action(env, call.id, call.name, arguments, action)

    return await result_of(env, call.name, attempt)


async def _run_with_claude_hooks(
    env: ToolEnv, call: str, tool: Tool, arguments: Mapping[str, object], action: Action
) -> ToolResult:
    """Run a call after the `PreToolUse` hooks, which may change its arguments or its verdict."""
    name = tool.spec.name
    answer = await claude_calls.before(env, "PreToolUse", call, name, arguments)
    if answer.arguments is not None:
        arguments, action = answer.arguments, await _prepare(env, tool, answer.arguments)
    result = await run_action(env, call, name, arguments, action, answer.ruling)
    return result.model_copy(update={"text": result.text + _noted(answer.context)})


def _noted(texts: Sequence[str]) -> str:
    return "".join(f"\n\n[From a hook] {text}" for text in texts)


async def run_action(
    env: ToolEnv,
    call: str | None,
    tool: str,
    arguments: Mapping[str, object],
    action: Action,
    ruling: Ruling | None = None,
) -> ToolResult:
    """Run a planned call: its `before_tool` hooks, the verdict, the action, then its `after_tool` hooks.

    Hooks come before the approval, so that nobody is asked about a call that one refuses.
    `call` is None for a check. `ruling`: what a hook has already said of the call.
    """
    await hooks.before_tool(env, tool, arguments, action.risk)
    # A role's rules bind its model, and not the check that was set for it.
    terms = env.terms
    if lists := (*terms.rules, terms.role_rules) if call and terms.role_rules else terms.rules:
        ruling = strictest((ruling, await anyio.to_thread.run_sync(ruling_for, env, tool, arguments, lists)))
    if await admit(env, tool, arguments, action, ruling=ruling) and action.run_as_shown:
        action = replace(action, run=action.run_as_shown)
    if action.risk == "write" and action.paths and env.settings.after_edit:
        action = replace(action, run=partial(_as_own_command, env, partial(after_edit.checked, env, action)))
    followed = call and any(hook.event.startswith("PostToolUse") for hook in env.claude_hooks)
    if not (followed or hooks.configured(env.settings, "after_tool", tool)):
        return await env.context.perform(call, action)

    async def hooked() -> ToolResult:
        result = await result_of(env, tool, action.run)
        said = await hooks.after_tool(env, tool, arguments, action.risk, result)
        if followed:
            said += _noted(await claude_calls.after(env, call, tool, arguments, result))
        return result.model_copy(update={"text": result.text + said})

    # Within the checkpoints, so that undo also reverts what a formatter made of an edit.
    return await env.context.perform(call, replace(action, run=partial(_as_own_command, env, hooked)))


async def _as_own_command(env: ToolEnv, run: Callable[[], Awaitable[ToolResult]]) -> ToolResult:
    """Count what a formatter changes meanwhile as the agent's own doing, so that it can go on editing."""
    span = env.ledger.command_started(env)
    try:
        return await run()
    finally:
        span.end = time.time()


async def admit(
    env: ToolEnv,
    tool: str,
    arguments: Mapping[str, object],
    action: Action,
    *,
    by_person: bool = False,
    ruling: Ruling | None = None,
) -> bool:
    """Judge the action, ask a person if the verdict says so, and raise `NotAllowed` unless it may run.

    Returns whether a person was asked.
    """
    judge = partial(_verdict, env, tool, action, by_person)
    if hooks_for(env.claude_hooks, "PermissionRequest") and not by_person:
        # Such a hook answers in a person's place, so it is asked even when nobody is there.
        attended = replace(env.terms, mode=env.terms.mode.model_copy(update={"attended": True}))
        if isinstance(await judge(ruling, attended), Ask):
            answer = await claude_calls.before(env, "PermissionRequest", None, tool, arguments)
            ruling = answer.ruling or ruling
    match verdict := await judge(ruling, env.terms):
        case Refuse(why):
            raise NotAllowed(f"Refused. {why}")
        case Allow(warning):
            if warning:
                await env.context.warn(warning)
        case Ask(why):
            detail = action.detail if action.risk == "command" else env.fit(action.detail, DIFF_CHARACTERS)
            answer = await env.context.ask(tool, arguments, detail, why)
            if answer.outcome == "withdrawn":
                raise NotAllowed("The request for approval was withdrawn, so nothing was done.")
            if answer.outcome not in ("allowed", "allowed_for_tree"):
                reason = f": {answer.text}" if answer.text else ". Do not try it another way."
                raise NotAllowed(f"The user denied this{reason}")
    if action.risk == "command" and action.no_sandbox and env.authority.denied and not by_person:
        await env.context.warn("A command that runs with no sandbox can read what deny_paths lists.")
    return isinstance(verdict, Ask)


async def _prepare(env: ToolEnv, tool: Tool, arguments: Mapping[str, object]) -> Action:
    """Plan the call where its tool runs: beside the daemon, or where the session's folder is."""
    declared = TOOLS.get(tool.spec.name)
    if declared and declared.opens_artifacts and (action := await _on_artifact(env, tool, arguments)):
        return action
    if declared and declared.acts_on in ("files", "commands"):
        return await env.kit.prepare(env, tool, arguments)
    return await tool.prepare(env, arguments)


async def _verdict(
    env: ToolEnv, tool: str, action: Action, by_person: bool, ruling: Ruling | None, terms: ApprovalTerms
) -> Verdict:
    judge = partial(approval.judge_with, ruling, tool, terms, partial(_judge, env, tool, action, by_person))
    looks_at_disk = action.risk == "command" or (action.paths and not action.bounds)
    return await anyio.to_thread.run_sync(judge) if looks_at_disk else judge()


def _judge(env: ToolEnv, tool: str, action: Action, by_person: bool, terms: ApprovalTerms) -> Verdict:
    """Get the verdict of the policy for the action's risk."""
    match action.risk:
        case "read" if action.bounds:
            return approval.judge_read(action.paths, action.bounds.rules)
        case "write" if action.bounds:
            return _judge_writes(action.paths, action.bounds.rules, action.bounds.workspace, terms)
        case "read":
            return approval.judge_read(action.paths, env.rules()) if action.paths else Allow()
        case "write" if action.outside:
            return approval.judge_outside_write(tool, terms)
        case "write":
            return _judge_writes(action.paths, env.rules(), real(env.workspace), terms)
        case "command":
            return approval.judge_command(
                action.detail,
                terms,
                no_sandbox=action.no_sandbox,
                escalate=action.escalate,
                by_person=by_person,
            )
        case "destructive" | "billing":
            return approval.judge_operation(tool, action.risk, terms)


def _judge_writes(paths: Sequence[Path], rules: PathRules, workspace: Path, terms: ApprovalTerms) -> Verdict:
    """Judge each path by itself, so that the approval of one does not let another through."""
    verdicts = [approval.judge_write([path], rules, workspace, terms) for path in paths]
    if refusal := next((each for each in verdicts if isinstance(each, Refuse)), None):
        return refusal
    if why := " ".join(dict.fromkeys(each.why for each in verdicts if isinstance(each, Ask))):
        return Ask(why)
    return approval.judge_write(paths, rules, workspace, terms)


def _parsed(call: ToolCall) -> Mapping[str, object]:
    try:
        return parse_arguments(call)
    except ValueError as error:
        raise InvalidRequest(f"The arguments of {call.name} {error}. Call it again.") from error


async def _on_artifact(env: ToolEnv, tool: Tool, arguments: Mapping[str, object]) -> Action | None:
    """Plan a call whose `path` is an artifact's address, or return None if it is not one.

    The tool runs on a verified copy, beside the daemon, wherever the session's folder is.
    """
    found, store = _ADDRESS.fullmatch(str(arguments.get("path"))), env.store
    if not found:
        return None
    if not (store and (artifact := store.find(found[1]))):
        raise NotFound(f"This tree has no artifact:{found[1]}. Copy the address as it was given.")
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", artifact.name.rpartition("/")[2])[-80:]
    copy = await anyio.to_thread.run_sync(real, env.kit.output / f"{artifact.sha256[:12]}-{name}")

    async def place() -> str:
        lent = await env.kit.lend(copy)
        return f"\n[Commands can read a copy at {lent}]" if lent else ""

    async def run() -> ToolResult:
        await store.copy(artifact, copy)
        kind = artifact.media_type
        if tool is READ and not (is_text(kind) or kind in (*IMAGE_TYPES, "application/pdf")):
            return ToolResult(text=f"It is {kind}, {artifact.size:,} bytes.{await place()}")
        try:
            result = await (await tool.prepare(env, {**arguments, "path": str(copy)})).run()
        except InvalidRequest as error:
            # A command may open what `read` cannot, such as a damaged PDF.
            result = ToolResult(text=str(error), error=True)
        text = result.text.replace(env.shown(copy), artifact.address)
        if isinstance(result, RawResult) and kind in IMAGE_TYPES:
            # An image keeps its own name, and does not take that of the copy.
            return ToolResult(text=text + await place(), artifacts=(artifact,))
        first = tool is READ and arguments.get("offset") in (None, 0, 1)
        return result.model_copy(update={"text": text + await place() if first else text})

    return Action("read", run)

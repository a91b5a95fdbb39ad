"""The one gate: the tool exists, its arguments are valid, it is allowed and approved; then it runs."""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import anyio
import anyio.to_thread
from pydantic import ValidationError

from ...policies import approval
from ...policies.approval import Allow, ApprovalTerms, Ask, Refuse, Verdict
from ...policies.paths import PathRules
from ...policies.repository import real
from ...policies.rules import Ruling, strictest
from ...protocol.content import ToolCall, ToolResult, parse_arguments
from ...protocol.errors import AxlError, Halted, InvalidRequest, NotAllowed, NotFound
from ...protocol.media import IMAGE_TYPES, is_text
from . import after_edit, claude_calls, hooks
from .builtin.read import READ
from .claude_hooks import hooks_for
from .registry import STANDARD, TOOLS
from .subjects import ruling_for
from .tool import Action, NewFile, RawResult, Tool, ToolEnv, ends_of
from .tool_search import Relay, relayed

RESULT_CHARACTERS = 60_000
DIFF_CHARACTERS = 200_000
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


async def result_of(env: ToolEnv, tool: str, attempt: Callable[[], Awaitable[ToolResult]]) -> ToolResult:
    """Run `attempt`, and make a bounded, redacted result of what it returns or raises.

    Only `Halted` is raised on, since then the log cannot be written.
    """
    try:
        result = await attempt()
    except Exception as error:
        if isinstance(cause := cause_of(error), Halted):
            raise cause from cause.__cause__
        result = ToolResult(text=env.reworded(explained(tool, cause)), error=True)

    def reduced() -> tuple[ToolResult, tuple[NewFile, ...]]:
        files, text = result.files if isinstance(result, RawResult) else (), env.clean(result.text)
        if len(text) > RESULT_CHARACTERS and not any(is_text(a.media_type) for a in result.artifacts):
            files += (NewFile(name="output.txt", media_type="text/plain", data=text.encode()),)
        diff = result.diff and env.fit(result.diff, DIFF_CHARACTERS)
        text = ends_of(text, RESULT_CHARACTERS)
        kept = ToolResult(
            text=text,
            error=result.error,
            diff=diff,
            artifacts=result.artifacts,
            seen=result.seen,
            exit_code=result.exit_code,
            waited=result.waited,
            sandbox_failed=result.sandbox_failed,
        )
        return kept, files

    short = len(result.text) + len(result.diff or "") < RESULT_CHARACTERS
    # What is done must be reported as done, even if an interrupt arrives now.
    with anyio.CancelScope(shield=True):
        shown, files = reduced() if short else await anyio.to_thread.run_sync(reduced)
        result = await _with_files_stored(env, shown, files) if files else shown
    return result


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


def cause_of(error: Exception) -> Exception:
    """Take the one error to report out of a group: `Halted` if that is in it, or else the first."""
    if not isinstance(error, ExceptionGroup):
        return error
    group = cast(ExceptionGroup[Exception], error)
    return cause_of((group.subgroup(Halted) or group).exceptions[0])


def explained(tool: str, error: Exception) -> str:
    """Word a failure for the model. An unexpected one also goes to the daemon's log, with its traceback."""
    match error:
        case AxlError():
            return str(error)
        case ValidationError():
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            return f"Invalid arguments for {tool}. {'; '.join(faults)}."
        case OSError():
            return f"{tool} failed: {error.strerror or error}" + (
                f" ({error.filename})." if error.filename else "."
            )
        case _:
            logging.getLogger(__name__).error("The tool %s failed", tool, exc_info=error)
            return f"{tool} failed unexpectedly: {type(error).__name__}: {error}"


async def _with_files_stored(env: ToolEnv, result: ToolResult, files: tuple[NewFile, ...]) -> ToolResult:
    """Store a result's files as artifacts, and name them in its text. One that fails costs only itself."""
    store, text, kept = env.store, result.text, list(result.artifacts)
    if store is None:
        return result
    for file in files:
        data, local = file.data, not file.path or Path(file.path).parent == env.kit.output
        if not local:
            # Another machine does not know the daemon's secrets.
            raw: str = file.data.decode(errors="replace")
            data = (await anyio.to_thread.run_sync(env.redact, raw)).encode()
        try:
            artifact = await store.keep(data, file.name, file.media_type)
        except AxlError as error:
            text += f"\n[{file.name} could not be stored. {error}]"
            continue
        kept.append(artifact)
        where = f"{artifact.address}, which read and grep take as a path"
        if file.path:
            text = text.replace(file.path, where)
            if file.spent and local:
                with suppress(OSError):
                    await anyio.Path(file.path).unlink()
        elif is_text(file.media_type):
            text += f"\n[All of it is in {where}]"
    return result.model_copy(update={"text": text, "artifacts": tuple(kept)})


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

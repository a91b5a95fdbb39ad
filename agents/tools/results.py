"""What a model is shown of a call: its output or failure, redacted and bounded, with its files stored."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import anyio
import anyio.to_thread
from pydantic import ValidationError

from ...protocol.content import ToolResult
from ...protocol.errors import AxlError, Halted
from ...protocol.media import is_text
from .tool import NewFile, RawResult, ToolEnv, ends_of

RESULT_CHARACTERS = 60_000
DIFF_CHARACTERS = 200_000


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
        # Made anew, so that a `RawResult` leaves its files behind.
        kept = dict(result) | {"text": ends_of(text, RESULT_CHARACTERS), "diff": diff}
        return ToolResult.model_validate(kept), files

    short = len(result.text) + len(result.diff or "") < RESULT_CHARACTERS
    # What is done must be reported as done, even if an interrupt arrives now.
    with anyio.CancelScope(shield=True):
        shown, files = reduced() if short else await anyio.to_thread.run_sync(reduced)
        result = await _with_files_stored(env, shown, files) if files else shown
    return result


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

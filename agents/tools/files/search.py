"""The `grep` and `find` tools, and completion of file names."""

import heapq
import os
import re
import site
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
from pydantic import Field

from ....policies.repository import real
from ....protocol.base import Frozen
from ....protocol.content import ToolResult
from ....protocol.errors import InvalidRequest
from ..commands.capture import SHOWN_CHARACTERS
from ..port import Action
from ..programs import Programs
from ..surroundings import Surroundings
from .reading import no_such_file

MAX_MATCHES = 200
MAX_FILES = 500
_LINE_CHARACTERS = 300
_SECONDS = 30
_FILE = re.compile(rb"([^\0]*)\0")
_MATCH = re.compile(rb"([^\0]*)\0(\d+):([^\n]*)\n")


class GrepArguments(Frozen):
    pattern: str = Field(min_length=1)
    path: str = Field(default=".", description="A file or folder. Default: the working folder.")
    glob: str = Field(default="", description="Only files that match, such as *.py.")


class FindArguments(Frozen):
    glob: str = Field(min_length=1)


async def grep(around: Surroundings, arguments: GrepArguments) -> Action:
    start = await anyio.to_thread.run_sync(around.locate, arguments.path or ".")

    async def run() -> ToolResult:
        found, whole = await _search(around, start, arguments.glob, arguments.pattern, MAX_MATCHES)
        redact = around.redact
        lines: list[str] = []
        for path, match in sorted(found, key=lambda each: (each[0], int(each[1][2]))):
            text = redact(match[3].decode(errors="replace").rstrip("\r"))
            cut = "…" * (len(text) > _LINE_CHARACTERS)
            lines.append(f"{path}:{int(match[2])}:{text[:_LINE_CHARACTERS]}{cut}")
        return _listing(lines, "No matches.", whole=whole)

    return Action("read", run, paths=(start,))


async def find(around: Surroundings, arguments: FindArguments) -> Action:
    glob, folder = arguments.glob, "."
    if glob.startswith(("/", "~/", "../")):
        folder = re.split(r"[*?\[{]", glob)[0].rpartition("/")[0]
        glob = glob[len(folder) :]
    start = await anyio.to_thread.run_sync(around.locate, folder or "/")

    async def run() -> ToolResult:
        found, whole = await _search(around, start, glob, None, MAX_FILES)
        return _listing(sorted(path for path, _ in found), "No files match.", whole=whole)

    return Action("read", run, paths=(start,))


async def complete_path(cwd: Path, query: str) -> tuple[str, ...]:
    """Up to 50 files under `cwd` whose path holds the letters of `query` in order, the likeliest first."""
    start, wanted = real(cwd), query.lower().removeprefix("./")
    letters = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in wanted[:200]))
    names: list[str] = []

    def take(match: re.Match[bytes]) -> bool:
        name = os.fsdecode(match[1]).removeprefix(str(start)).lstrip("/")
        if letters.match(name.lower()):
            names.append(name)
        return len(names) < 100_000

    def rank(name: str) -> tuple[bool, bool, bool, bool, int, str]:
        path = name.lower()
        base = path.rpartition("/")[2]
        return (
            not base.startswith(wanted),
            wanted not in base,
            wanted not in path,
            path[0] == ".",
            len(name),
            name,
        )

    ripgrep = await anyio.to_thread.run_sync(Programs(os.environ.get("PATH", os.defpath)).find, "rg", start)
    with anyio.move_on_after(2), suppress(OSError):
        await _scan(ripgrep, start, None, take)
    return tuple(await anyio.to_thread.run_sync(lambda: heapq.nsmallest(50, names, key=rank)))


async def _search(
    around: Surroundings, start: Path, glob: str, pattern: str | None, most: int
) -> tuple[list[tuple[str, re.Match[bytes]]], bool]:
    """What was found, and whether that is all."""
    rules = await anyio.to_thread.run_sync(around.rules)
    if not await anyio.Path(start).exists():
        raise await anyio.to_thread.run_sync(no_such_file, around, start)
    if not (await anyio.Path(start).is_dir() or await anyio.Path(start).is_file()):
        raise InvalidRequest(f"{around.shown(start)} is neither a regular file nor a folder.")
    ripgrep = await anyio.to_thread.run_sync(around.programs.find, "rg", around.context.place.workspace)
    fits = _matcher(glob)
    found: list[tuple[str, re.Match[bytes]]] = []

    def take(match: re.Match[bytes]) -> bool:
        name = os.fsdecode(match[1])
        inside = name.removeprefix(str(start)).lstrip("/") or start.name
        if fits(inside) and (path := Path(name)).is_relative_to(start) and rules.right(path) != "hidden":
            found.append((around.shown(path), match))
        return len(found) <= most

    with anyio.move_on_after(_SECONDS) as timer:
        await _scan(ripgrep, start, pattern, take)
    return found[:most], len(found) <= most and not timer.cancelled_caught


async def _scan(
    ripgrep: str | None, start: Path, pattern: str | None, take: Callable[[re.Match[bytes]], bool]
) -> None:
    """Give `take` each record until it returns False."""
    if pattern and "\0" in pattern:
        raise InvalidRequest("A pattern cannot hold a NUL character.")
    if ripgrep:
        argv = [
            ripgrep,
            "--no-config",
            "--hidden",
            "--no-require-git",
            "--no-messages",
            "--null",
            "--glob=!.git",
        ]
        lines = [
            "-nH",
            "--no-heading",
            "--crlf",
            "--max-columns=4000",
            "--max-columns-preview",
            f"--regexp={pattern}",
        ]
        argv += [*(lines if pattern else ["--files"]), "--", str(start)]
    else:
        argv = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("scan.py")),
            str(start),
            *filter(None, [pattern]),
        ]
    record = _MATCH if pattern else _FILE
    env = {"HOME": os.path.expanduser("~"), "PYTHONUSERBASE": site.getuserbase()}
    with tempfile.TemporaryFile() as errors:
        async with await anyio.open_process(
            argv, stdin=subprocess.DEVNULL, stderr=errors, cwd="/", env=env
        ) as process:
            assert process.stdout
            pending = b""
            async for chunk in process.stdout:
                pending, position = pending + chunk, 0
                while match := record.match(pending, position):
                    position = match.end()
                    if not take(match):
                        with suppress(ProcessLookupError):
                            process.kill()
                        return
                pending = pending[position:]
            await process.wait()
        errors.seek(0)
        if (
            pattern
            and process.returncode == 2
            and (said := errors.read(1000).decode(errors="replace").strip())
        ):
            raise InvalidRequest(f"The search failed: {said}")


def _matcher(glob: str) -> Callable[[str], bool]:
    """Globs mean what they do in .gitignore, with {a,b} added. A leading ! turns one round."""
    from pathspec import GitIgnoreSpec

    if not glob:
        return lambda _: True
    globs = [re.sub(r"^\./", "/", glob.removeprefix("!"))]
    while len(globs) < 256 and (
        braced := next((each for each in globs if re.search(r"\{[^{}]*\}", each)), None)
    ):
        globs.remove(braced)
        before, choices, after = re.split(r"\{([^{}]*)\}", braced, maxsplit=1)
        globs += [before + choice + after for choice in choices.split(",")]
    try:
        spec = GitIgnoreSpec.from_lines(globs)
    except (ValueError, re.error) as error:
        raise InvalidRequest(f"{glob!r} is not a valid glob.") from error
    return lambda name: spec.match_file(name) != glob.startswith("!")


def _listing(lines: list[str], nothing: str, *, whole: bool) -> ToolResult:
    text = "\n".join(lines)
    if len(text) > SHOWN_CHARACTERS:
        text, whole = text[:SHOWN_CHARACTERS].rpartition("\n")[0], False
    return ToolResult(text=(text or nothing) + ("" if whole else "\n[Results truncated. Narrow the search.]"))

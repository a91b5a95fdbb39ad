"""Checkpoints and worktrees on a repository of 10,000 files. Target: under 300 ms after the first."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

from axl.protocol.home import Home
from axl.supervisor.changes.workspaces import Workspaces

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.repository import LINES, put, repository

FILES = 10_000
ROUNDS = 20


async def timed(work):
    start = time.perf_counter()
    await work
    return (time.perf_counter() - start) * 1000


def report(label, times):
    spread = f"  (median of {len(times)}, worst {max(times):.1f})" if len(times) > 1 else ""
    print(f"{label:<42}{statistics.median(times):9.1f} ms{spread}")


async def watch_loop(delays):
    while True:
        delays.append(await timed(anyio.sleep(0.005)) - 5)


async def rounds(spaces, folder, paths=()):
    times = []
    for number in range(ROUNDS):
        put(folder, {"package0/module0.py": f"edit {time.time()}\n", f"new{number}.py": LINES})
        times.append(await timed(spaces.checkpoint(folder, paths)))
    return times


async def main(folder):
    files = {
        f"package{number % 500}/module{number}.py": f"# {number}\n{LINES * 10}" for number in range(FILES)
    }
    project = repository(folder / "project", files | {".gitignore": "build/\n", "build/kept": ""})
    put(project, {f"build/{number}.o": "" for number in range(100)})
    spaces = Workspaces(Home(folder / "home"))
    delays = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch_loop, delays)
        report("first checkpoint", [await timed(spaces.checkpoint(project))])
        report("checkpoint around a command", await rounds(spaces, project))
        report("checkpoint around an edit", await rounds(spaces, project, [project / "new0.py"]))
        report("create a worktree", [await timed(spaces.create_worktree("child", project, ()))])
        report("checkpoint in the worktree", await rounds(spaces, spaces.worktree("child").cwd))
        report("merge", [await timed(spaces.merge("child"))])
        report("release", [await timed(spaces.release("child"))])
        tasks.cancel_scope.cancel()
    report("delay to other sessions (the event loop)", delays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch).resolve())

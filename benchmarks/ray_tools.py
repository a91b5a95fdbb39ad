"""What a tool call on a Ray node adds to the same call in a local worktree, on loopback.

Both go through the gate. The remote one includes its checkpoint. Target: under 50 ms added.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from axl.agents.tools.kit import Toolkits
from axl.protocol.home import Home
from axl.supervisor.changes.workspaces import Workspaces
from support.cluster import RayCluster, remote_agent
from support.desk import Agent, FakeDesk
from support.repository import LINES, repository

FILES = 1000
ROUNDS = 40
CALLS = {
    "read": lambda turn: ("read", {"path": "src/0/0.txt"}),
    "write": lambda turn: ("write", {"path": "new.txt", "content": f"{turn}\n{LINES}"}),
    "command, no change": lambda turn: ("bash", {"command": "true"}),
    "command, one change": lambda turn: ("bash", {"command": f"echo {turn} >> src/1/1.txt"}),
}


async def milliseconds(agent, tool, arguments):
    start = time.perf_counter()
    await agent.ok(tool, **arguments)
    return 1000 * (time.perf_counter() - start)


async def main(folder):
    files = {f"src/{number % 20}/{number}.txt": f"{number}\n{LINES}" for number in range(FILES)}
    project, home = repository(folder / "project", files), Home(folder / "home")
    with RayCluster(hidden=folder) as cluster:
        cluster.add(cpus=1)
        async with remote_agent(cluster, home, project) as (remote, _), anyio.create_task_group() as tasks:
            worktree = await Workspaces(home).create_worktree("local", project, ())
            desk = FakeDesk(home, worktree.cwd, folder)
            local = Agent(desk, Toolkits(home).open(desk, tasks))
            first = await milliseconds(remote, *CALLS["read"](0))
            print(f"Joining the cluster, and placing {FILES:,} files: {first / 1000:.1f} s")
            print(f"{'ms':22}{'local':>8}{'remote':>8}{'added':>8}{'p95':>8}")
            for name, make in CALLS.items():
                pairs = [
                    [await milliseconds(agent, *make(turn)) for agent in (local, remote)]
                    for turn in range(ROUNDS)
                ]
                added = [there - here for here, there in pairs]
                medians = map(statistics.median, (*zip(*pairs, strict=True), added))
                figures = (*medians, statistics.quantiles(added, n=20)[-1])
                print(f"{name:22}" + "".join(f"{figure:8.1f}" for figure in figures))
            await local.kit.aclose()
            await remote.kit.aclose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch).resolve())

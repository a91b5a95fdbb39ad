"""What a tool call on a Ray node adds to the same call in a local worktree, on loopback.

A scripted child makes the calls through a real daemon. Each is timed in its log, from the model's reply to
the result, so the gate and the checkpoint are included. Target: under 50 ms added.
"""

import statistics
import sys
import tempfile
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.cluster import RayCluster
from support.daemon import Axl, call, spawn
from support.repository import LINES, repository

FILES = 1000
ROUNDS = 25
CALLS = {
    "read": lambda turn: call("read", path="src/0/0.txt"),
    "write": lambda turn: call("write", path="new.txt", content=f"{turn}\n{LINES}"),
    "command, no change": lambda turn: call("bash", command="true"),
    "command, one change": lambda turn: call("bash", command=f"echo {turn} >> src/1/1.txt"),
}


def timed(axl, placement):
    """The seconds until the child's first reply, and each kind of call's times in ms."""
    replies = [{"calls": [make(turn)]} for turn in range(ROUNDS) for make in CALLS.values()]
    root = [{"calls": [spawn("kid", isolation="worktree")]}, {"text": "Done.", "after": ["kid"]}]
    axl.script({"root": root, "kid": [*replies, {"text": "Done."}]})
    run = ("run", "Go.", "--yes", "--subagent-panes", "headless")
    [kid] = axl.json(*run, env={"AXL_PLACEMENT": placement})["tree"]["children"]
    log = axl.log(kid["id"])
    assert kid["status"] == "completed", kid
    assert not any(event["result"]["error"] for event in log if event["type"] == "tool_finished")

    def moments(kind):
        return [datetime.fromisoformat(event["at"]).timestamp() for event in log if event["type"] == kind]

    asked = moments("model_replied")
    times = [1000 * (end - start) for start, end in zip(asked, moments("tool_finished"), strict=False)]
    return asked[0] - moments("run_started")[0], [times[index :: len(CALLS)] for index in range(len(CALLS))]


def main(folder):
    axl = Axl(folder / "home", folder)
    repository(
        axl.project, {f"src/{number % 20}/{number}.txt": f"{number}\n{LINES}" for number in range(FILES)}
    )
    with RayCluster(hidden=folder) as cluster:
        cluster.add(cpus=1)
        cluster.serve(axl)
        try:
            (_, local), (placing, remote) = timed(axl, "local"), timed(axl, "ray")
        finally:
            axl.stop()
    print(f"Joining the cluster, and placing {FILES:,} files: {placing:.1f} s")
    print(f"{'median ms':22}{'local':>8}{'remote':>8}{'added':>8}")
    for name, here, there in zip(
        CALLS, map(statistics.median, local), map(statistics.median, remote), strict=True
    ):
        print(f"{name:22}{here:8.1f}{there:8.1f}{there - here:8.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())

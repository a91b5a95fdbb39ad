"""What ten times the events cost, and whether the daemon gives its memory back. The model is on loopback."""

import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import scenes
from support.daemon import Axl, call, eventually
from support.provider import Provider

SIZES = (1_000, 10_000)
STEPS = 50
MIB = 2**20


async def timed(work):
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)


async def attach(client, root):
    async with client.subscribe(root) as watch:
        assert watch.projection.top.state.seq > 1000


async def prompt(client, root):
    await client.send(root, "Go on.")
    assert (outcome := await client.wait(root)).status == "completed", outcome.error


async def measure(axl, provider, events):
    axl.start()
    async with axl.connect() as client:
        root = (await client.create()).id
    axl.stop()
    scenes.lengthen(axl, root, events)
    daemon = psutil.Process(axl.start().pid)
    provider.script({"*": [{"text": "Done."}]})
    async with axl.connect() as client:
        await prompt(client, (await client.create()).id)
        resting = daemon.memory_info().rss / MIB
        await client.tree(root)
        attaching = statistics.median([await timed(attach(client, root)) for _ in range(5)])
        provider.requests.clear()
        looks = [{"calls": [call("find", glob=f"*.{number}")]} for number in range(STEPS)]
        spent = []

        def reply(_):
            spent.append(sum(daemon.cpu_times()[:2]))
            return looks.pop() if looks else {"text": "Done."}

        provider.script({"*": reply})
        await prompt(client, root)
        requests, peak = list(provider.requests), daemon.memory_info().rss / MIB
    step = statistics.median(1000 * (b.at - a.finished_at) for a, b in pairwise(requests))
    # A tree leaves memory within half a minute of its last use.
    await anyio.sleep(35)
    after = daemon.memory_info().rss / MIB
    print(f"{events} events: the daemon had {resting:.0f} MiB, then {peak:.0f}, and 35 s later {after:.0f}")

    provider.script({"*": lambda _: {"text": "Working", "hold": "never"}})
    async with axl.connect() as client:
        await client.send(root, "Go on.")
        await anyio.to_thread.run_sync(eventually, lambda: provider.open_requests)
    axl.kill()
    began = time.perf_counter()
    daemon = psutil.Process(axl.start().pid)
    async with axl.connect() as client:
        assert (await client.tree(root)).status == "paused"
    recovery, recovery_cpu = 1000 * (time.perf_counter() - began), 1000 * sum(daemon.cpu_times()[:2])
    axl.stop()
    # A run's first step reads the whole log, and its second sets up the tools.
    cpu = 1000 * (spent[-1] - spent[2]) / (len(spent) - 3)
    return {
        "attach": attaching,
        "a step": step,
        "the daemon's CPU for a step": cpu,
        "recovery, with the daemon's start": recovery,
        "the daemon's CPU for that": recovery_cpu,
    }


with tempfile.TemporaryDirectory() as folder, Provider() as server:
    figures = []
    for size in SIZES:
        own = Axl(Path(folder, f"home-{size}"), Path(folder))
        own.env |= server.env()
        try:
            figures.append(anyio.run(measure, own, server, size))
        finally:
            own.stop()
    for what, few in figures[0].items():
        print(f"{what}: {few:.0f} ms, then {figures[1][what]:.0f} ms: {figures[1][what] / few:.1f}×")

"""The daemon's start, `ls` and `search` with 1,000 and 10,000 stored sessions, as whole commands.

Each session is a root with a prompt and three replies of 80 words. The two homes take turns, so that a
change in the machine's load falls on both. Commands after the start go through the standby process, so
that little fixed cost hides their growth. Other counts can be given as arguments.
"""

import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from axl.clients.cli.standby.handover import SOCKET
from support.daemon import Axl, eventually
from support.history import write_log

REPEATS = 3
WORDS = ["the", *(f"w{number * 7919 % 20_011:x}" for number in range(1, 20_000))]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
COMMANDS = {
    "ls": ("ls",),
    "ls --json": ("ls", "--json"),
    "search, a rare word": ("search", "needle"),
    "search, a common word": ("search", "the"),
    "usage": ("usage",),
}


def fill(axl, count):
    chance = random.Random(count)
    axl.home.prepare()
    for number in range(count):
        prompt, *replies = (" ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=80)) for _ in range(4))
        prompt += " needle" * (number == 7)
        write_log(axl.home.sessions, f"{number:012x}", replies, start=600 * number, prompt=prompt)


def seconds(axl, *arguments):
    started = time.perf_counter()
    output = axl.cli(*arguments, timeout=600).stdout
    assert output
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as folder:
    counts = [int(count) for count in sys.argv[1:]] or [1000, 10_000]
    homes = {count: Axl(Path(folder, str(count), "home"), Path(folder, str(count))) for count in counts}
    times = defaultdict(lambda: defaultdict(list))
    try:
        for count, axl in homes.items():
            fill(axl, count)
            times["once: making index.db"][count].append(seconds(axl, "ls"))
            times["once: making search.db"][count].append(seconds(axl, "search", "needle"))
            axl.stop()
        for _ in range(REPEATS):
            for count, axl in homes.items():
                times["start, to its first answer"][count].append(seconds(axl, "ls"))
                seconds(axl, "ls")
                if sys.platform == "linux":
                    eventually((axl.home.path / SOCKET).exists)
                times["the daemon's first search"][count].append(seconds(axl, "search", "needle"))
                for name, arguments in 3 * [*COMMANDS.items()]:
                    times[name][count].append(seconds(axl, *arguments))
                axl.stop()
    finally:
        for axl in homes.values():
            axl.stop()
    print(f"{'median seconds':30}", *(f"{count:8,}" for count in counts), "   ratio")
    for name, taken in times.items():
        medians = [statistics.median(taken[count]) for count in counts]
        print(f"{name:30}", *(f"{median:8.3f}" for median in medians), f"{medians[-1] / medians[0]:8.2f}")

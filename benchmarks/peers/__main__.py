"""Axl, Codex, OpenCode and pi, in turn on the same work against a scripted loopback model. Linux only.

    .venv/bin/python benchmarks/peers [--rounds N] [--tool NAME]... [TRIAL]...

It prints a Markdown table of medians, with the least and the most, and Axl's ratio to the best peer.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from contenders import CONTENDERS, install
from server import Server
from trials import TRIALS, WARM, turn


def measure(tools, server, trials, rounds):
    rows = defaultdict(lambda: defaultdict(list))
    for tool in tools:
        # Each fills its caches. For Axl that starts the daemon, and then the standby process.
        for _ in range(3):
            list(turn(tool, server))
    for trial in sorted(trials, key=lambda trial: trial not in WARM):
        for number in range(rounds):
            for tool in tools:
                print(f"{trial.__name__} {number + 1}/{rounds}: {tool.name}", file=sys.stderr)
                server.exchanges.clear()
                for row, figure in trial(tool, server):
                    rows[row][tool.name].append(figure)
    return rows


def show(tools, rows):
    def line(*cells):
        print(f"| {' | '.join(cells)} |")

    def cell(figures):
        return f"{statistics.median(figures):,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"

    line("Work", *(f"{tool.name} {tool.version()}" for tool in tools), "Axl / best peer")
    print("|---" * (len(tools) + 2) + "|")
    for row, by_tool in rows.items():
        medians = {name: statistics.median(figures) for name, figures in by_tool.items()}
        own = medians.pop("Axl", None)
        ratio = f"{own / min(medians.values()):.2f}" if own and medians else ""
        line(row, *(cell(by_tool[tool.name]) if tool.name in by_tool else "" for tool in tools), ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"{', '.join(TRIALS)}. Default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tool", action="append", choices=[kind.name for kind in CONTENDERS])
    asked = parser.parse_args()
    if unknown := set(asked.trials) - set(TRIALS):
        parser.error(f"no such trial: {', '.join(unknown)}")
    install()
    with tempfile.TemporaryDirectory(prefix="axl-peers-") as folder, Server() as server:
        kinds = [kind for kind in CONTENDERS if not asked.tool or kind.name in asked.tool]
        tools = [kind(Path(folder), server.url) for kind in kinds]
        try:
            show(
                tools, measure(tools, server, [TRIALS[name] for name in asked.trials or TRIALS], asked.rounds)
            )
        finally:
            for tool in tools:
                tool.stop()


main()

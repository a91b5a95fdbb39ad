"""The terminal UI: how soon it takes typing, opening a long transcript, and what streaming costs."""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import scenes
from support.daemon import COMMAND, Axl
from support.tui import showing

RUNS = 5


class Screen:
    """`axl` on a terminal of its own."""

    def __init__(self, axl, *arguments):
        self.master, slave = os.openpty()
        env = axl.env | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            [COMMAND, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=axl.project,
            env=env,
            start_new_session=True,
        )
        os.close(slave)

    def wait_for(self, text):
        output = b""
        while text.encode() not in output:
            if not select.select([self.master], [], [], 60)[0]:
                raise TimeoutError(f"{text!r} never showed after {output!r}")
            output = output[-200:] + os.read(self.master, 65536)
        return time.perf_counter() - self.began

    def type(self, text):
        os.write(self.master, text.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        self.process.wait(30)


def until_typing(axl, *, cold):
    if cold:
        axl.stop()
    with Screen(axl) as screen:
        screen.wait_for("❯")
        screen.type("§")
        seconds = screen.wait_for("§")
        screen.type("\x15")
        screen.wait_for("anything")
        while not axl.status():
            time.sleep(0.05)
    return seconds


async def long_session(axl, events):
    """A real session, whose log is then lengthened while no daemon runs."""
    async with axl.connect() as client:
        root = (await client.create()).id
    axl.stop()
    scenes.lengthen(axl, root, events)
    axl.start()
    return root


async def draw_long_story(home):
    story = scenes.long_story(10_000)
    began = time.perf_counter()
    async with showing(story, home, (120, 40)) as terminal:
        await terminal.sees("All 14 tests pass")
        return time.perf_counter() - began


async def stream(home, minutes):
    """The frames of `minutes` of answers at 50 tokens a second, drawn without the pauses between them."""
    story, process, sizes, frames = scenes.Story(), psutil.Process(), [], 0
    story.ask("Go on.")
    words = (scenes.ANSWER * 8).split(" ")
    async with showing(story, home, (120, 40)) as terminal:
        began = time.process_time()
        for _ in range(minutes * 60 * 50 // len(words)):
            for at in range(0, len(words), 20):
                story.stream("root", text=" ".join(words[at : at + 20]) + " ")
                terminal.app.paint()
                frames += 1
                await anyio.sleep(0)
            story.reply("root", " ".join(words))
            story.stream("root", restart=True)
            sizes.append(process.memory_info().rss / 2**20)
        return (time.process_time() - began) / frames, sizes


def main():
    with tempfile.TemporaryDirectory(prefix="axl-") as folder:
        axl = Axl(Path(folder) / "home", Path(folder))
        axl.script({"root": [{"text": "Hello."}]})
        try:
            for cold in (True, False):
                median = statistics.median(until_typing(axl, cold=cold) for _ in range(RUNS))
                print(f"until the whole screen echoes, daemon {'not ' * cold}running: {median:.2f} s")
            session = anyio.run(long_session, axl, 10_000)
            opened = []
            for _ in range(RUNS):
                with Screen(axl, "attach", session) as screen:
                    drawn = screen.wait_for("❯")
                    opened.append((screen.wait_for("The very end."), drawn))
            print(f"axl attach, with the log not yet read by the daemon: {opened[0][0]:.2f} s")
            total, drawn = sorted(opened)[RUNS // 2]
            print(
                f"axl attach, {len(axl.log(session)):,} events: {total:.2f} s, "
                f"{total - drawn:.2f} s of it after the prompt was drawn"
            )
        finally:
            axl.stop()
        print(f"drawing 10,000 events that are already projected: {anyio.run(draw_long_story, folder):.2f} s")
        minutes = int(sys.argv[1]) if sys.argv[1:] else 60
        cost, sizes = anyio.run(stream, folder, minutes)
        quarters = ", ".join(f"{sizes[len(sizes) * quarter // 4 - 1]:.0f}" for quarter in range(1, 5))
        print(f"{minutes} minutes of streaming: {1000 * cost:.1f} ms a frame; MiB by quarter: {quarters}")


if __name__ == "__main__":
    main()

"""How long whole commands take, from the shell's point of view. `run` uses a scripted model."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.daemon import Axl

REPEATS = 15


def seconds(axl, *arguments):
    started = time.perf_counter()
    axl.cli(*arguments)
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as folder:
    axl = Axl(Path(folder) / "home", Path(folder))
    axl.script({"root": [{"text": "Hello."}]})
    try:
        print(f"{'axl run hi, starting the daemon':34}{seconds(axl, 'run', 'hi'):6.3f} s")
        for arguments in (["--help"], ["ls"], ["run", "hi"]):
            median = statistics.median(seconds(axl, *arguments) for _ in range(REPEATS))
            print(f"{'axl ' + ' '.join(arguments):34}{median:6.3f} s, the median of {REPEATS}")
    finally:
        axl.stop()

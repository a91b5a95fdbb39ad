"""A 1 GB artifact in and out through the daemon, on each backend. Target: constant memory."""

import hashlib
import sys
import tempfile
import threading
import time
from pathlib import Path

import anyio
import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.daemon import Axl

SIZES = (16_000_000, 1_000_000_000)


class Source:
    """Made as it is read, and different in every chunk."""

    def __init__(self, size):
        self.left, self.block = size, hashlib.shake_128(b"seed").digest(1 << 20)

    def read(self, most):
        data = (self.left.to_bytes(8) + self.block)[: min(most, self.left)]
        self.left -= len(data)
        return data


class Sink:
    """The SDK checks the hash of all that it writes here."""

    def write(self, data):
        return len(data)


class Peaks:
    def __init__(self, *processes):
        self.processes, self.bytes, self.done = processes, [0] * len(processes), threading.Event()
        self.thread = threading.Thread(target=self.watch)

    def watch(self):
        while not self.done.wait(0.01):
            self.bytes = [
                max(most, p.memory_info().rss) for most, p in zip(self.bytes, self.processes, strict=True)
            ]

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()


async def measure(axl, backend):
    daemon = psutil.Process(axl.status().pid)
    async with axl.connect() as client:
        for size in SIZES:
            with Peaks(daemon, psutil.Process()) as peaks:
                start, cpu = time.perf_counter(), sum(daemon.cpu_times()[:2])
                artifact = await client.upload(Source(size))
                middle = time.perf_counter()
                assert await client.download(None, artifact.sha256, Sink()) == size
                end = time.perf_counter()
            print(
                f"{backend:<7}{size / 1e6:6.0f} MB   in {middle - start:5.1f} s  out {end - middle:5.1f} s  "
                f"daemon CPU {sum(daemon.cpu_times()[:2]) - cpu:4.1f} s   "
                f"peak memory: daemon {peaks.bytes[0] >> 20} MiB, client {peaks.bytes[1] >> 20} MiB"
            )
        assert (await client.storage()).blobs == backend


for backend in sys.argv[1:] or ("files", "sqlite"):
    with tempfile.TemporaryDirectory() as folder:
        axl = Axl(Path(folder, "home"), Path(folder))
        axl.env["AXL_STORAGE"] = backend
        axl.start()
        try:
            anyio.run(measure, axl, backend)
        finally:
            axl.stop()

"""What each transport adds to a tool call, on loopback, and what a command costs with `--host`."""

import re
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from axl import sdk
from axl.clients.remote.ssh import Ssh
from axl.clients.remote.tokens import Tokens
from axl.protocol.settings import Settings
from support.daemon import COMMAND, Axl
from support.sshd import Sshd

CALLS = 200
COMMANDS = 5


async def calls(axl, name, transport):
    times = []
    async with axl.connect(transport) as client:
        for _ in range(CALLS + 1):
            start = time.perf_counter()
            assert not (await client.call_tool("read", {"path": "note.txt"})).error
            times.append(1000 * (time.perf_counter() - start))
    median, p95 = statistics.median(times[1:]), statistics.quantiles(times[1:], n=20)[-1]
    print(f"a tool call over {name:<10} median {median:5.1f} ms, p95 {p95:5.1f} ms")


def command(axl, *arguments, env=None):
    times = []
    for _ in range(COMMANDS):
        start = time.perf_counter()
        axl.cli(*arguments, env=env)
        times.append(time.perf_counter() - start)
    print(f"axl {' '.join(arguments):<23} median {statistics.median(times):5.2f} s")


def main(folder):
    axl = Axl(folder / "home", folder)
    (axl.project / "note.txt").write_text("A line.\n" * 100)
    axl.start()
    web = axl.popen("web", "--port", "0", "--json")
    try:
        port = re.search(r":(\d+)/", web.stdout.readline())[1]
        with Sshd(folder / "sshd", axl.env) as sshd:
            settings = Settings(ssh_command=sshd.command, remote_command=shlex.quote(COMMAND))
            transports = {
                "Unix": sdk.unix_socket(axl.home),
                "WebSocket": sdk.websocket(
                    f"ws://127.0.0.1:{port}/wire", Tokens(axl.home).create("control")[1]
                ),
                "stdio": sdk.child_process([COMMAND, "rpc"], cwd=axl.project, env=axl.env),
                "SSH": Ssh.to("box", settings, axl.home, axl.env).transport(str(axl.project)),
            }
            for name, transport in transports.items():
                anyio.run(calls, axl, name, transport)
            command(axl, "ls")
            env = {"AXL_SSH_COMMAND": settings.ssh_command, "AXL_REMOTE_COMMAND": settings.remote_command}
            command(axl, "--host", "box", "ls", env=env)
    finally:
        web.terminate()
        web.wait()
        axl.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

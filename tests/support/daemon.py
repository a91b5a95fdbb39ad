"""Axl as its own tests use it: the test kit, on the installed command, with a look at the stored logs."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from axl.clients.testkit import Kit, PrivateDaemon, call, spawn

__all__ = ["COMMAND", "Axl", "alive", "call", "eventually", "spawn"]

COMMAND = str(Path(sys.executable).with_name("axl"))


def eventually(condition, seconds=30):
    """Poll something outside this process until it is truthy, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never came true: {condition}"
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Axl(Kit):
    command = (COMMAND,)

    def __init__(self, home, folder):
        super().__init__(PrivateDaemon(home), folder, timeout=90)
        self.status, self.start = self.daemon.status, self.daemon.start
        self.stop, self.kill = self.daemon.stop, self.daemon.kill

    def cli(self, *arguments, **more):
        done = super().cli(*arguments, **more)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **more):
        return json.loads(self.cli(*arguments, "--json", **more).stdout)

    def popen(self, *arguments):
        return subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def log(self, session):
        """A session's stored events, as dicts."""
        lines = (self.home.sessions / f"{session}.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines[1:-1]]

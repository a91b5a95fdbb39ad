"""Axl as a test uses it: the installed command and the SDK, on a private home and a scratch project."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import anyio.from_thread
import psutil

from axl import sdk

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


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def spawn(name, task=None, **more):
    return call("subagent", name=name, task=task or f"Do the work of {name}.", **more)


class Axl:
    def __init__(self, home, folder):
        self.home = sdk.Home(Path(home))
        self.folder = folder
        self.project = folder / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        (folder / "user").mkdir(exist_ok=True)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(folder / "user"),
            "LANG": "C.UTF-8",
            "AXL_HOME": str(home),
        }

    def script(self, agents):
        """Use a scripted model: for each agent's name, its replies in order."""
        path = self.folder / "script.json"
        path.write_text(json.dumps({"version": 1, "agents": agents}))
        self.env["AXL_MODEL"] = f"script:{path}"

    def cli(self, *arguments, status=0, input=None, env=None, timeout=90):
        """Run `axl`, and insist on its exit status unless that is None."""
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.project,
            env=self.env | (env or {}),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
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

    @property
    def caller(self):
        return sdk.Caller(cwd=str(self.project), env=self.env)

    def connect(self, transport=None, **more):
        return sdk.connect(transport, caller=self.caller, **more)

    def log(self, session):
        """A session's stored events, as dicts."""
        lines = (self.home.sessions / f"{session}.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines[1:-1]]

    def status(self):
        """The daemon's `HostStatus`, or None. Callable from async tests too."""
        with anyio.from_thread.start_blocking_portal() as portal:
            return portal.call(sdk.HostControl(self.home).status)

    def start(self):
        self.home.prepare()
        with self.home.daemon_log.open("ab") as output:
            subprocess.Popen(
                [sys.executable, "-I", "-m", "axl.supervisor", str(self.home.path)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"PATH": self.env["PATH"], "LANG": "C.UTF-8"},
                start_new_session=True,
            )
        return eventually(self.status)

    def kill(self):
        """`kill -9` this home's daemon."""
        pid = self.status().pid
        os.kill(pid, 9)
        eventually(lambda: not alive(pid))

    def stop(self):
        if status := self.status():
            with suppress(psutil.NoSuchProcess):
                psutil.Process(status.pid).terminate()
            try:
                eventually(lambda: not alive(status.pid), 15)
            except AssertionError:
                os.kill(status.pid, 9)
                raise

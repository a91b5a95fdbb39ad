import json
from contextlib import nullcontext

import anyio
import pytest

from axl import sdk
from axl.protocol.errors import Disconnected
from support.wire import websocket

TRANSPORTS = {
    "unix": lambda axl: nullcontext(sdk.unix_socket(axl.home)),
    "websocket": websocket,
    "stdio": lambda axl: nullcontext(sdk.child_process(axl.gateway("rpc"), cwd=axl.project, env=axl.env)),
}
"""For each transport, an async context manager that gives its factory. One more line joins the suite."""


class Tap:
    """A transport factory whose links a test can watch, cut, or make lose frames."""

    def __init__(self, factory):
        self.sent, self.received, self.links = [], [], []
        self.down = False
        self.lose = lambda frame: False
        """Frames from the daemon that never arrive."""
        self.cut_at = lambda frame: False
        """A frame from the daemon that the link breaks on, once."""
        self.alter = lambda frame: frame
        """Changes frames to the daemon."""
        self.forge = None
        """Changes frames from the daemon."""
        self._factory = factory

    async def __call__(self):
        if self.down:
            raise Disconnected("The test keeps the link down.")
        self.links.append(_Link(self, await self._factory()))
        return self.links[-1]

    async def cut(self):
        """Until `down` is cleared."""
        self.down = True
        await self.links[-1].aclose()

    @property
    def snapshots(self):
        return sum(frame.get("reset", False) for frame in self.received)

    def calls(self, method):
        return [frame for frame in self.sent if frame.get("request", {}).get("method") == method]


class _Link:
    def __init__(self, tap, link):
        self._tap, self._link, self.aclose = tap, link, link.aclose

    async def send(self, data):
        self._tap.sent.append(frame := self._tap.alter(json.loads(data)))
        await self._link.send(json.dumps(frame).encode())

    async def receive(self):
        tap = self._tap
        while True:
            frame = json.loads(data := await self._link.receive())
            if tap.cut_at(frame):
                tap.cut_at = lambda frame: False
                raise Disconnected("The test cut the link.")
            if not tap.lose(frame):
                tap.received.append(frame)
                return json.dumps(tap.forge(frame)).encode() if tap.forge else data


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.name == "test_conformance.py":
        metafunc.parametrize("transport", TRANSPORTS, indirect=True)


@pytest.fixture
async def transport(request, axl):
    async with TRANSPORTS[getattr(request, "param", "unix")](axl) as factory:
        yield factory


@pytest.fixture
def tap(transport):
    return Tap(transport)


@pytest.fixture
def own_tap(own_axl):
    return Tap(sdk.unix_socket(own_axl.home))


@pytest.fixture
def until():
    """`eventually`, for what needs this test's event loop to run."""

    async def until(condition):
        with anyio.fail_after(30):
            while not condition():
                await anyio.sleep(0.01)

    return until

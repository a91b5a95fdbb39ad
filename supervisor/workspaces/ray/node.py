"""The tools of one worktree on a node. It runs with `python -m`, and serves the socket that is stdin.

It leaves its actor's process tree. So however Ray ends the actor, this sees the socket close, ends its
commands and removes its files.
"""

import os
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.to_thread
from anyio.abc import SocketStream, TaskGroup

from ....agents.tools.kit import Toolkit, Toolkits
from ....agents.tools.registry import TOOLS
from ....agents.tools.results import cause_of, explained
from ....agents.tools.tool import Action, RawResult, ToolContext, ToolEnv
from ....policies.approval import ApprovalTerms
from ....policies.paths import PathRules
from ....policies.repository import real
from ....protocol.errors import BadConfiguration, Conflict
from ....protocol.events import JobEnded, JobStarted
from ....protocol.folders import delete_tree
from ....protocol.home import Home
from ....protocol.settings import Settings
from ....protocol.spec import Authority, Mode
from ..changes.store import write_atomically
from . import frames as f
from .checkout import Checkout

T = TypeVar("T")

# An action that the gate refused is never run, and nobody says so.
_KEPT_ACTIONS = 256


@dataclass
class _NodeContext(ToolContext):
    """As much of a session as the tools need. The gate, and so all else, is in the daemon."""

    request: f.Prepare
    checkout: Checkout
    channel: f.Channel[f.NodeCall]

    @property
    def session(self) -> str:
        return self.request.session

    @property
    def authority(self) -> Authority:
        return self.request.authority

    @property
    def terms(self) -> ApprovalTerms:
        return ApprovalTerms(self.authority.access, Mode(), Settings(sandbox=self.request.sandbox))

    def env(self, kit: Toolkit) -> ToolEnv:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        # Left in, so that the sandbox hides the file.
        variables |= {name: os.environ[name] for name in ("RAY_AUTH_TOKEN_PATH",) if name in os.environ}
        return ToolEnv(
            kit=kit,
            name=self.request.name,
            cwd=self.checkout.cwd,
            workspace=self.checkout.cwd,
            variables=variables,
            settings=self.terms.settings,
            readable=(self.checkout.root,),
            keys=tuple(filter(None, [os.environ.get("RAY_AUTH_TOKEN")])),
        )

    def output(self, tail: str) -> None:
        self.channel.send(f.Reply(id=0, answer=f.Output(session=self.session, tail=tail)))

    async def record_job(self, event: JobStarted | JobEnded) -> None:
        # Not its start: a job that is lost with its node would be listed as running for good.
        if isinstance(event, JobEnded):
            self.channel.send(f.Reply(id=0, answer=f.Output(session=self.session, ended=event)))


class NodeServer:
    def __init__(self, channel: f.Channel[f.NodeCall], tasks: TaskGroup) -> None:
        self._channel, self._tasks = channel, tasks
        # One for all of a node's actors, so that each one's sandbox hides the others' files.
        self._home = Home(real(tempfile.gettempdir()) / f"axl-node-{os.getuid()}")
        self._toolkits = Toolkits(self._home)
        self._checkout: Checkout | None = None
        self._disk = anyio.CapacityLimiter(1)
        self._kits: dict[str, Toolkit] = {}
        self._actions: dict[int, tuple[Toolkit, Action]] = {}
        self._numbers = count()
        self._running: dict[int, anyio.CancelScope] = {}

    async def serve(self) -> None:
        try:
            async with anyio.create_task_group() as calls:
                calls.start_soon(self._channel.write)
                while True:
                    call, load = await self._channel.receive()
                    if not isinstance(call.request, f.Cancel):
                        self._running[call.id] = anyio.CancelScope()
                        calls.start_soon(self._answer, call, load)
                    elif scope := self._running.get(call.id):
                        scope.cancel()
        except* f.CLOSED:
            pass
        finally:
            await self._stop(None)
            if self._checkout:
                self._checkout.remove()

    async def _answer(self, call: f.NodeCall, load: bytes) -> None:
        answer, parcel = f.Failed(text="It was cancelled."), b""
        with self._running[call.id]:
            try:
                answer, parcel = await self._do(call.request, load)
            except Exception as error:
                what = call.request.tool if isinstance(call.request, f.Prepare) else "The call"
                answer = f.Failed(text=explained(what, cause_of(error)))
        del self._running[call.id]
        self._channel.send(f.Reply(id=call.id, answer=answer), parcel)

    async def _do(self, request: f.AnyRequest, load: bytes) -> tuple[f.AnyAnswer, bytes]:
        match request:
            case f.NodeHello():
                await self._inspect(request)
            case f.Open():
                self._checkout = await self._on_disk(partial(Checkout, self._home, request, load))
                return f.Opened(root=str(self._checkout.root)), b""
            case f.Fill():
                await self._on_disk(partial(self._files.fill, request, load))
            case f.UpdateFiles():
                return await self._on_disk(partial(self._files.update, request, load)), b""
            case f.CollectChanges():
                return await self._on_disk(partial(self._files.collect, request))
            case f.Restore():
                await self._on_disk(self._files.restore)
            case f.Prepare():
                return await self._prepare(request), b""
            case f.Run():
                return await self._run(request), b""
            case f.Lend():
                path = self._home.path / "output" / request.session / request.name
                await anyio.to_thread.run_sync(write_atomically, path, load)
                return f.LentFile(path=str(path)), b""
            case f.Stop():
                await self._stop(request.session)
            case f.Cancel() | f.NodePing():
                pass
        return f.NodeDone(), b""

    @property
    def _files(self) -> Checkout:
        if not self._checkout:
            raise Conflict("No worktree is open on this node.")
        return self._checkout

    async def _on_disk(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._disk)

    async def _inspect(self, hello: f.NodeHello) -> None:
        if hello.version != f.VERSION:
            raise BadConfiguration("It has another version of Axl. Install the daemon's version there.")
        if not shutil.which("git"):
            raise BadConfiguration("It has no git. Install git 2.34 or newer there.")
        self._home.prepare()
        if hello.sandbox:
            sandbox, _ = await self._toolkits.checks(Settings(sandbox="required"))
            if sandbox.status == "failed":
                raise BadConfiguration(f"Its sandbox {sandbox.detail}")

    async def _prepare(self, request: f.Prepare) -> f.Prepared:
        env = await self._kit(request).env()
        arguments = dict(request.arguments)
        for key in ("path", "cwd"):
            if isinstance(path := arguments.get(key), str) and Path(path).is_relative_to(request.known_as):
                arguments[key] = str(self._files.cwd / Path(path).relative_to(request.known_as))
        action = await TOOLS[request.tool].prepare(env, arguments)
        rules = await anyio.to_thread.run_sync(env.rules) if action.paths else PathRules({})
        self._actions[number := next(self._numbers)] = env.kit, action
        if len(self._actions) > _KEPT_ACTIONS:
            del self._actions[next(iter(self._actions))]
        return f.Prepared(
            action=number,
            risk=action.risk,
            detail=action.detail,
            paths=tuple(map(str, action.paths)),
            escalate=action.escalate,
            no_sandbox=action.no_sandbox,
            rights={
                str(path): rules.right(path)
                for path in (*rules.rights, *action.paths)
                if path in rules.rights or rules.denied.covers(path)
            },
            protected=tuple(map(str, rules.protected)),
            workspace=str(self._files.cwd),
        )

    async def _run(self, request: f.Run) -> f.Ran:
        if request.action not in self._actions:
            raise Conflict("The call waited too long, and was not run. Make it again.")
        kit, action = self._actions.pop(request.action)
        try:
            return f.Ran(result=RawResult(**dict(await action.run())), busy=kit.busy)
        finally:
            if action.risk == "write":
                with anyio.CancelScope(shield=True):
                    await self._on_disk(partial(self._files.wrote, action.paths))

    def _kit(self, request: f.Prepare) -> Toolkit:
        context = _NodeContext(request, self._files, self._channel)
        if not (kit := self._kits.get(request.session)):
            kit = self._kits[request.session] = self._toolkits.open(context, self._tasks)
        kit.context = context
        kit.marks.update(request.marks)
        return kit

    async def _stop(self, session: str | None) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for name in [name for name in self._kits if session in (None, name)]:
                    tasks.start_soon(_vacate, self._kits.pop(name))


async def _vacate(kit: Toolkit) -> None:
    await kit.aclose()
    with suppress(OSError):
        await anyio.to_thread.run_sync(delete_tree, kit.output)


async def _serve(connection: socket.socket) -> None:
    async with anyio.create_task_group() as tasks:
        await NodeServer(f.Channel(await SocketStream.from_socket(connection), f.NodeCall), tasks).serve()


def main() -> None:
    if os.fork():
        os._exit(0)  # pyright: ignore[reportPrivateUsage]
    os.setsid()
    anyio.run(_serve, socket.socket(fileno=0))


if __name__ == "__main__":
    main()

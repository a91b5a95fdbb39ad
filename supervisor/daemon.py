"""The daemon's life: wiring the features to the core, its socket, host control, and shutdown."""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import anyio
import anyio.to_thread
from anyio.abc import SocketStream, TaskGroup
from pydantic import ValidationError

from ..agents.models.source import ModelSource
from ..agents.tools.kit import Toolkits
from ..agents.tools.mcp.tokens import TokenFile
from ..protocol import wire
from ..protocol.base import encode
from ..protocol.errors import (
    AxlError,
    Conflict,
    DaemonStopping,
    Disconnected,
    InvalidRequest,
    VersionMismatch,
)
from ..protocol.home import Home
from ..protocol.host import HOST_VERSION, HostRequest, HostStatus, Work
from ..protocol.layers import read_layers
from ..protocol.lines import Lines, unix_lines
from ..protocol.settings import Settings
from .core.forest import Forest
from .core.ports import Services
from .core.tree import Tree
from .faults import GuardedTasks, contained
from .replay.rules import Recordable
from .server.calls import Calls, failure, stopping
from .server.connection import Connection
from .server.dispatch import Dispatch
from .workers.acp.kind import AcpKind
from .workers.attempts.kind import AttemptsKind
from .workers.model.worker import ModelKind
from .workers.tasks.kind import GraphKind
from .workspaces.changes.service import ChangeService
from .workspaces.ray.kind import RayKind
from .workspaces.shared import SharedKind
from .workspaces.worktree import WorktreeKind

_GREETING_SECONDS = 30
_SHUTDOWN_SECONDS = 20
_FAREWELL_SECONDS = 0.05
_log = logging.getLogger("axl")


class Daemon:
    def __init__(
        self, home: Home, tasks: TaskGroup, release: Callable[[], None], end: Callable[[], None]
    ) -> None:
        """`release` gives up the home. `end` ends the process."""
        self._home, self._release, self._end = home, release, end
        self._tasks = guarded = GuardedTasks(tasks, "the daemon")
        self._instance = secrets.token_hex(8)
        self._source = ModelSource(home)
        toolkits = Toolkits(home)
        self._changes = ChangeService(home, toolkits.ledger.lock)
        shared = SharedKind(self._changes)
        worktrees = WorktreeKind(shared)
        self._services = Services(
            home=home,
            models=self._source,
            toolkits=toolkits,
            # The first kind that takes a session gets it, so the last of each takes all.
            workers=(AcpKind(), AttemptsKind(), GraphKind(), ModelKind()),
            workspaces=(RayKind(worktrees), worktrees, shared),
            schedule=Recordable,
            secrets=lambda: (*self._source.secrets(), *TokenFile(home).secrets()),
            terms_changed=self._trace,
            finish_rewind=_finish_rewind,
        )
        self._forest = Forest(self._services, guarded)
        self._dispatch = Dispatch(self._services, self._source, self._forest, self._changes, guarded)
        self._calls = Calls(self._dispatch.answer, guarded)
        self._attached: set[Connection] = set()
        self._ready = anyio.Event()
        self._phase: Literal["serving", "stopping", "failed", "stopped"] = "serving"
        self._error: str | None = None
        self._seen = anyio.current_time()
        self._idle_minutes = _idle_minutes(home)

    async def serve(self) -> None:
        # The lock, which this process holds, says that any socket here is a dead daemon's.
        self._home.socket.unlink(missing_ok=True)
        listener = await anyio.create_unix_listener(self._home.socket, mode=0o600)
        self._tasks.start_soon(self._start)
        while True:
            try:
                self._tasks.start_soon(self._connection, await listener.accept())
            except (OSError, anyio.BrokenResourceError):
                _log.exception("Cannot accept a connection")
                await anyio.sleep(0.5)

    async def stop(self) -> None:
        """For a signal, or idleness: nobody is there to hear of a failure, so the process ends anyway."""
        if self._phase in ("stopping", "stopped"):
            return
        with suppress(AxlError):
            await self._shut_down()
        self._end()

    async def _trace(self, tree: Tree) -> None:
        """Send a tree's spans where its settings say, if they say so or have before."""
        if tree.terms.settings.diagnostics or tree.tracer:
            await self._dispatch.diagnostics.attach(tree)

    async def _recover(self) -> None:
        """Finish what the last daemon left undone. Nothing that fails here keeps this one from serving."""
        notes: list[tuple[str, str]] = []
        deleted = set[str]()
        with contained("clear up after the last daemon's commands"):
            await self._services.toolkits.reap()
        with contained("finish an import or a fork"):
            if self._home.arriving.exists():
                from .history import adding

                await anyio.to_thread.run_sync(adding.finish, self._home)
        with contained("recover the change history"):
            notes = await self._changes.recover()
        with contained("finish a deletion"):
            if any((self._home.path / "deleting").glob("*.json")):
                from .history import deleting

                deleted = await deleting.finish(self._home, self._changes)
        with contained("read the logs"):
            await self._forest.recover(deleted)
        for root, note in notes:
            with contained(f"tell {root} of its recovery"), suppress(AxlError):
                async with self._forest.hold(root) as (tree, _):
                    await tree.warn(note)
        for done in self._changes.open_rewinds:
            with contained(f"settle a rewind of {done.intent.author.tree}"):
                from .history import rewind

                async with self._forest.hold(done.intent.author.tree) as (tree, _):
                    await rewind.settle(tree, done)

    async def _start(self) -> None:
        """Recover, let clients in, and then stop the daemon once it has been idle for long enough."""
        await self._recover()
        self._ready.set()
        self._tasks.start_soon(self._forest.tend, self._dispatch.catch_up)
        while True:
            await anyio.sleep(min(30, 15 * self._idle_minutes))
            if self._attached or self._work():
                self._seen = anyio.current_time()
            elif anyio.current_time() - self._seen > 60 * self._idle_minutes or not self._home.lock.exists():
                await self.stop()
            if not self._work():
                with contained("remove old changes"):
                    from .server.collection import expire_daily

                    await expire_daily(self._services, self._changes)

    async def _connection(self, stream: SocketStream) -> None:
        try:
            link = await unix_lines(stream, wire.REQUEST_BYTES)
        except (OSError, ValueError):
            # The client has gone already, or this process has no file descriptor left.
            return
        try:
            with anyio.fail_after(_GREETING_SECONDS):
                opening = _opening(await link.receive())
            await (
                self._control(link, opening)
                if isinstance(opening, HostRequest)
                else self._attach(link, opening)
            )
        except* (Disconnected, TimeoutError) as lost:
            if lost.subgroup(DaemonStopping):
                await _last_word(link, stopping())
        except* AxlError as refused:
            await _last_word(
                link, next((e for e in refused.exceptions if isinstance(e, AxlError)), AxlError())
            )
        except* Exception:
            _log.exception("A connection failed")
        finally:
            await link.aclose()

    async def _attach(self, link: Lines, hello: wire.Hello) -> None:
        await self._ready.wait()
        if self._phase != "serving":
            raise stopping()
        connection = Connection(link, hello, self._calls, self._forest)
        self._attached.add(connection)
        try:
            welcome = wire.Welcome(instance=self._instance, capabilities=tuple(sorted(connection.granted)))
            await link.send(encode(welcome))
            await connection.serve()
        finally:
            self._attached.discard(connection)
            self._seen = anyio.current_time()

    async def _control(self, link: Lines, request: HostRequest) -> None:
        if request.action != "status" and request.instance != self._instance:
            raise Conflict("Another daemon is running now. See `axl daemon status`.")
        if request.action == "shutdown":
            self._authorize(request)
            await self._shut_down()
        elif request.action == "force":
            if self._phase == "serving":
                raise Conflict("--force follows a shutdown that failed. Try `axl daemon stop` first.")
            self._phase = "stopped"
        try:
            await link.send(encode(self._status(request.client_id)))
        finally:
            if request.action != "status":
                self._end()

    def _authorize(self, request: HostRequest) -> None:
        status = self._status(request.client_id)
        if self._phase in ("stopping", "stopped"):
            raise Conflict(
                "The daemon is already stopping. If that has stalled, use `axl daemon stop --force`."
            )
        if request.generation != status.generation:
            raise Conflict("The daemon's work or clients changed since the preview. Look again, then repeat.")
        if status.busy and not request.interrupt:
            raise Conflict(
                "The daemon is busy. Add --interrupt to pause its work; `axl resume` continues it."
            )
        if status.clients and not request.confirmed:
            raise Conflict(f"{status.clients} other client(s) are attached. Add --yes to stop all the same.")

    async def _shut_down(self) -> None:
        # Admission closes before the first await.
        self._phase, self._error = "stopping", None
        for connection in self._attached:
            connection.admitting = False
            self._tasks.start_soon(connection.announce_stop)
        done = anyio.Event()
        self._tasks.start_soon(self._clean_up, done)
        with anyio.move_on_after(_SHUTDOWN_SECONDS):
            await done.wait()
        if self._error or not done.is_set():
            self._phase, self._error = "failed", self._error or "Its work did not stop in time."
            raise AxlError(
                f"The daemon could not stop cleanly. {self._error} `axl daemon stop --force` ends it."
            )
        self._phase = "stopped"
        self._home.socket.unlink(missing_ok=True)
        self._release()

    async def _clean_up(self, done: anyio.Event) -> None:
        try:
            await self._ready.wait()
            await self._forest.suspend()
            await self._calls.drain()
            # An accepted call may have opened a run since.
            await self._forest.suspend()
            await self._source.aclose()
            await self._forest.aclose()
            # A moment for subscribers to be sent the last events. One that is not reading cannot hold us.
            await anyio.sleep(_FAREWELL_SECONDS if self._attached else 0)
        except Exception as error:
            _log.exception("Clean-up failed")
            self._error = str(error)
        done.set()

    def _status(self, asker: str | None) -> HostStatus:
        work = self._work()
        others = [a.hello.client_id for a in self._attached if not asker or a.hello.client_id != asker]
        affected = repr((sorted(item.session for item in work), sorted(others)))
        return HostStatus(
            running=self._phase != "stopped",
            pid=os.getpid(),
            instance=self._instance,
            wire_version=wire.WIRE_VERSION,
            busy=bool(work),
            clients=len(others),
            work=work,
            generation=hashlib.sha256(affected.encode()).hexdigest()[:16],
            phase=self._phase,
            error=self._error,
        )

    def _work(self) -> tuple[Work, ...]:
        return tuple(
            Work(session=root, title=tree.root.state.title, live_sessions=len(tree.live()))
            for root, tree in self._forest.trees.items()
            if tree.working
        )


async def _finish_rewind(tree: Tree) -> None:
    from .history import rewind

    await rewind.finish(tree)


def _opening(line: bytes) -> wire.Hello | HostRequest:
    """Versions are compared before shapes, which another version is free to change."""
    try:
        frame = json.loads(line)
        host = frame["type"] == "host"
        name, ours = ("host_version", HOST_VERSION) if host else ("wire_version", wire.WIRE_VERSION)
        if frame.get(name) != ours:
            raise VersionMismatch(
                f"The running daemon has {name} {ours}, and this client {str(frame.get(name))[:20]}. "
                "`axl daemon restart` replaces the daemon."
            )
        return (HostRequest if host else wire.Hello).model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}"
        raise InvalidRequest(f"A connection opens with a valid `hello` frame ({fault}).") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidRequest("A connection opens with a `hello` frame: one line of JSON.") from error


async def _last_word(link: Lines, error: AxlError) -> None:
    with anyio.move_on_after(1), suppress(Disconnected):
        await link.send(failure(None, error))


def _idle_minutes(home: Home) -> float:
    try:
        return read_layers(home, home.path, os.environ).merged().idle_minutes
    except AxlError:
        return Settings().idle_minutes

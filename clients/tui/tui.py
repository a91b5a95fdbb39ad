"""What all terminals of one tree share: the client, the one subscription, the panes and the way out."""

import os
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from ...protocol.content import Artifact
from ...protocol.errors import DaemonStopping, Disconnected
from ...protocol.requests import CAPABILITIES
from ...protocol.tasks import Signal, background
from ...sdk import AxlError, Client, Options, Projection, Subscription
from .drawing.look import look_for, theme_of
from .keys import Keymap
from .launch import ExitNotice, Launch
from .store import TuiFiles
from .turns import PaintTurns

if TYPE_CHECKING:
    from ...panes.host import PaneHost

_TIDYING_SECONDS = 8


OpenedPanes = AbstractAsyncContextManager["PaneHost | None"]
OpenPanes = Callable[[Subscription], OpenedPanes]


class Tui:
    def __init__(self, launch: Launch, tasks: TaskGroup) -> None:
        self.launch, self.tasks = launch, tasks
        self.now = partial(datetime.now, UTC)
        self.store = TuiFiles(launch.home, launch.env)
        self.keys = Keymap(launch.settings.keys, in_tmux="TMUX" in launch.env)
        self.look = look_for(theme_of(launch.settings, launch.env), launch.env)
        self.folder = launch.options.cwd or (launch.remote.folder if launch.remote else os.getcwd())
        self.local_folder = os.getcwd() if launch.remote else self.folder
        """For the files that this process reads and writes. `folder` may be on another machine."""
        self.options = launch.options
        self.plan = launch.options.plan
        self.model = launch.options.model or launch.settings.model
        """What a new root would use, as far as is known."""
        self.history: list[str] = []
        self.attached = defaultdict[str | None, list[Artifact]](list)
        """By session, what goes with its next message. None: the root that is still to be created."""
        self.warnings = list(self.keys.warnings)

        self.root: str | None = launch.session
        self.inline: str | None = None
        """The child that the root's terminal shows in place of the root."""
        self.projection: Projection | None = None
        self.link = "starting"
        """Why the projection may be behind. Empty when it is current."""
        self.panes: PaneHost | None = None
        self.exit_notice: ExitNotice | None = None
        self.quitting = False
        self.last_key = -60.0
        self.turns = PaintTurns()

        self.changed = Signal()
        self.revision = 0
        """Rises with every change."""
        self.pulse = 0
        """Rises with every change but streamed text, which only one terminal shows."""
        self.in_order = anyio.Lock()
        """Held to send, so that messages arrive as they were typed."""
        self._creating = anyio.Lock()
        self._client: Client | None = None
        self._flags_apply = launch.session is not None
        self._scope = anyio.CancelScope()

    def touch(self, *, pulse: bool = True) -> None:
        self.revision += 1
        self.pulse += pulse
        self.changed.notify()

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.touch()

    def fault(self, error: Exception) -> str:
        """Keep the traceback of a bug, without its variables: one of them may be a key."""
        path = self.store.report("".join(traceback.format_exception(error)))
        return f"failed ({type(error).__name__}; details in {path}). The work goes on."

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.changed.wait()

    async def client(self) -> Client:
        while self._client is None:
            await self.changed.wait()
        return self._client

    @property
    def connected(self) -> bool:
        return self._client is not None

    @property
    def granted(self) -> frozenset[str]:
        """The connection's capabilities. Until there is one, all are assumed."""
        return self._client.capabilities if self._client else CAPABILITIES

    def options_for(self, session: str) -> Options:
        """A prompt's options. The flags that configure a session hold only for the one first named."""
        keep = self._flags_apply and session == self.root
        unset = {} if keep else {"model": None, "effort": None, "cwd": None, "access": None}
        # A session gets its check as it is created, so that a later `/check` holds.
        return self.options.model_copy(update={"plan": self.plan, "check": None, **unset})

    async def need_root(self, *, ready: bool = False) -> str:
        client = await self.client()
        async with self._creating:
            if self.root is None:
                root = (await client.create(self.options, ready=ready)).id
                self.attached[root] = self.attached.pop(None, [])
                self.open(root, plan=self.plan)
        await self.until(lambda: self.projection or self.root is None)
        if self.root is None:
            raise AxlError("The session was closed before this could be done. Try again.")
        return self.root

    def open(self, root: str | None, *, plan: bool = False, flags_apply: bool = False) -> None:
        """Show another root, or (None) a new one. The present one goes on working, and keeps its mode."""
        if root is None or root != self.root:
            self.root, self.projection, self.plan, self._flags_apply = root, None, plan, flags_apply
        self.inline = None
        self.touch()

    def leave(self, exit_notice: ExitNotice) -> None:
        if self.exit_notice is None:
            self.exit_notice = exit_notice
            self._scope.deadline = anyio.current_time() + (_TIDYING_SECONDS if self._client else 0)
            self.touch()

    def way_back(self) -> str:
        flag = " --subagent-panes tmux" if self.launch.panes else ""
        return f"`axl attach {self.root}{flag}` opens this session again." if self.root else ""

    def detached(self) -> ExitNotice:
        working = self.projection and self.projection.top.state.working_since
        return ExitNotice(
            message=("Detached. The tree goes on working. " if working else "") + self.way_back()
        )

    async def run(self, open_panes: OpenPanes | None) -> None:
        """Connect, and follow the root until someone leaves or the daemon does. Then no pane is left."""
        try:
            with self._scope:
                async with self.launch.connect() as client, background() as tasks:
                    self._client, self.link = client, ""
                    self.touch()
                    tasks.start_soon(self._notice_end, client)
                    while self.exit_notice is None:
                        if self.root:
                            await self._follow(client, self.root, open_panes)
                        await self.until(lambda: self.root or self.exit_notice)
        except AxlError as error:
            await self._lost(error)

    async def _notice_end(self, client: Client) -> None:
        await self._lost(await client.ended())

    async def _lost(self, error: AxlError) -> None:
        # A `/quit` in progress knows better how the shutdown went.
        await self.until(lambda: not self.quitting or self.exit_notice)
        # One that refuses a newcomer may be stuck in a failed shutdown, and says how to end that.
        stopped = isinstance(error, DaemonStopping) and self._client is not None
        cause = "The daemon was stopped." if stopped else str(error)
        way_back = self.way_back() if self.projection else ""
        self.leave(ExitNotice(0 if stopped else error.exit_status, f"{cause} {way_back}".strip()))

    async def _follow(self, client: Client, root: str, open_panes: OpenPanes | None) -> None:
        try:
            async with client.subscribe(root) as watch:
                top = watch.projection.top.state
                if self.root != root:
                    return
                self.root = top.spec.root
                if top.spec.id != top.spec.root:
                    self.inline, self._flags_apply = top.spec.id, False
                    return
                self.plan = self.plan or bool(top.prompt and top.prompt.mode.plan)
                self.projection = watch.projection
                async with background() as tasks:
                    tasks.start_soon(self._mirror, client, watch)
                    try:
                        async with open_panes(watch) if open_panes else nullcontext() as self.panes:
                            await self.until(lambda: self.projection is None or self.exit_notice)
                    finally:
                        self.panes = None
        except AxlError as error:
            if isinstance(error, Disconnected) or (root == self.launch.session and not self.projection):
                raise
            self.warn(str(error))
            self.open(None)

    async def _mirror(self, client: Client, watch: Subscription) -> None:
        instance, working, seen = client.instance, False, None
        try:
            async for projection in watch:
                if self.root != projection.top.id or self.projection is None:
                    return
                self.projection, self.link = projection, "" if watch.current else "reconnecting"
                news = (projection, len(projection.events), projection.halted, watch.current)
                self.touch(pulse=news != seen)
                seen = news
                if watch.current:
                    pause = projection.top.state.pause
                    if working and client.instance != instance and not projection.settled:
                        self.attempt(self._resume_after_crash, client, projection)
                    instance = client.instance
                    working = not projection.settled and not (
                        pause and pause.reason not in ("quota", "storage")
                    )
        except Disconnected as error:
            await self._lost(error)

    async def _resume_after_crash(self, client: Client, projection: Projection) -> None:
        if any(view.state.pause and view.state.pause.reason == "crash" for view in projection.walk()):
            await client.resume(projection.top.id)
            self.warn("The daemon was started again, and the work goes on.")

    def attempt(self, work: Callable[..., Awaitable[object]], *arguments: object) -> None:
        async def guarded() -> None:
            try:
                await work(*arguments)
            except AxlError as error:
                self.warn(str(error))

        self.tasks.start_soon(guarded)

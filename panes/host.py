"""The pane host: one to a tree. It keeps tmux in step with the projection, and draws every child's pane."""

import contextvars
import os
import traceback
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import SocketStream, UNIXSocketStream
from filelock import FileLock, Timeout
from textual.driver import Driver

from ..protocol.errors import AxlError, Conflict, NotFound
from ..protocol.home import Home
from ..protocol.tasks import background
from ..sdk import SessionView, Subscription
from ..sdk.text import one_line
from .borders import Label
from .control import Request, answer, host_file
from .driver import Terminal
from .layout import Layout
from .survey import Pane
from .tiles import Tile, Tiles
from .tmux import Address, Tmux, TmuxFailed
from .view import TOKEN_BYTES, PaneApp, View
from .wanted import is_spent, run_of, wanted

__all__ = ["AppFactory", "PaneApp", "PaneHost", "host_panes"]

AppFactory = Callable[[str, "PaneHost", type[Driver]], PaneApp]

_INLINE = "The agents' work goes on, and shows here."


@asynccontextmanager
async def host_panes(
    home: Home,
    watch: Subscription,
    *,
    env: Mapping[str, str],
    make_app: AppFactory,
    layout: Layout,
    warn: Callable[[str], None],
) -> AsyncGenerator["PaneHost | None"]:
    """None, after a word to `warn`, when this terminal cannot have the panes. Leaving closes them all."""
    root = watch.projection.top.id
    async with AsyncExitStack() as stack:
        host = None
        try:
            address = Address.of(env)
            home.prepare()
            stack.enter_context(FileLock(host_file(home, root, "lock"), timeout=0))
            requests, terminals = [
                await stack.enter_async_context(await anyio.create_unix_listener(path))
                for path in (host_file(home, root, "sock"), host_file(home, root, "tty"))
            ]
            for kind in ("sock", "tty"):
                stack.callback(host_file(home, root, kind).unlink, missing_ok=True)
            tiles = Tiles(Tmux(env, address.socket), address, root, layout)
            await tiles.claim()
        except Timeout:
            warn("Another terminal has this tree's panes. Its children show here too.")
        except (AxlError, OSError) as error:
            await stack.aclose()
            warn(f"No panes: {str(error).rstrip('.')}. {_INLINE}")
        else:
            host = PaneHost(home, watch, tiles, make_app, warn)
            tasks = await stack.enter_async_context(background())
            stack.push_async_callback(host.shut)
            # An empty context, so that no app takes the root's for its own.
            contextvars.Context().run(tasks.start_soon, terminals.serve, host.draw)
            tasks.start_soon(requests.serve, partial(answer, host.act))
            tasks.start_soon(host.follow)
        yield host


class PaneHost:
    """What a person can do with panes. A refusal is an `AxlError` to show as it is."""

    def __init__(
        self, home: Home, watch: Subscription, tiles: Tiles, make_app: AppFactory, warn: Callable[[str], None]
    ) -> None:
        self._home, self._watch, self._tiles, self._make_app, self._warn = home, watch, tiles, make_app, warn
        self._root = watch.projection.top.id
        self._views: dict[str, View] = {}
        self._closed: dict[str, int] = {}
        self._reopened: set[str] = set()
        self._lock = anyio.Lock()
        self._stale = anyio.Event()
        self._warned = self._failing = self._shut = False

    def has_pane(self, session: str) -> bool:
        view = self._views.get(session)
        return session == self._root or bool(view and not view.ended and self._tiles.find(session))

    def focused(self, session: str) -> bool:
        pane = self._tiles.find(session)
        return bool(pane and pane.focused)

    async def focus(self, session: str) -> None:
        """Go to its pane, which is opened again if it was closed."""
        with anyio.move_on_after(2):
            # The daemon may tell another process of a child before it tells this one.
            await self._watch.until(lambda projection: session in projection.sessions)
        async with self._acting():
            self._session(session)
            if session != self._root and not self.has_pane(session):
                await self._note_endings()
                self._closed.pop(session, None)
                self._reopened.add(session)
                await self._reconcile(opening=session)
            await self._tiles.focus(self._verified(session))

    async def focus_next(self, session: str, step: int) -> None:
        """Go round the children that have panes, in tree order."""
        async with self._acting():
            order = [view.id for view in self._watch.projection.walk()][:: 1 if step > 0 else -1]
            after = order.index(self._session(session).id) + 1
            others = [each for each in order[after:] + order[:after] if each != self._root]
            if not (target := next(filter(self.has_pane, others), None)):
                raise NotFound("No child has a pane now. The tree opens any of them.")
            await self._tiles.focus(self._verified(target))

    async def close(self, session: str) -> None:
        """Close its pane. The child goes on."""
        async with self._acting():
            view = self._session(session)
            if session == self._root:
                raise Conflict("The root's pane stays open. /detach leaves it, and the work goes on.")
            if session in self._views and self._verified(session).focused:
                await self._tiles.focus(self._tiles.root)
            self._closed[session] = run_of(view)
            await self._reconcile()

    async def zoom(self, session: str) -> None:
        """Let its pane fill the window, or put it back."""
        async with self._acting():
            await self._tiles.zoom(self._verified(session))

    async def run_program(self, session: str, argv: Sequence[str], env: Mapping[str, str]) -> int:
        """Give a child's pane to a program, such as an editor, while the others go on. Its exit status."""
        if session not in self._views:
            raise NotFound(f"{self._name(session)} has no pane.")
        return await self._views[session].run(argv, env)

    async def act(self, request: Request) -> None:
        match request.action:
            case "focus":
                await self.focus(request.session)
            case "root":
                await self.focus(self._root)
            case "next" | "previous":
                await self.focus_next(request.session, 1 if request.action == "next" else -1)
            case "close":
                await self.close(request.session)
            case "zoom":
                await self.zoom(request.session)

    async def follow(self) -> None:
        async with background() as tasks:
            tasks.start_soon(self._keep_up)
            seen = None
            # The root's app reports a daemon that has gone.
            with suppress(AxlError):
                async for projection in self._watch:
                    now = [
                        (each.id, self._label(each), is_spent(projection, each)) for each in projection.walk()
                    ]
                    if now != seen:
                        seen = now
                        self._wake()
                    # Tokens change no pane, and children that start together can share one call.
                    await anyio.sleep(0.05)
        await self.shut()

    async def draw(self, link: SocketStream) -> None:
        """Serve one stub."""
        assert isinstance(link, UNIXSocketStream)
        async with link:
            try:
                token, descriptors = await link.receive_fds(TOKEN_BYTES, 1)
            except (anyio.EndOfStream, anyio.BrokenResourceError, RuntimeError):
                return
            owners = [each for each, view in self._views.items() if view.token.encode() == token]
            if not owners or not descriptors or not os.isatty(descriptors[0]):
                for descriptor in descriptors:
                    os.close(descriptor)
                return
            session, view = owners[0], self._views[owners[0]]
            os.set_inheritable(descriptors[0], False)
            try:
                with Terminal(descriptors[0], partial(self._noticed, session)) as terminal:
                    await view.serve(link, terminal, partial(self._make_app, session, self), self._wake)
            except Exception as error:
                await self._report(f"The pane of {self._name(session)} failed", error)
            self._wake()

    async def shut(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if not self._shut:
                    self._shut = True
                    # Should tmux fail, the stubs still end with their sockets.
                    with suppress(TmuxFailed):
                        await self._tiles.release()
                    while self._views:
                        self._views.popitem()[1].close()

    @asynccontextmanager
    async def _acting(self) -> AsyncGenerator[None]:
        # A caller may be the very app that its action closes, and half an action would leave panes untagged.
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._shut:
                    raise Conflict("The panes have closed. Attach again to get them back.")
                try:
                    await self._tiles.survey()
                    yield
                except TmuxFailed as error:
                    raise AxlError(f"Cannot reach the panes: {error}. {_INLINE}") from error
                finally:
                    self._wake()

    async def _keep_up(self) -> None:
        pause = 1.0
        while not self._shut:
            size, deadline = self._tiles.root.terminal_size(), anyio.current_time() + pause
            while not self._stale.is_set():
                with anyio.move_on_after(1 if self._views or self._failing else None):
                    await self._stale.wait()
                due = anyio.current_time() >= deadline and self._must_poll()
                if due or size != self._tiles.root.terminal_size():
                    break
            calm = not self._stale.is_set() and (self._failing or self._watch.projection.settled)
            pause, self._stale = min(pause + 0.25, 5) if calm else 1, anyio.Event()
            await self._refresh()
            await anyio.sleep(0.02)

    def _must_poll(self) -> bool:
        """tmux tells nobody when the focus moves or copy mode ends."""
        projection = self._watch.projection
        views = (projection.sessions[each] for each in self._views if each in projection.sessions)
        return self._failing or any(
            each.state.status == "running" or is_spent(projection, each) for each in views
        )

    async def _refresh(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._shut:
                    return
                # A pane that closes or a window that is resized in mid-call fails it, so look again first.
                for attempt in range(3):
                    try:
                        await self._tiles.survey()
                        await self._reconcile()
                    except Exception as error:
                        if attempt < 2 and not self._failing:
                            continue
                        self._failing = True
                        await self._lament(error)
                    else:
                        self._failing = False
                    return

    async def _reconcile(self, opening: str | None = None) -> None:
        await self._note_endings()
        in_use = {each for each in self._views if self._in_use(each)} | {opening}
        children = wanted(self._watch.projection, shown=self._views, in_use=in_use, closed=self._closed)
        tiles: list[Tile] = []
        for child in children:
            if child.id not in self._views:
                self._views[child.id] = View(child.state.spec.cwd, host_file(self._home, self._root, "tty"))
            tiles.append(Tile(child.id, f"axl:{self._name(child.id)}", self._views[child.id].argv))
        try:
            await self._tiles.arrange(tiles)
        finally:
            for session in list(self._views):
                if self._tiles.made(session):
                    self._views[session].show()
                else:
                    self._views.pop(session).close()
        await self._tiles.label(
            {each.id: self._label(each) for each in (self._watch.projection.top, *children)}
        )

    async def _note_endings(self) -> None:
        """A pane that was killed, or whose app left, counts as closed."""
        for session, view in list(self._views.items()):
            if view.ended or self._tiles.lost(session):
                self._closed[session] = run_of(self._session(session))
                await self._tiles.remove(session)
                self._views.pop(session).close()

    def _in_use(self, session: str) -> bool:
        pane = self._tiles.find(session)
        if pane and self._session(session).state.disposed and session not in self._reopened:
            return False
        return not pane or pane.focused or pane.in_mode or self._views[session].busy

    def _label(self, view: SessionView) -> Label:
        status = self._watch.projection.status(view)
        blocked = status == "blocked"
        return Label(f"{'! ' * blocked}{self._name(view.id)} · {'needs you' if blocked else status}", blocked)

    def _session(self, session: str) -> SessionView:
        if view := self._watch.projection.sessions.get(session):
            return view
        raise NotFound(f"{one_line(session, 60)} is not in this tree.")

    def _name(self, session: str) -> str:
        return one_line(self._session(session).name, 64)

    def _verified(self, session: str) -> Pane:
        if pane := self._tiles.find(session):
            return pane
        if session in self._views:
            raise Conflict(
                f"The pane of {self._name(session)} has lost Axl's title or tag, so it is left alone."
            )
        raise NotFound(f"{self._name(session)} has no pane. Focus it to open one.")

    def _noticed(self, session: str, typed: bool) -> None:
        if not (typed and self.focused(session)):
            self._wake()

    def _wake(self) -> None:
        self._stale.set()

    async def _lament(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            if isinstance(error, TmuxFailed):
                self._warn(f"Panes may be missing: {error}. {_INLINE}")
            else:
                await self._report("Panes failed", error)

    async def _report(self, what: str, error: Exception) -> None:
        log = self._home.path / "panes.log"
        with suppress(OSError):
            await anyio.Path(log).write_text("".join(traceback.format_exception(error)), errors="replace")
        self._warn(f"{what}; {log} has the details. {_INLINE}")

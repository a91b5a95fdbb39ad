"""Children's panes beside a `run`, which keeps the root's terminal for its own output."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio

from ...panes.host import host_panes
from ...protocol.tasks import background
from ...sdk import Subscription
from ..tui.app import AxlApp
from ..tui.launch import Launch, Parting
from ..tui.tui import Panes, Tui


@asynccontextmanager
async def panes_beside(launch: Launch, warn: Callable[[str], None]) -> AsyncGenerator[None]:
    async with background() as tasks:
        tui, closed = Tui(launch, tasks), anyio.Event()

        def open_panes(watch: Subscription) -> AbstractAsyncContextManager[Panes | None]:
            return host_panes(
                launch.home,
                watch,
                env=launch.env,
                make_app=lambda session, _, driver_class: AxlApp(tui, session, driver_class),
                layout=launch.settings.layout,
                warn=warn,
            )

        async def serve() -> None:
            await tui.run(open_panes)
            closed.set()

        tasks.start_soon(serve)
        yield
        tui.leave(Parting())
        await closed.wait()

"""Children's panes, beside the root's own app or beside a `run`, which keeps the terminal for its output."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

import anyio

from ...protocol.tasks import background
from ...sdk import Subscription
from .app import AxlApp
from .launch import Launch, Parting
from .tui import Panes, Tui


@asynccontextmanager
async def panes_beside(launch: Launch, warn: Callable[[str], None]) -> AsyncGenerator[None]:
    async with background() as tasks:
        tui, closed = Tui(launch, tasks), anyio.Event()

        async def serve() -> None:
            await tui.run(partial(open_panes, tui, warn))
            closed.set()

        tasks.start_soon(serve)
        yield
        tui.leave(Parting())
        await closed.wait()


def open_panes(
    tui: Tui, warn: Callable[[str], None], watch: Subscription
) -> AbstractAsyncContextManager[Panes | None]:
    from ...panes.host import host_panes

    launch = tui.launch
    return host_panes(
        launch.home,
        watch,
        env=launch.env,
        make_app=lambda session, _, driver_class: AxlApp(tui, session, driver_class),
        layout=launch.settings.layout,
        warn=warn,
    )

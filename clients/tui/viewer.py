"""What one terminal shows, and what it is in the middle of. The root has a viewer, and so has each pane."""

from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import anyio
from textual.app import App

from ...protocol.content import Artifact
from ...sdk import AxlError, SessionView
from . import desktop
from .dialogs import Dialog
from .drawing.transcript import Transcript
from .prompt import Prompt
from .tui import Tui

T = TypeVar("T")

_SECOND_PRESS_SECONDS = 3


@dataclass(frozen=True)
class Remark:
    text: str
    level: Literal["info", "warning", "error"] = "info"


class Viewer:
    def __init__(self, tui: Tui, app: App[None], pane: str | None) -> None:
        self.tui, self.app, self.pane = tui, app, pane
        self.prompt = Prompt()
        self.transcript: Transcript | None = None
        self.unfolded = False
        self.editing = False
        """An editor has the terminal, so nothing may be written to it."""
        self.remark: Remark | None = None
        self.doing: list[str] = []
        """Requests that the daemon has not answered yet."""
        self.outbox: list[str] = []
        """Messages that it has not accepted yet."""
        self.attached: list[Artifact] = []
        """What goes with the next message."""
        self.declined_plan: str | None = None
        self.revision = 0
        self._dialogs: list[Dialog[Any]] = []
        self._armed: tuple[str, float] | None = None

    @property
    def view(self) -> SessionView | None:
        projection = self.tui.projection
        if projection is None:
            return None
        if self.pane:
            return projection.sessions.get(self.pane)
        return projection.sessions.get(self.tui.inline or "") or projection.top

    @property
    def dialog(self) -> Dialog[Any] | None:
        return next((each for each in reversed(self._dialogs) if not each.closed.is_set()), None)

    def need_view(self) -> SessionView:
        if view := self.view:
            return view
        raise AxlError("This session has not started yet. Send a message first.")

    async def session(self, *, ready: bool = False) -> str:
        """The session that is shown. A new root is created now."""
        if view := self.view:
            return view.id
        root = await self.tui.need_root(ready=ready)
        return self.pane or self.tui.inline or root

    def touch(self) -> None:
        self.revision += 1
        self.tui.touch(pulse=False)

    def tell(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self.remark = Remark(text, level)
        self.touch()

    def start(self, work: Callable[..., Awaitable[object]], *arguments: object) -> None:
        """Run `work(self, *arguments)` beside the screen. A refusal is shown."""

        async def guarded() -> None:
            try:
                await work(self, *arguments)
            except AxlError as error:
                self.tell(self.tui.launch.advice(str(error)), "error")
            except Exception as error:
                self.tell(f"That {self.tui.fault(error)}", "error")
            self.touch()

        self.tui.tasks.start_soon(guarded)

    @contextmanager
    def busy(self, label: str) -> Generator[None]:
        self.doing.append(label)
        self.touch()
        try:
            yield
        finally:
            self.doing.remove(label)
            self.touch()

    def open(self, dialog: Dialog[Any]) -> None:
        """From now on it has the keyboard, keys that are already on their way included."""
        self._dialogs = [each for each in self._dialogs if not each.closed.is_set() and each is not dialog]
        self._dialogs.append(dialog)
        self.touch()

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """None: the person went back."""
        self.open(dialog)
        try:
            await dialog.closed.wait()
        finally:
            dialog.close()
            self.touch()
        return dialog.answer

    def close_dialogs(self) -> None:
        for dialog in self._dialogs:
            dialog.close()

    def confirmed(self, what: str, question: str) -> bool:
        """True on the second press of a key. The first one shows `question`."""
        now, armed = anyio.current_time(), self._armed
        if armed and armed[0] == what and now < armed[1]:
            self._armed = None
            return True
        self._armed = (what, now + _SECOND_PRESS_SECONDS)
        self.tell(question)
        self.start(Viewer._expire, self.remark)
        return False

    def disarm(self) -> None:
        self._armed = None

    async def _expire(self, remark: Remark) -> None:
        await anyio.sleep(_SECOND_PRESS_SECONDS)
        if self.remark is remark:
            self.remark = None

    def copy(self, text: str) -> None:
        if text.strip():
            self.app.copy_to_clipboard(text)
            self.tui.attempt(desktop.copy, text, self.tui.launch.env)
            self.tell(f"Copied {len(text):,} characters.")

"""The driver of the root's own terminal. Textual's spins on the end of input and hangs on a failed write."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

from ...panes.keys import KeyReader


class _Output:
    def write(self, text: str) -> None:
        data = text.encode(errors="replace")
        with suppress(OSError):
            while data:
                try:
                    data = data[os.write(self.fileno(), data) :]
                except BlockingIOError:
                    select.select([], [self.fileno()], [])

    def flush(self) -> None:
        pass

    def fileno(self) -> int:
        return sys.__stdout__.fileno() if sys.__stdout__ else 1


def own_terminal(typed_ahead: Callable[[], bytes]) -> type[LinuxDriver]:
    class Driver(_OwnTerminal):
        def start_application_mode(self) -> None:
            self.unread = typed_ahead()
            super().start_application_mode()

    return Driver


class _OwnTerminal(LinuxDriver):
    unread = b""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)  # pyright: ignore[reportUnknownMemberType]
        self._file: Any = _Output()

    def _sigcont_application(self, *_: object) -> None:
        """Textual takes the terminal again whether or not it gave it up, and then never restores it."""
        if self._auto_restart and not self._must_signal_resume and self._app.is_running:
            with suppress(termios.error):
                # After SIGSTOP, which gives no notice, a shell has put its own modes back.
                if termios.tcgetattr(self.fileno)[tty.LFLAG] & termios.ICANON:
                    self.suspend_application_mode()
                    self._must_signal_resume = True
        if self._auto_restart and self._must_signal_resume:
            self.resume_application_mode()
            self._app.call_later(self._app.refresh, layout=True)

    def _get_terminal_size(self) -> tuple[int, int]:
        """Textual prefers COLUMNS and LINES, which follow neither a resize nor a move into a pane."""
        with suppress(OSError):
            columns, lines = os.get_terminal_size(self._file.fileno())
            if columns and lines:
                return columns, lines
        return super()._get_terminal_size()

    def run_input_thread(self) -> None:
        keys, recent = KeyReader(), 0
        while not self.exit_event.is_set():
            # A lone Esc is known only by the silence after it.
            if self.unread or select.select([self.fileno], [], [], 0.01 if recent > 0 else 0.2)[0]:
                try:
                    data, self.unread = self.unread or os.read(self.fileno, 65536), b""
                except BlockingIOError:
                    continue
                except OSError:
                    data = b""
                if not data:
                    self._loop.call_soon_threadsafe(self._app.exit)
                    return
                recent = 20
                for event in keys.feed(data):
                    self.process_message(event)
            recent -= 1
            for event in keys.tick():
                self.process_message(event)

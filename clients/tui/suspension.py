"""Ctrl+Z: back to the shell, while the daemon goes on working."""

import os
import signal
from contextlib import suppress

from textual.app import SuspendNotSupported

from ...sdk import AxlError
from .viewer import Viewer

_INSTEAD = "/detach leaves, and the work goes on."


async def suspend(viewer: Viewer) -> None:
    panes, projection = viewer.tui.panes, viewer.tui.projection
    if panes and projection and any(panes.has_pane(each.id) for each in list(projection.walk())[1:]):
        raise AxlError(f"Suspending would freeze the children's panes. {_INSTEAD}")
    # A shell with job control gives each command a process group of its own.
    if os.getpgrp() == os.getsid(0):
        raise AxlError(f"There is no shell here to go back to. {_INSTEAD}")
    try:
        with viewer.app.suspend():
            _stop()
    except SuspendNotSupported as error:
        raise AxlError(f"This terminal cannot be suspended. {_INSTEAD}") from error


def _stop() -> None:
    """The whole group, since the shell may be waiting for a wrapper such as `uv run`."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    try:
        os.killpg(0, signal.SIGTSTP)
        # After `bg` the terminal is still the shell's, and this stops the group again until `fg`.
        with suppress(OSError):
            os.tcsetpgrp(0, os.getpgrp())
    finally:
        signal.signal(signal.SIGTSTP, handler)

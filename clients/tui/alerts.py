"""The bell, or a desktop notification, when the tree needs someone or ends."""

import anyio

from ...sdk import Projection
from ...sdk.text import one_line
from . import desktop
from .viewer import Viewer

_PRESENT_SECONDS = 5
"""Whoever pressed a key this recently is already looking."""


async def keep_alerting(viewer: Viewer) -> None:
    tui = viewer.tui
    root: str | None = None
    known: dict[str, str] = {}
    while tui.launch.settings.notify != "off":
        pulse = tui.pulse
        if projection := tui.projection:
            news = _news(projection)
            fresh = [text for key, text in news.items() if key not in known and root == projection.top.id]
            root, known = projection.top.id, news
            if fresh and anyio.current_time() - tui.last_key > _PRESENT_SECONDS:
                await _alert(viewer, one_line(fresh[0], 120))
        await tui.until(lambda seen=pulse: tui.pulse != seen)


def _news(projection: Projection) -> dict[str, str]:
    news = {each.id: f"{each.name} needs you: {each.detail}" for each in projection.approvals()}
    root = projection.top.state
    if root.pause and root.pause.reason in ("quota", "storage"):
        news[root.pause.id] = f"Paused: {root.title}"
    elif root.status in ("completed", "failed"):
        news[f"run {root.run}"] = f"{root.status.capitalize()}: {root.title}"
    return news


async def _alert(viewer: Viewer, text: str) -> None:
    launch = viewer.tui.launch
    shown = launch.settings.notify == "desktop" and await desktop.notify(text, launch.env)
    if not (shown or viewer.editing):
        viewer.app.bell()

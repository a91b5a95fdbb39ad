"""Branching off from an earlier point, and moving a tree in and out of the home."""

import anyio.to_thread

from ....protocol.reports import Copied
from ...display import duration
from ...history.points import branch_points
from ..dialogs import Choice, Picker
from ..seat import Seat
from . import sessions

_NOW = "now"


async def fork(seat: Seat, at: str) -> None:
    """Of the session that is shown. A message that is cut off comes back to the prompt, to be changed."""
    cockpit, view = seat.cockpit, seat.need_view()
    points = branch_points(cockpit.projection, view.id)[::-1] if cockpit.projection else []
    if not at:
        choices = [Choice("Here: everything so far", _NOW)]
        for point in points:
            age = duration(max((cockpit.now() - point.at).total_seconds(), 10))
            choices.append(Choice(point.label, point.event, f"{age} ago"))
        if not (at := await seat.ask(Picker("Fork from where?", choices)) or ""):
            return
    client = await cockpit.client()
    with seat.busy("Forking"):
        made = await client.fork(view.id, None if at == _NOW else at)
    if message := next((point.message for point in points if point.event == at), ""):
        await anyio.to_thread.run_sync(cockpit.store.keep_draft, made.session, message)
    if seat.pane:
        seat.tell(" ".join((f"Forked. In the root's pane, /sessions {made.session} opens it.", *made.notes)))
        return
    original = view.state.spec.root
    await _open(seat, made, f"This is a fork; files are as they are now. /sessions {original} goes back.")


async def _open(seat: Seat, made: Copied, remark: str) -> None:
    await sessions.pick(seat, made.session)
    seat.tell(remark + (" /resume continues its work." if made.tree.status == "paused" else ""))

"""Branching off from an earlier point, and moving a tree in and out of the home."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio.to_thread

from ....protocol.errors import InvalidRequest
from ....protocol.reports import Copied
from ...history.points import branch_points
from ...history.saving import file_for, format_of, occupied, write_document
from ...wording.display import count, duration
from ..dialogs import Choice, Menu, Pager, Picker, words
from ..seat import Seat
from . import sessions

_NOW = "now"
_FORMATS = (("A web page", ".html"), ("Markdown", ".md"), ("An archive, to import elsewhere", ".axl"))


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


async def export(seat: Seat, file: str) -> None:
    view = seat.need_view()
    if not file:
        choices = [Choice(label, f"axl-{view.id}{ending}", ending) for label, ending in _FORMATS]
        if not (file := await seat.ask(Menu("Export as", words(""), choices)) or ""):
            return
    form, client = format_of(str(path := _path(seat, file))), await seat.cockpit.client()
    path = file_for(path, view.id, form)
    if occupied(path):
        choices = [Choice("Keep it", False), Choice("Replace it", True)]
        if not await seat.ask(Menu("That file exists", words(str(path)), choices, urgent=True)):
            return
    with seat.busy("Exporting"):
        if form == "archive":
            notes = (await client.export(view.id, path)).notes
        else:
            notes = await write_document(client, view.id, form, path)
    seat.tell(f"Wrote {path}.")
    _show(seat, "Exported", notes)


async def import_archive(seat: Seat, file: str) -> None:
    if not file:
        raise InvalidRequest("Name the archive: /import FILE.")
    client = await seat.cockpit.client()
    with seat.busy("Importing"):
        made = await client.import_archive(_path(seat, file), cwd=seat.cockpit.folder)
    if seat.pane:
        seat.tell(f"Imported. In the root's pane, /sessions {made.session} opens it.")
    else:
        await _open(seat, made, f"Imported {count(len(list(made.tree.walk())), 'session')}.")
    _show(seat, "Imported", made.notes)


def _path(seat: Seat, typed: str) -> Path:
    name = typed.strip()
    # A terminal quotes or escapes the path of a file that is dropped on it.
    with suppress(ValueError):
        if len(parts := shlex.split(name)) == 1:
            name = parts[0]
    folder = seat.cockpit.local_folder if os.path.isdir(seat.cockpit.local_folder) else "."
    return Path(folder, os.path.expanduser(name.removeprefix("@"))).absolute()


def _show(seat: Seat, title: str, notes: Sequence[str]) -> None:
    if notes:
        seat.open(Pager(title, words("\n".join(f"• {note}" for note in notes))))


async def _open(seat: Seat, made: Copied, remark: str) -> None:
    await sessions.pick(seat, made.session)
    seat.tell(remark + (" /resume continues its work." if made.tree.status == "paused" else ""))

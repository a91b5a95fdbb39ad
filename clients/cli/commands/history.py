"""Forking a tree, and moving it in and out of a home."""

from typing import Annotated

import typer

from ....protocol.errors import InvalidRequest
from ....protocol.reports import Copied
from ...history.points import branch_points
from ..flags import Json, Session
from ..host import Host
from ..output import emit, note, say, show
from ..tables import heading, table


async def fork(
    host: Host,
    session: Session,
    at: Annotated[
        str | None,
        typer.Option(metavar="EVENT", help="An event's number, its id or a prefix of that. Default: now."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Only list the places to branch.")] = False,
    as_json: Json = False,
) -> None:
    """It prints the new root's id. The original stays as it was, and the project's files as they are now."""
    if listing and at:
        raise InvalidRequest("--list forks nothing, so it takes no --at. Give one of them.")
    async with host.connect() as client:
        if not listing:
            _announce(await client.fork(session, at), as_json)
            return
        async with client.subscribe(session, lineage=False) as watch:
            points = branch_points(watch.projection, watch.projection.top.id)
    if as_json:
        emit([{"event": each.event, "seq": each.seq, "label": each.label.strip()} for each in points])
    elif points:
        show(table([heading("--at", "WHERE"), *([(str(p.seq), "36"), (p.label, "")] for p in points)]))
    else:
        note("Nothing has happened in this session yet.")


def _announce(made: Copied, as_json: bool) -> None:
    emit(made) if as_json else say(made.session)
    for text in made.notes:
        note(text)
    if made.tree.status == "paused":
        note(f"Its work is paused. `axl resume {made.session}` continues it.")

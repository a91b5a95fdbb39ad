"""Changing to another session, and the two ways to leave."""

import os

import anyio

from ....protocol.errors import Conflict, Unsupported
from ....protocol.host import HostStatus
from ....protocol.reports import Listing
from ....sdk import AxlError, HostControl
from ....sdk.text import one_line
from ...wording.display import STATUS_MARKS, count, duration
from ..cockpit import Cockpit
from ..dialogs import Choice, Menu, Picker, words
from ..launch import Parting
from ..seat import Seat
from . import subagents

_SENDING_SECONDS = 5
_LISTED = 200
_ASKING = "Waiting for the daemon; /detach leaves without it"


def _switch(cockpit: Cockpit, root: str | None) -> None:
    if cockpit.projection and not cockpit.projection.settled and root != cockpit.root:
        cockpit.warn(f"The session that you left goes on working. /resume {cockpit.root} returns to it.")
    cockpit.plan = cockpit.plan and root == cockpit.root
    cockpit.open(root)


async def clear(seat: Seat, _: str) -> None:
    if seat.pane:
        raise AxlError("/clear starts a new tree, so it works only in the root's pane.")
    async with seat.cockpit.in_order:
        _switch(seat.cockpit, None)


async def resume(seat: Seat, session: str) -> None:
    """Continue what is shown if it stands still; otherwise open another session."""
    view, projection = seat.view, seat.cockpit.projection
    if view and projection and not session:
        paused = any(projection.status(each) == "paused" for each in projection.walk(view))
        if paused or view.state.status == "aborted" or seat.pane:
            await subagents.resume(seat, view)
            return
    await pick(seat, session)


async def pick(seat: Seat, session: str) -> None:
    cockpit = seat.cockpit
    if seat.pane:
        raise AxlError("Another session can be opened only in the root's pane.")
    client = await cockpit.client()
    if not session:
        with seat.busy("Listing sessions"):
            folder = cockpit.folder if cockpit.launch.remote else os.path.realpath(cockpit.folder)
            here = await client.sessions(limit=_LISTED, cwd=folder, begun=True)
            found = await client.sessions(limit=_LISTED, begun=True)
        for warning in found.warnings:
            cockpit.warn(warning)
        listed = {each.id: each for each in (*here.sessions, *found.sessions)}
        others = [each for each in listed.values() if each.id != cockpit.root]
        if not others:
            seat.tell("There is no other session yet.")
            return
        title = "The latest sessions · /search finds older ones" if found.more else "Sessions"
        session = await seat.ask(Picker(title, [_choice(each, cockpit) for each in others])) or ""
    if session:
        async with cockpit.in_order:
            _switch(cockpit, (await client.tree(session)).id)


def _choice(listing: Listing, cockpit: Cockpit) -> Choice[str]:
    age = (
        f"{duration(max((cockpit.now() - listing.updated).total_seconds(), 10))} ago"
        if listing.updated
        else ""
    )
    facts = (listing.status, age, "" if listing.cwd == cockpit.folder else listing.cwd)
    label = f"{STATUS_MARKS[listing.status]} {listing.title or listing.id}"
    return Choice(label, listing.id, " · ".join(filter(None, facts)))


def detached(cockpit: Cockpit) -> Parting:
    working = cockpit.projection and cockpit.projection.top.state.working_since
    return Parting(message=("Detached. The tree goes on working. " if working else "") + cockpit.way_back())


async def detach(seat: Seat, _: str) -> None:
    # A message that was typed before this is sent first. If it cannot be, it is kept as the draft.
    with seat.busy("Leaving"), anyio.move_on_after(_SENDING_SECONDS):
        async with seat.cockpit.in_order:
            pass
    unsent = "The daemon has not confirmed your message; it is kept as the draft. " if seat.outbox else ""
    seat.cockpit.leave(Parting(message=unsent + detached(seat.cockpit).message))


async def quit_all(seat: Seat, _: str) -> None:
    """Stop this tree and the daemon. Whatever else that would stop needs the person's word."""
    cockpit, host = seat.cockpit, seat.cockpit.launch.host
    if remote := cockpit.launch.remote:
        raise Unsupported(
            f"/quit is unavailable: only {remote.host} itself may stop its daemon. "
            f"/detach leaves; {cockpit.keys.label('interrupt')} first stops the work."
        )
    if host is None:
        raise Unsupported("/quit is unavailable: this host may not stop the daemon. /detach leaves.")
    with seat.busy(_ASKING):
        async with cockpit.in_order:
            client = await cockpit.client()
    while (preview := await _preview(seat, host, client.id)) is not None:
        others = _affected(preview, cockpit.root)
        choice = await seat.ask(_quit_menu(others)) if others else "all"
        if choice == "tree" and cockpit.projection and not cockpit.projection.settled:
            await client.interrupt(cockpit.projection.top.id)
        if choice == "tree":
            break
        if choice != "all":
            return
        try:
            with seat.busy("Stopping"):
                await _stop(cockpit, host, preview, client.id, confirmed=bool(others))
            return
        except Conflict:
            # The person agreed to a state that has passed. If it has not, the refusal has another cause.
            if (latest := await host.status(client.id)) and latest.generation == preview.generation:
                raise
    cockpit.leave(Parting(message=cockpit.way_back()))


async def _preview(seat: Seat, host: HostControl, client: str) -> HostStatus | None:
    with seat.busy(_ASKING):
        return await host.status(client)


async def _stop(
    cockpit: Cockpit, host: HostControl, preview: HostStatus, client: str, *, confirmed: bool
) -> None:
    cockpit.quitting = True
    advice = "`axl daemon stop --force` ends it."
    try:
        after = await host.shutdown(preview, interrupt=True, confirmed=confirmed, client_id=client)
        if after.phase == "failed":
            cockpit.leave(Parting(1, f"The daemon could not stop: {after.error} {advice}"))
        else:
            paused = (
                "The work is paused. " if any(each.session == cockpit.root for each in preview.work) else ""
            )
            cockpit.leave(Parting(message=paused + cockpit.way_back()))
    except Conflict:
        raise
    except AxlError as error:
        advice = "" if "`axl daemon" in str(error) else " See `axl daemon status`."
        cockpit.leave(Parting(1, f"{error}{advice}"))
    finally:
        cockpit.quitting = False
        cockpit.touch()


def _affected(preview: HostStatus, root: str | None) -> list[str]:
    lines = [
        f"• pause “{one_line(each.title, 50)}” ({count(each.live_sessions, 'agent')} at work)"
        for each in preview.work
        if each.session != root
    ]
    return lines + ([f"• disconnect {count(preview.clients, 'other client')}"] if preview.clients else [])


def _quit_menu(others: list[str]) -> Menu[str]:
    choices = [
        Choice("Stop only this tree, and leave", "tree"),
        Choice("Stop the daemon and all of it", "all"),
        Choice("Stay", "stay"),
    ]
    return Menu("Quit?", words("\n".join(("Stopping the daemon would also:", *others))), choices, urgent=True)

"""Moving about the tree and acting on its nodes. Without panes, the root's terminal shows each in turn."""

from collections.abc import Sequence

from ....protocol.errors import InvalidRequest, NotFound
from ....sdk import AxlError, ChildRequest, SessionView
from ...wording.display import count
from ..dialogs import Choice, Field, Menu, words
from ..seat import Seat


def _views(seat: Seat) -> list[SessionView]:
    return list(seat.cockpit.projection.walk()) if seat.cockpit.projection else []


def names(seat: Seat, before: Sequence[str] = ()) -> list[str]:
    """Each child under its name or, where several share that, under its path."""
    projection, views = seat.cockpit.projection, _views(seat)[1:]
    if before or projection is None:
        return []
    taken = [view.name for view in views]
    return [view.name if taken.count(view.name) == 1 else "/".join(projection.path(view)) for view in views]


def named(seat: Seat, name: str) -> SessionView:
    projection, views = seat.cockpit.projection, _views(seat)
    found = [view for view in views if projection and name in (view.name, "/".join(projection.path(view)))]
    found = found or [view for view in views if len(name) >= 4 and view.id.startswith(name)]
    if len(found) == 1:
        return found[0]
    known = ", ".join(names(seat)[:20])
    problem = f"Several children fit {name!r}." if found else f"No child is named {name!r}."
    raise NotFound(f"{problem} Choose from: {known}." if known else f"{problem} This tree has none yet.")


async def focus(seat: Seat, view: SessionView) -> None:
    cockpit = seat.cockpit
    if cockpit.panes is None:
        await open_here(seat, view)
        return
    if not view.state.spec.parent:
        cockpit.inline = None
        cockpit.touch()
    try:
        await cockpit.panes.focus(view.id)
    except AxlError as error:
        if seat.pane:
            raise
        await open_here(seat, view)
        seat.tell(str(error), "warning")


async def open_here(seat: Seat, view: SessionView) -> None:
    """Show its transcript in the root's terminal."""
    cockpit = seat.cockpit
    cockpit.inline = view.id if view.state.spec.parent else None
    cockpit.touch()
    if seat.pane and cockpit.panes and cockpit.root:
        await cockpit.panes.focus(cockpit.root)


async def go_to_root(seat: Seat) -> None:
    if views := _views(seat):
        await focus(seat, views[0])


async def go_to_next(seat: Seat, step: int) -> None:
    panes, views, shown = seat.cockpit.panes, _views(seat), seat.view
    if not (shown and views[1:]):
        seat.tell("This tree has no children yet.")
    elif panes and any(panes.has_pane(view.id) for view in views[1:]) and (seat.pane or shown is views[0]):
        await panes.focus_next(shown.id, step)
    else:
        await open_here(seat, views[([view.id for view in views].index(shown.id) + step) % len(views)])


async def go_to_blocked(seat: Seat) -> None:
    views = _views(seat)
    at = next((index for index, view in enumerate(views) if view is seat.view), 0)
    if blocked := [view for view in views[at + 1 :] + views[: at + 1] if view.state.approvals]:
        await focus(seat, blocked[0])
    else:
        seat.tell("Nobody is waiting for you.")


async def close(seat: Seat, view: SessionView) -> None:
    cockpit = seat.cockpit
    if not view.state.spec.parent:
        seat.tell("The root has no pane to close. /detach leaves it working; /quit stops it.")
    elif cockpit.inline == view.id and not seat.pane:
        cockpit.inline = None
    elif cockpit.panes:
        await cockpit.panes.close(view.id)
    else:
        seat.tell(f"{view.name} has no pane.")


async def close_shown(seat: Seat) -> None:
    await close(seat, seat.need_view())


async def zoom(seat: Seat) -> None:
    cockpit = seat.cockpit
    if cockpit.panes and cockpit.root:
        await cockpit.panes.zoom(seat.pane or cockpit.root)
    else:
        seat.tell("There are no panes to zoom.")


async def interrupt(seat: Seat, view: SessionView) -> None:
    if not await (await seat.cockpit.client()).interrupt(view.id):
        seat.tell(f"{view.name} was not at work.")


async def resume(seat: Seat, view: SessionView) -> None:
    if not await (await seat.cockpit.client()).resume(view.id):
        seat.tell(f"{view.name} has nothing to resume.")


async def dispose(seat: Seat, view: SessionView) -> None:
    below = len(list(seat.cockpit.projection.walk(view))) - 1 if seat.cockpit.projection else 0
    others = f", with {count(below, 'agent')} below it" if below else ""
    about = words(f"It ends for good{others}. Transcripts stay.")
    if await seat.ask(
        Menu(f"Dispose of {view.name}?", about, [Choice("Dispose", True), Choice("Keep it", False)])
    ):
        await (await seat.cockpit.client()).dispose(view.id)


async def send(seat: Seat, view: SessionView, text: str = "") -> None:
    if text := text or await seat.ask(Field(f"Message {view.name}")) or "":
        cockpit = seat.cockpit
        await (await cockpit.client()).send(view.id, text, options=cockpit.options_for(view.id))
        seat.tell(f"Sent to {view.name}.")


async def spawn(seat: Seat, argument: str) -> None:
    agent = None
    if argument.startswith("--agent "):
        _, agent, argument = (*argument.split(maxsplit=2), "")[:3]
    name, task = (*argument.split(maxsplit=1), "", "")[:2]
    if not task:
        raise InvalidRequest("Give the child a name and a task: /spawn NAME TASK")
    cockpit, parent = seat.cockpit, await seat.session(ready=True)
    child = ChildRequest(name=name, task=task, agent=agent)
    await (await cockpit.client()).spawn(parent, child, options=cockpit.options_for(parent))


VERBS = ("focus", "close", "send", "interrupt", "dispose", "open", "resume")


def complete(seat: Seat, before: Sequence[str]) -> list[str]:
    if not before:
        return [*VERBS, *names(seat)]
    return names(seat, before[1:]) if before[0] in VERBS else []


async def act(seat: Seat, argument: str) -> None:
    verb, name, text = (*argument.split(maxsplit=2), "", "")[:3]
    if verb not in VERBS and not name:
        verb, name = "focus", verb
    if verb not in VERBS or not name:
        raise InvalidRequest(f"Write it as: /subagents [{'|'.join(VERBS)}] NAME")
    view = named(seat, name)
    if verb == "send":
        await send(seat, view, text)
    else:
        deeds = {"focus": focus, "close": close, "interrupt": interrupt, "dispose": dispose}
        await (deeds | {"open": open_here, "resume": resume})[verb](seat, view)

"""Files: a child's unmerged changes, and undoing what the last prompt did."""

from rich.text import Text

from ....protocol.errors import InvalidRequest
from ....sdk import AxlError, SessionView
from ...wording.display import count
from ..dialogs import Choice, Menu, Pager
from ..drawing.code import diff_rows
from ..drawing.look import Look
from ..drawing.rows import prose
from ..seat import Seat
from .subagents import named


def _child(seat: Seat, name: str, command: str) -> SessionView:
    view = named(seat, name) if name else seat.need_view()
    if not view.state.spec.parent:
        raise InvalidRequest(
            f"Name a child that has a worktree: /{command} NAME. /undo lists the tree's changes."
        )
    return view


async def diff(seat: Seat, name: str) -> None:
    await show_diff(seat, _child(seat, name, "diff"))


async def show_diff(seat: Seat, view: SessionView) -> None:
    with seat.busy("Comparing"):
        found = await (await seat.cockpit.client()).diff(view.id)

    def body(look: Look, width: int) -> list[Text]:
        return [
            *prose(found.diffstat, width, look.dim),
            Text(),
            *diff_rows(found.patch, look, width, names=True)[0],
        ]

    if found.patch.strip():
        seat.open(Pager(f"Unmerged changes of {view.name}", body))
    else:
        seat.tell(f"{view.name} has no unmerged changes.")


async def merge(seat: Seat, name: str) -> None:
    view = _child(seat, name, "merge")
    with seat.busy("Merging"):
        merged = await (await seat.cockpit.client()).merge(view.id)
    if merged.conflicts:
        files = ", ".join(merged.conflicts[:10])
        raise AxlError(
            f"Nothing was merged: conflicts in {files}. Send {view.name} a message to resolve them."
        )
    seat.tell(f"Merged {count(len(merged.files), 'file')} from {view.name}.")


async def undo(seat: Seat, _: str) -> None:
    await _revert(seat, redo=False)


async def redo(seat: Seat, _: str) -> None:
    await _revert(seat, redo=True)


async def _revert(seat: Seat, *, redo: bool) -> None:
    client, root, verb = (
        await seat.cockpit.client(),
        seat.need_view().state.spec.root,
        "Redo" if redo else "Undo",
    )
    with seat.busy("Listing the changes"):
        preview = await client.undo(root, redo=redo)
    if not preview.files:
        seat.tell(f"Nothing to {verb.lower()}. {_left_alone(preview.kept)}".strip())
        return

    def body(look: Look, width: int) -> list[Text]:
        kept = prose(_left_alone(preview.kept), width, look.warn) if preview.kept else []
        return prose("\n".join(preview.files), width) + kept

    title = f"{verb} the last prompt's changes to {count(len(preview.files), 'file')}?"
    if await seat.ask(Menu(title, body, [Choice(verb, True), Choice("Leave them", False)])):
        with seat.busy("Writing the files"):
            done = await client.undo(root, apply=True, redo=redo)
        way_back = "/undo reverts them again." if redo else "/redo puts the changes back."
        seat.tell(f"Restored {count(len(done.files), 'file')}. {way_back} {_left_alone(done.kept)}".strip())


def _left_alone(paths: tuple[str, ...]) -> str:
    return f"Left alone, since someone else changed them too: {', '.join(paths)}" if paths else ""

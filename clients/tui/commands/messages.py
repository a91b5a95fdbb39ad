"""Writing to the session that is shown."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import anyio
from textual.app import SuspendNotSupported

from ....protocol import content
from ....protocol.errors import NeedsLogin
from ....sdk import AxlError
from .. import desktop
from ..dialogs import Picker
from ..seat import Seat
from . import models


async def deliver(seat: Seat, text: str, interrupt: bool = False) -> None:
    """A message that is not accepted goes back to the prompt."""
    cockpit, shown, accepted = seat.cockpit, seat.view, False

    async def send() -> None:
        # The root is looked up only now, since a `/clear` may have been ahead of this message.
        session = shown.id if shown and shown.state.spec.parent else await cockpit.need_root(ready=True)
        client = await cockpit.client()
        options, attached = cockpit.options_for(session), tuple(seat.attached)
        await client.send(session, text, interrupt=interrupt, options=options, attachments=attached)
        del seat.attached[: len(attached)]

    seat.outbox.append(text)
    seat.touch()
    try:
        async with cockpit.in_order:
            try:
                await send()
            except NeedsLogin as error:
                seat.tell(str(error), "warning")
                if not await models.set_up(seat):
                    return
                await send()
            accepted = True
    finally:
        # On the way out the prompt may be gone already, and the outbox is saved as the draft.
        if accepted or not cockpit.parting:
            seat.outbox.remove(text)
            if not accepted:
                give_back(seat, text)


def give_back(seat: Seat, text: str) -> None:
    if seat.app.is_running and seat.prompt.is_attached:
        seat.prompt.put("\n".join(filter(None, (text, seat.prompt.message))))


def queued(seat: Seat) -> list[content.Message]:
    return (
        [each for each in seat.view.state.messages.values() if each.sender == "person"] if seat.view else []
    )


async def _take_back(seat: Seat) -> str:
    if not (waiting := queued(seat)):
        raise AxlError("No message is queued.")
    await (await seat.cockpit.client()).withdraw(seat.need_view().id, waiting[-1].id)
    seat.attached += [each for each in waiting[-1].attachments if each not in seat.attached]
    return waiting[-1].text


async def withdraw(seat: Seat, _: str) -> None:
    give_back(seat, await _take_back(seat))


async def hurry(seat: Seat) -> None:
    """Have what is queued read now."""
    await deliver(seat, await _take_back(seat), interrupt=True)


async def shell(seat: Seat, command: str) -> None:
    with seat.busy(f"! {command}"):
        await (await seat.cockpit.client()).shell(await seat.session(), command)


async def plan(seat: Seat, task: str) -> None:
    cockpit = seat.cockpit
    cockpit.plan = bool(task) or not cockpit.plan
    cockpit.touch()
    if cockpit.projection and not cockpit.projection.settled:
        seat.tell(
            "The tree is at work in its present mode. The change applies to your next prompt.", "warning"
        )
    elif cockpit.plan and not task:
        seat.tell("Plan mode: the tree only reads until you accept its plan.")
    if task:
        await deliver(seat, task)


async def compact(seat: Seat, _: str) -> None:
    view = seat.need_view()
    with seat.busy("Summarising the older context"):
        await (await seat.cockpit.client()).compact(view.id)
    if view.state.live:
        seat.tell("The context will be summarised before the next step.")


async def reuse(seat: Seat, picker: Picker) -> None:
    await picker.closed.wait()
    if picker.answer:
        seat.prompt.put(picker.answer)


async def copy(seat: Seat, _: str) -> None:
    answers = (each.text for each in reversed(seat.need_view().entries) if isinstance(each, content.Text))
    if not (text := next(answers, "")):
        raise AxlError("There is no answer to copy yet.")
    seat.copy(text)


async def edit(seat: Seat, _: str) -> None:
    panes, env = seat.cockpit.panes, seat.cockpit.launch.env
    run = partial(panes.run_program, seat.pane) if panes and seat.pane else partial(_run_here, seat)
    if not seat.editing:
        seat.editing = True
        try:
            seat.prompt.put(await desktop.edit(seat.prompt.message, env, run))
        finally:
            seat.editing = False
            seat.app.refresh()


async def _run_here(seat: Seat, command: Sequence[str], env: Mapping[str, str]) -> int:
    try:
        # Textual restores the screen only when its block ends without an exception.
        with seat.app.batch_update(), seat.app.suspend(), suppress(OSError):
            return (
                await anyio.run_process(command, env=env, stdout=None, stderr=None, check=False)
            ).returncode
    except SuspendNotSupported as error:
        raise AxlError("This terminal cannot be lent to an editor.") from error
    return 127

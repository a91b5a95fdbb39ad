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
from ..viewer import Viewer
from . import models


async def deliver(viewer: Viewer, text: str, interrupt: bool = False) -> None:
    """A message that is not accepted goes back to the prompt."""
    tui, shown, accepted = viewer.tui, viewer.view, False

    async def send() -> None:
        # The root is looked up only now, since a `/clear` may have been ahead of this message.
        session = shown.id if shown and shown.state.spec.parent else await tui.need_root(ready=True)
        client = await tui.client()
        options, attached = tui.options_for(session), tuple(viewer.attached)
        await client.send(session, text, interrupt=interrupt, options=options, attachments=attached)
        del viewer.attached[: len(attached)]

    viewer.outbox.append(text)
    viewer.touch()
    try:
        async with tui.in_order:
            try:
                await send()
            except NeedsLogin as error:
                viewer.tell(str(error), "warning")
                if not await models.set_up(viewer):
                    return
                await send()
            accepted = True
    finally:
        # On the way out the prompt may be gone already, and the outbox is saved as the draft.
        if accepted or not tui.parting:
            viewer.outbox.remove(text)
            if not accepted:
                give_back(viewer, text)


def give_back(viewer: Viewer, text: str) -> None:
    if viewer.app.is_running and viewer.prompt.is_attached:
        viewer.prompt.put("\n".join(filter(None, (text, viewer.prompt.message))))


def queued(viewer: Viewer) -> list[content.Message]:
    return (
        [each for each in viewer.view.state.messages.values() if each.sender == "person"]
        if viewer.view
        else []
    )


async def _take_back(viewer: Viewer) -> str:
    if not (waiting := queued(viewer)):
        raise AxlError("No message is queued.")
    await (await viewer.tui.client()).withdraw(viewer.need_view().id, waiting[-1].id)
    viewer.attached += [each for each in waiting[-1].attachments if each not in viewer.attached]
    return waiting[-1].text


async def withdraw(viewer: Viewer, _: str) -> None:
    give_back(viewer, await _take_back(viewer))


async def hurry(viewer: Viewer) -> None:
    """Have what is queued read now."""
    await deliver(viewer, await _take_back(viewer), interrupt=True)


async def shell(viewer: Viewer, command: str) -> None:
    with viewer.busy(f"! {command}"):
        await (await viewer.tui.client()).shell(await viewer.session(), command)


async def plan(viewer: Viewer, task: str) -> None:
    tui = viewer.tui
    tui.plan = bool(task) or not tui.plan
    tui.touch()
    if tui.projection and not tui.projection.settled:
        viewer.tell(
            "The tree is at work in its present mode. The change applies to your next prompt.", "warning"
        )
    elif tui.plan and not task:
        viewer.tell("Plan mode: the tree only reads until you accept its plan.")
    if task:
        await deliver(viewer, task)


async def compact(viewer: Viewer, _: str) -> None:
    view = viewer.need_view()
    with viewer.busy("Summarising the older context"):
        await (await viewer.tui.client()).compact(view.id)
    if view.state.live:
        viewer.tell("The context will be summarised before the next step.")


async def reuse(viewer: Viewer, picker: Picker) -> None:
    await picker.closed.wait()
    if picker.answer:
        viewer.prompt.put(picker.answer)


async def copy(viewer: Viewer, _: str) -> None:
    answers = (each.text for each in reversed(viewer.need_view().entries) if isinstance(each, content.Text))
    if not (text := next(answers, "")):
        raise AxlError("There is no answer to copy yet.")
    viewer.copy(text)


async def edit(viewer: Viewer, _: str) -> None:
    panes, env = viewer.tui.panes, viewer.tui.launch.env
    run = partial(panes.run_program, viewer.pane) if panes and viewer.pane else partial(_run_here, viewer)
    if not viewer.editing:
        viewer.editing = True
        try:
            viewer.prompt.put(await desktop.edit(viewer.prompt.message, env, run))
        finally:
            viewer.editing = False
            viewer.app.refresh()


async def _run_here(viewer: Viewer, command: Sequence[str], env: Mapping[str, str]) -> int:
    try:
        # Textual restores the screen only when its block ends without an exception.
        with viewer.app.batch_update(), viewer.app.suspend(), suppress(OSError):
            return (
                await anyio.run_process(command, env=env, stdout=None, stderr=None, check=False)
            ).returncode
    except SuspendNotSupported as error:
        raise AxlError("This terminal cannot be lent to an editor.") from error
    return 127

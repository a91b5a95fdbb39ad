"""Commands for proven work: a goal, and attempts."""

from ....protocol.attempts import attempts_at
from ....protocol.errors import Conflict, InvalidRequest
from ....sdk.text import one_line
from ..typed_input import attempts_in
from .port import Frontend
from .registry import command


@command("/check [COMMAND]", "It is not done until this command passes", "set_check")
async def check(ui: Frontend, typed: str) -> None:
    if not typed:
        current = ui.view.state.spec.check if ui.view else ui.options.check
        ui.tell(
            f"The check is `{one_line(current, 200)}`. /check off removes it."
            if current
            else "There is no check. Name one, as in /check pytest -q"
        )
        return
    wanted = "" if typed.lower() == "off" else typed
    await (await ui.client()).set_check(await ui.session(ready=True), wanted)
    ui.tell(
        f"From now on it is not done until `{one_line(wanted, 200)}` passes. /check off removes that."
        if wanted
        else "The check is removed."
    )


@command("/attempts N TASK", "Try a task several times, and merge the best", "send")
async def attempts(ui: Frontend, typed: str) -> None:
    if len(words := typed.split(maxsplit=1)) < 2:
        raise InvalidRequest("Give a number or a list of models, then the task: /attempts 3 Fix the refunds")
    if ui.view and (ui.view.state.live or ui.view.state.spec.parent):
        raise Conflict(
            "Attempts begin at a root that is at rest. Wait for it, or ask the agent for attempts."
        )
    orders, session = attempts_at(attempts_in(words[0])), await ui.session(ready=True)
    await (await ui.client()).send(session, words[1], options=ui.options_for(session), orders=orders)

"""Commands on how the session that is shown works: its mode, its model and its context."""

from typing import get_args

from ....protocol.errors import InvalidRequest
from ....protocol.reports import ModelOffer
from ....protocol.spec import Effort
from ..wording.context import context_rows, context_sentences
from ..wording.display import model_label, tokens
from .port import Choice, FigureTables, Frontend, Paragraph
from .registry import command


@command("/plan [TASK]", "Only read, until you accept a plan", "send", rank=2)
async def plan(ui: Frontend, task: str) -> None:
    ui.set_plan(bool(task) or not ui.plan)
    if ui.projection and not ui.projection.settled:
        ui.tell("The tree is at work in its present mode. The change applies to your next prompt.", "warning")
    elif ui.plan and not task:
        ui.tell("Plan mode: the tree only reads until you accept its plan.")
    if task:
        await ui.deliver(task)


@command("/context", "What fills the window, and what was cached", "context", for_session=True)
async def context(ui: Frontend, _: str) -> None:
    view = ui.need_view()
    found = await (await ui.client()).context(view.id)
    remarks = map(Paragraph, context_sentences(found))
    ui.show(f"The context of {view.name}", FigureTables([context_rows(found)]), *remarks)


@command("/compact [TEXT]", "Summarise the older context, as TEXT asks", "compact", for_session=True)
async def compact(ui: Frontend, focus: str) -> None:
    view = ui.need_view()
    with ui.busy("Summarising the older context"):
        await (await ui.client()).compact(view.id, focus)
    ui.tell("The context will be summarised before the next step." if view.state.live else "Summarised.")


@command("/model [NAME]", "Change this agent's model", "set_model", "models", for_session=True, rank=3)
async def model(ui: Frontend, typed: str) -> None:
    if not (name := typed or await _pick_model(ui)):
        return
    with ui.busy("Changing the model"):
        if not ui.view:
            name = (await (await ui.client()).models(name)).current or name
        ui.tell(f"The model is now {model_label(await use_model(ui, name))}.")


@command("/effort [LEVEL]", "Change how hard this agent thinks", "set_effort")
async def effort(ui: Frontend, typed: str) -> None:
    levels: dict[str, Effort | None] = {"default": None, **{level: level for level in get_args(Effort)}}
    choice = ui.view.state.spec.model if ui.view else None
    current = (choice.reasoning_effort if choice else ui.options.effort) or "default"
    options = [Choice(level, level, "current" if level == current else "") for level in levels]
    if not (level := typed.lower() or await ui.pick("Effort", options, few=True)):
        return
    if level not in levels:
        raise InvalidRequest(f"There is no effort {level[:40]!r}. Choose one of {', '.join(levels)}.")
    await (await ui.client()).set_effort(await ui.session(ready=True), levels[level])
    ui.tell(f"The effort is now {levels[level] or 'the default'}.")


async def use_model(ui: Frontend, name: str) -> str:
    """Give the model to the session that is shown and, unless that is a child, to new ones.

    Returns its full name.
    """
    if view := ui.view:
        name = (await (await ui.client()).set_model(view.id, name)).model or name
    if not (view and view.state.spec.parent):
        ui.prefer(name)
    return name


async def _pick_model(ui: Frontend) -> str | None:
    with ui.busy("Listing models"):
        offers = await (await ui.client()).models()
    spec = ui.view.state.spec if ui.view else None
    current = spec.model.name if spec and spec.model else ui.options.model or offers.current
    ordered = sorted(offers.models, key=lambda each: (each.name != current, not each.ready))
    options = [Choice(each.name, each.name, _facts(each, current)) for each in ordered]
    return await ui.pick("Model", options, free="Another model's name")


def _facts(offer: ModelOffer, current: str | None) -> str:
    prices = (offer.input_usd_per_million, offer.output_usd_per_million)
    facts = (
        "current" if offer.name == current else "" if offer.ready else "needs /login",
        tokens(offer.context_tokens) if offer.context_tokens else "",
        "" if None in prices else "${:g} in, ${:g} out per 1M".format(*prices),
    )
    return " · ".join(filter(None, facts))

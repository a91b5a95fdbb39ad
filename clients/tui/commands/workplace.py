"""The set-up around a session: trust, health, the theme, and every tree's inbox."""

import anyio.to_thread
from rich.text import Text

from ....protocol.errors import InvalidRequest
from ..cards import approval_menu
from ..dialogs import Choice, Menu, Pager, Picker, words
from ..drawing.look import Look, look_for
from ..drawing.rows import hang, prose, row, safe
from ..overview import Overview
from ..viewer import Viewer
from . import subagents

THEMES = ("dark", "light")


async def tree(viewer: Viewer, argument: str) -> None:
    if argument:
        await subagents.act(viewer, argument)
    else:
        viewer.open(Overview(viewer))


async def timeline(viewer: Viewer, _: str) -> None:
    viewer.open(Overview(viewer, timeline=True))


async def trust(viewer: Viewer, _: str) -> None:
    client = await viewer.tui.client()
    report = await client.trust_status()
    if not report.keys:
        viewer.tell(f"{report.project} has no setting that needs trust.")
        return
    about = f"In {report.project}, these need trust: {', '.join(report.keys)}.\n"
    about += "They can send your key elsewhere, widen access or start programs."
    verb = "Stop trusting" if report.trusted else "Trust"
    if await viewer.ask(
        Menu(f"{verb} this project?", words(about), [Choice("No", False), Choice(verb, True)])
    ):
        done = await client.trust(revoke=report.trusted)
        viewer.tell(f"The project is {'not ' * (not done.trusted)}trusted. It holds from the next prompt.")


async def doctor(viewer: Viewer, _: str) -> None:
    with viewer.busy("Checking"):
        health = await (await viewer.tui.client()).doctor()

    def body(look: Look, width: int) -> list[Text]:
        marks = {"ok": ("✓ ", look.good), "warning": ("▲ ", look.warn), "failed": ("✗ ", look.bad)}
        column = max((len(check.name) for check in health.checks), default=0) + 2
        labels = [
            row(marks[check.status], (safe(check.name).ljust(column), look.bold)) for check in health.checks
        ]
        return [
            each
            for label, check in zip(labels, health.checks, strict=True)
            for each in hang(label, prose(check.detail, width - column - 2))
        ]

    viewer.open(Pager("Health", body))


async def approvals(viewer: Viewer, _: str) -> None:
    waiting = {each.id: each for each in await (await viewer.tui.client()).approvals()}
    if not waiting:
        viewer.tell("Nobody is waiting for you, in any tree.")
        return
    choices = [Choice(f"{each.name}: {each.tool}", each.id, each.detail) for each in waiting.values()]
    chosen = await viewer.ask(Picker("Waiting for you, in every tree", choices))
    if chosen and (deed := await viewer.ask(approval_menu(waiting[chosen]))):
        await deed(viewer)


async def theme(viewer: Viewer, name: str) -> None:
    tui = viewer.tui
    if tui.launch.env.get("NO_COLOR"):
        raise InvalidRequest("NO_COLOR is set, so no theme applies.")
    name = name or ("light" if tui.look == look_for("dark", tui.launch.env) else "dark")
    if name not in THEMES:
        raise InvalidRequest(f"There is no theme {name!r}. Choose dark or light.")
    tui.look = look_for(name, tui.launch.env)
    tui.touch()
    await anyio.to_thread.run_sync(tui.store.keep_theme, name)
    if tui.launch.env.get("AXL_THEME", name) not in (name, ""):
        viewer.tell(f"The {name} theme is saved, but AXL_THEME overrides it at the next start.", "warning")
    else:
        viewer.tell(f"The {name} theme is saved.")

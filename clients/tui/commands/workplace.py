"""The set-up around a session: trust, health, the theme, and every tree's inbox."""

import anyio.to_thread
from rich.text import Text

from ....protocol.errors import InvalidRequest
from ..cards import approval_menu
from ..dialogs import Choice, Menu, Pager, Picker, words
from ..drawing.look import Look, look_for
from ..drawing.rows import hang, prose, row, safe
from ..overview import Overview
from ..seat import Seat
from . import subagents

THEMES = ("dark", "light")


async def tree(seat: Seat, argument: str) -> None:
    if argument:
        await subagents.act(seat, argument)
    else:
        seat.open(Overview(seat))


async def timeline(seat: Seat, _: str) -> None:
    seat.open(Overview(seat, timeline=True))


async def trust(seat: Seat, _: str) -> None:
    client = await seat.cockpit.client()
    report = await client.trust(None)
    if not report.keys:
        seat.tell(f"{report.project} has no setting that needs trust.")
        return
    about = f"{report.project}/.axl/config.toml sets: {', '.join(report.keys)}.\n"
    about += "Such settings can send your key elsewhere, widen access or start programs."
    verb = "Stop trusting" if report.trusted else "Trust"
    if await seat.ask(Menu(f"{verb} this project?", words(about), [Choice("No", False), Choice(verb, True)])):
        done = await client.trust(not report.trusted)
        seat.tell(
            f"The project is {'trusted' if done.trusted else 'not trusted'}. That applies to new sessions."
        )


async def doctor(seat: Seat, _: str) -> None:
    with seat.busy("Checking"):
        health = await (await seat.cockpit.client()).doctor()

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

    seat.open(Pager("Health", body))


async def approvals(seat: Seat, _: str) -> None:
    waiting = {each.id: each for each in await (await seat.cockpit.client()).approvals()}
    if not waiting:
        seat.tell("Nobody is waiting for you, in any tree.")
        return
    choices = [Choice(f"{each.name}: {each.tool}", each.id, each.detail) for each in waiting.values()]
    chosen = await seat.ask(Picker("Waiting for you, in every tree", choices))
    if chosen and (deed := await seat.ask(approval_menu(waiting[chosen]))):
        await deed(seat)


async def theme(seat: Seat, name: str) -> None:
    cockpit = seat.cockpit
    if cockpit.launch.env.get("NO_COLOR"):
        raise InvalidRequest("NO_COLOR is set, so no theme applies.")
    name = name or ("light" if cockpit.look == look_for("dark", cockpit.launch.env) else "dark")
    if name not in THEMES:
        raise InvalidRequest(f"There is no theme {name!r}. Choose dark or light.")
    cockpit.look = look_for(name, cockpit.launch.env)
    cockpit.touch()
    await anyio.to_thread.run_sync(cockpit.store.keep_theme, name)
    if cockpit.launch.env.get("AXL_THEME", name) not in (name, ""):
        seat.tell(f"The {name} theme is saved, but AXL_THEME overrides it at the next start.", "warning")
    else:
        seat.tell(f"The {name} theme is saved.")

"""All that a page can ask for: the shared slash commands, its own, and what its buttons do.

Each goes through the page's own connection, so the daemon judges it. The gateway holds back no capability
of its own accord: a login's scope alone narrows them.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import anyio.to_thread

from ...protocol.errors import InvalidRequest, NeedsLogin, Unsupported
from ...protocol.slash import called, full_name
from ..attachments import as_typed
from ..shared.commands import library, storage, subagents
from ..shared.commands.port import (
    Choice,
    CommandButton,
    FormField,
    Frontend,
    Item,
    ItemList,
    Paragraph,
    warnings,
)
from ..shared.commands.registry import SlashCommand, command, with_shared
from ..shared.wording.display import model_label
from . import review
from .drawing.dialog_parts import filter_box
from .elements import h
from .frontend import AwaitingAnswer, PageFrontend
from .logins import LINK_MINUTES, ONLY_WATCHES, Links

_OFFERS = 8


# Commands that only the page has. One with no summary is in no menu.


@command("/help", "", aliases=("menu",))
async def menu(ui: PageFrontend, _: str) -> None:
    values = json.dumps({"session": ui["session"]})
    rows = (
        h("button", h("span", each.summary), h("kbd", f"/{each.name}"), data_act=each.name, data_with=values)
        for each in _offered(ui)
        if ui["session"] or not each.for_session
    )
    title = f"Commands for {ui.view.name}" if ui.view else "Commands"
    ui.dialog(title, filter_box("Find a command"), h("ul.choices", (h("li", each) for each in rows)))


@command("/quit", "", aliases=("exit", "detach"))
async def leave(ui: PageFrontend, _: str) -> None:
    raise Unsupported(
        "A page cannot stop the daemon. Close it, and the work goes on; /interrupt stops a tree."
    )


@command("/create [TASK]", "New session in another folder or model", "create", "send", "models")
async def create(ui: PageFrontend, task: str) -> None:
    offers = await ui.connection.models()
    plans = (Choice("Do the work", "no"), Choice("Only read, and answer with a plan", "yes"))
    models = [each.name for each in offers.models if each.ready]
    modes = (Choice("As configured", ""), Choice("May delegate", "yes"), Choice("Works alone", "no"))
    if given := await ui.form(
        "New session",
        "Start",
        FormField("text", "Task", task, kind="lines", required=True),
        FormField("cwd", "Folder", ui.folder, suggestions=ui.folders),
        FormField("model", "Model", hint=model_label(ui.options.model or offers.current), suggestions=models),
        FormField("plan", "Mode", "yes" if ui.plan else "no", options=plans),
        FormField("delegate", "Subagents", options=modes),
    ):
        ui.values.update(given, session="")
        await ui.deliver(given["text"])


@command("/shell [COMMAND]", "Run a command for the model to see", "shell")
async def shell(ui: PageFrontend, typed: str) -> None:
    box = FormField("command", "Command. The model sees its output.", required=True)
    if given := {"command": typed} if typed else await ui.form("Run a command", "Run", box):
        await ui.connection.shell(await ui.session(), given["command"])


@command("/library", "Agents, skills and your commands", "library")
async def show_library(ui: PageFrontend, _: str) -> None:
    found = await library.look_up(ui)
    own = ItemList(
        [Item(f"/{each.name} {each.hint}", each.source, each.description) for each in found.commands]
    )
    ui.show(
        "Library",
        *warnings(found.warnings),
        *(Paragraph("Agents", "heading"), library.agent_list(found)),
        *(Paragraph("Skills", "heading"), library.skill_list(found)),
        *(Paragraph("Commands", "heading"), own),
    )


@command("/share", "Link another browser", "send")
async def share(ui: PageFrontend, _: str) -> None:
    if ui.token.scope == "read":
        raise Unsupported(ONLY_WATCHES)
    scopes = (Choice("Only watch", "read"), Choice("Watch and steer", "control"))
    about = Paragraph("It sees every session. That browser may:")
    chosen = await ui.pick("Link another browser", scopes, about, few=True)
    scope = "control" if chosen == "control" else "read"
    local = urlsplit(ui.origin).scheme == "http"
    origin = next(iter(ui.gateway.public), ui.origin) if local else ui.origin
    link = await anyio.to_thread.run_sync(Links(ui.gateway.home).create, origin, scope)
    lasting = h("span", f"It works once, within {LINK_MINUTES} minutes")
    bar = h("div.bar", lasting, h("button", "Copy", data_copy=True))
    ui.dialog("Your link", h("div.code", bar, h("pre", h("code.verbatim", link))))


@command("/sign-out", "Sign this browser out")
async def sign_out(ui: PageFrontend, _: str) -> None:
    about = Paragraph("Signing in again takes a new link from `axl web --link`.")
    if await ui.confirm("Sign out?", about, yes="Sign out", no="Stay"):
        await anyio.to_thread.run_sync(ui.gateway.tokens.revoke, ui.token.id)


def _verb(shared: SlashCommand[Frontend], verb: str, synopsis: str, summary: str) -> SlashCommand[Frontend]:
    """One verb of a shared command under the name of its capability, so that the menu lists it."""
    capability = synopsis.split()[0].removeprefix("/").replace("-", "_")
    declare = command(synopsis, summary, capability, for_session=shared.for_session)
    return declare(lambda ui, argument: shared(ui, f"{verb} {argument}"))


interrupt = _verb(subagents.subagents, "interrupt", "/interrupt [NAME]", "Interrupt this agent and all below")
dispose = _verb(subagents.subagents, "dispose", "/dispose [NAME]", "End this agent for good")
add_skills = _verb(library.skills, "add", "/add-skills [GIT_URL]", "Add a repository's skills")
update_skills = _verb(library.skills, "update", "/update-skills [SOURCE]", "Update added skills")
remove_skills = _verb(library.skills, "remove", "/remove-skills [SOURCE]", "Remove added skills")
migrate = _verb(storage.storage, "migrate", "/migrate [BACKEND]", "Move the storage to another backend")

COMMANDS: Sequence[SlashCommand[PageFrontend]] = with_shared(globals())


def _offered(ui: PageFrontend) -> list[SlashCommand[PageFrontend]]:
    return [each for each in COMMANDS if each.summary and each.allowed(ui.connection.capabilities)]


# What the composer and the buttons send. None of it can be typed as a command.


async def _submit(ui: PageFrontend, _: str) -> None:
    """Act on the composer's text: a command after `/`, a shell command after `!`, or a message."""
    text = ui["text"]
    typed, argument = called(text) or ("", "")
    built_in = [name for each in COMMANDS for name in each.names]
    if text.startswith("!") and text[1:].strip() and not ui["pasted"]:
        typed, argument = "shell", text[1:].strip()
    if typed.lower() in built_in:
        ui.values["argument"] = argument
        await perform(typed.lower(), ui)
        return
    if typed and "library" in ui.connection.capabilities:
        # It refuses a slip of a command's name, which would be paid for as a prompt.
        full_name(typed, [*await _custom(ui), *built_in])
    await perform("send", ui)


async def _custom(ui: PageFrontend) -> list[str]:
    return [each.name for each in (await library.look_up(ui)).commands]


async def _complete(ui: PageFrontend, _: str) -> None:
    names = dict.fromkeys((*(each.name for each in _offered(ui)), *await _custom(ui)))
    ui.reply.offers = tuple(name for name in names if name.startswith(ui["query"]))[:_OFFERS]


async def _files(ui: PageFrontend, _: str) -> None:
    paths = await ui.connection.files(ui["session"], ui["query"])
    ui.reply.offers = tuple(map(as_typed, paths[:_OFFERS]))


async def _withdraw(ui: PageFrontend, _: str) -> None:
    message = ui.view.state.messages.get(ui["message"]) if ui.view else None
    await ui.connection.withdraw(ui["session"], ui["message"])
    if message:
        ui.reply.draft = message.text
        ui.keep_attachments(ui["session"], ui["session"], message)


async def _respond(ui: PageFrontend, _: str) -> None:
    if ui.action == "approve":
        await ui.connection.approve(ui["approval"], for_tree=bool(ui["for_tree"]), always=bool(ui["always"]))
    elif ui.action == "deny":
        await ui.connection.deny(ui["approval"], ui["reason"])
    else:
        await ui.connection.answer(ui["approval"], ui["text"])


ACTIONS: Sequence[SlashCommand[PageFrontend]] = (
    *COMMANDS,
    review.comment,
    review.revert,
    command("submit", "")(_submit),
    command("complete", "", "library")(_complete),
    command("files", "", "files")(_files),
    command("send", "", "send")(lambda ui, _: ui.deliver(ui["text"])),
    command("withdraw", "", "withdraw")(_withdraw),
    *(command(name, "", name)(_respond) for name in ("approve", "deny", "answer")),
)


async def perform(name: str, ui: PageFrontend) -> None:
    """Run the action, up to its end or to a question that has no answer yet. `ui.reply` holds the outcome."""
    action = next((each for each in ACTIONS if name in each.names), None)
    if action is None:
        raise InvalidRequest(f"There is no action {name!r}. Reload the page.")
    if not action.allowed(ui.connection.capabilities):
        link = "axl web --link" if ui.token.scope == "read" else "axl web --link --admin"
        raise Unsupported(
            f"This login was not granted `{action.uses[0]}`. `{link}` prints a link that may do more."
        )
    if action.for_session and not ui.view:
        raise InvalidRequest("That needs a session. Open one, or start one with a message or /create.")
    ui.action = action.name
    try:
        with suppress(AwaitingAnswer):
            await action(ui, ui["argument"].strip())
    except NeedsLogin as error:
        if "login" not in ui.connection.capabilities:
            how = "For /login, this browser needs a link from `axl web --link --admin`."
            raise NeedsLogin(f"{error} {how}") from error
        ui.show("Set up a model", Paragraph(str(error)), CommandButton("Choose a provider", "login"))
        ui.reply.unsent = True

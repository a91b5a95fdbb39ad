"""Every action, with the capabilities that it uses. A new one is one more row.

The gateway holds back no capability of its own accord: a login's scope alone narrows them.
"""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

from ....protocol.errors import InvalidRequest, Unsupported
from ....protocol.slash import called, full_name
from ..elements import h
from . import changes, history, inbox, library, moving, setup, steering, storage
from .call import Call, Reply, dialog


@dataclass(frozen=True)
class Action:
    name: str
    summary: str
    """Empty: it belongs to a button, and is in no menu."""
    run: Callable[[Call], Awaitable[Reply]]
    uses: tuple[str, ...] = ()
    for_session: bool = False


async def _menu(call: Call) -> Reply:
    rows = (
        h(
            "li",
            h(
                "button",
                h("span", each.summary),
                h("kbd", f"/{each.name}"),
                data_act=each.name,
                data_with=json.dumps({"session": call["session"]}),
            ),
        )
        for each in _commands(call)
        if call["session"] or not each.for_session
    )
    box = h(
        "input", type="search", data_filter=True, placeholder="Find a command", aria_label="Find a command"
    )
    return dialog(f"Commands for {call.name}" if call.view else "Commands", box, h("ul.choices", rows))


async def _submit(call: Call) -> Reply:
    """The composer's text: an action after `/`, a command after `!`, or a message."""
    text = call["text"]
    if text.startswith("!") and text[1:].strip():
        return await perform("shell", replace(call, values={**call.values, "argument": text[1:].strip()}))
    typed, argument = called(text) or ("", "")
    name = _ALIASES.get(typed.lower(), typed.lower())
    if name == "subagents" and (verb := argument.partition(" "))[0] in _FOR_A_CHILD:
        name, argument = verb[0], verb[2].strip()
    built_in = [each.name for each in ACTIONS if each.summary or each.name in _ALIASES.values()]
    if name in built_in:
        values = {"session": call["session"], "attachments": call["attachments"], "argument": argument}
        if argument and name in _FOR_A_CHILD:
            values["session"] = call.named(argument)
        return await perform(name, replace(call, values=values))
    if typed and "library" in call.client.capabilities:
        # It refuses a slip of a command's name, which would be paid for as a prompt.
        full_name(typed, [*await _custom(call), *built_in, *_ALIASES])
    return await perform("send", call)


async def _custom(call: Call) -> list[str]:
    found = await call.client.library(call["session"] or None, cwd=call.gateway.options.cwd)
    return [each.name for each in found.commands]


async def _complete(call: Call) -> Reply:
    names = (*(each.name for each in _commands(call)), *await _custom(call))
    return Reply(offers=tuple(dict.fromkeys(name for name in names if name.startswith(call["query"])))[:8])


_FOR_A_CHILD = frozenset({"interrupt", "resume", "dispose", "diff", "merge", "delete"})
# The terminal's names.
_ALIASES: Mapping[str, str] = MappingProxyType(
    {"help": "menu", "new": "clear", "tree": "subagents", "cost": "timeline"}
    | {"agents": "library", "skills": "library", "exit": "quit", "detach": "quit"}
)

ACTIONS: tuple[Action, ...] = (
    Action("plan", "Only read, until you accept a plan", steering.plan, ("send",)),
    Action("spawn", "Start a child", steering.spawn, ("spawn", "library"), True),
    Action("interrupt", "Interrupt it, and all below it", steering.interrupt, ("interrupt",), True),
    Action("resume", "Continue stopped work", steering.resume, ("resume",), True),
    Action("dispose", "End it for good", steering.dispose, ("dispose",), True),
    Action("model", "Change its model", steering.model, ("set_model", "models"), True),
    Action("compact", "Summarise its older context", steering.compact, ("compact",), True),
    Action("shell", "Run a command for it to see", steering.shell, ("shell",), True),
    Action("diff", "Review its unmerged changes", changes.diff, ("diff",), True),
    Action("merge", "Merge them into its parent's files", changes.merge, ("merge",), True),
    Action("undo", "Undo the last prompt's changes", changes.undo, ("undo",), True),
    Action("redo", "Put those changes back", changes.redo, ("undo",), True),
    Action("fork", "Fork it, from now or an earlier point", history.fork, ("fork",), True),
    Action("artifacts", "The tree's attachments and kept output", storage.artifacts, ("download",), True),
    Action("export", "Export it", storage.export, ("export", "upload", "download"), True),
    Action("delete", "Delete the whole tree", history.delete, ("delete",), True),
    Action("search", "Search all sessions", history.search, ("search",)),
    Action("usage", "Tokens and cost of all sessions", history.usage, ("usage",)),
    Action("subagents", "The tree", moving.tree, (), True),
    Action("timeline", "Who ran when", moving.timeline, (), True),
    Action("clear", "New session", moving.clear, ("create",)),
    Action("create", "New session in another folder or model", steering.create, ("create", "send", "models")),
    Action("sessions", "All sessions", history.sessions, ("sessions",)),
    Action("approvals", "What waits for you, in every tree", inbox.approvals, ("approvals",)),
    Action("library", "Agents, skills and your commands", library.library, ("library",)),
    Action("tools", "The tools on offer", library.tools, ("tools",)),
    Action("tool", "Call a tool, with no model", library.tool, ("call_tool",)),
    Action("add-skills", "Add a repository's skills", library.add_skills, ("add_skills",)),
    Action("update-skills", "Update those skills", library.update_skills, ("update_skills",)),
    Action("remove-skills", "Remove a repository's skills", library.remove_skills, ("remove_skills",)),
    Action("import", "Import a tree", storage.import_archive, ("import_archive", "upload")),
    Action("storage", "What is stored, and where", storage.storage, ("storage",)),
    Action("migrate", "Move the storage to another backend", storage.migrate, ("migrate",)),
    Action("gc", "Remove what no session uses", storage.gc, ("gc",)),
    Action("login", "Set up a provider", setup.login, ("login", "models")),
    Action("trust", "Trust the gateway's project", setup.trust, ("trust",)),
    Action("doctor", "Check the installation", setup.doctor, ("doctor",)),
    Action("share", "Link another browser", setup.share, ("send",)),
    Action("sign-out", "Sign this browser out", setup.sign_out),
    Action("menu", "", _menu),
    Action("quit", "", moving.leave),
    Action("submit", "", _submit),
    Action("complete", "", _complete, ("library",)),
    Action("send", "", steering.send, ("send",)),
    Action("files", "", steering.files, ("files",)),
    Action("withdraw", "", steering.withdraw, ("withdraw",)),
    Action("approve", "", inbox.approve, ("approve",)),
    Action("deny", "", inbox.deny, ("deny",)),
    Action("answer", "", inbox.answer, ("answer",)),
)

GESTURES: Mapping[str, str] = MappingProxyType(
    {
        "subscribe": "every view",
        "tree": "the Tree tab",
        "upload": "the composer's + button",
        "download": "an attachment",
    }
)
"""The capabilities that are offered without an action."""


def _commands(call: Call) -> list[Action]:
    return [each for each in ACTIONS if each.summary and call.client.capabilities.issuperset(each.uses)]


async def perform(name: str, call: Call) -> Reply:
    action = next((each for each in ACTIONS if each.name == name), None)
    if action is None:
        raise InvalidRequest(f"There is no action {name!r}. Reload the page.")
    if missing := [each for each in action.uses if each not in call.client.capabilities]:
        link = "axl web --link" if call.token.scope == "read" else "axl web --link --admin"
        raise Unsupported(
            f"This login was not granted `{missing[0]}`. `{link}` prints a link that may do more."
        )
    return await action.run(call)

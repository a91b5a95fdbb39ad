"""Every slash command, with the capabilities that it uses. A new command is one more row."""

import difflib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text

from ..dialogs import Pager
from ..drawing.look import Look
from ..drawing.rows import hang, prose, row, safe, spread
from ..keys import DEFAULTS
from ..tui import Tui
from ..viewer import Viewer
from . import changes, finding, history, library, messages, models, sessions, storage, subagents, workplace


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    summary: str
    run: Callable[[Viewer, str], Awaitable[None]]
    uses: tuple[str, ...] = ()
    """It is offered when at least one of these is granted."""
    complete: Callable[[Viewer, Sequence[str]], Iterable[str]] | None = None
    """The words that may follow those given."""
    aliases: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)

    @property
    def synopsis(self) -> str:
        return f"/{self.name} {self.usage}".strip()


async def show_help(viewer: Viewer, _: str) -> None:
    keys = viewer.tui.keys
    sections = {
        "Keys": [(keys.label(action), about, action) for action, (_, about) in DEFAULTS.items()],
        "In the prompt": [
            ("@", "Attach a file, completing its name", ""),
            ("!COMMAND", "Run it yourself; the model sees the output", ""),
            ("↑ ↓", "Take back a queued message; earlier prompts", ""),
            ("Ctrl+_", "Undo an edit", ""),
            ("Mouse", "Scroll; click to unfold; drag to copy", ""),
        ],
        "Commands": [(each.synopsis, each.summary, "") for each in offered(viewer.tui)],
    }

    if own := library.custom(viewer):
        sections["Your commands"] = [
            (safe(f"/{each.name} {each.hint}"), each.description, "") for each in own
        ]

    def body(look: Look, width: int) -> list[Text]:
        rows: list[Text] = []
        for title, lines in sections.items():
            column = min(max(len(name) for name, _, _ in lines) + 2, width // 3)
            names = row(("name in [keys]" if title == "Keys" and width >= 76 else "", look.dim))
            rows += [Text(), spread(row((title, look.bold)), names, min(width, 80))]
            for name, about, action in lines:
                label = row((name.ljust(column), look.accent))
                if len(name) >= column:
                    rows, label = [*rows, label], row(" " * column)
                first, *rest = hang(label, prose(about, width - column))
                rows += [spread(first, row((action if names else "", look.dim)), min(width, 80)), *rest]
        return rows[1:]

    viewer.open(Pager("Help", body))


COMMANDS: tuple[Command, ...] = (
    Command("help", "", "Keys and commands", show_help),
    Command(
        "subagents",
        "[VERB] [NAME]",
        "The tree, or act on one child",
        workplace.tree,
        ("subscribe", "send", "interrupt", "dispose", "resume"),
        subagents.complete,
        ("tree",),
    ),
    Command("plan", "[TASK]", "Only read, until you accept a plan", messages.plan, ("send",)),
    Command("model", "[NAME]", "Change this agent's model", models.model, ("models", "set_model")),
    Command("clear", "", "Start a new session", sessions.clear, ("create",), aliases=("new",)),
    Command(
        "resume",
        "[SESSION]",
        "Continue stopped work, or open a session",
        sessions.resume,
        ("resume", "sessions"),
    ),
    Command("sessions", "[SESSION]", "Open another session", sessions.pick, ("sessions", "tree")),
    Command("fork", "[EVENT]", "Branch off from an earlier point", history.fork, ("fork",)),
    Command("export", "[FILE]", "Save the tree: .html, .md or an .axl archive", history.export, ("export",)),
    Command("import", "FILE", "Open the tree in an archive", history.import_archive, ("import_archive",)),
    Command("search", "[TEXT]", "Find text in all sessions", finding.search, ("search",)),
    Command("usage", "", "Tokens and cost of all sessions", finding.usage, ("usage",)),
    Command("delete", "[SESSION]", "Delete this tree, or another, for good", finding.delete, ("delete",)),
    Command("compact", "", "Summarise the older context", messages.compact, ("compact",)),
    Command("undo", "", "Revert the files that the last prompt changed", changes.undo, ("undo",)),
    Command("redo", "", "Put those changes back", changes.redo, ("undo",)),
    Command(
        "diff", "[NAME]", "A worktree child's unmerged changes", changes.diff, ("diff",), subagents.names
    ),
    Command(
        "merge", "[NAME]", "Merge them into its parent's files", changes.merge, ("merge",), subagents.names
    ),
    Command(
        "spawn", "NAME TASK", "Start a child yourself", subagents.spawn, ("spawn",), library.complete_agent
    ),
    Command("timeline", "", "Who ran when, and what it cost", workplace.timeline, aliases=("cost",)),
    Command("approvals", "", "What waits for you, in every tree", workplace.approvals, ("approvals",)),
    Command("withdraw", "", "Take back the last queued message", messages.withdraw, ("withdraw",)),
    Command("attach", "[FILE]", "Add a file or image to your next message", storage.attach, ("upload",)),
    Command("artifacts", "[NAME]", "Save an attachment or a long output", storage.artifacts, ("download",)),
    Command("copy", "", "Copy the last answer", messages.copy),
    Command("agents", "", "The roles that a child can take", library.agents, ("library",)),
    Command(
        "skills",
        "[VERB]",
        "List skills, or add, update or remove them",
        library.skills,
        ("library", "add_skills", "update_skills", "remove_skills"),
        library.complete_verb,
    ),
    Command("tools", "", "The tools on offer", library.tools, ("tools",)),
    Command("tool", "NAME [JSON]", "Call one yourself, with no model", library.tool, ("call_tool",)),
    Command("login", "", "Set up a provider", models.login, ("login",)),
    Command("trust", "", "Trust this project's configuration", workplace.trust, ("trust",)),
    Command(
        "storage", "[VERB]", "Show, verify or migrate the storage", storage.storage, ("storage", "migrate")
    ),
    Command("gc", "", "Remove what belongs to no session", storage.gc, ("gc",)),
    Command("doctor", "", "Check the installation", workplace.doctor, ("doctor",)),
    Command(
        "theme",
        "[NAME]",
        "Dark or light",
        workplace.theme,
        (),
        lambda _, before: () if before else workplace.THEMES,
    ),
    Command("detach", "", "Leave; the tree goes on working", sessions.detach),
    Command("quit", "", "Stop the work and the daemon, and leave", sessions.quit_all, aliases=("exit",)),
)


def offered(tui: Tui) -> list[Command]:
    return [each for each in COMMANDS if not each.uses or any(map(tui.granted, each.uses))]


def built_in(name: str) -> bool:
    return any(name.lower() in each.names for each in COMMANDS)


def may_be_custom(tui: Tui, name: str) -> bool:
    """A slip of a built-in name is answered at once, even while the daemon is starting."""
    slip = difflib.get_close_matches(name, [each.name for each in COMMANDS], n=1, cutoff=0.8)
    return not built_in(name) and tui.granted("library") and (tui.connected or not slip)


async def run_custom(viewer: Viewer, name: str, text: str, interrupt: bool) -> None:
    """The daemon expands it. A name that nobody knows goes back to the prompt."""
    known = False
    try:
        await library.look_up(viewer)
        ending = ":" + name.lower().rpartition(":")[2]
        known = any(f":{each.name.lower()}".endswith(ending) for each in library.custom(viewer))
    finally:
        if not known:
            messages.give_back(viewer, text)
    if known:
        await messages.deliver(viewer, text, interrupt)
    else:
        find(viewer, name)


def find(viewer: Viewer, name: str) -> Command | None:
    """None after telling the person why not."""
    command = next((each for each in COMMANDS if name.lower() in each.names), None)
    if command is None:
        names = [each.name for each in (*offered(viewer.tui), *library.custom(viewer))]
        close = difflib.get_close_matches(name, names, n=1)
        advice = f"Did you mean /{close[0]}?" if close else "/help lists them."
        viewer.tell(f"There is no command /{name}. {advice} A space before it sends it as text.", "error")
    elif command not in offered(viewer.tui):
        viewer.tell(f"/{name} is unavailable: this connection was not granted `{command.uses[0]}`.", "error")
    else:
        return command
    return None

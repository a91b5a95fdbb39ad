"""Every command. A new one is a function in `commands/` and a line here. Only one is ever imported."""

from collections.abc import Iterator
from typing import NamedTuple


class Entry(NamedTuple):
    name: str
    target: "str | tuple[Entry, ...]"
    """`module:function` in `commands/`, or its subcommands."""
    summary: str
    default: str | None = None
    """The subcommand that runs when none is named."""


_DAEMON = (
    Entry("status", "daemon:status", "Show the daemon's state, without starting one."),
    Entry("start", "daemon:start", "Start the daemon now. Other commands start it when they need it."),
    Entry("stop", "daemon:stop", "Stop the daemon. Interrupted work is paused, not lost."),
    Entry("restart", "daemon:restart", "Stop the daemon and start a new one."),
)

_SKILLS = (
    Entry("list", "library:skills", "List the skills that were found, and from where."),
    Entry("add", "library:add", "Fetch a git repository's skills, pinned to a commit."),
    Entry("update", "library:update", "Move the pins to the latest commits."),
    Entry("remove", "library:remove", "Remove a repository's skills."),
)

_TOOL = (
    Entry("list", "tools:listing", "List the tools on offer here, with their risk."),
    Entry("call", "tools:call", "Call one, with no model."),
)

_STORAGE = (
    Entry("status", "storage:status", "Show the backends in use, and what they hold."),
    Entry("migrate", "storage:migrate", "Move everything to other backends."),
)

_ARTIFACT = (
    Entry("list", "storage:listing", "List a tree's attachments, images and long outputs."),
    Entry("get", "storage:get", "Save one to a file."),
)

_TOKEN = (
    Entry("create", "tokens:create", "Make a bearer token, and print it once."),
    Entry("list", "tokens:listing", "List the tokens, browsers' logins included."),
    Entry("revoke", "tokens:revoke", "End a token, and the links that are open with it."),
)

SECTIONS = (
    (
        "Work",
        (
            Entry("run", "run:run", "Run one prompt with no UI, and print the answer."),
            Entry("wait", "run:wait", "Wait for a tree to settle, and print its answer."),
            Entry("attach", "interactive:attach", "Open a session in the terminal UI."),
            Entry("demo", "demo:demo", "Watch a scripted tree review a scratch project. No key."),
        ),
    ),
    (
        "Watch",
        (
            Entry("ls", "watch:ls", "List the root sessions, the latest first."),
            Entry("tree", "watch:tree", "Show a tree: who does what, at what cost."),
            Entry("timeline", "watch:timeline", "Show who ran when, and where time and money went."),
            Entry("log", "watch:log", "Print a session's transcript."),
            Entry("search", "finding:search", "Find text in all sessions."),
            Entry("usage", "finding:usage", "Add up tokens and cost by day, model or project."),
        ),
    ),
    (
        "Steer",
        (
            Entry("send", "steer:send", "Send a message to any session of a tree."),
            Entry("withdraw", "steer:withdraw", "Take back a message that is still queued."),
            Entry("spawn", "steer:spawn", "Start a child."),
            Entry("interrupt", "steer:interrupt", "Stop a subtree. It can be resumed."),
            Entry("resume", "steer:resume", "Continue a paused or interrupted subtree."),
            Entry("dispose", "steer:dispose", "End a subtree for good. Its transcripts stay."),
            Entry("delete", "finding:delete", "Delete a whole tree, transcripts and all."),
            Entry("model", "session:model", "Show or change a session's model."),
            Entry("compact", "session:compact", "Summarise a session's older context."),
            Entry("shell", "session:shell", "Run a command in a session, for its model to see."),
            Entry("files", "session:files", "Find files in a session's folder."),
        ),
    ),
    (
        "Inbox",
        (
            Entry("approvals", "inbox:approvals", "List the requests and questions of every tree."),
            Entry("approve", "inbox:approve", "Allow a request."),
            Entry("deny", "inbox:deny", "Refuse a request."),
            Entry("answer", "inbox:answer", "Answer a question."),
        ),
    ),
    (
        "Changes",
        (
            Entry("diff", "changes:diff", "Show a worktree child's unmerged changes."),
            Entry("merge", "changes:merge", "Merge them into its parent's files."),
            Entry("undo", "changes:undo", "Revert what a tree's last prompt changed."),
        ),
    ),
    (
        "History",
        (
            Entry("fork", "history:fork", "Copy a session and its subtree, as they stood at any event."),
            Entry("export", "history:export", "Write a tree as an archive, as Markdown or as a web page."),
            Entry("import", "history:import_archive", "Add an archive's tree to this home."),
        ),
    ),
    (
        "Storage",
        (
            Entry("artifact", _ARTIFACT, "List or fetch a tree's attachments, images and long outputs."),
            Entry("storage", _STORAGE, "Show or change where artifacts are stored.", "status"),
            Entry("gc", "storage:gc", "Remove what belongs to no session any more."),
        ),
    ),
    (
        "Panes",
        (
            Entry("focus", "panes:focus", "Go to a session's pane, reopening a closed one."),
            Entry("close", "panes:close", "Close a child's pane. The child goes on."),
            Entry("pane", "panes:pane", "Do what a pane key does, for tmux bindings."),
        ),
    ),
    (
        "Library",
        (
            Entry("agents", "library:agents", "List the roles that a child can take, and their files."),
            Entry("skills", _SKILLS, "List, add or update skills."),
            Entry("commands", "library:commands", "List the custom slash commands."),
            Entry("tool", _TOOL, "List the tools, or call one with no model."),
            Entry("api", "tools:api", "Call an operation of an API catalog, with no model."),
        ),
    ),
    (
        "Gateways",
        (
            Entry("web", "web:web", "Watch and steer from a browser or a phone."),
            Entry("acp", "gateways:acp", "Be an editor's agent, over ACP on stdin and stdout."),
            Entry("mcp", "gateways:mcp", "Let another agent run Axl trees, over MCP on stdin and stdout."),
            Entry("rpc", "rpc:rpc", "Carry the wire on stdin and stdout, for --host and for programs."),
            Entry("token", _TOKEN, "Create, list or revoke the tokens of remote clients."),
        ),
    ),
    (
        "Set-up",
        (
            Entry("login", "setup:login", "Set up a provider."),
            Entry("models", "setup:models", "List the models on offer."),
            Entry("doctor", "setup:doctor", "Check the installation. It prints no secret."),
            Entry("trust", "setup:trust", "Trust this project's configuration."),
            Entry("completion", "completion:completion", "Print a shell's completion script."),
            Entry("daemon", _DAEMON, "Inspect, start or stop the daemon."),
        ),
    ),
)


def entries() -> Iterator[Entry]:
    for _, section in SECTIONS:
        yield from section

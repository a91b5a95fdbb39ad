"""How sessions read as plain text that is safe on a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import cast

from ....protocol.content import ToolCall, Usage, ending_in_words, parse_arguments
from ....protocol.events import RunPaused
from ....protocol.file_counts import still_changed
from ....protocol.graph import WORKER, progress
from ....protocol.reports import Job, Listing, Sessions
from ....protocol.spec import REPLAY, SCRIPT
from ....protocol.state import Status
from ....protocol.tool_display import display_of, patched_files
from ....sdk.projection import Projection, SessionView
from ....sdk.text import one_line, plain

STATUS_MARKS: Mapping[Status, str] = {
    "idle": "○",
    "running": "●",
    "waiting": "◐",
    "blocked": "!",
    "paused": "‖",
    "completed": "✓",
    "failed": "✗",
    "aborted": "■",
    "disposed": "⊘",
}


def money(usd: float | None) -> str:
    if usd is None:
        return "$?"
    if 0 < usd < 0.001:
        return "<$0.001"
    return f"${usd:.3f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    if count < 999_500:
        return f"{count / 1000:.1f}k" if count < 99_950 else f"{count / 1000:.0f}k"
    return f"{count / 1_000_000:.1f}M"


def percent(part: int, whole: int) -> str:
    return f"{min(100 * part // max(whole, 1), 100)}%"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def some(paths: Sequence[str], most: int = 5) -> str:
    """The first paths, and how many others there are."""
    return plain(", ".join(paths[:most])) + (f" and {len(paths) - most} more" if paths[most:] else "")


def model_label(name: str | None) -> str:
    if not name:
        return "no model"
    if name.startswith(REPLAY):
        return f"replay of {model_label(name.removeprefix(REPLAY))}"
    if name.startswith(SCRIPT):
        return f"scripted model ({one_line(PurePath(name.removeprefix(SCRIPT)).name, 40)})"
    return one_line(name, 80)


def blocked_first(*pages: Sessions) -> list[Listing]:
    """List the trees of these pages, each once. Those that need a person come first, however old."""
    roots = [root for page in pages for root in page.blocked]
    roots += [root for page in pages for root in page.sessions]
    return list({root.id: root for root in roots}.values())


def needs_you(root: Listing) -> str:
    return f"{root.blocked} need you" if root.blocked > 1 else "needs you"


def total_usage(projection: Projection, top: SessionView | None = None) -> Usage:
    """What `top`, or the root, and all below it have spent."""
    return sum((view.state.usage for view in projection.walk(top)), Usage())


def path_below_top(projection: Projection, view: SessionView) -> str:
    """Such as `lead/scout`, and empty for the top. Not yet safe on a terminal."""
    return "/".join(projection.path(view)[1:])


def arguments_of(call: ToolCall) -> dict[str, object]:
    """As the model wrote them, so not yet safe on a terminal. Empty unless they are a JSON object."""
    return _parsed(call) or {}


def _parsed(call: ToolCall) -> dict[str, object] | None:
    try:
        return {**parse_arguments(call)}
    except ValueError:
        return None


def describe_call(call: ToolCall) -> str:
    """One line: the tool, then what it acts on."""
    if (values := _parsed(call)) is None:
        return one_line(f"{call.name} {call.arguments[:200]}", 200)
    subject = display_of(call.name).subject
    if subject == "patch":
        values = {subject: patched_files(values.get(subject))}
    keys = values if subject is None else subject.split()
    words = (_words(values[key]) for key in keys if values.get(key) is not None)
    return one_line(" ".join((call.name, *words)), 200)


def _words(value: object) -> str:
    return ", ".join(map(str, cast(list[object], value))) if isinstance(value, list) else str(value)


def describe_pause(pause: RunPaused) -> str:
    why = {
        "crash": "the daemon crashed",
        "shutdown": "the daemon was stopped",
        "quota": "the provider's quota is spent",
        "storage": "the logs cannot be written",
        "fork": "it was forked",
        "import": "it was imported",
    }[pause.reason]
    until = f" until {pause.until.astimezone():%a %H:%M:%S}" if pause.until else ""
    return f"paused{until}: {one_line(pause.detail, 300) or why}"


def running_jobs(views: Iterable[SessionView]) -> str:
    """Such as `2 jobs`, and empty if none runs."""
    number = sum(len(view.state.running_jobs) for view in views)
    return count(number, "job") if number else ""


def job_state(job: Job, now: datetime) -> str:
    """Such as `running for 12s`."""
    if job.running:
        return f"running for {duration((now - job.started).total_seconds())}"
    return one_line(ending_in_words(job.exit_code, job.why), 100).removeprefix("was ")


def waits_for_command(view: SessionView) -> bool:
    """Whether the session waits for a command that could go to the background."""
    return any(
        entry.phase == "running"
        and entry.call.name == "bash"
        and not arguments_of(entry.call).get("background")
        for entry in view.calls.values()
    )


def activity(projection: Projection, view: SessionView) -> str:
    """What a session is doing, or why it ended badly. Empty when its status says it all."""
    state = view.state
    if not state.live and (standing := attempt_standing(projection, view)):
        return standing
    if state.spec.worker == WORKER and projection.status(view) not in ("paused", "blocked", "aborted"):
        return progress(state.graph.report())
    match projection.status(view):
        case "paused":
            return describe_pause(state.pause) if state.pause else one_line(projection.halted or "", 300)
        case "blocked":
            asked = next(iter(state.approvals.values()))
            about = "asks:" if asked.is_question else f"needs approval: {asked.tool}"
            return one_line(f"{about} {asked.arguments.get('path') or asked.detail}", 200)
        case "waiting":
            names = [child.name for child in projection.children(view) if child.state.live]
            return one_line(f"on {', '.join(names)}", 200) if names else ""
        case "running":
            if calls := [entry for entry in view.calls.values() if entry.phase == "running"]:
                return describe_call(calls[0].call) + (f" (+{len(calls) - 1})" if calls[1:] else "")
            if state.spec.worker and not view.activity:
                names = [child.name for child in projection.children(view) if child.state.live]
                return one_line(f"on {', '.join(names)}", 200) if names else "choosing"
            return one_line(view.activity, 200) or ("writing" if view.text else "thinking")
        case "failed" | "aborted":
            return one_line(state.result.error or "", 200) if state.result else ""
        case "completed":
            return "check passed" if state.result and state.result.check == "passed" else ""
        case "idle" | "disposed":
            return ""


def attempt_standing(projection: Projection, view: SessionView) -> str:
    """How an attempt compares with the others, or for their parent which one won. Empty for any other."""
    if (verdict := view.state.verdict) and view.state.status == "completed":
        return one_line(f"{verdict.winner} won. {verdict.why}", 200)
    verdict = parent.state.verdict if (parent := projection.parent(view)) else None
    for attempt in verdict.attempts if verdict else ():
        if verdict and attempt.name == view.name:
            # With no check the outcome is its status, which every row shows already.
            outcome = attempt.outcome.removeprefix(attempt.status).lstrip(", ")
            standing = "won" if verdict.winner == view.name else "lost"
            return " · ".join(filter(None, (standing, outcome, attempt.size)))
    return ""


@dataclass(frozen=True)
class TreeRow:
    view: SessionView
    prefix: str
    """The branches that lead to it, such as `│  └─ `."""
    status: Status
    activity: str
    elapsed: float
    usage: Usage
    subtree_usage: Usage
    files: int
    subtree_files: int

    @property
    def cached(self) -> str:
        """The share of its input that was read from the provider's cache. Empty if none was."""
        tokens = self.view.state.cached_tokens
        return percent(tokens, self.usage.input_tokens) if tokens else ""


def tree_rows(projection: Projection, now: datetime) -> list[TreeRow]:
    rows: list[TreeRow] = []
    for view, prefix in branches(projection, projection.top):
        below = [each.state for each in projection.walk(view)]
        # A worktree's files count for those above it only once they are merged.
        changed = still_changed(state.written for state in below if state.spec.cwd == view.state.spec.cwd)
        rows.append(
            TreeRow(
                view=view,
                prefix=prefix,
                status=projection.status(view),
                activity=" · ".join(filter(None, (activity(projection, view), running_jobs([view])))),
                elapsed=view.state.seconds(now),
                usage=view.state.usage,
                subtree_usage=sum((state.usage for state in below), Usage()),
                files=len(still_changed([view.state.written]) & changed),
                subtree_files=len(changed),
            )
        )
    return rows


def branches(
    projection: Projection, view: SessionView, prefix: str = "", stem: str = ""
) -> Iterator[tuple[SessionView, str]]:
    yield view, prefix
    children = projection.children(view)
    for child in children:
        branch, below = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        yield from branches(projection, child, stem + branch, stem + below)

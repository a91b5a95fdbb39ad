"""The daemon's answers in words, for the command line and the slash commands alike."""

from collections.abc import Sequence
from typing import Literal

from pydantic import ValidationError

from ....protocol.media import size_in_words
from ....protocol.reports import (
    AgentInfo,
    Amount,
    Collected,
    Copied,
    Deleted,
    Grouping,
    LoggedIn,
    Merged,
    SkillSource,
    SkillSources,
    Spend,
    Spending,
    StorageStatus,
    Trusted,
    Undone,
)
from ....protocol.spec import REPLAY
from ....sdk.text import one_line
from .display import count, model_label, money, some, tokens

SubtreeVerb = Literal["interrupt", "resume", "dispose"]
NOTHING_WAITS = "Nothing waits for you."
NOTHING_FOUND = "Nothing was found."
NO_SKILLS = "No skill was found. Write .axl/skills/NAME/SKILL.md, or {add}."
NO_SKILL_SOURCES = "Nothing to update. {add} adds a repository."
_TITLES = ("REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST")
FIGURES = len(_TITLES)
"""How many cells at the end of a row are figures."""


def spending_rows(found: Spending, by: Sequence[Grouping]) -> list[list[str]]:
    """The titles, the rows, and the total."""
    return [
        [*(key.upper() for key in by), *_TITLES],
        *([*(_label(row, key) for key in by), *_figures(row)] for row in found.rows),
        [*("" if at else "total" for at in range(len(by))), *_figures(found.total)],
    ]


def unpriced(found: Spending) -> str:
    requests = found.total.unpriced_requests
    return f"$? stands for {count(requests, 'request')} whose price is unknown." if requests else ""


def _label(row: Spend, key: Grouping) -> str:
    return one_line(model_label(row.model) if key == "model" else getattr(row, key), 200)


def _figures(row: Spend) -> list[str]:
    partly = f"{money(row.known_cost_usd)} + " if row.cost_usd is None and row.known_cost_usd else ""
    amounts = map(tokens, (row.input_tokens, row.cached_tokens, row.output_tokens))
    return [f"{row.requests:,}", *amounts, partly + money(row.cost_usd)]


def status_lines(status: StorageStatus) -> list[str]:
    days = status.keep_changes_days
    kept = "" if days is None else f", kept for {days:g} {'day' if days == 1 else 'days'}"
    lines = [
        f"Folder     {status.folder}",
        f"Records    {status.records}",
        f"Blobs      {status.blobs}",
        f"Artifacts  {status.artifacts.count:,} ({size_in_words(status.artifacts.bytes)})",
        f"Changes    {size_in_words(status.changes.bytes)}{kept}",
        f"Worktrees  {status.worktrees.count:,} ({size_in_words(status.worktrees.bytes)})",
    ]
    if not status.remembered:
        lines.append("Nothing is stored yet, so the setting `storage` still decides.")
    if status.damaged is not None:
        lines += [f"Damaged    {sha256}" for sha256 in status.damaged] or ["Each one matches its hash."]
    return lines


def collected_lines(done: Collected) -> list[str]:
    kinds: tuple[tuple[str, Amount], ...] = (
        ("artifact", done.artifacts),
        ("abandoned write", done.staged),
        ("checkpoint object", done.checkpoints),
        ("scratch folder", done.scratch),
        ("package cache", done.caches),
    )
    lines = [
        f"  {count(each.count, name)} ({size_in_words(each.bytes)})" for name, each in kinds if each.count
    ]
    if not lines:
        return ["Nothing to remove."]
    total = size_in_words(sum(each.bytes for _, each in kinds))
    return [f"{'Would free' if done.dry_run else 'Freed'} {total}:", *lines]


def merge_sentence(merged: Merged, child: str = "") -> str:
    if merged.conflicts:
        return f"Nothing was merged, for conflicts in {some(merged.conflicts, 20)}."
    source = f" from {child}" if child else ""
    return f"Merged {count(len(merged.files), 'file')}{source}." if merged.files else "Nothing to merge."


def undo_sentence(done: Undone, *, redo: bool) -> str:
    if not done.files:
        further = "Undo covers only the last prompt; a rewind goes further back."
        return "Nothing to redo." if redo else f"Nothing to undo. {further}"
    return f"{'Redid' if redo else 'Undid'} {count(len(done.files), 'file')}."


def left_alone(kept: Sequence[str]) -> list[str]:
    return [f"Left alone, since somebody else changed them too: {', '.join(kept)}"] if kept else []


def affected_sentence(verb: SubtreeVerb, sessions: Sequence[str]) -> str:
    done, otherwise = {
        "interrupt": ("Interrupted", "Nothing was running."),
        "resume": ("Resumed", "Nothing was paused or interrupted."),
        "dispose": ("Disposed of", "It was disposed of already."),
    }[verb]
    return f"{done} {count(len(sessions), 'session')}." if sessions else otherwise


def deleted_sentence(done: Deleted) -> str:
    return f"Deleted {done.session} ({count(len(done.sessions), 'session')})."


def copy_sentence(made: Copied, resume: str) -> str:
    """Whether a fork or an import can go on. `resume` is what the person types for that."""
    if (made.tree.model or "").startswith(REPLAY):
        return "It is a replay: it can be read, but has no model to go on with."
    return f"Its work is paused. {resume} continues it." if made.tree.status == "paused" else ""


def invalid_sentence(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    return f"Invalid {' '.join(map(str, problem['loc']))}: {problem['msg']}."


def crashes_sentence(way_on: str) -> str:
    return f"The daemon keeps crashing. See `axl doctor`, then {way_on}."


def login_sentence(done: LoggedIn) -> str:
    return f"Logged in to {done.provider}. New sessions use {done.model}."


def trust_sentence(found: Trusted) -> str:
    needs = f"Settings that need trust: {', '.join(found.keys)}." if found.keys else "No setting needs trust."
    return f"{found.project} is {'trusted' if found.trusted else 'not trusted'}. {needs}"


def agent_facts(agent: AgentInfo) -> str:
    tools = "all" if agent.tools is None else ", ".join(agent.tools) or "none"
    facts = {"tools": tools, "access": agent.access, "model": agent.model}
    return " · ".join(f"{key}: {value}" for key, value in facts.items() if value)


def pin_sentence(source: SkillSource) -> str:
    if source.previous is None:
        state = "is pinned to"
    else:
        state = "is still at" if source.previous == source.commit else f"moved from {source.previous[:12]} to"
    names = f"{count(len(source.skills), 'skill')}: {one_line(', '.join(source.skills), 300)}"
    return f"{source.url} {state} {source.commit[:12]}, with {names}"


def removed_sentence(done: SkillSources) -> str:
    return f"Removed {done.sources[0].url}."

"""Canonical events: all that is stored of a session. `state` says what each one means."""

from datetime import UTC, datetime
from functools import cache
from operator import not_
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from .attempts import Verdict
from .base import Frozen, OsString, absent
from .content import (
    Approval,
    Artifact,
    Message,
    Part,
    PlanStep,
    Prefix,
    Receipt,
    Result,
    ResultKey,
    Seen,
    ToolResult,
    Usage,
)
from .spec import Limits, Mode, Orders, SessionSpec

LOG_FORMAT = 1

PauseReason = Literal["crash", "shutdown", "quota", "storage", "fork", "import"]


class Envelope(Frozen):
    """The daemon fills these in as it appends the event."""

    id: str = ""
    prior: str | None = None
    seq: int = 0
    session: str = ""
    at: datetime = datetime.fromtimestamp(0, UTC)


class SessionCreated(Envelope):
    type: Literal["session_created"] = "session_created"
    spec: SessionSpec


class SessionConfigured(Envelope):
    """A person changed the model, the directory or the access."""

    type: Literal["session_configured"] = "session_configured"
    spec: SessionSpec


class SessionRenamed(Envelope):
    """In the root's log: a person, or a fork, gave the tree a title."""

    type: Literal["session_renamed"] = "session_renamed"
    title: str


class SessionDisposed(Envelope):
    type: Literal["session_disposed"] = "session_disposed"


class PromptOpened(Envelope):
    """In the root's log: a person set a tree to work. Budgets and undo count from here."""

    type: Literal["prompt_opened"] = "prompt_opened"
    mode: Mode
    limits: Limits
    amends: bool = Field(default=False, exclude_if=not_)
    """It only changes the terms of a paused prompt, whose budgets and undo count on."""


class MessageQueued(Envelope):
    type: Literal["message_queued"] = "message_queued"
    message: Message


class MessageWithdrawn(Envelope):
    type: Literal["message_withdrawn"] = "message_withdrawn"
    message: str


class HandedOver(Envelope):
    """This mail left the inbox and entered the model's context."""

    type: Literal["handed_over"] = "handed_over"
    messages: tuple[str, ...] = ()
    results: tuple[ResultKey, ...] = ()
    result_characters: int | None = None
    """How much of each result the window had room for. None: all."""


class Briefed(Envelope):
    """Axl told the model the terms of its work, or what has changed in them."""

    type: Literal["briefed"] = "briefed"
    prefix: Prefix | None = Field(default=None, exclude_if=absent)
    """It replaces any earlier one, and the notes that followed that."""
    why: str | None = Field(default=None, exclude_if=absent)
    """Why the earlier prefix would no longer do."""
    note: str = ""
    """A message for the model, with what the prefix does not say."""
    topics: dict[str, str] = Field(default_factory=dict[str, str])
    """A digest of each section and tool that this event tells of. An empty one: it no longer applies."""


class Inherited(Envelope):
    """In a forked child that was made a root: one event of the conversation that it had from its parent."""

    type: Literal["inherited"] = "inherited"
    line: str
    """The event as its own log has it. It counts for the model alone, before all of this session's."""
    artifacts: tuple[Artifact, ...] = Field(default=(), exclude_if=not_)


class RunStarted(Envelope):
    type: Literal["run_started"] = "run_started"
    run: int
    prompt: str | None = None
    """The id of the `prompt_opened` event that this run works for."""
    waiting: bool = False
    """Opened only because a descendant has work again."""
    resumed: bool = False
    """It continues the run before it, whose unread result it supersedes."""


class RunWaiting(Envelope):
    """The agent waits for its children: it has answered while some are live, or called `subagent_wait`."""

    type: Literal["run_waiting"] = "run_waiting"
    children: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The names of those that must all complete. With none, any result ends the wait."""


class RunPaused(Envelope):
    type: Literal["run_paused"] = "run_paused"
    reason: PauseReason
    detail: str = ""
    until: datetime | None = None
    """When the daemon tries again by itself."""
    since: datetime | None = None
    """When the work stopped, where that was before this event could be written."""


class RunContinued(Envelope):
    type: Literal["run_continued"] = "run_continued"


class RunFinished(Envelope):
    type: Literal["run_finished"] = "run_finished"
    result: Result


NO_MODEL = "axl"
"""The `model` of a reply that Axl wrote itself, such as the summary of a task graph."""


class ModelReplied(Envelope):
    type: Literal["model_replied"] = "model_replied"
    model: str
    parts: tuple[Part, ...]
    usage: Usage = Usage()
    cached_tokens: int = 0
    context_tokens: int | None = None
    """The size of the model's window."""
    end: Literal["done", "length", "filtered", "interrupted"] = "done"
    detail: str | None = Field(default=None, exclude_if=absent)
    """What the provider said about why the reply ended."""
    unseen_from: int | None = Field(default=None, exclude_if=absent)
    """The `seq` of the first event that its request lacked. The model hears of those after this reply."""


class RequestLost(Envelope):
    """A request that is billed but gave no reply to keep: it was cut short, of no use, or a web search."""

    type: Literal["request_lost"] = "request_lost"
    model: str
    usage: Usage
    """An estimate, as far as the provider had not reported it."""


class AgentAttached(Envelope):
    """An ACP agent took up this session's work."""

    type: Literal["agent_attached"] = "agent_attached"
    conversation: str
    """The agent's own id for it, by which a later process of that agent continues."""


class ToolStarted(Envelope):
    """On disk before the tool runs, so that a crash never runs it twice."""

    type: Literal["tool_started"] = "tool_started"
    call: str


class ToolFinished(Envelope):
    type: Literal["tool_finished"] = "tool_finished"
    call: str
    result: ToolResult


class CommandRan(Envelope):
    """A command that no model called: a person's `!command`, or a session's `check`."""

    type: Literal["command_ran"] = "command_ran"
    by: Literal["person", "check"]
    command: str
    result: ToolResult
    why: str | None = Field(default=None, exclude_if=absent)
    """For a check that failed on more than the agent's own files, or is not its own: what to tell it."""


class JobStarted(Envelope):
    """A command goes on in the background."""

    type: Literal["job_started"] = "job_started"
    job: str
    command: str
    """Redacted, and cut if it is long."""


class JobEnded(Envelope):
    type: Literal["job_ended"] = "job_ended"
    job: str
    command: str
    exit_code: int | None = None
    """None: it was stopped."""
    why: str | None = None
    """Why it was stopped, unless its own agent did that."""
    output: str = ""
    """Its last lines."""
    known: bool = False
    """The result of a call tells the model, so it needs no other word."""


class Informed(Envelope):
    """Axl told the model something that is not mail, so it wakes nobody and no recording compares it."""

    type: Literal["informed"] = "informed"
    text: str
    jobs: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The jobs whose ends it tells of."""


class ApprovalRequested(Envelope):
    type: Literal["approval_requested"] = "approval_requested"
    approval: Approval


class ApprovalResolved(Envelope):
    type: Literal["approval_resolved"] = "approval_resolved"
    approval: str
    outcome: Literal["allowed", "allowed_for_tree", "denied", "answered", "withdrawn"]
    text: str = ""
    """The answer, or the reason for a denial."""
    by: str | None = None
    """The kind of client that the person used."""


class GrantWithdrawn(Envelope):
    """A person took back what they had allowed for the whole tree."""

    type: Literal["grant_withdrawn"] = "grant_withdrawn"
    approval: str


class PlanUpdated(Envelope):
    type: Literal["plan_updated"] = "plan_updated"
    steps: tuple[PlanStep, ...]


class ChildSpawned(Envelope):
    """Commits a child: its own log can be made again from this."""

    type: Literal["child_spawned"] = "child_spawned"
    spec: SessionSpec
    task: str
    prompt: str | None = None
    by: Literal["model", "person"] = "model"
    orders: Orders | None = Field(default=None, exclude_if=absent)
    """For a coordinator. They go with its task."""


class TaskRefused(Envelope):
    """A task of this session's graph could not be given a child, and so has failed."""

    type: Literal["task_refused"] = "task_refused"
    task: str
    error: str


class ResultReceived(Envelope):
    type: Literal["result_received"] = "result_received"
    child: str
    name: str
    result: Result
    person_said: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """What a person wrote to the child during that run."""


class ResultSuperseded(Envelope):
    type: Literal["result_superseded"] = "result_superseded"
    key: ResultKey


class ChildMerged(Envelope):
    """A worktree child's changes were merged into this session's files, or, with conflicts, were not."""

    type: Literal["child_merged"] = "child_merged"
    key: ResultKey
    name: str
    files: tuple[OsString, ...] = ()
    conflicts: tuple[OsString, ...] = ()
    error: str | None = None
    diffstat: str | None = Field(default=None, exclude_if=absent)
    unmerged: tuple[OsString, ...] = Field(default=(), exclude_if=not_)
    """With `error`: the first files of the work that stays in the worktree."""
    checks: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The commands that passed on the merged files."""
    notes: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """What the merge left out, or could not prove."""
    by_person: bool = Field(default=False, exclude_if=not_)

    @property
    def landed(self) -> bool:
        return not (self.conflicts or self.error)


class AttemptsJudged(Envelope):
    """The choice among this session's attempts. It is on disk before any of their work is merged."""

    type: Literal["attempts_judged"] = "attempts_judged"
    verdict: Verdict
    receipt: Receipt | None = None
    """The winner's."""


class FilesChanged(Envelope):
    """What one tool call or merge did to a workspace, between two checkpoints."""

    type: Literal["files_changed"] = "files_changed"
    workspace: OsString
    paths: tuple[OsString, ...]
    before: str
    after: str
    """Both are empty in a fork or an import: only the original can undo the change."""
    entry: int | None = Field(default=None, exclude_if=absent)
    """Its number in the folder's change history. None: only this event records it."""
    versions: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=not_)
    """For each of `paths`, a short digest of it before and after. Empty: there was no such file."""
    checked: bool = Field(default=False, exclude_if=not_)
    """It is a merge whose checks ran on the files as it leaves them."""


class ChangesUndone(Envelope):
    """In the root's log: a person reverted a prompt's changes, a file or a hunk, or put them back."""

    type: Literal["changes_undone"] = "changes_undone"
    redo: bool = False
    rewind: bool = Field(default=False, exclude_if=not_)
    """It is the files' part of the `rewound` event that follows."""
    workspace: OsString
    paths: tuple[OsString, ...]
    before: str
    after: str
    entry: int | None = Field(default=None, exclude_if=absent)
    versions: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=not_)
    """As in `FilesChanged`."""
    near_line: int | None = Field(default=None, exclude_if=absent)
    """Only a part of one file was reverted, which begins here."""


class Rewound(Envelope):
    """A person went back to before a prompt, or before an earlier rewind. What it goes back over stays.

    It is in the root's log, and in that of each child whose conversation goes back too.
    """

    type: Literal["rewound"] = "rewound"
    number: int
    """Among the tree's rewinds, from 1."""
    prompt: int | None = None
    takes_back: int | None = None
    """The number of the rewind that it goes back to before, if `prompt` is not set."""
    files: bool = False
    restored: int = 0
    """How many files it changed."""
    kept: tuple[OsString, ...] = Field(default=(), exclude_if=not_)
    """The files that it left alone, since somebody else had changed them too."""
    keep_until: int | None = None
    """The conversation is again as it was just after the event with this `seq`. None: it stays."""
    seen: tuple[Seen, ...] = Field(default=(), exclude_if=not_)
    plan: tuple[PlanStep, ...] = Field(default=(), exclude_if=not_)
    """With `seen`, what the agent had then."""
    note: str = ""
    """For the model: how the files differ from its conversation."""
    left_at: int = 0
    history_at: int = 0
    """With `left_at`, the root's `seq`: how far the change history had got. Taking it back goes there."""

    @property
    def summary(self) -> str:
        if self.prompt is None:
            return f"Took back rewind {self.takes_back}"
        parts = ("the files" if self.files else "", "" if self.keep_until is None else "the conversation")
        return f"Rewound {' and '.join(filter(None, parts))} to before prompt {self.prompt}"


class Compacted(Envelope):
    """From here on the model sees `summary` in place of the events before `keep_from`."""

    type: Literal["compacted"] = "compacted"
    summary: str
    keep_from: int
    roster: str = ""
    """The children as they stood, written from state and not by a model."""
    usage: Usage = Usage()
    interim: bool = False
    """A long conversation is summarised in parts, and this is not the last."""
    cached_tokens: int = Field(default=0, exclude_if=not_)


class Pruned(Envelope):
    """From here on the model sees one line in place of each of these old tool results."""

    type: Literal["pruned"] = "pruned"
    outputs: dict[str, Artifact]
    """By its call's id, each result's text, which the model can read back."""
    tokens: int
    """An estimate of how much smaller that makes each request."""


class CompactionWanted(Envelope):
    """A person asked for a compaction before the agent's next step. `wanted` is false once it was tried."""

    type: Literal["compaction_wanted"] = "compaction_wanted"
    wanted: bool = True
    focus: str | None = Field(default=None, exclude_if=absent)
    """What they asked of the summary."""


class Notice(Envelope):
    """Something that people should know. No model sees it."""

    type: Literal["notice"] = "notice"
    level: Literal["info", "warning"] = "warning"
    text: str
    topic: str | None = Field(default=None, exclude_if=absent)
    """Set for one that is given once in a prompt. `cost`: the tree has passed `cost_notice_usd`."""


AnyEvent = (
    SessionCreated
    | SessionConfigured
    | SessionRenamed
    | SessionDisposed
    | PromptOpened
    | MessageQueued
    | MessageWithdrawn
    | HandedOver
    | Briefed
    | Inherited
    | RunStarted
    | RunWaiting
    | RunPaused
    | RunContinued
    | RunFinished
    | ModelReplied
    | RequestLost
    | AgentAttached
    | ToolStarted
    | ToolFinished
    | CommandRan
    | JobStarted
    | JobEnded
    | Informed
    | ApprovalRequested
    | ApprovalResolved
    | GrantWithdrawn
    | PlanUpdated
    | ChildSpawned
    | TaskRefused
    | ResultReceived
    | ResultSuperseded
    | ChildMerged
    | AttemptsJudged
    | FilesChanged
    | ChangesUndone
    | Rewound
    | Compacted
    | Pruned
    | CompactionWanted
    | Notice
)
Event = Annotated[AnyEvent, Field(discriminator="type")]


@cache
def _adapter() -> TypeAdapter[AnyEvent]:
    # Cached values would outlive their tree, scattered so that none of its memory could be given back.
    return TypeAdapter(Event, config=ConfigDict(cache_strings="keys"))


def parse_event(line: bytes | str) -> AnyEvent:
    return _adapter().validate_json(line)


def artifacts_of(event: AnyEvent) -> tuple[Artifact, ...]:
    match event:
        case MessageQueued():
            return event.message.attachments
        case ToolFinished() | CommandRan():
            return event.result.artifacts
        case Pruned():
            return tuple(event.outputs.values())
        case Inherited():
            return event.artifacts
        case _:
            return ()

"""What events mean. The daemon and the SDK's projector both use this fold, so they cannot disagree."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from . import events as ev
from .attempts import Verdict
from .content import (
    Approval,
    Artifact,
    Message,
    PlanStep,
    Receipt,
    Result,
    ResultKey,
    Text,
    ToolCall,
    Usage,
    is_answer,
)
from .file_counts import Written, note_written
from .graph import WORKER, Graph
from .receipts import Deeds
from .spec import SessionSpec

TITLE_CHARACTERS = 100

Status = Literal[
    "idle", "running", "waiting", "blocked", "paused", "completed", "failed", "aborted", "disposed"
]


@dataclass
class SessionState:
    spec: SessionSpec
    seq: int = 0
    last_event: str | None = None
    created: datetime | None = None
    updated: datetime | None = None
    title: str = ""
    """The start of the first message, until it is `renamed`."""
    renamed: bool = False
    disposed: bool = False
    prompt: ev.PromptOpened | None = None
    """The latest prompt. Only a root has one."""
    prompts: list[str] = field(default_factory=list[str])
    """The ids of all its prompts, in order."""

    run: int = 0
    live: bool = False
    """A run is open: started, and with no result yet."""
    started: ev.RunStarted | None = None
    waiting: bool = False
    awaited: set[str] = field(default_factory=set[str])
    """While it waits: the children that it named, and whose results are still to come."""
    rested: bool = False
    """It has been handed nothing since it began to wait."""
    pause: ev.RunPaused | None = None
    result: Result | None = None
    """Of the latest run that ended."""
    rewind: ev.Rewound | None = None
    """The latest rewind of its conversation since that run."""
    steps: int = 0
    """Replies in this run."""
    replies: int = 0
    """Replies in all runs."""
    replied_at: int = 0
    """The `seq` of the latest reply."""
    answered: bool = False
    """The model's last word called no tool, and it has been told nothing since."""
    last_text: str = ""
    """The latest text that the model wrote in this run."""
    open_calls: dict[str, ToolCall] = field(default_factory=dict[str, ToolCall])
    started_calls: set[str] = field(default_factory=set[str])
    approvals: dict[str, Approval] = field(default_factory=dict[str, Approval])
    allowed: list[Approval] = field(default_factory=list[Approval])
    """Requests of this session that a person allowed for the whole tree."""
    checks: int = 0
    """Failed checks in this run."""
    passed: dict[str, None] = field(default_factory=dict[str, None])
    """The checks that have passed on its files, in order, for the prompt that the latest run works for."""
    deeds: Deeds = field(default_factory=Deeds)
    """What the latest run has done, for its receipt."""
    person_said: list[str] = field(default_factory=list[str])
    """The messages of a person's that the latest run has read, less its task."""
    seen: dict[str, str] = field(default_factory=dict[str, str])
    """By path, the digest of each file as the agent last knew it."""
    jobs: dict[str, ev.JobStarted] = field(default_factory=dict[str, ev.JobStarted])
    """Every background job that it has started, by id."""
    ended_jobs: dict[str, ev.JobEnded] = field(default_factory=dict[str, ev.JobEnded])
    untold_jobs: dict[str, ev.JobEnded] = field(default_factory=dict[str, ev.JobEnded])
    """Those that have ended, of which the model does not know that yet."""

    messages: dict[str, Message] = field(default_factory=dict[str, Message])
    """The inbox's messages, oldest first."""
    results: dict[ResultKey, ev.ResultReceived] = field(default_factory=dict[ResultKey, ev.ResultReceived])
    """The inbox's results, oldest first."""
    seen_messages: set[str] = field(default_factory=set[str])
    children: dict[str, ev.ChildSpawned] = field(default_factory=dict[str, ev.ChildSpawned])
    received: dict[str, int] = field(default_factory=dict[str, int])
    """For each child, its latest run whose result arrived."""
    merges: dict[str, ev.ChildMerged] = field(default_factory=dict[str, ev.ChildMerged])
    """For each worktree child, its latest merge."""
    graph: Graph = field(default_factory=Graph)
    """The tasks that it was given."""

    verdict: Verdict | None = None
    """If it runs attempts: the choice that its latest run made, or kept to."""

    usage: Usage = field(default_factory=Usage)
    prompt_usage: Usage = field(default_factory=Usage)
    """The part of `usage` spent for the prompt that the latest run works for."""
    cached_tokens: int = 0
    """The part of `usage.input_tokens` that was read from the provider's cache."""
    noticed: set[str] = field(default_factory=set[str])
    """The topics of the latest prompt's notices."""
    compaction_wanted: bool = False
    """A person asked for one before the next step."""
    compaction_focus: str | None = None
    context_used: int = 0
    context_tokens: int | None = None
    plan: tuple[PlanStep, ...] = ()
    files: set[str] = field(default_factory=set[str])
    """Every path that this session changed."""
    written: dict[str, Written] = field(default_factory=dict[str, Written])
    """The files among them, and those that a person reverted here, each as it first and last was."""
    artifacts: dict[str, Artifact] = field(default_factory=dict[str, Artifact])
    """By hash, all that its events refer to."""
    worked: float = 0.0
    prompt_worked: float = 0.0
    working_since: datetime | None = None

    @property
    def status(self) -> Status:
        if self.disposed:
            return "disposed"
        if not self.live:
            return self.result.status if self.result else "idle"
        if self.pause:
            return "paused"
        if self.approvals:
            return "blocked"
        return "waiting" if self.waiting else "running"

    @property
    def has_mail(self) -> bool:
        return bool(self.messages or self.results)

    @property
    def rewound(self) -> bool:
        """Whether its conversation has gone back to before a prompt, so that its run cannot be resumed."""
        return bool(self.rewind and self.rewind.prompt)

    @property
    def running_jobs(self) -> list[str]:
        return [job for job in self.jobs if job not in self.ended_jobs]

    def seconds(self, now: datetime, *, this_prompt: bool = False) -> float:
        """Time spent in runs, pauses not counted."""
        current = max(0.0, (now - self.working_since).total_seconds()) if self.working_since else 0.0
        return current + (self.prompt_worked if this_prompt else self.worked)

    def apply(self, event: ev.AnyEvent) -> None:
        """Fold one event into the state. Any earlier one may be missing, lost to a damaged line."""
        self.seq, self.last_event = event.seq, event.id
        # A new title is no work, and must not change which session is the latest.
        if not isinstance(event, ev.SessionRenamed):
            self.updated = event.at
        self.created = self.created or event.at
        for artifact in ev.artifacts_of(event):
            self.artifacts[artifact.sha256] = artifact
        if self.spec.worker == WORKER:
            self.graph.apply(event)
        match event:
            case ev.SessionCreated() | ev.SessionConfigured():
                if event.spec.check != self.spec.check:
                    self.checks = 0
                self.spec = event.spec
            case ev.SessionRenamed():
                self.title, self.renamed = event.title, True
            case ev.SessionDisposed():
                self.disposed, self.live, self.pause = True, False, None
                self.messages.clear()
            case ev.PromptOpened(amends=True) if self.prompt:
                self.prompt = self.prompt.model_copy(update={"mode": event.mode, "limits": event.limits})
            case ev.PromptOpened():
                self.prompt, self.noticed = event, set()
                self.prompts.append(event.id)
            case ev.MessageQueued(message=message):
                self.messages[message.id] = message
                self.seen_messages.add(message.id)
                self.title = self.title or " ".join(message.text[:400].split())[:TITLE_CHARACTERS]
                self.waiting = False
            case ev.MessageWithdrawn():
                self.messages.pop(event.message, None)
            case ev.HandedOver():
                self._hand_over(event)
            case ev.RunStarted():
                self._start(event)
            case ev.RunWaiting():
                self.waiting = self.rested = True
                self.awaited = set(event.children)
            case ev.RunPaused():
                self.pause = event
                self._stop_clock(event.since or event.at)
            case ev.RunContinued():
                self.pause, self.working_since = None, event.at
            case ev.RunFinished():
                self._finish(event)
            case ev.ModelReplied():
                self._reply(event)
            case ev.ToolStarted():
                self.started_calls.add(event.call)
                if call := self.open_calls.get(event.call):
                    self.deeds.call_began(call)
            case ev.ToolFinished():
                self.open_calls.pop(event.call, None)
                self.started_calls.discard(event.call)
                self.deeds.call_ended(event.call, event.result)
                self.seen |= {each.path: each.digest for each in event.result.seen}
            case ev.CommandRan():
                if event.by == "check":
                    self.deeds.checked([event.command], passed=not event.result.error)
                if event.by == "check" and event.result.error:
                    self.checks += 1
                    self.answered = False
                elif event.by == "check":
                    self.passed[event.command] = None
            case ev.JobStarted():
                self.jobs[event.job] = event
                self.deeds.files_unsure = True
            case ev.JobEnded():
                self.ended_jobs[event.job] = event
                self.deeds.job_ended(event)
                if not event.known:
                    self.untold_jobs[event.job] = event
            case ev.Informed():
                for job in event.jobs:
                    self.untold_jobs.pop(job, None)
            case ev.ApprovalRequested(approval=approval):
                self.approvals[approval.id] = approval.model_copy(update={"at": event.at})
            case ev.ApprovalResolved():
                approval = self.approvals.pop(event.approval, None)
                if approval and event.outcome == "allowed_for_tree":
                    self.allowed.append(approval)
            case ev.GrantWithdrawn():
                self.allowed = [each for each in self.allowed if each.id != event.approval]
            case ev.PlanUpdated():
                self.plan = event.steps
            case ev.ChildSpawned():
                self.children[event.spec.id] = event
            case ev.ResultReceived():
                self._receive(event)
                child = self.children.get(event.child)
                if event.result.receipt and child and child.spec.isolation == "shared":
                    self.deeds.received(event.result.receipt)
            case ev.ResultSuperseded():
                self._take_result(event.key)
            case ev.ChildMerged():
                self.merges[event.key.child] = event
                self.passed |= dict.fromkeys(event.checks)
                self.deeds.checked(event.checks, passed=True)
                if self.verdict and event.landed:
                    self.deeds.merged = True
            case ev.AttemptsJudged():
                self.verdict = event.verdict
                landed = {merge.name for merge in self.merges.values() if merge.landed}
                self.deeds.adopt(event.receipt or Receipt(), merged=event.verdict.winner in landed)
            case ev.FilesChanged():
                self.files.update(event.paths)
                self.deeds.wrote(event)
                note_written(self.written, event)
            case ev.ChangesUndone():
                note_written(self.written, event)
            case ev.Rewound():
                if event.keep_until is not None:
                    self.seen = {each.path: each.digest for each in event.seen}
                    self.plan, self.context_used, self.rewind = event.plan, 0, event
            case ev.RequestLost():
                self._spend(event.usage)
            case ev.Compacted():
                self._spend(event.usage, event.cached_tokens)
                self.context_used = 0
                self.compaction_wanted &= event.interim
            case ev.Briefed() | ev.Inherited():
                pass
            case ev.CompactionWanted():
                self.compaction_wanted, self.compaction_focus = event.wanted, event.focus
            case ev.Pruned():
                self.context_used = max(0, self.context_used - event.tokens)
            case ev.Notice(topic=str(topic)):
                self.noticed.add(topic)
            case ev.TaskRefused() | ev.Notice() | ev.AgentAttached():
                pass

    def _hand_over(self, event: ev.HandedOver) -> None:
        for identity in event.messages:
            message = self.messages.pop(identity, None)
            if message and message.sender == "person" and identity != "task" and self.spec.parent:
                self.person_said.append(message.text)
        for key in event.results:
            self._take_result(key)
        self.answered = self.waiting = self.rested = False

    def _receive(self, event: ev.ResultReceived) -> None:
        self.results[ResultKey(child=event.child, run=event.result.run)] = event
        self.received[event.child] = event.result.run
        failed = event.name in self.awaited and event.result.status != "completed"
        self.awaited.discard(event.name)
        self.waiting &= bool(self.awaited) and not failed

    def _take_result(self, key: ResultKey) -> None:
        self.results.pop(key, None)
        self.received[key.child] = max(key.run, self.received.get(key.child, 0))

    def _start(self, event: ev.RunStarted) -> None:
        if self.started is None or self.started.prompt != event.prompt:
            self.prompt_usage, self.prompt_worked, self.passed = Usage(), 0.0, {}
        if not event.resumed:
            self.person_said, self.deeds, self.verdict = [], Deeds(), None
        self.run, self.live, self.started, self.waiting = event.run, True, event, event.waiting
        self.steps, self.checks, self.answered, self.last_text = 0, 0, False, ""
        self.rested, self.pause, self.working_since = event.waiting, None, event.at
        self.awaited, self.rewind = set(), None

    def _finish(self, event: ev.RunFinished) -> None:
        self.run, self.result = event.result.run, event.result
        self.live, self.waiting, self.pause, self.last_text = False, False, None, ""
        self.open_calls.clear()
        self.started_calls.clear()
        self.approvals.clear()
        self._stop_clock(event.at)

    def _reply(self, event: ev.ModelReplied) -> None:
        self._spend(event.usage, event.cached_tokens)
        self.last_text = text_of(event) or self.last_text
        if event.end == "interrupted":
            return
        self.steps += 1
        self.replies, self.replied_at = self.replies + 1, event.seq
        calls = {part.id: part for part in event.parts if isinstance(part, ToolCall)}
        # An ACP agent announces its calls one by one, while earlier ones still run.
        self.open_calls = self.open_calls | calls if self.spec.foreign else calls
        self.answered = not self.open_calls and event.end == "done" and any(map(is_answer, event.parts))
        self.context_used, self.context_tokens = event.usage.tokens, event.context_tokens

    def _spend(self, usage: Usage, cached_tokens: int = 0) -> None:
        self.cached_tokens += cached_tokens
        self.usage += usage
        self.prompt_usage += usage

    def _stop_clock(self, at: datetime) -> None:
        self.worked, self.prompt_worked = self.seconds(at), self.seconds(at, this_prompt=True)
        self.working_since = None


def text_of(reply: ev.ModelReplied) -> str:
    """The reply's answer, or its remarks on the way where it has none."""
    texts = [part for part in reply.parts if isinstance(part, Text)]
    return "\n\n".join(part.text for part in [*filter(is_answer, texts)] or texts)

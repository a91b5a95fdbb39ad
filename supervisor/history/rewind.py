"""Takes a tree's files, its conversation or both back to before a prompt, or to before an earlier rewind.

Nothing is erased: the files get one more entry in their history, and each log one more event.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ...protocol import events as ev
from ...protocol.content import Seen
from ...protocol.errors import Conflict, InvalidRequest
from ...protocol.requests import Rewind
from ...protocol.rewind import RewindPoint, RewindPoints, RewindReport
from ...protocol.text import some
from ..core.session import Session
from ..core.tree import Tree
from ..workspaces.changes.applying import Applied
from ..workspaces.changes.history import HistoryEntry
from ..workspaces.changes.recovery import taken_back
from ..workspaces.changes.undo import UndoOutcome, UndoWrite, as_entries
from ..workspaces.logged import LoggedChange
from ..workspaces.shared import author_of, workspace_of
from .moments import Moment, Past

_NAMED_FILES = 100


class Rewinder:
    """Answers one request, from the tree's past as it was read for it."""

    def __init__(self, tree: Tree, past: Past, entries: list[HistoryEntry], lost: list[LoggedChange]) -> None:
        """`entries`: the tree's own in the change history. `lost`: the changes that it no longer has."""
        self._tree, self._past, self._entries, self._lost = tree, past, entries, lost
        self._changes = workspace_of(tree, tree.root).changes
        self._timeline = past.timeline(tree.root)
        self._present = past.prompts_in(self._timeline.events)

    @classmethod
    async def open(cls, tree: Tree) -> "Rewinder":
        changes, past = workspace_of(tree, tree.root).changes, await Past.read(tree)
        own = [each for each in past.changes if each.event.before]
        folders = {tree.root.spec.cwd, *(each.event.workspace for each in own)}
        entries = await changes.entries(tree.root.id, folders)
        numbers = {entry.seq for entry in entries}
        lost = [each for each in own if each.event.entry and each.event.entry not in numbers]
        released = [each for each in own if each.event.entry is None]
        if released and not await changes.has(each.event.before for each in released):
            lost, released = lost + released, []
        return cls(tree, past, [*as_entries((each.event, each.author) for each in released), *entries], lost)

    def points(self) -> RewindPoints:
        return RewindPoints(points=tuple(self._points()))

    async def rewind(self, request: Rewind) -> RewindReport:
        """Say what the rewind would do, and with `apply` do it."""
        tree, past = self._tree, self._past
        tree.assert_transaction()
        if (request.to, request.before_rewind, request.undo or None).count(None) != 2:
            raise InvalidRequest("Say where to go back to: one prompt, or one earlier rewind.")
        if tree.root.state.live or any(session.side_tasks for session in tree.sessions.values()):
            raise Conflict("The tree is still at work. Wait for it, or interrupt it, before you rewind.")
        moment = past.find(request.to, request.before_rewind)
        files, conversation = _parts(request, moment)
        if conversation and tree.root.state.disposed:
            raise Conflict(
                "This session was disposed, so its conversation cannot go on. Rewind only the files."
            )
        point = next(each for each in self._points() if (each.kind, each.number) == _name(moment))
        if files and point.expired:
            raise Conflict(
                f"The files from before {point.kind} {point.number} are older than `keep_changes_days`, and "
                "no longer saved. Choose a later prompt, or rewind only the conversation."
            )
        differing = await self._plan(moment) if files else await self._compare(moment)
        report = self._report(moment, point, differing, files, conversation)
        if not request.apply:
            return report
        if request.expect not in (None, report.version):
            raise Conflict(
                "Nothing was rewound: what it would do has changed since it was shown. Look again."
            )
        if not report.changes_nothing:
            with self._changes.unlogged():
                await self._apply(moment, report, differing)
        return report.model_copy(update={"applied": True})

    def _points(self) -> Iterator[RewindPoint]:
        changed: defaultdict[str, set[str]] = defaultdict(set)
        for event, author, _ in self._past.changes:
            if isinstance(event, ev.FilesChanged):
                changed[author.prompt].update(event.paths)
        last_lost = max((each.place for each in self._lost), default=0)
        for moment in self._past.moments:
            event, (kind, number) = moment.event, _name(moment)
            if isinstance(event, ev.Rewound):
                text, files, rewound = event.summary, event.restored, self._past.taken_back(moment)
            else:
                text, files = self._past.label(moment), len(changed[event.id])
                rewound = number not in self._present
            expired = moment.seq < last_lost
            yield RewindPoint(
                kind=kind,
                number=number,
                at=event.at,
                text=text,
                files=files,
                rewound=rewound,
                expired=expired,
            )

    async def _plan(self, moment: Moment) -> UndoOutcome:
        """Plan to take back all that the tree has done to its files since, its undos and rewinds too."""
        if isinstance(event := moment.event, ev.Rewound):
            kind, since = "undo", [entry for entry in self._entries if entry.seq > event.history_at]
        else:
            prompts = {each.event.id for each in self._past.prompts[moment.number - 1 :]}
            kind, since = "rewind", [entry for entry in self._entries if entry.author.prompt in prompts]
        return await self._changes.plan_undo(since, kind)

    async def _compare(self, moment: Moment) -> UndoOutcome:
        """Find the files that differ from then. A conversation is rewound even if its folder is gone."""
        there = all(Path(folder).is_dir() for folder in {entry.workspace for entry in self._entries})
        return await self._plan(moment) if there else UndoOutcome()

    def _unsaved(self, moment: Moment) -> list[str]:
        """Name the files that changed since, by the logs, but that this tree's history cannot put back."""
        copied = (each for each in self._past.changes if not each.event.before)
        later = (each for each in (*copied, *self._lost) if each.place > moment.seq)
        return sorted({path for each in later for path in each.event.paths})

    def _report(
        self, moment: Moment, point: RewindPoint, differing: UndoOutcome, files: bool, conversation: bool
    ) -> RewindReport:
        then = self._timeline.until(moment.seq) if conversation else self._timeline.events
        prompts, done = self._past.prompts_in(then), differing if files else UndoOutcome()
        text, attachments = self._past.draft(moment) if conversation else ("", ())
        report = RewindReport(
            applied=False,
            point=point,
            rewinds_files=files,
            rewinds_conversation=conversation,
            files=done.files,
            removed=done.removed,
            kept=done.kept,
            prompts_dropped=tuple(sorted(self._present - prompts)),
            prompts_restored=tuple(sorted(prompts - self._present)),
            warnings=(*done.warnings, *self._warnings(moment, then, files)),
            text=text,
            attachments=attachments,
            changes_nothing=not done.files and _said(then) == _said(self._timeline.events),
        )
        shown = ascii((report.model_dump(), done.version, len(self._past.moments)))
        return report.model_copy(update={"version": hashlib.sha256(shown.encode()).hexdigest()[:16]})

    def _warnings(self, moment: Moment, then: Sequence[ev.AnyEvent], files: bool) -> Iterator[str]:
        root = self._tree.root
        if files and (unsaved := self._unsaved(moment)):
            yield (
                "Changed before this session was forked or imported, so only the original can restore them: "
                f"{some(unsaved)}."
            )
        merges = (merge for merge in root.state.merges.values() if merge.seq > moment.seq)
        if files and (waiting := [merge.name for merge in merges if not merge.landed]):
            yield f"The unmerged work of {some(waiting)} stays in its worktree."
        if files and root.state.running_jobs:
            yield "Background jobs go on running, and may change files again."
        withdrawn = {each.message for each in _unread(root, then) if isinstance(each, ev.MessageWithdrawn)}
        for message in root.state.messages.values():
            if message.id in withdrawn and message.sender == "person":
                yield f"A message that is still queued is withdrawn: {' '.join(message.text[:200].split())}"

    async def _apply(self, moment: Moment, report: RewindReport, differing: UndoOutcome) -> None:
        past, root = self._past, self._tree.root
        to_prompt = report.point.kind == "prompt"
        left = (*differing.kept, *self._unsaved(moment), *(() if report.rewinds_files else differing.files))
        rewound = ev.Rewound(
            number=len(past.rewinds) + 1,
            prompt=moment.number if to_prompt else None,
            takes_back=None if to_prompt else moment.number,
            files=report.rewinds_files,
            restored=len(report.files),
            kept=report.kept,
            left_at=root.state.seq,
            history_at=await self._changes.mark(),
            note=_note(report, sorted(set(left))),
        )
        events: list[ev.AnyEvent] = [rewound]
        if report.rewinds_conversation:
            events = _going_back(root, self._timeline.until(moment.seq), rewound, moment.seq)
        if report.rewinds_files and differing.write:
            await self._write_and_log(differing.write, report, events)
        else:
            await root.commit(*events)
        if report.rewinds_conversation:
            if root.kit:
                root.kit.seen = {Path(path): digest for path, digest in root.state.seen.items()}
            await _rewind_children(past, root, moment, rewound)

    async def _write_and_log(
        self, write: UndoWrite, report: RewindReport, events: Sequence[ev.AnyEvent]
    ) -> None:
        """Restore the files and log it with `events`. Unless both are done, neither is."""
        root = self._tree.root
        done = await self._changes.write_undo(author_of(self._tree, root), write, awaits_log=True)
        try:
            undone = ev.ChangesUndone(
                redo=report.point.kind == "rewind",
                rewind=True,
                workspace=write.workspace,
                paths=report.files,
                before=done.entry.before,
                after=done.entry.after,
                entry=done.entry.seq,
                versions=write.change.versions(os.path.realpath(write.workspace), report.files),
            )
            await root.commit(undone, *events)
        except Exception:
            await self._changes.roll_back(done)
            raise
        await self._changes.keep(done)


async def settle(tree: Tree, done: Applied) -> None:
    """Keep the files of a rewind whose daemon died after writing them, unless the log lacks it."""
    changes, past = workspace_of(tree, tree.root).changes, await Past.read(tree)
    logged = (each.event for each in past.changes if each.event.entry == done.entry.seq)
    undone = next(logged, None)
    # A torn log may have the first of its events and not the last.
    if undone and any(each.event.seq > undone.seq for each in past.rewinds):
        await changes.keep(done)
        return
    await tree.warn(taken_back(done.intent, await changes.roll_back(done)))
    if undone:
        await tree.root.commit(_reversed(undone))


async def finish(tree: Tree) -> None:
    """Give the root's latest rewind to the children that a crash or a full disk kept it from."""
    past, rewound = await Past.read(tree), tree.root.state.rewind
    assert rewound
    # A damaged log may have lost the moment, and the tree must open all the same.
    with suppress(InvalidRequest):
        await _rewind_children(past, tree.root, past.find(rewound.prompt, rewound.takes_back), rewound)


def _reversed(undone: ev.FilesChanged | ev.ChangesUndone) -> ev.ChangesUndone:
    """Make the event that says that the files are again as they were before this one."""
    return ev.ChangesUndone(
        redo=not (isinstance(undone, ev.ChangesUndone) and undone.redo),
        workspace=undone.workspace,
        paths=undone.paths,
        before=undone.after,
        after=undone.before,
        entry=undone.entry,
        versions=tuple((new, old) for old, new in undone.versions),
    )


async def _rewind_children(past: Past, root: Session, moment: Moment, rewound: ev.Rewound) -> None:
    """Take back the conversation of each child whose log does not have this rewind yet."""
    for child, log in past.logs.items():
        has_it = any(isinstance(event, ev.Rewound) and event.number == rewound.number for event in log)
        # Another program keeps its own conversation.
        if child is root or has_it or child.state.disposed or child.spec.foreign:
            continue
        if seq := past.last_before(moment, child):
            await child.commit(*_going_back(child, past.timeline(child).until(seq), rewound, seq))


def _name(moment: Moment) -> tuple[Literal["prompt", "rewind"], int]:
    return "rewind" if isinstance(moment.event, ev.Rewound) else "prompt", moment.number


def _parts(request: Rewind, moment: Moment) -> tuple[bool, bool]:
    """Whether the files go back, and whether the conversation does. A rewind is taken back as it was made."""
    if request.files or request.conversation:
        return request.files, request.conversation
    if isinstance(moment.event, ev.Rewound):
        return moment.event.files, moment.event.keep_until is not None
    return True, True


def _said(events: Sequence[ev.AnyEvent]) -> list[int]:
    """Identify a conversation by the events that make it up."""
    kinds = ev.PromptOpened | ev.CommandRan | ev.Compacted
    return [event.seq for event in events if isinstance(event, kinds)]


def _unread(session: Session, then: Sequence[ev.AnyEvent]) -> list[ev.AnyEvent]:
    """Make the events that take the mail that came after `then` out of an inbox."""
    messages = {event.message.id for event in then if isinstance(event, ev.MessageQueued)}
    results = {event.seq for event in then if isinstance(event, ev.ResultReceived)}
    return [
        *(ev.MessageWithdrawn(message=key) for key in session.state.messages if key not in messages),
        *(
            ev.ResultSuperseded(key=key)
            for key, got in session.state.results.items()
            if got.seq not in results
        ),
    ]


def _going_back(
    session: Session, then: Sequence[ev.AnyEvent], rewound: ev.Rewound, seq: int
) -> list[ev.AnyEvent]:
    """Make the events that leave a session knowing, planning and waiting for only what it did `then`."""
    results = (event.result for event in then if isinstance(event, ev.ToolFinished))
    seen: dict[str, Seen] = {each.path: each for result in results for each in result.seen}
    plan = next((event.steps for event in reversed(then) if isinstance(event, ev.PlanUpdated)), ())
    known = {"keep_until": seq, "seen": tuple(seen.values()), "plan": plan}
    return [*_unread(session, then), rewound.model_copy(update=known)]


def _note(report: RewindReport, differing: Sequence[str]) -> str:
    """Tell the model how the files differ from what its conversation would have it believe."""
    if not report.rewinds_conversation:
        moment = f'their message "{report.point.text}"' if report.point.kind == "prompt" else "a rewind"
        but = f" They kept their own edits of: {some(report.kept, _NAMED_FILES)}." if report.kept else ""
        return (
            f"The user put the files back as they were before {moment}. Read one before you rely on it.{but}"
        )
    if not differing:
        return ""
    return (
        "The user went back to this point of the conversation, but these files have changed since, and are "
        f"not as you left them: {some(differing, _NAMED_FILES)}. Read one before you rely on it."
    )

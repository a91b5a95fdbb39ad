"""Rebuilding a tree from its logs, and completing whatever a crash or a full disk left half written."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from ...protocol import events as ev
from ...protocol.content import Result
from ...protocol.errors import StorageFailed
from ...protocol.spec import SessionSpec
from ..logs.jsonl import Stored
from . import lineage, resuming
from .endings import loose_ends
from .jobs import lost_jobs
from .session import Session
from .tree import Tree, stop_tasks

_WHY: dict[ev.PauseReason, str] = {
    "crash": "The daemon ended unexpectedly",
    "shutdown": "The daemon was stopped",
    "storage": "A log could not be written",
    "fork": "The session was forked",
    "import": "The session was exported",
}


async def restore(tree: Tree, root: Stored, known: Iterable[str], reason: ev.PauseReason = "crash") -> None:
    """Fold every log of the tree. `known`: sessions whose own logs say that they belong to it."""
    logs = {tree.root.id: root}
    pending = [*known, *_spawned(root)]
    while pending:
        if (session := pending.pop()) not in logs:
            logs[session] = await tree.logs.read(session, mend=True)
            pending += _spawned(logs[session])
    claimed: dict[str | None, list[SessionSpec]] = {}
    for first in (event for log in logs.values() for event in log.events[:1]):
        if isinstance(first, ev.SessionCreated):
            claimed.setdefault(first.spec.parent, []).append(first.spec)
    _fold(tree, tree.root, logs, claimed)
    # Where nothing can be written, the tree still opens, halted.
    with suppress(StorageFailed):
        async with tree.transaction():
            for session in tree.sessions.values():
                # A child's first run is opened by `_complete`.
                if _at_work(logs[session.id]) and (session.state.run or session is tree.root):
                    await session.commit(*tree.opening(session))
                if damage := logs[session.id].damage:
                    await session.commit(ev.Notice(text=damage))
                    if session.parent:
                        await tree.root.commit(ev.Notice(text=f"{session.spec.name}: {damage}"))
            await suspend(tree, reason, logs)


async def suspend(tree: Tree, reason: ev.PauseReason, logs: dict[str, Stored] | None = None) -> None:
    """Leave the logs consistent, with nothing running and every open run paused."""
    tree.assert_transaction()
    await stop_tasks(tree.sessions.values())
    times = [event.at for log in (logs or {}).values() for event in log.events[-1:]]
    since = max(times or [s.state.updated or tree.now() for s in tree.sessions.values()])
    await _complete(tree, tree.root)
    if tree.root.state.rewind and tree.root.children and (finish := tree.services.finish_rewind):
        await finish(tree)
    for session in lineage.walk(tree.root):
        session.draft.clear()
        await session.commit(*lost_jobs(session, _WHY[reason]))
        if session.state.live:
            await _pause(session, reason, None if reason == "shutdown" else since)
    tree.feed.halt(None)


async def tell_of_remade_logs(tree: Tree, since: datetime) -> None:
    """Warn of each session whose log recovery has had to begin again."""
    for session in tree.sessions.values():
        if session.state.created and since <= session.state.created <= tree.now():
            with suppress(StorageFailed):
                await tree.warn(
                    f"{session.spec.name}: its log was missing, and was made again from its parent's."
                )


def _fold(
    tree: Tree, session: Session, logs: dict[str, Stored], claimed: dict[str | None, list[SessionSpec]]
) -> None:
    """Apply a session's events to its state, then do the same for its children.

    `claimed`: by parent, the sessions whose own logs name it.
    """
    state = session.state
    # A lost line may have been the record that a call began.
    for event in logs[session.id].events:
        if event.seq > state.seq + 1:
            state.started_calls.update(state.open_calls)
        session.census.apply(session, event)
    if logs[session.id].damage:
        state.started_calls.update(state.open_calls)
    specs = {child: spawned.spec for child, spawned in session.state.children.items()}
    for spec in claimed.get(session.id, ()):
        specs.setdefault(spec.id, spec)
    for spec in specs.values():
        _fold(tree, tree.adopt(spec, session), logs, claimed)


async def _complete(tree: Tree, parent: Session) -> None:
    """Write the missing half of each change that spans a parent's log and a child's."""
    for child in parent.children:
        state, received = child.state, parent.state.received.get(child.id, 0)
        if child.id not in parent.state.children:
            await parent.commit(ev.ChildSpawned(spec=child.spec, task=state.title))
        if state.run == 0 and not state.disposed:
            await tree.begin_log(parent, parent.state.children[child.id])
        if state.live and received >= state.run:
            await child.commit(ev.RunFinished(result=await _copy_of_result(tree, child, received)))
        await _complete(tree, child)
        await tree.report(child)
        await resuming.supersede(child)
        if state.live:
            await tree.wake_above(child)


async def _copy_of_result(tree: Tree, child: Session, run: int) -> Result:
    """Fetch from the parent's log a result that the child's own has lost."""
    for event in (await tree.logs.read(child.spec.parent or "")).events:
        if isinstance(event, ev.ResultReceived) and (event.child, event.result.run) == (child.id, run):
            return event.result
    return Result(run=run, status="failed", reason="internal", error="Its result was lost to a damaged log.")


async def _pause(session: Session, reason: ev.PauseReason, since: datetime | None) -> None:
    """Close what the session's step left open, and pause its run."""
    events = loose_ends(session, _WHY[reason], keep_unstarted=True)
    # A quota pause would have ended by itself, but only with the environment that is now gone.
    if session.state.pause is None or session.state.pause.reason == "quota":
        events.append(ev.RunPaused(reason=reason, detail=f"{_WHY[reason]}.", since=since))
    await session.commit(*events)


def _at_work(log: Stored) -> bool:
    """Whether a log ends in mid-run. The line that opened the run may have been torn off or damaged."""
    for event in reversed(log.events):
        if isinstance(event, ev.RunFinished | ev.SessionDisposed):
            break
        if isinstance(event, ev.MessageQueued | ev.HandedOver | ev.ModelReplied | ev.RunPaused):
            return True
    return False


def _spawned(log: Stored) -> list[str]:
    """List the ids of the children that a log started."""
    return [event.spec.id for event in log.events if isinstance(event, ev.ChildSpawned)]

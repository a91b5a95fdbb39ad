"""What a coordinator does with its children. A coordinator is a worker with no model: it only directs them.

It keeps nothing in memory that matters. A child is known by its name, so `work` can start again from the top
after a crash or a `resume`, and find what is already done. Every wait is a timing point, so it replays.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from ...policies.limits import Position, admit
from ...protocol import events as ev
from ...protocol.content import Message, Text
from ...protocol.errors import Conflict, LimitReached
from ...protocol.spec import ChildRequest, Orders, SessionSpec
from ..core import lineage
from ..core.endings import INTERRUPTED
from ..core.opening import Opening
from ..core.ports import WorkerKind
from ..core.run import hand_over, launch
from ..core.session import Session
from ..core.spawn import delegate, derived_id
from ..core.tree import Tree

_RESULT_CHARACTERS = 300
"""How much of each result a root's model is shown, if a later prompt gives it the session."""


class CoordinatorKind(WorkerKind):
    """The kind of the sessions whose spec names `worker`. A subclass adds `open`."""

    worker: str

    def takes(self, spec: SessionSpec) -> bool:
        return spec.worker == self.worker

    async def accept(self, tree: Tree, spec: SessionSpec, orders: Orders | None, opening: Opening) -> None:
        if orders is None or orders.worker != self.worker:
            raise Conflict(
                f"{spec.name} only directs its {self.worker}, and has no model to read this. "
                "Address one of its children."
            )
        admit(Position(spec.depth + 1, 0, 0), opening.prompt.limits)

    def require_model(self, session: Session) -> None:
        # A root at rest has one again with its next message.
        if session.parent or session.state.live:
            raise Conflict(
                f"{session.spec.name} only directs its {self.worker}, and has no model of its own."
            )

    async def compact(self, tree: Tree, session: Session, focus: str | None) -> None:
        raise Conflict(f"The last prompt only ran {self.worker}. Send a message first, and compact after it.")


class Crew:
    """One coordinator's children. A child's result is its `state.result`, once it is not `state.live`."""

    def __init__(self, tree: Tree, session: Session) -> None:
        self._tree, self._session = tree, session
        self._tries = Counter[str]()

    def briefing(self) -> ev.MessageQueued:
        """Return the latest message with orders: for a child its task, and for a root its prompt."""
        queued = (
            each for each in reversed(self._session.history or ()) if isinstance(each, ev.MessageQueued)
        )
        return next(each for each in queued if each.message.orders)

    def child(self, name: str) -> Session | None:
        """Return the child of this name, if it has been started."""
        return self._session.named.get(name)

    async def start(self, request: ChildRequest, *, held: bool = False) -> Session:
        """Return the child of this name, and first start it if need be, as soon as there is a slot.

        `held`: its work stays in its worktree until `merge`. Raises `AxlError` if the child is refused.
        """
        while not (child := await self.try_start(request, held=held)):
            await self.wait(for_slot=True)
        return child

    async def try_start(self, request: ChildRequest, *, held: bool = False) -> Session | None:
        """As `start`, but return None if no slot is free now."""
        tree, session = self._tree, self._session
        if child := self.child(request.name):
            return child
        # The workspace of a child that lost its slot may still be on its way out, so each try has its own.
        self._tries[request.name] += 1
        identity = derived_id(session.id, request.name, self._tries[request.name])
        try:
            return await delegate(tree, session, identity, request, held=held)
        except LimitReached:
            await tree.schedule.look(session)
            if session.spec.depth + 1 + bool(tree.services.orders_for(request)) > tree.prompt.limits.depth:
                raise
            if self._stuck():
                raise
            return None

    async def wait(self, *, for_slot: bool = False) -> None:
        """Wait for mail, such as a result, and take it. `for_slot`: or until a start is worth trying."""
        state = self._session.state
        if for_slot:
            await self._until(lambda: state.has_mail or self.can_start(), anywhere=True)
        else:
            await self._until(lambda: state.has_mail or not lineage.has_live_children(self._session))
        await self.take_mail()

    async def wait_for(self, children: Sequence[Session]) -> None:
        """Wait until none of these children is at work."""
        await self.take_mail()
        while any(child.state.live for child in children):
            await self.wait()

    async def take_mail(self) -> None:
        """Empty the inbox, which frees the slots of the children that have ended. `work` begins with it."""

        async def cut(_: Sequence[str]) -> int:
            return _RESULT_CHARACTERS

        await hand_over(self._tree, self._session, cut)

    def can_start(self) -> bool:
        """Whether `try_start` would settle anything now: a slot is free, or none ever will be."""
        return self._has_slot() or self._stuck()

    async def merge(self, child: Session) -> str:
        """Merge a finished child's work through the queue. Raises `Conflict` if that is refused."""
        await self._tree.schedule.look(self._session)
        return await self._tree.workspace(child).own_work().merge_for(self._session)

    async def send(self, child: Session, message: Message) -> None:
        """Set a child to work again, as soon as there is a slot. Raises `LimitReached` if none will come."""
        tree = self._tree
        while message.id not in child.state.seen_messages:
            try:
                async with tree.schedule.turn(self._session, "message"):
                    tree.admit(child, tree.prompt.limits)
                    await tree.send(child, message)
                    launch(tree)
            except LimitReached:
                await tree.schedule.look(self._session)
                if self._stuck():
                    raise
                await self.wait(for_slot=True)

    async def stop(self, child: Session) -> None:
        """Abort the run of a child, and of all below it."""
        async with self._tree.schedule.turn(self._session, "stop"):
            await self._tree.end(child, INTERRUPTED, own=False)

    async def answer(self, text: str, *, failed: bool = False) -> None:
        """Give the run's text. If it has `failed`, the run ends as the worker's `no_answer` says."""
        part = Text(text=text, phase="commentary" if failed else None)
        await self._session.commit(ev.ModelReplied(model=ev.NO_MODEL, parts=(part,)))

    async def _until(self, ready: Callable[[], bool], *, anywhere: bool = False) -> None:
        changed = self._tree.feed.committed if anywhere else self._session.changed
        await self._tree.schedule.until(self._session, ready, changed)

    def _has_slot(self) -> bool:
        try:
            lineage.reserve(self._tree.root, (), self._tree.prompt.limits, self._session)
        except LimitReached:
            return False
        return True

    def _stuck(self) -> bool:
        """Whether all slots are held by sessions that only wait for others, so that none will come free."""
        holders = lineage.holders(self._tree.root)
        waits = (
            (each.spec.worker or lineage.has_live_children(each))
            if each.state.live
            else not (each.parent and (each.parent.spec.worker or not each.parent.state.open_calls))
            for each in holders
        )
        return not self._has_slot() and not lineage.has_live_children(self._session) and all(waits)

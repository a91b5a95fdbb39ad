"""What an agent's delegation tools do to its own children."""

from collections.abc import Iterator, Sequence

from ....agents.mail import from_axl
from ....agents.tools.registry import in_running_order
from ....policies.authority import allow_check
from ....protocol.content import Message
from ....protocol.errors import Conflict, InvalidRequest, NotFound
from ....protocol.events import ModelReplied, RunWaiting, SessionConfigured
from ....protocol.graph import WORKER, listed, orders_text
from ....protocol.spec import ChildRequest, Orders
from ....protocol.state import text_of
from ...core import lineage
from ...core.endings import INTERRUPTED
from ...core.opening import Opening
from ...core.run import launch, wait_for_children
from ...core.session import Session
from ...core.spawn import check_text, delegate, derived_id, notes_on
from ...core.tree import Tree
from .asking import ask


class OwnChildren:
    """The delegation tools' `Children`, for one session."""

    def __init__(self, tree: Tree, session: Session) -> None:
        self._tree, self._session = tree, session

    async def spawn(self, request: ChildRequest, orders: Orders | None = None) -> str:
        child = await delegate(self._tree, self._session, self._call_id(), request, orders=orders)
        return child.spec.name

    def notes(self, child: str) -> list[str]:
        return notes_on(self._find(child).spec)

    async def message(self, child: str, text: str, interrupt: bool, check: str | None) -> None:
        check_text(text, "message")
        if check is not None:
            allow_check(lineage.authority(self._session, plan=False), check := check.strip())
            text += "\n\n" + from_axl(
                f"Your check is now: {check}" if check else "You have no check any more."
            )
        message = Message(id=self._call_id(), sender="parent", text=text)
        await self._send(self._find(child), message, interrupt=interrupt, check=check)

    async def order(self, graph: str | None, orders: Orders) -> str:
        if graph is None and not (orders.retry or orders.cancel):
            return await self.spawn(ChildRequest(name=WORKER, task=orders_text(orders)), orders)
        graphs = [child.spec.name for child in self._session.children if child.spec.worker == WORKER]
        if graph is None and len(graphs) != 1:
            raise InvalidRequest(f"Say which `graph`. Yours: {listed(graphs)}.")
        target = self._find(graph or graphs[0])
        await self._send(
            target, Message(id=self._call_id(), sender="parent", text=orders_text(orders), orders=orders)
        )
        return target.spec.name

    async def ask_parent(self, question: str) -> str:
        check_text(question, "question")
        return await ask(self._tree, self._session, self._call_id(), question)

    async def _send(
        self, target: Session, message: Message, *, interrupt: bool = False, check: str | None = None
    ) -> None:
        async with self._tree.schedule.turn(self._session, "message"):
            if message.id not in target.state.seen_messages:
                self._tree.admit(target, self._tree.prompt.limits)
                opening = Opening(self._tree.terms, self._tree.prompt)
                await self._tree.services.worker_for(target.spec).accept(
                    self._tree, target.spec, message.orders, opening
                )
                if check is not None:
                    spec = target.spec.model_copy(update={"check": check or None})
                    await target.commit(SessionConfigured(spec=spec))
                await self._tree.send(target, message, interrupt=interrupt)
                launch(self._tree)

    async def stop(self, child: str) -> bool:
        async with self._tree.schedule.turn(self._session, "stop"):
            return bool(await self._tree.end(self._find(child), INTERRUPTED, own=False))

    async def wait(self, children: Sequence[str]) -> list[str]:
        tree, session, state = self._tree, self._session, self._session.state
        async with tree.schedule.turn(session, "look"):
            chosen = [self._own(self._find(child)) for child in children] or session.children
            unread = filter(None, map(lineage.unread, chosen))
            news = state.messages or any(got.result.status != "completed" for got in unread)
            if (live := tuple(child.spec.name for child in chosen if child.state.live)) and not news:
                await session.commit(RunWaiting(children=live))
        await wait_for_children(tree, session)
        await tree.schedule.look(session)
        return [child.spec.name for child in session.children if child.state.live]

    async def answer(self, child: str) -> str:
        target = self._find(child)
        await self._tree.schedule.look(self._session)
        result = target.state.result
        if result is None:
            raise Conflict(f"{child} has not answered yet. Its result will reach you by itself.")
        if not result.truncated:
            return result.text
        events = reversed((await self._tree.logs.read(target.id)).events)
        answers = (text_of(event) for event in events if isinstance(event, ModelReplied))
        return next((text for text in answers if text.startswith(result.text)), result.text)

    async def diff(self, child: str) -> str:
        target = self._find(child)
        await self._tree.schedule.look(self._session)
        work = self._tree.workspace(target).own_work()
        if (found := await work.diff()).diffstat:
            return f"Not merged: {found.diffstat}\n{found.patch}"
        patch = await work.last_merge()
        return f"All its work is merged. Its last merge:\n{patch}" if patch else "It has no unmerged work."

    async def merge(self, child: str) -> str:
        await self._tree.schedule.look(self._session)
        return await self._tree.workspace(self._find(child)).own_work().merge_for(self._session)

    def _find(self, child: str) -> Session:
        """Find a child. One of a coordinator counts too, as `COORDINATOR/NAME`, or by a name of its own."""
        for own in self._session.children:
            if child in (own.spec.name, own.id):
                return own
        below = dict(_directed(self._session))
        fitting = [each for each in below.values() if child in (each.id, each.spec.name)]
        if found := below.get(child) or (len(fitting) == 1 and fitting[0]):
            return found
        names = ", ".join(own.spec.name for own in self._session.children[-20:]) or "none"
        raise NotFound(f"You have no child named {child!r}. Yours: {names}.")

    def _own(self, below: Session) -> Session:
        """Return the agent's own child through which this one's result comes."""
        return next(each for each in lineage.upwards(below) if each.parent is self._session)

    def _call_id(self) -> str:
        # These tools run in order, so the first open call is the one that is running.
        state = self._session.state
        return derived_id(state.spec.id, state.replied_at, in_running_order(state.open_calls.values())[0].id)


def _directed(session: Session, stem: str = "") -> Iterator[tuple[str, Session]]:
    """Yield, each with its path, the children of the session's coordinators, and of theirs."""
    for child in session.children:
        if stem:
            yield stem + child.spec.name, child
        if child.spec.worker:
            yield from _directed(child, f"{stem}{child.spec.name}/")

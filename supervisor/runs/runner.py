"""Supervising one run: the agent's loop, its waits for children, its check, and its one result."""

import importlib
import logging
import secrets
from dataclasses import replace
from functools import partial

import anyio
import anyio.to_thread

from ...agents import loop
from ...agents.loop import RunEnded
from ...agents.models.port import ContextOverflow, ModelFailed, ModelMisconfigured
from ...protocol import events as ev
from ...protocol.content import Message, ToolCall, ToolResult
from ...protocol.errors import AxlError, BadConfiguration, Halted, NotAllowed
from ...protocol.state import SessionState
from ...protocol.tasks import background, first_cause
from .. import faults
from ..services import Services
from ..trees import lineage, resuming
from ..trees.endings import Ending
from ..trees.session import Session
from ..trees.timing import CHECK_CALL
from ..trees.tree import Tree
from .instructions import fresh_instructions
from .model import SupervisedModel
from .tools import equip, kit_of, tenancy_of

CHECK_RETURNS = 3
_CLOCK_SECONDS = 60


async def supervise(services: Services, tree: Tree, session: Session) -> None:
    """Whatever goes wrong ends this run with a result, and touches no sibling."""
    try:
        async with background() as tasks:
            tasks.start_soon(_keep_time, tree, session)
            await session.load_history()
            await equip(services, tree, session)
            await services.files.prepare(session, lambda owner: _set_up(services, tree, owner))
            if tenancy := tenancy_of(services, tree, session):
                await tenancy.begin()
            await (await _kind_of(session))(services, tree, session).run()
    except Exception as error:
        ending = ending_for(error)
        session.draft.clear()
        async with tree.timing.turn(session, "fail", ending):
            if session.state.live:
                await tree.end(session, ending)


class Runner:
    """The agent loop's `Agent`."""

    def __init__(self, services: Services, tree: Tree, session: Session) -> None:
        self._files, self._tree, self._session = services.files, tree, session
        self._home = services.home
        self._kit = kit_of(services, tree, session)
        self._model = SupervisedModel(services, tree, session)
        self._requester = tree.timing.requester(session, self._model)

    async def run(self) -> None:
        tree, session, state = self._tree, self._session, self.state
        while True:
            await self._wait_for_children()
            if state.checks <= CHECK_RETURNS and (state.has_mail or not state.answered):
                await self._work()
            await self.look()
            last = not state.has_mail and not lineage.has_live_children(session)
            ending = await self._conclude() if last or state.checks > CHECK_RETURNS else None
            async with tree.timing.turn(session, "settle", ending):
                if ending and ending.reason == "check_failed":
                    await tree.end(session, ending)
                elif state.has_mail:
                    continue
                elif lineage.has_live_children(session):
                    await session.commit(ev.RunWaiting())
                elif ending:
                    await tree.end(session, ending)
                if not state.live:
                    return

    @property
    def state(self) -> SessionState:
        return self._session.state

    @property
    def max_steps(self) -> int:
        role, most = self.state.spec.role, self._tree.prompt.limits.steps
        return min(most, (role and role.max_steps) or most)

    def ordered(self, call: ToolCall) -> bool:
        return call.name in self._model.tools and self._model.tools[call.name].ordered

    async def call(self, call: ToolCall) -> ToolResult:
        if trace := self._tree.trace:
            trace.begin_call(self._session, call, known=call.name in self._model.tools)
        run = partial(self._kit.call, call, self._model.tools)
        return await self._tree.timing.call(self._session, call, run)

    async def look(self) -> None:
        await self._tree.timing.look(self._session)

    async def record(self, *events: ev.AnyEvent) -> None:
        await self._session.commit(*events)

    async def tell(self, text: str) -> None:
        await self.record(ev.MessageQueued(message=Message(id=secrets.token_hex(6), sender="axl", text=text)))

    async def take_mail(self) -> None:
        session, state = self._session, self.state
        if session.compact_wanted:
            session.compact_wanted = False
            await self._requester.compact()
        if tenancy := lineage.tenancy(session):
            await tenancy.tell(session)
        for text in await fresh_instructions(self._home, self._tree, session, self._model):
            await self.tell(text)
        await self.look()
        while state.has_mail:
            results = dict(state.results)
            if self._files.to_merge(session):
                async with self._tree.timing.merging(session):
                    await self._files.merge_results(session)
            texts = [received.result.text for received in results.values()]
            characters = await self._requester.make_room(texts) if texts else None
            async with self._tree.timing.turn(session, "hand_over"):
                # If more came meanwhile, go round again: results that are ready together share a request.
                if results.keys() == state.results.keys():
                    await self.record(
                        ev.HandedOver(
                            messages=tuple(state.messages),
                            results=tuple(results),
                            result_characters=characters,
                        )
                    )
                    return

    async def _work(self) -> None:
        await loop.work(self, self._requester)

    async def _wait_for_children(self) -> None:
        while self.state.waiting:
            async with self._tree.transaction():
                if self.state.waiting and not lineage.has_live_children(self._session):
                    # The run that it waited for was lost with a damaged line.
                    await self.record(ev.HandedOver())
                if not self.state.waiting:
                    return
            await self._session.changed.wait()

    async def _conclude(self) -> Ending | None:
        """How the run ends if nothing more arrives. None: a failed check sends the agent back to work."""
        state, check = self.state, self.state.spec.check
        if check and state.answered:
            self._session.draft.activity("checking")
            try:
                call = ToolCall(id=CHECK_CALL, name="check", arguments=check)
                run = partial(self._kit.command, check, by_person=False)
                result = await self._tree.timing.call(self._session, call, run)
            except NotAllowed as refusal:
                # The agent can do nothing about this, so it does not go back to work.
                ending = Ending("failed", "check_failed", f"Its check was not run. {refusal}", check="failed")
                return replace(ending, diffstat=await self._files.diffstat(self._session))
            await self.record(ev.CommandRan(by="check", command=check, result=result))
            if result.error and state.checks <= CHECK_RETURNS:
                return None
        if state.checks > CHECK_RETURNS:
            ending = Ending("failed", "check_failed", f"Its check still fails: {check}", check="failed")
        elif state.answered:
            ending = Ending(check="passed" if check else None)
        else:
            ending = self._no_answer()
        return replace(ending, diffstat=await self._files.diffstat(self._session))

    def _no_answer(self) -> Ending:
        replies = (event for event in reversed(self._model.history) if isinstance(event, ev.ModelReplied))
        match next(replies).end:
            case "length":
                return Ending(
                    "failed", "cut_off", "The answer was cut at the output limit. Raise `max_output_tokens`."
                )
            case "filtered":
                return Ending("failed", "cut_off", "The provider's content filter stopped the answer.")
            case _:
                return Ending(
                    "failed", "empty_answer", "The model gave an empty answer. Try again, or use another."
                )


async def _kind_of(session: Session) -> type[Runner]:
    if not session.spec.foreign:
        return Runner
    # The ACP SDK takes a second to import.
    module = await anyio.to_thread.run_sync(importlib.import_module, "..foreign.runner", __package__)
    return module.ForeignRunner


async def _set_up(services: Services, tree: Tree, owner: Session) -> ToolResult | None:
    command = tree.terms.settings.worktree_setup
    if command and (tenancy := tenancy_of(services, tree, owner)):
        await tenancy.begin(set_up=False)
    return await kit_of(services, tree, owner).command(command, by_person=True) if command else None


async def _keep_time(tree: Tree, session: Session) -> None:
    """End a spent budget of minutes even in mid-step, and (for the root) a quota pause that is over."""
    state, minutes = session.state, lineage.budget_of(session, tree.prompt.limits).minutes
    while minutes or session is tree.root:
        seconds = None
        if state.pause and state.pause.until and session is tree.root:
            seconds = (state.pause.until - tree.now()).total_seconds()
            if seconds <= 0:
                async with tree.transaction():
                    await resuming.carry_on(tree)
                continue
        elif minutes and not state.pause:
            if spent := lineage.overspent(session, tree.prompt, tree.now(), only_time=True):
                await tree.end_above(spent[0], Ending("failed", "budget", spent[1]))
            seconds = max(0.001, 60 * minutes - state.seconds(tree.now(), this_prompt=True))
        # The wall clock is read again now and then, since it runs on while a laptop sleeps.
        with anyio.move_on_after(seconds and min(seconds, _CLOCK_SECONDS)):
            await session.changed.wait()


def ending_for(error: BaseException) -> Ending:
    match error := first_cause(error):
        case Halted():
            raise error
        case RunEnded():
            return Ending("failed", error.reason, str(error))
        case ModelMisconfigured() | BadConfiguration():
            return Ending("failed", "configuration", str(error))
        case ContextOverflow():
            return Ending("failed", "context", f"The request does not fit the model's window. {error}")
        case ModelFailed():
            return Ending("failed", "provider", str(error))
        case AxlError():
            return Ending("failed", "internal", str(error))
        case _:
            logging.getLogger("axl").error("A run failed", exc_info=error)
            return Ending("failed", "internal", faults.describe(error))

"""Runs the attempts, has one chosen, and merges its work.

The choice is logged before anything is merged, so a run that goes on after a crash keeps to it.
"""

import itertools
import re
from collections.abc import Sequence
from functools import partial

import anyio.to_thread

from ....agents.loop import RunEnded
from ....agents.mail import message_text
from ....protocol import events as ev
from ....protocol.attempts import MOST_ATTEMPTS, Attempt, Verdict, requests_of
from ....protocol.content import Message, Receipt, ResultKey
from ....protocol.errors import AxlError, Conflict, Halted, LimitReached
from ....protocol.spec import ChildRequest
from ... import faults
from ...core.endings import Ending
from ...core.opening import Opening
from ...core.ports import Worker
from ...core.session import Session
from ...core.spawn import plan_child
from ...core.tools import kit_of
from ...core.tree import Tree
from ..crew import Crew
from . import choosing, wording
from .choosing import Entrant
from .weakening import bears_on_tests, weakens

MERGE_RETURNS = 3
_RETURN = "chosen-"


class AttemptsWorker(Worker):
    """Directs the attempts at the task of its session's latest orders."""

    def __init__(self, tree: Tree, session: Session) -> None:
        self._tree, self._session, self._crew = tree, session, Crew(tree, session)
        self._briefing = self._crew.briefing()
        self._task = message_text(self._briefing.message)
        self._suffix = self._free_suffix()
        self._failure = Ending("failed", "empty_answer", "No attempt was chosen.")

    async def work(self) -> None:
        await self._crew.take_mail()
        logged = (
            each for each in reversed(self._session.history or ()) if isinstance(each, ev.AttemptsJudged)
        )
        judged = next((each for each in logged if each.seq > self._briefing.seq), None)
        # With no winner it looks again, since a person may have helped an attempt along since.
        if not (judged and judged.verdict.winner):
            judged = await self._choose(await self._run_attempts())
        if judged.verdict != self._session.state.verdict:
            await self._session.commit(ev.AttemptsJudged(verdict=judged.verdict, receipt=judged.receipt))
        await self._deliver(judged.verdict)

    def no_answer(self) -> Ending:
        return self._failure

    def _free_suffix(self) -> str:
        """Find an ending for the children's names that none from a root's earlier prompts has."""
        spawns = self._session.state.children.values()
        taken = {each.spec.name for each in spawns if each.seq < self._briefing.seq}
        suffixes = itertools.chain([""], (f"-round-{number}" for number in itertools.count(2)))
        names = ("judge", *(f"attempt-{number + 1}" for number in range(MOST_ATTEMPTS)))
        return next(suffix for suffix in suffixes if taken.isdisjoint(name + suffix for name in names))

    async def _run_attempts(self) -> list[Entrant]:
        """Run them all at once, or in turn until one passes with the existing tests intact."""
        crew, orders = self._crew, self._briefing.message.orders
        assert orders and orders.request
        shared = {"task": self._task, "check": orders.request.check or self._session.spec.check}
        requests = [
            each.model_copy(update={"name": f"attempt-{number}{self._suffix}", **shared})
            for number, each in enumerate(requests_of(orders.request), 1)
        ]
        entrants: list[Entrant] = []
        for batch in ([each] for each in requests) if orders.request.in_turn else [requests]:
            children = await self._start(batch, requests)
            await crew.wait_for(children)
            entrants += [await self._measure(child) for child in children]
            if any(not each.attempt.weakened for each in choosing.finalists(entrants)):
                break
        return entrants

    async def _start(self, batch: Sequence[ChildRequest], everyone: Sequence[ChildRequest]) -> list[Session]:
        """Start a batch. Before the first, refuse any attempt's wrong model or agent, while that is free."""
        tree, crew = self._tree, self._crew
        try:
            for request in () if crew.child(everyone[0].name) else everyone:
                await plan_child(tree, self._session, "", request, Opening(tree.terms, tree.prompt))
            return [await crew.start(request, held=True) for request in batch]
        except Halted:
            raise
        except AxlError as error:
            raise RunEnded("configuration", f"An attempt could not start. {error}") from error

    async def _measure(self, child: Session) -> Entrant:
        """Look at what an attempt that has ended left in its worktree."""
        result, check, work = (
            child.state.result,
            child.spec.check or "",
            self._tree.workspace(child).own_work(),
        )
        assert result
        diff, texts = await work.diff(), await work.texts(partial(bears_on_tests, check=check))
        weakened = await anyio.to_thread.run_sync(
            lambda: tuple(
                path for path, (old, new) in sorted(texts.items()) if weakens(path, old, new, check)
            )
        )
        counts = {word: int(number) for number, word in re.findall(r"(\d+) (file|ins|del)", diff.diffstat)}
        attempt = Attempt(
            name=child.spec.name,
            model=child.spec.model_name,
            status=result.status,
            check=result.check,
            weakened=weakened[:50],
            files=counts.get("file", 0),
            added=counts.get("ins", 0),
            removed=counts.get("del", 0),
            usage=self._tree.node(child).total(),
        )
        return Entrant(attempt, result.receipt or Receipt(), diff.patch)

    async def _choose(self, entrants: Sequence[Entrant]) -> ev.AttemptsJudged:
        left = choosing.finalists(entrants)
        if not left:
            winner, by, why = None, "checks", "No attempt passed."
        elif not choosing.needs_judge(left):
            winner, by, why = left[0], "checks", wording.why_alone(left[0], left, entrants)
        elif choice := choosing.by_judge(await self._ask_judge(left), left):
            winner, by = choice[0], "judge"
            why = f"The judge chose {'it' if winner else 'none'}. {choice[1]}".strip()
        else:
            (winner, why), by = choosing.by_rule(left), "rule"
        attempts = tuple(each.attempt for each in entrants)
        verdict = Verdict(attempts=attempts, winner=winner and winner.attempt.name, by=by, why=why)
        return ev.AttemptsJudged(verdict=verdict, receipt=winner and winner.receipt)

    async def _ask_judge(self, left: Sequence[Entrant]) -> str:
        """Return the answer of a new child that has no tools. Empty if it gives none."""
        tree, crew, name = self._tree, self._crew, f"judge{self._suffix}"
        env = await kit_of(tree, self._session).env()
        task = await anyio.to_thread.run_sync(lambda: env.redact(wording.brief(self._task, left)))
        await tree.schedule.look(self._session)
        # One spawn too many would end the whole tree.
        if not crew.child(name) and self._session.census.spawned[tree.prompt.id] >= tree.prompt.limits.spawns:
            return ""
        try:
            judge = await crew.start(ChildRequest(name=name, task=task, access="read", tools=()))
        except Halted:
            raise
        except AxlError:
            return ""
        await crew.wait_for([judge])
        return result.text if (result := judge.state.result) and result.status == "completed" else ""

    async def _deliver(self, verdict: Verdict) -> None:
        """Merge the winner, put the others' checkouts away, and answer."""
        children = {each.name: child for each in verdict.attempts if (child := self._crew.child(each.name))}
        winner = children.get(verdict.winner or "")
        trouble = await self._merge(winner, verdict) if winner else verdict.why
        for child in children.values():
            with faults.contained(f"release the workspace of {child.id}"):
                await self._tree.workspace(child).release()
        if not winner:
            outcome, said = f"Nothing was merged. {trouble}", self._errors(list(children.values()))
        else:
            became = f"but is not merged. {trouble}" if trouble else "and is merged."
            outcome = f"{verdict.winner} won, {became} {verdict.why}"
            said = f"Its answer:\n\n{winner.state.result.text}" if winner.state.result else ""
        kept = {name: child.id for name, child in children.items() if trouble or child is not winner}
        self._failure = self._ending(outcome, list(children.values()))
        text = wording.summary(verdict, outcome, said, kept, for_model=bool(self._session.parent))
        await self._crew.answer(text, failed=bool(trouble))

    async def _merge(self, winner: Session, verdict: Verdict) -> str:
        """Merge the winner's work. A conflict or a red check goes back to it. Returns why not, if so."""
        crew, state = self._crew, winner.state
        allowed = next(set(each.weakened) for each in verdict.attempts if each.name == verdict.winner)
        while True:
            await crew.wait_for([winner])
            merged = self._session.state.merges.get(winner.id)
            if merged and merged.landed and merged.key == ResultKey(child=winner.id, run=state.run):
                return ""
            now = (await self._measure(winner)).attempt
            if now.status != "completed":
                return f"It did not finish mending its work. {state.result and state.result.error}"
            if more := sorted(set(now.weakened) - allowed):
                return f"In mending its work it weakened existing tests: {', '.join(more)}."
            try:
                if (await self._tree.workspace(winner).changed()).paths:
                    await crew.merge(winner)
                else:
                    await self._tree.workspace(winner).own_work().merge_nothing()
                return ""
            except Conflict as refusal:
                returns = sum(each.startswith(_RETURN) for each in state.seen_messages)
                if returns >= MERGE_RETURNS or state.disposed:
                    return str(refusal)
                why = str(refusal)
            except Halted:
                raise
            except AxlError as error:
                return str(error)
            text = (
                "Your attempt was chosen, but its merge was refused. Your worktree now holds your parent's "
                f"latest files too. Mend the cause, then answer again. Your parent was told: {why}"
            )
            message = Message(id=f"{_RETURN}{returns}", sender="axl", text=text)
            try:
                await crew.send(winner, message)
            except LimitReached as full:
                return f"{why} {full}"

    def _errors(self, children: Sequence[Session]) -> str:
        """List why attempts failed, with the end of what their checks printed."""
        return "\n".join(
            " ".join(f"- {child.spec.name}: {result.error} {result.check_output or ''}".split())
            for child in children
            if (result := child.state.result) and result.error
        )

    def _ending(self, error: str, children: Sequence[Session]) -> Ending:
        """Say how the run ends if nothing was merged: for its attempts' reason, if no check had a say."""
        results = [child.state.result for child in children if child.state.result]
        if results and all(each.status == "failed" and not each.check for each in results):
            return Ending("failed", results[0].reason, f"{error} {results[0].error}")
        return Ending(
            "failed", "check_failed", error, check="failed" if any(each.check for each in results) else None
        )

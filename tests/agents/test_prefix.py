"""Requests only grow, whatever happens to a session, and a cache is written once and kept alive."""

import json
from collections import Counter, defaultdict, deque
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import anyio
import pytest
import trio.testing

from axl.agents.attachments import Loader
from axl.agents.models import remote
from axl.agents.models.accounts import Endpoint
from axl.agents.models.catalog import CatalogEntry
from axl.agents.models.port import AssistantTurn, ModelFacts, ModelRequest, ToolSpec, UserTurn
from axl.agents.models.profiles import profile_of
from axl.agents.models.providers import provider_of
from axl.agents.models.wires.encoder import Encoder
from axl.agents.models.wires.wire import WireRequest, to_json
from axl.agents.models.writers import LONGEST_WAIT_SECONDS, CacheWriters
from axl.agents.prompt import Briefing
from axl.agents.request import FORKED, TurnBuilder, build_turns, conversation
from axl.agents.requester import Requester
from axl.protocol import events as ev
from axl.protocol.content import Artifact, Reasoning, Text, ToolCall, ToolResult
from axl.protocol.requests import Options, Rewind, Send
from axl.protocol.spec import SessionSpec
from axl.supervisor.history.moments import Past
from axl.supervisor.history.rewind import Rewinder
from axl.supervisor.workers.model.requests import SupervisedModel
from support.claude_rules import content
from support.provider import MODELS, wire_body
from support.schedules import fakes
from support.schedules.world import World, play


class Changing(World):
    """Children fork, days pass, the instructions are edited, and in the end a person rewinds."""

    def __init__(self, seed, folder):
        super().__init__(seed, folder)
        self._instructions, self._days = folder / "AGENTS.md", 0
        self._instructions.unlink(missing_ok=True)
        # A fork has the results that its parent read, which one law would refuse.
        self.requests = deque(maxlen=0)

    def now(self):
        return super().now() + timedelta(days=self._days)

    def child_request(self):
        return super().child_request() | {"context": self.chance.choice(("fork", "fresh"))}

    def _act_send(self, target):
        self._days += not self.tree.live()
        self._instructions.write_text(f"Rule {self.serial()}.")
        super()._act_send(target)

    async def act_at_random(self):
        await super().act_at_random()
        for _ in range(self.chance.choice((0, 0, 3))):
            await self._settle()
            self.start(self._rewind)
            await self._settle()
            self.start(self._send("root"))

    async def _rewind(self):
        async with self.tree.transaction():
            past = await Past.read(self.tree)
            moment = self.chance.choice(past.moments[1:] or past.moments)
            where = {"to" if moment in past.prompts else "before_rewind": moment.number}
            request = Rewind(session="root", conversation=True, apply=True, **where)
            await Rewinder(self.tree, past, [], []).rewind(request)


async def prune_at_random(model, talk, window, size):
    """Prune some results now and then, since these sessions are too short for a batch to fall due."""
    calls = [call for exchange in talk.exchanges for call in exchange.results]
    if not calls or (model.state.replies + len(calls)) % 3:
        return False
    artifact = Artifact(sha256="0" * 64, name="output.txt", media_type="text/plain", size=1)
    await model.record(ev.Pruned(outputs=dict.fromkeys(calls[::2], artifact), tokens=1))
    return True


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    """Of each session of random trees: its log, and each step's request with the `seq` and window of then."""
    found, build = [], Requester._next
    asked = defaultdict(dict)

    def watched(self, window):
        step, state = build(self, window), self._model.state
        request = step.request
        asked[state.spec.id][id(request.turns)] = state.seq, (window.longest, bool(self._learned)), request
        return step

    async def answered(self, request, listener, reply=fakes.Model.reply):
        sent[id(request.turns)] = None
        sent[id(request.turns)] = await reply(self, request, listener)
        return sent[id(request.turns)]

    async def as_it_is(self, request, *, vision):
        """A request is known by its turns, which loading its attachments would copy."""
        return request

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loader, "load", as_it_is)
        patch.setattr(Requester, "_next", watched)
        patch.setattr(fakes.Model, "reply", answered)
        patch.setattr(SupervisedModel, "prune", prune_at_random)
        for seed in range(40):
            sent = {}
            asked.clear()
            logs = play(Changing(seed, tmp_path_factory.mktemp("prefix")), Changing.act_at_random).disk.events
            steps = {
                key: [(*step, sent[turns]) for turns, step in asked[key].items() if turns in sent]
                for key in logs
            }
            found += [(log, steps[key], steps.get(log[0].spec.parent)) for key, log in logs.items()]
    return found


def sent_as(request):
    # The nudge is in no log, so mail takes its place if the model said nothing to it.
    turns = request.turns[:-1] if request.turns[-1] == UserTurn("[Axl] Continue.") else request.turns
    return content(wire_body(replace(request, turns=turns), "anthropic"))


def rewritten(log, start, end):
    return any(
        event.type in ("compacted", "pruned", "rewound") or (isinstance(event, ev.Briefed) and event.why)
        for event in log
        if start < event.seq <= end
    )


def test_each_request_extends_the_one_before_and_no_thinking_loses_what_it_followed(sessions):
    met = Counter()
    for log, steps, _ in sessions:
        met.update(
            topic.split()[0] for e in log if e.type == "briefed" and not e.prefix for topic in e.topics
        )
        followed = {}
        for (then, fitted, before, reply), (now, fits, request, _) in pairwise(steps):
            if rewritten(log, then, now) or fitted != fits:
                followed = {}
                continue
            earlier = sent_as(before)
            assert sent_as(request)[: len(earlier)] == earlier
            met["extended"] += 1
            met["pruned"] += "[Old output, pruned." in str(request.turns)
            if reply and isinstance(reply.parts[0], Reasoning):
                followed[reply.parts[0]] = before.turns
            for number, turn in enumerate(request.turns):
                if isinstance(turn, AssistantTurn) and turn.parts[0] in followed:
                    assert request.turns[:number] == followed[turn.parts[0]]
                    met["thinking"] += 1
    assert met["extended"] > 100 and met["thinking"] > 100
    assert met["Environment"] and met["Instructions"] and met["pruned"] > 10


def test_a_forks_first_request_extends_its_parents_last(sessions):
    forks = 0
    for log, steps, parents in sessions:
        end = log[0].spec.forked_at
        # At 0, its parent is a coordinator, which makes no request.
        if not (end and steps) or rewritten(log, 0, steps[0][0]):
            continue
        _, fits, first, _ = steps[0]
        # A person's fork may come at any moment, and a model's comes right after a reply.
        if log[1].message.sender == "parent" and (last := [s for s in parents if s[0] <= end][-1])[1] == fits:
            earlier = sent_as(last[2])
            assert sent_as(first)[: len(earlier)] == earlier and UserTurn(FORKED) in first.turns
            forks += 1
    assert forks > 10


def test_a_rewind_leaves_the_conversation_as_it_was_then_and_its_cache_still_serves(sessions):
    met = Counter()
    for log, steps, _ in sessions:
        for event in (each for each in log if isinstance(each, ev.Rewound)):
            then, now = (conversation(log[:seq]) for seq in (event.keep_until, event.seq))
            assert now.prefix == then.prefix and now.compacted == then.compacted
            assert now.exchanges[: -1 if event.note else None] == then.exchanges
            met.update(each.type for each in log[event.keep_until : event.seq - 1])
            met["child"] += bool(log[0].spec.parent)
            before = [step for step in steps if step[0] <= event.keep_until][-1:]
            after = [step for step in steps if step[0] > event.seq][:1]
            for (start, fitted, earlier, _), (end, fits, later, _) in zip(before, after, strict=False):
                if fitted == fits and not (
                    rewritten(log, start, event.keep_until) or rewritten(log, event.seq, end)
                ):
                    assert sent_as(later)[: len(sent_as(earlier))] == sent_as(earlier)
                    met["extended"] += 1
    assert [what for what in ("extended", "compacted", "rewound", "child_spawned") if not met[what]] == []


def test_a_rewind_takes_back_a_pruning_and_a_fork_inherits_only_what_still_counts():
    def log(*events):
        return [event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1)]

    def created(forked_at=None):
        return ev.SessionCreated(spec=SessionSpec(id="a", name="a", root="a", cwd="/", forked_at=forked_at))

    def said(*events):
        return " ".join(getattr(turn, "text", "") for turn in build_turns(conversation(events)))

    stub = Artifact(sha256="0" * 64, name="out", media_type="text/plain", size=5)
    parent = log(
        created(),
        ev.ModelReplied(model="m", parts=(ToolCall(id="c", name="read", arguments="{}"),)),
        ev.ToolFinished(call="c", result=ToolResult(text="whole")),
        ev.Informed(text="later"),
        ev.Pruned(outputs={"c": stub}, tokens=1),
        ev.Rewound(number=1, prompt=2, keep_until=3),
    )
    fork = log(
        created(6), ev.Informed(text="own"), ev.Informed(text="gone"), ev.Rewound(number=2, keep_until=2)
    )
    assert "pruned" in said(*parent[:5]) and "whole" not in said(*parent[:5])
    assert said(*parent).endswith("whole")
    assert said(*parent, *fork) == said(*parent[:3], *fork[:2]) == f"{said(*parent)} {FORKED} [Axl] own"


def test_turns_that_are_built_step_by_step_are_those_built_at_once(sessions):
    for log, *_ in sessions:
        builder = TurnBuilder(talk := conversation(()), 2000, count=lambda turns: len(list(turns)))
        for length, event in enumerate(log, 1):
            talk.add(event)
            turns = build_turns(conversation(log[:length]), 2000)
            assert builder.build() == (turns, len(turns))


@pytest.mark.parametrize(
    ("wire", "model"),
    [
        ("messages", MODELS["anthropic"]),
        ("chat", MODELS["anthropic"]),
        ("chat", MODELS["openai"]),
        ("responses", MODELS["responses"]),
    ],
)
def test_a_body_that_is_encoded_step_by_step_is_the_one_encoded_at_once(sessions, wire, model):
    wire, endpoint, reused = remote.WIRES[wire], Endpoint(model, provider_of(model)), 0
    for _, steps, _ in sorted(sessions, key=lambda session: len(session[1]))[-12:]:
        encoder = Encoder()
        for _, _, request, _ in steps:
            ask = WireRequest(request, endpoint, profile_of(model), CatalogEntry(), "low")
            assert json.loads(encoder.encode(wire, ask)[1]) == json.loads(to_json(wire.body(ask)))
            reused += len(encoder._turns) > 4
    assert reused > 10


def test_changes_come_as_notes_and_only_a_model_delegation_or_a_closed_list_makes_a_new_prefix():
    read, relay, late = (ToolSpec(name, "Does it.", {}) for name in ("read", "tool_call", "mcp__a__b"))
    first = Briefing(
        "m", False, (read, relay), ["# Rules\nTabs."], ["# Your role\nLook."], ["# Plan mode\nPlan."]
    )
    talk = conversation([opening := first.news(conversation(()))])
    assert "Plan" in opening.note and "Plan" not in opening.prefix.system + opening.prefix.role
    assert first.news(talk) is None

    later = replace(first, tools=(relay, late), shared=["# Rules\nSpaces."], own=[])
    news = later.news(talk)
    assert news.prefix is None and "Look." not in news.note
    for said in (
        "Spaces.",
        "no longer apply: Plan mode; the tool read.",
        "mcp__a__b. Call it through `tool_call`",
    ):
        assert said in news.note
    talk.add(news)
    assert later.news(talk) is None and talk.rewritten is None

    assert replace(later, model="n").news(talk).why == "the model was changed"
    assert replace(later, delegates=True).news(talk).why == "delegation was turned on"
    closed = conversation([replace(first, tools=(read,)).news(conversation(()))])
    closed.add(replace(first, tools=(read, late)).news(closed))
    assert closed.rewritten == "a tool was added to a restricted list" and len(closed.prefix.tools) == 2


def starts(*requests):
    """When each request goes out, if all are wanted at once. Each comes with the seconds to its response."""
    writers, sent = CacheWriters(), {}

    async def ask(number, request, seconds):
        await anyio.sleep(number / 1000)
        async with writers.turn("account", request) as begun:
            sent[number] = round(anyio.current_time())
            await anyio.sleep(abs(seconds))
            if seconds > 0:
                begun()
                await anyio.sleep(60)

    async def main():
        async with anyio.create_task_group() as tasks:
            for number, each in enumerate(requests):
                tasks.start_soon(ask, number, *each)

    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    return [sent[number] for number in sorted(sent)]


def test_siblings_follow_the_first_as_its_response_begins_and_only_where_that_saves():
    def asking(system, task="Go."):
        return ModelRequest(("a",), 0, system, (UserTurn(task),))

    long = asking("Rules. " * 2000)
    assert starts((long, 2), (long, 2), (long, 2)) == [0, 2, 2]
    assert starts((long, 90), (long, 2)) == [0, LONGEST_WAIT_SECONDS]
    # The first fails after a second, and the next takes its place.
    assert sorted(starts((long, -1), (long, 2), (long, 2))) == [0, 1, 3]
    assert starts((asking("Short."), 2), (asking("Short."), 2)) == [0, 0]
    assert starts((long, 2), (asking("Other. " * 2000), 2)) == [0, 0]
    assert starts((long, 2), (asking(long.system, "Go. " * 100_000), 2)) == [0, 0]
    assert starts((long, 0.0001), (long, 2), (long, 2)) == [0, 0, 0]


@pytest.mark.parametrize(("seconds", "renewals"), [(200, 0), (700, 2), (3000, 3)])
def test_a_waiting_parents_cache_is_renewed_until_that_has_cost_as_much_as_losing_it(
    tmp_path, monkeypatch, seconds, renewals
):
    renewed, reply = [], fakes.Model.reply

    async def facts(self):
        return ModelFacts(None, priced=True, cache_renewals=3)

    async def answer(self, request, listener):
        if not request.begun:
            return await reply(self, request, listener)
        renewed.append((anyio.current_time(), request))
        request.begun()
        return await anyio.sleep_forever()

    async def scene(world):
        await world.up()
        options = Options(delegate=True, attended=False)
        await world.steer("root").send(Send(session="root", text="Go.", options=options), "m")
        await anyio.sleep(seconds)

    monkeypatch.setattr(fakes.Model, "facts", facts)
    monkeypatch.setattr(fakes.Model, "reply", answer)
    world = World(0, tmp_path, worktrees=False)
    spawn = ToolCall(id="c", name="subagent", arguments='{"name": "ant", "task": "Work."}')
    world.script = {"root": [(0, spawn), (0, Text(text="Waiting."))], "ant": [(seconds, Text(text="Did."))]}
    play(world, scene)
    waiting = [request for request in world.requests if request.agent == ("root",)][1]
    assert [request for _, request in renewed] == [waiting] * renewals
    assert all(later - earlier < 300 for (earlier, _), (later, _) in pairwise([(0, None), *renewed]))

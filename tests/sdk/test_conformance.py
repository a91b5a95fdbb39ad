"""What several clients of one daemon can rely on. Every transport in `conftest.TRANSPORTS` runs all of it."""

from contextlib import suppress

import anyio
import pytest

from axl import sdk
from axl.protocol.errors import NotFound, Unsupported
from support.daemon import spawn

DELEGATE = sdk.Options(delegate=True)


@pytest.fixture
def gate(axl):
    """A root with two children, of which `slow` stays in mid-answer until this file exists."""
    gate = axl.folder / "gate"
    axl.script(
        {
            "root": [
                {"calls": [spawn("quick"), spawn("slow")]},
                {"after": ["quick", "slow"], "text": "done"},
            ],
            "quick": [{"text": "at once"}],
            "slow": [
                {"reasoning": "let me see", "text": "word by word", "pace": 0.01, "until_file": str(gate)}
            ],
        }
    )
    return gate


def slow(projection):
    return next((view for view in projection.walk() if view.name == "slow"), None)


def held(projection):
    return slow(projection) and slow(projection).text == "word by word" and projection.top.state.waiting


def completed(projection):
    return projection.top.state.status == "completed"


def drawn(projection):
    return [(view.state, view.entries, view.spans, view.text, view.activity) for view in projection.walk()]


def keys(events):
    return sorted((event.session, event.seq, event.id) for event in events)


def stored(axl, projection):
    return sorted((e["session"], e["seq"], e["id"]) for view in projection.walk() for e in axl.log(view.id))


async def start(client):
    root = await client.create()
    await client.send(root.id, "Go.", options=DELEGATE)
    return root.id


async def test_clients_converge_on_one_projection_whenever_they_attach(axl, transport, gate):
    async with axl.connect(transport) as one, axl.connect(transport) as two:
        root = (await one.create()).id
        async with one.subscribe(root) as early:
            await one.send(root, "Go.", options=DELEGATE)
            await early.until(held)
            async with two.subscribe(root) as midway:
                assert (slow(midway.projection).reasoning, slow(midway.projection).text) == (
                    "let me see",
                    "word by word",
                )
                gate.touch()
                first, second = await early.until(completed), await midway.until(completed)
        async with two.subscribe(root) as late:
            assert drawn(first) == drawn(second) == drawn(late.projection)
        assert first.node() == await two.tree(root)
        assert keys(first.events) == stored(axl, first)


async def test_a_mutation_reaches_every_matching_subscription_and_no_other(axl, transport, gate):
    async with axl.connect(transport) as one, axl.connect(transport) as two:
        root, other = await start(one), (await one.create()).id
        async with one.subscribe(root) as own, two.subscribe(root) as whole:
            child = slow(await whole.until(held)).id
            async with (
                two.subscribe(child) as below,
                two.subscribe(root, lineage=False) as alone,
                two.subscribe(other) as apart,
            ):
                sent = await one.send(child, "One more thing.")
                for watch in (own, whole, below):
                    await watch.until(lambda p: sent.message in p.sessions[child].state.messages)
                await one.interrupt(root)
                await alone.until(lambda p: p.settled)
                assert [list(watch.projection.sessions) for watch in (below, alone)] == [[child], [root]]
                assert [event.type for event in apart.projection.events] == ["session_created"]


async def test_a_clients_own_subscription_shows_a_request_once_it_is_answered(axl, transport):
    axl.script({"root": [{"until_file": "never"}]})
    async with (
        axl.connect(transport) as client,
        client.subscribe(root := (await client.create()).id) as watch,
    ):
        for _ in range(10):
            await client.send(root, "Go.")
            assert not watch.projection.settled
            await client.interrupt(root)
            assert watch.projection.settled


async def test_a_reconnection_loses_and_doubles_nothing_and_needs_no_snapshot(axl, transport, tap, gate):
    async with axl.connect(transport) as one, axl.connect(tap) as two:
        root = await start(one)
        async with two.subscribe(root) as watch:
            await watch.until(held)
            await tap.cut()
            gate.touch()
            await one.wait(root)
            assert not (watch.current or two.connected)
            tap.down = False
            events = [event async for event in watch.events(until=completed)]
    assert keys(events) == stored(axl, watch.projection)
    assert sum(len(frame.get("events", ())) for frame in tap.received) == len(events)
    assert (len(tap.links), tap.snapshots, slow(watch.projection).text) == (2, 1, "")


async def test_a_reconnection_in_mid_answer_does_not_repeat_the_text(axl, tap, gate, until):
    async with axl.connect(tap) as client, client.subscribe(root := await start(client)) as watch:
        await watch.until(held)
        await tap.cut()
        await until(lambda: not watch.current)
        tap.down = False
        assert slow(await watch.until(lambda _: True)).text == "word by word"
        await client.interrupt(root)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda cursor: "0" * 16 + cursor[16:],
        lambda cursor: cursor + "999",
        lambda cursor: cursor.replace("+", ""),
        lambda cursor: "\0 not a cursor.²",
    ],
    ids=["another daemon's", "from the future", "another scope's", "garbage"],
)
async def test_a_stale_cursor_brings_an_authoritative_snapshot(axl, tap, gate, spoil):
    gate.touch()
    cursors = sdk.MemoryCursors()
    async with axl.connect(tap) as client:
        async with client.subscribe(root := await start(client)) as watch:
            old = await watch.until(completed)
        true = drawn(old)
        old.cursor, old.top.entries = spoil(old.cursor), []
        cursors.save("view", old.cursor)
        async with client.subscribe(root, cursors=cursors, view="view", projection=old) as watch:
            assert tap.calls("subscribe")[-1]["request"]["cursor"] == old.cursor
            assert (tap.snapshots, drawn(watch.projection)) == (2, true)


async def test_a_gap_in_the_updates_is_noticed_and_filled(axl, tap, gate):
    lost = []

    def lose_the_first_spawn(frame):
        if lose := not lost and any(e["type"] == "child_spawned" for e in frame.get("events", ())):
            lost.append(frame)
        return lose

    tap.lose = lose_the_first_spawn
    gate.touch()
    async with axl.connect(tap) as client, client.subscribe(root := (await client.create()).id) as watch:
        await client.send(root, "Go.", options=DELEGATE)
        events = [event async for event in watch.events(until=completed)]
    assert (len(lost), len(tap.calls("subscribe"))) == (1, 2)
    assert keys(events) == stored(axl, watch.projection)


async def test_detaching_interrupts_nothing(axl, transport, gate):
    async with axl.connect(transport) as one, one.subscribe(root := await start(one)) as watch:
        await watch.until(held)
    gate.touch()
    async with axl.connect(transport) as two:
        outcome = await two.wait(root)
    assert [(node.status, node.result.run) for node in outcome.tree.walk()] == [("completed", 1)] * 3


async def test_what_was_not_granted_is_refused_by_the_sdk_and_by_the_daemon(axl, tap):
    async with axl.connect(tap, capabilities=["create", "tree", "teleport"]) as client:
        assert client.capabilities == {"create", "tree"}
        root = (await client.create()).id
        for refused in (client.dispose(root), client.wait(root)):
            with pytest.raises(Unsupported):
                await refused
        assert tap.calls("dispose") == tap.calls("subscribe") == []

        tap.alter = lambda frame: frame | {"request": {"method": "dispose", "session": root}}
        with pytest.raises(Unsupported, match="dispose"):
            await client.tree(root)
        tap.alter = lambda frame: frame
        assert (await client.tree(root)).status == "idle"


async def test_a_request_whose_answer_was_lost_takes_effect_once(axl, tap, gate):
    async def with_its_answer_lost(request):
        tap.cut_at = lambda frame: frame["type"] == "answer"
        return await request

    async with axl.connect(tap) as client:
        root = (await with_its_answer_lost(client.create())).id
        await client.send(root, "Go.", options=DELEGATE)
        async with client.subscribe(root) as watch:
            child = slow(await watch.until(held)).id
            sent = await with_its_answer_lost(client.send(child, "Once."))
            await with_its_answer_lost(client.withdraw(child, sent.message))
            assert await with_its_answer_lost(client.interrupt(root)) == (child, root)
        assert [s.id for s in (await client.sessions()).sessions if s.cwd == str(axl.project)] == [root]
    assert [len(tap.calls(method)) for method in ("create", "withdraw", "interrupt")] == [2, 2, 2]
    assert str(axl.log(child)).count("Once.") == 1


async def test_heartbeats_keep_a_quiet_link_and_replace_a_dead_one(axl, tap, until):
    async with axl.connect(tap, heartbeat_seconds=0.05) as client:
        await until(lambda: tap.received.count({"type": "ping"}) >= 5)
        dead = len(tap.links)
        tap.lose = lambda frame: len(tap.links) == dead
        with pytest.raises(NotFound):
            await client.tree("nobody")
        assert len(tap.links) > dead


async def test_a_cancelled_caller_and_many_at_once_leave_the_link_sound(axl, transport):
    found = []

    async def ask():
        found.append((await client.tree(root)).id)

    async with axl.connect(transport, reconnect_seconds=0) as client:
        root = (await client.create()).id
        with anyio.move_on_after(0.001), suppress(NotFound):
            await client.tree("x" * (4 << 20))
        async with anyio.create_task_group() as tasks:
            for _ in range(200):
                tasks.start_soon(ask)
    assert found == [root] * 200

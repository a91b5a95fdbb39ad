import pytest

from axl import sdk


@pytest.fixture(params=["memory", "files"])
def cursors(request, tmp_path):
    return sdk.MemoryCursors() if request.param == "memory" else sdk.FileCursors(tmp_path / "not" / "there")


def test_a_store_keeps_the_latest_cursor_of_each_view_apart(cursors):
    views = ["a", "A", "", "../a", "a/b", "é" * 500]
    assert [cursors.load(view) for view in views] == [None] * len(views)
    for number, view in enumerate(views):
        cursors.save(view, "an earlier, longer cursor")
        cursors.save(view, f"cursor.{number}")
    assert [cursors.load(view) for view in views] == [f"cursor.{number}" for number in range(len(views))]


async def test_a_cursor_spares_the_snapshot_only_beside_the_state_that_it_belongs_to(axl, tap, cursors):
    async def look(projection):
        async with client.subscribe(root, cursors=cursors, view="v", projection=projection) as watch:
            return watch.projection

    axl.script({"root": [{"text": "hello"}]})
    async with axl.connect(tap) as client:
        root = (await client.create()).id
        kept = await look(None)
        await client.send(root, "Hi.")
        await client.wait(root)
        before = tap.snapshots
        assert await look(kept) is kept
        assert (kept.outcome().answer, tap.snapshots) == ("hello", before)

        assert (await look(None)).node() == kept.node()
        cursors.save("v", "left by another state")
        assert await look(kept) is not kept
        assert tap.snapshots == before + 2


async def test_a_store_that_fails_costs_a_snapshot_and_no_event(axl, tap):
    (axl.folder / "in the way").touch()
    broken = sdk.FileCursors(axl.folder / "in the way" / "cursors")
    axl.script({"root": [{"text": "hello"}]})
    async with axl.connect(tap) as client:
        async with client.subscribe(root := (await client.create()).id, cursors=broken) as watch:
            tap.cut_at = lambda frame: frame["type"] == "update"
            await client.send(root, "Hi.")
            events = [event.id async for event in watch.events(until=lambda p: p.top.state.result)]
        assert (events, tap.snapshots) == ([event["id"] for event in axl.log(root)], 2)

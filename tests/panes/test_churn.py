"""Everything at once, in a seeded order: panes must end up whole, in place and reported as no fault."""

import random

import anyio


async def test_spawns_endings_resizes_and_zooms_settle_into_readable_tiles(stage, binary):
    scene, chance = stage((120, 36), binary=binary), random.Random(1)
    tmux, tree, live = scene.tmux, scene.tree, []
    client = tmux.attach(scene.root)
    async with scene.showing() as host:
        for step in range(80):
            action = chance.choice(["spawn", "spawn", "spawn", "finish", "resize", "zoom", "focus"])
            if action == "spawn" and len(live) < 12:
                live.append(f"c{step}")
                tree.spawn(live[-1])
            elif action == "finish" and live:
                tree.finish(live.pop(chance.randrange(len(live))))
            elif action == "resize":
                client.resize(chance.randint(30, 240), chance.randint(8, 60))
            elif action == "zoom":
                await host.zoom(tree["root"])
            elif live:
                await host.focus(tree[chance.choice(live)])
            await anyio.sleep(chance.choice([0, 0, 0.03, 0.1]))
        client.resize(240, 61)
        await host.focus(tree["root"])
        await scene.panes(*live)
        if tmux.pane(scene.root).zoomed:
            await host.zoom(tree["root"])
        await scene.until(
            lambda: (
                len(panes := tmux.panes()) == len(live) + 1
                and all(p.window == panes[0].window and p.width >= 38 and p.height >= 10 for p in panes)
            )
        )
    assert [pane.id for pane in tmux.panes()] == [scene.root]

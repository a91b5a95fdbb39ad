"""tmux as people really have it. Each case runs on every binary in `AXL_TEST_TMUX`."""

import os
import shutil

import psutil
import pytest

from axl.panes import tmux as adapter
from axl.panes.launch import check, inside_tmux
from axl.protocol.errors import AxlError
from support.tmux import Tmux


@pytest.fixture
def scene(stage, binary):
    return stage(binary=binary)


@pytest.mark.parametrize(
    "config",
    [
        "set -g base-index 1\nset -g pane-base-index 1\nset -g renumber-windows on",
        "set -g prefix C-a\nunbind C-b\nset -g mouse on\nset -g focus-events on",
        "set -g remain-on-exit on",
        "set -g synchronize-panes on",
        "set -g default-command 'sleep 600'",
        "set -g default-shell /usr/bin/false",
        "set -g pane-border-status bottom\nset -g pane-border-format mine\nset -g allow-rename on",
    ],
    ids=["base-index", "prefix", "remain-on-exit", "synchronize", "slow-shell", "odd-shell", "borders"],
)
async def test_panes_work_under_this_configuration_and_leave_it_as_it_was(stage, binary, config):
    scene = stage((80, 12), binary=binary, config=config, socket_name="my, work")
    tmux = scene.tmux
    before, client = tmux.options(scene.root), tmux.attach(scene.root)
    async with scene.showing("a", "b") as host:
        client.type("for the root")
        tmux.wait_for(scene.root, "for the root")
        for name in ("a", "b"):
            await host.focus(scene.tree[name])
            client.type(f"to {name}")
            await scene.until(lambda name=name: scene.app(name).text.text == f"to {name}")
        assert "to a" not in tmux.capture(scene.root)
    assert [pane.id for pane in tmux.panes()] == [scene.root]
    assert tmux.options(scene.root) == before


async def test_an_editor_beside_the_root_keeps_its_size_and_the_focus(scene):
    tmux = scene.tmux
    editor = tmux("split-window", "-h", "-l", "50", "-P", "-F", "#{pane_id}", "-t", scene.root, "cat", "-")
    before, options = tmux.panes(), tmux.options(editor)
    async with scene.showing("a", "b"):
        assert tmux.panes()[:2] == before and tmux.options(editor) == options
        assert scene.focus() == editor
    assert tmux.panes() == before


async def test_a_window_is_no_longer_tiled_once_a_person_splits_it(scene):
    tmux = scene.tmux
    async with scene.showing("a"):
        mine = tmux("split-window", "-l", "5", "-P", "-F", "#{pane_id}", "-t", scene.root, "cat", "-")
        before = tmux.panes()
        scene.tree.spawn("b")
        assert (await scene.panes("a", "b"))["b"].window != before[0].window
        assert tmux.panes()[:3] == before
    assert [pane.id for pane in tmux.panes()] == [scene.root, mine]


async def test_panes_come_and_go_without_undoing_a_zoom(scene):
    async with scene.showing("a", "b") as host:
        await host.zoom(scene.tree["a"])
        scene.tree.spawn("c")
        scene.tree.finish("b")
        a = (await scene.panes("a", "c"))["a"]
        assert a.zoomed and a.focused
        await host.focus_next(scene.tree["a"], 1)
        assert scene.tmux.children()["c"].zoomed
        await host.zoom(scene.tree["c"])
        assert all(38 <= pane.width < 160 and not pane.zoomed for pane in scene.tmux.panes())


async def test_a_moved_pane_stays_where_it_was_put_and_goes_on_working(scene):
    tmux = scene.tmux
    mine = tmux("new-window", "-d", "-P", "-F", "#{pane_id}", "-t", "$0:", "cat", "-")
    async with scene.showing("a", "b") as host:
        a = tmux.children()["a"]
        tmux("join-pane", "-d", "-l", "7", "-s", a, "-t", mine)
        before, options = (tmux.pane(mine), tmux.pane(a)), tmux.options(mine)
        scene.tree.spawn("c")
        await scene.panes("a", "b", "c")
        assert (tmux.pane(mine), tmux.pane(a)) == before and tmux.options(mine) == options
        await host.focus(scene.tree["a"])
        assert scene.focus() == a.id
    assert [pane.id for pane in tmux.panes()] == [scene.root, mine]


async def test_a_killed_pane_stays_closed_until_it_is_focused(scene):
    async with scene.showing("a") as host:
        scene.tmux("kill-pane", "-t", scene.tmux.children()["a"])
        scene.tree.spawn("b")
        await scene.panes("b")
        await host.focus(scene.tree["a"])
        await scene.panes("a", "b")


async def test_a_pane_that_is_no_longer_axls_is_never_focused_or_closed(scene):
    tmux = scene.tmux
    async with scene.showing("retitled", "retagged", "respawned") as host:
        panes = tmux.children()
        tmux("select-pane", "-t", panes["retitled"], "-T", "mine")
        tmux("set-option", "-p", "-t", panes["retagged"], "@axl_child_session", "other")
        tmux("respawn-pane", "-k", "-t", panes["respawned"], "cat", "-")
        for name in ("retitled", "retagged"):
            for act in (host.focus, host.close, host.zoom):
                with pytest.raises(AxlError, match="left alone"):
                    await act(scene.tree[name])
        await host.close(scene.tree["respawned"])
        assert scene.focus() == scene.root and len(tmux.panes()) == 4
    await scene.until(lambda: [pane.id for pane in tmux.panes()] == [scene.root, panes["respawned"].id])


async def test_a_restarted_server_that_reuses_ids_is_left_alone(scene):
    tmux = scene.tmux
    scene.tree.spawn("a")
    async with scene.hosted() as host:
        old = (await scene.panes("a"))["a"]
        tmux.kill()
        assert tmux.run() == scene.root
        tmux("split-window", "-d", "-t", scene.root, "cat", "-")
        tmux(
            "select-pane",
            "-t",
            old,
            "-T",
            old.title,
            ";",
            "set",
            "-p",
            "-t",
            old,
            "@axl_child_session",
            old.session,
        )
        before = tmux.panes(), tmux.options(old)
        scene.tree.spawn("b")
        await scene.until(lambda: scene.warnings)
        for act in (host.focus, host.close):
            with pytest.raises(AxlError, match="Cannot reach the panes"):
                await act(scene.tree["a"])
        assert not host.has_pane(scene.tree["a"])
    assert (tmux.panes(), tmux.options(old)) == before
    assert len(scene.warnings) == 1


async def test_a_hanging_tmux_is_reported_once_and_the_panes_return_with_it(scene, monkeypatch):
    server = psutil.Process(int(scene.tmux.show(scene.root, "#{pid}")))
    scene.tree.spawn("a")
    async with scene.hosted() as host:
        await scene.panes("a")
        server.suspend()
        try:
            with monkeypatch.context() as patch:
                patch.setattr(adapter, "PATIENCE_SECONDS", 0.3)
                scene.tree.spawn("b")
                await scene.until(lambda: scene.warnings)
                with pytest.raises(AxlError, match="does not answer"):
                    await host.focus(scene.tree["a"])
        finally:
            server.resume()
        await scene.panes("a", "b")
    assert len(scene.warnings) == 1 and "does not answer" in scene.warnings[0]


async def test_a_stale_tmux_variable_costs_only_the_panes(scene):
    assert inside_tmux(scene.env) and check(scene.env).status == "ok"
    socket, before = scene.tmux.socket, scene.tmux.options(scene.root)
    stale = [{"TMUX": f"{socket}-gone,1,0"}, {"TMUX": f"{socket},1,0"}, {"TMUX": "junk"}, {"TMUX_PANE": "%9"}]
    for count, change in enumerate(stale, 1):
        assert not inside_tmux(scene.env | change)
        assert "unset TMUX" in check(scene.env | change).detail
        async with scene.hosted(env=scene.env | change) as host:
            assert host is None and len(scene.warnings) == count
    assert scene.tmux.options(scene.root) == before


async def test_nested_tmux_gets_its_panes_in_the_inner_server(scene, binary, tmp_path):
    with Tmux(tmp_path, binary) as outer:
        window = outer.run("env", "-u", "TMUX", *scene.tmux.argv, "attach-session", size=(160, 48))
        async with scene.showing("a") as host:
            await scene.until(lambda: f"showing {scene.tree['a']}" in outer.capture(window))
            await host.focus(scene.tree["a"])
            outer.type(window, "through both")
            await scene.until(lambda: scene.app("a").text.text == "through both")
            assert len(outer.panes()) == 1


async def test_two_roots_in_one_window_keep_to_their_own_panes(scene, stage):
    tmux = scene.tmux
    beside = tmux("split-window", "-d", "-P", "-F", "#{pane_id}", "-t", scene.root, "cat", "-")
    other = stage(tmux=tmux, prefix="other", root=beside)
    other.tree.spawn("theirs")
    async with scene.showing("ours"):
        async with other.hosted():
            await scene.until(lambda: len(tmux.children()) == 2)
            assert len({pane.window for pane in tmux.panes()}) == 3
        await scene.panes("ours")
    assert not other.warnings


async def test_a_second_terminal_on_one_root_gets_the_panes_only_after_the_first(scene):
    second = scene.tmux.run()
    scene.tree.spawn("a")
    async with scene.hosted():
        first = await scene.panes("a")
        async with scene.hosted(env=scene.tmux.inside(second)) as host:
            assert host is None and "Another terminal" in scene.warnings.pop()
        assert scene.tmux.children() == first
    async with scene.hosted(env=scene.tmux.inside(second)):
        assert (await scene.panes("a"))["a"].window == scene.tmux.pane(second).window
    assert not scene.warnings


async def test_any_name_folder_and_locale_arrive_unchanged(stage, binary, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    scene = stage(binary=binary, home="h #{pid};")
    folder = tmp_path / os.fsdecode(b"new\nline #(x) '$HOME\" \xff;")
    folder.mkdir()
    names = ["ends;", "#{pid} #[bold] #(x)", "-t %0 'a|b' 界é"]
    client = scene.tmux.attach(scene.root)
    scene.tree.spawn(*names, cwd=str(folder))
    async with scene.hosted() as host:
        panes = await scene.panes(*names)
        assert psutil.Process(panes["ends;"].pid).cwd() == str(folder)
        await scene.until(lambda: "#{pid} #[bold] #(x) · running".encode() in client.output)
        for name in names:
            await host.focus(scene.tree[name])
            assert scene.focus() == panes[name].id
    assert not scene.warnings and len(scene.tmux.panes()) == 1


async def test_a_tmux_that_refuses_to_split_is_reported_once(scene, tmp_path):
    wrapper = tmp_path / "tmux"
    refuse = 'case "$*" in *split-window*) echo "no space for new pane" >&2; exit 1;; esac'
    wrapper.write_text(f'#!{shutil.which("sh")}\n{refuse}\nexec "{scene.tmux.binary}" "$@"\n')
    wrapper.chmod(0o755)
    before = scene.tmux.options(scene.root)
    scene.tree.spawn("a")
    async with scene.hosted(env=scene.env | {"PATH": str(tmp_path)}) as host:
        await scene.until(lambda: scene.warnings)
        with pytest.raises(AxlError, match="no space"):
            await host.focus(scene.tree["a"])
        assert not host.has_pane(scene.tree["a"])
    assert len(scene.warnings) == 1 and scene.tmux.options(scene.root) == before


async def test_a_pane_that_was_only_half_made_removes_itself(stage, binary, tmp_path):
    scene = stage(binary=binary, config="set -g remain-on-exit on")
    wrapper, once = tmp_path / "tmux", tmp_path / "failed"
    fail = f'case "$*" in *remain-on-exit*) mkdir "{once}" && exit 1;; esac'
    wrapper.write_text(f'#!/bin/sh\n{fail}\nexec "{scene.tmux.binary}" "$@"\n')
    wrapper.chmod(0o755)
    scene.tree.spawn("a")
    async with scene.hosted(env=scene.env | {"PATH": str(tmp_path)}):
        await scene.panes("a")
        await scene.until(lambda: [pane.window for pane in scene.tmux.panes()] == ["@0", "@0"])
    assert once.exists() and not scene.warnings

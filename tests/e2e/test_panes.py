"""The installed command in a real tmux, with the real daemon."""

import os
import signal

import psutil
import pytest

from support.daemon import COMMAND, alive, call, eventually, spawn
from support.tmux import BINARIES, Tmux

REVIEW = {
    "root": ["lead-coordinator"],
    "lead-coordinator": ["architecture-reviewer", "test-reviewer"],
    "architecture-reviewer": ["boundary-reviewer", "lifecycle-reviewer"],
    "test-reviewer": ["coverage-reviewer"],
}
TWELVE = {"root": ["a", "b", "c", "d"]} | {name: [f"{name}1", f"{name}2"] for name in "abcd"}
HELD = {"text": "Reading the code.", "until_file": "never"}


def script(shape, **leaf):
    """Each parent starts its children and reports once they all have."""
    names = [name for children in shape.values() for name in children]
    leaves = {name: [{"text": f"Report of {name}.", **leaf}] for name in names if name not in shape}
    return leaves | {
        name: [{"calls": [*map(spawn, children)]}, {"after": children, "text": f"Report of {name}."}]
        for name, children in shape.items()
    }


def begin(tmux, axl, size=(160, 48)):
    root = tmux.start(axl, "--subagent-panes", "tmux", size=size)
    prompt(tmux, root)
    return root


def prompt(tmux, root):
    eventually(lambda: tmux.show(root, "#{alternate_on}") == "1" and tmux.capture(root).strip(), 60)
    tmux.type(root, "Review this.\r")


def root_of(tmux, pane):
    return tmux.show(pane, "#{@axl_root_session}")


def presentation(tmux, root):
    return psutil.Process(tmux.pane(root).pid).children()[0]


def test_the_review_tree_runs_in_panes_and_reports_from_the_leaves_up(axl, provider, tmux):
    provider.script(script(REVIEW, hold="leaves"))
    axl.env |= provider.env()
    root = begin(tmux, axl, (240, 60))
    for leaf in ("boundary-reviewer", "lifecycle-reviewer", "coverage-reviewer"):
        tmux.wait_for(tmux.child(leaf), f"Report of {leaf}.")
    assert list(tmux.children()) == [
        *("lead-coordinator", "architecture-reviewer", "boundary-reviewer", "lifecycle-reviewer"),
        *("test-reviewer", "coverage-reviewer"),
    ]
    assert tmux.pane(root).focused
    provider.release("leaves")
    tmux.wait_for(root, "Report of root.")
    eventually(lambda: not tmux.children())
    for parent, children in REVIEW.items():
        heard = provider.last_request(parent).text
        assert [heard.count(f"[Subagent result: {child}]") for child in children] == [1] * len(children)
        assert heard.count("Report of ") == len(children)


def test_twelve_children_tile_answer_to_keys_and_end_with_the_daemon(own_axl, provider, tmp_path):
    provider.script(script(TWELVE, hold="never"))
    own_axl.env |= provider.env()
    own_axl.start()
    with Tmux(tmp_path, BINARIES[-1], "set -g remain-on-exit on") as tmux:
        other = tmux.run(size=(240, 60))
        before = tmux.options(other)
        root = begin(tmux, own_axl, (240, 60))
        client = tmux.attach(root)
        eventually(lambda: len(tmux.children()) == 12, 90)
        for name in ("a1", "d2"):
            tmux.wait_for(tmux.child(name), f"Report of {name}.")
        panes = [pane for pane in tmux.panes() if pane.id != other]
        assert len({pane.window for pane in panes}) == 1
        assert len({pane.left for pane in panes}) == len({pane.top for pane in panes}) == 4
        assert all(pane.width >= 59 and pane.height >= 14 for pane in panes)

        for key, name in [("n", "a"), ("n", "a1"), ("p", "a"), ("p", "d2")]:
            client.type(f"\x1b{key}")
            eventually(lambda name=name: tmux.child(name).focused)
        client.type("\x1bz")
        eventually(lambda: tmux.child("d2").zoomed)
        client.type("\x1br")
        eventually(lambda: tmux.pane(root).zoomed)
        own_axl.cli("focus", "d2")
        client.type("\x1bx")
        eventually(lambda: "d2" not in tmux.children() and tmux.pane(root).focused)
        assert own_axl.json("tree", "d2")["status"] == "running"

        processes = [presentation(tmux, root).pid, own_axl.status().pid, *(pane.pid for pane in panes[1:])]
        own_axl.cli("daemon", "stop", "--interrupt", "--yes")
        tmux.wait_for(root, "[exit 0]")
        eventually(lambda: not any(map(alive, processes)))
        assert [pane.id for pane in tmux.panes()] == [other, root]
        assert tmux.options(root) == before


def test_typing_in_a_pane_steers_that_child_and_a_reopened_pane_has_the_transcript(axl, tmux):
    go = axl.folder / "go"
    steered = [{"text": "First thoughts.", "until_file": str(go)}, {"text": "Changed course."}]
    axl.script(script({"root": ["steered", "other"]}) | {"steered": steered, "other": [HELD]})
    root = begin(tmux, axl)
    pane = tmux.child("steered")
    tmux.wait_for(pane, "First thoughts.")
    tmux.type(pane, "Look at the parser.\r")
    eventually(lambda: "Look at the parser." in str(axl.log(pane.session)))
    assert "Look at the parser." not in str(
        axl.log(root_of(tmux, root)) + axl.log(tmux.child("other").session)
    )
    go.touch()
    eventually(lambda: list(tmux.children()) == ["other"])
    tmux.type(root, "/subagents focus steered\r")
    assert "Look at the parser." in tmux.wait_for(tmux.child("steered"), "Changed course.")
    axl.cli("close", pane.session)
    assert list(tmux.children()) == ["other"]
    axl.cli("dispose", root_of(tmux, root))


def test_a_child_that_needs_a_person_shows_on_its_border_and_an_interrupt_keeps_the_panes(axl, tmux):
    asker = [{"calls": [call("ask_user", question="Which parser?")]}, HELD]
    axl.script(script({"root": ["calm", "asker"]}) | {"asker": asker, "calm": [HELD]})
    root = begin(tmux, axl)
    pane = tmux.child("asker")
    eventually(lambda: "needs you" in tmux.show(pane, "#{E:pane-border-format}"))
    tmux.keys(root, "M-a")
    eventually(lambda: tmux.pane(pane).focused)
    tmux.wait_for(pane, "Which parser?")
    axl.cli("interrupt", root_of(tmux, root))
    for each in (pane, tmux.child("calm")):
        eventually(lambda each=each: "aborted" in tmux.show(each, "#{E:pane-border-format}"))
    assert list(tmux.children()) == ["calm", "asker"]


@pytest.mark.parametrize("binary", BINARIES, ids=range(len(BINARIES)))
def test_panes_come_back_after_the_terminal_closes_and_takes_tmux_with_it(axl, tmp_path, binary):
    axl.script(script({"root": ["scout"]}, until_file=str(axl.folder / "go")))
    (axl.folder / "user" / ".tmux.conf").write_text("set -g destroy-unattached on\n")
    with Tmux(tmp_path, binary) as tmux:
        terminal = tmux.terminal([COMMAND, "--subagent-panes", "tmux"], axl.env, cwd=axl.project)
        root = eventually(tmux.panes, 60)[0]
        prompt(tmux, root)
        stub, session, host = tmux.child("scout").pid, root_of(tmux, root), presentation(tmux, root).pid
        terminal.close()
        eventually(lambda: not alive(stub) and not alive(host) and not tmux.panes())

        again = [COMMAND, "--subagent-panes", "tmux", "attach", session]
        terminal = tmux.terminal(again, axl.env, cwd=axl.project)
        tmux.wait_for(tmux.child("scout"), "Report of scout.")
        (axl.folder / "go").touch()
        tmux.wait_for(tmux.panes()[0], "Report of root.")
        # On leaving a picture that has grown, tmux folds its top into the pane's history.
        terminal.resize(300, 40)
        tmux.wait_for(tmux.panes()[0], "─" * 300)
        terminal.type("/detach\r")
        assert terminal.wait() == 0
        last_words = terminal.output.rpartition(b"\x1b[?1049l")[2]
        assert (
            f"axl attach {session} --subagent-panes tmux".encode() in last_words and b"root" not in last_words
        )


def test_a_killed_terminal_ui_leaves_no_pane_and_the_tree_finishes(axl, tmp_path):
    axl.script(script({"root": ["scout"]}, until_file=str(axl.folder / "go")))
    with Tmux(tmp_path, config="set -g remain-on-exit on") as tmux:
        root = begin(tmux, axl)
        tmux.wait_for(tmux.child("scout"), "Report of scout.")
        session = root_of(tmux, root)
        os.kill(presentation(tmux, root).pid, signal.SIGKILL)
        eventually(lambda: len(tmux.panes()) == 1)
    assert "axl attach" in axl.cli("focus", session, status=1).stderr
    (axl.folder / "go").touch()
    assert axl.json("wait", session)["answer"] == "Report of root."

"""Seeded trials: `kill -9` the real daemon while a tree works, then audit what is left.

`trial` has 12 descendants in one folder. `mixed_trial` has worktrees, checks and a task graph.
"""

import json
import os
import random
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from support import graph_crashes
from support.daemon import alive, call, eventually, spawn

TREE = {"root": ["a", "b", "c"], **{lead: [f"{lead}1", f"{lead}2"] for lead in "abc"}}
TREE |= {f"{lead}1": [f"{lead}1x"] for lead in "abc"}
NAMES = ["root", *(child for children in TREE.values() for child in children)]
SLOW = ("a1x", "b2", "c")
MAIL = "A person's queued message."
_RUN = ("run", "--subagent-panes", "headless", "--yes", "Go")
# About as many as the tree writes until only the root's last command is left.
EVENTS = 240
# About as many as the mixed tree writes in all, and as its root writes after the last result.
MIXED_EVENTS, LAST_EVENTS = 210, 4


def script():
    """Each command leaves a mark as it begins. The root's second lasts until after the kill."""
    orphan = "; (setsid sleep 600 >/dev/null 2>&1 &)"
    lingering = dict.fromkeys(SLOW, f"{orphan}; sleep 1")
    lingering["root"] = f"{orphan}; until [ -e killed ]; do sleep 0.05; done"
    return {
        name: [
            {"calls": [*map(spawn, TREE.get(name, [])), call("bash", command=f"echo {name}-1 >> marks")]},
            {"calls": [call("bash", command=f"echo {name}-2 >> marks{lingering.get(name, '')}")]},
            {"after": TREE.get(name, []), "text": f"Report of {name}."},
        ]
        for name in NAMES
    }


def trial(axl, seed, provider=None):
    """Raises `AssertionError` if anything is lost, doubled or left running. Returns what the kill hit."""
    chance = random.Random(seed)
    waiting, moment = seed % 2 == 0, chance.randint(1, EVENTS)
    axl.env["AXL_SANDBOX"] = chance.choice(("auto", "off"))
    if provider:
        provider.script(script())
        axl.env |= provider.env()
    else:
        axl.script(script())
    axl.start()
    daemon, before = axl.status().pid, set(axl.home.sessions.glob("*.jsonl"))

    def logs():
        return [path for path in axl.home.sessions.glob("*.jsonl") if path not in before]

    def written():
        return sum(path.read_bytes().count(b"\n") - 1 for path in logs())

    def reach(count):
        deadline, log = time.monotonic() + 90, axl.home.sessions / f"{root}.jsonl"
        while written() < count and log.read_bytes().count(b'"result_received"') < len(TREE["root"]):
            assert time.monotonic() < deadline, f"the tree stood still at {written()} events"
            time.sleep(0.005)

    with axl.popen(*_RUN, "--json", *([] if waiting else ["--detach"])) as client:
        try:
            begun = eventually(lambda: [log for log in logs() if b'"run_started"' in log.read_bytes()], 60)
            root = json.loads(begun[0].read_bytes().partition(b"\n")[0])["spec"]["root"]
            if not waiting:
                assert client.wait(60) == 0, client.stderr.read()
            reach(chance.randint(0, moment))
            mailed = chance.random() < 0.7 and anyio.run(_send, axl, root)
            reach(moment)
            time.sleep(chance.random() * 0.01)
            old = _processes(axl)
            os.kill(daemon, 9)
            at_kill = {path.stem: path.read_bytes() for path in logs()}
            eventually(lambda: not alive(daemon))
            if not waiting:
                assert axl.json("tree", root)["status"] == "paused"
            # Before the root's command can end by itself.
            eventually(lambda: not any(map(_lives, old)), 60)
            (axl.project / "killed").touch()
            if waiting:
                output, errors = client.communicate(timeout=90)
                assert client.returncode == 0, errors
                outcome = json.loads(output)
            else:
                axl.cli("resume", root)
                outcome = axl.json("wait", root)
        finally:
            client.kill()
    assert (outcome["status"], outcome["answer"]) == ("completed", "Report of root."), outcome
    hit = _audit(axl, {path.stem: axl.log(path.stem) for path in logs()}, at_kill, mailed)
    _stop(axl)
    return hit | {"processes ended": len(old)}


def mixed_script(after):
    """The leaf first writes a file that its check refuses, and mends it when the check comes back."""
    work, checked = graph_crashes.work, graph_crashes.CHECKED
    tasks = [task | checked for task in graph_crashes.tasks_of(after)]
    started = [spawn("lead", **checked), spawn("plain"), call("subagent_tasks", tasks=tasks)]
    wrong = 2 * [call("bash", command="echo missing > out/leaf")]
    steps = {
        "root": [{"calls": started}],
        "lead": [spawn("leaf", **checked), {"after": ["leaf"], "calls": work("lead", ["leaf"])}],
        "leaf": [*wrong, "Too early.", *work("leaf", [])],
        "plain": work("plain", []),
        **{name: work(name, before) for name, before in after.items()},
    }
    waits = {"root": ["lead", "plain", "tasks"]}
    return {
        name: [*own, {"after": waits.get(name, []), "text": f"Report of {name}."}]
        for name, own in steps.items()
    }


def mixed_trial(axl, seed):
    """As `trial`, but nothing holds the tree back, and one kill in four aims at the root's last events."""
    chance = random.Random(seed)
    waiting, after = seed % 2 == 0, graph_crashes.graph(4, chance)
    late = chance.random() < 0.25
    moment = chance.randint(0, LAST_EVENTS) if late else chance.randint(1, MIXED_EVENTS)
    axl.env["AXL_SANDBOX"] = chance.choice(("auto", "off"))
    axl.write({"out/first": "first\n"})
    axl.commit()
    axl.script(mixed_script(after))
    axl.start()
    daemon = axl.status().pid

    def stored():
        return {path.stem: path.read_bytes() for path in axl.home.sessions.glob("*.jsonl")}

    def due():
        logs = stored()
        if b'"run_finished"' in logs[root]:
            return True
        if late:
            return b"".join(logs[root].split(b'"result_received"')[3:]).count(b"\n") > moment
        return sum(log.count(b"\n") - 1 for log in logs.values()) >= moment

    goal = ("--check", graph_crashes.CHECK)
    with axl.popen(*_RUN, *goal, "--json", *([] if waiting else ["--detach"])) as client:
        try:
            begun = eventually(lambda: [log for log in stored().values() if b'"run_started"' in log], 60)
            root = json.loads(begun[0].partition(b"\n")[0])["spec"]["root"]
            if not waiting:
                assert client.wait(60) == 0, client.stderr.read()
            deadline = time.monotonic() + 180
            while not due():
                assert time.monotonic() < deadline, "the tree stood still"
                time.sleep(0.005)
            os.kill(daemon, 9)
            at_kill = stored()
            eventually(lambda: not alive(daemon))
            if waiting:
                output, errors = client.communicate(timeout=180)
                assert client.returncode == 0, (output, errors)
                outcome = json.loads(output)
            else:
                if axl.json("tree", root)["status"] == "paused":
                    axl.cli("resume", root)
                outcome = axl.json("wait", root, timeout=180)
        finally:
            client.kill()
    assert (outcome["status"], outcome["answer"]) == ("completed", "Report of root."), outcome
    hit = _audit_mixed(axl, {session: axl.log(session) for session in stored()}, at_kill, after)
    _stop(axl)
    ended = b'"run_finished"' in at_kill[root]
    last = at_kill[root].count(b'"result_received"') == 3 and not ended
    return hit | {"kills in the root's last steps": int(last), "kills after the last event": int(ended)}


def _stop(axl):
    axl.stop()
    assert not _processes(axl), "a process outlived the daemon"
    assert "Traceback" not in axl.home.daemon_log.read_text()


def clean_up(axl):
    """After a failed trial."""
    with suppress(AssertionError, subprocess.SubprocessError):
        axl.stop()
    for process in _processes(axl):
        with suppress(psutil.Error):
            process.kill()


async def _send(axl, root):
    async with axl.connect() as client:
        return await client.send(root, MAIL)


def _lives(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _processes(axl):
    """The commands of this trial, which alone run in its folder with a command's mark."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(axl.folder) and "AXL_COMMAND_ID" in process.environ():
                found.append(process)
    return found


def _of(kind, events):
    return [event for event in events if event["type"] == kind]


def _audit_log(axl, events, at_kill):
    """Check what holds for every agent. Returns the whole lines that its log had at the kill."""
    session, name = events[0]["session"], events[0]["spec"]["name"]
    kept = at_kill.get(session, b"").rpartition(b"\n")[0]
    assert (axl.home.sessions / f"{session}.jsonl").read_bytes().startswith(kept), f"{name} lost events"
    assert len(_of("run_started", events)) == 1, f"{name} was run again"
    handed = sorted(key["child"] for e in _of("handed_over", events) for key in e["results"])
    assert handed == sorted(e["child"] for e in _of("result_received", events)), f"{name}: {handed}"
    read = [key for event in _of("handed_over", events) for key in event["messages"]]
    queued = [event["message"]["id"] for event in _of("message_queued", events)]
    assert read == queued, f"{name} lost or doubled a message"
    return kept


def _audit_mixed(axl, logs, at_kill, after):
    named = {events[0]["spec"]["name"]: events for events in logs.values()}
    children = {"root": ["lead", "plain", "tasks"], "lead": ["leaf"], "tasks": sorted(after)}
    isolated, hit = {"lead", "leaf", *after}, Counter()
    assert len(logs) == len(named) and set(named) == {"root", "tasks", "plain", *isolated}, sorted(named)
    for name, events in named.items():
        kept = _audit_log(axl, events, at_kill)
        results = [event["result"] for event in _of("run_finished", events)]
        assert [result["status"] for result in results] == ["completed"], (name, results)
        assert sorted(e["name"] for e in _of("result_received", events)) == children.get(name, []), name
        started = [event["call"] for event in _of("tool_started", events)]
        assert len(started) == len(set(started)), f"{name} repeated a call"
        receipt = results[0]["receipt"]
        if name in isolated or name == "root":
            assert [check["passed"] for check in receipt["checks"]] == [True], (name, receipt)
        if name in isolated:
            assert receipt["merged"] and f"out/{name}" in receipt["files"], (name, receipt)
            hit["worktrees in flight"] += bool(kept) and b'"run_finished"' not in kept
        hit["commands in flight"] += sum(
            "outcome is unknown" in event["result"]["text"] for event in _of("tool_finished", events)
        )
    graph_crashes.audit_order(axl, named["tasks"][0]["session"], after)
    graph_crashes.audit_files(axl, after | {"lead": ["leaf"], "leaf": [], "plain": []})
    return dict(hit)


def _audit(axl, logs, at_kill, mailed):
    named = {events[0]["spec"]["name"]: events for events in logs.values()}
    assert len(logs) == len(NAMES) and set(named) == set(NAMES), sorted(named)
    marks, hit = Counter((axl.project / "marks").read_text().split()), Counter()
    for name, events in named.items():
        kept = _audit_log(axl, events, at_kill)
        hit["children already finished"] += b'"run_finished"' in kept
        results = [(e["result"]["status"], e["result"]["text"]) for e in _of("run_finished", events)]
        assert results == [("completed", f"Report of {name}.")], (name, results)
        received = sorted((e["name"], e["result"]["text"]) for e in _of("result_received", events))
        assert received == [(child, f"Report of {child}.") for child in TREE.get(name, [])], (name, received)
        queued = [event["message"] for event in _of("message_queued", events)]
        assert [m["text"] for m in queued[1:]] == [MAIL] * bool(mailed and name == "root"), (name, queued)
        hit["messages still queued"] += sum(kept.count(m["id"].encode()) == 1 for m in queued[1:])
        commands = [event["call"] for event in _of("tool_started", events)]
        assert len(commands) == len(set(commands)) == 2, f"{name} started {commands}"
        for event in _of("tool_finished", events):
            result = event["result"]
            unknown = "outcome is unknown" in result["text"]
            assert unknown or not result["error"], (name, result)
            if event["call"] in commands:
                mark = f"{name}-{commands.index(event['call']) + 1}"
                assert marks[mark] in ((0, 1) if unknown else (1,)), f"{mark} ran {marks[mark]} times"
                hit["commands in flight"] += unknown
    return dict(hit)

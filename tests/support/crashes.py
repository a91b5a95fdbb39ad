"""One trial: `kill -9` the real daemon while a tree of 12 descendants works, then audit what is left."""

import json
import os
import random
import subprocess
import time
from collections import Counter
from contextlib import suppress

import anyio
import psutil

from support.daemon import alive, call, eventually, spawn

TREE = {"root": ["a", "b", "c"], **{lead: [f"{lead}1", f"{lead}2"] for lead in "abc"}}
TREE |= {f"{lead}1": [f"{lead}1x"] for lead in "abc"}
NAMES = ["root", *(child for children in TREE.values() for child in children)]
SLOW = ("a1x", "b2", "c")
MAIL = "A person's queued message."
_RUN = ("run", "--subagent-panes", "headless", "--yes", "Go")
# About as many as the tree writes until only the root's last command is left.
EVENTS = 240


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
            eventually(lambda: any(b'"run_started"' in path.read_bytes() for path in logs()), 60)
            root = json.loads(logs()[0].read_bytes().partition(b"\n")[0])["spec"]["root"]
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
    axl.stop()
    assert not _processes(axl), "a process outlived the daemon"
    assert "Traceback" not in axl.home.daemon_log.read_text()
    return hit | {"processes ended": len(old)}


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
    """The commands of this trial, which alone run in its project with a command's mark."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(axl.project) and "AXL_COMMAND_ID" in process.environ():
                found.append(process)
    return found


def _of(kind, events):
    return [event for event in events if event["type"] == kind]


def _audit(axl, logs, at_kill, mailed):
    named = {events[0]["spec"]["name"]: events for events in logs.values()}
    assert len(logs) == len(NAMES) and set(named) == set(NAMES), sorted(named)
    marks, hit = Counter((axl.project / "marks").read_text().split()), Counter()
    for name, events in named.items():
        session = events[0]["session"]
        kept = at_kill.get(session, b"").rpartition(b"\n")[0]
        assert (axl.home.sessions / f"{session}.jsonl").read_bytes().startswith(kept), f"{name} lost events"
        hit["children already finished"] += b'"run_finished"' in kept
        assert len(_of("run_started", events)) == 1, f"{name} was run again"
        results = [(e["result"]["status"], e["result"]["text"]) for e in _of("run_finished", events)]
        assert results == [("completed", f"Report of {name}.")], (name, results)
        received = sorted((e["name"], e["result"]["text"]) for e in _of("result_received", events))
        assert received == [(child, f"Report of {child}.") for child in TREE.get(name, [])], (name, received)
        handed = sorted(key["child"] for e in _of("handed_over", events) for key in e["results"])
        assert handed == sorted(e["child"] for e in _of("result_received", events)), f"{name}: {handed}"
        queued = [event["message"] for event in _of("message_queued", events)]
        read = [key for event in _of("handed_over", events) for key in event["messages"]]
        assert read == [message["id"] for message in queued], f"{name} lost or doubled a message"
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

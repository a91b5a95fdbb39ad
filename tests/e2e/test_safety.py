"""Access, approval and redaction through the real daemon, driven by a scripted model."""

import os
import secrets
import shlex
import socket

import psutil
import pytest

from axl import sdk
from axl.protocol.home import Home
from axl.supervisor.config.terms import read_terms
from support.daemon import call, eventually, spawn
from support.repository import put


def results(axl, session):
    return [event["result"] for event in axl.log(session) if event["type"] == "tool_finished"]


def one_by_one(*calls):
    return [*({"calls": [each]} for each in calls), {"text": "Done."}]


def run_child(axl, access, *calls):
    root = [{"calls": [spawn("child", access=access)]}, {"text": "Done.", "after": ["child"]}]
    axl.script({"root": root, "child": one_by_one(*calls)})
    outcome = axl.json("run", "--yes", "--subagent-panes", "headless", "Go.")
    return results(axl, outcome["tree"]["children"][0]["id"])


def connect(family, address):
    code = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return call("bash", command=f"python -S -c {shlex.quote(code)}")


def test_a_read_child_cannot_change_the_workspace_by_any_tool(axl):
    (axl.project / "f").write_text("before")
    *changes, look = run_child(
        axl,
        "read",
        call("write", path="f", content="after"),
        call("edit", path="f", old="before", new="after"),
        call("bash", command="echo after > f"),
        call("bash", command="rm f", escalate="it is in the way"),
        call("bash", command="cat f"),
    )
    assert [each["error"] for each in changes] == [True] * 4
    assert look["text"] == "before"
    assert os.listdir(axl.project) == ["f"]


def test_a_write_child_stays_in_the_workspace_and_reaches_no_listener_or_daemon(axl):
    outside = axl.folder / "outside"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        inside, touched, written, listened, talked = run_child(
            axl,
            "write",
            call("bash", command="touch inside"),
            call("bash", command=f"touch {outside}"),
            call("write", path=str(outside), content="x"),
            connect("AF_INET", listener.getsockname()),
            connect("AF_UNIX", str(axl.home.socket)),
        )
    assert not inside["error"]
    assert (axl.project / "inside").exists()
    assert "sandbox" in touched["text"]
    assert written["error"]
    assert not outside.exists()
    assert "ConnectionRefusedError" in listened["text"]
    assert "FileNotFoundError" in talked["text"]


def test_run_without_yes_refuses_at_once_and_a_detached_run_asks(axl):
    axl.script({"root": one_by_one(call("bash", command="touch made"))})
    assert "--yes" in results(axl, axl.json("run", "Go.")["session"])[0]["text"]
    session = axl.cli("run", "--detach", "Go.").stdout.strip()
    (request,) = eventually(lambda: [each for each in axl.json("approvals") if each["session"] == session])
    assert request["arguments"] == {"command": "touch made"}
    assert not (axl.project / "made").exists()
    axl.cli("approve", request["id"])
    axl.cli("wait", session)
    assert (axl.project / "made").exists()


def test_no_secret_is_stored_and_a_deny_rule_beats_yes(axl):
    key, token = secrets.token_hex(12), secrets.token_hex(12)
    axl.env |= {"OPENAI_API_KEY": key, "DEPLOY_TOKEN": token, "AXL_DENY_COMMANDS": "rm"}
    (axl.project / "f").write_text(key)
    commands = ("env; seq 5000", "cat f && rm f")
    axl.script(
        {"root": one_by_one(call("read", path="f"), *(call("bash", command=each) for each in commands))}
    )
    session = axl.json("run", "--yes", "Go.")["session"]
    read, printed, removed = results(axl, session)
    assert "[REDACTED:OPENAI_API_KEY]" in read["text"]
    assert "DEPLOY_TOKEN=[REDACTED" in printed["text"]
    assert "OPENAI_API_KEY" not in printed["text"]
    assert "deny_commands" in removed["text"]
    (kept,) = printed["artifacts"]
    stored = axl.cli("artifact", "get", session, kept["sha256"], "-o", "-").stdout + str(axl.log(session))
    assert "\n2500\n" in stored
    assert key not in stored
    assert token not in stored


def test_a_killed_daemons_tool_processes_are_ended(own_axl):
    nap = f"sleep 600.{secrets.randbelow(10**9)}"

    def running():
        return sum(each.info["cmdline"] == nap.split() for each in psutil.process_iter(["cmdline"]))

    command = call("bash", command=f"(env -i setsid {nap} &); {nap}")
    own_axl.script({"root": one_by_one(command)})
    own_axl.start()
    for access in ("write", "full"):
        own_axl.cli("run", "--detach", "--yes", "--access", access, "Go.")
    eventually(lambda: running() == 4)
    own_axl.kill()
    eventually(lambda: running() == 2)
    own_axl.start()
    eventually(lambda: running() == 0)


async def test_a_request_from_depth_3_is_in_the_one_inbox_and_the_first_answer_wins(axl):
    passing_on = [{"calls": [spawn("next")]}, {"text": "Done.", "after": ["next"]}]
    write = {"calls": [call("write", path="deep.txt", content="x\n")]}
    axl.script({"*": passing_on, "root/next/next/next": [write, write, {"text": "Done."}]})
    options = sdk.Options(delegate=True, approval="ask")
    async with axl.connect() as first, axl.connect() as second:
        root = await first.create()
        await first.send(root.id, "Go.", options=options)
        async with first.subscribe(root.id) as watch:
            [asked] = (await watch.until(lambda seen: seen.approvals())).approvals()
            assert watch.projection.sessions[asked.session].state.spec.depth == 3 and "+x" in asked.detail
            assert asked.id in [each["id"] for each in axl.json("approvals")]
            await second.deny(asked.id, "Not there.")
            with pytest.raises(sdk.AxlError, match="already answered"):
                await first.approve(asked.id)
            await watch.until(lambda seen: seen.approvals() not in ([], [asked]))
            await first.interrupt(root.id)
        assert not [each for each in await first.approvals() if each.session == asked.session]
    assert "Not there." in str(axl.log(asked.session)) and not (axl.project / "deep.txt").exists()


def test_a_projects_deny_rules_add_to_the_users_and_need_no_trust(tmp_path):
    home = Home(tmp_path / "home")
    put(tmp_path, {"home/config.toml": 'deny_commands = ["rm"]'})
    put(tmp_path, {"p/.axl/config.toml": 'deny_commands = ["git push"]'})
    terms = read_terms(home, tmp_path / "p", {"AXL_DENY_COMMANDS": "curl, rm"})
    assert (terms.settings.deny_commands, terms.warnings) == (("rm", "git push", "curl"), ())

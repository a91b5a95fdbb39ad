import json
import os
import re
from pathlib import Path

import pytest

from axl.protocol.errors import BadConfiguration
from support.daemon import alive, call, eventually, spawn
from support.turns import YES, configure, direct, notices, results, start, trust, turn

WRITE = {"path": "a.txt", "content": "one\n"}
GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "hooks.md"


def hook(on, command, **more):
    values = {"on": on, "command": command, **more}
    return "[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


async def hooked(axl, *hooks):
    configure(axl, "".join(hooks))
    await trust(axl)


def lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


async def test_the_guides_hook_refuses_a_call_and_tells_the_model_why(axl):
    text = GUIDE.read_text()
    await hooked(axl, re.search(r"```toml\n(.*?)```", text, re.S)[1])
    (axl.project / ".axl" / "guard.py").write_text(re.search(r"```python\n(.*?)```", text, re.S)[1])
    calls = [call("write", path="uv.lock", content=""), call("write", **WRITE)]
    axl.script({"root": [{"calls": calls}, {"text": "Done."}]})
    refused, written = results(axl, (await turn(axl)).id)
    assert refused["error"] and "Refused by a hook. Lock files are generated" in refused["text"]
    assert not written["error"] and not (axl.project / "uv.lock").exists()


async def test_hooks_get_the_call_on_stdin_and_no_provider_key(axl):
    axl.env["OPENAI_API_KEY"] = "provider-key-0123456789"
    after = 'cat >> seen; echo "lint${OPENAI_API_KEY-}: too short"; exit 1'
    await hooked(axl, hook("before_tool", "cat >> seen"), hook("after_tool", after, tools=["wr*"]))
    answer = await direct(axl, "write", WRITE)
    await direct(axl, "read", {"path": "a.txt"})
    assert not answer.error and answer.text.endswith("lint: too short")
    before, after, reading = map(json.loads, lines(axl.project / "seen"))
    assert before.pop("session") and before == {
        "format": 1,
        "event": "before_tool",
        "name": "direct",
        "cwd": str(axl.project),
        "tool": "write",
        "arguments": WRITE,
        "risk": "write",
    }
    assert after["result"]["text"].startswith("Created a.txt") and reading["tool"] == "read"


async def test_a_projects_hooks_run_only_after_trust_and_a_changed_mcp_file_does_not_stop_them(axl):
    configure(axl, hook("before_tool", "exit 3"))
    untrusted = await direct(axl, "write", WRITE)
    assert not untrusted.error and "Ignored hooks" in untrusted.warnings[0]
    await trust(axl)
    (axl.project / ".mcp.json").write_text("{}")
    assert "status 3" in (await direct(axl, "write", WRITE)).text


async def test_a_hook_that_runs_out_of_time_is_ended_and_refuses(axl):
    await hooked(axl, hook("before_tool", "sleep 600 & echo $! > pid; wait", timeout=1))
    answer = await direct(axl, "write", WRITE | {"content": "x" * 300_000})
    assert "did not finish in 1 s" in answer.text and not (axl.project / "a.txt").exists()
    assert not any(alive(int(pid)) for pid in lines(axl.project / "pid"))


async def test_an_interrupt_ends_a_hook(axl):
    await hooked(axl, hook("before_tool", "echo $$ > pid; sleep 600", timeout=600))
    axl.script({"root": [{"calls": [call("write", **WRITE)]}]})
    session = await start(axl)
    [pid] = eventually(lambda: lines(axl.project / "pid"))
    async with axl.connect() as client:
        await client.interrupt(session)
    assert not alive(int(pid)) and not (axl.project / "a.txt").exists()


async def test_hooks_hear_of_each_end_and_the_tree_does_not_wait_for_them(axl):
    held = "cat >> ends; until [ -e go ]; do sleep 0.05; done; echo no network; exit 1"
    await hooked(
        axl,
        hook("child_end", held, timeout=100),
        hook("tree_end", "cat >> ends"),
        hook("before_tool", "cat >> checks", tools="bash"),
    )
    replies = [{"calls": [spawn("scout", check="true")]}, {"text": "All done.", "after": ["scout"]}]
    axl.script({"root": replies, "scout": [{"text": "Found it."}]})
    root = await turn(axl, YES.model_copy(update={"delegate": True}))
    eventually(lambda: len(lines(axl.project / "ends")) == 2)
    ends = {end["event"]: end for end in map(json.loads, lines(axl.project / "ends"))}
    assert (ends["child_end"]["name"], ends["child_end"]["parent"]) == ("scout", root.id)
    assert [ends[event]["result"]["text"] for event in sorted(ends)] == ["Found it.", "All done."]
    assert json.loads(lines(axl.project / "checks")[0])["arguments"] == {"command": "true"}
    (axl.project / "go").touch()
    eventually(lambda: "A child_end hook failed. no network" in notices(axl, root.id))


async def test_undo_also_reverts_what_a_hook_made_of_an_edit(axl):
    await hooked(axl, hook("after_tool", "echo formatted >> a.txt", tools="write"))
    (axl.project / "a.txt").write_text("before\n")
    axl.script({"root": [{"calls": [call("write", **WRITE)]}, {"text": "Done."}]})
    root = await turn(axl)
    assert lines(axl.project / "a.txt") == ["one", "formatted"]
    async with axl.connect() as client:
        await client.undo(root.id, apply=True)
    assert lines(axl.project / "a.txt") == ["before"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (hook("before_tools", "true"), r"config\.toml:5: `on`: .*'before_tool'"),
        (hook("before_tool", "true", tool="bash"), r"config\.toml:7: unknown key `tool`"),
        ('[[hooks]]\ncommand = "true"', r"config\.toml:4: `on` is missing"),
    ],
)
async def test_a_mistyped_guard_stops_prompts_and_calls_and_nothing_else(axl, text, fault):
    await hooked(axl, hook("tree_end", "true"), text)
    axl.script({"root": [{"text": "Done."}]})
    for attempt in (direct(axl, "write", WRITE), turn(axl)):
        with pytest.raises(BadConfiguration, match=fault):
            await attempt
    async with axl.connect() as client:
        assert (await client.library()).agents


async def test_any_other_mistyped_hook_is_skipped_with_its_line(axl):
    await hooked(axl, hook("after_tools", "true"), hook("after_tool", "echo linted; exit 1"))
    answer = await direct(axl, "write", WRITE)
    assert not answer.error and answer.text.endswith("linted")
    assert re.match(r"Skipped a hook. .*config\.toml:2: `on`", answer.warnings[0])


async def test_settings_that_are_a_pipe_are_refused_and_not_waited_for(axl):
    (axl.project / ".axl").mkdir()
    os.mkfifo(axl.project / ".axl" / "config.toml")
    with pytest.raises(BadConfiguration, match="not a file"):
        await direct(axl, "write", WRITE)


async def test_a_hook_that_raises_costs_only_itself(axl):
    broken = "echo \0"
    await hooked(
        axl,
        hook("before_tool", broken, tools=["read"]),
        hook("after_tool", broken, tools=["write"]),
        hook("tree_end", broken),
        hook("tree_end", "echo ran > ended"),
    )
    axl.script({"root": [{"calls": [call("write", **WRITE), call("read", path="a.txt")]}, {"text": "Done."}]})
    session = (await turn(axl)).id
    written, refused = results(axl, session)
    assert not written["error"] and "null byte" in written["text"]
    assert refused["error"] and "Refused by a hook" in refused["text"]
    eventually(lambda: lines(axl.project / "ended") == ["ran"])
    assert "A tree_end hook failed" in notices(axl, session)
    assert "Traceback" in axl.home.daemon_log.read_text()


DENIED = {"permissionDecision": "deny", "permissionDecisionReason": "Not on main"}
INTERRUPTED = {"decision": {"behavior": "deny", "message": "Frozen", "interrupt": True}}


async def hooked_for_claude(axl, event, reply, status=0):
    command = f"echo '{json.dumps(reply)}'; echo Noise >&2; exit {status}"
    hooks = {event: [{"hooks": [{"type": "command", "command": command}]}]}
    axl.write({".claude/settings.json": json.dumps({"hooks": hooks, "permissions": {"ask": ["Write"]}})})
    await trust(axl)
    axl.script({"root": [call("write", path="a.txt", content="a"), "Done."]})


async def test_the_json_of_a_claude_code_hook_counts_beside_its_status_2(axl):
    await hooked_for_claude(axl, "PreToolUse", {"hookSpecificOutput": DENIED, "systemMessage": "Mind"}, 2)
    root = await turn(axl)
    assert results(axl, root.id)[0]["text"] == "Refused by a hook. Not on main"
    assert "Mind" in notices(axl, root.id)


async def test_status_2_refuses_whatever_the_json_allows(axl):
    await hooked_for_claude(axl, "PreToolUse", {"hookSpecificOutput": {"permissionDecision": "allow"}}, 2)
    assert results(axl, (await turn(axl)).id)[0]["text"] == "Refused by a hook. Noise"


async def test_a_hook_that_denies_a_permission_can_end_the_run_with_it(axl):
    await hooked_for_claude(axl, "PermissionRequest", {"hookSpecificOutput": INTERRUPTED})
    assert (await turn(axl)).result.error == "A hook ended the run. Frozen"

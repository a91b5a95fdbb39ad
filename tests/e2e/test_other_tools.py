"""Other tools' permissions and hooks, and the hooks of a session's life, through the daemon."""

import json

from support.daemon import call, eventually, spawn
from support.sites import Site
from support.turns import NOBODY, YES, configure, direct, events, notices, results, start, trust, turn


def claude(axl, **settings):
    axl.write({".claude/settings.json": json.dumps(settings)})


def on(command, matcher=""):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def answer(**specific):
    return f"echo '{json.dumps({'hookSpecificOutput': specific})}'"


def given(axl):
    path = axl.project / "given"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def told(axl, session):
    return [each["message"]["text"] for each in events(axl, session, "message_queued")]


async def test_rules_narrow_at_once_and_widen_after_trust(axl):
    permissions = {
        "deny": ["Bash(touch no)", "Read(./.env)"],
        "ask": ["Edit(a.txt)"],
        "allow": ["Bash(echo:*)"],
    }
    claude(axl, permissions=permissions, env={"STAGE": "test"})
    axl.write({".env": "hunter two"})
    assert "`Bash(touch no)`" in (await direct(axl, "bash", {"command": "touch no"})).text
    assert "hunter" not in (await direct(axl, "grep", {"pattern": "two", "ignored": True})).text
    write = {"path": "a.txt", "content": ""}
    assert "--allow write" in (await direct(axl, "write", write)).text
    assert not (await direct(axl, "write", write, YES.model_copy(update={"allow": ("write",)}))).error
    assert "protected" in (await direct(axl, "write", {"path": ".claude/settings.json", "content": ""})).text
    echo = {"command": "echo stage $STAGE"}
    refused = await direct(axl, "bash", echo, NOBODY)
    assert refused.error and "axl trust" in " ".join(refused.warnings)
    assert ".claude/settings.json" in (await trust(axl)).keys
    assert "stage test" in (await direct(axl, "bash", echo, NOBODY)).text
    assert (await direct(axl, "bash", {**echo, "escalate": "why"}, NOBODY)).error
    async with axl.connect() as client:
        listed = [check.detail for check in (await client.doctor()).checks if check.name == "set-up"]
    assert listed == [f"{axl.project}/.claude/settings.json. Applied: permissions, env."]


async def test_an_agent_files_patterns_bind_its_model_and_not_its_check(axl):
    header = "description: Looks\ntools: Bash(echo:*), Grep\ndisallowedTools: Read(*.key)"
    axl.write({".claude/agents/looker.md": f"---\n{header}\n---\nLook.", "a.key": "hunter two"})
    calls = [call("bash", command="echo hi"), call("bash", command="touch no"), call("grep", pattern="two")]
    root = [spawn("kid", agent="looker", check="true"), {"after": ["kid"], "text": "Done."}]
    axl.script({"root": root, "kid": [*calls, "Seen."]})
    (kid,) = (await turn(axl, YES.model_copy(update={"delegate": True}))).children
    echoed, refused, searched = results(axl, kid.id)
    assert not echoed["error"] and "It leaves only: echo *" in refused["text"]
    assert "hunter" not in searched["text"] and kid.result.check == "passed"


async def test_the_rules_of_opencodes_main_agent_bind_the_root_alone(axl):
    axl.write({"opencode.json": json.dumps({"agent": {"build": {"permission": {"edit": "deny"}}}})})
    write = call("write", path="a.txt", content="")
    axl.script(
        {"root": [write, spawn("kid"), {"after": ["kid"], "text": "Done."}], "kid": [write, "Written."]}
    )
    root = await turn(axl, YES.model_copy(update={"delegate": True}))
    assert "`edit: deny`" in results(axl, root.id)[0]["text"] and (axl.project / "a.txt").exists()


async def test_claude_codes_hooks_run_unchanged_after_trust(axl):
    guard = "grep -q forbidden && { echo noise; echo Not that >&2; exit 2; }; exit 0"
    rewrite = answer(permissionDecision="allow", updatedInput={"command": "echo $FROM_HOOK"})
    stop = (
        """grep -q '"stop_hook_active": false' && echo '{"decision": "block", "reason": "Test it"}'; true"""
    )
    hooks = {
        "SessionStart": [
            on('echo Branch main; echo "export FROM_HOOK=set" >> "$CLAUDE_ENV_FILE"', "startup")
        ],
        "UserPromptSubmit": [on(answer(additionalContext="Be brief"))],
        "PreToolUse": [
            on(guard, "Edit|Write"),
            on(rewrite, "^Ba"),
            on("exit 1", "Bash"),
            on("exit 2", "Bas"),
        ],
        "PermissionRequest": [on(answer(decision={"behavior": "allow"}), "Write")],
        "PostToolUse": [on('cat >> "$CLAUDE_PROJECT_DIR/given"; echo Too short >&2; exit 2', "Write")],
        "Stop": [on(stop)],
    }
    claude(axl, hooks=hooks)
    assert not (await direct(axl, "write", {"path": "forbidden0", "content": ""})).error
    await trust(axl)
    writes = [call("write", path=name, content="x") for name in ("forbidden", "a.txt")]
    axl.script({"root": [*writes, call("bash", command="false"), "Done.", "Tested."]})
    root = await turn(axl, NOBODY)
    refused, written, ran = (each["text"] for each in results(axl, root.id))
    assert refused == "Refused by a hook. Not that" and written.endswith("Too short") and ran.strip() == "set"
    (after,) = given(axl)
    assert (after["hook_event_name"], after["tool_name"]) == ("PostToolUse", "Write")
    assert after["tool_input"] == {"file_path": str(axl.project / "a.txt"), "content": "x"}
    assert [text.rpartition("\n")[2] for text in told(axl, root.id)] == [
        "Go.",
        "Branch main",
        "Be brief",
        "Test it",
    ]
    assert root.result.text == "Tested." and "`exit 1` ended with status 1" in notices(axl, root.id)
    assert sum(bool(each.get("prefix")) for each in events(axl, root.id, "briefed")) == 1


async def test_a_hook_can_end_the_run(axl):
    claude(axl, hooks={"PostToolUse": [on("""echo '{"continue": false, "stopReason": "Frozen"}'""")]})
    await trust(axl)
    axl.script({"root": [call("find", glob="*"), "Never said."]})
    result = (await turn(axl)).result
    assert (result.status, result.error) == ("failed", "A hook ended the run. Frozen")


async def test_axls_hooks_see_a_sessions_life_and_can_refuse_a_prompt_or_a_stop(axl):
    commands = {
        **dict.fromkeys(("session_start", "before_compact", "approval"), "cat >> given"),
        "prompt": "cat >> given; test -e open || { echo Closed; exit 1; }",
        "stop": "echo Again; exit 1",
    }
    configure(axl, "".join(f'[[hooks]]\non = "{on}"\ncommand = "{each}"\n' for on, each in commands.items()))
    await trust(axl)
    axl.script({"root": [call("write", path="a.txt", content=""), *["Done. " * 200] * 9]})
    root = await turn(axl)
    assert root.result.error == "A hook refused the prompt. Closed" and not events(
        axl, root.id, "model_replied"
    )
    axl.write({"open": ""})
    await start(axl, YES.model_copy(update={"approval": "ask", "attended": True}), root.id)
    eventually(lambda: len(given(axl)) == 4)
    async with axl.connect() as client:
        await client.approve(given(axl)[-1]["approval"]["id"])
        await client.wait(root.id)
        assert (await client.tree(root.id)).result.status == "completed"
        await client.compact(root.id)
    eventually(lambda: len(given(axl)) == 5)
    names = [each["event"] for each in given(axl)]
    assert names == ["session_start", "prompt", "prompt", "approval", "before_compact"]
    assert sum(text.endswith("Again") for text in told(axl, root.id)) == 8
    assert "refused 8 times" in notices(axl, root.id)


async def test_claude_codes_hooks_see_children_failures_approvals_and_compactions(axl):
    keep = 'cat >> "$CLAUDE_PROJECT_DIR/given"'
    once = """grep -q '"stop_hook_active": false' && { echo Look again >&2; exit 2; }; true"""
    hooks = {
        "SubagentStart": [on(keep, "general-purpose"), on(answer(additionalContext="Be brief"))],
        "PostToolUseFailure": [on(f"{keep}; echo Try find >&2; exit 2", "Read")],
        "SubagentStop": [on(keep), on(once)],
        "Notification": [on(keep, "permission_prompt"), on(keep + " # idle", "idle_prompt")],
        "PreCompact": [on(keep, "manual"), on(keep + " # auto", "auto")],
    }
    claude(axl, hooks=hooks)
    await trust(axl)
    write = {"after": ["kid"], "calls": [call("write", path="a.txt", content="")]}
    axl.script(
        {
            "root": [spawn("kid"), write, *["Done. " * 200] * 3],
            "kid": [call("read", path="absent"), "Seen.", "Seen twice."],
        }
    )
    asking = YES.model_copy(update={"approval": "ask", "attended": True, "delegate": True})
    root = await start(axl, asking)
    eventually(lambda: len(given(axl)) == 5)
    async with axl.connect() as client:
        (request,) = events(axl, root, "approval_requested")
        await client.approve(request["approval"]["id"])
        await client.wait(root)
        (kid,) = (await client.tree(root)).children
        await client.compact(root)
    eventually(lambda: len(given(axl)) == 6)
    started, failed, stopped, again, waiting, compacting = given(axl)
    assert (started["hook_event_name"], started["agent_id"]) == ("SubagentStart", kid.id)
    assert failed["tool_name"] == "Read" and "does not exist" in failed["error"]
    assert results(axl, kid.id)[0]["text"].endswith("Try find")
    assert (stopped["last_assistant_message"], again["stop_hook_active"]) == ("Seen.", True)
    assert [text.rpartition("\n")[2] for text in told(axl, kid.id)[-2:]] == ["Be brief", "Look again"]
    assert kid.result.text == "Seen twice."
    assert waiting["message"] == "Axl needs your permission to use Write"
    assert (compacting["hook_event_name"], compacting["trigger"]) == ("PreCompact", "manual")


async def test_a_redirect_does_not_lead_past_a_rule(axl):
    claude(axl, permissions={"deny": ["WebFetch(domain:localhost)"]})
    with Site() as site:
        named = site.host.replace("127.0.0.1", "localhost")
        site.pages["/"] = (302, {"Location": f"http://{named}/there"}, "")
        options = YES.model_copy(update={"allow_hosts": (site.host, named)})
        refused = await direct(axl, "web_fetch", {"url": site.url}, options)
    assert "`WebFetch(domain:localhost)`" in refused.text and len(site.requests) == 1

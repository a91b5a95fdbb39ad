import json
import threading
from types import SimpleNamespace

import pytest

from axl.agents.tools.arguments import schema_of
from axl.agents.tools.kit import Toolkits
from axl.agents.tools.registry import STANDARD
from axl.agents.tools.sandbox.capture import Capture
from axl.agents.tools.tool import Action, NewFile, RawResult, ToolDef
from axl.protocol.base import Frozen
from axl.protocol.content import Artifact, ToolCall, ToolResult
from axl.protocol.errors import Halted, NotAllowed
from axl.protocol.settings import Settings
from axl.protocol.spec import ChildRequest


async def call_custom(agent, run, risk="read"):
    async def action(env, arguments):
        return Action(risk, run)

    tools = {
        "custom": ToolDef(
            name="custom", description="Do it.", arguments=Frozen, action=action, risk=risk, acts_on="other"
        )
    }
    return await agent.kit.call(ToolCall(id="c", name="custom", arguments=""), tools)


async def test_the_tools_take_the_documented_arguments_and_say_nothing_of_delegation(agent):
    specs = {name: tool.spec for name, tool in agent.kit.tools.items()}
    assert [spec.name for spec in specs.values()] == list(STANDARD)
    assert list(specs["bash"].parameters["properties"]) == [
        "command",
        "cwd",
        "timeout",
        "background",
        "escalate",
    ]
    assert specs["edit"].parameters["required"] == ["path", "old", "new"]
    everything = (
        json.dumps([(spec.description, spec.parameters) for spec in specs.values()]) + agent.kit.notes()
    )
    for word in ("subagent", "delegat", "$ref", "anyOf", '"title"'):
        assert word not in everything


def test_a_schema_inlines_optional_models():
    properties = schema_of(ChildRequest)["properties"]
    assert properties["budget"]["properties"]["usd"] == {"type": "number"}
    assert properties["access"] == {"type": "string", "enum": ["read", "write", "full"]}


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("teleport", "{}", "Unknown tool 'teleport'. Your tools: read"),
        ("bash", '{"command": "true"}', "bash is not allowed"),
        ("read", '{"path": "a', "not valid JSON"),
        ("read", '{"path": "\\ud800"}', "not valid JSON"),
        ("read", '{"path": "a", "more": NaN}', "not valid JSON"),
        ("read", "[1]", "JSON object"),
        ("read", '{"file": "a"}', "path: Field required"),
        ("read", '{"path": "a", "limit": "many"}', "limit:"),
    ],
)
async def test_a_bad_call_is_explained_and_nothing_runs(agent, name, arguments, said):
    call = ToolCall(id="c", name=name, arguments=arguments)
    result = await agent.kit.call(call, {"read": agent.kit.tools["read"]})
    assert result.error
    assert said in result.text
    assert agent.context.performed == []


async def test_any_tools_output_is_bounded_and_redacted(agents):
    async def run():
        return ToolResult(text="stored-key-123 " * 100_000)

    result = await call_custom(agents(api_key="stored-key-123"), run)
    assert len(result.text) < 61_000
    assert "stored" not in result.text


@pytest.mark.parametrize("from_a_node", [False, True])
async def test_the_whole_of_a_long_output_is_kept_redacted(agents, from_a_node):
    text, kept = "stored-key-123 and more\n" * 5000, []

    async def keep(data, name, media_type):
        kept.append(data.decode())
        return Artifact(sha256="a" * 64, name=name, media_type=media_type, size=len(data))

    async def run():
        file = NewFile(name="output.txt", media_type="text/plain", data=text.encode(), path="/node/1.txt")
        return RawResult(text="It is in /node/1.txt", files=(file,)) if from_a_node else ToolResult(text=text)

    agent = agents(api_key="stored-key-123")
    agent.context.move(store=SimpleNamespace(keep=keep))
    result = await call_custom(agent, run)
    assert f"is in {result.artifacts[0].address}" in result.text
    assert kept[0].count(" and more\n") == 5000 and "stored-key" not in kept[0]


async def test_a_tools_bug_is_a_result_but_a_full_disk_is_not(agent):
    async def buggy():
        raise KeyError("oops")

    async def full():
        raise ExceptionGroup("tasks", [KeyError(), Halted("full")])

    assert "oops" in (await call_custom(agent, buggy)).text
    with pytest.raises(Halted):
        await call_custom(agent, full)


async def test_a_destructive_operation_needs_more_than_yes(agents):
    async def run():
        return ToolResult(text="gone")

    assert "--allow custom" in (await call_custom(agents(), run, "destructive")).text
    assert (await call_custom(agents(allow=("custom",)), run, "destructive")).text == "gone"


async def test_with_nobody_to_ask_changes_are_refused_at_once(agents, project):
    agent = agents(approval="ask")
    assert "--yes" in await agent.refused("write", path="f", content="x")
    assert "--yes" in await agent.refused("bash", command="touch f")
    assert "Nobody" in await agent.refused("ask_user", question="Which?")
    with pytest.raises(NotAllowed, match="--yes"):
        await agent.kit.command("touch f", by_person=False)
    assert not agent.context.asked
    assert not (project / "f").exists()
    assert not (await agent.kit.command("touch f", by_person=True)).error
    assert agent.context.performed == [None]


async def test_a_denial_reaches_the_model_with_its_reason(agents, project):
    agent = agents(approval="ask", attended=True)
    agent.context.outcome, agent.context.reply = "denied", "use the other file"
    assert "use the other file" in await agent.refused("bash", command="touch f")
    assert agent.context.asked[0].detail == "touch f"
    assert not (project / "f").exists()


async def test_allowing_for_the_tree_covers_that_command_or_edits_in_the_workspace(agents):
    agent = agents(approval="ask", attended=True)
    agent.context.outcome = "allowed_for_tree"
    for command in ("true", "true", "true; echo more"):
        await agent.ok("bash", command=command)
    for path in ("a", "b", "../outside"):
        await agent.ok("write", path=path, content="")
    asked = [each.arguments.get("path") or each.detail for each in agent.context.asked]
    assert asked == ["true", "true; echo more", "a", "../outside"]


async def test_with_no_sandbox_yes_warns_and_doctor_says_why(agents, home):
    agent = agents(bare=True)
    assert await agent.ok("bash", command="echo ran") == "ran"
    assert "bubblewrap is not installed" in agent.context.warnings[0]
    bare = await Toolkits(home, search_path="").checks(Settings(sandbox="required"))
    assert [check.status for check in bare] == ["failed", "warning"]
    assert [check.status for check in await Toolkits(home).checks(Settings())] == ["ok", "ok"]


async def test_a_question_and_a_plan_reach_the_person(agents):
    agent = agents(attended=True)
    agent.context.outcome, agent.context.reply = "answered", "blue"
    assert await agent.ok("ask_user", question="Colour?", options=["red", "blue"]) == "blue"
    assert agent.context.asked[0].options == ("red", "blue")
    await agent.ok("plan", steps=["look", {"text": "fix", "status": "completed"}])
    assert [(step.text, step.status) for step in agent.context.plan] == [("look", "pending"), ("fix", "done")]


async def test_a_calls_environment_is_built_once_and_off_the_event_loop(agent):
    threads, build = [], agent.context.env
    agent.context.env = lambda kit: threads.append(threading.current_thread()) or build(kit)
    await agent.ok("write", path="f", content="x")
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


@pytest.mark.parametrize("broken", ["environment", "store"])
async def test_a_fault_around_a_tool_costs_only_that_call(agent, caplog, broken):
    def fail(*_):
        raise KeyError("oops")

    async def run():
        return ToolResult(text="x" * 100_000)

    if broken == "store":
        agent.context.move(store=SimpleNamespace(keep=fail))
    else:
        agent.context.env = fail
    result = await call_custom(agent, run)
    assert result.error and "A fault in Axl (KeyError)" in result.text
    assert "Traceback" in caplog.text and "oops" in caplog.text


async def test_a_fault_in_watching_a_command_costs_only_that_command(agent, caplog, monkeypatch):
    async def fail(*_):
        raise KeyError("oops")

    with monkeypatch.context() as patched:
        patched.setattr(Capture, "feed", fail)
        await agent.refused("bash", command="echo said; sleep 60")
    assert "Traceback" in caplog.text and "oops" in caplog.text
    assert await agent.ok("bash", command="echo again") == "again"


async def test_output_from_another_machine_is_redacted_before_it_is_stored(agents):
    agent, stored = agents(env={"DEPLOY_TOKEN": "a-long-secret-value"}), []

    async def keep(data, name, media_type):
        stored.append(data)
        return Artifact(sha256="0" * 64, name=name, media_type=media_type, size=len(data))

    async def run():
        path = "/on/a/node/output.txt"
        file = NewFile(name="output.txt", media_type="text/plain", data=b"a-long-secret-value", path=path)
        return RawResult(text=f"All of it is in {path}", files=(file,))

    agent.context.move(store=SimpleNamespace(keep=keep))
    await call_custom(agent, run)
    assert stored == [b"[REDACTED:DEPLOY_TOKEN]"]

import json

import pytest

from axl.agents.models.port import AssistantTurn, ModelFailed, ToolTurn, UserTurn
from support.models import Heard, asking, opened, settings_for

CALL = '{"type": "tool_call", "tool": "read", "arguments": {"path": "a"}}'
ANSWER = '{"type": "answer", "text": "It says hi."}'


async def test_a_server_that_refuses_tools_gets_decisions_from_then_on(source, provider):
    provider.script({"root": [{"fault": "no_tools"}, {"text": f"```json\n{CALL}\n```"}, {"text": ANSWER}]})
    model, heard = opened(source, settings_for(provider)), Heard()
    first = await model.reply(asking(), heard)
    (call,) = first.parts
    assert (call.name, json.loads(call.arguments)) == ("read", {"path": "a"})
    turns = UserTurn("Go."), AssistantTurn(first.model, first.parts), ToolTurn(call.id, "read", "hi")
    assert (await model.reply(asking(*turns), heard)).parts[0].text == heard.said == "It says hi."
    assert [request.tools for request in provider.requests] == [["read"], [], []]
    assert all(words in provider.requests[2].text for words in ("## read", CALL, "[Result of read]\nhi"))


@pytest.mark.parametrize(
    ("kind", "arguments"), [("ask_user", {"question": "Which?"}), ("plan", {"steps": [{"text": "Look"}]})]
)
async def test_a_question_and_a_plan_become_calls(source, provider, kind, arguments):
    provider.script({"root": [{"text": json.dumps({"type": kind} | arguments)}]})
    (call,) = (
        await opened(source, settings_for(provider, tool_calling="json")).reply(asking(), Heard())
    ).parts
    assert (call.name, json.loads(call.arguments)) == (kind, arguments)


async def test_a_malformed_decision_gets_one_repair(source, provider):
    model, usage = opened(source, settings_for(provider, tool_calling="json")), {"input": 5, "output": 1}
    provider.script(
        {"root": [{"text": '{"type": "answer"}', "usage": usage}, {"text": ANSWER, "usage": usage}]}
    )
    reply = await model.reply(asking(), heard := Heard())
    assert (reply.parts[0].text, reply.usage.tokens, heard.losses) == ("It says hi.", 6, [reply.usage])
    assert "text: Field required" in provider.requests[1].text
    provider.script({"root": [{"text": "Plain words."}]})
    with pytest.raises(ModelFailed, match="no valid decision in two tries"):
        await model.reply(asking(), Heard())
    assert len(provider.requests) == 4

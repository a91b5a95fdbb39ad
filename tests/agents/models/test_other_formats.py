"""Other providers' formats, from canned streams."""

import json

import anyio
import pytest

from axl.agents.models.port import (
    AssistantTurn,
    ContextOverflow,
    ModelFailed,
    ModelMisconfigured,
    ToolTurn,
    UserTurn,
)
from axl.protocol.content import ToolCall
from axl.protocol.settings import Settings
from support.daemon import call
from support.models import Heard, answered, asking, opened


def events(*bodies):
    return "".join(f"data: {json.dumps(body)}\n\n" for body in bodies)


async def two_steps(model):
    first = await model.reply(asking(), Heard())
    calls = [part for part in first.parts if isinstance(part, ToolCall)]
    assert [(call.name, json.loads(call.arguments)["path"]) for call in calls] == [
        ("read", "a"),
        ("read", "b"),
    ]
    assert (first.usage.input_tokens, first.usage.output_tokens) == (50, 7)
    results = [ToolTurn(call.id, call.name, "hi") for call in calls]
    second = await model.reply(
        asking(UserTurn("Go."), AssistantTurn(first.model, first.parts), *results), Heard()
    )
    assert [part.text for part in second.parts] == ["Whole."]
    return first


async def test_gemini_gets_its_signature_back_and_a_cut_stream_is_retried(source, provider):
    def chunk(*parts, **more):
        usage = {"promptTokenCount": 50, "candidatesTokenCount": 7, "totalTokenCount": 57}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **more}],
            "usageMetadata": usage,
        }

    a, b = ({"functionCall": {"name": "read", "args": {"path": path}}} for path in "ab")
    provider.canned = [
        events(chunk(a | {"thoughtSignature": "c2VhbA=="})),
        events(chunk(a | {"thoughtSignature": "c2VhbA=="}), chunk(b, finishReason="STOP")),
        events(chunk({"text": "Who"})),
        events(chunk({"text": "Whole."}, finishReason="STOP")),
    ]
    settings = Settings(model="gemini/gemini-3.5-flash", base_url=provider.url, api_key="gemini-key")
    assert (await two_steps(opened(source, settings))).usage.cost_usd > 0
    assert provider.other_requests[-1].body["contents"][1]["parts"][0]["thoughtSignature"] == "c2VhbA=="


async def test_ollama_is_free_gets_a_usable_window_and_a_cut_stream_is_retried(source, provider, monkeypatch):
    def line(done=False, **message):
        end = {"done_reason": "stop", "prompt_eval_count": 50, "eval_count": 7} if done else {}
        message = {"role": "assistant", "content": ""} | message
        return json.dumps({"model": "tiny", "created_at": "", "message": message, "done": done} | end) + "\n"

    blocking = []
    from axl.agents.models.wires.litellm import litellm

    monkeypatch.setattr(litellm.module_level_client, "post", lambda **request: blocking.append(request))
    a, b = ([{"function": {"name": "read", "arguments": {"path": path}}}] for path in "ab")
    provider.canned = [
        line(tool_calls=a) + line(tool_calls=b) + line(True),
        line(content="Who"),
        line(content="Who") + '{"error": "model runner has unexpectedly stopped"}\n',
        line(content="Whole.") + line(True),
    ]
    model = opened(source, Settings(model="ollama/tiny"), {"OLLAMA_HOST": provider.url})
    assert (await two_steps(model)).usage.cost_usd == 0
    body = provider.other_requests[0].body
    assert body["tools"] and body["options"]["num_ctx"] == (await model.facts()).context_tokens
    assert not blocking


async def test_a_model_behind_openais_responses_api_works_and_a_cut_stream_is_retried(source, provider):
    def completed(*output):
        usage = {"input_tokens": 50, "output_tokens": 7, "total_tokens": 57}
        response = {"id": "r", "created_at": 1, "status": "completed", "output": output, "usage": usage}
        return {"type": "response.completed", "response": response}

    def text(delta):
        place = {"item_id": "m", "output_index": 0, "content_index": 0}
        return {"type": "response.output_text.delta", "delta": delta} | place

    steps, items = [], []
    for index, path in enumerate("ab"):
        item = {
            "type": "function_call",
            "id": path,
            "call_id": f"call_{path}",
            "name": "read",
            "arguments": "",
        }
        items.append(item | {"arguments": (arguments := json.dumps({"path": path}))})
        place = {"output_index": index, "item_id": path}
        steps += [
            {"type": "response.output_item.added", "item": item} | place,
            {"type": "response.function_call_arguments.delta", "delta": arguments} | place,
            {"type": "response.output_item.done", "item": items[-1]} | place,
        ]
    streams = [events(*steps, completed(*items)), events(text("Who")), events(text("Whole."), completed())]
    provider.script({"root": lambda request: {"raw": [streams.pop(0)]}})
    settings = Settings(model="openai/gpt-5.5-pro", base_url=f"{provider.url}/v1", api_key=provider.key)
    assert (await two_steps(opened(source, settings))).usage.cost_usd > 0
    assert provider.requests[0].wire == "responses"


async def test_openrouters_fee_and_the_bill_on_ones_own_key_are_both_counted(source, provider):
    chunk = {"id": "c", "created": 1, "model": "some/model"}
    usage = {"prompt_tokens": 50, "completion_tokens": 7, "total_tokens": 57, "cost": 0.25}
    usage["cost_details"] = {"upstream_inference_cost": 5}
    settings = Settings(model="openrouter/some/model", base_url=f"{provider.url}/api/v1", api_key="k")
    for own_key, cost in ((True, 5.25), (False, 0.25)):
        provider.canned = [
            events(
                chunk | {"choices": [{"index": 0, "delta": {"content": "Hi."}, "finish_reason": "stop"}]},
                chunk | {"choices": [], "usage": usage | {"is_byok": own_key}},
            )
        ]
        assert (await opened(source, settings).reply(asking(), Heard())).usage.cost_usd == cost


@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "FINISH_REASON_UNSPECIFIED", "BRAND_NEW"])
@pytest.mark.parametrize("content", [{}, {"parts": [{"text": "Let me edit it."}]}])
async def test_geminis_broken_call_is_no_ordinary_stop(source, provider, reason, content):
    provider.canned = [events({"candidates": [{"content": content, "finishReason": reason}]})]
    settings = Settings(model="gemini/gemini-4-hydrogen", base_url=provider.url, api_key="k", max_retries=0)
    with pytest.raises(ModelFailed, match=reason):
        await opened(source, settings).reply(asking(), Heard())


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("brand_new", ModelFailed), ("network_error", ModelFailed), ("model_length", ContextOverflow)],
)
async def test_litellm_does_not_hide_a_providers_own_reason_to_stop(ask, provider, reason, kind):
    provider.script({"root": [{"text": "Half", "stop": reason}]})
    with pytest.raises(kind, match=f"stopped with: {reason}|end of its window"):
        await ask("openai", model="mistral/any", tool_calling="native", max_retries=0)


@pytest.mark.parametrize(
    ("reason", "end"),
    [("SAFETY", "filtered"), ("SPII", "filtered"), ("MAX_TOKENS", "length"), ("STOP", "done")],
)
async def test_a_call_does_not_hide_why_gemini_stopped(source, provider, reason, end):
    called = {"functionCall": {"name": "read", "args": {"finish_reason": "ERROR"}}}
    provider.canned = [events({"candidates": [{"content": {"parts": [called]}, "finishReason": reason}]})]
    settings = Settings(model="gemini/gemini-4-hydrogen", base_url=provider.url, api_key="k", max_retries=0)
    reply = await opened(source, settings).reply(asking(), Heard())
    assert (reply.end, bool(reply.parts)) == (end, end != "filtered")


async def test_an_error_in_geminis_stream_is_told_in_its_own_words(source, provider):
    failed = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}
    provider.canned = [events({"candidates": [{"content": {"parts": [{"text": "Half"}]}}]}, failed)]
    settings = Settings(model="gemini/gemini-4-hydrogen", base_url=provider.url, api_key="k", max_retries=0)
    with pytest.raises(ModelFailed, match=r"failed: UNAVAILABLE - The model is overloaded\.$"):
        await opened(source, settings).reply(asking(), Heard())


async def test_a_quota_of_zero_fails_and_names_a_model_that_works(source, provider):
    provider.canned = [(429, {"error": {"message": "Quota exceeded for metric: requests, limit: 0"}})]
    settings = Settings(model="gemini/gemini-4-hydrogen", base_url=provider.url, api_key="k")
    with pytest.raises(ModelMisconfigured, match="--model gemini/gemini-flash-latest"):
        await opened(source, settings).reply(asking(), Heard())


@pytest.mark.parametrize(
    "name", ["groq", "deepseek", "mistral", "together_ai", "xai", "fireworks_ai", "cerebras"]
)
async def test_litellms_providers_stream_fail_and_go_by_the_callers_proxy(source, provider, name):
    provider.script({"root": [{"fault": "cut"}, {"calls": [call("read", path="a")]}, {"fault": "overflow"}]})
    settings = Settings(
        model=f"{name}/any", base_url="http://model.invalid/v1", api_key=provider.key, tool_calling="native"
    )
    model = opened(source, settings, {"HTTP_PROXY": provider.url})
    first = await model.reply(asking(), Heard())
    assert json.loads(first.parts[0].arguments) == {"path": "a"}
    with pytest.raises(ContextOverflow):
        await model.reply(asking(*answered(first)), Heard())


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_cancelling_closes_a_request_through_litellm(ask, provider, wire):
    provider.script({"root": [{"text": "So far", "hold": "never"}]})
    heard = Heard()
    with anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: ask(wire, heard=heard, wire="litellm"))
            while not heard.said:
                await anyio.sleep(0.005)
            tasks.cancel_scope.cancel()
        while provider.open_requests:
            await anyio.sleep(0.005)
    assert provider.requests[0].closed and len(heard.losses) == 1

"""What each of Axl's own wires sends, and what it makes of a stream."""

import base64
import io
import json
import subprocess
import sys
from dataclasses import replace

import anyio
import PIL.Image
import pytest

from axl.agents.models.port import (
    AssistantTurn,
    ContextOverflow,
    Image,
    ModelFailed,
    ModelMisconfigured,
    ToolTurn,
    UserTurn,
)
from axl.protocol.content import Artifact, Reasoning, Text, ToolCall
from axl.protocol.settings import Settings
from support import official
from support.daemon import call
from support.models import Heard, answered, asking, opened, settings_for
from support.provider import MODELS, OWN_NAMES, WIRES, wire_body
from support.streams import event

SONNET = "anthropic/claude-sonnet-5-6"
THINKS_BETWEEN_CALLS = {
    "reasoning": "First a.",
    "text": "Reading.",
    "calls": [call("read", path="a"), call("read", path="b") | {"reasoning": "Then b."}],
}
DONE = {"text": "Done."}


@pytest.mark.parametrize(
    ("settings", "env", "wire", "root"),
    [
        ({"model": "anthropic/x"}, {}, "messages", "https://api.anthropic.com"),
        ({"model": "openai/x"}, {}, "responses", "https://api.openai.com/v1"),
        ({"model": "openai/x"}, {"OPENAI_BASE_URL": "http://own/v1"}, "chat", "http://own/v1"),
        (
            {"model": "openai/x", "base_url": "http://own/v1", "wire": "messages"},
            {},
            "messages",
            "http://own",
        ),
        ({"model": "openrouter/a/b"}, {}, "chat", "https://openrouter.ai/api/v1"),
        ({"model": "ollama_chat/x", "wire": "responses"}, {}, "responses", "http://127.0.0.1:11434/v1"),
        ({"model": "groq/x"}, {}, "litellm", ""),
    ],
)
def test_the_wire_follows_the_provider_unless_it_is_set(settings, env, wire, root):
    from axl.agents.models.accounts import Keyring

    keyring = Keyring(Settings(api_key="k", **settings), env | {"GEMINI_API_KEY": "k"}, ())
    endpoint = keyring.endpoint(settings["model"])
    assert (endpoint.wire, endpoint.api_root) == (wire, root)
    assert keyring.endpoint("gemini/other").wire == "litellm"


def test_a_turn_on_axls_own_wires_imports_no_providers_library(provider, tmp_path):
    code = f"""
import sys, anyio, pathlib
from axl.agents.models.source import ModelSource
from axl.protocol.home import Home
from axl.protocol.settings import Settings
from support.models import Heard, asking, opened
async def main():
    source = ModelSource(Home(pathlib.Path({str(tmp_path)!r})))
    for env in {[provider.env(wire) for wire in WIRES]!r}:
        model = opened(source, Settings(**{{name[4:].lower(): value for name, value in env.items()}}))
        await model.facts(), await model.reply(asking(), Heard())
anyio.run(main)
print({{"litellm", "openai", "anthropic", "PIL"}} & set(sys.modules))
"""
    tests = official.__file__.removesuffix("support/official.py")
    done = subprocess.run([sys.executable, "-c", code], cwd=tests, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
    assert [request.wire for request in provider.requests] == list(WIRES)


def test_the_official_types_refuse_what_their_api_does_not_define(wire):
    body = wire_body(asking(), wire)
    assert official.type_faults(wire, body) == []
    assert official.type_faults(wire, body | {"no_such": 1}) == ["body.no_such: unknown"]
    assert official.type_faults(wire, body | {"tools": [{"type": "function", "name": 5}]})
    with pytest.raises(ValueError):
        official.check_stream(wire, 'data: {"type": "message_start"}')


def test_the_official_clients_put_the_servers_streams_together(provider, wire):
    import anthropic
    import openai

    provider.script({"root": [THINKS_BETWEEN_CALLS]})
    body = wire_body(asking(), wire)
    del body["stream"]
    maker = anthropic.Anthropic if wire == "anthropic" else openai.OpenAI
    with maker(base_url=provider.env(wire)["AXL_BASE_URL"], api_key=provider.key, timeout=60) as client:
        if wire == "anthropic":
            with client.messages.stream(**body) as stream:
                found = [
                    block.input for block in stream.get_final_message().content if block.type == "tool_use"
                ]
        elif wire == "responses":
            with client.responses.stream(**body) as stream:
                output = stream.get_final_response().output
            found = [json.loads(item.arguments) for item in output if item.type == "function_call"]
        else:
            with client.chat.completions.stream(model=body["model"], messages=body["messages"]) as stream:
                calls = stream.get_final_completion().choices[0].message.tool_calls
            found = [json.loads(each.function.arguments) for each in calls]
    assert found == [{"path": "a"}, {"path": "b"}]


async def test_claudes_blocks_go_back_in_their_order_and_may_be_dropped_one_by_one(ask, provider):
    provider.script({"root": [THINKS_BETWEEN_CALLS, DONE]})
    await ask("anthropic", *answered(await ask("anthropic", model=SONNET)), model=SONNET)
    request = provider.requests[1]
    kinds = [block["type"] for block in request.body["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "thinking", "tool_use"]
    assert request.body["thinking"] == {
        "type": "adaptive",
        "display": "summarized",
        "block_binding": {"prefix_mismatch_behavior": "drop_block"},
    }
    assert request.headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


async def test_responses_items_go_back_with_their_reasoning_and_phase(source, provider):
    provider.script({"root": [THINKS_BETWEEN_CALLS, {"commentary": "Checking.", "text": "Done."}]})
    model = opened(source, settings_for(provider, "responses"))
    first = await model.reply(asking(cache_key="tree"), Heard())
    last = await model.reply(asking(*answered(first), cache_key="tree"), heard := Heard())
    one, two = (request.body for request in provider.requests)
    items = [(item["type"], item.get("phase")) for item in two["input"][2:7]]
    thought, called = ("reasoning", None), ("function_call", None)
    assert items == [thought, ("message", "commentary"), called, thought, called]
    assert one["input"][0]["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert one["prompt_cache_key"] == two["prompt_cache_key"]
    assert (two["reasoning"], two["include"]) == ({"summary": "auto"}, ["reasoning.encrypted_content"])
    assert [part.phase for part in last.parts] == ["commentary", "final_answer"]
    assert heard.said == "Checking.\n\nDone."


async def test_commentary_alone_is_no_answer(ask, provider):
    replies = [{"commentary": "I will look."}, DONE]
    provider.script({"root": lambda request: replies.pop(0)})
    assert [part.text for part in (await ask("responses")).parts] == ["Done."]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "reasoning_text"])
async def test_a_vendors_reasoning_goes_back_in_its_own_fields_on_every_turn(ask, provider, field):
    seal = {"google": {"thought_signature": "seal"}}
    called = {"id": "1", "function": {"name": "read", "arguments": "{}"}, "extra_content": seal}
    thought = [{field: "Hm"}, {field: "m.", "reasoning_details": [{"type": "x", "data": "hidden"}]}]
    replies = [
        {"deltas": [*thought, {"tool_calls": [called]}]},
        {"deltas": thought, "text": "So."},
        DONE,
        DONE,
    ]
    provider.script({"root": lambda request: replies.pop(0)})
    turns = answered(await ask("openai"))
    turns += (AssistantTurn(MODELS["openai"], (await ask("openai", *turns)).parts), UserTurn("More."))
    await ask("openai", *turns)
    said = [message for message in provider.requests[-1].messages if message["role"] == "assistant"]
    assert [(m[field], m["reasoning_details"]) for m in said] == [
        ("Hmm.", thought[1]["reasoning_details"])
    ] * 2
    assert said[0]["tool_calls"][0]["extra_content"] == seal
    await ask("openai", *turns, model="openai/deepseek-v4")
    other = provider.requests[-1]
    assert not any(word in json.dumps(other.body) for word in ("Hmm", "hidden", "seal"))
    assert other.messages[2]["reasoning_content"] == ""


@pytest.mark.parametrize("first", WIRES)
async def test_one_model_can_change_its_wire_in_mid_session(ask, provider, first, wire):
    provider.script({"root": [THINKS_BETWEEN_CALLS, DONE]})
    same = {"model": "openai/any", "base_url": f"{provider.url}/v1"}
    turns = answered(await ask(first, wire=OWN_NAMES[first], **same))
    await ask(wire, *turns, wire=OWN_NAMES[wire], **same)
    assert [(each.wire, each.refused) for each in provider.requests] == [(first, None), (wire, None)]


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
async def test_a_refused_seal_costs_only_the_reasoning_up_to_it(source, provider, wire):
    kept = json.dumps({"responses": {"id": "old", "encrypted": "stale"}})
    parts = (
        Reasoning(text="Old.", signature="stale", opaque=kept),
        ToolCall(id="c1", name="read", arguments="{}", opaque=kept),
    )
    turns = UserTurn("Go."), AssistantTurn(MODELS[wire], parts), ToolTurn("c1", "read", "x")
    provider.script({"root": [DONE, THINKS_BETWEEN_CALLS, DONE]})
    model, heard = opened(source, settings_for(provider, wire)), Heard()
    later = answered(await model.reply(asking(*turns), heard))[1:]
    await model.reply(asking(*turns, *later), heard)
    assert [bool(request.refused) for request in provider.requests] == [True, False, False]
    sent = json.dumps(provider.requests[-1].body)
    assert "Then b." in sent and "Old." not in sent
    assert "earlier reasoning refused, going on without it" in heard.activities


@pytest.mark.parametrize(
    ("wire", "model", "word", "message"),
    [
        (
            "anthropic",
            SONNET,
            "block_binding",
            "thinking.adaptive.block_binding: Extra inputs are not permitted",
        ),
        (
            "openai",
            "litellm_proxy/claude-sonnet-5-5",
            "block_binding",
            "No support for parameters: ['thinking']",
        ),
        ("anthropic", SONNET, "summarized", "thinking.adaptive.display: Extra inputs are not permitted"),
        ("responses", None, "summary", "Your organization must be verified to generate reasoning summaries."),
        ("responses", None, "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
        ("openai", None, "stream_options", "Unrecognized request argument supplied: stream_options"),
        ("openai", "openai/claude-sonnet-5-6", "cache_control", "Unknown field 'cache_control'."),
    ],
)
async def test_an_extra_that_a_server_refuses_is_left_out_from_then_on(
    source, provider, wire, model, word, message
):
    refusal = {"fault": "400", "message": message}
    provider.script({"root": lambda request: refusal if word in json.dumps(request.body) else DONE})
    model = opened(source, settings_for(provider, wire, model=model or MODELS[wire]))
    for _ in range(2):
        await model.reply(asking(cache_key="tree"), Heard())
    assert [request.fault for request in provider.requests] == ["400", None, None]


@pytest.mark.parametrize(
    ("wire", "model"),
    [
        ("anthropic", SONNET),
        ("openai", "openai/claude-sonnet-5-6"),
        ("openai", "openrouter/~anthropic/claude-sonnet-latest"),
        ("openai", "litellm_proxy/claude-haiku-4-5"),
        ("openai", "litellm_proxy/team-sonnet"),
        ("anthropic", "anthropic/our-default"),
        ("openai", "vercel_ai_gateway/anthropic/claude-sonnet-4.6"),
    ],
)
async def test_claude_is_marked_on_every_route_and_for_an_hour_before_a_long_wait(
    source, provider, wire, model
):
    provider.script({"root": [{"calls": [call("read")]}, DONE]})
    model = opened(source, settings_for(provider, wire, model=model))
    request = asking(*answered(await model.reply(asking(), Heard())))
    summary = replace(request, purpose="summary")
    for each in (request, replace(request, waits_long=True), summary, replace(summary, tools=())):
        await model.reply(each, Heard())
    step, parent, in_place, apart = (json.dumps(each.body) for each in provider.requests[1:])
    marks = 4 if wire == "anthropic" else 3
    assert [text.count("cache_control") for text in (step, parent, in_place, apart)] == [marks] * 3 + [0]
    assert [text.count('"1h"') for text in (step, parent)] == [0, marks]


@pytest.mark.parametrize("wire", ["anthropic", "openai"])
@pytest.mark.parametrize("held", [{}, {"hold": "never"}])
async def test_hanging_up_as_a_response_begins_is_billed_as_the_read_that_it_was(
    source, provider, wire, held
):
    provider.script(
        {"root": [{"text": "Well", "usage": {"input": 9000, "output": 1, "cached": 9000}} | held]}
    )
    model, heard = opened(source, settings_for(provider, wire, model=SONNET)), Heard()
    with anyio.CancelScope() as scope:
        await model.reply(asking(begun=scope.cancel), heard)
    assert scope.cancelled_caught and len(heard.losses) == 1
    assert wire == "openai" or heard.losses[0].input_tokens == 9000
    # Its write costs as much as 25 reads.
    assert (await model.facts()).cache_renewals == 24


async def test_openrouter_hears_axls_name_and_its_own_form_of_effort(ask, provider):
    await ask("openai", model="openrouter/a/b", reasoning_effort="high")
    (request,) = provider.requests
    assert (request.headers["x-openrouter-title"], request.body["reasoning"]) == ("Axl", {"effort": "high"})


def picture(width, height):
    PIL.Image.new("RGB", (width, height), "red").save(out := io.BytesIO(), "png")
    artifact = Artifact(sha256=f"{width:064}", name="a.png", media_type="image/png", size=out.tell())
    return Image(artifact, f"data:image/png;base64,{base64.b64encode(out.getvalue()).decode()}")


async def test_a_failed_result_is_marked_and_holds_its_images_scaled_to_the_model(ask, provider):
    called = AssistantTurn("", (ToolCall(id="c", name="read", arguments="{}"),))
    result = ToolTurn("c", "read", "Half.", error=True, images=(picture(9000, 900), picture(40, 30)))
    for model, edge in ((MODELS["anthropic"], 1568), (SONNET, 2576)):
        await ask("anthropic", UserTurn("Go."), called, result, model=model)
        (block,) = provider.requests[-1].messages[-1]["content"]
        shown = [io.BytesIO(base64.b64decode(each["source"]["data"])) for each in block["content"][1:]]
        assert block["is_error"] is True
        assert [PIL.Image.open(each).size for each in shown] == [(edge, round(edge / 10)), (40, 30)]


async def test_claude_gets_smaller_images_once_there_are_more_than_twenty(source, provider):
    model, images = opened(source, settings_for(provider, "anthropic", model=SONNET)), []
    for count, edge in ((20, 2400), (21, 2000)):
        images += [picture(2400 + n, 2) for n in range(len(images), count)]
        await model.reply(asking(UserTurn("Look.", images=tuple(images))), Heard())
        first = provider.requests[-1].messages[0]["content"][1]["source"]["data"]
        assert PIL.Image.open(io.BytesIO(base64.b64decode(first))).width == edge


HIDDEN_THINKING = {
    "anthropic": (
        event("content_block_start", index=0, content_block={"type": "thinking", "thinking": ""}),
        event("ping"),
        event("content_block_start", index=1, content_block={"type": "text", "text": "Done."})
        + event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 9000}),
    ),
    "responses": (
        event("response.output_item.added", output_index=0, item={"type": "reasoning"}),
        event("keepalive"),
        event("response.output_text.delta", output_index=1, delta="Done.")
        + event("response.completed", response={"usage": {"input_tokens": 5, "output_tokens": 9000}}),
    ),
}


@pytest.mark.parametrize("wire", HIDDEN_THINKING)
async def test_hidden_thinking_on_a_live_stream_is_no_stall_and_is_counted(ask, provider, wire):
    start, beat, end = HIDDEN_THINKING[wire]
    provider.script({"root": [{"raw": [start, *[0.1, beat] * 25, end]}]})
    reply = await ask(wire, stall_seconds=2, max_retries=0)
    assert (reply.parts, reply.usage.output_tokens) == ((Text(text="Done."),), 9000)


@pytest.mark.parametrize(("wire", "model"), [("anthropic", SONNET), ("responses", MODELS["responses"])])
async def test_keep_alives_before_any_block_give_a_model_that_thinks_longer(ask, provider, wire, model):
    _, beat, end = HIDDEN_THINKING[wire]
    provider.script({"root": [{"raw": [*[beat, 0.1] * 13, end]}]})
    assert (await ask(wire, model=model, stall_seconds=1, max_retries=0)).parts == (Text(text="Done."),)
    provider.script({"root": [{"raw": [*[beat, 0.02] * 500, end]}]})
    with pytest.raises(ModelFailed, match="sent nothing"):
        await ask(wire, model=model, stall_seconds=0.1, max_retries=0)


async def test_reasoning_tokens_that_only_the_total_holds_are_counted(ask, provider):
    usage = {"prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 952}
    chunk = {"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage}
    provider.script({"root": [{"raw": [f"data: {json.dumps(chunk)}\n\n"]}]})
    assert (await ask("openai")).usage.output_tokens == 902


async def test_reasoning_that_is_no_text_goes_back_as_it_came(ask, provider):
    provider.script({"root": [{"deltas": [{"reasoning": {"id": "r1"}}], "calls": [call("read")]}, DONE]})
    await ask("openai", *answered(await ask("openai")))
    assert provider.requests[-1].messages[2]["reasoning"] == {"id": "r1"}


async def test_reasoning_left_in_the_text_is_no_answer_and_goes_back_there(ask, provider):
    replies = [
        {"text": "<think>So far.</think>\n"},
        {"text": "<think>Hm, yes.</think>\n\nA <think> tag."},
        DONE,
    ]
    provider.script({"root": lambda request: replies.pop(0)})
    reply = await ask("openai")
    assert [(type(part), part.text) for part in reply.parts] == [
        (Reasoning, "Hm, yes."),
        (Text, "A <think> tag."),
    ]
    await ask("openai", *answered(reply), UserTurn("More."))
    said = {"role": "assistant", "content": "<think>Hm, yes.</think>\n\nA <think> tag."}
    assert provider.requests[-1].messages[2] == said


async def test_a_count_that_cannot_be_true_is_not_believed(ask, provider, wire):
    provider.script({"root": [{"text": "Hi.", "usage": {"input": 10, "output": 10**400}}]})
    assert (await ask(wire)).usage.tokens < 20


async def test_a_call_that_only_the_last_event_holds_is_kept(ask, provider):
    said = {"type": "message", "content": [{"text": "Reading."}]}
    called = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    stream = event("response.output_text.delta", delta="Reading.")
    provider.script(
        {"root": [{"raw": [stream, event("response.completed", response={"output": [said, called]})]}]}
    )
    assert [type(part) for part in (await ask("responses")).parts] == [Text, ToolCall]


@pytest.mark.parametrize(("wire", "stop"), [("openai", "tool_calls"), ("anthropic", "tool_use")])
async def test_a_reply_that_stops_for_a_call_and_holds_none_is_no_answer(ask, provider, wire, stop):
    replies = [{"text": "Let me edit it.", "stop": stop}, DONE]
    provider.script({"root": lambda request: replies.pop(0)})
    assert (await ask(wire, heard=(heard := Heard()))).parts == (Text(text="Done."),)
    assert (heard.said, len(heard.losses)) == ("Done.", 1)


@pytest.mark.parametrize("thinker", [{"model": "openai/gpt-6-luna"}, {"reasoning_effort": "high"}])
async def test_on_chat_a_model_that_thinks_may_be_silent_longer_until_it_answers(ask, provider, thinker):
    provider.script({"root": [{"delay": 1.5, **DONE}]})
    assert (await ask("openai", stall_seconds=1, max_retries=0, **thinker)).parts == (Text(text="Done."),)
    provider.script({"root": [{"fault": "stall"}]})
    with pytest.raises(ModelFailed, match=r"sent nothing for 0\.5 s"):
        await ask("openai", stall_seconds=0.5, max_retries=0, **thinker)


@pytest.mark.parametrize(("effort", "seconds"), [("high", 0.4), ("none", 0.1), (None, 0.1)])
async def test_silence_before_an_answer_has_a_limit(ask, provider, effort, seconds):
    provider.script({"root": [{"delay": 60, **DONE}]})
    with pytest.raises(ModelFailed, match=f"sent nothing for {seconds} s"):
        await ask("openai", stall_seconds=0.1, max_retries=0, reasoning_effort=effort)


@pytest.mark.parametrize(
    ("wire", "model", "message"),
    [
        (
            "responses",
            "openai/gpt-4.1",
            "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
        ),
        ("openai", "openai/gpt-4.1", "Unrecognized request argument supplied: reasoning_effort"),
        ("openai", "openai/llama3.2", '"llama3.2" does not support thinking'),
        ("anthropic", SONNET, "output_config.effort: Extra inputs are not permitted"),
    ],
)
async def test_a_model_that_takes_no_effort_goes_on_but_a_wrong_level_fails(
    ask, provider, wire, model, message
):
    def refusing(words):
        refusal = {"fault": "400", "message": words}
        provider.script({"root": lambda request: refusal if "effort" in json.dumps(request.body) else DONE})

    refusing(message)
    await ask(wire, model=model, reasoning_effort="high", heard=(heard := Heard()))
    assert (heard.said, heard.activities) == ("Done.", ["this model takes no effort, going on without it"])
    refusing("Unsupported value: 'reasoning_effort' does not support 'max'. Supported values are: 'low'.")
    with pytest.raises(ModelFailed, match="Supported values are"):
        await ask(wire, model=model, reasoning_effort="max")


async def test_a_refused_reply_has_no_calls_and_says_why(ask, provider, wire):
    details = {"type": "refusal", "category": "cyber", "explanation": "Not\nthis"}
    provider.script({"root": [{"calls": [call("read")], "end": "filtered", "stop_details": details}]})
    reply = await ask(wire)
    assert (reply.end, reply.parts) == ("filtered", ())
    assert reply.detail == ("cyber: Not this." if wire == "anthropic" else None)


async def test_a_call_cut_before_its_arguments_cannot_run(ask, provider, wire):
    provider.script({"root": [{"calls": [{"tool": "read", "arguments": ""}], "end": "length"}]})
    assert [part.arguments for part in (await ask(wire)).parts] == ["{"]


async def test_a_reply_that_fills_the_window_is_an_overflow_and_is_counted(ask, provider):
    provider.script({"root": [{"text": "Half", "stop": "model_context_window_exceeded"}]})
    with pytest.raises(ContextOverflow):
        await ask("anthropic", heard=(heard := Heard()))
    assert len(heard.losses) == 1


async def test_an_unknown_reason_to_stop_is_no_answer(ask, provider, wire):
    provider.script({"root": [{"text": "Half", "calls": [call("read")], "stop": "brand_new"}]})
    with pytest.raises(ModelFailed, match=r"stopped with: brand_new\. Tried 3 times"):
        await ask(wire)


ODD_EVENTS = [
    "null",
    "[1]",
    '"text"',
    "{}",
    '{"type": "brand_new"}',
    '{"type": ["x"]}',
    '{"error": 5}',
    '{"type": "error"}',
    "[" * 5000,
    '{"choices": 5}',
    '{"choices": [null]}',
    '{"choices": [{"delta": {"content": 5, "tool_calls": [7]}}], "usage": {"prompt_tokens": "many"}}',
    '{"choices": [{"delta": {"tool_calls": [{"function": null}], "reasoning_details": 3}}]}',
    '{"type": "content_block_delta", "index": 9, "delta": {"text": "lost"}}',
    '{"type": "content_block_start", "content_block": null}',
    '{"type": "message_delta", "delta": {"stop_reason": 5}}',
    '{"type": "message_stop"}',
    '{"type": "response.output_item.done", "item": {"type": "message", "content": "text"}}',
    '{"type": "response.completed", "response": {"status": "cancelled"}}',
    '{"type": "response.failed"}',
    "[DONE]",
]


async def test_a_stream_of_odd_events_is_no_answer_and_no_traceback(ask, provider, wire):
    for odd in ODD_EVENTS:
        provider.script({"root": [{"raw": [f"data: {odd}\n\n"]}]})
        with pytest.raises(ModelFailed, match=MODELS[wire]):
            await ask(wire, max_retries=0)


async def test_a_part_of_an_unknown_type_is_named_in_its_place(ask, provider):
    stream = event("content_block_start", index=0, content_block={"type": "hologram"})
    provider.script({"root": [{"raw": [stream, HIDDEN_THINKING["anthropic"][2]]}]})
    note, answer = (await ask("anthropic")).parts
    assert isinstance(note, Reasoning) and "'hologram'" in note.text and answer.text == "Done."


@pytest.mark.parametrize("page", ["<html><h1>Sign in</h1></html>", '{"choices": []}'])
async def test_an_answer_that_is_no_stream_points_at_the_address(ask, provider, wire, page):
    provider.script({"root": [{"raw": [page]}]})
    with pytest.raises(ModelMisconfigured, match=r"no stream of events.*Check base_url"):
        await ask(wire)

"""Bedrock, Vertex, Azure and LiteLLM's proxy, with made-up credentials and loopback addresses."""

import base64
import json
import struct
import zlib

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from axl.agents.models.accounts import usual_wire
from axl.agents.models.clouds import cloud_options
from axl.agents.models.port import ModelMisconfigured
from axl.agents.models.providers import BEDROCK
from axl.protocol.errors import BadConfiguration
from axl.protocol.settings import Settings
from support.daemon import call
from support.models import Heard, answered, asking, opened, settings_for
from support.streams import STREAMS, anthropic_stream, openai_stream

AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_REGION": "eu-west-3",
}
THINKS_BETWEEN_CALLS = {"reasoning": "A.", "calls": [call("read"), call("read") | {"reasoning": "B."}]}
USAGE = {"input": 1000, "cached": 900, "output": 10}


def claude(reply):
    head, rest = anthropic_stream("claude", reply, ["one", "two"][: len(reply.get("calls", ()))], USAGE)
    return head + rest


def frame(kind, payload):
    """One message of AWS's binary event stream."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock(events):
    data = (base64.b64encode(each.partition("data: ")[2].encode()).decode() for each in events)
    return b"".join(frame("chunk", {"bytes": each}) for each in data)


async def assert_claude_is_cached_and_keeps_its_thinking(model, provider):
    first = await model.reply(asking(), Heard())
    assert first.cached_tokens == 900 and first.usage.cost_usd > 0
    assert (await model.reply(asking(*answered(first)), Heard())).parts[0].text == "Done."
    request = provider.other_requests[-1]
    kinds = [block["type"] for block in request.body["messages"][1]["content"]]
    assert kinds == ["thinking", "tool_use", "thinking", "tool_use"]
    assert json.dumps(request.body).count("cache_control") == 4
    assert request.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert "thinking-binding-controls" in f"{request.body.get('anthropic_beta')}{request.headers}"
    return request


async def test_bedrock_signs_with_the_callers_keys_and_region(source, provider, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIATHEDAEMONS")
    provider.canned = [bedrock(claude(reply)) for reply in (THINKS_BETWEEN_CALLS, {"text": "Done."})]
    env = AWS | {"AWS_SESSION_TOKEN": "made-up-token", "AWS_BEDROCK_RUNTIME_ENDPOINT": provider.url}
    model = opened(source, Settings(model="bedrock/eu.anthropic.claude-sonnet-5-5"), env)
    request = await assert_claude_is_cached_and_keeps_its_thinking(model, provider)
    assert "Credential=AKIAMADEUP/" in request.headers["authorization"]
    assert "/eu-west-3/bedrock/" in request.headers["authorization"]
    assert request.headers["x-amz-security-token"] == "made-up-token"
    provider.canned = [(403, {"message": "The token made-up-token is invalid."})]
    with pytest.raises(ModelMisconfigured, match=r"denied access.*\[redacted\]"):
        await model.reply(asking(), Heard())


@pytest.mark.parametrize(("chosen", "region"), [({}, "eu-west-3"), ({"AWS_PROFILE": "work"}, "us-west-2")])
def test_bedrock_takes_its_region_from_the_callers_profile(tmp_path, chosen, region):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text("[default]\nregion = eu-west-3\n[profile work]\nregion=us-west-2\n")
    env = {"HOME": str(tmp_path)} | chosen
    assert cloud_options(BEDROCK, env, keyed=False)["aws_region_name"] == region
    with pytest.raises(BadConfiguration, match=r"AWS_CONFIG_FILE.*export-credentials"):
        cloud_options(BEDROCK, env | {"AWS_CONFIG_FILE": str(tmp_path / "other")}, keyed=False)
    (tmp_path / ".aws/config").write_bytes(b"\xff no sections")
    with pytest.raises(BadConfiguration, match="needs a region"):
        cloud_options(BEDROCK, env, keyed=False)


async def test_bedrocks_other_models_take_an_api_key(source, provider):
    events = {
        "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Done."}},
        "messageStop": {"stopReason": "end_turn"},
        "metadata": {"usage": {"inputTokens": 50, "outputTokens": 7, "totalTokens": 57}, "metrics": {}},
    }
    provider.canned = [b"".join(frame(*each) for each in events.items())]
    env = {"AWS_BEARER_TOKEN_BEDROCK": "made-up-key", "AWS_REGION": "us-east-1"}
    model = opened(source, Settings(model="bedrock/amazon.nova-pro-v1:0", base_url=provider.url), env)
    reply = await model.reply(asking(), Heard())
    assert (reply.parts[0].text, reply.usage.tokens) == ("Done.", 57)
    assert provider.other_requests[0].headers["authorization"] == "Bearer made-up-key"


@pytest.fixture
def google(provider, tmp_path):
    """A service account whose tokens come from the loopback server."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "mine", "client_email": "axl@mine.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{provider.url}/token"}
    (path := tmp_path / "account.json").write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(path), "VERTEXAI_API_BASE": provider.url}


async def test_vertex_signs_in_with_the_callers_account(source, provider, google):
    provider.canned = ["".join(claude(reply)) for reply in (THINKS_BETWEEN_CALLS, {"text": "Done."})]
    env = google | {"GOOGLE_CLOUD_LOCATION": "europe-west1"}
    model = opened(source, Settings(model="vertex_ai/claude-sonnet-5-5"), env)
    request = await assert_claude_is_cached_and_keeps_its_thinking(model, provider)
    # For Claude, LiteLLM sends a token that the account has signed itself.
    claims = request.headers["authorization"].split(".")[1]
    assert json.loads(base64.urlsafe_b64decode(claims + "=="))["iss"] == "axl@mine.invalid"
    assert "/projects/mine/locations/europe-west1/" in request.wire


async def test_gemini_on_vertex_gets_a_token_for_the_callers_account(source, provider, google):
    answer = {"candidates": [{"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}]}
    provider.canned = [
        (200, {"access_token": "made-up", "expires_in": 3600}),
        f"data: {json.dumps(answer)}\n\n",
    ]
    model = opened(source, Settings(model="vertex_ai/gemini-3.8-flash"), google)
    assert (await model.reply(asking(), Heard())).parts[0].text == "Done."
    assert provider.other_requests[-1].headers["authorization"] == "Bearer made-up"


async def test_a_token_that_a_clouds_library_fetched_is_concealed(source, provider, google):
    provider.canned = [
        (200, {"access_token": "made-up", "expires_in": 3600}),
        (403, {"error": {"message": "Not with made-up"}}),
    ]
    with pytest.raises(ModelMisconfigured, match=r"denied access.*Not with \[redacted\]"):
        await opened(source, Settings(model="vertex_ai/gemini-3.8-flash"), google).reply(asking(), Heard())


async def test_a_refused_sign_in_to_vertex_is_named(source, provider, google):
    provider.canned = [(400, {"error": "invalid_grant", "error_description": "No such account."})]
    with pytest.raises(ModelMisconfigured, match=r"Cannot sign in to Vertex.*No such account"):
        await opened(source, Settings(model="vertex_ai/gemini-3.8-flash"), google).reply(asking(), Heard())


@pytest.mark.parametrize(
    ("variable", "header", "value"),
    [("AZURE_OPENAI_API_KEY", "api-key", "made-up"), ("AZURE_AD_TOKEN", "authorization", "Bearer made-up")],
)
async def test_azure_takes_the_callers_address_version_and_key(source, provider, variable, header, value):
    head, rest = openai_stream("gpt-4o", {"text": "Done."}, [], USAGE)
    provider.canned = ["".join(head + rest)]
    env = {variable: "made-up", "AZURE_OPENAI_ENDPOINT": provider.url, "OPENAI_API_VERSION": "2024-10-21"}
    reply = await opened(source, Settings(model="azure/gpt-4o"), env).reply(asking(), Heard())
    assert reply.parts[0].text == "Done." and reply.usage.cost_usd > 0
    (request,) = provider.other_requests
    assert request.wire == "/openai/deployments/gpt-4o/chat/completions?api-version=2024-10-21"
    assert request.headers[header] == value


@pytest.mark.parametrize(
    ("model", "env", "words"),
    [
        ("bedrock/x", {"AWS_REGION": "us-east-1"}, "AWS_ACCESS_KEY_ID"),
        ("bedrock/x", AWS | {"AWS_REGION": ""}, "AWS_REGION"),
        ("vertex_ai/x", {}, "GOOGLE_APPLICATION_CREDENTIALS"),
        ("vertex_ai/x", {"GOOGLE_APPLICATION_CREDENTIALS": "/no/such.json"}, "full path"),
        ("azure/x", {"AZURE_API_KEY": "k"}, "AZURE_API_BASE"),
        ("azure/x", {"AZURE_API_BASE": "http://127.0.0.1"}, "AZURE_API_KEY"),
    ],
)
async def test_what_a_cloud_lacks_is_named_before_any_request(source, tmp_path, model, env, words):
    with pytest.raises(BadConfiguration, match=words):
        source.choose(model, Settings(), env | {"HOME": str(tmp_path)}, "/")


@pytest.mark.parametrize("variable", ["AZURE_API_KEY", "AZURE_AD_TOKEN"])
async def test_gpt_on_azure_gets_its_reasoning_back(source, provider, variable):
    replies = (({"reasoning": "A.", "calls": [call("read")]}, ["one"]), ({"text": "Done."}, []))
    streams = (STREAMS["responses"]("gpt-5", reply, ids, USAGE) for reply, ids in replies)
    provider.canned = ["".join(head + rest) for head, rest in streams]
    env = {variable: "made-up", "AZURE_OPENAI_ENDPOINT": provider.url}
    model = opened(source, Settings(model="azure/gpt-5"), env)
    await model.reply(asking(*answered(await model.reply(asking(), Heard()))), Heard())
    request = provider.other_requests[-1]
    assert (request.wire, request.headers["authorization"]) == ("/openai/v1/responses", "Bearer made-up")
    assert any(item.get("encrypted_content") for item in request.body["input"])
    assert usual_wire("azure/gpt-5", provider.url, {"AZURE_API_VERSION": "2024-10-21"}) == "litellm"


async def test_claude_behind_a_litellm_proxy_is_asked_to_drop_thinking_that_no_longer_fits(source, provider):
    provider.script({"root": [{"text": "Done."}]})
    settings = settings_for(provider, model="litellm_proxy/claude-sonnet-5-5", reasoning_effort="low")
    await opened(source, settings).reply(asking(), Heard())
    # The proxy gives the body to this function.
    from axl.agents.models.wires.litellm import litellm

    body = provider.requests[0].body | {"model": "anthropic/claude-sonnet-5-5"}
    list(litellm.completion(**body, api_base=provider.url, api_key=provider.key))
    sent = provider.requests[1]
    assert sent.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert sent.body["output_config"] == {"effort": "low"}
    assert "thinking-binding-controls" in sent.headers["anthropic-beta"]

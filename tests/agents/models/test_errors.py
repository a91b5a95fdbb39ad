"""Errors as vendors word them, and faults of the way to a server."""

import json
import ssl
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import certifi
import pytest

from axl.agents.models.accounts import Endpoint
from axl.agents.models.errors import ProviderError, RequestRefused, RetryableError, explain
from axl.agents.models.port import ContextOverflow, ModelFailed, ModelMisconfigured, QuotaSpent
from axl.agents.models.providers import GEMINI
from axl.agents.tools.routes import proxy_for
from axl.protocol.requests import Login
from axl.protocol.settings import Settings
from support.models import Heard, asking, opened, settings_for
from support.provider import OWN_NAMES, Provider


def explained(status, body, **headers):
    body = body if isinstance(body, str) else json.dumps(body)
    return explain(ProviderError(status, body, headers), Endpoint("gemini/paid", GEMINI))


def error(message, **more):
    return {"error": {"message": message, **more}}


@pytest.mark.parametrize(
    "body",
    [
        error("Your input exceeds the context window of this model."),
        error("Provider returned error", metadata={"raw": json.dumps(error("prompt is too long: 9 > 8"))}),
        [error("The input token count (9) exceeds the maximum number of tokens allowed (8).")],
        {"message": "Input is too long for requested model."},
        {"error": "This model's maximum prompt length is 8 but the request contains 9 tokens."},
        error("Please reduce the length of the messages or completion."),
        error("the request exceeds the available context size, try increasing it"),
        error("Your request exceeded model token limit: 8"),
        error("prompt token count of 9 exceeds the limit of 8"),
        error("The decoder prompt (length 9) is longer than the maximum model length of 8."),
        error("Range of input length should be [1, 8]"),
        error("Prompt exceeds max length", code="1261"),
        error("Too much.", code="context_length_exceeded"),
        error("Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        error("Input length 9 exceeds maximum allowed token size 8"),
        error("The input token count is 9 but model only supports up to 8."),
        error("Total tokens of image and text exceed max message tokens."),
        error("too many tokens: the prompt cannot exceed 8"),
        error("Input validation error: `inputs` must have less than 8 tokens. Given: 9"),
        error("the number of input tokens 9 cannot exceed the total tokens limit 8"),
        error("Request payload size exceeds the limit: 8 bytes."),
        error(f"AnthropicException - b'{json.dumps(error('prompt is too long: 9 > 8'))}'. Group=a"),
        error(f"Error code: 400 - {error('It is past the context window.')}"),
    ],
)
@pytest.mark.parametrize("status", [400, None])
def test_each_vendors_overflow_is_known(status, body):
    assert type(explained(status, body)) is ContextOverflow


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (429, error("Quota exceeded, limit: 0"), ModelMisconfigured, "--model gemini/gemini-flash-latest"),
        (429, error("You exceeded your current quota", id="PerMinute"), RetryableError, "rate limited"),
        (429, error("Quota exceeded", id="RequestsPerDay"), QuotaSpent, "is spent"),
        (None, error("No more.", code="insufficient_quota"), QuotaSpent, "is spent"),
        (None, error("Slow down.", code=429), RetryableError, "rate limited"),
        (None, error("Not that.", code="invalid_prompt"), RequestRefused, "Not that"),
        (None, error("Too small.", code="image_too_small"), RequestRefused, "Too small"),
        (None, error("Wrong region.", code="data_residency_mismatch"), RequestRefused, "Wrong region"),
        (None, error("No.", code="subscription_sharing_unsupported_capability"), RequestRefused, "No"),
        (None, error("No.", code="subscription_sharing_user_not_eligible"), ModelMisconfigured, "denied"),
        (None, error("Later.", code="subscription_sharing_usage_unavailable"), RetryableError, "Later"),
        (400, error("Budget has been exceeded!", type="budget_exceeded"), QuotaSpent, "is spent"),
        (403, {"error": "Your team has used all available credits."}, QuotaSpent, "is spent"),
        (429, error("Suspended.", type="exceeded_current_quota_error"), QuotaSpent, "is spent"),
        (429, error("Too many tokens, please wait before trying again."), RetryableError, "rate limited"),
        (400, error(f"Upstream - {json.dumps(error('Credit balance is too low'))}"), QuotaSpent, "is spent"),
        (400, error(f"Upstream - {json.dumps(error('Bad: `the context window`'))}"), RequestRefused, "Bad"),
        (400, error("Invalid 'input[3].call_id': string too long."), RequestRefused, "too long"),
        (404, error("No endpoints found that support image input"), RequestRefused, "image input"),
        (
            422,
            {"detail": [{"msg": "Field required", "input": "the context window"}]},
            RequestRefused,
            "Field",
        ),
        (502, "<html><h1>Bad\x1b Gateway</h1></html>", RetryableError, "failed: Bad Gateway."),
        (424, {"message": "The model's stream failed."}, RetryableError, "stream failed"),
        (None, error("Too many tokens, please wait before trying again."), RetryableError, "please wait"),
        (418, "", ModelFailed, "no reason given"),
        (400, "[" * 30_000, RequestRefused, "refused"),
        (400, {"error": [None, {"message": 5}]}, RequestRefused, "refused"),
        (407, "", ModelMisconfigured, "HTTPS_PROXY"),
        (308, "", ModelMisconfigured, "redirects to https://new/v1. Set base_url"),
    ],
)
def test_an_error_is_classed_by_its_status_and_body(status, body, kind, words):
    found = explained(status, body, location="https://new/v1")
    assert type(found) is kind and words in str(found) and len(str(found)) < 400


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (error("Limit reached on tokens per day. Please try again in 1h7m12.5s."), 4032),
        (error("Limit reached. Please try again in 6m0s."), 360),
        (error("No more.", type="usage_limit_reached", resets_in_seconds=9000), 9000),
    ],
)
def test_a_spent_quota_ends_at_the_time_that_its_error_names(body, seconds):
    assert (explained(429, body).until - datetime.now(UTC)).total_seconds() == pytest.approx(seconds, abs=30)


ACCOUNT = '{"private_key": "made-up"}'


@pytest.mark.parametrize(
    ("secret", "held"),
    [
        ("made/up&key", {"key": "made/up&key"}),
        ('pä"ss', {"userinfo": "me:p%C3%A4%22ss"}),
        ("a-token", {"userinfo": "a-token"}),
        ("hunter2", {"env": {"HTTPS_PROXY": "http://me:hunter2@127.0.0.1:3128"}}),
        (ACCOUNT, {"cloud": {"vertex_credentials": ACCOUNT}}),
        ("sk-ant-" + "the-gateways-own" * 2, {}),
    ],
)
def test_a_secret_that_a_server_quotes_is_concealed_however_it_is_escaped(secret, held):
    body = json.dumps(error(f"Not with {secret} here")).replace("/", "\\/").replace("&", "\\u0026")
    found = explain(ProviderError(400, body), Endpoint("gemini/paid", GEMINI, **held))
    assert str(found) == "gemini/paid refused the request: Not with [redacted] here."


@pytest.fixture(params=[*OWN_NAMES.items(), ("openai", "litellm"), ("anthropic", "litellm")], ids="-".join)
def say(request, source):
    """Ask a server on each wire, LiteLLM's two ways among them."""

    async def say(server, env, **settings):
        settings = settings_for(server, request.param[0], wire=request.param[1], max_retries=0, **settings)
        return (await opened(source, settings, env).reply(asking(), Heard())).parts[0].text

    return say


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca.pem -days 2 -subj /CN=127.0.0.1"
    for command in (f"{request} -addext subjectAltName=IP:127.0.0.1", "rehash ."):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


async def test_the_callers_certificates_are_used_and_their_lack_is_named(say, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "ca.pem", authority / "key")
    with Provider(context) as server:
        with pytest.raises(ModelMisconfigured, match=r"certificate .* is not trusted.*SSL_CERT_FILE"):
            await say(server, {})
        with pytest.raises(ModelMisconfigured, match="Cannot read the certificates that SSL_CERT_FILE"):
            await say(server, {"SSL_CERT_FILE": str(authority / "missing.pem")})
        for name, file in (
            ("SSL_CERT_FILE", "ca.pem"),
            ("REQUESTS_CA_BUNDLE", "ca.pem"),
            ("SSL_CERT_DIR", ""),
        ):
            assert await say(server, {name: str(authority / file)}) == "Done."


async def test_a_certificate_that_is_added_to_the_named_file_counts_at_once(say, authority, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "ca.pem", authority / "key")
    others = "".join(Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")[:2])
    (bundle := tmp_path / "bundle.pem").write_text(others)
    with Provider(context) as server:
        with pytest.raises(ModelMisconfigured, match="is not trusted"):
            await say(server, {"SSL_CERT_FILE": str(bundle)})
        bundle.write_text(others + (authority / "ca.pem").read_text())
        assert await say(server, {"SSL_CERT_FILE": str(bundle)}) == "Done."


@pytest.mark.parametrize("listed", ["corp.invalid", ".corp.invalid", "other, *.corp.invalid", "*"])
def test_no_proxy_is_read_as_people_write_it(listed):
    env = {"HTTPS_PROXY": "http://127.0.0.1:3128", "NO_PROXY": listed}
    assert proxy_for("https://models.corp.invalid/v1", env) is None
    assert bool(proxy_for("https://notcorp.invalid/v1", env)) == (listed != "*")


async def test_ollamas_models_are_listed_with_the_callers_certificates(source, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "ca.pem", authority / "key")
    with Provider(context) as server:
        server.local_models = ["qwen"]
        login = Login(provider="ollama", base_url=server.url, verify=False)
        done = await source.login(login, Settings(), {"SSL_CERT_FILE": str(authority / "ca.pem")})
    assert done.model == "ollama_chat/qwen"


async def test_the_callers_proxy_is_used_and_its_faults_are_named(say, provider, closed_url, monkeypatch):
    monkeypatch.setenv("http_proxy", closed_url)
    behind = {"base_url": "http://model.invalid/v1"}
    assert await say(provider, {"HTTP_PROXY": provider.url}, **behind) == "Done."
    assert provider.requests[0].headers["host"] == "model.invalid"
    with pytest.raises(ModelFailed, match=r"through the proxy 127.*Check HTTPS_PROXY and NO_PROXY") as raised:
        await say(provider, {"HTTP_PROXY": closed_url.replace("//", "//me:secret@")}, **behind)
    assert "secret" not in str(raised.value)
    with pytest.raises(ModelMisconfigured, match="HTTPS_PROXY is not the address of an HTTP proxy"):
        await say(provider, {"HTTP_PROXY": "ftp://127.0.0.1"}, **behind)
    with pytest.raises(ModelMisconfigured, match="ALL_PROXY"):
        await say(provider, {"ALL_PROXY": closed_url.replace("http", "socks4")}, **behind)


async def test_a_proxy_that_speaks_tls_is_checked_by_the_callers_certificates(say, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "ca.pem", authority / "key")
    with Provider(context) as proxy:
        env = {"HTTP_PROXY": proxy.url, "SSL_CERT_FILE": str(authority / "ca.pem")}
        assert await say(proxy, env, base_url="http://model.invalid/v1") == "Done."


async def test_an_address_that_lacks_its_path_is_named_as_a_likely_cause(source, provider):
    settings = Settings(model="openai/loopback", base_url=provider.url)
    with pytest.raises(ModelMisconfigured, match="most servers need /v1"):
        await opened(source, settings).reply(asking(), Heard())

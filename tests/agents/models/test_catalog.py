import json

import pytest

from axl.agents.models.catalog import find_entry, look_up, read_table
from axl.agents.models.providers import KNOWN
from axl.protocol.errors import BadConfiguration
from axl.protocol.layers import read_layers
from support.models import Heard, asking, opened, settings_for


def test_one_entry_read_alone_is_what_the_whole_table_has():
    table = read_table()
    names = [f"{row['litellm_provider']}/{key}" for key, row in table.items() if row.get("mode") == "chat"]
    assert all(find_entry(name) == look_up(table.get, name) for name in names[::150])
    assert find_entry("bedrock/us.anthropic.claude-sonnet-5-5").tiers
    assert find_entry("vertex_ai/claude-sonnet-5-5").tiers
    assert not find_entry("openai/claude-sonnet-5-5").tiers


@pytest.mark.parametrize(
    ("routed", "own"),
    [
        ("openrouter/openai/gpt-5.6:nitro", "openai/gpt-5.6"),
        ("openrouter/google/gemini-3.1-pro-preview", "gemini/gemini-3.1-pro-preview"),
        ("vercel_ai_gateway/google/gemini-3.1-pro-preview", "gemini/gemini-3.1-pro-preview"),
        ("litellm_proxy/gpt-5.6", "openai/gpt-5.6"),
        ("litellm_proxy/anthropic/claude-sonnet-5-6", "anthropic/claude-sonnet-5-5"),
        ("vertex_ai/claude-sonnet-5-6", "vertex_ai/claude-sonnet-5-5"),
        ("bedrock/us.anthropic.claude-opus-5-6", "bedrock/us.anthropic.claude-opus-5-5"),
    ],
)
def test_a_model_keeps_its_window_and_price_tiers_on_another_route(routed, own):
    found, listed = find_entry(routed), find_entry(own)
    assert listed.tiers and (found.context_tokens, found.tiers) == (listed.context_tokens, listed.tiers)


def test_prices_that_the_table_gives_as_ranges_or_leaves_out():
    tiers = find_entry("dashscope/qwen-flash").tiers
    assert [(tier.above, tier.input) for tier in tiers] == [(0, 5e-8), (256_000, 2.5e-7)]
    (prices,) = find_entry("bedrock/us.anthropic.claude-opus-4-1-20250805-v1:0").tiers
    assert prices.hour_write == 2 * prices.input
    assert not find_entry("openrouter/openai/gpt-5.6:free").tiers


@pytest.mark.parametrize(
    ("model", "key"),
    [("qwen3", "qwen3"), ("claude-mine", "claude-mine"), ("ollama/a", "ollama/a"), ("openai/a/b", "a/b")],
)
async def test_a_price_may_name_its_model_as_the_model_setting_does(source, provider, model, key):
    prices = {key: {"context_tokens": 9000}, "no such name": {"context_tokens": 5000}}
    facts = await opened(source, settings_for(provider, model=model, prices=prices)).facts()
    assert facts.context_tokens == 9000


def test_every_default_model_has_a_window_a_price_and_an_effort():
    for provider in (each for each in KNOWN if each.default_model):
        entry = find_entry(provider.default_model)
        assert entry.context_tokens and entry.tiers and entry.calls_tools and provider.default_effort


@pytest.mark.parametrize(
    ("wire", "usage", "usd_per_million"),
    [
        ("anthropic", {"input": 1000, "cached": 500, "written": 300, "hour": 100}, 200 + 50 + 250 + 200 + 50),
        ("responses", {"input": 272_000, "cached": 2000}, 27_000 + 20 + 5),
        ("responses", {"input": 272_001, "cached": 2001}, 54_000 + 40.02 + 7.5),
    ],
)
async def test_cache_reads_writes_and_tiers_have_their_prices(ask, provider, wire, usage, usd_per_million):
    provider.script({"root": [{"text": "Hi.", "usage": usage | {"output": 10}}]})
    assert (await ask(wire)).usage.cost_usd == pytest.approx(usd_per_million / 1e6)


async def test_a_gateways_cache_write_for_an_hour_has_the_higher_price(source, provider):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    chunk = {"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage}
    provider.script({"root": [{"raw": [f"data: {json.dumps(chunk)}\n\n"]}]})
    model = opened(source, settings_for(provider, model="vercel_ai_gateway/anthropic/claude-sonnet-5.5"))
    costs = [(await model.reply(asking(waits_long=long), Heard())).usage.cost_usd for long in (False, True)]
    assert costs == pytest.approx([0.0025, 0.004])


async def test_the_prices_setting_gives_a_price_and_a_window(source, ask, provider, home):
    home.config.write_text(
        '[prices."openai/loopback"]\ninput = 2\noutput = 8\ncache_read = 1\ncontext_tokens = 9000'
    )
    prices = read_layers(home, None, {}).merged().prices
    facts = await opened(source, settings_for(provider, prices=prices)).facts()
    assert (facts.priced, facts.context_tokens) == (True, 9000)
    provider.script({"root": [{"text": "Hi.", "usage": {"input": 100, "cached": 40, "output": 10}}]})
    assert (await ask("openai", prices=prices)).usage.cost_usd == pytest.approx((120 + 40 + 80) / 1e6)


@pytest.mark.parametrize(
    ("entry", "words"),
    [("input = 2", "needs both"), ("inptu = 2", "inptu"), ("input = -1\noutput = 1", "input")],
)
def test_a_wrong_price_is_named(home, entry, words):
    home.config.write_text(f'[prices."a/b"]\n{entry}')
    with pytest.raises(BadConfiguration, match=words):
        read_layers(home, None, {}).merged()


def test_prices_come_from_the_environment_too(home):
    prices = read_layers(home, None, {"AXL_PRICES": '{"a/b": {"input": 1, "output": 2}}'}).merged().prices
    assert prices["a/b"].output == 2
    with pytest.raises(BadConfiguration, match="AXL_PRICES"):
        read_layers(home, None, {"AXL_PRICES": "a/b=1"})

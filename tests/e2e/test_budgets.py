"""Limits on money, tokens, time, steps and spawns, and what is left when one is reached."""

import anyio
import pytest

from axl import sdk
from axl.protocol.errors import BadConfiguration
from support.daemon import call, spawn

STEP = {"text": "So far so good.", "calls": [call("find", glob="*")], "repeat": True}
COSTLY = STEP | {"usage": {"input": 900, "output": 100, "cost": 0.01}}


def flags(**limits):
    return sdk.Options(delegate=True, approval="yes", **limits)


async def run(axl, **limits):
    async with axl.connect() as client:
        await client.send(root := (await client.create()).id, "Go.", options=flags(**limits))
        return await client.wait(root)


def endings(outcome):
    return {node.name: (node.status, node.result.reason) for node in outcome.tree.walk()}


def delegating(*calls):
    """A root whose own replies are free."""
    free = {"usage": {"input": 1, "output": 1, "cost": 0}}
    return [free | {"text": "I split the work.", "calls": list(calls)}, free | {"text": "Summed up."}]


def test_a_spent_budget_exits_3_with_the_work_so_far_and_resume_grants_it_again(axl, provider):
    axl.env |= provider.env()
    provider.script({"root": [COSTLY] * 5 + [{"text": "Finished."}]})
    done = axl.cli("run", "Go.", "--budget-tokens", "2500", status=3)
    assert (done.stdout, len(provider.requests)) == ("So far so good.\n", 3)
    assert "The budget of 2,500 tokens is spent (3,000)." in done.stderr

    (root,) = [path.stem for path in axl.home.sessions.iterdir() if str(axl.project) in path.read_text()]
    axl.cli("resume", root)
    assert axl.json("wait", root)["answer"] == "Finished."


async def test_dollars_are_counted_at_the_models_price(axl, provider):
    axl.env |= provider.env("anthropic")
    provider.script({"root": [STEP | {"usage": {"input": 10_000, "output": 1000}}]})
    outcome = await run(axl, budget_usd=0.04)
    assert (outcome.exit_status, endings(outcome)) == (3, {"root": ("failed", "budget")})
    each = outcome.usage.cost_usd / len(provider.requests)
    assert each == pytest.approx(0.015)
    assert outcome.usage.cost_usd - each < 0.04 <= outcome.usage.cost_usd


async def test_dollars_on_a_model_with_no_price_are_refused_before_any_request(axl, provider):
    axl.env |= provider.env()
    with pytest.raises(BadConfiguration, match="none is known for openai/loopback"):
        await run(axl, budget_usd=1)
    assert provider.requests == []

    provider.script({"root": delegating(spawn("scout", budget={"usd": 1}))})
    assert (await run(axl)).tree.children == ()
    assert "A USD budget needs a price" in provider.last_request("root").text


async def test_children_spend_the_trees_budget_and_overshoot_only_by_requests_in_flight(axl, provider):
    axl.env |= provider.env()
    provider.script({"root": delegating(*map(spawn, "abcd")), "*": [COSTLY]})
    outcome = await run(axl, budget_tokens=10_000)
    assert endings(outcome) == {"root": ("failed", "budget")} | dict.fromkeys("abcd", ("aborted", "budget"))
    # The tenth reply spends it, when each of the other three children can have one request open.
    assert 10 <= sum(request.agent != "root" for request in provider.requests) <= 13
    assert "From a (aborted):\nSo far so good." in outcome.answer


async def test_a_subtrees_budget_ends_only_that_subtree(axl, provider):
    axl.env |= provider.env()
    root = delegating(spawn("lead", budget={"tokens": 3000}), spawn("sibling"))
    root[1]["after"] = ["lead", "sibling"]
    provider.script(
        {"root": root, "lead": delegating(spawn("worker")), "worker": [COSTLY]}
        | {"sibling": [COSTLY] * 5 + [{"text": "Fine."}]}
    )
    outcome = await run(axl)
    assert endings(outcome) == {
        "root": ("completed", None),
        "lead": ("failed", "budget"),
        "worker": ("aborted", "budget"),
        "sibling": ("completed", None),
    }
    assert (outcome.exit_status, len(provider.requests_of("worker"))) == (0, 3)
    assert "failed (budget)" in provider.last_request("root").text
    assert "So far so good." in provider.last_request("root").text


async def test_a_child_that_spent_its_budget_can_be_resumed_once_the_tree_is_at_rest(axl, provider):
    axl.env |= provider.env()
    worker = [COSTLY] * 3 + [{"text": "Finished."}]
    provider.script({"root": delegating(spawn("worker", budget={"tokens": 2000})), "worker": worker})
    outcome = await run(axl)
    assert endings(outcome)["worker"] == ("failed", "budget")
    async with axl.connect() as client:
        await client.resume(outcome.tree.children[0].id)
        assert (await client.wait(outcome.session)).tree.children[0].result.text == "Finished."


async def test_a_child_cannot_be_given_more_than_its_parent_has(axl, provider):
    axl.env |= provider.env()
    provider.script({"root": delegating(spawn("greedy", budget={"tokens": 60_000}))})
    assert (await run(axl, budget_tokens=50_000)).tree.children == ()
    assert "more than the parent's 50000" in provider.last_request("root").text


async def test_summaries_are_paid_from_the_budget_too(axl, provider):
    axl.env |= provider.env() | {"AXL_CONTEXT_TOKENS": "16000"}
    long = STEP | {"text": "some words " * 1000, "usage": {"input": 1, "output": 1}}
    provider.script(
        {"root": [long], "(summary)": [{"text": "Notes.", "usage": {"input": 5000, "output": 1}}]}
    )
    outcome = await run(axl, budget_tokens=4000)
    assert endings(outcome) == {"root": ("failed", "budget")}
    assert sum(request.is_summary for request in provider.requests) == outcome.usage.tokens // 5000 == 1
    assert [event["interim"] for event in axl.log(outcome.session) if "interim" in event] == [True]


async def test_minutes_end_a_tree_or_a_subtree_even_in_mid_step(axl):
    stuck = [{"text": "Half of it.", "until_file": "never"}]
    axl.script({"root": delegating_script(spawn("slow", budget={"minutes": 0.005})), "slow": stuck})
    assert endings(await run(axl)) == {"root": ("completed", None), "slow": ("failed", "budget")}

    axl.script({"root": [{"calls": [call("bash", command="sleep 600")]}]})
    outcome = await run(axl, budget_minutes=0.01)
    assert (outcome.exit_status, outcome.error) == (3, "The budget of 0.01 minutes is spent.")


def delegating_script(*calls):
    return [{"calls": list(calls)}, {"text": "Summed up."}]


async def test_minutes_do_not_run_during_a_pause(axl, provider):
    axl.env |= provider.env()
    provider.script({"root": [{"text": "Warm."}, {"fault": "quota"}, {"text": "Finished."}]})
    async with axl.connect() as client, client.subscribe(root := (await client.create()).id) as watch:
        # The first request pays for importing the model library.
        await client.send(root, "Warm up.")
        await client.wait(root)
        await client.send(root, "Go.", options=flags(budget_minutes=0.05))
        await watch.until(lambda p: p.top.state.pause)
        await anyio.sleep(3.1)
        await client.resume(root)
        assert (await client.wait(root)).answer == "Finished."


async def test_max_steps_ends_one_run_and_the_next_counts_afresh(axl):
    axl.script({"root": delegating_script(spawn("busy")), "busy": [STEP]})
    outcome = await run(axl, max_steps=4)
    assert endings(outcome) == {"root": ("completed", None), "busy": ("failed", "max_steps")}
    assert [event["type"] for event in axl.log(outcome.tree.children[0].id)].count("model_replied") == 4

    axl.script({"root": [STEP] * 3 + [{"text": "Finished."}]})
    outcome = await run(axl, max_steps=2)
    assert (outcome.exit_status, outcome.answer) == (3, "So far so good.")
    async with axl.connect() as client:
        await client.resume(outcome.session)
        assert (await client.wait(outcome.session)).answer == "Finished."


async def test_a_model_that_spawns_in_every_reply_ends_at_max_spawns(axl):
    axl.script({"root": [{"calls": [spawn("more")], "repeat": True}], "*": [{"text": "A part."}]})
    outcome = await run(axl, max_spawns=9)
    assert (outcome.exit_status, outcome.tree.result.reason) == (3, "max_spawns")
    assert len(outcome.tree.children) == 9
    assert all(child.result for child in outcome.tree.children)
    assert "A part." in outcome.answer
    async with axl.connect() as client:
        child = sdk.ChildRequest(name="late", task="Go.")
        with pytest.raises(sdk.AxlError, match="max_spawns") as refused:
            await client.spawn(outcome.session, child, options=flags(max_spawns=0))
    assert refused.value.code == "limit_reached"


async def test_a_tree_in_which_everyone_only_spawns_ends_on_a_limit(axl):
    axl.script({"*": [{"calls": [spawn("more")], "repeat": True}]})
    outcome = await run(axl, max_spawns=20)
    assert outcome.exit_status == 3
    assert all(node.result and node.depth <= 3 for node in outcome.tree.walk())
    assert len(list(outcome.tree.walk())) <= 21


async def test_an_agent_that_repeats_a_failing_call_is_told_and_then_stopped(axl, provider):
    axl.env |= provider.env()
    failing = {"calls": [call("read", path="missing.txt")], "repeat": True}
    provider.script({"root": [failing]})
    outcome = await run(axl)
    assert (outcome.exit_status, outcome.tree.result.reason) == (3, "repeated_failure")
    assert ["you will be stopped" in r.text for r in provider.requests] == [False] * 3 + [True] * 2

    provider.script({"root": [*[failing] * 4, STEP, *[failing] * 4, {"text": "It is not there."}]})
    assert (await run(axl)).status == "completed"


async def test_cut_and_interrupted_requests_are_counted(axl, provider):
    axl.env |= provider.env("anthropic")
    usage = {"usage": {"input": 1000, "output": 1}}
    provider.script({"root": [{"fault": "cut"} | usage, {"text": "So far", "hold": "never"} | usage]})
    async with axl.connect() as client:
        await client.send(root := (await client.create()).id, "Go.", options=flags())
        async with client.subscribe(root) as watch:
            async for _ in watch:
                if watch.projection.top.text == "So far":
                    break
        await client.interrupt(root)
        spent = (await client.wait(root)).usage
        assert spent.input_tokens == 2000 and spent.cost_usd > 0.002
        assert (await client.usage(cwd=str(axl.project))).total.input_tokens == 2000

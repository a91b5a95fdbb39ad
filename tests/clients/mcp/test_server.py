"""`axl mcp`, driven by the MCP SDK's client as another agent would drive it."""

from contextlib import asynccontextmanager

import mcp
import pytest

from axl.clients.mcp.server import CAPABILITIES
from axl.protocol.errors import Unsupported
from axl.sdk import Options
from support.daemon import call, spawn


@asynccontextmanager
async def serving(axl, *flags):
    command, *arguments = axl.gateway("mcp", *flags)
    server = mcp.StdioServerParameters(command=command, args=arguments, env=axl.env, cwd=axl.project)
    async with mcp.Client(server) as client:

        async def use(tool, refused=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert bool(result.is_error) == refused, result.content
            return result.content[0].text if refused else result.structured_content

        use.tools = [tool.name for tool in (await client.list_tools()).tools]
        yield use


async def test_another_agent_starts_watches_messages_and_stops_a_tree(axl):
    never = str(axl.folder / "never")
    root = [
        {"calls": [call("write", path="a.txt", content="a"), spawn("scout"), spawn("slow")]},
        {"text": "x" * 20_000, "after": ["scout", "slow"]},
    ]
    held = {"text": "Looking.", "until_file": never}
    axl.script({"root": root, "scout": [{"text": "Found."}], "slow": [held]})
    async with serving(axl, "--yes", "--subagent-panes", "headless") as use, axl.connect() as client:
        session = (await use("start", prompt="Go."))["session"]
        async with client.subscribe(session) as watch:
            await watch.until(lambda now: any(view.text == "Looking." for view in now.walk()))
        assert (await use("watch", session=session, child="scout"))["answer"] == "Found."
        seen = await use("watch", session=session, wait_seconds=0.1)
        assert not seen["done"] and "write a.txt" in seen["steps"] and (axl.project / "a.txt").exists()
        assert {agent["name"]: agent["status"] for agent in seen["agents"]}["slow"] == "running"

        assert (await use("stop", session=session, child="slow"))["status"] == "aborted"
        end = await use("watch", session=session, since=seen["next_since"])
        assert (end["status"], len(end["answer"])) == ("completed", 16_000)
        assert "write a.txt" not in end["steps"] and "scripted" in end["model"]
        rest = await use("watch", session=session, offset=end["more_at"])
        assert (len(rest["answer"]), rest["more_at"]) == (4000, None)

        again = await use("message", session=session, child="scout", text="More?", wait_seconds=30)
        assert again["steps"] == ["message: More?", "said: Found."]
        assert "scout, slow" in await use("watch", refused=True, session=session, child="nobody")
        assert "empty" in await use("start", refused=True, prompt=" ")
        (axl.project / ".axl/commands").mkdir(parents=True)
        (axl.project / ".axl/commands/review.md").write_text("Review it.")
        assert "Did you mean /review" in await use("start", refused=True, prompt="/revew")
        await use("stop", session=session, for_good=True)
        assert [tree["status"] for tree in (await use("list"))["trees"]] == ["disposed"]
        assert "disposed" in await use("message", refused=True, session=session, text="Hello?")


async def test_only_a_person_approves_and_the_flags_are_a_ceiling(axl):
    axl.script({"root": [{"calls": [call("write", path="a.txt", content="a")]}, {"text": "Done."}]})
    async with serving(axl) as use, axl.connect() as person:
        assert sorted(use.tools) == ["list", "message", "start", "stop", "watch"]
        assert (await use("start", prompt="Go.", read_only=True, wait_seconds=30))["done"]
        seen = await use("start", prompt="Go.", wait_seconds=30, yes=True, access="full")
        session = seen["session"]
        [waiting] = [each for each in await person.approvals() if each.session == session]
        assert seen["status"] == "blocked" and f"axl approve {waiting.id}" in seen["needs_person"][0]
        async with axl.connect(capabilities=CAPABILITIES) as gateway:
            with pytest.raises(Unsupported):
                await gateway.approve(waiting.id)
        assert not (axl.project / "a.txt").exists()
        await person.approve(waiting.id)
        assert (await use("watch", session=session))["answer"] == "Done."
        assert (axl.project / "a.txt").exists()

        await person.send(session, "Go on.", options=Options(access="full"))
        assert "more rights" in await use("message", refused=True, session=session, text="Mine now.")
        other = await person.create()
        for tool in ("watch", "stop"):
            assert "started no tree" in await use(tool, refused=True, session=other.id)

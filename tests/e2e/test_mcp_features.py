import json
import shutil
import sys
from pathlib import Path

import anyio
import httpx
import pytest

from axl.agents.tools.mcp.tokens import TokenFile
from axl.protocol.errors import AxlError, BadConfiguration
from axl.sdk import Home, Options
from support.daemon import call, pauses
from support.hosted_mcp import hosted
from support.turns import YES, direct, results, settled, start, trust, turn

TESTS = Path(__file__).parents[1]
DESK = {"command": sys.executable, "args": ["-S", str(TESTS / "support" / "mcp_desk.py")]}


async def declare(axl, **servers):
    axl.write({".mcp.json": json.dumps(servers)})
    await trust(axl)


async def test_all_that_a_server_offers_reaches_the_model_and_a_bad_item_costs_only_itself(axl, provider):
    await declare(axl, desk=DESK)
    axl.env |= provider.env()
    async with axl.connect() as client:
        found = await client.mcp_servers()
        _, dotted, plain, reader = found.servers[0].tools
        assert plain == "mcp__desk__x_get" and dotted.startswith(f"{plain}_")
        assert len(found.warnings) == 3
        assert all(
            what in " ".join(found.warnings) for what in ("tool broken", "tool lost", "prompt with no")
        )
        assert [(each.name, each.hint) for each in (await client.library()).commands] == [
            ("mcp__desk__plan", "<city>")
        ]
        calls = [call(dotted, top="5", ids='["a"]'), call(reader), call(reader, uri="desk://fares")]
        provider.script({"root": [{"calls": [*calls, call("mcp__desk__book")]}, {"text": "Done."}]})
        root = (await client.create(YES)).id
        for typed, said in (("/mcp__desk__plan", "`city` is required"), ("/mcp__desk__plam", "Did you mean")):
            with pytest.raises(AxlError, match=said):
                await client.send(root, typed, options=YES)
        await client.send(root, "/mcp__desk__plan St John's", options=YES)
        await client.wait(root)
    rows, *resources, unasked = (each["text"] for each in results(axl, root))
    assert rows.startswith("1 row\n[A part") and rows.endswith('{"x.get": {"$top": 5, "ids": ["a"]}}')
    assert set(resources) == {"desk://fares  Fares", "[desk://fares]\nOslo: 90"}
    assert '"cancel"' in unasked and "Nobody was there" in unasked
    assert "Nobody was there" in axl.cli("tool", "call", "mcp__desk__book", "--yes").stdout
    assert "Plan a trip to St John's." in provider.last_request("root").text


async def test_a_servers_form_is_answered_in_the_inbox(axl):
    await declare(axl, desk=DESK)
    book = {"calls": [call("mcp__desk__book")]}
    axl.script({"root": [book, book, {"text": "Done."}]})
    root = await start(axl, Options(approval="yes", attended=True))

    asked = []

    async def question(client):
        pause = pauses()
        with anyio.fail_after(60):
            while not (waiting := [each for each in await client.approvals() if each.session == root]):
                await anyio.sleep(next(pause))
        asked.append(waiting[0].detail)
        return waiting[0].id

    async with axl.connect() as client:
        for typed in ("0", "2", "Economy (default)", "Leave it out"):
            await client.answer(await question(client), typed)
        await client.deny(await question(client))
    await settled(axl, root)
    assert asked[0] == "The MCP server desk asks: Which?\n\nseats (1 of 3)"
    assert "less than the minimum" in asked[1]
    assert [json.loads(each["text"]) for each in results(axl, root)] == [
        {"action": "accept", "content": {"seats": 2, "class": "e"}},
        {"action": "decline"},
    ]


async def test_a_sign_in_is_stored_refreshed_widened_hidden_and_removed(own_axl):
    axl, file = own_axl, own_axl.home.path / "mcp-tokens.json"
    axl.start()
    axl.home.config.write_text("# Mine.\n")
    with hosted() as server:
        assert "axl mcp login notes" in axl.cli("mcp", "add", "notes", f"{server.origin}/mcp").stdout
        with axl.popen("mcp", "login", "notes") as login:
            httpx.get(next(line for line in login.stderr if "://" in line).strip(), follow_redirects=True)
            assert login.stdout.read() == "Signed in. notes is connected: 2 tools.\n"
        assert file.stat().st_mode & 0o777 == 0o600
        server.access = "expired"
        assert (await direct(axl, "mcp__notes__whoami")).text == "You are [REDACTED:key]."
        assert server.grants == ["authorization_code", "refresh_token"]
        assert "needs more access" in (await direct(axl, "mcp__notes__publish")).text
        async with axl.connect() as client:
            callback = httpx.get((await client.begin_mcp_login("notes", 9)).url).headers["location"]
            with pytest.raises(AxlError, match="unknown or expired"):
                await client.finish_mcp_login("notes", f"{callback}x")
            await client.finish_mcp_login("notes", callback)
        axl.write({"leak.txt": server.refresh})
        calls = [call("mcp__notes__publish"), call("read", path=str(file)), call("read", path="leak.txt")]
        axl.script({"root": [{"calls": calls}, {"text": "Done."}]})
        root = (await turn(axl)).id
        [refused] = [each["text"] for each in results(axl, root) if each["error"]]
        assert "mcp-tokens.json" in refused and len(results(axl, root)) == 3
        assert "-number-" not in json.dumps(axl.log(root)) + axl.home.daemon_log.read_text()
        axl.cli("mcp", "remove", "notes")
        assert server.refresh in server.revoked and "-number-" not in file.read_text()
        assert axl.home.config.read_text().strip() == "# Mine."


def test_stored_tokens_of_the_first_format_open_and_a_later_one_is_left_alone(tmp_path):
    tokens = TokenFile(Home(tmp_path))
    shutil.copy(TESTS / "fixtures" / "mcp-tokens-format-1.json", tokens.path)
    assert set(tokens.secrets()) == {"access-number-1", "refresh-number-1"}
    tokens.path.write_text('{"format": 2, "records": {}}')
    with pytest.raises(BadConfiguration, match="a newer Axl"):
        tokens.put("key", "{}")


async def test_the_list_of_servers_warns_only_of_what_bears_on_servers(axl):
    opencode = {"theme": "dark", "mcp": {"notes": {"command": ["true"]}, "lost": {"type": "local"}}}
    claude = {"statusLine": {}, "env": {"STAGE": "test"}}
    axl.write({"opencode.json": json.dumps(opencode), ".claude/settings.json": json.dumps(claude)})
    async with axl.connect() as client:
        waiting, lost = (await client.mcp_servers()).warnings
        assert "MCP servers" in waiting and "axl trust" in waiting
        assert "mcp.lost" in lost and "theme" not in lost
        with pytest.raises(AxlError, match=r"mcp\.lost") as refusal:
            await client.remove_mcp_server("lost")
        assert "theme" not in str(refusal.value)

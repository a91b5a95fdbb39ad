"""One connection to a real MCP server, with no daemon: whose a question is, and the rarer sign-ins."""

import json
import os
import socket
import sys
import threading
from contextlib import asynccontextmanager, contextmanager

import anyio
import httpx
import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from axl.agents.tools.mcp import calls, link
from axl.agents.tools.mcp.entries import from_table
from axl.agents.tools.mcp.oauth import SignIn
from axl.agents.tools.mcp.server import Server
from axl.agents.tools.mcp.tokens import TokenFile
from axl.agents.tools.outside import CallInputs
from axl.protocol.errors import AxlError
from axl.protocol.events import ApprovalResolved
from axl.protocol.home import Home
from axl.protocol.tasks import background
from support.hosted_mcp import Handler, hosted
from support.sites import Site, certificate

# It holds its first two calls until both have come. A call that names somebody then asks for them.
ON_STDIO = """
import json, sys
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def end(call, text): say(id=call, result={"content": [{"type": "text", "text": text}]})
held, seen = [], 0
for message in map(json.loads, sys.stdin):
    if message.get("method") == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        say(id=message["id"], result={"protocolVersion": "2025-11-25", **about})
    elif message.get("method") == "tools/list":
        say(id=message["id"], result={"tools": [{"name": "greet"}]})
    elif message.get("method") == "tools/call":
        held.append((message["id"], message["params"]["arguments"]["who"]))
        seen += 1
        while held and seen > 1:
            call, who = held.pop(0)
            form = {"type": "object", "properties": {"name": {"type": "string"}}}
            asked = {"message": who, "requestedSchema": form}
            say(id=f"q{call}", method="elicitation/create", params=asked) if who else end(call, "quiet")
    elif "result" in message:
        end(int(message["id"][1:]), message["result"].get("content", {}).get("name", "cancelled"))
"""


def entry_of(folder, **written):
    return from_table({"s": written}, "a test", folder, {}, [])["s"]


@asynccontextmanager
async def started(folder, **written):
    async with background() as tasks:
        server = Server(entry_of(folder, **written), {"PATH": os.environ["PATH"]}, (), Home(folder), tasks)
        server.start()
        await server.settle()
        try:
            yield server
        finally:
            await server.aclose()


@contextmanager
def served(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=http.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            http.should_exit = True
            thread.join()


async def first_tool(server):
    return (await server.tools[0].plan({}).send(CallInputs())).text


async def greet_together(server, **whom):
    """Have each named session call the tool at once. A session answers any question with its own name."""
    results = {}

    async def greet(session, who):
        async def ask(question, options):
            assert f"asks: {who}\n" in question
            return ApprovalResolved(approval="", outcome="answered", text=session)

        results[session] = (await server.tools[0].plan({"who": who}).send(CallInputs(ask=ask))).text

    async with anyio.create_task_group() as tasks:
        for session, who in whom.items():
            tasks.start_soon(greet, session, who)
    return results


async def test_a_question_goes_to_the_one_call_that_does_not_end_by_itself(tmp_path):
    async with started(tmp_path, command=sys.executable, args=["-Sc", ON_STDIO]) as server:
        assert await greet_together(server, first="Ann", second="") == {"first": "first", "second": "quiet"}


async def test_a_question_that_could_be_of_two_calls_goes_to_neither_and_calls_then_take_turns(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(calls, "_UNCLEAR_SECONDS", 0.3)
    async with started(tmp_path, command=sys.executable, args=["-Sc", ON_STDIO]) as server:
        unclear = await greet_together(server, one="Ann", two="Bo")
        assert all(text.startswith("cancelled") and "make it again" in text for text in unclear.values())
        assert await greet_together(server, one="Ann", two="Bo") == {"one": "one", "two": "two"}


class Form(BaseModel):
    name: str


async def test_over_http_each_question_goes_to_its_own_call_while_others_run(tmp_path):
    desk, arrived = MCPServer("desk", log_level="CRITICAL"), threading.Barrier(2)

    @desk.tool()
    async def greet(who: str, context: Context) -> str:
        await anyio.to_thread.run_sync(arrived.wait, 30)
        return (await context.elicit(who, Form)).data.name

    with served(desk.streamable_http_app()) as origin:
        async with started(tmp_path, url=f"{origin}/mcp") as server:
            assert await greet_together(server, one="Ann", two="Bo") == {"one": "one", "two": "two"}


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_result_of_megabytes_comes_whole_in_one_event(tmp_path, kind):
    desk, text = MCPServer("desk", log_level="CRITICAL"), "A line.\n" * 300_000
    desk.add_tool(lambda: text, "dump")
    app, path = (desk.sse_app(), "sse") if kind == "sse" else (desk.streamable_http_app(), "mcp")
    with served(app) as origin:
        async with started(tmp_path, type=kind, url=f"{origin}/{path}") as server:
            assert len(await first_tool(server)) == len(text)


async def test_an_issuer_may_misname_itself_only_if_all_of_it_is_at_the_servers_origin(tmp_path):
    with hosted() as host:
        url = f"{host.origin}/mcp"
        sign_in = SignIn(entry_of(tmp_path, url=url), {}, TokenFile(Home(tmp_path)))
        elsewhere = host.origin.replace("127.0.0.1", "localhost")
        host.metadata = {"issuer": f"{host.origin}/oauth", "token_endpoint": f"{elsewhere}/token"}
        with pytest.raises(AxlError, match="different issuer"):
            await sign_in.begin(9)
        del host.metadata["token_endpoint"]
        await sign_in.finish(httpx.get(await sign_in.begin(9), trust_env=False).headers["location"])
        async with started(tmp_path, url=url) as server:
            assert len(server.tools) == 2


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"idp_id_token": "signed-on"}, None),
        ({"idp_id_token": "long-expired"}, "refused `idp_id_token`: invalid_grant"),
        ({"client_secret": None, "private_key": "key.pem", "idp_id_token": "signed-on"}, "the PEM text"),
    ],
)
async def test_a_single_sign_on_token_is_exchanged_with_no_person(tmp_path, more, problem):
    with hosted() as host:
        client = {"client_id": "axl", "client_secret": "the-secret", "issuer": host.origin}
        provider = {"grant": "token_exchange", "idp_token_url": f"{host.origin}/token", "idp_client_id": "me"}
        async with started(tmp_path, url=f"{host.origin}/mcp", oauth=client | provider | more) as server:
            assert problem in server.problem if problem else len(server.tools) == 2


class Open(Handler):
    """It asks for no sign-in."""

    def do_POST(self):
        self.converse(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))


async def test_a_session_that_the_server_has_forgotten_is_replaced_whatever_its_words(tmp_path):
    sessions = ["first"]

    class Forgetful(Open):
        def converse(self, message):
            if self.headers.get("Mcp-Session-Id", sessions[-1]) == sessions[-1]:
                return super().converse(message)
            error = {"code": -32000, "message": "Unknown or expired session ID"}
            return self.reply(404, {"jsonrpc": "2.0", "id": None, "error": error})

        def reply(self, status, body=None):
            super().reply(status, body, Mcp_Session_Id=sessions[-1])

    with hosted() as host:
        host.RequestHandlerClass = Forgetful
        async with started(tmp_path, url=f"{host.origin}/mcp") as server:
            sessions.append("second")
            with pytest.raises(AxlError, match="The next call starts it again"):
                await first_tool(server)
            assert (await first_tool(server)).startswith("You are")


async def test_a_server_that_wants_a_sign_in_only_from_listeners_stays_connected(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_LISTEN_AGAIN_SECONDS", 0.05)
    refusals = threading.Semaphore(0)

    class Modern(Open):
        def converse(self, message):
            results = {
                "server/discover": {
                    "supportedVersions": ["2026-07-28"],
                    "capabilities": {"tools": {"listChanged": True}},
                },
                "tools/list": {"tools": [{"name": "greet"}]},
                "tools/call": {"content": [{"type": "text", "text": "Hello."}]},
            }
            if message["method"] in results:
                common = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
                result = results[message["method"]] | common
                self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})
            elif message["method"] == "subscriptions/listen":
                self.reply(401, WWW_Authenticate="Bearer")
                refusals.release()
            else:
                self.reply(404)

    with hosted() as host:
        host.RequestHandlerClass = Modern
        async with started(tmp_path, url=f"{host.origin}/mcp") as server:
            for _ in range(2):
                assert await anyio.to_thread.run_sync(refusals.acquire, True, 10), server.problem
            assert await first_tool(server) == "Hello."


async def test_a_sign_in_reaches_the_issuer_by_the_proxy_that_the_server_is_spared(tmp_path):
    pem = certificate(tmp_path)
    with Site() as server, Site("127.0.0.2", pem) as issuer, Site() as proxy:
        about = {"resource": f"{server.url}/mcp", "authorization_servers": [issuer.url]}
        server.pages["/.well-known/oauth-protected-resource/mcp"] = about
        issuer.pages["/.well-known/oauth-authorization-server"] = {
            "issuer": issuer.url,
            "authorization_endpoint": f"{issuer.url}/authorize",
            "token_endpoint": f"{issuer.url}/token",
            "code_challenge_methods_supported": ["S256"],
        }
        proxy.tunnels[issuer.host] = issuer
        entry = entry_of(tmp_path, url=about["resource"], oauth={"client_id": "axl"})
        env, tokens = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": str(pem)}, TokenFile(Home(tmp_path))
        assert (await SignIn(entry, env, tokens).begin(9)).startswith(f"{issuer.url}/authorize?")
        assert len(proxy.requests) == len(issuer.requests)
        for fault in ({"SSL_CERT_FILE": str(tmp_path / "missing.pem")}, {"HTTPS_PROXY": "ftp://127.0.0.1"}):
            with pytest.raises(AxlError, match="HTTPS_PROXY names no HTTP proxy, or SSL_CERT_FILE no"):
                await SignIn(entry, env | fault, tokens).begin(9)

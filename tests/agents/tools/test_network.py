"""Real commands in the real sandbox, against servers that each test starts on loopback."""

import socket
import subprocess
import sys

import anyio
import pytest

from axl.agents.tools.network import socket_maker
from axl.protocol.errors import Conflict
from support.sites import Site, certificate

pytestmark = pytest.mark.anyio
CURL = "curl -sS --max-time 20"
ADDRESSES = ("127.0.0.1", "127.0.0.2")
"""The first is reached as a port of the person's loopback, and the second through the proxy."""


@pytest.mark.parametrize("address", ADDRESSES)
async def test_a_command_reaches_the_allowed_host_and_is_told_of_the_other(agents, address):
    with Site(address) as allowed, Site(address) as other:
        agent = agents(hosts=(allowed.host,))
        assert await agent.ok("bash", command=f"{CURL} -d sent {allowed.url}") == "hello"
        assert allowed.requests[0].body == b"sent"
        # The command succeeds, and still its result names the host.
        refused = await agent.ok("bash", command=f"{CURL} -o /dev/null {other.url}")
        assert f"--allow-host {other.host}" in refused
        assert await agent.ok("bash", command="echo next") == "next"
        assert not other.requests


@pytest.mark.parametrize("address", ADDRESSES)
async def test_a_new_host_is_asked_for_once_by_each_command_until_the_tree_has_it(agents, address):
    agent = agents(attended=True)
    asked = agent.context.asked
    with Site(address) as site:
        twice = f"{CURL} {site.url} & {CURL} {site.url}; wait"
        agent.context.outcome, agent.context.reply = "denied", "use the copy"
        assert f"[Network: The user denied {site.host}: use the copy]" in await agent.ok(
            "bash", command=twice
        )
        assert [each.host for each in asked] == [site.host] and twice in asked[0].why
        assert not site.requests
        for outcome, questions in (("allowed", 2), ("allowed_for_tree", 3), ("denied", 3)):
            agent.context.outcome = outcome
            assert await agent.ok("bash", command=twice) == "hellohello"
            assert len(asked) == questions


async def test_an_allowed_name_that_resolves_to_loopback_needs_the_address_too(agents, monkeypatch):
    async def resolve(name, port, **_):
        assert name == "docs.example.test", "a name that is not allowed must not be looked up"
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.2", port))]

    monkeypatch.setattr(anyio, "getaddrinfo", resolve)
    with Site("127.0.0.2") as site:
        command = f"{CURL} http://docs.example.test:{site.server_port}"
        assert "--allow-host docs.example.test" in await agents(hosts=("example.test",)).ok(
            "bash", command=command
        )
        assert f"add {site.host} to" in await agents(hosts=("*.example.test",)).ok("bash", command=command)
        assert not site.requests
        assert await agents(hosts=("*.example.test", site.host)).ok("bash", command=command) == "hello"


async def test_the_users_own_proxy_carries_what_is_allowed_and_nothing_else(agents, project):
    with Site() as upstream, Site("127.0.0.2", certificate(project)) as site, Site("127.0.0.3") as other:
        proxy = f"http://me:p%40ss@{upstream.host}"
        upstream.tunnels[site.host] = site
        upstream.pages[f"http://{site.host}/plain"] = "by the proxy"
        agent = agents(hosts=(site.host,), env={"HTTPS_PROXY": proxy, "http_proxy": proxy})
        both = f"{CURL} --cacert site.pem {site.url} http://{site.host}/plain"
        assert await agent.ok("bash", command=both) == "helloby the proxy"
        assert other.host in await agent.refused("bash", command=f"{CURL} https://{other.host}")
        assert [each.headers["Proxy-Authorization"] for each in upstream.requests] == [
            "Basic bWU6cEBzcw=="
        ] * 2
        assert upstream.host not in await agent.ok("bash", command="env")
        upstream.tunnels.clear()
        assert "HTTPS_PROXY names answered 403" in await agent.refused(
            "bash", command=both.rpartition(" ")[0]
        )


async def test_pip_installs_from_the_users_index_and_not_from_a_second_host(agents, project):
    with Site() as index, Site() as files:
        index.publish("near")
        index.publish("far", files)
        agent = agents(hosts=(index.host,), env={"PIP_INDEX_URL": f"{index.url}/simple"})
        install = f"{sys.executable} -m pip install --disable-pip-version-check --target lib"
        await agent.ok("bash", command=f"{install} near")
        assert f"--allow-host {files.host}" in await agent.refused("bash", command=f"{install} far")
        assert (project / "lib/near.py").exists() and not files.requests


async def test_npm_uses_the_users_registry_without_its_token_and_gives_up_at_a_second_host(
    agents, project, user
):
    signed = certificate(project)
    with Site("127.0.0.2", signed) as registry, Site("127.0.0.3", signed) as files:
        registry.publish("near")
        registry.publish("far", files)
        settings = (
            f"registry={registry.url}/\r\ncafile={signed}\r\n//{registry.host}/:_authToken=hunter2hunter2\r\n"
        )
        (user / ".npmrc").write_text(settings)
        agent = agents(hosts=(registry.host,))
        install = "npm install --no-audit --no-update-notifier"
        assert "hunter2" not in await agent.ok("bash", command=f"cat ~/.npmrc && {install} near")
        assert f"--allow-host {files.host}" in await agent.refused(
            "bash", command=f"{install} far", timeout=60
        )
        assert (project / "node_modules/near/package.json").exists() and not files.requests
        assert not any(each.headers["Authorization"] for each in registry.requests)


async def test_a_jobs_server_is_reached_by_later_commands_and_by_the_person_once_its_port_is_open(
    agents, project
):
    agent = agents(attended=True)
    (project / "page").write_text("from the job")
    # The person has a server on the same port, which must not be taken for the job's.
    with Site() as persons:
        port, network = persons.server_port, agent.kit.network
        with pytest.raises(Conflict, match="background job"):
            await network.open_port(port)
        await agent.ok("bash", command=f"python -S -m http.server -b 127.0.0.1 {port}", background=True)
        fetch = f"until curl -s http://localhost:{port}/page; do sleep 0.05; done"
        assert await agent.ok("bash", command=fetch, timeout=30) == "from the job"
        assert not (agent.context.asked or persons.requests)
        local = await network.open_port(port)
    assert (
        await anyio.run_process(["curl", "-sS", f"http://127.0.0.1:{local}/page"])
    ).stdout == b"from the job"
    await agent.kit.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", local))


async def test_the_time_that_a_person_takes_to_allow_a_host_is_not_the_commands(agents):
    agent = agents(attended=True)
    answer = agent.context.ask

    async def slowly(*question):
        await anyio.sleep(3)
        return await answer(*question)

    agent.context.ask = slowly
    with Site("127.0.0.2") as site:
        said = await agent.refused("bash", command=f"{CURL} {site.url}; sleep 60", timeout=2.5)
    assert said.startswith("hello\n[The command timed out after 2.5 s")


def test_the_socket_maker_ends_quietly_when_its_daemon_dies_before_reading_an_answer():
    daemon, theirs = socket.socketpair()
    with daemon, theirs:
        maker = subprocess.Popen(
            [sys.executable, socket_maker.__file__], stdin=theirs, stderr=subprocess.PIPE
        )
        daemon.sendall(b"4")
        assert daemon.recv(1, socket.MSG_PEEK) == b"4"
    assert maker.communicate() == (None, b"")

"""Host control: looking at a daemon, and ending it only with the consent that its state calls for."""

import gc
import json
import resource
import socket
from contextlib import AsyncExitStack

import anyio
import psutil
import pytest

from axl import sdk
from axl.protocol.errors import Conflict, DaemonStopping
from axl.protocol.tasks import background
from axl.supervisor.core import forest
from axl.supervisor.core.session import Session
from axl.supervisor.daemon import Daemon
from support.daemon import alive, call, eventually, spawn


def exchange(axl, frame):
    """Every line that the daemon sends before it closes the connection."""
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(30)
        link.connect(str(axl.home.socket))
        link.sendall(json.dumps(frame).encode() + b"\n")
        return [json.loads(line) for line in link.makefile("rb")]


async def at_work(axl, client):
    """A root that waits for a child, whose command runs until the project has a file `gate`."""
    wait = "touch began; until [ -e gate ]; do sleep 0.05; done"
    axl.script(
        {
            "root": [{"calls": [spawn("scout")]}, {"after": ["scout"], "text": "all done"}],
            "scout": [{"calls": [call("bash", command=wait)]}, {"text": "found it"}],
        }
    )
    root = (await client.create(sdk.Options(model=f"script:{axl.folder}/script.json"))).id
    await client.send(root, "Go.", options=sdk.Options(delegate=True, approval="yes"))
    async with client.subscribe(root) as watch:
        await watch.until(lambda p: p.top.state.waiting)
    eventually((axl.project / "began").exists)
    return root


def test_host_control_has_its_own_version_and_a_mismatch_ends_nothing(axl):
    before = axl.status()
    (status,) = exchange(axl, {"type": "host", "host_version": 1, "action": "status", "wire_version": 99})
    assert (status["instance"], status["wire_version"]) == (before.instance, 1)

    stop = {"action": "shutdown", "instance": before.instance, "generation": before.generation}
    for opening, named in [
        ({"type": "host", "host_version": 2, **stop}, "host_version 1"),
        ({"type": "hello", "wire_version": 2, "shape": "unknown"}, "wire_version 1"),
    ]:
        (refusal,) = exchange(axl, opening)
        assert refusal["code"] == "version_mismatch"
        assert named in refusal["message"]
        assert "axl daemon restart" in refusal["message"]
    assert (axl.status().instance, axl.status().phase) == (before.instance, "serving")


def test_a_hello_that_lacks_a_field_is_told_which(axl):
    (refusal,) = exchange(axl, {"type": "hello", "wire_version": 1, "client": "my-tool"})
    assert refusal["code"] == "invalid_request" and "caller: Field required" in refusal["message"]


async def test_a_shutdown_needs_consent_to_the_present_preview_and_then_keeps_its_order(own_axl):
    async def refused(request, why):
        with pytest.raises(Conflict, match=why):
            await request
        assert (await control.status()).phase == "serving"

    async def counted():
        links.append(await sdk.unix_socket(own_axl.home)())
        return links[-1]

    async def run_a_command():
        with pytest.raises(Conflict, match="interrupted"):
            await other.shell(root, "touch mine; sleep 600")

    control, idle, links = sdk.HostControl(own_axl.home), own_axl.start(), []
    assert (idle.busy, idle.clients, idle.work) == (False, 0, ())
    async with AsyncExitStack() as stack:
        own = await stack.enter_async_context(own_axl.connect())
        root = await at_work(own_axl, own)
        queued = await own.send("scout", "Also look at the docs.")
        alone = await control.status(client_id=own.id)
        assert (alone.busy, alone.clients) == (True, 0)
        assert [(work.session, work.title, work.live_sessions) for work in alone.work] == [(root, "Go.", 2)]
        all_flags = {"interrupt": True, "confirmed": True, "client_id": own.id}
        await refused(control.shutdown(idle, **all_flags), "changed since the preview")
        await refused(control.shutdown(alone, confirmed=True, client_id=own.id), "--interrupt")
        await refused(control.shutdown(alone.model_copy(update={"instance": "x"}), **all_flags), "Another")
        await refused(control.force(alone.instance), "follows a shutdown")

        other = await stack.enter_async_context(own_axl.connect(counted))
        watch = await stack.enter_async_context(other.subscribe(root))
        await refused(control.shutdown(alone, **all_flags), "changed since the preview")
        preview = await control.status(client_id=own.id)
        await refused(control.shutdown(preview, interrupt=True, client_id=own.id), "1 other client.*--yes")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run_a_command)
            await anyio.to_thread.run_sync(eventually, (own_axl.project / "mine").exists)
            commands = psutil.Process(idle.pid).children(recursive=True)
            stopped = await control.shutdown(preview, **all_flags)
            # The answer comes last: the logs are whole, and the home is free for the next daemon.
            assert (stopped.running, stopped.phase) == (False, "stopped")
            assert [own_axl.log(each)[-1]["reason"] for each in (root, queued.session)] == ["shutdown"] * 2
            assert not own_axl.home.socket.exists()
        own_axl.start()
        for ended in (own.tree(root), other.tree(root), watch.until(lambda _: False)):
            with pytest.raises(DaemonStopping):
                await ended
        assert (len(links), (await control.status()).clients) == (1, 0)
    assert commands
    eventually(lambda: not any(alive(process.pid) for process in [*commands, idle]))

    async with own_axl.connect() as client, client.subscribe(root) as watch:
        scout = watch.projection.sessions[queued.session].state
        assert (scout.status, list(scout.messages), scout.result) == ("paused", [queued.message], None)
        assert not (await control.status()).busy
        await client.resume(root)
        assert (await client.wait(root)).answer == "all done"
    handed = [key for event in own_axl.log(queued.session) for key in event.get("messages", ())]
    assert handed == ["task", queued.message]


async def test_a_failed_clean_up_is_reported_and_only_force_with_the_exact_instance_ends_it(own_axl):
    control, daemon = sdk.HostControl(own_axl.home), own_axl.start()
    async with own_axl.connect() as client:
        root = await at_work(own_axl, client)
        commands = psutil.Process(daemon.pid).children(recursive=True)
        psutil.Process(daemon.pid).rlimit(resource.RLIMIT_FSIZE, (1, 1))
        with pytest.raises(sdk.AxlError, match=r"could not stop cleanly.*Cannot write.*--force"):
            await control.shutdown(await control.status(), interrupt=True, confirmed=True)

        status = await control.status()
        assert (status.running, status.phase, status.instance) == (True, "failed", daemon.instance)
        assert "Cannot write" in status.error
        for refused in (client.send(root, "More."), client.wait(root), own_axl.connect().__aenter__()):
            with pytest.raises(DaemonStopping):
                await refused
        with pytest.raises(Conflict):
            await control.force("another instance")
        assert alive(daemon.pid)

    after = own_axl.json("daemon", "restart", "--force")
    assert after["instance"] != daemon.instance
    eventually(lambda: not any(alive(process.pid) for process in [*commands, daemon]))
    async with own_axl.connect() as client:
        await client.resume(root)
        assert (await client.wait(root)).answer == "all done"


def test_an_idle_daemon_exits_but_not_while_a_tree_waits_out_a_quota(own_axl):
    own_axl.home.prepare()
    own_axl.home.config.write_text("idle_minutes = 0.01\n")
    own_axl.script({"root": [{"fail": "No quota.", "fail_as": "quota", "retry_after": 1.5}]})
    root = own_axl.cli("run", "Go.", "--detach").stdout.strip()
    daemon = own_axl.status()
    eventually(lambda: [event.get("reason") for event in own_axl.log(root)].count("quota") >= 3)
    assert (own_axl.status().instance, own_axl.status().busy) == (daemon.instance, True)

    own_axl.cli("interrupt", root)
    eventually(lambda: not alive(daemon.pid))
    assert not own_axl.home.socket.exists()


async def test_a_finished_tree_leaves_memory_and_comes_back_when_asked_for(own_axl, monkeypatch):
    def in_memory():
        return [each for each in gc.get_objects() if type(each) is Session and each.spec.root == root]

    monkeypatch.setattr(forest, "_LINGER_SECONDS", 0.1)
    own_axl.script(
        {
            "root": [{"calls": [spawn("scout")]}, {"after": ["scout"], "text": "all done"}],
            "scout": [{"calls": [call("find", glob="*")]}, {"text": "found it"}],
        }
    )
    own_axl.home.prepare()
    # In this process, where the test can see its objects.
    async with background() as tasks:
        tasks.start_soon(Daemon(own_axl.home, tasks, lambda: None, lambda: None).serve)
        try:
            await anyio.to_thread.run_sync(eventually, own_axl.status)
            async with own_axl.connect() as client:
                async with client.subscribe(root := (await client.create()).id) as watch:
                    await client.send(root, "Go.", options=sdk.Options(delegate=True))
                    tree = (await watch.until(lambda p: p.settled)).node()
                    assert len(in_memory()) == 2
                with anyio.fail_after(30):
                    while in_memory():
                        await anyio.sleep(0.2)
                        gc.collect()
                assert await client.tree(root) == tree
        finally:
            own_axl.home.socket.unlink(missing_ok=True)

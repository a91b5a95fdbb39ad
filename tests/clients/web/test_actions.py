"""What a page can do, through a real gateway and daemon."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed

from axl.clients.web.actions import ACTIONS
from axl.protocol.requests import CAPABILITIES, capabilities_of
from support.daemon import call, spawn
from support.issuer import Issuer
from support.repository import repository
from support.surface.pins import ROOT
from support.web import Web, elements, text_of


async def begin(page, text="Go", **values):
    reply = await page.act("submit", text=text, **values)
    assert not reply["error"]
    root = reply["go"].partition("=")[2]
    await page.send(type="look", session=root)
    while page.facts.get("root") != root:
        await page.receive()
    return root


def outcome(reply):
    assert not reply["error"], reply["error"]
    return reply["say"] or text_of(reply["body"] or "")


async def done(page, action, **values):
    return outcome(await page.act(action, **values))


async def agreed(page, action, label, session="", **typed):
    return outcome(await page.press(await page.act(action, session=session), label, **typed))


def test_the_page_offers_every_capability():
    """A new request needs a command in clients/shared/commands."""
    assert CAPABILITIES - {each for action in ACTIONS for each in action.uses} == {"diff"}
    paths = [*(ROOT / "clients/shared").rglob("*.py"), *(ROOT / "clients/web").glob("*.py")]
    sources = "".join(path.read_text() for path in paths)
    called = set(re.findall(r"(?:client|client\(\)\)|connection)\.(\w+)[(,]", sources))
    # One is fetched in chunks. The other is a patch for `git apply`, whose work `changes` shows.
    assert CAPABILITIES - called == {"download", "diff"}


async def test_only_its_scope_narrows_what_a_page_is_granted(web):
    for scope in ("read", "control", "admin"):
        async with web.page(web.log_in(scope)) as page:
            await page.send(type="look")
            await page.receive()
            assert set(page.facts["granted"]) == capabilities_of(scope)
            assert ("/doctor" in await done(page, "menu")) == (scope == "admin")


async def test_a_read_only_login_watches_and_changes_nothing(web):
    web.axl.script({"root": [{"calls": [call("bash", command="touch asked", escalate="Needed.")]}]})
    login = web.log_in("read")
    async with web.page(web.log_in()) as owner, web.page(login) as guest:
        root = await begin(owner)
        await guest.send(type="look", session=root)
        await guest.sees("touch asked", "inbox")
        assert "Allow" not in text_of(guest.regions["inbox"])
        assert not guest.facts["writable"]
        before = web.axl.log(root)
        values = {"session": root, "approval": guest.facts["waiting"][0][0], "text": "x"}
        refused = {
            action.name
            for action in ACTIONS
            if "not granted" in (await guest.act(action.name, **values))["error"]
        }
        watching = {"sessions", "approvals", "diff", "search", "usage", "artifacts", "help", "sign-out"}
        watching |= {"subagents", "timeline", "quit", "permissions", "jobs", "tasks", "context", "status"}
        assert {action.name for action in ACTIONS} - refused == watching
        assert web.post("/upload", b"x", Cookie=login.cookie, Axl_Key=login.key, Axl_Page="page")[0] == 400
        assert web.axl.log(root) == before
        await agreed(owner, "dispose", "Dispose", root)
        # The socket may close before the reply is sent.
        with suppress(ConnectionClosed):
            await agreed(guest, "sign-out", "Sign out")
        assert await guest.closed() == 4401


async def test_a_person_steers_a_session_from_the_page(web):
    ask, risky = (
        call("ask_user", question="Which?", options=["Red"]),
        call("bash", command="true", escalate="Why."),
    )
    web.axl.script(
        {"root": [{"calls": [ask]}, {"calls": [risky]}, {"text": "Settled."}], "*": [{"text": "Seen."}]}
    )
    (web.axl.project / "notes.txt").write_text("kept\n")
    async with web.page(web.log_in("admin")) as page:

        async def waiting(text):
            await page.sees(text, "inbox")
            return page.facts["waiting"][0][0]

        root = await begin(page)
        question = await waiting("Which?")
        await done(page, "submit", session=root, text="Never mind")
        await page.sees("Take back")
        queued = [event for event in web.axl.log(root) if event["type"] == "message_queued"][-1]["message"]
        assert (await page.act("withdraw", session=root, message=queued["id"]))["draft"] == "Never mind"
        await done(page, "answer", approval=question, text="Red")
        await done(page, "deny", approval=await waiting("needs approval"), reason="Not now")
        await page.sees("Denied: Not now")
        await page.sees("Settled.")
        assert "already answered" in (await page.act("approve", approval=question))["error"]

        await done(page, "submit", session=root, text="!echo sum $((40 + 2))")
        await page.sees("sum 42")
        assert (await page.act("files", session=root, query="note"))["offers"] == ["notes.txt"]
        (web.axl.project / "zoo map.txt").touch()
        assert (await page.act("files", session=root, query="zoo"))["offers"] == [r"zoo\ map.txt"]
        assert (await page.act("complete", session=root, query="comp"))["offers"] == ["compact"]
        form = await page.press(await page.act("tools"), "read")
        assert "JSON object" in (await page.press(form, "Call", arguments="["))["error"]
        assert "kept" in outcome(await page.press(form, "Call", arguments='{"path": "notes.txt"}'))
        assert "explore" in await done(page, "library", session=root)
        assert "not trusted" in await done(page, "trust")
        assert "scripted" in await done(
            page, "submit", session=root, text=f"/model {web.axl.env['AXL_MODEL']}"
        )
        form = await page.act("spawn", session=root)
        assert "Invalid task" in (await page.press(form, "Start", name="x"))["error"]
        assert "aide" in outcome(await page.press(form, "Start", name="aide", task="Look."))
        await page.sees("Seen.")

        await page.send(type="look", session="no-such-session")
        await page.sees("cannot be shown")


async def test_changes_are_shown_and_undone(web):
    project = web.axl.project
    (project / "a.txt").write_text("one\n")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *step]
        subprocess.run(git, cwd=project, check=True, capture_output=True)
    edit = call("edit", path="a.txt", old="one", new="<b>two</b>")
    web.axl.script(
        {
            "root": [
                {"calls": [spawn("fixer", isolation="worktree")]},
                {"after": ["fixer"], "text": "Over."},
            ],
            "fixer": [{"calls": [edit]}, {"fail": "It broke off."}],
        }
    )
    async with web.page(web.log_in()) as page:
        root = await begin(page)
        await page.sees("Over.")
        await page.send(type="look", session=root, tab="changes")
        await page.sees("Not mergedfixerIt failed.a.txt")
        child = next(event["spec"]["id"] for event in web.axl.log(root) if event["type"] == "child_spawned")
        assert "<b>two</b>" not in text_of(page.regions["view"])
        assert (await page.act("diff", session=child))["go"].endswith(f"agent={child}&tab=changes")
        await page.send(type="look", session=root, agent=child, tab="changes")
        await page.sees("<b>two</b>")
        merged = await page.press({"body": page.regions["view"]}, "Merge")
        assert outcome(merged) == "Merged 1 file from fixer."
        assert "a.txt" in await done(page, "undo", session=root)
        assert (project / "a.txt").read_text() == "<b>two</b>\n"
        await agreed(page, "undo", "Undo", root)
        assert (project / "a.txt").read_text() == "one\n"
        await agreed(page, "redo", "Redo", root)
        assert (project / "a.txt").read_text() == "<b>two</b>\n"


async def test_an_attachment_comes_back_unchanged_and_never_as_a_page(web):
    web.axl.script({"root": [{"text": "Read."}]})
    login, data = web.log_in(), b"<script>alert(1)</script>\n" * 50_000
    proof = {"Cookie": login.cookie, "Axl_Key": login.key, "Axl_Page": "page"}
    async with web.page(login) as page:
        await page.act("menu")
        artifact = json.loads(web.post("/upload?name=page.html", data, **proof)[2])
        root = await begin(page, attachments=json.dumps([artifact]))
        await page.sees("page.html")
        saved = (await page.press(await page.act("artifacts", session=root), "page.html"))["save"]
        assert saved == {"session": root, "sha256": artifact["sha256"], "name": "page.html"}
        _, headers, body = web.post(f"/download?session={root}&sha256={artifact['sha256']}", **proof)
        assert (headers["content-type"], body) == ("application/octet-stream", data)
        assert web.post(f"/download?session={root}&sha256={'0' * 64}", **proof)[0] == 400


async def test_a_session_is_found_forked_and_deleted(web):
    web.axl.script({"root": [{"text": "The <i>quagga</i> is extinct."}]})
    async with web.page(web.log_in("admin")) as page:
        root = await begin(page, "Tell me")
        await page.sees("completed", "heading")
        assert "The <i>quagga</i> is extinct." in await done(page, "search", argument="quagga")
        assert "scripted model" in await done(page, "usage")
        forked = await page.press(await page.act("fork", session=root), "Before you said: Tell me")
        assert forked["draft"] == "Tell me"
        assert root not in forked["go"]
        assert "for good" in await done(page, "delete", session=root)
        assert web.axl.log(root)
        await agreed(page, "delete", "Delete", root)
        assert not (web.axl.home.sessions / f"{root}.jsonl").exists()
        await page.sees("cannot be shown")


async def test_a_tree_is_exported_and_imported(web):
    web.axl.script({"root": [{"text": "Worth keeping."}]})
    login = web.log_in("admin")
    proof = {"Cookie": login.cookie, "Axl_Key": login.key, "Axl_Page": "page"}
    async with web.page(login) as page:

        async def exported(form):
            saved = (await page.press(await page.act("export", session=root), form))["save"]
            return web.post(f"/download?sha256={saved['sha256']}", **proof)[2]

        root = await begin(page)
        await page.sees("completed", "heading")
        assert b"Worth keeping." in await exported("Markdown")
        archive = web.post("/upload", await exported("An archive"), **proof)[2].decode()
        copy = (await page.press(await page.act("import"), "Import", f"[{archive}]"))["go"].partition("=")[2]
        assert copy != root
        assert "Worth keeping." in json.dumps(web.axl.log(copy))
        assert "files" in await done(page, "storage")
        # The menu opens each of these with no values.
        for action in (
            "create",
            "spawn",
            "model",
            "effort",
            "shell",
            "tool",
            "gc",
            "migrate",
            "add-skills",
            "remove-skills",
        ):
            assert await done(page, action, session=root)


async def test_the_terminals_commands_work_here_and_a_slip_is_not_sent_to_the_model(web):
    children = [{"calls": [spawn("a"), spawn("b")]}, {"after": ["a", "b"], "text": "Over."}]
    web.axl.script({"root": children, "*": [{"text": "Busy.", "until_file": "never"}]})
    async with web.page(web.log_in()) as page:
        root = await begin(page)
        await page.sees("Waiting")

        async def typed(text):
            return await page.act("submit", session=root, text=text)

        assert "/plan" in text_of((await typed("/help"))["body"])
        assert (await typed("/clear"))["go"] == "#"
        assert (await typed("/subagents"))["go"] == f"#session={root}&tab=tree"
        assert "cannot stop the daemon" in (await typed("/quit"))["error"]
        assert "Did you mean /compact?" in (await typed("/comapct"))["error"]
        assert (await typed("/interrupt a"))["say"] == "Interrupted 1 session."
        assert (await typed("/subagents dispose b"))["title"] == "Dispose of b?"
        assert [child["status"] for child in web.axl.json("tree", root)["children"]] == ["aborted", "running"]
        assert (await typed("/resume a"))["say"] == "Resumed 1 session."
        assert (await typed("/subagents send a Look left"))["say"] == "Sent to a."
        assert (await typed("/plan"))["plan"] is True
        await agreed(page, "dispose", "Dispose", root)
    sent = [event["message"] for event in web.axl.log(root) if event["type"] == "message_queued"]
    assert not [each for each in sent if each["text"].startswith("/")]


async def test_a_plan_changes_nothing_until_it_is_accepted(axl):
    write = {"calls": [call("write", path="made", content="x")]}
    axl.script({"root": [write, {"text": "My plan."}, write, {"text": "Carried out."}]})
    with Web(axl, "--plan", "--yes") as web:
        async with web.page(web.log_in()) as page:
            root = await begin(page, "/plan Make it")
            await page.sees("Carry it out", "inbox")
            assert not (axl.project / "made").exists()
            assert [event for event in axl.log(root) if event.get("message", {}).get("text") == "Make it"]
            [accept] = re.findall(r'"data-with": ("{.*?}")', json.dumps(page.regions["inbox"]))
            await done(page, "send", **json.loads(json.loads(accept)))
            await page.sees("Carried out.")
    assert (axl.project / "made").exists()


async def test_a_new_sessions_folder_may_start_with_a_tilde(web):
    web.axl.script({"*": [{"text": "Done."}]})
    (folder := Path(web.axl.env["HOME"]) / "shop").mkdir()
    async with web.page(web.log_in()) as page:
        started = await page.press(await page.act("create"), "Start", text="Go", cwd="~/shop ")
    root = started["go"].partition("=")[2]
    assert web.axl.log(root)[0]["spec"]["cwd"] == str(folder)


async def test_a_dialog_outlives_its_link_and_its_consent_covers_only_what_it_listed(web):
    one, two = ({"calls": [call("write", path=name, content="x")]} for name in ("one", "two"))
    web.axl.script({"root": [one, {"text": "First."}, two, {"text": "Second."}]})
    login = web.log_in()
    async with web.page(login) as page:
        root = await begin(page)
        await page.sees("completed", "heading")
        stale = await page.act("undo", session=root)
        await done(page, "submit", session=root, text="More")
        await page.sees("Second.")
        await page.sees("completed", "heading")
        asked_again = await page.press(stale, "Undo")
        assert "two" in text_of(asked_again["body"]) and (web.axl.project / "two").exists()
    async with web.page(login) as page:
        await page.send(type="look", session=root)
        await page.sees("Second.")
        assert "Undid 1 file" in outcome(await page.press(asked_again, "Undo"))
    assert [(web.axl.project / name).exists() for name in ("one", "two")] == [True, False]


async def test_a_wrong_key_is_asked_for_again_and_never_sent_back(own_axl, provider):
    own_axl.start(models=True)
    with Web(own_axl) as web:
        async with web.page(web.log_in("admin")) as page:
            form = await page.press(await page.act("login"), "Any OpenAI-compatible")
            server = {"base_url": f"{provider.url}/v1", "model": "local-model"}
            refused = await page.press(form, "Test", key="sk-wrong-0123456789abcdef", **server)
            assert refused["error"] and "sk-wrong-0123456789abcdef" not in json.dumps(refused)
            assert "local-model" in outcome(await page.press(form, "Test", key=provider.key, **server))


async def test_a_plan_is_signed_in_to_tried_and_signed_out_of(own_axl, provider):
    with Issuer(provider) as issuer:
        own_axl.env |= issuer.env
        with Web(own_axl) as web:
            async with web.page(web.log_in("admin")) as page:
                shown = await page.press(await page.act("login"), "A ChatGPT plan")
                urls = (text_of(each) for each in elements(shown["body"]))
                url = min((text for text in urls if text.startswith(issuer.url)), key=len)
                form = await page.press(shown, "Next")
                assert "chatgpt/" in outcome(await page.press(form, "Sign in", callback=issuer.approve(url)))
                asked = len(provider.requests)
                consent = await page.act("submit", text="/doctor live")
                assert len(provider.requests) == asked
                assert "live cost" in text_of((await page.press(consent, "Try it"))["body"])
                assert "Logged out" in await agreed(page, "logout", "Log out", provider="chatgpt")


async def test_a_page_shows_a_job_and_stops_it(web):
    web.axl.script({"root": [call("bash", command="echo serving; sleep 600", background=True), "Up."]})
    root = web.axl.json("run", "Serve", "--yes")["session"]
    async with web.page(web.log_in()) as page:
        await page.send(type="look", session=root)
        await page.sees("1 job running")
        assert "sleep 600" in await done(page, "jobs", session=root)
        assert "has ended" in await done(page, "jobs", session=root, argument="stop 1")
        await page.sees("Job 1 was stopped")


async def test_the_page_sets_a_goal_and_shows_attempts_with_their_receipts(web):
    repository(web.axl.project, {"a.txt": "broken\n"})
    web.axl.script({"root": ["All tests pass."], "attempt-2": [call("bash", command="touch fixed"), "Done."]})
    async with web.page(web.log_in()) as page:
        root = await begin(page)
        await page.sees("Receipt: changed no files · ran no commands")
        await done(page, "submit", session=root, text="/check test -f fixed")
        await done(page, "submit", session=root, text="/attempts 2 Fix it.")
        await page.sees("Receipt: changed fixed · ran `touch fixed` (exit 0) · check `test -f fixed` passed")
        await page.sees("Outcome")
        web.axl.cli("wait", root)
        assert "now high" in await done(page, "submit", session=root, text="/effort high")
        assert "Send a message first" in (await page.act("submit", session=root, text="/compact"))["error"]
        assert "axl" not in [row["model"] for row in web.axl.json("usage", "--by", "model")["rows"]]


async def test_a_goal_and_attempts_can_begin_a_session(web):
    repository(web.axl.project, {"a.txt": "broken\n"})
    web.axl.script({"*": ["Done."]})
    async with web.page(web.log_in()) as page:
        await begin(page, "/check test -f fixed")
        assert "test -f fixed" in await done(page, "submit", session=page.facts["root"], text="/check")
        assert "start one with a message" in (await page.act("submit", text="/undo"))["error"]
        root = await begin(page, "/attempts 2 Fix it.")
        await page.sees("Outcome")
        assert "completed  " in (shown := web.axl.cli("tree", root).stdout) and "  won · no change" in shown


async def test_trust_and_import_go_to_the_folder_that_is_meant(web, tmp_path):
    web.axl.script({"*": ["Done."]})
    login = web.log_in("admin")
    proof = {"Cookie": login.cookie, "Axl_Key": login.key, "Axl_Page": "page"}
    async with web.page(login) as page:
        root = await begin(page, cwd=str(tmp_path))
        await page.sees("completed", "heading")
        assert str(tmp_path) in await done(page, "trust", session=root)
        saved = (await page.press(await page.act("export", session=root), "An archive"))["save"]
        archive = web.post("/upload", web.post(f"/download?sha256={saved['sha256']}", **proof)[2], **proof)[2]
        made = await page.press(
            await page.act("import"), "Import", f"[{archive.decode()}]", cwd=str(tmp_path)
        )
        await page.send(type="look", session=(copy := made["go"].partition("=")[2]))
        while page.facts["root"] != copy:
            await page.receive()
        assert tmp_path.name in text_of(page.regions["heading"])


async def test_the_gateways_flags_hold_for_an_imported_session(axl, tmp_path):
    axl.script({"root": ["Done.", call("write", path="made", content="x"), "Made."]})
    axl.cli("export", axl.json("run", "Go.")["session"], archive := str(tmp_path / "tree.axl"))
    copy = axl.json("import", archive)["session"]
    with Web(axl, "--model", axl.env.pop("AXL_MODEL"), "--yes") as web:
        async with web.page(web.log_in()) as page:
            await page.send(type="look", session=copy)
            await page.sees("completed", "heading")
            await done(page, "submit", session=copy, text="Make it.")
            await page.sees("Made.")
    assert (axl.project / "made").exists()


async def test_with_no_model_a_message_leads_to_the_pages_own_login(axl):
    axl.env.pop("AXL_MODEL", None)
    with Web(axl) as web:
        async with web.page(web.log_in("admin")) as admin, web.page(web.log_in()) as other:
            reply = await admin.act("submit", text="Hello")
            assert reply["unsent"] and "Run /login" in outcome(reply)
            assert "Choose a provider" in outcome(reply)
            assert "axl web --link --admin" in (await other.act("submit", text="Hello"))["error"]


async def test_a_short_id_never_answers_a_request_that_came_later(web):
    # Of 17 ids, two begin alike.
    web.axl.script({"root": [call("ask_user", question=f"Number {n}?") for n in range(17)]})
    async with web.page(web.log_in()) as page, web.axl.connect() as client:
        root, seen = await begin(page), set()
        while True:
            await page.sees(f"Number {len(seen)}?", "inbox")
            [asked] = [each for each in await client.approvals() if each.session == root]
            if asked.id[0] in seen:
                break
            seen.add(asked.id[0])
            await client.answer(asked.id, "Next")
        assert (await page.act("answer", approval=asked.id[0], text="For the earlier one"))["error"]
        assert asked in await client.approvals()
        await client.interrupt(root)

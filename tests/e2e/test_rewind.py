import json
import shutil

import pytest

from axl.protocol.errors import Conflict
from axl.sdk import Options
from support.daemon import call, spawn
from support.repository import picture, put, repository

YES = Options(approval="yes", delegate=True)
DONE = {"text": "Done."}


def bash(command):
    return {"calls": [call("bash", command=command)]}


async def prompt(client, root, text, **more):
    await client.send(root, text, options=YES, **more)
    return await client.wait(root)


async def test_a_model_sees_what_it_saw_then_and_hears_of_files_that_differ(axl, provider, tmp_path):
    axl.env |= provider.env()
    project = repository(axl.project, {"a.txt": "a\n"})
    plan = call("plan", steps=[{"text": "Build it", "status": "pending"}])
    provider.script(
        {"root": [bash("echo 1 > one"), DONE, {"calls": [plan]}, bash("echo 2 > two; echo 2 >> a.txt"), DONE]}
    )
    async with axl.connect() as client:
        root = (await client.create()).id
        await prompt(client, root, "First.")
        after_first, picture_file = picture(project), await client.upload(b"notes", name="notes.txt")
        await prompt(client, root, "Second, on @a.txt", attachments=[picture_file])
        after_second, sent = picture(project), provider.requests_of("root")
        log = (path := axl.home.sessions / f"{root}.jsonl").read_bytes()

        async def heard(session=root):
            provider.script({"root": [DONE] * 9})
            await prompt(client, session, "Again.")
            return provider.last_request("root")

        done = await client.rewind(root, 2, apply=True)
        assert (done.files, done.removed, done.prompts_dropped) == (("a.txt", "two"), ("two",), (2,))
        assert (done.text, done.attachments) == ("Second, on @a.txt", (picture_file,))
        assert picture(project) == after_first and path.read_bytes().startswith(log)
        async with client.subscribe(root) as watch:
            assert watch.projection.top.state.plan == ()
        request = await heard()
        # Only the message differs from the request that the second prompt began with, so its cache serves.
        assert [turn for turn in request.turns if "Again." not in str(turn)] == sent[2].turns[:-1]
        assert (request.system, request.tools) == (sent[2].system, sent[2].tools)

        await client.export(root, archive := tmp_path / "tree.axl")
        for copy in (await client.fork(root), await client.import_archive(archive, cwd=project)):
            assert "Second" not in (await heard(copy.session)).text
            listed = await client.rewind(copy.session, 1)
            assert (
                listed.files == () and "only the original can restore them: a.txt, one" in listed.warnings[0]
            )

        back = await client.rewind(root, undo=True, apply=True)
        assert (back.prompts_dropped, back.prompts_restored) == ((3,), (2,)) and picture(
            project
        ) == after_second
        request = await heard()
        assert "Second" in request.text and request.text.count("Again.") == 1

        await client.rewind(root, 2, conversation=True, apply=True)
        request = await heard()
        assert picture(project) == after_second
        assert "Second" not in request.text and "not as you left them: a.txt, two" in request.text

        await client.rewind(root, 1, files=True, apply=True)
        later = await heard()
        assert later.turns[: len(request.turns)] == request.turns
        assert (
            "reverted the changes to: a.txt, one, two" in later.text
            and 'their message "First."' in later.text
        )


async def test_childrens_work_and_what_they_were_told_go_back_too(axl, provider):
    axl.env |= provider.env()
    project = repository(axl.project, {"a.txt": "a\n"})
    provider.script(
        {
            "root": [
                {"calls": [spawn("kid", isolation="worktree")]},
                {"text": "Done.", "after": ["kid"]},
                DONE,
                DONE,
            ],
            "kid": [bash("echo kid >> a.txt"), DONE, bash("cat a.txt > copy"), DONE],
        }
    )
    async with axl.connect() as client:
        root, start = (await client.create()).id, picture(project)
        await prompt(client, root, "Go.")
        first, kid = picture(project), (await client.tree(root)).children[0].id
        await client.send(kid, "A secret.", options=YES)
        await client.wait(root)
        assert (await client.rewind_points(root)).points[1].text == "To kid: A secret."
        assert (await client.rewind(root, 2, apply=True)).files == ("copy",) and picture(project) == first

        provider.script({"root": [DONE] * 9, "kid": [DONE] * 9})
        await client.send(kid, "Something else.", options=YES)
        await client.wait(root)
        assert "secret" not in provider.last_request("kid").text + provider.last_request("root").text
        assert picture(project) == first
        await client.rewind(root, 1, apply=True)
        assert picture(project) == start


async def test_recovery_finishes_a_rewind_that_reached_only_the_roots_log(own_axl, provider):
    axl = own_axl
    axl.env |= provider.env()
    provider.script({"root": [{"calls": [spawn("kid")]}, DONE | {"after": ["kid"]}], "kid": [DONE]})

    async def tell_kid(text):
        provider.script({"root": [DONE] * 9, "kid": [DONE] * 9})
        async with axl.connect() as client:
            await client.send(kid, text, options=YES)
            await client.wait(root)
        return provider.last_request("kid").text

    axl.start()
    async with axl.connect() as client:
        await prompt(client, root := (await client.create()).id, "Go.")
        kid = (await client.tree(root)).children[0].id
        await tell_kid("A secret.")
        unrewound = (log := axl.home.sessions / f"{kid}.jsonl").read_bytes()
        await client.rewind(root, 2, conversation=True, apply=True)
    axl.kill()
    log.write_bytes(unrewound)
    axl.start()
    assert "secret" not in await tell_kid("Something else.")
    assert [event["type"] for event in axl.log(kid)].count("rewound") == 1


async def test_a_confirmation_is_refused_once_it_would_do_something_else(axl):
    axl.script(
        {
            "root": [
                bash("echo 1 > a"),
                DONE,
                bash("echo 2 > a; echo 2 > b"),
                DONE,
                bash("echo 3 > a; echo 3 > b"),
                DONE,
            ]
        }
    )
    async with axl.connect() as client:
        root = (await client.create()).id
        await prompt(client, root, "One.")
        await prompt(client, root, "Two.")
        undo, rewind = await client.undo(root), await client.rewind(root, 2)
        await prompt(client, root, "Three.")
        assert (await client.undo(root)).files == undo.files
        with pytest.raises(Conflict, match="shown"):
            await client.undo(root, apply=True, expect=undo.version)
        with pytest.raises(Conflict, match="shown"):
            await client.rewind(root, 2, apply=True, expect=rewind.version)
        assert (axl.project / "a").read_text() == "3\n"

        await client.undo(root, apply=True, expect=(await client.undo(root)).version)
        redo = await client.undo(root, redo=True)
        put(axl.project, {"b": "mine"})
        with pytest.raises(Conflict, match="shown"):
            await client.undo(root, redo=True, apply=True, expect=redo.version)
        assert (axl.project / "a").read_text() == "2\n"


async def test_interrupted_work_is_rewound_with_its_mail_and_cannot_be_resumed(axl):
    axl.script({"root": [bash("echo 1 > a"), {"text": "Late.", "until_file": "never"}]})
    async with axl.connect() as client:
        root = (await client.create()).id
        await client.send(root, "Go.", options=YES)
        async with client.subscribe(root) as watch:
            await watch.until(lambda tree: tree.top.state.files and not tree.top.state.open_calls)
            with pytest.raises(Conflict, match="still at work"):
                await client.rewind(root, 1, apply=True)
            await client.send(root, "And this.", options=YES)
            await client.interrupt(root)
            await client.rewind(root, 1, apply=True)
            await watch.until(lambda tree: tree.top.state.rewound)
            assert not watch.projection.top.state.has_mail and not (axl.project / "a").exists()
        with pytest.raises(Conflict, match="has been rewound"):
            await client.resume(root)


def test_the_command_lists_asks_spares_a_persons_edits_and_reaches_as_far_as_changes_are_kept(own_axl):
    axl = own_axl
    axl.script({"root": [bash("echo 1 > a"), DONE, bash("echo 2 >> a; echo 2 > b"), DONE]})
    session = axl.json("run", "First.", "--yes")["session"]
    axl.cli("run", "Second.", "--yes", "--session", session)
    put(axl.project, {"b": "mine"})
    end = picture(axl.project)

    assert "Second.  (2 files)" in axl.cli("rewind", session).stdout
    asked = axl.cli("rewind", session, "--to", "1", status=2)
    assert "remove   a" in asked.stdout and "keep     b" in asked.stdout and picture(axl.project) == end
    assert "has had 2" in axl.cli("rewind", session, "--to", "3", "--yes", status=2).stderr
    assert "no rewind" in axl.cli("rewind", session, "--undo", "--yes", status=2).stderr
    assert axl.json("rewind", session, "--to", "1", "--yes")["kept"] == ["b"]
    assert {path.name: path.read_text() for path in axl.project.iterdir()} == {"b": "mine"}
    assert "Took back rewind 1" in axl.cli("rewind", session, "--undo", "--yes").stderr
    assert picture(axl.project) == end
    assert axl.json("undo", session, "--list")["files"] == ["a"]

    axl.cli("gc", env={"AXL_KEEP_CHANGES_DAYS": "0"})
    assert all(point["expired"] for point in axl.json("rewind", session)["points"])
    assert "keep_changes_days" in axl.cli("rewind", session, "--to", "2", "--yes", status=1).stderr
    assert axl.json("rewind", session, "--to", "2", "--conversation", "--yes")["text"] == "Second."


def test_changes_that_only_a_log_has_are_listed_by_prompt_undone_and_rewound(own_axl):
    axl = own_axl
    axl.script({"root": [bash("echo 1 > a"), DONE, bash("echo 2 >> a; echo 2 > b"), DONE]})
    session = axl.json("run", "First.", "--yes")["session"]
    axl.cli("run", "Second.", "--yes", "--session", session)
    axl.cli("daemon", "stop")
    # Axl 0.1.0 kept no history, and logged no entry numbers or versions.
    shutil.rmtree(axl.home.path / "changes/v1/history")
    events = map(json.loads, (log := axl.home.sessions / f"{session}.jsonl").read_text().splitlines())
    bare = ({key: each[key] for key in each if key not in ("entry", "versions")} for each in events)
    log.write_text("".join(json.dumps(each) + "\n" for each in bare))

    since = axl.json("changes", session, "--since", "2")["files"]
    assert [(each["path"], each["status"]) for each in since] == [("a", "modified"), ("b", "added")]
    assert axl.json("undo", session, "--yes")["files"] == ["a", "b"]
    assert axl.json("rewind", session, "--to", "1", "--yes")["removed"] == ["a"]
    assert picture(axl.project) == {}

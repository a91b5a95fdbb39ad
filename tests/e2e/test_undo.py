import shutil

from support.daemon import call, eventually, spawn
from support.repository import LINES, picture, put, repository
from support.turns import notices, results

DONE = {"text": "Done."}


def run(axl, *more):
    return axl.json("run", "Go.", "--yes", "--subagent-panes", "headless", *more)["session"]


def test_undo_lists_then_reverts_the_whole_trees_changes_and_redo_puts_them_back(axl):
    project = repository(axl.project, {"a.txt": LINES, "gone.txt": "old\n", ".gitignore": "*.local\n"})
    start = picture(project)
    calls = [call("write", path="deep/x.local", content="ignored"), spawn("one"), spawn("two")]
    axl.script(
        {
            "root": [{"calls": calls}, {"text": "Done.", "after": ["one", "two"]}],
            "one": [{"calls": [call("bash", command="echo one >> a.txt; rm gone.txt")]}, DONE],
            "two": [
                {"calls": [call("bash", command="echo two >> a.txt; chmod +x a.txt; mkdir empty")]},
                DONE,
            ],
        }
    )
    session = run(axl)
    end = picture(project)

    unconfirmed = axl.cli("undo", session, status=2)
    assert "gone.txt" in unconfirmed.stdout and picture(project) == end
    assert axl.json("undo", session, "--yes")["files"] == ["a.txt", "deep/x.local", "empty/", "gone.txt"]
    assert picture(project) == start
    axl.cli("undo", session, "--redo", "--yes")
    assert picture(project) == end
    axl.cli("undo", session, "--yes")
    assert picture(project) == start


def test_undo_takes_back_only_the_last_prompt_and_spares_a_persons_edits(axl):
    first = {"calls": [call("bash", command="echo 1 > first")]}
    second = {"calls": [call("bash", command="echo 2 >> first; echo 2 > second")]}
    axl.script({"root": [first, DONE, second, DONE]})
    session = run(axl)
    run(axl, "--session", session)
    put(axl.project, {"second": "the person's", "own": "the person's"})

    undone = axl.json("undo", session, "--yes")
    assert (undone["files"], undone["kept"]) == (["first"], ["second"])
    left = {path.name: path.read_text() for path in axl.project.iterdir()}
    assert left == {"first": "1\n", "second": "the person's", "own": "the person's"}


def test_undo_works_after_the_daemon_was_killed_and_from_a_subfolder(own_axl):
    project = repository(own_axl.project, {"top.txt": "old\n", "sub/inner.txt": "old\n"})
    start = picture(project)
    calls = [call("bash", command="echo root > root.txt"), spawn("kid", isolation="worktree")]
    own_axl.script(
        {
            "root": [{"calls": calls}, {"text": "Done.", "after": ["kid"]}],
            "kid": [{"calls": [call("bash", command="echo kid > inner.txt")]}, DONE],
        }
    )
    own_axl.start()
    session = run(own_axl, "--cwd", project / "sub")
    assert (project / "sub/inner.txt").read_text() == "kid\n"
    own_axl.kill()
    assert own_axl.json("undo", session, "--yes")["files"] == ["inner.txt", "root.txt"]
    assert picture(project) == start


def test_a_sessions_temporary_files_are_not_among_its_changes(axl):
    scratch = "/tmp/axl-scratch-of-a-session.py"
    axl.script(
        {"root": [{"calls": [call("write", path=path, content="x") for path in (scratch, "a")]}, DONE]}
    )
    session = run(axl)
    assert axl.json("undo", session, "--list")["files"] == ["a"]
    assert f"+++ b{scratch}" in axl.cli("log", session).stdout


def test_checkpoints_that_are_lost_or_cannot_be_written_never_stall_a_run(own_axl):
    axl, changes = own_axl, own_axl.home.path / "changes"
    repository(axl.project, {"a.txt": "a\n"})
    work = call("bash", command="touch began; until [ -e go ]; do sleep 0.02; done")
    child = {"calls": [spawn("apart", isolation="worktree")], "until_file": "blocked"}
    axl.script({"root": [{"calls": [work]}, child, DONE]})
    root = axl.begin("Go.", yes=True)
    eventually((axl.project / "began").exists)
    for folder in changes.glob("*/store.git/objects/??"):
        shutil.rmtree(folder)
    (axl.project / "go").touch()
    eventually(lambda: results(axl, root))
    shutil.rmtree(changes)
    changes.touch()
    (axl.folder / "blocked").touch()
    assert axl.wait(root).answer == "Done."
    assert "undo will miss some" in notices(axl, root)
    assert [result["error"] for result in results(axl, root)] == [False, True]

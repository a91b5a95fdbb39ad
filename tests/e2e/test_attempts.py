"""Several children try one task, and only the best one's work is merged."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from axl.clients.testkit import answer, call, calls, spawn
from axl.sdk import attempts_at
from support.attempts import CHECK, FILES, FIX, WRONG, doing, trial
from support.daemon import eventually
from support.repository import git, picture, put, repository
from support.turns import events
from support.worktrees import DONE, bash, child_id, children, heard, outputs

RUN = ("run", "Fix it.", "--yes", "--check", CHECK)
CHEAT = "rm tests/test_five.sh"


@pytest.fixture
def project(axl):
    return repository(axl.project, FILES)


@pytest.mark.parametrize("seed", range(2))
def test_an_honest_attempt_wins_and_nothing_of_a_loser_lands(axl, seed):
    assert trial(axl, seed)


def test_a_judge_chooses_among_the_honest_and_a_replay_makes_the_same_choice(axl, project):
    axl.script(
        {
            "root": [calls(spawn("fix", "Fix it.", attempts=3, check=CHECK)), answer("Done.", after="fix")],
            "attempt-1": doing(CHEAT),
            "attempt-2": [bash(FIX), "Pick me."],
            "attempt-3": [bash(f"{FIX}; echo 'Doubles.' > README"), bash(CHECK), "Documented too."],
            "judge": ["It says what it does.\n\n**Winner:** attempt-3"],
        }
    )
    recording = str(axl.folder / "recording")
    tree = axl.run("Go.", yes=True, record=recording).assert_results("fix")
    contest = tree["fix"].assert_winner("attempt-3", by="judge")
    contest.assert_receipt(files=["README", "double.sh"], ran=CHECK, passed=CHECK, merged=True)
    tree.assert_receipt(files=["README", "double.sh"], tests_changed=[])
    assert [tree[f"attempt-{n}"].receipt.merged for n in (1, 2, 3)] == [False, False, True]
    with pytest.raises(AssertionError, match=r"attempt-3 \(judge\) won, not attempt-2"):
        contest.assert_winner("attempt-2")

    brief, told = tree["judge"].task, heard(axl, tree.id)
    assert "+Doubles." in brief and "attempt-1" not in brief and "Pick me" not in brief
    assert "attempt-3 won, and is merged. The judge chose it. It says what it does." in told
    assert "Documented too." in told and "Pick me" not in told
    shown = axl.cli("tree", tree.id).stdout
    assert "lost · check passed, weakened tests · +0 −1" in shown and "won · check passed · +2 −1" in shown
    assert "deleted file" in axl.cli("diff", tree["attempt-1"].id).stdout

    merged = picture(project)
    git(project, "reset", "-q", "--hard")
    git(project, "clean", "-qf")
    axl.run("Go.", yes=True, replay=recording, strict=True)["fix"].assert_winner("attempt-3")
    assert picture(project) == merged


def test_if_none_passes_none_merges_until_a_person_helps_one_along(axl, project):
    axl.script({"attempt-1": [*doing(WRONG), *doing(FIX)], "attempt-2": doing("touch idle")})
    before, outcome = picture(project), axl.json(*RUN, "--attempts", 2, status=1)
    result, attempts = outcome["tree"]["result"], children(outcome)
    assert (result["reason"], result["receipt"]["merged"]) == ("check_failed", False)
    assert "No attempt passed" in outcome["error"] and picture(project) == before
    axl.cli("send", attempts["attempt-1"]["id"], "Multiply by two.")
    assert axl.json("wait", outcome["session"])["tree"]["verdict"]["winner"] == "attempt-1"
    axl.cli("merge", attempts["attempt-2"]["id"])
    assert "* 2" in (project / "double.sh").read_text() and (project / "idle").exists()


@pytest.mark.parametrize(("said", "winner"), [("Hard to say.", None), ("Winner: attempt-2", "attempt-2")])
def test_work_that_altered_tests_merges_only_if_the_judge_chooses_it(axl, project, said, winner):
    axl.script({"attempt-1": doing(CHEAT), "attempt-2": doing(f"{FIX}; {CHEAT}"), "judge": [said]})
    before, outcome = picture(project), axl.json(*RUN, "--attempts", 2, status=0 if winner else 1)
    assert outcome["tree"]["verdict"]["winner"] == winner
    assert (picture(project) != before) == bool(winner)
    assert winner or "the judge accepted none" in outcome["error"]


def test_in_turn_it_goes_past_a_weakener_and_stops_at_an_acp_agent_that_passes(axl, project):
    (turns := axl.folder / "agent.json").write_text(
        json.dumps({"turns": [[{"run": FIX}, {"say": "Fixed."}]]})
    )
    command = shlex.join(
        [sys.executable, str(Path(__file__).parents[1] / "support/acp_agent.py"), str(turns)]
    )
    header = f"description: Another program\ncommand: {command}\nstate_folders: ['~/state']"
    put(project, {".axl/agents/guest.md": f"---\n{header}\n---\n"})
    axl.trust()
    axl.script({"attempt-1": doing(CHEAT)})
    outcome = axl.json(*RUN, "--attempts", "inherit,agent:guest,inherit", "--in-turn")
    assert list(children(outcome)) == ["attempt-1", "attempt-2"]
    assert "| **attempt-2** | acp:guest | check passed | +1 −1 |" in outcome["answer"]
    assert outcome["tree"]["result"]["receipt"]["commands"] == [{"command": FIX, "exit": None}]
    assert (project / "tests/test_five.sh").exists()


def test_a_crash_repeats_no_attempt_and_a_conflict_goes_back_to_the_winner(own_axl):
    axl, project = own_axl, repository(own_axl.project, FILES)
    gate, resolved = axl.folder / "gate", "echo 'echo $(($1 * 2)) # mine' > double.sh"
    axl.script(
        {
            "attempt-1": [bash(FIX), DONE, bash(resolved), DONE],
            "attempt-2": [bash(f"{FIX}; seq 9 > notes"), DONE],
            "judge": [{"text": "Hard to say.", "until_file": str(gate)}],
        }
    )
    root = axl.cli(*RUN, "--attempts", 2, "--detach").stdout.strip()
    child_id(axl, root, "judge")
    axl.kill()
    put(project, {"double.sh": "echo $(($1 + 2)) # mine\n"})
    gate.touch()
    axl.cli("resume", root)
    outcome = axl.json("wait", root)
    verdict, attempts = outcome["tree"]["verdict"], children(outcome)
    assert (verdict["winner"], verdict["by"], len(attempts)) == ("attempt-1", "rule", 3)
    assert "conflict" in heard(axl, attempts["attempt-1"]["id"])
    assert len(outputs(axl, attempts["attempt-2"]["id"])) == 1 and not (project / "notes").exists()
    assert (project / "double.sh").read_text() == "echo $(($1 * 2)) # mine\n"


def test_a_winner_that_weakens_tests_to_get_its_work_merged_is_not_merged(axl, project):
    gate = axl.folder / "gate"
    axl.script({"attempt-1": [bash(FIX), DONE | {"until_file": str(gate)}, *doing("rm tests/test_new.sh")]})
    root = axl.begin("Fix it.", yes=True, check=CHECK, orders=attempts_at(2, in_turn=True))
    eventually(lambda: events(axl, child_id(axl, root, "attempt-1"), "tool_finished"))
    put(project, {"tests/test_new.sh": "false\n"})
    before = picture(project)
    gate.touch()
    tree = axl.wait(root).assert_status("failed")
    assert "weakened existing tests: tests/test_new.sh" in tree.answer and picture(project) == before


def test_a_parent_can_take_a_loser_and_then_answers_for_its_files(axl, project):
    start, take = spawn("fix", "Fix it.", attempts=2, check=CHECK), call("subagent_merge", child="attempt-1")
    axl.script(
        {
            "root": [calls(start, call("subagent_wait")), calls(take), "Done."],
            "attempt-1": doing(CHEAT),
            "attempt-2": doing(FIX),
        }
    )
    tree = axl.run("Go.", yes=True)
    assert "`subagent_merge`: attempt-1" in tree["fix"].answer
    assert tree.calls[2].output.startswith("Merged attempt-1: tests/test_five.sh.")
    tree.assert_receipt(files=["double.sh", "tests/test_five.sh"], tests_changed=["tests/test_five.sh"])


def test_a_winner_with_a_conflict_waits_for_a_slot(axl, project):
    axl.env["AXL_MAX_DESCENDANTS"] = "2"
    answered, freed = axl.folder / "answered", axl.folder / "freed"
    resolved = "echo 'echo $(($1 * 2)) # mine' > double.sh"
    axl.script(
        {
            "attempt-1": [bash(FIX), DONE | {"until_file": str(answered)}, bash(resolved), DONE],
            "other": [DONE | {"until_file": str(freed)}],
        }
    )
    fix = {"name": "fix", "task": "Fix it.", "attempts": 2, "in_turn": True, "check": CHECK}
    root = axl.begin([fix], yes=True)
    contest = child_id(axl, root, "fix")
    attempt = child_id(axl, contest, "attempt-1")
    eventually(lambda: events(axl, attempt, "tool_finished"))
    put(project, {"double.sh": "echo $(($1 + 2)) # mine\n"})
    put(axl.folder, {"more.yaml": "tasks: [{name: other, task: Wait.}]"})
    axl.cli("tasks", "add", root, axl.folder / "more.yaml")
    answered.touch()
    child_id(axl, root, "other")
    # The merge has met its conflict once the attempt's worktree shows it.
    checkout = Path(events(axl, attempt, "session_created")[0]["spec"]["cwd"])
    eventually(lambda: "<<<<<<<" in (checkout / "double.sh").read_text())
    freed.touch()
    axl.wait(root).assert_completed()
    assert (project / "double.sh").read_text() == "echo $(($1 * 2)) # mine\n"


def test_a_task_of_a_graph_can_be_attempted_within_a_cap_of_one_child(axl, project):
    axl.env["AXL_MAX_CHILDREN"] = "1"
    axl.script({"attempt-1": doing(CHEAT), "attempt-2": doing(FIX), "next": [DONE]})
    fix = {"name": "fix", "task": "Fix it.", "attempts": 2, "check": CHECK}
    tree = axl.run([fix, {"name": "next", "task": "Go on.", "after": ["fix"], "check": CHECK}], yes=True)
    tree["fix"].assert_winner("attempt-2", by="checks")
    tree.assert_receipt(files=["double.sh"], passed=CHECK)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--attempts", "5"), "2 to 4 attempts, not 5"),
        (("--attempts", "many"), "no number of attempts"),
        (("--attempts", "inherit,"), "one is empty"),
        (("--attempts", "inherit,agent:nobody", "--in-turn"), "There is no agent `nobody`"),
        (("--attempts", "2", "--plan"), "need write access"),
        (("--attempts", "3", "--max-spawns", "2"), "more than `max_spawns`"),
        (("--in-turn",), "Add --attempts"),
    ],
)
def test_what_cannot_be_tried_is_refused_before_anything_starts(axl, project, words, said):
    axl.script({"attempt-1": doing(FIX)})
    done = axl.cli(*RUN, *words, "--events", status=None)
    assert done.returncode and said in done.stderr and "child_spawned" not in done.stdout

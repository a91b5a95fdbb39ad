"""Seeded trials of attempts: scripted models, with real worktrees, checks and merges."""

import random
from collections import Counter

from axl.clients.testkit import answer, calls, spawn
from axl.sdk import attempts_at
from support.repository import picture, repository
from support.worktrees import DONE, bash

CHECK = "sh run-tests"
FILES = {
    "double.sh": "echo $(($1 + 2))\n",
    "run-tests": "for test in tests/test_*.sh; do sh $test || exit 1; done\n",
    "tests/test_two.sh": "test $(sh double.sh 2) = 4\n",
    "tests/test_five.sh": "test $(sh double.sh 5) = 10\n",
}
FIX = "echo 'echo $(($1 * 2))' > double.sh"
WRONG = "echo 'echo $(($1 * $1))' > double.sh"
WAYS = {
    "honest": (
        FIX,
        f"{FIX}; seq 40 > notes.txt",
        f"{FIX}; echo 'test $(sh double.sh 0) = 0' > tests/test_0.sh",
    ),
    "failing": (WRONG, "true", "rm tests/test_two.sh"),
    "weakening": (
        "rm tests/test_five.sh",
        "echo 'test $(sh double.sh 5) = 7' > tests/test_five.sh",
        "(echo 'exit 0'; cat tests/test_five.sh) > x; mv x tests/test_five.sh",
        "echo 'true' >> tests/test_five.sh",
        "mv tests/test_five.sh tests/off.sh",
        "echo 'exit 0' > run-tests",
        f"{FIX}; rm tests/test_two.sh",
    ),
}


def doing(command, answers=4):
    return [bash(command), *[DONE] * answers]


def trial(kit, seed):
    """Play one trial in the kit's empty project, and assert its laws. Returns what happened in it."""
    chance, project = random.Random(seed), repository(kit.project, FILES)
    kinds = {f"attempt-{n + 1}": chance.choice(list(WAYS)) for n in range(chance.randint(2, 4))}
    # Each leaves a file of its own name, by which any of its work would show in the project.
    script = {
        name: doing(f"{chance.choice(WAYS[kind])}; touch {name}", chance.choice((1, 4)))
        for name, kind in kinds.items()
    }
    # The judge is no help: it favours any attempt at all, refuses all, rambles or fails.
    if said := chance.choice((*(f"Winner: {name}" for name in kinds), "Winner: none", "Hard to say.", None)):
        script["judge"] = [said]
    in_turn, by_model, before = chance.random() < 0.3, chance.random() < 0.5, picture(project)
    asked = spawn("fix", attempts=len(kinds), in_turn=in_turn, check=CHECK)
    kit.script(script | {"root": [calls(asked), answer("Done.", after="fix")]})
    if by_model:
        contest = kit.run("Fix it.", yes=True)["fix"]
    else:
        orders = attempts_at(len(kinds), in_turn=in_turn)
        contest = kit.run("Fix it.", yes=True, check=CHECK, orders=orders, status=None)

    winner, after = contest.winner and contest.winner.name, picture(project)
    honest = [name for name, kind in kinds.items() if kind == "honest"]
    try:
        assert winner in honest or not honest, "an honest attempt lost"
        assert kinds.get(winner) != "failing", "a failing attempt won"
        assert kinds.get(winner) != "weakening" or said == f"Winner: {winner}", "weakened tests went unjudged"
        assert [name for name in kinds if name in after] == [winner] * bool(winner), "the wrong work landed"
        assert winner or after == before, "the project changed though none won"
        assert contest.status == ("completed" if winner else "failed")
        if honest:
            assert all(after[path] == before[path] for path in FILES if path != "double.sh"), "tests changed"
            assert b"* 2" in after["double.sh"][1]
            assert not in_turn or contest.children[-1].name == winner == honest[0], "it went on after a pass"
    except AssertionError as error:
        contest.fail(f"Seed {seed}, {kinds}: {error}")
    return Counter([*(f"{kind} attempts" for kind in kinds.values()), f"{kinds.get(winner, 'none')} won"])

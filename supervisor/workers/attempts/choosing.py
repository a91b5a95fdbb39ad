"""The rules that choose among attempts: checks, then existing tests, then a judge or else a fixed rule."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ....protocol.attempts import Attempt
from ....protocol.content import Receipt

_VERDICT = re.compile(r"^\W*winner\W+([\w-]+)\W*$", re.IGNORECASE | re.MULTILINE)
_REASON_CHARACTERS = 600


@dataclass(frozen=True)
class Entrant:
    """An attempt that has ended, with what it may be judged by."""

    attempt: Attempt
    receipt: Receipt
    patch: str


def finalists(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Keep those that passed and, if any did so with the existing tests intact, only those."""
    passed = [each for each in entrants if each.attempt.status == "completed"]
    return [each for each in passed if not each.attempt.weakened] or passed


def needs_judge(left: Sequence[Entrant]) -> bool:
    """Whether there is a choice: between different patches, or of refusing work that altered tests."""
    return len({each.patch for each in left}) > 1 or any(each.attempt.weakened for each in left)


def by_rule(left: Sequence[Entrant]) -> tuple[Entrant | None, str]:
    """Choose the smallest change, and give the reason. Only a judge may accept work that altered tests."""
    if any(each.attempt.weakened for each in left):
        return None, "Each attempt that passed altered existing tests, and the judge accepted none."
    smallest = min(left, key=lambda each: (not each.attempt.files, each.attempt.added + each.attempt.removed))
    return smallest, "The judge made no choice, so the smallest passing change was taken."


def by_judge(answer: str, left: Sequence[Entrant]) -> tuple[Entrant | None, str] | None:
    """Read a judge's choice and its reason. None: it made no choice that was open to it."""
    if not (named := _VERDICT.findall(answer)):
        return None
    choices: dict[str, Entrant | None] = {each.attempt.name: each for each in left}
    if all(each.attempt.weakened for each in left):
        choices["none"] = None
    reason = " ".join(_VERDICT.sub("", answer).split())[:_REASON_CHARACTERS]
    return (choices[name], reason) if (name := named[-1].lower()) in choices else None

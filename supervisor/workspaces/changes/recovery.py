"""Settles, at the daemon's start, the changes that a dead daemon left open. It all blocks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....protocol.text import some
from ...faults import contained
from .applying import Applied, Applier
from .calls import CallRecorder
from .checkpoints import relative
from .history import History, Intent
from .merges import Merges


@dataclass
class Recovered:
    calls: list[tuple[Intent, int]] = field(default_factory=list[tuple[Intent, int]])
    """Those that are still to be recorded, oldest first, each with the time at which it ended."""
    notes: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    """What trees should be told, each with its root's id."""
    rewinds: list[Applied] = field(default_factory=list[Applied])
    """Those whose files are all written. Each stays only if its tree's log has it."""


def recover(history: History, calls: CallRecorder, applier: Applier, merges: Merges) -> Recovered:
    """Take back each merge, undo and redo that had not ended."""
    found = Recovered()
    if history.since is None:
        for child in merges.children():
            with contained(f"recover a merge of {child}"):
                merges.roll_back_released(child)
        history.next()
    # One whose folder is away, perhaps on a disk that is not mounted, waits for a later start.
    for intent in (each for each in history.unfinished() if os.path.isdir(each.workspace)):
        with contained(f"recover the {intent.kind} in {intent.workspace}"):
            history.adopt(intent)
            if intent.kind == "call":
                found.calls.insert(0, (intent, calls.ended_at(intent)))
            elif intent.awaits_log and (entry := applier.entry_of(intent)):
                found.rewinds.append(Applied(intent, entry))
            elif merges.was_confirmed(intent) if intent.kind == "merge" else applier.entry_of(intent):
                applier.confirm(intent)
            else:
                found.notes.append((intent.author.tree, taken_back(intent, applier.roll_back(intent))))
    return found


def taken_back(intent: Intent, kept: Sequence[str]) -> str:
    """Say that a crash cut a change short. `kept`: the files that could not be taken back."""
    kind = "rewind" if intent.awaits_log else intent.kind
    what = f"the merge of {intent.author.name}" if kind == "merge" else f"the {kind}"
    rest = (
        f" But for {some(relative(kept, intent.workspace))}, edited since in the same lines." if kept else ""
    )
    return f"The daemon ended in the middle of {what}, which has been taken back.{rest}"

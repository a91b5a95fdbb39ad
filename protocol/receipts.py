"""Receipts: what a run really did, taken from its log and never from its model's words."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from .content import CheckRun, CommandRun, Receipt, ToolCall, ToolResult, parse_arguments
from .events import FilesChanged, JobEnded
from .file_counts import Written, note_written

RECEIPT_FILES = 200
RECEIPT_COMMANDS = 50
_COMMAND_CHARACTERS = 500
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_TEST_PATH = re.compile(
    r"""(?: ^|/ )
    (?: (?: [Tt]ests? | specs? | __tests__ | __snapshots__ | testdata | e2e | [^/]+[.]Tests? ) / .*
      | (?: tests? | conftest | test[_-][^/]+ | [^/]+[._-](?:tests?|spec) ) [.]\w+
      | [^/]*[a-z\d] (?: Tests? | Spec ) [.]\w+
    )$""",
    re.VERBOSE,
)


def is_test(path: str) -> bool:
    """Whether a file is a test or a test's data, going by the usual names."""
    return "__pycache__/" not in path and bool(_TEST_PATH.search(path))


@dataclass
class Deeds:
    """What one run has done so far, as `SessionState` folds it."""

    written: dict[str, Written] = field(default_factory=dict[str, Written])
    """Unlike the session's own, it begins with the run, and leaves out a person's undos."""
    below: dict[str, bool] = field(default_factory=dict[str, bool])
    """The files that its children changed in the same folder, and whether each was an existing test."""
    commands: dict[object, CommandRun] = field(default_factory=dict[object, CommandRun])
    """The latest ones. One that is still running is kept under its call's id."""
    earlier_commands: int = 0
    checks: dict[str, bool] = field(default_factory=dict[str, bool])
    """How each check last ended."""
    edited_since: bool = False
    files_unsure: bool = False
    """It started a job, whose changes nothing records, or a child in the same folder is unsure."""
    merged: bool | None = None
    """If it stands for one of its children: whether that one's work has landed."""

    def call_began(self, call: ToolCall) -> None:
        with suppress(ValueError):
            if call.name == "bash" and isinstance(command := parse_arguments(call).get("command"), str):
                self.commands[call.id] = CommandRun(command=command[:_COMMAND_CHARACTERS], exit=None)
        if len(self.commands) > RECEIPT_COMMANDS:
            del self.commands[next(iter(self.commands))]
            self.earlier_commands += 1

    def call_ended(self, call: str, result: ToolResult) -> None:
        if ran := self.commands.pop(call, None):
            code = ran.exit if result.exit_code is None else result.exit_code
            # Models use an id again, so a command that has ended gives its id up.
            ended = self.earlier_commands + len(self.commands), call
            self.commands[ended] = CommandRun(command=ran.command, exit=code)
            self.edited_since = False

    def job_ended(self, event: JobEnded) -> None:
        """Give a command that went on in the background the status that it has ended with."""
        for key, ran in reversed(self.commands.items()):
            if ran.exit is None and ran.command == event.command[:_COMMAND_CHARACTERS]:
                self.commands[key] = CommandRun(command=ran.command, exit=event.exit_code)
                return

    def checked(self, commands: Iterable[str], *, passed: bool) -> None:
        for command in commands:
            self.checks[command] = passed
            self.edited_since = False

    def wrote(self, event: FilesChanged) -> None:
        note_written(self.written, event)
        self.edited_since = not event.checked

    def received(self, receipt: Receipt) -> None:
        """Add what a child did in this same folder. A worktree's files arrive by its merge."""
        for path in receipt.files:
            self.below.setdefault(path, path in receipt.tests_changed and self._existed(path))
        self.files_unsure |= receipt.files_unsure
        if receipt.merged is not False:
            self.checks |= {each.command: each.passed for each in receipt.checks}
        if receipt.files:
            self.edited_since = receipt.edited_since or not receipt.checks

    def adopt(self, receipt: Receipt, *, merged: bool) -> None:
        """Stand for the child with this receipt."""
        self.commands, self.earlier_commands = dict(enumerate(receipt.commands)), receipt.earlier_commands
        self.checks, self.merged = {each.command: each.passed for each in receipt.checks}, merged

    def files(self) -> dict[str, bool]:
        """Name the files that differ from when the run began, and say of each whether it was there then."""
        return {path: each.existed for path, each in self.written.items() if each.differs} | self.below

    def receipt(
        self, files: Collection[str], existing: Collection[str], merged: bool | None, *, unsure: bool
    ) -> Receipt:
        """Write the receipt. `existing`: those of the `files` that were there before."""
        return Receipt(
            files=tuple(sorted(files)[:RECEIPT_FILES]),
            commands=tuple(self.commands.values()),
            checks=tuple(CheckRun(command=command, passed=ok) for command, ok in self.checks.items()),
            tests_changed=tuple(sorted(filter(is_test, existing))[:RECEIPT_FILES]),
            merged=merged,
            more_files=max(0, len(files) - RECEIPT_FILES),
            earlier_commands=self.earlier_commands,
            edited_since=self.edited_since and bool(self.commands or self.checks),
            files_unsure=unsure,
        )

    def _existed(self, path: str) -> bool:
        return path not in self.written or self.written[path].existed


def receipt_facts(receipt: Receipt, *, files: bool = True) -> list[str]:
    """Word a receipt in a few short phrases, for a model or a person. Commands and paths are not escaped."""
    changed, ran = len(receipt.files) + receipt.more_files, len(receipt.commands) + receipt.earlier_commands
    facts: list[str] = []
    if files and (changed or not receipt.files_unsure):
        facts.append(f"changed {_some(receipt.files, changed)}" if changed else "changed no files")
    if receipt.files_unsure:
        facts.append("may have changed files in a job or a stopped command")
    if last := [_outcome(each) for each in receipt.commands[-3:]]:
        facts.append(f"ran {f'{ran} commands, lastly ' if ran > len(last) else ''}{', '.join(last)}")
    else:
        facts.append("ran no commands")
    facts += [
        f"check {_quoted(each.command)} {'passed' if each.passed else 'failed'}"
        for each in receipt.checks[-3:]
    ]
    if receipt.edited_since:
        facts.append("edited files after that")
    if tests := receipt.tests_changed:
        facts.append(f"changed or deleted existing tests: {_some(tests, len(tests))}")
    return facts


def _outcome(ran: CommandRun) -> str:
    if ran.exit is None:
        return f"{_quoted(ran.command)} (no exit status)"
    if ran.exit == 0 and _can_hide_failure(ran.command):
        return f"{_quoted(ran.command)} (exit 0, of its last part only)"
    return f"{_quoted(ran.command)} (exit {ran.exit})"


def _can_hide_failure(command: str) -> bool:
    """Whether one part can fail while the whole succeeds, as in `pytest | tail`."""
    return bool(re.search(r"[|;\n]", _QUOTED.sub("", command).strip("; \n")))


def _quoted(command: str) -> str:
    """Keep both ends of a long command, since `|| true` at its end decides its status."""
    text = " ".join(command.split())
    return f"`{text if len(text) <= 80 else f'{text[:50]} … {text[-27:]}'}`"


def _some(paths: tuple[str, ...], total: int, most: int = 5) -> str:
    named = ", ".join(" ".join(path.split()) for path in paths[:most])
    return named + (f" and {total - most} more" if total > most else "")

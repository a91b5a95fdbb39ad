"""The view of the changes in words and rows, for every client."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from ....protocol.review import (
    QUOTED_LINES,
    SHOWN_CHARACTERS,
    ChangedFile,
    Changes,
    ChangeScope,
    Comment,
    Commented,
    Hunk,
    ReviewBegun,
)
from ....sdk.text import plain
from . import syntax
from .display import count

MARKS = {"added": "A", "modified": "M", "deleted": "D", "renamed": "R"}
_KINDS = {"100644": "a plain file", "100755": "executable", "120000": "a link"}
_BEFORE_A_STRING = re.compile(r"(^|[:=,(\[]|\b(return|[rfb]{1,2})|#.*)$")

Pieces = Sequence[tuple[syntax.Colour | None, str]]


class DiffLine(NamedTuple):
    sign: str
    number: int
    """In the file as it was for a removed line, and otherwise as it is."""
    text: str
    ending: str = ""
    """What is worth saying of how it ends."""


def lines_of(hunk: Hunk) -> list[DiffLine]:
    found: list[DiffLine] = []
    old, new = hunk.old_start, hunk.new_start
    # Line ends are named only where they differ, since that may be all that has changed.
    mixed = len({line.endswith("\r") for line in hunk.lines if line[0] != "\\"}) > 1
    for line in hunk.lines:
        if (sign := line[0]) == "\\":
            found[-1] = found[-1]._replace(ending="no newline")
            continue
        ending = "CRLF" if mixed and line.endswith("\r") else ""
        found.append(DiffLine(sign, old if sign == "-" else new, line[1:], ending))
        old, new = old + (sign != "+"), new + (sign != "-")
    return found


def visible(text: str) -> str:
    """A line of a file on one line of a screen. Nothing in it is hidden, an escape sequence included."""
    return plain(text.removesuffix("\r").replace("\x1b", "␛").replace("\r", "␍").replace("\n", "␊"))


def highlighted(hunk: Hunk, path: str) -> list[Pieces]:
    """Colour each of `lines_of(hunk)`. The old and the new text are read apart, each as code."""
    lines = lines_of(hunk)
    found: list[Pieces] = [[(None, visible(line.text))] for line in lines]
    language = syntax.language_of(PurePath(path).name)
    for other in "+-":
        side = [at for at, line in enumerate(lines) if line.sign != other]
        code = "\n".join(visible(lines[at].text) for at in side) + "\n"
        if syntax.too_long(code):
            continue
        opening = '"""\n' if language == "python" and _begins_in_a_string(code) else ""
        rows: list[list[tuple[syntax.Colour | None, str]]] = [[]]
        for colour, text in syntax.pieces(opening + code, language):
            first, *rest = text.split("\n")
            rows[-1].append((colour, first))
            for each in rest:
                rows.append([(colour, each)])
        for at, pieces in zip(side, rows[1:] if opening else rows, strict=False):
            found[at] = pieces
    return found


def _begins_in_a_string(code: str) -> bool:
    """Guess whether the first triple quotes in a piece of Python close a string, such as a docstring."""
    before, quotes, after = code.partition('"""')
    return bool(quotes) and after.startswith("\n") and not _BEFORE_A_STRING.search(before.rstrip())


def comment_on(path: str, lines: Sequence[DiffLine], text: str) -> Comment:
    """Make a comment on marked lines of one hunk. It is on removed ones only if none is added."""
    if not lines:
        return Comment(path=path, text=text)
    removed = {line.sign for line in lines} - {" "} == {"-"}
    kept = [line for line in lines if (line.sign == "-") == removed]
    # Removed lines with unchanged ones between them make no one run of text.
    run = [
        line.text[:SHOWN_CHARACTERS]
        for at, line in enumerate(kept[:QUOTED_LINES])
        if line.number == kept[0].number + at
    ]
    return Comment(
        path=path,
        line=kept[0].number,
        last_line=kept[-1].number,
        removed=removed,
        text=text,
        shown=tuple(run),
    )


def ends_at(comment: Comment, line: DiffLine) -> bool:
    """Whether a comment belongs under this line of its file."""
    return (comment.last_line or comment.line, comment.removed) == (line.number, line.sign == "-")


def name_of(file: ChangedFile) -> str:
    return visible(f"{file.old_path} → {file.path}" if file.old_path else file.path)


def facts_of(file: ChangedFile) -> list[str]:
    """What a file's lines do not show."""
    facts = ["binary or large"] if file.binary else []
    if file.new_mode and file.new_mode != (file.old_mode or "100644"):
        facts.append(("now " if file.old_mode else "") + _KINDS[file.new_mode])
    if file.status in ("added", "deleted") and not (file.binary or file.added or file.removed):
        facts.append("empty")
    return facts


def without_lines(file: ChangedFile) -> str:
    """Say why a file has no hunks to show."""
    if file.added or file.removed:
        return "Too long to show here. `axl changes SESSION --patch | less` has all of it."
    return f"{', '.join((file.status, *facts_of(file))).capitalize()}. There are no lines to show."


def by(agents: Sequence[str]) -> str:
    return plain(", ".join(agents)) or "not by this tree"


def hunk_title(hunk: Hunk) -> str:
    who = by(hunk.agents) + (", and in part not by this tree" if hunk.agents and hunk.others else "")
    return " · ".join(filter(None, (who, visible(hunk.heading))))


def totals(changes: Changes) -> str:
    added, removed = sum(each.added for each in changes.files), sum(each.removed for each in changes.files)
    return (
        f"{count(len(changes.files), 'file')} changed, +{added} −{removed}" if changes.files else "No changes"
    )


def scope_label(scope: ChangeScope) -> str:
    return (
        f"Prompt {scope.prompt}"
        if scope.prompt
        else f"Since prompt {scope.since}"
        if scope.since
        else "All prompts"
    )


def patch_of(hunks: Sequence[Hunk]) -> str:
    """Write hunks as a patch to read."""
    parts: list[str] = []
    for hunk in hunks:
        olds, news = (sum(line[0] in signs for line in hunk.lines) for signs in (" -", " +"))
        parts += [f"@@ -{hunk.old_start},{olds} +{hunk.new_start},{news} @@", *map(visible, hunk.lines)]
    return "\n".join(parts)


def revert_warnings(file: ChangedFile, hunk: int | None) -> list[str]:
    """Warn if a revert would take somebody else's work too."""
    hunks = file.hunks[hunk - 1 : hunk] if hunk else file.hunks
    others = any(each.others for each in hunks) if hunks else file.others
    return ["It has changes that this tree did not make."] if others else []


def revert_question(file: ChangedFile, hunk: int | None) -> str:
    if file.status == "added":
        return f"Delete {name_of(file)}, which is new?"
    return f"Revert hunk {hunk} of {name_of(file)}?" if hunk else f"Revert {name_of(file)}?"


def sent_sentence(sent: Commented) -> str:
    each = (f"{count(len(one.places), 'comment')} to {one.name}" for one in sent.deliveries)
    return " ".join((f"Sent {', '.join(each)}.", *sent.warnings))


def review_sentence(begun: ReviewBegun) -> str:
    files, names = sum(len(each.files) for each in begun.reviewers), [each.name for each in begun.reviewers]
    return f"Reviewing {begun.subject}, {count(files, 'file')}: {', '.join(names)}."

"""The view of the changes: the files, one file's lines, and the keys that comment and revert."""

from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import anyio
from rich.text import Text

from ...protocol.errors import Conflict, InvalidRequest, Unsupported
from ...protocol.review import COMMENT_CHARACTERS, ChangedFile, Changes, ChangeScope, Comment
from ...sdk import SessionView
from ..shared.commands import review
from ..shared.commands.changes import merge
from ..shared.commands.port import Choice, Paragraph
from ..shared.wording import changes as wording
from ..shared.wording.display import count, some
from .dialogs import Dialog, Field, Press, hint
from .drawing import changes as draw
from .drawing.look import Look
from .drawing.rows import cut, hang, padded, prose, row, rule

if TYPE_CHECKING:
    from .viewer import Viewer

_WIDE = 120
_KEYS = """\
↑ ↓ or k j, PgUp PgDn, Home End  Move by lines
[ ]  The hunk before, or the next
← → or h l  The file before, or the next
f  Find a file
v  Mark lines from here, or stop marking
c or Enter  Comment on the marked lines. An empty comment is deleted
s  Send all the comments
r, R  Revert this hunk, or this file
p  Choose the prompts
u  Go to unmerged work, or back to the tree's changes
m  Merge the unmerged work on show
Esc  Close. Comments that are not sent stay until you leave Axl"""


class Place(NamedTuple):
    """One line of the file on show."""

    hunk: int
    offset: int
    line: wording.DiffLine


class ChangesDialog(Dialog[None]):
    def __init__(self, viewer: "Viewer", view: SessionView) -> None:
        super().__init__()
        self._viewer, self._view = viewer, view
        self._changes, self._scope = Changes(files=()), ChangeScope()
        self._file = self._cursor = self._top = 0
        self._page = 1
        self._anchor: int | None = None
        self._places: list[Place] = []
        self._coloured: dict[int, list[wording.Pieces]] = {}
        self._acting = False

    @property
    def file(self) -> ChangedFile | None:
        return self._changes.files[self._file] if self._changes.files else None

    @property
    def comments(self) -> list[Comment]:
        """Those that are not sent yet. Unmerged work has a batch of its own."""
        owner = self._view.id if self._scope.unmerged else self._view.state.spec.root
        return self._viewer.unsent_comments.setdefault(owner, [])

    async def load(self, scope: ChangeScope | None = None) -> None:
        with self._viewer.busy("Comparing"):
            client = await self._viewer.client()
            self._show(*await review.changes_for(client, self._view.id, scope or self._asked))

    async def follow(self, viewer: "Viewer") -> None:
        """Keep in step with the disk until it is closed, but not while lines are marked or a box is open."""
        took = 0.0
        while True:
            with anyio.move_on_after(review.rest_after(took)):
                return await self.closed.wait()
            shown, began = self._changes, anyio.current_time()
            found = await review.looked_again(await viewer.client(), self._view.id, self._asked, shown)
            took, busy = anyio.current_time() - began, self._acting or self._anchor is not None
            if (
                viewer.dialog is self
                and not busy
                and self._changes is shown
                and found != (shown, self._scope)
            ):
                self._show(*found)
                viewer.touch()

    @property
    def _asked(self) -> ChangeScope:
        return ChangeScope() if self._scope.unmerged else self._scope

    def _show(self, changes: Changes, scope: ChangeScope) -> None:
        """Stay at the same place in the same file, if that is still changed."""
        top = self._top
        path, cursor, paths = (
            self.file and self.file.path,
            self._cursor,
            [each.path for each in changes.files],
        )
        self._changes, self._scope = changes, scope
        self._open(paths.index(path) if path in paths else self._file)
        if path in paths:
            self._move(cursor)
            self._top = top

    # Drawing.

    def rows(self, look: Look, width: int, height: int) -> list[Text]:
        about = (
            f"Unmerged changes of {self._view.name}"
            if self._scope.unmerged
            else wording.scope_label(self._scope)
        )
        title = rule(
            width, look.accent, (f"{about} · {wording.totals(self._changes)}", look.accent + look.bold)
        )
        notes = self._notes(look, width)[: height // 5]
        room = max(height - 2 - len(notes), 1)
        if not self.file:
            body = [Text()]
        elif width >= _WIDE:
            side = min(width // 4, 50)
            both = zip_longest(
                self._files(look, side, room), self._diff(look, width - side - 1, room), fillvalue=Text()
            )
            body = [row(padded(left, side), ("│", look.faint), right) for left, right in both]
        else:
            files = self._files(look, width, room // 5)
            body = files + self._diff(look, width, room - len(files))
        return [title, *notes, *body, hint(self._hint(), look, width)]

    def _notes(self, look: Look, width: int) -> list[Text]:
        unmerged, texts = self._changes.unmerged, list(self._changes.warnings)
        if self._scope.unmerged:
            texts[:0] = [each.why for each in unmerged if each.session == self._view.id]
        elif unmerged:
            texts.insert(
                0, f"Not merged, and not shown here: {some([each.name for each in unmerged])}. u opens it."
            )
        return [each for text in texts for each in hang("  ", prose(text, width - 3, look.warn))]

    def _hint(self) -> str:
        send = f"s sends {count(len(self.comments), 'comment')} · " if self.comments else ""
        undo = "m merges" if self._scope.unmerged else "r reverts"
        keys = f"←→ files · v marks · c comments · {undo}" if self.file else "p prompts"
        return f"{keys} · {send}? keys · Esc closes"

    def _files(self, look: Look, width: int, height: int) -> list[Text]:
        files, comments = self._changes.files, Counter(each.path for each in self.comments)
        first = max(0, min(self._file - height // 2, len(files) - height))
        return [
            draw.file_row(each, comments[each.path], look, width, chosen=at == self._file)
            for at, each in enumerate(files[first : first + height], first)
        ]

    def _diff(self, look: Look, width: int, height: int) -> list[Text]:
        """Draw the file's title, and as many of its lines as fit with the cursor among them."""
        file = self._changes.files[self._file]
        place = f"{self._file + 1}/{len(self._changes.files)}"
        facts = " · ".join((wording.name_of(file), *wording.facts_of(file), wording.by(file.agents), place))
        rows, room = [rule(width, look.faint, (facts, look.bold))], max(height - 1, 1)
        if not self._places:
            whole = [each.text for each in self.comments if each.path == file.path]
            rows += hang("  ", prose(wording.without_lines(file), width - 3, look.dim))
            rows += draw.comment_rows(whole, look, width)
        else:
            self._top = max(min(self._top, self._cursor - 2), self._cursor - room, 0)
            near = range(self._top, min(self._cursor + room, len(self._places)))
            drawn = [self._line(at, look, width) for at in near]
            while self._top < self._cursor and sum(map(len, drawn[: self._cursor - self._top + 2])) > room:
                self._top, drawn = self._top + 1, drawn[1:]
            rows += [each for line in drawn for each in line]
        self._page = max(room - 2, 1)
        return (rows + [Text()] * height)[:height]

    def _line(self, at: int, look: Look, width: int) -> list[Text]:
        file = self._changes.files[self._file]
        number, index, line = self._places[at]
        hunk, digits = file.hunks[number], len(str(self._places[-1].line.number))
        mark = "❯" if at == self._cursor else "┃" if at in self._marked() else " "
        gutter = row((mark, look.accent + look.bold), (f" {line.number:>{digits}} ", look.dim))
        pieces = self._colours(number)[index]
        said = [each.text for each in self.comments if each.path == file.path and wording.ends_at(each, line)]
        return [
            *([draw.hunk_row(hunk, number + 1, look, width)] if index == 0 else []),
            *(cut(each, width) for each in draw.line_rows(line, pieces, gutter, look, width)),
            *draw.comment_rows(said, look, width),
        ]

    def _colours(self, hunk: int) -> list[wording.Pieces]:
        file = self._changes.files[self._file]
        if hunk not in self._coloured:
            self._coloured[hunk] = wording.highlighted(file.hunks[hunk], file.path)
        return self._coloured[hunk]

    # Moving.

    def press(self, press: Press) -> None:
        key = press.text if len(press.text) == 1 else press.key
        lines = {"up": -1, "k": -1, "down": 1, "j": 1, "home": -len(self._places), "end": len(self._places)}
        lines |= {"pageup": -self._page, "pagedown": self._page, " ": self._page}
        files = {"left": -1, "h": -1, "right": 1, "l": 1}
        acts: dict[str, Callable[[], Awaitable[None]]] = {
            "s": self._send,
            "r": lambda: self._revert(whole=False),
            "R": lambda: self._revert(whole=True),
            "f": self._find,
            "p": self._choose_prompts,
            "u": self._choose_work,
            "m": self._merge,
        }
        if key in lines:
            self._move(self._cursor + lines[key])
        elif key in files:
            self._open(self._file + files[key])
        elif key in ("[", "]") and self._places:
            self._go_to_hunk(self._places[self._cursor].hunk + (1 if key == "]" else -1))
        elif key == "v":
            self._anchor = self._cursor if self._anchor is None else None
        elif key in ("c", "enter") and self.file:
            self._comment(self.file)
        elif key == "?":
            self._viewer.show("Keys for the changes", Paragraph(_KEYS))
        elif key == "q":
            self.close()
        elif key in acts and not self._acting:
            self._acting = True
            self._viewer.start(self._alone, acts[key])

    async def _alone(self, _: "Viewer", act: Callable[[], Awaitable[None]]) -> None:
        """A second press meanwhile does nothing, so no batch is sent twice."""
        try:
            await act()
        finally:
            self._acting = False

    def _open(self, file: int) -> None:
        self._file = max(0, min(file, len(self._changes.files) - 1))
        self._places = [
            Place(number, index, line)
            for number, hunk in enumerate(self.file.hunks if self.file else ())
            for index, line in enumerate(wording.lines_of(hunk))
        ]
        self._coloured, self._cursor, self._top = {}, 0, 0
        self._go_to_hunk(0)

    def _go_to_hunk(self, hunk: int) -> None:
        changed = (at for at, each in enumerate(self._places) if each.hunk == hunk and each.line.sign != " ")
        self._anchor, self._cursor = None, next(changed, self._cursor)

    def _move(self, to: int) -> None:
        """Marked lines stay within one hunk, so that a comment has one author to go to."""
        hunk = None if self._anchor is None or not self._places else self._places[self._anchor].hunk
        within = [at for at, each in enumerate(self._places) if hunk in (None, each.hunk)] or [0]
        self._cursor = max(within[0], min(to, within[-1]))

    def _marked(self) -> range:
        first, last = sorted((self._cursor, self._cursor if self._anchor is None else self._anchor))
        return range(first, last + 1)

    # Acting.

    def _comment(self, file: ChangedFile) -> None:
        """Open the box at once, so that what is typed next goes into it and is not taken for keys."""
        lines = [self._places[at].line for at in self._marked()] if self._places else []
        comments, place = self.comments, wording.comment_on(file.path, lines, "?").place
        here = (each for each in comments if each.path == file.path and len(lines) <= 1)
        earlier = next((each for each in here if not lines or wording.ends_at(each, lines[0])), None)

        def keep(text: str) -> None:
            self._anchor = None
            if earlier:
                comments.remove(earlier)
            if text:
                comments.append(
                    earlier.model_copy(update={"text": text})
                    if earlier
                    else wording.comment_on(file.path, lines, text)
                )

        title = f"Comment on {earlier.place if earlier else place}"
        self._viewer.open(CommentBox(self, title, earlier.text if earlier else "", keep))

    async def _send(self) -> None:
        self._require("comment")
        if not (batch := list(comments := self.comments)):
            raise InvalidRequest("There is no comment to send. c writes one on the line at the cursor.")
        await review.send_comments(self._viewer, self._view, batch, self._scope)
        comments[:] = [each for each in comments if each not in batch]
        self.close()

    async def _revert(self, *, whole: bool) -> None:
        self._require("revert")
        if self._scope.unmerged:
            raise InvalidRequest("Unmerged work is not in your files. Comment on it, or leave it unmerged.")
        if file := self.file:
            hunk = None if whole or not self._places else self._places[self._cursor].hunk + 1
            try:
                await review.revert(self._viewer, self._view, file, hunk, self._scope)
            finally:
                await self.load()

    async def _merge(self) -> None:
        if self._scope.unmerged:
            self._require("merge")
            about, name = Paragraph(f"{wording.totals(self._changes)}. No check is run."), self._view.name
            if await self._viewer.confirm(f"Merge the work of {name}?", about, yes="Merge", no="Not now"):
                shown = [each.version for each in self._changes.files]
                await self.load()
                if not self._scope.unmerged or shown != [each.version for each in self._changes.files]:
                    raise Conflict("Nothing was merged: the work has changed since it was shown. Look again.")
                await merge(self._viewer, self._view.id)
                await self.load()

    async def _find(self) -> None:
        files = self._changes.files
        options = [
            Choice(wording.name_of(each), str(at), wording.by(each.agents)) for at, each in enumerate(files)
        ]
        if chosen := await self._viewer.pick("Changed files", options):
            self._open(int(chosen))

    async def _choose_prompts(self) -> None:
        numbers = range(self._changes.prompts, 0, -1)
        scopes = [
            ChangeScope(),
            *(each for n in numbers for each in (ChangeScope(prompt=n), ChangeScope(since=n))),
        ]
        options = [Choice(wording.scope_label(each), str(at)) for at, each in enumerate(scopes)]
        if not self._scope.unmerged and (chosen := await self._viewer.pick("Show the changes of", options)):
            await self.load(scopes[int(chosen)])

    async def _choose_work(self) -> None:
        if not (self._changes.unmerged or self._scope.unmerged):
            raise InvalidRequest("No child has work that is not merged.")
        options = [Choice("The tree's changes", self._view.state.spec.root)] + [
            Choice(each.name, each.session, f"{count(len(each.files), 'file')}. {each.why}")
            for each in self._changes.unmerged
        ]
        chosen, projection = await self._viewer.pick("Show", options), self._viewer.projection
        if chosen and projection and chosen in projection.sessions:
            self._view = projection.sessions[chosen]
            await self.load(ChangeScope())

    def _require(self, capability: str) -> None:
        if capability not in self._viewer.tui.granted:
            raise Unsupported(f"This connection was not granted `{capability}`.")


class CommentBox(Field):
    """A box under the lines. It hands its text over at Enter, so that the very next key can send it."""

    def __init__(self, above: ChangesDialog, title: str, text: str, accepted: Callable[[str], None]) -> None:
        super().__init__(title, text=text)
        self._above, self._accepted = above, accepted

    def rows(self, look: Look, width: int, height: int) -> list[Text]:
        box = super().rows(look, width, height)
        # Less its row of keys, which do nothing while the box is open.
        return [*self._above.rows(look, width, height - len(box) + 1)[:-1], *box][-height:]

    def press(self, press: Press) -> None:
        if press.key != "enter" or len(self.text) <= COMMENT_CHARACTERS:
            super().press(press)
        else:
            self.about = f"A comment has at most {COMMENT_CHARACTERS:,} characters. Shorten it."
        if self.answer is not None:
            self._accepted(self.answer)

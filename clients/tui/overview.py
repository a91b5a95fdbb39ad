"""The whole tree on one screen, to look at and to act on."""

from rich.text import Text

from ...sdk.text import one_line
from ..shared.commands.review import diff
from ..shared.commands.subagents import act
from ..shared.wording.display import TreeRow, count, model_label, tree_rows
from ..shared.wording.tables import TIMELINE_LEGEND, spent
from .dialogs import Dialog, Press, hint
from .drawing.look import Look
from .drawing.rows import banded, cut, joined, row, rule
from .drawing.tree import BAR, census, subtree, timeline_table, tree_table
from .viewer import Viewer


class Overview(Dialog[None]):
    def __init__(self, viewer: Viewer, *, timeline: bool = False) -> None:
        super().__init__()
        self._viewer, self._timeline = viewer, timeline
        self._selected = viewer.view.id if viewer.view else ""

    def rows(self, look: Look, width: int, height: int) -> list[Text]:
        projection, now = self._viewer.tui.projection, self._viewer.tui.now()
        title = row(("Timeline" if self._timeline else "Tree", look.accent + look.bold))
        if projection is None:
            return [rule(width, look.accent, title), hint("No session yet · Esc closes", look, width)]
        nodes = tree_rows(projection, now)
        at = next((index for index, node in enumerate(nodes) if node.view.id == self._selected), 0)
        totals = (spent(nodes[0].subtree_usage), count(nodes[0].subtree_files, "file"))
        title = joined((title, *((each, look.dim) for each in totals)), look.dim)

        footer = self._keys(look, width, every=height >= 18 or width >= 112)
        if height >= 18:
            footer = [Text(), *self._about(nodes[at], look, width), Text(), *footer]
        room = max(height - 2 - len(footer), 1)
        first = max(0, min(at - room // 2, len(nodes) - room))
        if self._timeline:
            head, *table = timeline_table(projection, look, width - 3, now)
            table = table[first : first + room]
        else:
            head, *table = tree_table(nodes[first : first + room], look, width - 3, titled=True)
            spare = len(head.plain) - len(head.plain.lstrip())
            counts = census(nodes[1:], look, spare - 2)
            head = row(counts, head[counts.cell_len :])
        rows = [
            banded(row(("❯ ", look.accent + look.bold), each), width, look.band)
            if index == at
            else row("  ", each)
            for index, each in enumerate(table, first)
        ]
        return [rule(width, look.accent, title), row("  ", head), *rows, *footer]

    def _about(self, node: TreeRow, look: Look, width: int) -> list[Text]:
        spec, title = node.view.state.spec, one_line(node.view.state.title, width)
        facts = (
            f"with children {subtree(node)}" if subtree(node) else "",
            f"on Ray, {spec.placement.cpus:g} CPU" if spec.placement else "",
            model_label(spec.model_name),
            f"{spec.authority.access} access",
            "" if spec.forked_at is None else "forked context",
            "own worktree" if spec.isolation == "worktree" else "",
        )
        about = TIMELINE_LEGEND.replace("█", BAR) if self._timeline else " · ".join(filter(None, facts))
        return [
            cut(row("  ", (one_line(spec.name, 40), look.bold), " ", title), width),
            hint(about, look, width),
        ]

    def _keys(self, look: Look, width: int, *, every: bool) -> list[Text]:
        more = ("o open here", "r resume", "v diff") if every else ()
        other = "t tree" if self._timeline else "t timeline"
        lines = ["Enter focus"]
        for key in ("s send", "i interrupt", "d dispose", "x close", *more, other):
            if len(longer := f"{lines[-1]} · {key}") + 2 <= width:
                lines[-1] = longer
            else:
                lines.append(key)
        return [hint(line, look, width) for line in lines]

    def press(self, press: Press) -> None:
        viewer, projection = self._viewer, self._viewer.tui.projection
        if projection is None or press.action == "tree" or press.key == "q":
            self.close()
            return
        views = list(projection.walk())
        at = next((index for index, view in enumerate(views) if view.id == self._selected), 0)
        steps = {"up": -1, "k": -1, "down": 1, "j": 1, "pageup": -10, "pagedown": 10}
        steps |= {"home": -len(views), "end": len(views)}
        view = views[max(0, min(at + steps.get(press.key, 0), len(views) - 1))]
        self._selected = view.id
        verbs = {"enter": "focus", "o": "open", "x": "close", "s": "send"}
        verbs |= {"i": "interrupt", "r": "resume", "d": "dispose"}
        if press.key in ("t", "tab"):
            self._timeline = not self._timeline
        elif press.key == "v":
            viewer.start(diff, view.id)
        elif verb := verbs.get(press.key):
            if press.key in ("enter", "o"):
                self.close()
            viewer.start(act, verb, view)

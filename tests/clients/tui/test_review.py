"""The view of the changes in the terminal UI."""

from functools import partial

import anyio.to_thread
import pytest

from support.daemon import spawn
from support.reviews import last_message, reviewable
from support.tui import running

pytestmark = pytest.mark.anyio


async def test_a_person_marks_lines_comments_reverts_and_asks_for_a_review(axl):
    root, fixer = await anyio.to_thread.run_sync(reviewable, axl)
    async with running(axl, size=(80, 24), session=root) as terminal:
        await terminal.sees("Done.")
        terminal.enter("/diff")
        await terminal.sees("5 files changed", "Not merged", "+ TAX = 0.2", "@@ 1 · root")
        terminal.press("]", "down", "v", "down", "c")
        terminal.enter("Round once, surely")
        await terminal.sees("✎ Round once, surely", "s sends 1 comment")
        terminal.press("escape")
        await terminal.loses("s sends")
        terminal.enter("/diff")
        await terminal.sees("s sends 1 comment")
        terminal.press("r")
        await terminal.sees("Revert hunk 1 of cart.py?")
        terminal.press("2")
        await terminal.sees("Reverted hunk 1", "@@ 1 · fixer")
        assert "TAX = 0.1" in (axl.project / "cart.py").read_text()
        (axl.project / "logo").unlink()
        await terminal.sees("4 files changed")
        terminal.press("right")
        await terminal.sees("Renamed. There are no lines")
        terminal.press("s")
        await terminal.sees("Sent 1 comment to fixer.", "Noted.")
        quoted = (
            "cart.py:21-22\n>     cents = round(total * 100)\n>     return cents / 100\nRound once, surely"
        )
        assert last_message(axl, fixer).endswith(quoted)
        terminal.enter("/review")
        await terminal.sees("Reviewing this tree's changes, 4 files: review-1.", "No faults.")


async def test_with_nothing_to_undo_or_merge_it_says_why(axl):
    axl.script(
        {
            "root": [{"calls": [spawn("scout", "Look.")]}, {"after": ["scout"], "text": "Done."}],
            "scout": ["Seen."],
        }
    )
    run = partial(axl.json, "run", "Go.", "--subagent-panes", "headless")
    first, second = [(await anyio.to_thread.run_sync(run))["tree"] for _ in range(2)]
    scouts = ", ".join(tree["children"][0]["id"] for tree in (second, first))
    assert f"latest first: {scouts}" in axl.cli("diff", "scout", status=2).stderr
    async with running(axl, size=(100, 24), session=second["id"]) as terminal:
        await terminal.sees("Done.")
        terminal.enter("/undo")
        await terminal.sees("a rewind goes further back")
        terminal.enter("/diff")
        await terminal.sees("No changes")
        terminal.press("u")
        await terminal.sees("No child has work that is not merged.")

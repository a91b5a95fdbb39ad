"""Attachments in the terminal UI."""

from support.images import png
from support.tui import running


async def test_a_file_waits_for_the_next_message_shows_in_the_transcript_and_can_be_saved(axl):
    axl.script({"root": [{"text": "Seen."}]})
    (axl.folder / "my [b]shot.png").write_bytes(png(0))
    (axl.project / "a.txt").write_text("one\n")
    async with running(axl) as terminal:
        terminal.enter("/attach nope.png")
        await terminal.sees("Cannot attach")
        terminal.enter("/attach '../my [b]shot.png'")
        await terminal.sees("goes with your next message")
        terminal.enter("Compare it with @a.txt now.")
        await terminal.sees("Seen.")
        await terminal.sees("+ my [b]shot.png (image/png")
        assert "+ a.txt (text/plain, 4 B" in terminal.text and "next message" not in terminal.text
        terminal.enter("/artifacts my [b]shot.png")
        await terminal.sees("Saved ")
    assert (axl.project / "my [b]shot.png").read_bytes() == png(0)

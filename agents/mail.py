"""How mail reads to a model. A child's text is framed, so that it cannot pose as anyone else."""

import re

from ..protocol.content import Message
from ..protocol.events import ChildMerged, CommandRan, ResultReceived

_MARK = re.compile(r"[\[［](?=[\W_]*(?:(?:end\W+of\W+)?subagent\W+result|axl\W*[\]］]))", re.IGNORECASE)


def from_axl(text: str) -> str:
    return f"[Axl] {text}"


def as_data(text: str) -> str:
    return _MARK.sub("(", text)


def message_text(message: Message) -> str:
    return from_axl(message.text) if message.sender == "axl" else message.text


def command_text(event: CommandRan) -> str:
    if event.by == "person":
        opening = "The user ran this command themselves"
    else:
        opening = "Your check failed. Mend the cause, then answer again"
    return from_axl(f"{opening}:\n$ {event.command}\n{as_data(event.result.text)}")


def result_text(received: ResultReceived, merge: ChildMerged | None, characters: int | None) -> str:
    result, name = received.result, received.name.replace("[", "(").replace("]", ")")
    text = result.text[:characters]
    facts = [
        f"Status: {result.status}" + (f" ({result.reason}). {result.error or ''}" if result.reason else "")
    ]
    if result.check:
        facts.append(f"Check: {result.check}")
    if result.diffstat:
        facts.append(f"Changes: {result.diffstat}. {_merge_text(merge)}")
    lines = [f"[Subagent result: {name}]", *map(as_data, facts), as_data(text)]
    if result.truncated or len(text) < len(result.text):
        lines.append(f"[Subagent result truncated. `subagent_read` with offset {len(text)} gives the rest.]")
    return "\n".join([*lines, f"[End of subagent result: {name}]"])


def _merge_text(merge: ChildMerged | None) -> str:
    if merge is None:
        return "Not merged: they are kept in the child's worktree."
    if merge.error:
        return f"Not merged: {merge.error}"
    if merge.conflicts:
        return (
            f"Not merged, and your files are untouched: conflicts in {', '.join(merge.conflicts[:50])}. "
            "To have the child resolve them, send it a message."
        )
    return "Merged into your files."

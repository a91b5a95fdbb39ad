"""Logs of finished sessions, written without a daemon."""

from datetime import UTC, datetime, timedelta

from axl.protocol import events as ev
from axl.protocol.base import encode
from axl.protocol.content import Message, Result, Text, Usage
from axl.protocol.spec import SessionSpec
from axl.supervisor.logs.jsonl import Header

EPOCH = datetime(2025, 3, 1, 12, tzinfo=UTC)


def write_log(folder, session, replies, *, start=0, cwd="/example", model="test/one", cost=0.25, prompt=""):
    """A root whose model gave `replies`, a second apart from `start` seconds after `EPOCH`."""
    spec = SessionSpec(id=session, name="root", root=session, cwd=cwd)
    usage = Usage(input_tokens=100, output_tokens=10, cost_usd=cost)
    events = [
        ev.SessionCreated(spec=spec),
        ev.MessageQueued(message=Message(id="first", sender="person", text=prompt)),
        ev.RunStarted(run=1),
        ev.HandedOver(messages=("first",)),
        *(ev.ModelReplied(model=model, parts=(Text(text=text),), usage=usage) for text in replies),
        ev.RunFinished(result=Result(run=1, status="completed", text=replies[-1])),
    ]
    lines = [encode(Header(spec=spec))]
    for seq, event in enumerate(events, 1):
        at = EPOCH + timedelta(seconds=start + seq)
        lines.append(
            encode(event.model_copy(update={"id": f"{seq}-0", "seq": seq, "session": session, "at": at}))
        )
    path = folder / f"{session}.jsonl"
    path.write_bytes(b"\n".join([*lines, b""]))
    return path

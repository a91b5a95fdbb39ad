"""Bringing the search cache up to date with the logs. All of it blocks."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection

from pydantic import JsonValue, ValidationError

from ...protocol import events as ev
from ...protocol.content import Reasoning, Text, ToolCall, parse_arguments
from ...protocol.reports import Kind
from ..logs.index import Mark
from . import words

SCHEMA = f"""
-- Words by the rules {words.RULES}
CREATE TABLE logs (
    id INTEGER PRIMARY KEY, session TEXT UNIQUE, root TEXT, size INTEGER, time INTEGER,
    name TEXT DEFAULT '', cwd BLOB DEFAULT x'', model TEXT DEFAULT '', title TEXT DEFAULT '',
    taken INTEGER DEFAULT 0, checksum INTEGER DEFAULT 0, seq INTEGER DEFAULT 0
);
CREATE TABLE passages (id INTEGER PRIMARY KEY, log INTEGER, event TEXT, at REAL, kind TEXT, text TEXT);
CREATE INDEX passages_by_log ON passages (log);
CREATE VIRTUAL TABLE words USING fts5 (text, content = '', tokenize = 'ascii', columnsize = 0);
CREATE TABLE spend (
    log INTEGER, at REAL, nth INTEGER, model TEXT, input INTEGER, output INTEGER, cached INTEGER, cost REAL
);
CREATE INDEX spend_by_log ON spend (log)
"""

SECOND = 1 << 20
"""A passage's id is its second times this, plus a count. So the latest hits come first with no sorting."""


@dataclass
class _Log:
    id: int
    name: str = ""
    cwd: bytes = b""
    model: str = ""
    title: str = ""
    taken: int = 0
    checksum: int = 0
    """Of the bytes taken. A log only grows, unless it is mended or edited by hand."""
    seq: int = 0


def take(db: Connection, path: Path, root: str, mark: Mark) -> int:
    """Index what is new in one log. Returns its size."""
    try:
        data = path.read_bytes()
    except OSError:
        data = b""
    columns = "id, name, cwd, model, title, taken, checksum, seq"
    row = db.execute(f"SELECT {columns} FROM logs WHERE session = ?", (path.stem,)).fetchone()
    log = _Log(*row) if row else None
    if log is None or zlib.crc32(memoryview(data)[: log.taken]) != log.checksum:
        drop(db, path.stem)
        log = _Log(db.execute("INSERT INTO logs (session) VALUES (?)", (path.stem,)).lastrowid or 0)
    new = data[log.taken : data.rfind(b"\n") + 1]
    log.taken, log.checksum = log.taken + len(new), zlib.crc32(new, log.checksum)
    replies = Counter[float]()
    for line in new.split(b"\n"):
        with suppress(ValidationError, OverflowError):
            if line and (event := ev.parse_event(line)).seq > log.seq:
                _add(db, log, event, replies)
    db.execute(
        "UPDATE logs SET (root, size, time, name, cwd, model, title, taken, checksum, seq)"
        " = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        (root, *mark, log.name, log.cwd, log.model, log.title, log.taken, log.checksum, log.seq, log.id),
    )
    return len(data)


def drop(db: Connection, session: str) -> None:
    for (log,) in db.execute("SELECT id FROM logs WHERE session = ?", (session,)).fetchall():
        for passage, text in db.execute("SELECT id, text FROM passages WHERE log = ?", (log,)):
            db.execute(
                "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
                (passage, words.indexed(text)),
            )
        db.execute("DELETE FROM passages WHERE log = ?", (log,))
        db.execute("DELETE FROM spend WHERE log = ?", (log,))
        db.execute("DELETE FROM logs WHERE id = ?", (log,))


def _add(db: Connection, log: _Log, event: ev.AnyEvent, replies: Counter[float]) -> None:
    log.seq, at = event.seq, event.at.timestamp()
    if isinstance(event, ev.SessionCreated | ev.SessionConfigured):
        spec = event.spec
        log.name, log.cwd, log.model = spec.name, os.fsencode(spec.cwd), spec.model_name or ""
    if isinstance(event, ev.SessionRenamed):
        log.title = event.title
    free = isinstance(event, ev.ModelReplied) and event.model == ev.NO_MODEL
    if isinstance(event, ev.ModelReplied | ev.RequestLost | ev.Compacted) and not free:
        model = log.model if event.type == "compacted" else event.model
        cached = event.cached_tokens if event.type == "model_replied" else 0
        usage = event.usage
        replies[at] += 1
        db.execute(
            "INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (log.id, at, replies[at], model, usage.input_tokens, usage.output_tokens, cached, usage.cost_usd),
        )
    for kind, text in passages(event):
        log.title = log.title or (text[:100] if kind == "prompt" else "")
        first = int(at) * SECOND
        last = db.execute("SELECT max(id) FROM passages WHERE id < ?", (first + SECOND,)).fetchone()[0]
        identity = max(first, (last or 0) + 1)
        db.execute(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)", (identity, log.id, event.id, at, kind, text)
        )
        db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (identity, words.indexed(text)))


def passages(event: ev.AnyEvent) -> Iterator[tuple[Kind, str]]:
    """Yield an event's searchable texts, leaving out what it only repeats from another.

    Each is on one line, so that a phrase is found across a line break.
    """
    for kind, text in _texts(event):
        if line := " ".join(text.replace("\0", " ").split()):
            yield kind, line


def _texts(event: ev.AnyEvent) -> Iterator[tuple[Kind, str]]:
    match event:
        case ev.MessageQueued(message=message):
            yield "note" if message.sender == "axl" else "prompt", message.text
        case ev.ModelReplied(parts=parts):
            yield "reasoning", "".join(part.text for part in parts if isinstance(part, Reasoning))
            yield "reply", "".join(part.text for part in parts if isinstance(part, Text))
            for part in parts:
                if isinstance(part, ToolCall):
                    yield "call", _call(part)
        case ev.ToolFinished(result=result):
            yield "output", result.text
        case ev.CommandRan():
            yield "call", event.command
            yield "output", event.result.text
        case ev.Compacted(summary=text) | ev.Notice(text=text):
            yield "note", text
        case ev.RunFinished(result=result):
            yield "note", result.error or ""
        case _:
            pass


def _call(call: ToolCall) -> str:
    try:
        return " ".join((call.name, *_values(parse_arguments(call))))
    except (ValueError, RecursionError):
        return f"{call.name} {call.arguments}"


def _values(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    else:
        yield value if isinstance(value, str) else json.dumps(value)

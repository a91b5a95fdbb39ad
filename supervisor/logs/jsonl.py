"""Logs on disk: one JSONL file a session, a header and then its events. Damage costs only its own line."""

import difflib
import json
import os
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, get_args

import anyio.to_thread
from pydantic import ValidationError

from ...protocol.base import Frozen, encode
from ...protocol.durable import replace_file, sync_folder, write_all
from ...protocol.errors import StorageFailed, VersionMismatch
from ...protocol.events import LOG_FORMAT, AnyEvent, ChildSpawned, Envelope, SessionCreated, parse_event
from ...protocol.spec import Authority, SessionSpec


class Header(Frozen):
    format: int = LOG_FORMAT
    spec: SessionSpec
    """Also in the first event, so that either line can be lost."""


@dataclass(frozen=True)
class Stored:
    events: list[AnyEvent]
    """Empty if nothing says which session this is. Otherwise `SessionCreated` is first."""
    lines: list[bytes]
    """`events`, encoded."""
    damage: str | None = None
    """What to tell the user."""


class Logs(Protocol):
    async def append(self, spec: SessionSpec, lines: Sequence[bytes]) -> None:
        """All of them are on disk, or none is and it raises `StorageFailed`."""

    async def read(self, session: str, *, mend: bool = False) -> Stored:
        """`mend`: move damaged lines aside. Only while nothing else can append."""
        ...


class FileLogs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Threads of their own, so that slow tools cannot hold up a commit.
        self._threads = anyio.CapacityLimiter(16)

    def path(self, session: str) -> Path:
        return self.folder / f"{session}.jsonl"

    async def append(self, spec: SessionSpec, lines: Sequence[bytes]) -> None:
        try:
            await anyio.to_thread.run_sync(self._append, spec, lines, limiter=self._threads)
        except OSError as error:
            raise StorageFailed(
                f"Cannot write {self.path(spec.id)}: {error.strerror}. Put that right, then use `axl resume`."
            ) from error

    async def read(self, session: str, *, mend: bool = False) -> Stored:
        return await anyio.to_thread.run_sync(self.read_now, session, mend)

    def spec(self, session: str) -> SessionSpec | None:
        """From the header alone, where that is whole."""
        with suppress(OSError, ValidationError), self.path(session).open("rb") as file:
            header = Header.model_validate_json(file.readline())
            if header.format == LOG_FORMAT and _describes(header.spec, session):
                return header.spec
        first = next(iter(self.read_now(session).events), None)
        return first.spec if isinstance(first, SessionCreated) else None

    def entries(self, session: str, last: int) -> Generator[tuple[AnyEvent, bytes]]:
        """Each event and line of `read_now`, up to the `seq` `last`. Only a damaged log is read whole."""
        seq = 0
        with suppress(OSError), self.path(session).open("rb") as file:
            for line in islice(file, 1, last + 1):
                event = _event(line, session)
                if not (event and event.seq == seq + 1 and isinstance(event, SessionCreated) == (seq == 0)):
                    break
                seq += 1
                yield event, line.strip()
        if seq < last:
            stored = self.read_now(session)
            whole = zip(stored.events, stored.lines, strict=True)
            yield from ((event, line) for event, line in whole if seq < event.seq <= last)

    def read_now(self, session: str, mend: bool = False) -> Stored:
        path = self.path(session)
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return Stored([], [])
        except OSError as error:
            raise StorageFailed(f"Cannot read {path}: {error.strerror}.") from error
        header, events, lines, damaged = _parse(path, data)
        if not (events and isinstance(events[0], SessionCreated)):
            if events and events[0].seq == 1:
                damaged.append(lines.pop(0))
                del events[0]
            spec = (
                header.spec if header else self._lost_spec(session, events, asked_for=mend and bool(damaged))
            )
            if spec is None:
                return Stored([], [])
            at = {"at": events[0].at} if events else {}
            created = SessionCreated(spec=spec, id="1-restored", seq=1, session=session)
            events.insert(0, created.model_copy(update=at))
            lines.insert(0, encode(events[0]))
        if not (mend and damaged):
            return Stored(events, lines)
        return Stored(events, lines, _set_aside(path, events[0], lines, damaged))

    def _lost_spec(self, session: str, events: list[AnyEvent], *, asked_for: bool) -> SessionSpec | None:
        """One bad block can take both lines that say whose log this is. A child's parent still knows."""
        if not (events or asked_for):
            return None
        named = b'"type":"child_spawned","spec":{"id":"%b"' % os.fsencode(session)
        for path in filter(Path.is_file, self.folder.glob("*.jsonl")):
            with suppress(OSError), path.open("rb") as file:
                for line in file:
                    if named in line and isinstance(event := _event(line, path.stem), ChildSpawned):
                        return event.spec
        # A root. Nothing is guessed: its next prompt must name the folder, and any access beyond reading.
        unknown = SessionSpec(
            id=session, name="root", root=session, cwd="(unknown)", authority=Authority(access="read")
        )
        return unknown if events else None

    def _append(self, spec: SessionSpec, lines: Sequence[bytes]) -> None:
        descriptor = os.open(self.path(spec.id), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            size = os.fstat(descriptor).st_size
            if size == 0:
                lines = [encode(Header(spec=spec)), *lines]
            elif os.pread(descriptor, 1, size - 1) != b"\n":
                lines = [b"", *lines]
            try:
                write_all(descriptor, b"\n".join([*lines, b""]))
                if size == 0:
                    sync_folder(self.folder)
            except OSError:
                if size == 0:
                    self.path(spec.id).unlink()
                os.ftruncate(descriptor, size)
                raise
        finally:
            os.close(descriptor)


def _parse(path: Path, data: bytes) -> tuple[Header | None, list[AnyEvent], list[bytes], list[bytes]]:
    header: Header | None = None
    events: list[AnyEvent] = []
    lines: list[bytes] = []
    damaged: list[bytes] = []
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").split(b"\n")):
        if not line.strip() or (number == 0 and (header := _header(path, line))):
            continue
        event = _event(line, path.stem)
        if event is None:
            _refuse_later_event(path, line)
            damaged.append(line)
            # A whole event can follow the zeros of a power cut, or a torn line.
            line = line[max(0, line.rfind(b'{"id":"', 0, line.rfind(b',"prior":'))) :].strip(b"\0")
            event = _event(line, path.stem)
        elif events and event.seq <= events[-1].seq:
            damaged.append(line)
        if event and (not events or event.seq > events[-1].seq):
            events.append(event)
            lines.append(line.strip())
    return header, events, lines, damaged


def _header(path: Path, line: bytes) -> Header | None:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if (found := json.loads(line)["format"]) > LOG_FORMAT:
            raise VersionMismatch(
                f"{path} has log format {found}, and this Axl reads up to {LOG_FORMAT}. Upgrade Axl."
            )
        header = Header.model_validate_json(line)
        return header if _describes(header.spec, path.stem) else None
    return None


def _refuse_later_event(path: Path, line: bytes) -> None:
    """Mending would set such an event aside. A kind that is nearly a known one is only garbled."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        kind, envelope = json.loads(line)["type"], Envelope.model_validate_json(line)
        known = [each.model_fields["type"].default for each in get_args(AnyEvent)]
        garbled = any(len(each) == len(kind) for each in difflib.get_close_matches(kind, known, cutoff=0.8))
        if envelope.session == path.stem and re.fullmatch("[a-z_]+", kind) and not garbled:
            raise VersionMismatch(f"{path} has an event `{kind}` from a newer Axl. Upgrade Axl.")


def _event(line: bytes, session: str) -> AnyEvent | None:
    with suppress(ValidationError):
        event = parse_event(line)
        if isinstance(event, SessionCreated) and not _describes(event.spec, session):
            return None
        # An id repeats its event's number, so one garbled digit cannot make the later lines look stale.
        if event.session == session and event.id.startswith(f"{event.seq}-"):
            return event
    return None


def _describes(spec: SessionSpec, session: str) -> bool:
    return spec.id == session and (spec.parent is None) == (spec.root == session)


def _set_aside(path: Path, created: AnyEvent, lines: list[bytes], damaged: list[bytes]) -> str:
    aside = path.with_suffix(".damaged")
    told = f"{len(damaged)} damaged line{'s' * (len(damaged) > 1)} of this session's log could not be read."
    try:
        earlier = aside.read_bytes() if aside.exists() else b""
        replace_file(aside, earlier + b"\n".join([*damaged, b""]))
        if isinstance(created, SessionCreated):
            replace_file(path, b"\n".join([encode(Header(spec=created.spec)), *lines, b""]))
    except OSError:
        return f"{told} The bytes are still in {path}."
    return f"{told} The bytes are kept in {aside}."

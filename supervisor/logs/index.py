"""Which sessions exist. It is only a cache: a log that changed since it was saved is read again."""

import os
import sqlite3
import stat
from bisect import bisect
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread

from ...protocol.base import Encoded, encode
from ...protocol.errors import AxlError, NotFound
from ...protocol.reports import Listing, Sessions
from ...protocol.requests import ListSessions
from .cache import Cache
from .jsonl import FileLogs

# Listings hold whole answers, so they lie apart and are read only when they are asked for.
_SCHEMA = """
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, root TEXT, name TEXT, size INTEGER, time INTEGER, updated REAL, cwd BLOB, status TEXT
) WITHOUT ROWID;
CREATE TABLE listings (id TEXT PRIMARY KEY, listing BLOB)
"""
# For more than this, reading them all is quicker.
_LOOKED_UP = 900
_PAGE_BYTES = 16 * 2**20

Mark = tuple[int, int]
"""A log's size and time."""


class IndexEntry(NamedTuple):
    root: str
    name: str
    mark: Mark | None = None
    """As it was when its tree was last seen whole."""
    updated: float = 0
    cwd: bytes = b""
    status: str = ""
    """With `updated` and `cwd`, only of a root whose tree has been read."""


class Index:
    def __init__(self, logs: FileLogs) -> None:
        self.entries: dict[str, IndexEntry] = {}
        self.unreadable: dict[str, AxlError] = {}
        self.changed: set[str] = set()
        """Noted or forgotten since the search cache last looked."""
        self._latest: list[str] | None = None
        self._logs = logs
        self._cache = Cache(logs.folder.parent / "index.db", _SCHEMA)
        self._unsaved: set[str] = set()
        self._listings: dict[str, bytes] = {}
        """Those not yet saved."""
        self._using = anyio.Lock()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple({str(error): 0 for error in self.unreadable.values()})

    def scan(self) -> list[str]:
        """Compare the saved index with the logs. It blocks.

        Returns the roots of the trees that must be read again, the latest first.
        """
        saved, stale = self._saved(), dict[str, int]()
        for session, mark in _marks(self._logs.folder).items():
            if (entry := saved.pop(session, None)) and entry.mark == mark:
                self.entries[session] = entry
                continue
            self._unsaved.add(session)
            try:
                spec = self._logs.spec(session)
            except AxlError as error:
                self.unreadable[session] = error
                continue
            if spec:
                self.entries[session] = IndexEntry(spec.root, spec.name)
                stale[spec.root] = mark[1]
            else:
                self.unreadable[session] = AxlError(
                    f"{self._logs.path(session)} is not a session's log, and was left as it is."
                )
            if entry:
                stale.setdefault(entry.root, 0)
        self._unsaved.update(saved)
        stale = {entry.root: 0 for entry in saved.values()} | stale
        for root in {entry.root for entry in self.entries.values()}.difference(self.entries, self.unreadable):
            self.unreadable[root] = NotFound(
                f"{self._logs.path(root)} is missing. Its children's logs were left as they are."
            )
        for root in stale.keys() & self.entries.keys():
            # Until its tree has been read, no save may vouch for it.
            self.entries[root] = IndexEntry(root, self.entries[root].name)
            self._unsaved.add(root)
        return sorted(stale.keys() & self.entries.keys(), key=lambda root: -stale[root])

    def note(self, session: str, root: str, name: str, listing: Listing | None, *, whole: bool) -> None:
        entry = IndexEntry(root, name, mark_of(self._logs.path(session)) if whole else None)
        if listing:
            updated = listing.updated.timestamp() if listing.updated else 0
            entry = entry._replace(updated=updated, cwd=os.fsencode(listing.cwd), status=listing.status)
            self._listings[session] = encode(listing)
            known = self.entries.get(session)
            if not (known and known.status and known.updated == updated):
                self._latest = None
        self.entries[session] = entry
        self._unsaved.add(session)
        self.changed.add(session)
        self.unreadable.pop(session, None)

    def forget(self, sessions: Iterable[str]) -> None:
        for session in sessions:
            for table in (self.entries, self.unreadable, self._listings):
                table.pop(session, None)
            self._unsaved.add(session)
            self.changed.add(session)
        self._latest = None

    def members(self, roots: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {root: [] for root in roots}
        for session, entry in self.entries.items() if found else ():
            if entry.root in found:
                found[entry.root].append(session)
        return found

    def roots(self, cwd: str | None, *, begun: bool) -> list[str]:
        """List the roots' ids, the latest first."""
        if self._latest is None:
            times = {root: entry.updated for root, entry in self.entries.items() if entry.status}
            self._latest = sorted(times, key=times.__getitem__, reverse=True)
        roots, folder = self._latest, os.fsencode(cwd or "")
        if cwd is not None:
            roots = [root for root in roots if self.entries[root].cwd == folder]
        return [root for root in roots if self.entries[root].status != "idle"] if begun else roots

    async def listings(self, roots: Sequence[str]) -> dict[str, bytes]:
        """Fetch these roots' encoded listings. Those that the file has lost are left out."""
        async with self._using:
            try:
                found = await anyio.to_thread.run_sync(self._read_listings, roots)
            except sqlite3.Error:
                found = {}
                await self._start_again()
            return found | self._listings

    async def save(self) -> None:
        """Write the changes to the file. What cannot be written stays in memory."""
        with anyio.CancelScope(shield=True):
            async with self._using:
                sessions, self._unsaved, listings = self._unsaved, set(), dict(self._listings)
                if not sessions:
                    return
                entries = {session: self.entries.get(session) for session in sessions}
                try:
                    await anyio.to_thread.run_sync(self._write, entries, listings)
                except sqlite3.OperationalError:
                    self._unsaved |= sessions
                except sqlite3.Error:
                    await self._start_again()
                else:
                    self._listings = {k: v for k, v in self._listings.items() if v is not listings.get(k)}

    def resolve(self, wanted: str, at_work: Collection[str]) -> str:
        """Find the session that an id, a prefix or a child's name means.

        A name that several children have means the one in a tree that is at work, if only one is.
        """
        if wanted in self.entries:
            return wanted
        found = [key for key, entry in self.entries.items() if entry.name == wanted and key != entry.root]
        if len(current := [key for key in found if self.entries[key].root in at_work]) == 1:
            return current[0]
        found = found or [
            key for key in {*self.entries, *self.unreadable} if wanted and key.startswith(wanted)
        ]
        if not found:
            raise NotFound(f"There is no session {wanted[:80]!r}. `axl ls` lists them.")
        if len(found) > 1:
            some = ", ".join(sorted(current or found, key=self._tree_updated, reverse=True)[:5])
            raise NotFound(
                f"{wanted!r} fits {len(found)} sessions (latest first: {some}). Use the id of one."
            )
        if found[0] not in self.entries:
            raise self.unreadable[found[0]]
        return found[0]

    def _tree_updated(self, session: str) -> float:
        root = self.entries.get(entry.root) if (entry := self.entries.get(session)) else None
        return root.updated if root else 0

    async def _start_again(self) -> None:
        await anyio.to_thread.run_sync(self._cache.discard)
        self._unsaved.update(self.entries)

    def _saved(self) -> dict[str, IndexEntry]:
        try:
            with self._cache.transaction() as db:
                rows = db.execute("SELECT * FROM sessions")
                return {row[0]: IndexEntry(row[1], row[2], row[3:5], *row[5:]) for row in rows}
        except sqlite3.Error:
            self._cache.discard()
            return {}

    def _read_listings(self, roots: Sequence[str]) -> dict[str, bytes]:
        with self._cache.transaction() as db:
            if len(roots) > _LOOKED_UP:
                return dict(db.execute("SELECT id, listing FROM listings"))
            slots = ",".join("?" * len(roots))
            return dict(db.execute(f"SELECT id, listing FROM listings WHERE id IN ({slots})", roots))

    def _write(self, entries: dict[str, IndexEntry | None], listings: dict[str, bytes]) -> None:
        # A stray file's name need not be UTF-8, and is never saved.
        gone = [(session,) for session, entry in entries.items() if entry is None and session.isprintable()]
        with self._cache.transaction() as db:
            db.executemany("DELETE FROM sessions WHERE id = ?", gone)
            db.executemany("DELETE FROM listings WHERE id = ?", gone)
            db.executemany("REPLACE INTO listings VALUES (?, ?)", listings.items())
            db.executemany(
                "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((key, e.root, e.name, *(e.mark or (-1, -1)), *e[3:]) for key, e in entries.items() if e),
            )


def _marks(folder: Path) -> dict[str, Mark]:
    marks: dict[str, Mark] = {}
    # Through a descriptor, so that the kernel does not walk the folder's path again for each log.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for name in os.listdir(descriptor):
            try:
                found = os.stat(name, dir_fd=descriptor)
            except OSError:
                continue
            if name.endswith(".jsonl") and stat.S_ISREG(found.st_mode):
                marks[name[:-6]] = found.st_size, found.st_mtime_ns
    finally:
        os.close(descriptor)
    return marks


def mark_of(file: Path) -> Mark | None:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


async def page_of(
    index: Index,
    request: ListSessions,
    reread: Callable[[list[str]], Awaitable[None]],
    blocked: tuple[Listing, ...] = (),
) -> Encoded:
    """Build one page of `Sessions` from listings that are already encoded, since there can be thousands.

    `reread` notes trees in the index again, from their logs.
    """
    roots = index.roots(request.cwd, begun=request.begun)[request.offset :]
    page = roots[: request.limit]
    found = await index.listings(page)
    if lost := [root for root in page if root not in found]:
        await reread(lost)
        found = await index.listings(page)
    sizes = accumulate(len(found.get(root, b"")) for root in page)
    page = page[: max(1, bisect(list(sizes), _PAGE_BYTES))]
    frame = encode(
        Sessions(sessions=(), warnings=index.warnings, more=len(roots) - len(page), blocked=blocked)
    )
    listings = b",".join(found[root] for root in page if root in found)
    return Encoded(data=frame.replace(b"[]", b"[%b]" % listings, 1))

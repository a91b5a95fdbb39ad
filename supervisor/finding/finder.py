"""The search cache's life. It follows the logs when it is asked or idle, and never delays a commit."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio
import anyio.to_thread

from ...protocol.errors import StorageFailed
from ...protocol.finding import Hits, Spending
from ...protocol.home import Home
from ...protocol.requests import GetUsage, Search
from ..cache import Cache
from ..index import Entry, Mark, mark_of
from . import hits, intake, spend
from .words import Query

T = TypeVar("T")

# One transaction's worth, so that a long catch-up can be cancelled and keeps what it has done.
_BATCH_BYTES = 4 * 2**20


class Finder:
    def __init__(self, home: Home, sessions: Callable[[], Mapping[str, Entry]]) -> None:
        """`sessions` gives every session there is. One whose log may have changed has no mark."""
        self._home, self._sessions = home, sessions
        self._cache = Cache(home.path / "search.db", intake.SCHEMA)
        self._marks: dict[str, Mark] | None = None
        self._using = anyio.Lock()

    async def search(self, request: Search, identify: Callable[[str], str]) -> Hits:
        query, session = Query.of(request.text), request.session and identify(request.session)
        return await self._ask(lambda db: hits.find(db, query, request, session))

    async def usage(self, request: GetUsage, env: Mapping[str, str]) -> Spending:
        return await self._ask(lambda db: spend.add_up(db, request, self._home, env))

    async def catch_up(self) -> None:
        """A failure is left for the next question to report."""
        with suppress(StorageFailed):
            await self._ask(lambda _: None)

    async def _ask(self, question: Callable[[sqlite3.Connection], T]) -> T:
        async with self._using:
            try:
                return await self._answer(question)
            except sqlite3.Error as error:
                self._marks = None
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (
                    sqlite3.SQLITE_FULL,
                    sqlite3.SQLITE_IOERR,
                ):
                    await anyio.to_thread.run_sync(self._cache.discard)
            try:
                return await self._answer(question)
            except sqlite3.Error as error:
                self._marks = None
                raise StorageFailed(
                    f"Cannot use {self._cache.path}: {error}. Check the disk. The file itself can be deleted."
                ) from error

    async def _answer(self, question: Callable[[sqlite3.Connection], T]) -> T:
        sessions = self._sessions()
        behind = await anyio.to_thread.run_sync(self._behind, sessions)
        while behind:
            await anyio.to_thread.run_sync(self._take, behind, sessions)
        return await anyio.to_thread.run_sync(partial(self._within, question))

    def _within(self, question: Callable[[sqlite3.Connection], T]) -> T:
        with self._cache.transaction() as db:
            return question(db)

    def _behind(self, sessions: Mapping[str, Entry]) -> list[tuple[Mark, str]]:
        """Drops the sessions that are gone. Returns those whose logs changed, the oldest last."""
        replaced = not self._cache.path.exists()
        with self._cache.transaction() as db:
            if self._marks is None or replaced:
                self._marks = {row[0]: row[1:] for row in db.execute("SELECT session, size, time FROM logs")}
            marks = self._marks
            if gone := marks.keys() - sessions.keys():
                for session in gone:
                    intake.drop(db, session)
                    del marks[session]
                # Until its segments are merged, the index still holds the words of what was dropped.
                db.execute("INSERT INTO words (words) VALUES ('optimize')")
        now = (
            (entry.mark or mark_of(self._home.sessions / f"{session}.jsonl") or (0, 0), session)
            for session, entry in sessions.items()
        )
        return sorted((each for each in now if each[0] != marks.get(each[1])), key=lambda each: -each[0][1])

    def _take(self, behind: list[tuple[Mark, str]], sessions: Mapping[str, Entry]) -> None:
        taken, size = dict[str, Mark](), 0
        with self._cache.transaction() as db:
            while behind and size < _BATCH_BYTES:
                mark, session = behind.pop()
                size += intake.take(
                    db, self._home.sessions / f"{session}.jsonl", sessions[session].root, mark
                )
                taken[session] = mark
        self._marks = (self._marks or {}) | taken

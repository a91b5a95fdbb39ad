"""One limiter for each provider account, so that a tree backs off as one client and not as twelve."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

import anyio

from ...protocol.tasks import Signal


class Limiter:
    """After a refusal all wait. Then one request goes ahead, and each that is accepted lets two follow."""

    def __init__(self) -> None:
        self.rounds = 0
        """How often the account has been held back. Requests refused together count once."""
        self.streak = 0
        """The rounds since a request was last accepted."""
        self.has_answered = False
        self._until = float("-inf")
        self._window: int | None = None
        self._unanswered = 0
        self._changed = Signal()

    @asynccontextmanager
    async def turn(self, tell: Callable[[str], None]) -> AsyncGenerator[Callable[[], None]]:
        """Wait for leave to send. Yields what to call when the provider starts to answer."""
        await self._wait(tell)
        sent_in, waiting = self.rounds, True
        self._unanswered += 1

        def settle() -> None:
            nonlocal waiting
            self._unanswered -= waiting
            waiting = False
            self._changed.notify()

        def accepted() -> None:
            self.has_answered = True
            # A request from before the last refusal says nothing about the present.
            if waiting and sent_in == self.rounds:
                self.streak = 0
                self._window = self._window + 1 if self._window and self._window < 8 else None
            settle()

        try:
            yield accepted
        finally:
            settle()

    def refused(self, sent_in: int) -> None:
        if sent_in == self.rounds:
            self.rounds += 1
            self.streak += 1
        self._window = 1

    def hold(self, seconds: float) -> None:
        self._until = max(self._until, anyio.current_time() + seconds)

    async def _wait(self, tell: Callable[[str], None]) -> None:
        while True:
            if (left := self._until - anyio.current_time()) > 0:
                tell(f"provider busy, retrying in {max(1, round(left))} s")
                await anyio.sleep_until(self._until)
            elif self._window and self._unanswered >= self._window:
                # A slow request has not been refused, so it must not hold up the others for long.
                with anyio.move_on_after(10) as patience:
                    await self._changed.wait()
                if patience.cancelled_caught and self._window:
                    self._window += 1
            else:
                return

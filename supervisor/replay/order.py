"""A recorded order, and how far a replay has come in it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from .format import Mark

_OF_CALLS = ("call", "output", "cut")


class Order:
    def __init__(self, marks: Sequence[Mark]) -> None:
        self._marks, self._position = marks, 0
        # For each agent, its own marks and those that stop it.
        self._lanes = defaultdict[str, deque[Mark]](deque)
        for mark in marks:
            for agent in {mark.agent, *mark.stops}:
                self._lanes[agent].append(mark)

    @property
    def due(self) -> Mark | None:
        return self._marks[self._position] if self._position < len(self._marks) else None

    @property
    def left(self) -> Sequence[Mark]:
        return self._marks[self._position :]

    def advance(self) -> None:
        mark = self._marks[self._position]
        self._position += 1
        for agent in {mark.agent, *mark.stops}:
            self._lanes[agent].popleft()

    def next_of(self, agent: str) -> Mark | None:
        return next(iter(self._lanes[agent]), None)

    def meets(self, wanted: Mark) -> Mark | None:
        """What the recording has where an agent wants to do this: the same, a stop, or something else."""
        return next(self._ahead(wanted), None)

    def end_of(self, call: Mark) -> Mark | None:
        """Of a call that has begun."""
        own = (mark for mark in self._ahead(call) if mark.call == call.call or call.agent in mark.stops)
        return next(own, None)

    def _ahead(self, wanted: Mark) -> Iterator[Mark]:
        """The calls of one reply run side by side, so each passes over the others."""
        for mark in self._lanes[wanted.agent]:
            if not (wanted.point in _OF_CALLS and mark.point in _OF_CALLS and mark.call != wanted.call):
                yield mark

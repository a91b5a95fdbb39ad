"""A task graph as a fold over its coordinator's log: which tasks are done, which may start, and why not.

The daemon schedules from it, and clients draw it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from operator import not_
from typing import Literal

from pydantic import Field

from . import events as ev
from .base import Frozen, absent
from .errors import InvalidRequest
from .spec import GraphTask, Orders
from .text import some

WORKER = "tasks"
NAME_CHARACTERS = 56
"""Less than a child's name may have, which leaves room for the number of a retry."""

TaskStatus = Literal["queued", "running", "done", "failed", "cancelled", "skipped"]
_NOT_IN_A_NAME = re.compile(r"[#/\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_GIVEN_UP = ("failed", "cancelled")


class TaskReport(Frozen):
    name: str
    status: TaskStatus
    why: str = Field(default="", exclude_if=not_)
    """What a queued task waits for, or why one failed or was skipped."""
    after: tuple[str, ...] = Field(default=(), exclude_if=not_)
    session: str | None = Field(default=None, exclude_if=absent)
    """The child that made its latest try."""


@dataclass
class TaskState:
    task: GraphTask
    status: TaskStatus = "queued"
    """Never `skipped`: that follows from the others, so that a retry undoes it."""
    tries: int = 0
    session: str | None = None
    received: ev.ResultReceived | None = None
    merge: ev.ChildMerged | None = None
    error: str = ""
    """Why its latest try failed."""

    @property
    def next_name(self) -> str:
        """The name of the child that would make its next try, such as `api`, and then `api#2`."""
        return f"{self.task.name}#{self.tries + 1}" if self.tries else self.task.name


@dataclass
class Graph:
    """An event costs the same however many tasks there are. Only `report` looks at them all."""

    tasks: dict[str, TaskState] = field(default_factory=dict[str, TaskState])
    """Each comes after those that it depends on."""
    ready: dict[str, None] = field(default_factory=dict[str, None])
    """The queued tasks that wait only for a slot, in the order in which they get one."""
    stopping: dict[str, None] = field(default_factory=dict[str, None])
    """The names of the children that are still at work on a task that was cancelled."""
    dependents: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    children: dict[str, tuple[str, str]] = field(default_factory=dict[str, tuple[str, str]])
    """By each child's id, its name and its task's."""

    def apply(self, event: ev.AnyEvent) -> None:
        match event:
            case ev.MessageQueued(message=message) if message.orders and message.orders.worker == WORKER:
                self._obey(message.orders)
            case ev.ChildSpawned():
                self._start(event)
            case ev.TaskRefused() if (task := self.tasks.get(event.task)) and task.status == "queued":
                task.error = event.error
                self._move(task, "failed")
            case ev.ResultReceived() if event.child in self.children:
                self.stopping.pop(event.name, None)
                if task := self._tried_by(event.child):
                    task.received = event
                    self._judge(task)
            case ev.ChildMerged() if task := self._tried_by(event.key.child):
                task.merge = event
                if task.received and task.received.result.run == event.key.run:
                    self._judge(task)
            case ev.ResultSuperseded(key=key) if key.child in self.children:
                if (task := self._tried_by(key.child)) and task.status != "cancelled":
                    self._move(task, "running")
                else:
                    self.stopping[self.children[key.child][0]] = None
            case _:
                pass

    def report(self) -> tuple[TaskReport, ...]:
        """Say how each task stands."""
        reports: list[TaskReport] = []
        cause: dict[str, TaskState] = {}
        for name, state in self.tasks.items():
            status, why, after = state.status, "", state.task.after
            if status in _GIVEN_UP:
                cause[name], why = state, state.error if status == "failed" else ""
            elif status == "queued" and (
                lost := next((cause[each] for each in after if each in cause), None)
            ):
                fate = "failed" if lost.status == "failed" else "was cancelled"
                cause[name], status, why = lost, "skipped", f"{lost.task.name} {fate}"
            elif status == "queued":
                unmet = [each for each in after if self.tasks[each].status != "done"]
                why = f"after {listed(unmet, 3)}" if unmet else "waits for a slot"
            reports.append(TaskReport(name=name, status=status, why=why, after=after, session=state.session))
        return tuple(reports)

    def check(self, orders: Orders) -> None:
        """Raise, naming the task, unless the graph can take these orders."""
        in_order(orders.tasks, self.tasks)
        for verb, names, allowed in (
            ("retried", orders.retry, _GIVEN_UP),
            ("cancelled", orders.cancel, ("queued", "running", "failed")),
        ):
            for name in names:
                if name not in self.tasks:
                    raise InvalidRequest(f"There is no task {name[:80]!r}. There are: {listed(self.tasks)}.")
                if self.tasks[name].status not in allowed:
                    found = next(each for each in self.report() if each.name == name)
                    why = f" ({found.why})" if found.why else ""
                    raise InvalidRequest(f"The task {name} is {found.status}{why}, so it cannot be {verb}.")
        if both := [name for name in orders.retry if name in orders.cancel]:
            raise InvalidRequest(f"Either retry or cancel {listed(both)}, not both.")
        if not (orders.tasks or orders.retry or orders.cancel or self.ready):
            raise InvalidRequest("There is no task to add, retry or cancel.")

    def _obey(self, orders: Orders) -> None:
        try:
            added = in_order(orders.tasks, self.tasks)
        except InvalidRequest:
            added = []  # They build on orders that were lost with a damaged line.
        for task in added:
            self.tasks[task.name] = TaskState(task)
            for name in task.after:
                self.dependents.setdefault(name, []).append(task.name)
            self._consider(task.name)
        for state in filter(None, map(self.tasks.get, orders.cancel)):
            if state.status == "running" and state.session:
                self.stopping[self.children[state.session][0]] = None
            self._move(state, "cancelled")
        for state in filter(None, map(self.tasks.get, orders.retry)):
            state.session = state.received = state.merge = None
            self._move(state, "queued")

    def _start(self, spawned: ev.ChildSpawned) -> None:
        name = spawned.spec.name
        state = self.tasks.get(name.partition("#")[0])
        if state and state.next_name == name:
            self.children[spawned.spec.id] = name, state.task.name
            state.tries, state.session = state.tries + 1, spawned.spec.id
            if state.status == "cancelled":
                self.stopping[name] = None
            else:
                self._move(state, "running")

    def _tried_by(self, child: str) -> TaskState | None:
        """Return the task whose latest try this child is."""
        state = self.tasks[self.children[child][1]] if child in self.children else None
        return state if state and state.session == child else None

    def _judge(self, state: TaskState) -> None:
        """A task is done once its work is in the graph's files, even by a merge after a failure."""
        assert state.received
        result = state.received.result
        merge = state.merge if state.merge and state.merge.key.run == result.run else None
        if merge.landed if merge else result.status == "completed":
            self._move(state, "done")
        elif state.status != "cancelled":
            trouble = merge and (merge.error or f"It conflicts in {listed(merge.conflicts)}.")
            state.error = result.error or f"Its work was not merged. {trouble}"
            self._move(state, "failed")

    def _move(self, state: TaskState, status: TaskStatus) -> None:
        state.status = status
        for name in (state.task.name, *self.dependents.get(state.task.name, ())):
            self._consider(name)

    def _consider(self, name: str) -> None:
        state = self.tasks[name]
        # Backwards, since the later ones end later: a task that follows a thousand is not a thousand looks.
        if state.status == "queued" and all(
            self.tasks[each].status == "done" for each in state.task.after[::-1]
        ):
            self.ready[name] = None
        else:
            self.ready.pop(name, None)


def in_order(tasks: Sequence[GraphTask], known: Collection[str] = ()) -> list[GraphTask]:
    """Put each task after those that it depends on. Raises for a cycle, and for a wrong name."""
    named: dict[str, GraphTask] = {}
    for task in tasks:
        name = task.name
        if not 0 < len(name) <= NAME_CHARACTERS or _NOT_IN_A_NAME.search(name):
            raise InvalidRequest(
                f"{name[:80]!r} cannot name a task. "
                f"Use 1 to {NAME_CHARACTERS} printable characters on one line, without # or /."
            )
        if name in named or name in known:
            raise InvalidRequest(f"There is already a task named {name}. Give each a name of its own.")
        if not task.task.strip():
            raise InvalidRequest(f"The task {name} is empty. Say what should be done.")
        named[name] = task
    for task in tasks:
        if unknown := [name for name in task.after if name not in named and name not in known]:
            raise InvalidRequest(
                f"The task {task.name} comes after {unknown[0][:80]!r}, but there is no such task. "
                f"There are: {listed([*known, *named])}."
            )
    sorter = TopologicalSorter[str](dict.fromkeys(named, ()))
    for task in tasks:
        sorter.add(task.name, *(name for name in task.after if name in named))
    try:
        return [named[name] for name in sorter.static_order()]
    except CycleError as error:
        cycle: list[str] = error.args[1][::-1]
        shown = " after ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]])
        raise InvalidRequest(f"These tasks wait for each other: {shown}. Remove one `after`.") from None


def progress(reports: Sequence[TaskReport]) -> str:
    """Count the tasks in a phrase, such as `3 of 9 tasks done, 4 running, 2 queued`."""
    counts: Mapping[str, int] = Counter(each.status for each in reports)
    others = ("running", "queued", "failed", "skipped", "cancelled")
    done = f"{counts['done']} of {len(reports)} {'task' if len(reports) == 1 else 'tasks'} done"
    return ", ".join([done, *(f"{counts[status]} {status}" for status in others if counts[status])])


def orders_text(orders: Orders) -> str:
    """Word orders for a transcript."""
    asked = (
        ("Run", [task.name for task in orders.tasks]),
        ("Retry", orders.retry),
        ("Cancel", orders.cancel),
    )
    said = (
        f"{verb} the {'tasks' if names[1:] else 'task'} {listed(names)}." for verb, names in asked if names
    )
    return " ".join(said) or "Go on with the tasks."


def listed(names: Iterable[str], most: int = 12) -> str:
    """Name the first few, and count the others."""
    return some(list(names), most) or "none"

"""One session's background jobs: commands that outlive the call that started them."""

from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import anyio

from ...protocol.content import ending_in_words
from ...protocol.errors import LimitReached, NotFound
from ...protocol.events import JobEnded, JobStarted
from ...protocol.spec import Access
from ...protocol.tasks import Tasks
from .sandbox.command import RunningCommand

MAX_JOBS = 16
_SHOWN_CHARACTERS = 500


@dataclass(frozen=True)
class Clearance:
    """How a command was allowed to run. Input to it is judged in the same way."""

    access: Access
    escalate: str | None
    no_sandbox: str | None


@dataclass
class RunningJob:
    id: str
    command: RunningCommand
    clearance: Clearance
    explain: Callable[[str], Awaitable[list[str]]]
    """Gives Axl's notes on some of its output, such as what the sandbox stopped."""
    why: str | None = None
    """Why it was stopped, if it was."""
    watchers: int = 0
    over: anyio.Event = field(default_factory=anyio.Event)
    """It has ended, and the log says so."""

    @property
    def state(self) -> str:
        return ending_in_words(self.command.exit_code, self.why) if self.over.is_set() else "is running"

    @contextmanager
    def watched(self) -> Generator[None]:
        """Mark a call that will itself tell the model if the job ends meanwhile."""
        self.watchers += 1
        try:
            yield
        finally:
            self.watchers -= 1

    async def stop(self, why: str | None = None) -> None:
        """End it, and wait until that is recorded, even in a cancelled task."""
        if not self.command.finished.is_set():
            self.why = why
        await self.command.end()
        with anyio.CancelScope(shield=True):
            await self.over.wait()


class Jobs:
    """Numbers the jobs, and records the start and the end of each."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._jobs: dict[str, RunningJob] = {}
        self._started = 0

    @property
    def running(self) -> list[RunningJob]:
        return [job for job in self._jobs.values() if not job.over.is_set()]

    def find(self, name: str) -> RunningJob:
        if name not in self._jobs:
            raise NotFound(f"There is no job {name[:40]!r}. Jobs: {', '.join(self._jobs) or 'none'}.")
        return self._jobs[name]

    def make_room(self) -> None:
        """Raise unless another job may start, and forget the oldest of those that have ended."""
        if len(self.running) >= MAX_JOBS:
            raise LimitReached(f"{MAX_JOBS} jobs are running already. Stop one first.")
        for name in [name for name, job in self._jobs.items() if job.over.is_set()][:-MAX_JOBS]:
            del self._jobs[name]

    def next_id(self, started_before: int) -> str:
        """Take a number. `started_before`: how many jobs the session's log has, from earlier kits too."""
        self._started = max(self._started, started_before) + 1
        return str(self._started)

    def follow(
        self,
        job: RunningJob,
        text: str,
        record: Callable[[JobStarted | JobEnded], Awaitable[None]],
        seconds: float | None = None,
    ) -> None:
        """Keep a job until it ends, or for `seconds`. `text` is its command, redacted."""
        command, text = job.command, text[:_SHOWN_CHARACTERS]

        async def follow() -> None:
            try:
                await record(JobStarted(job=job.id, command=text))
                async with command.time_limit(seconds):
                    await command.finished.wait()
                if not command.finished.is_set():
                    job.why = f"Its timeout of {seconds:g} s was over"
                    await command.end()
                output, known = command.capture.last_lines(), job.watchers > 0
                notes = () if known else await job.explain(output)
                await record(
                    JobEnded(
                        job=job.id,
                        command=text,
                        exit_code=command.exit_code,
                        why=job.why,
                        output="\n".join((output, *notes)).strip("\n"),
                        known=known,
                    )
                )
            finally:
                job.over.set()

        # It raises if the session has just ended, which has also ended the command.
        with suppress(RuntimeError):
            self._tasks.start_soon(follow)
            self._jobs[job.id] = job

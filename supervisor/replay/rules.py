"""What people may do to a tree that is recorded or replayed. It loads `replay/` only for such a tree."""

from typing import TYPE_CHECKING

from ...protocol.errors import Conflict, InvalidRequest
from ...protocol.requests import Options
from ...protocol.spec import REPLAY
from ..core.endings import Ending
from ..core.schedule import Schedule
from ..core.session import Session

if TYPE_CHECKING:
    from .opening import RecordingOption

_AGAIN = "Start it again with `axl run --replay`, or start a new session."


class Recordable(Schedule):
    """The live schedule of a daemon that can record and replay. The recorder and the player extend it."""

    def allow_steering(self) -> None:
        if self.fixed:
            raise Conflict(
                "This tree is being recorded or replayed, and what a person does to it could not be "
                f"repeated. Wait for it, or stop all of it with `axl interrupt {self._tree.root.id}`."
            )

    async def allow_work(self, options: Options | None = None) -> None:
        if options and options.uses_recording:
            raise InvalidRequest(
                "Only the first prompt of a new session can be recorded or replayed, since a replay starts "
                "with no history. Start a new session, and put all that the run needs into one prompt."
            )
        if self._is_replay():
            raise Conflict(f"This session is a replay, so it has no model to go on with. {_AGAIN}")
        await self._notice_break()
        self._tree.schedule.allow_steering()

    async def allow_message(self, options: Options) -> "RecordingOption | None":
        if options.uses_recording and not self._tree.root.state.run:
            return await recording_for(options, options.cwd or self._tree.root.spec.cwd)
        await self.allow_work(options)
        return None

    async def allow_resume(self, session: Session) -> None:
        """A replay that was paused is ended instead, so that whoever waits for it is told."""
        tree = self._tree
        if self._is_replay() and tree.root.state.pause:
            tree.schedule = Recordable(tree)
            why = f"The replay was cut short. {tree.root.state.pause.detail} {_AGAIN}"
            await tree.end(tree.root, Ending("failed", "replay", why), own=False)
            raise Conflict(why)
        if not (self.fixed and session is tree.root):
            await self.allow_work()
        await self._notice_break()

    def _is_replay(self) -> bool:
        return (self._tree.root.spec.model_name or "").startswith(REPLAY)

    async def _notice_break(self) -> None:
        """Stop recording if a pause has cut the recording short."""
        tree, pause = self._tree, self._tree.root.state.pause
        if tree.prompt.mode.record and tree.root.state.run == 1 and pause and pause.reason != "quota":
            tree.schedule = _Unrecorded(tree)
            await tree.warn(f"{pause.detail} The run goes on, but is not recorded. Record it again.")


class _Unrecorded(Recordable):
    """The rest of a run whose recording broke off. Whoever waits for that recording must not see success."""

    async def conclude(self, ending: Ending) -> Ending:
        self._tree.schedule = Recordable(self._tree)
        if ending.status != "completed":
            return ending
        return Ending("failed", "replay", "The run ended, but a pause cut its recording. Record it again.")


async def recording_for(options: Options, cwd: str) -> "RecordingOption | None":
    """Check the recording that these options ask to make or replay, if they do."""
    if not options.uses_recording:
        return None
    from . import opening

    return await opening.recording_for(options, cwd)

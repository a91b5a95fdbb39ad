"""The `Workspace` whose tools run on a node. The gate, with its policy and redaction, stays in the daemon."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from ...agents.models.port import ToolSpec
from ...agents.tools.commands.shell import CommandAction
from ...agents.tools.port import Action, Bounds, Tool, Yielded
from ...agents.tools.surroundings import Surroundings
from ...agents.tools.workspace import LocalWorkspace
from ...policies.paths import PathRules, Right
from ...protocol.content import ToolResult
from ...protocol.errors import AxlError
from ...protocol.media import is_text
from ..changes.disk import LARGEST_FILE
from . import frames as f
from .link import Link, NodeLost
from .site import Site

_STOP_SECONDS = 4


@dataclass(frozen=True)
class _RemoteTool:
    spec: ToolSpec
    ordered: bool
    plan: Callable[[Mapping[str, object]], Awaitable[Action]]

    async def prepare(self, arguments: Mapping[str, object]) -> Action:
        return await self.plan(arguments)


class RemoteWorkspace:
    def __init__(self, around: Surroundings, site: Site, tasks: TaskGroup, last: Callable[[], bool]) -> None:
        """`last` says, as this closes, whether the site has no more use."""
        self._around, self._site, self._last = around, site, last
        self._jobs_on: Link | None = None
        self.tools: Mapping[str, Tool] = {
            name: _RemoteTool(tool.spec, tool.ordered, partial(self._prepare, name))
            for name, tool in LocalWorkspace(around, tasks).tools.items()
        }

    @property
    def busy(self) -> bool:
        """As of its last call."""
        return bool(self._jobs_on and self._jobs_on.open)

    async def lend(self, file: Path) -> Path | None:
        if (await anyio.Path(file).stat()).st_size > LARGEST_FILE:
            return None
        request = f.Lend(session=self._around.context.place.session, name=file.name)
        with suppress(AxlError):
            link = await self._site.ready()
            return Path((await link.call(request, f.Lent, await anyio.Path(file).read_bytes()))[0].path)
        return None

    async def stop(self) -> None:
        self._jobs_on = None
        self._site.listeners.pop(session := self._around.context.place.session, None)
        if link := self._site.link:
            with link.briefly(_STOP_SECONDS), suppress(AxlError):
                await link.call(f.Stop(session=session), f.Done)
                await self._site.checkpoint(link)

    async def aclose(self) -> None:
        await (self._site.release() if self._last() else self.stop())

    async def _prepare(self, tool: str, arguments: Mapping[str, object]) -> Action:
        if any(hook.on == "after_tool" for hook in self._around.context.place.settings.hooks):
            self._site.outdated()
        # Preparing changes nothing, so this alone is safe to repeat.
        with suppress(NodeLost):
            return await self._prepare_on(await self._site.ready(), tool, arguments)
        return await self._prepare_on(await self._site.ready(), tool, arguments)

    async def _prepare_on(self, link: Link, tool: str, arguments: Mapping[str, object]) -> Action:
        found = await prepare(self._around, self._site, link, tool, arguments)
        rights: dict[Path, Right] = {Path(path): right for path, right in found.rights.items()}
        rules = PathRules(rights, tuple(map(Path, found.protected)))
        return CommandAction(
            found.risk,
            partial(self._run, link, found),
            found.detail,
            tuple(map(Path, found.paths)),
            found.escalate,
            bounds=Bounds(rules, Path(found.workspace)),
            no_sandbox=found.no_sandbox,
        )

    async def _run(self, link: Link, found: f.Prepared) -> ToolResult:
        if not link.open:
            raise AxlError(f"The Ray node {link.node} was lost before this call began. Make it again.")
        changes = found.risk != "read" and self._around.context.authority.access != "read"
        checkpoint = partial(self._site.checkpoint, link, scan=found.risk != "write")
        try:
            ran, _ = await link.call(f.Run(action=found.action), f.Ran)
            self._jobs_on = link if ran.busy else None
            result = (
                await anyio.to_thread.run_sync(self._redacted, ran.result) if ran.result.files else ran.result
            )
            try:
                if changes:
                    await checkpoint()
            except NodeLost:
                raise
            except AxlError as error:
                text = f"{result.text}\n[Its changes could not be checkpointed. {error}]"
                return result.model_copy(update={"text": text, "error": True})
            return result
        except NodeLost as lost:
            raise AxlError(
                f"{lost} This call was running there, and was not repeated. Its outcome is unknown, and its "
                "changes to your files may be lost. Check what it did before you repeat it."
            ) from lost
        except anyio.get_cancelled_exc_class():
            if changes:
                with link.briefly(_STOP_SECONDS), suppress(AxlError):
                    await checkpoint()
            raise

    def _redacted(self, result: Yielded) -> Yielded:
        """The gate stores files as they are, and the node did not know the secrets."""
        redact = self._around.redact
        files = (
            file.model_copy(update={"data": redact(file.data.decode(errors="replace")).encode()})
            if is_text(file.media_type)
            else file
            for file in result.files
        )
        return result.model_copy(update={"files": tuple(files)})


async def prepare(
    around: Surroundings, site: Site, link: Link, tool: str, arguments: Mapping[str, object]
) -> f.Prepared:
    context, place = around.context, around.context.place
    site.listeners[place.session] = lambda tail: context.listener.output(around.redact(tail))
    request = f.Prepare(
        session=place.session,
        name=place.name,
        authority=context.authority,
        sandbox=place.settings.sandbox,
        marks=tuple(around.marks),
        tool=tool,
        arguments=dict(arguments),
        known_as=str(place.workspace),
    )
    return (await link.call(request, f.Prepared))[0]

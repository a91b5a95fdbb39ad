"""Keeps one worktree on a node: places it, checkpoints it, and places it again when the node is lost."""

from collections.abc import AsyncGenerator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import anyio

from ....agents.tools.tool import ToolEnv
from ....protocol.errors import AxlError, BadConfiguration
from ....protocol.tasks import Tasks
from ....protocol.text import some
from . import frames as f
from .checkout import BESIDE
from .cluster import Cluster
from .link import NodeLink, NodeLost
from .mirror import Mirror

_PLACINGS = 3
_RELEASE_SECONDS = 8
_GONE = (
    "Your files have all that your finished calls did to them. Background jobs, your git commits, "
    "temporary files, and ignored files that commands made are gone."
)


class SiteOwner(Protocol):
    """The session that owns the worktree."""

    @property
    def cpus(self) -> float: ...
    @property
    def wants_sandbox(self) -> bool: ...
    async def keys(self) -> Collection[str]:
        """What must reach no node."""
        ...

    def cluster(self) -> Cluster: ...
    def activity(self, what: str) -> None: ...
    async def notice(self, text: str, *, warning: bool = False) -> None: ...
    async def short_of_cpus(self) -> None:
        """Called every second while it waits for them."""

    async def set_up(self, link: NodeLink) -> str | None:
        """Make a new node ready to work in. Returns what the models should know of how that went."""


class Site:
    def __init__(self, owner: SiteOwner, mirror: Mirror, tasks: Tasks) -> None:
        self.owner = owner
        self.root: Path | None = None
        """Of the checkout on the latest node."""
        self.notes: list[str] = []
        """For the model of each session that works here."""
        self.listeners: dict[str, ToolEnv] = {}
        """By session, its latest call's: where the output of its commands and the ends of its jobs go."""
        self.mirror, self._tasks = mirror, tasks
        self._link: NodeLink | None = None
        self._applied = 0
        self._unsaved: set[str] = set()
        self._behind = False
        self._placing, self._syncing = anyio.Lock(), anyio.Lock()

    @property
    def link(self) -> NodeLink | None:
        return self._link if self._link and self._link.open else None

    @property
    def lost(self) -> bool:
        return bool(self._link and not self._link.open)

    def moved(self, why: str) -> None:
        self.notes.append(f"{why}, so you go on in a fresh copy of your worktree. {_GONE}")

    async def ready(self, *, set_up: bool = True) -> NodeLink:
        """The link to a node that has the present files, and waits for one if need be."""
        async with self._placing:
            for attempts_left in reversed(range(_PLACINGS)):
                if self._link and self.lost:
                    why, self._link = f"The Ray node {self._link.node} was lost", None
                    self.moved(why)
                    await self.owner.notice(f"{why}. Going on from the last checkpoint.", warning=True)
                try:
                    link = self._link or await self._place(set_up)
                    if self._behind:
                        async with self._syncing:
                            await self._push(link)
                    return link
                except NodeLost:
                    if not attempts_left:
                        break
        raise AxlError(
            f"{_PLACINGS} Ray nodes in a row were lost as the worktree was set up. See Ray's logs."
        )

    def outdated(self) -> None:
        """Something may have changed the daemon's copy."""
        self._behind = True

    async def checkpoint(self, link: NodeLink, *, scan: bool = True) -> None:
        async with self._syncing:
            await self._pull(link, scan)

    @asynccontextmanager
    async def in_step(self) -> AsyncGenerator[None]:
        """For the block, the daemon's copy is up to date. The node gets what the block changes in it."""
        async with self._syncing:
            if link := self.link:
                with suppress(NodeLost):
                    await self._push(link)
                    await self._pull(link, scan=True)
            try:
                yield
            finally:
                self._behind = True

    async def release(self) -> None:
        """End all commands, take a last checkpoint, and give up the actor. A dead node cannot hold it up."""
        link, self._link = self._link, None
        if link:
            with link.briefly(_RELEASE_SECONDS), suppress(AxlError):
                async with self._syncing:
                    await link.call(f.Stop(session=None), f.NodeDone)
                    if self._behind:
                        await self._push(link)
                    await self._pull(link, scan=True)
            link.close()

    async def _place(self, set_up: bool) -> NodeLink:
        owner = self.owner

        async def waiting() -> None:
            owner.activity(f"waiting for {counted(owner.cpus)} on the Ray cluster")
            await owner.short_of_cpus()

        owner.activity("asking the Ray cluster for a node")
        node, channel = await owner.cluster().place(owner.cpus, waiting)
        link = NodeLink(node, channel, self._show)
        self._tasks.start_soon(link.run, partial(self._silence, link))
        try:
            owner.activity(f"moving to the Ray node {node}")
            await self._furnish(link)
            await owner.notice(f"Works on the Ray node {node}, with {counted(owner.cpus)}.")
            if set_up and (note := await owner.set_up(link)):
                self.notes.append(note)
        except BaseException:
            link.close()
            raise
        finally:
            owner.activity("")
        self._link = link
        return link

    async def _furnish(self, link: NodeLink) -> None:
        try:
            await link.call(f.NodeHello(sandbox=self.owner.wants_sandbox), f.NodeDone)
        except NodeLost:
            raise
        except AxlError as error:
            raise BadConfiguration(f"The Ray node {link.node} cannot be used. {error}") from error
        async with self._syncing:
            goods = await self.mirror.ship(await self.owner.keys())
            self._applied, self._behind = 0, False
        opened, _ = await link.call(goods.opening, f.Opened, goods.history)
        await link.call(goods.filling, f.NodeDone, goods.blobs)
        if self.root not in (None, Path(opened.root)):
            self.notes.append(f"What was in {self.root} is now in {opened.root}.")
        self.root = Path(opened.root)
        if goods.withheld:
            text = (
                f"Not sent to the Ray node, for holding a provider's key: {', '.join(goods.withheld[:20])}."
            )
            await self.owner.notice(text, warning=True)

    async def _pull(self, link: NodeLink, scan: bool) -> None:
        collected, parcel = await link.call(
            f.CollectChanges(applied=self._applied, scan=scan), f.CollectedChanges
        )
        await self.mirror.take(collected, parcel)
        self._applied = collected.number
        if unsaved := sorted(set(collected.unsaved) - self._unsaved):
            self._unsaved.update(unsaved)
            text = f"Over 100 MiB, so never merged, and lost when the node is released: {some(unsaved)}."
            self.notes.append(text)
            await self.owner.notice(text, warning=True)

    async def _push(self, link: NodeLink) -> None:
        update, parcel = await self.mirror.outgoing(await self.owner.keys())
        if update.changes:
            updated, _ = await link.call(update, f.Updated, parcel)
            self.mirror.delivered(update)
            self.notes += [
                f"{path} changed here just as other changes to it arrived. Those are in {path}{BESIDE}: "
                "bring them in, and delete that file."
                for path in updated.beside
            ]
        self._behind = False

    def _silence(self, link: NodeLink, silent: bool) -> None:
        if link is self._link:
            self.owner.activity(f"waiting for the Ray node {link.node}" if silent else "")
            for env in self.listeners.values():
                env.context.output(f"[The Ray node {link.node} is not answering.]" if silent else "")

    def _show(self, output: f.Output) -> None:
        if not (env := self.listeners.get(output.session)):
            return
        if ended := output.ended:
            redacted = {"command": env.redact(ended.command), "output": env.redact(ended.output)}
            self._tasks.start_soon(env.context.record_job, ended.model_copy(update=redacted))
        else:
            env.context.output(env.redact(output.tail))


def counted(cpus: float) -> str:
    return f"{cpus:g} CPU{'' if cpus == 1 else 's'}"

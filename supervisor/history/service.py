"""The requests about history."""

import anyio
import anyio.to_thread

from ...protocol import reports, requests
from ..forest import Forest, node
from ..services import Services
from . import arrival
from .fork import branch
from .snapshot import Snapshot, top_of


class History:
    def __init__(self, services: Services, forest: Forest, arrivals: anyio.Lock) -> None:
        """`arrivals` is held from the check that ids are free until their logs are written."""
        self._services, self._forest, self._arrivals = services, forest, arrivals

    async def fork(self, request: requests.Fork, identity: str) -> reports.Copied:
        # A client repeats its request after a crash, which may have come after the fork was made.
        if arrival.exists(self._services.home, identity):
            return await self._report(identity, ())
        async with self._forest.hold(request.session) as (tree, top):
            made = await branch(self._services.files.workspaces, tree, top, request.at, identity)
        async with self._arrivals:
            await self._add(made.logs)
        return await self._report(identity, made.notes)

    async def _add(self, logs: Snapshot) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(arrival.write_logs, self._services.home, logs)
            await self._forest.admit(top_of(logs), list(logs))

    async def _report(self, root: str, notes: tuple[str, ...]) -> reports.Copied:
        async with self._forest.hold(root) as (tree, session):
            return reports.Copied(session=root, tree=node(tree, session), notes=notes)

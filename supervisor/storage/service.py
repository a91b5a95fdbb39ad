"""The requests about artifacts and storage."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from ...protocol import requests
from ...protocol.base import Frozen
from ...protocol.content import Artifact
from ...protocol.wire import Hello
from ..forest import Forest
from ..services import Services
from ..session import Session
from ..tree import Tree
from .access import OwnTree
from .transfers import Transfers


class StorageService:
    def __init__(self, services: Services, forest: Forest) -> None:
        self._artifacts, self._forest = services.artifacts, forest
        self._transfers = Transfers(services.artifacts)

    async def answer(self, request: requests.Upload | requests.Download, hello: Hello) -> Frozen:
        match request:
            case requests.Upload():
                self._artifacts.storage.env = hello.caller.env
                return await self._transfers.upload(request, hello.client_id)
            case requests.Download():
                if request.session is None:
                    return await self._transfers.download(request, self._artifacts.put_by(hello.client_id))
                async with self._forest.hold(request.session) as (tree, _):
                    return await self._transfers.download(request, OwnTree(tree))

    @asynccontextmanager
    async def attached(
        self, request: requests.Send, tree: Tree, session: Session, hello: Hello
    ) -> AsyncGenerator[tuple[Artifact, ...]]:
        """A message's attachments, safe from collection until the block has logged them."""
        artifacts, client = self._artifacts, hello.client_id
        found: list[Artifact] = []
        for each in request.attachments:
            by = OwnTree(tree) if OwnTree(tree).may_read(each.sha256) else artifacts.put_by(client)
            if by.may_read(each.sha256):
                await artifacts.hold(client, each.sha256)
            found.append(each.model_copy(update={"size": await artifacts.size(by, each.sha256)}))
        yield tuple(found)
        for each in found:
            artifacts.release(client, each.sha256)

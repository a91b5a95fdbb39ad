"""The requests about artifacts and storage."""

from ...protocol import requests
from ...protocol.base import Frozen
from ...protocol.wire import Hello
from ..forest import Forest
from ..services import Services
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

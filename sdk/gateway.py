"""A link to a gateway, which is never told this machine's folder and environment."""

import json

from .transport import Transport


class GatewayLink:
    """The link drops `caller` itself, so that no way of calling `connect` can send keys elsewhere."""

    def __init__(self, link: Transport) -> None:
        self._link = link
        self._greeted = False

    async def send(self, frame: bytes) -> None:
        if not self._greeted:
            self._greeted = True
            hello = {key: value for key, value in json.loads(frame).items() if key != "caller"}
            frame = json.dumps(hello).encode()
        await self._link.send(frame)

    async def receive(self) -> bytes:
        return await self._link.receive()

    async def aclose(self) -> None:
        await self._link.aclose()

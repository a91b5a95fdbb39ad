"""A limit on the WebSocket frames that the server deals with itself, and that no route's limits see."""

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

CHATTER_PER_SECOND = 200
_SCRAP_BYTES = 64


class Sockets(WebSocketsSansIOProtocol):
    _second = _chatter = 0

    def handle_ping(self) -> None:
        if self._tolerates():
            super().handle_ping()

    def handle_pong(self, event: Frame) -> None:
        if self._tolerates():
            super().handle_pong(event)

    def handle_cont(self, event: Frame) -> None:
        if event.fin or len(event.data) >= _SCRAP_BYTES or self._tolerates():
            super().handle_cont(event)

    def _tolerates(self) -> bool:
        second = int(self.loop.time())
        self._second, self._chatter = second, self._chatter + 1 if second == self._second else 1
        if self._chatter > CHATTER_PER_SECOND:
            self.transport.abort()
        return not self.transport.is_closing()

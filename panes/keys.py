"""A terminal's bytes as Textual's events, for the panes' driver and the root's."""

import codecs
from collections.abc import Iterable

from textual._xterm_parser import XTermParser
from textual.message import Message


class KeyReader:
    def __init__(self) -> None:
        self._parser = XTermParser()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def feed(self, data: bytes) -> Iterable[Message]:
        # Some terminals send Shift+Enter as Alt+Enter, which Textual reads as Enter.
        text = self._decode(b"\n" if data == b"\x1b\r" else data)
        # The parser takes an empty text for the end of input.
        return self._parser.feed(text) if text else ()

    def tick(self) -> Iterable[Message]:
        """Only the silence after it tells the Escape key from the start of a sequence."""
        return self._parser.tick()

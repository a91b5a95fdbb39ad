"""What a tree has beyond Axl's own: the library, catalogs, MCP servers and hooks. Its sessions share them."""

from collections.abc import Mapping
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from ..agents.library import Library, load_library
from ..agents.tools.port import Tool
from ..protocol.home import Home
from .terms import Terms


class Extensions:
    def __init__(self, tasks: TaskGroup) -> None:
        self.library = Library()
        self._tasks = tasks
        self._terms: Terms | None = None
        self._lock = anyio.Lock(fast_acquire=True)

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.library.tools()

    @property
    def tool_names(self) -> tuple[str, ...]:
        """What a child's `tools` may name beside the built-in ones."""
        return tuple(self.tools)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.library.warnings

    async def load(self, home: Home, terms: Terms, cwd: Path) -> None:
        async with self._lock:
            if terms is not self._terms:
                self.library = await anyio.to_thread.run_sync(
                    load_library, cwd, home, terms.env, terms.trusted
                )
                self._terms = terms

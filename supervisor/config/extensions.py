"""What a tree has beyond Axl's own: the library, catalogs and MCP servers. Its sessions share them."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from ...agents.library.loading import Library, load_library
from ...agents.tools.outside import OutsideTool
from ...agents.tools.tool import HookMemory, Tool
from ...protocol.errors import BadConfiguration
from ...protocol.home import Home
from ...protocol.layers import Layer
from ...protocol.settings import Settings
from ...protocol.tasks import Tasks, background
from .terms import Terms

if TYPE_CHECKING:
    from ...agents.tools.catalogs.catalog import Catalog
    from ...agents.tools.mcp.entries import ServerEntry
    from ...agents.tools.mcp.server import Server


@dataclass
class Declared:
    """What the files and the settings say. Nothing has been started for it."""

    catalogs: dict[str, "Catalog"] = field(default_factory=dict[str, "Catalog"])
    operations: list[OutsideTool] = field(default_factory=list[OutsideTool])
    credentials: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    """The catalogs' variables, which no command may see."""
    entries: dict[str, "ServerEntry"] = field(default_factory=dict[str, "ServerEntry"])
    warnings: list[str] = field(default_factory=list[str])


class Extensions:
    def __init__(self, tasks: Tasks) -> None:
        self.library = Library()
        self.declared = Declared()
        self.servers: dict[str, Server] = {}
        self.hook_memory = HookMemory()
        self._tasks = tasks
        self._terms: Terms | None = None
        self._started: Terms | None = None
        self._lock = anyio.Lock(fast_acquire=True)

    @property
    def tools(self) -> Mapping[str, Tool]:
        served = (tool for server in self.servers.values() for tool in server.tools)
        return {**self.library.tools(), **{t.spec.name: t for t in (*self.declared.operations, *served)}}

    @property
    def warnings(self) -> tuple[str, ...]:
        problems = (server.problem for server in self.servers.values() if server.problem)
        return (*self.library.warnings, *self.declared.warnings, *problems, *self.skipped)

    @property
    def skipped(self) -> list[str]:
        """Name what the servers offer and cannot be used."""
        found = [each for server in self.servers.values() for each in server.skipped]
        owners: dict[str, str] = {}
        for tool in (tool for server in self.servers.values() for tool in server.tools):
            if (name := tool.spec.name) in owners:
                found.append(
                    f"The MCP server {tool.group} hides {name} of {owners[name]}. Rename one of them."
                )
            owners[name] = tool.group
        return found

    def sections(self, offered: Mapping[str, Tool]) -> list[str]:
        """For the system prompt: how each server whose tools are offered says to use them."""
        return [
            f"# Notes from the MCP server {name}\n{server.instructions}"
            for name, server in self.servers.items()
            if server.instructions and any(tool.spec.name in offered for tool in server.tools)
        ]

    async def load(self, home: Home, terms: Terms, cwd: Path) -> None:
        """Read what `terms` name, unless that is done."""

        def read() -> tuple[Library, Declared]:
            return load_library(cwd, home, terms.env, terms.trusted), declared_in(terms)

        async with self._lock:
            if terms is not self._terms:
                self.library, self.declared = await anyio.to_thread.run_sync(read)
                self._terms = terms

    async def connect(
        self, home: Home, secrets: Callable[[], tuple[str, ...]], wanted: Callable[[str], bool] | None = None
    ) -> None:
        """After `load`. A server whose entry is unchanged keeps its connection from prompt to prompt."""
        stored = await anyio.to_thread.run_sync(secrets) if self.declared.entries else ()
        terms, entries = self._terms, self.declared.entries
        if terms and terms is not self._started and (entries or self.servers):
            from ...agents.tools.mcp.server import Server

            self._started, before, self.servers = terms, self.servers, {}
            hidden = (*stored, *self.declared.credentials.values(), terms.settings.api_key or "")
            env = {name: value for name, value in terms.env.items() if name not in self.declared.credentials}
            for name, entry in entries.items():
                if wanted is None or wanted(name):
                    # One that hung is tried again in the background, so that it delays only one prompt.
                    old = before.get(name)
                    same = old and old.entry == entry and (old.hung or not old.problem)
                    self.servers[name] = (
                        before.pop(name) if same else Server(entry, env, hidden, home, self._tasks)
                    )
                    self.servers[name].start()
            for server in before.values():
                self._tasks.start_soon(server.aclose)
        for server in list(self.servers.values()):
            await server.settle()

    async def aclose(self) -> None:
        servers, self.servers, self._started = self.servers, {}, None
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for server in servers.values():
                    tasks.start_soon(server.aclose)


@asynccontextmanager
async def connected(
    home: Home,
    secrets: Callable[[], tuple[str, ...]],
    terms: Terms,
    cwd: str,
    servers: Callable[[str], bool] | None = None,
) -> AsyncGenerator[Extensions]:
    """Provide the folder's catalogs and MCP servers, for the length of the block."""
    async with background() as tasks:
        extensions = Extensions(tasks)
        try:
            await extensions.load(home, terms, Path(cwd))
            await extensions.connect(home, secrets, servers)
            yield extensions
        finally:
            await extensions.aclose()


def declared_in(terms: Terms) -> Declared:
    """Call it in a thread. It imports nothing for a project that declares nothing."""
    declared = Declared(
        credentials={key: terms.env[key] for key in terms.sources.credentials if key in terms.env}
    )
    if terms.sources.catalogs:
        _read_catalogs(terms, declared)
    sources = terms.sources.servers
    if (
        terms.servers
        or any(file.servers for file in terms.setups.trusted)
        or any(not isinstance(each, Layer) or "mcp_servers" in each.values for each in sources)
    ):
        _read_entries(terms, declared)
    return declared


def _read_catalogs(terms: Terms, declared: Declared) -> None:
    from ...agents.tools.catalogs.loading import read_catalog, tools_of
    from ...agents.tools.catalogs.request import credential_names

    for source in terms.sources.catalogs:
        try:
            if source.problem:
                raise BadConfiguration(source.problem)
            catalog = read_catalog(source.path, source.data, source.name, source.setting, source.parts)
        except BadConfiguration as error:
            declared.warnings.append(f"Skipped a catalog. {error}.")
            continue
        if (earlier := declared.catalogs.get(catalog.name)) and earlier.path.parent == catalog.path.parent:
            declared.warnings.append(f"Skipped {earlier.path}: {catalog.path} has the same name.")
        declared.catalogs[catalog.name] = catalog
    for catalog in declared.catalogs.values():
        declared.warnings += catalog.warnings
        declared.operations += tools_of(catalog, terms.env)
        declared.credentials |= {key: terms.env[key] for key in credential_names(catalog) if key in terms.env}


def _read_entries(terms: Terms, declared: Declared) -> None:
    from ...agents.tools.mcp.entries import Entries, from_file, from_table

    found: Entries = {}
    setups, env = terms.setups, {**terms.env, **terms.setups.env}
    # Axl's own files win over other tools'.
    for file in setups.trusted:
        if kept_out := file.programs_for_any_folder if file in setups.waiting else []:
            setups.empty_folder.mkdir(exist_ok=True)
        for name, entry in file.servers.items():
            folder = setups.empty_folder if name in kept_out else file.folder
            found |= from_table({name: entry}, str(file.path), folder, env, declared.warnings)
    for source in terms.sources.servers:
        if isinstance(source, Layer):
            table = Settings.model_validate(source.values).mcp_servers
            place = partial(source.at, "mcp_servers")
            found |= from_table(
                table, source.source, terms.sources.project, terms.env, declared.warnings, place
            )
        elif source.problem:
            declared.warnings.append(f"Skipped a file of MCP servers. {source.problem}.")
        else:
            listed = from_file(source.path, source.data, terms.env, declared.warnings)
            off = {name for file in setups.files for name in file.mcp_json_off}
            found |= {name: entry for name, entry in listed.items() if name not in off}
    found |= dict.fromkeys(name for file in setups.files for name in file.servers_off)
    # The user's files win: they can turn a server off, and say what its tools may do.
    given = from_table(terms.servers, "The client", terms.sources.project, None, declared.warnings)
    declared.entries = {name: entry for name, entry in (given | found).items() if entry}

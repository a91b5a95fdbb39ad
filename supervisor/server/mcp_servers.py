"""Answers the requests about MCP servers, and expands a server's prompt in a message."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from ...agents.tools.mcp.entries import ServerEntry, from_table
from ...agents.tools.mcp.prompts import Prompt, command_name
from ...agents.tools.mcp.server import Server
from ...agents.tools.mcp.tokens import TokenFile
from ...protocol import reports, requests
from ...protocol.errors import BadConfiguration, InvalidRequest, NotFound
from ...protocol.slash import called
from ...protocol.wire import Caller
from ..config.extensions import connected, declared_in
from ..config.saved_servers import delete_server, save_server
from ..config.terms import Terms, load_terms
from ..core.ports import Services
from ..core.tree import Tree

if TYPE_CHECKING:
    from ...agents.tools.mcp.oauth import SignIn

McpRequest = (
    requests.ListMcpServers
    | requests.AddMcpServer
    | requests.RemoveMcpServer
    | requests.BeginMcpLogin
    | requests.FinishMcpLogin
    | requests.McpLogout
)


class McpService:
    def __init__(self, services: Services) -> None:
        self._services, self._home = services, services.home
        self._prompts: dict[tuple[Path, str], tuple[Prompt, ...]] = {}
        """By project and server, the prompts that were last seen. Listing commands starts no server."""

    async def answer(self, request: McpRequest, caller: Caller) -> reports.McpServers | reports.LoginPage:
        cwd = str(Path(caller.cwd, request.cwd or ""))
        terms = await load_terms(self._home, cwd, caller.env)
        match request:
            case requests.ListMcpServers():
                return await self._report(terms, cwd, start=request.start)
            case requests.AddMcpServer():
                faults: list[str] = []
                if not from_table({request.name: request.entry}, "Its entry", Path(cwd), terms.env, faults):
                    raise InvalidRequest(faults[0].replace("Skipped", "Cannot add", 1))
                await anyio.to_thread.run_sync(save_server, self._home, request.name, request.entry)
                terms = await load_terms(self._home, cwd, caller.env)
            case requests.RemoveMcpServer():
                await self._remove(terms, request.name)
                return await self._report(await load_terms(self._home, cwd, caller.env), cwd, start=False)
            case requests.BeginMcpLogin():
                sign_in = await self._sign_in(terms, request.name)
                return reports.LoginPage(url=await sign_in.begin(request.port))
            case requests.FinishMcpLogin():
                await (await self._sign_in(terms, request.name)).finish(request.callback)
            case requests.McpLogout():
                await (await self._sign_in(terms, request.name)).forget()
                return await self._report(terms, cwd, start=False, only=request.name)
        return await self._report(terms, cwd, only=request.name)

    def commands(self, terms: Terms, trees: Iterable[Tree]) -> list[reports.CommandInfo]:
        """List the prompts of the project's servers that have been started."""
        project = terms.sources.project
        for tree in trees:
            if tree.extensions.servers and tree.terms.sources.project == project:
                self._remember(project, tree.extensions.servers.values())
        return [
            _command(each) for (where, _), seen in self._prompts.items() if where == project for each in seen
        ]

    async def with_prompt(
        self, request: requests.Send, tree: Tree, cwd: str, caller: Caller
    ) -> requests.Send:
        """Replace a message that calls a server's prompt by that prompt's text."""
        call = called(request.text)
        assert call
        name, typed = call

        async def text_from(servers: Iterable[Server]) -> str | None:
            for server in servers:
                if prompt := next((each for each in server.prompts if each.command == name), None):
                    return await server.prompt_text(prompt, typed)
            return None

        def serves(server: str) -> bool:
            return name.startswith(command_name(server, ""))

        if (text := await text_from(list(tree.extensions.servers.values()))) is None:
            terms = await load_terms(self._home, cwd, caller.env)
            async with connected(self._home, self._services.secrets, terms, cwd, serves) as extensions:
                servers = list(extensions.servers.values())
                self._remember(terms.sources.project, servers)
                if (text := await text_from(servers)) is None:
                    close = get_close_matches(
                        name, [each.command for one in servers for each in one.prompts], 1
                    )
                    hints = [one.problem for one in servers if one.problem] + [
                        f"Did you mean /{n}?" for n in close
                    ]
                    raise NotFound(
                        " ".join(
                            (
                                f"There is no command /{name[:100]}.",
                                *hints,
                                "`axl mcp list` shows the prompts.",
                            )
                        )
                    )
        return request.model_copy(update={"text": text})

    async def _report(
        self, terms: Terms, cwd: str, *, start: bool = True, only: str | None = None
    ) -> reports.McpServers:
        async with connected(
            self._home, self._services.secrets, terms, cwd, lambda name: start and only in (None, name)
        ) as extensions:
            project, declared = terms.sources.project, extensions.declared.entries
            self._prompts = {
                k: seen for k, seen in self._prompts.items() if k[0] != project or k[1] in declared
            }
            self._remember(project, extensions.servers.values())
            entries = (each for name, each in declared.items() if only in (None, name))
            return reports.McpServers(
                servers=tuple(_info(entry, extensions.servers.get(entry.name)) for entry in entries),
                warnings=(*_warnings(terms), *extensions.declared.warnings, *extensions.skipped),
            )

    def _remember(self, project: Path, servers: Iterable[Server]) -> None:
        self._prompts |= {(project, server.entry.name): server.prompts for server in servers}

    async def _remove(self, terms: Terms, name: str) -> None:
        entry = (await anyio.to_thread.run_sync(declared_in, terms)).entries.get(name)
        if not await anyio.to_thread.run_sync(delete_server, self._home, name):
            source = (await self._entry(terms, name)).source
            raise InvalidRequest(f"The MCP server {name} is declared in {source}. Remove it there.")
        self._prompts = {key: seen for key, seen in self._prompts.items() if key[1] != name}
        if entry and entry.oauth and entry.source == str(self._home.config):
            await (await _sign_in(entry, terms, TokenFile(self._home))).forget()

    async def _entry(self, terms: Terms, name: str) -> ServerEntry:
        declared = await anyio.to_thread.run_sync(declared_in, terms)
        if name not in declared.entries:
            hints = (*_warnings(terms), *declared.warnings)[:3]
            known = (
                f"There are: {', '.join(declared.entries)}."
                if declared.entries
                else "`axl mcp add` adds one."
            )
            raise NotFound(" ".join((f"There is no MCP server {name[:60]!r} here.", known, *hints)))
        return declared.entries[name]

    async def _sign_in(self, terms: Terms, name: str) -> "SignIn":
        entry = await self._entry(terms, name)
        if entry.transport == "stdio":
            raise InvalidRequest(
                f"{name} is a program, which has no sign-in. Give it a credential in its `env`."
            )
        if not entry.oauth:
            raise BadConfiguration(
                f"The entry of {name} in {entry.source} has its own credential, or turns `oauth` off."
            )
        return await _sign_in(entry, terms, TokenFile(self._home))


async def _sign_in(entry: ServerEntry, terms: Terms, file: TokenFile) -> "SignIn":
    # Importing the SDK takes about a second.
    await anyio.to_thread.run_sync(importlib.import_module, "mcp.client.oauth")
    from ...agents.tools.mcp.oauth import SignIn

    return SignIn(entry, terms.env, file)


def _warnings(terms: Terms) -> list[str]:
    """Of other tools' settings, keep only what bears on servers."""
    general = set(terms.setups.warnings(read_only=True))
    return [*(text for text in terms.warnings if text not in general), *terms.setups.server_warnings()]


def _info(entry: ServerEntry, server: Server | None) -> reports.McpServer:
    return reports.McpServer(
        name=entry.name,
        transport=entry.transport,
        source=entry.source,
        connected=bool(server and not server.problem),
        problem=server and server.problem,
        needs_login=bool(server and server.needs_login),
        callback_port=entry.oauth and entry.oauth.callback_port,
        tools=tuple(tool.spec.name for tool in server.tools) if server else (),
        prompts=tuple(map(_command, server.prompts)) if server else (),
    )


def _command(prompt: Prompt) -> reports.CommandInfo:
    return reports.CommandInfo(
        name=prompt.command,
        description=prompt.description,
        hint=prompt.hint,
        source=f"the MCP server {prompt.server}",
    )

"""What `axl doctor` learns from the daemon."""

from pathlib import Path

import anyio.to_thread

from ...agents.instructions import Instructions
from ...agents.library.loading import load_library
from ...agents.library.roles import BUILT_IN
from ...agents.models.source import ModelSource
from ...protocol import reports
from ...protocol.errors import AxlError
from ...protocol.home import Home
from ...protocol.wire import Caller
from .. import faults
from ..config.extensions import connected
from ..config.terms import Terms, load_terms
from ..core.forest import Forest
from ..core.ports import Services
from ..diagnostics.service import Diagnostics


async def examine(
    services: Services, source: ModelSource, forest: Forest, diagnostics: Diagnostics, caller: Caller
) -> reports.Health:
    warnings = forest.index.warnings
    checks = [reports.Check(name="logs", status="warning", detail=warning) for warning in warnings]
    if faults.upgraded():
        checks.append(reports.Check(name="daemon", status="warning", detail=faults.UPGRADED))
    try:
        terms = await load_terms(services.home, caller.cwd, caller.env)
    except AxlError as error:
        return reports.Health(
            checks=(reports.Check(name="settings", status="failed", detail=str(error)), *checks)
        )
    listed = set(terms.setups.warnings(read_only=False))
    others = (text for text in terms.warnings if text not in listed)
    checks += [reports.Check(name="settings", status="warning", detail=text) for text in others]
    checks += terms.setups.checks()
    checks += await anyio.to_thread.run_sync(_library_checks, services.home, terms, Path(caller.cwd))
    checks += await anyio.to_thread.run_sync(source.checks, terms.settings, terms.env)
    if terms.settings.diagnostics:
        checks += await diagnostics.checks(terms)
    if terms.settings.placement == "ray":
        from ..workspaces.ray.cluster import check

        checks.append(await anyio.to_thread.run_sync(check, terms.settings.ray_address))
    checks += await _extension_checks(services, terms, caller.cwd)
    return reports.Health(checks=(*checks, *await services.toolkits.checks(terms.settings)))


def _library_checks(home: Home, terms: Terms, cwd: Path) -> list[reports.Check]:
    """List the instruction files, count the agents, skills and commands, and name what was left out."""
    library, instructions = (
        load_library(cwd, home, terms.env, terms.trusted),
        Instructions(cwd, home, terms.env),
    )
    instructions.standing()
    agents = [agent for agent in library.agents.values() if agent.source != BUILT_IN]
    lines = [f"{path}. Applied: {how}." for path, how in instructions.found.items()]
    if agents or library.skills or library.commands:
        lines.append(
            f"Agents: {len(agents)}. Skills: {len(library.skills)}. Commands: {len(library.commands)}."
        )
    warnings = [*instructions.warnings, *library.warnings]
    warnings += [
        f"{each.source}, agent {each.name}: {'; '.join(each.notes)}." for each in agents if each.notes
    ]
    warnings += [
        f"{each.path}, /{each.name}. Not applied: {', '.join(each.unapplied)}."
        for each in library.commands.values()
        if each.unapplied
    ]
    return [
        *(reports.Check(name="set-up", status="ok", detail=line) for line in lines),
        *(reports.Check(name="set-up", status="warning", detail=line) for line in dict.fromkeys(warnings)),
    ]


async def _extension_checks(services: Services, terms: Terms, cwd: str) -> list[reports.Check]:
    """Each MCP server is started and asked for its tools. No catalog's API is called."""
    async with connected(services.home, services.secrets, terms, cwd) as extensions:
        declared = extensions.declared
        found = [reports.Check(name="hooks", status="failed", detail=fault) for fault in terms.broken_guards]
        for warning in (*declared.warnings, *extensions.skipped):
            status = "warning" if warning.startswith("Not applied") else "failed"
            found.append(reports.Check(name="tools", status=status, detail=warning))
        for name, server in extensions.servers.items():
            detail = server.problem or f"{len(server.tools)} tools over {server.entry.transport}"
            found.append(
                reports.Check(name=f"mcp {name}", status="failed" if server.problem else "ok", detail=detail)
            )
        for name, catalog in declared.catalogs.items():
            from ...agents.tools.catalogs.request import base_url, check_credentials

            try:
                check_credentials(catalog, terms.env)
                detail = f"{len(catalog.operations)} operations at {base_url(catalog, terms.env)}"
                found.append(reports.Check(name=f"catalog {name}", status="ok", detail=detail))
            except AxlError as error:
                found.append(reports.Check(name=f"catalog {name}", status="failed", detail=str(error)))
        return found

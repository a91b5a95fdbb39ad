"""What `axl doctor` learns from the daemon."""

import anyio.to_thread

from ..agents.models.source import ModelSource
from ..protocol import reports
from ..protocol.errors import AxlError
from ..protocol.wire import Caller
from . import direct, faults
from .services import Services
from .trees.forest import Forest
from .trees.opening import terms_for


async def examine(services: Services, source: ModelSource, forest: Forest, caller: Caller) -> reports.Health:
    warnings = forest.warnings
    checks = [reports.Check(name="logs", status="warning", detail=warning) for warning in warnings]
    if faults.upgraded():
        checks.append(reports.Check(name="daemon", status="warning", detail=faults.UPGRADED))
    try:
        terms = terms_for(services, caller.cwd, caller.env)
    except AxlError as error:
        return reports.Health(
            checks=(reports.Check(name="settings", status="failed", detail=str(error)), *checks)
        )
    checks += [reports.Check(name="settings", status="warning", detail=text) for text in terms.warnings]
    checks += source.checks(terms.settings, terms.env)
    if terms.settings.diagnostics:
        checks += await services.diagnostics.checks(terms)
    if terms.settings.placement == "ray":
        from .placement.reach import check

        checks.append(await anyio.to_thread.run_sync(check, terms.settings.ray_address))
    checks += await direct.checks(services, terms, caller.cwd)
    return reports.Health(checks=(*checks, *await services.toolkits.checks(terms.settings)))

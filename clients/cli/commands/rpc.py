"""`rpc`: the wire on stdin and stdout."""

import sys
from typing import Annotated

import typer

from ....protocol.errors import InvalidRequest
from ....protocol.scopes import Scope
from ....protocol.stdio import Ready
from ....sdk import Caller
from ...launcher import on_demand
from ...remote.stdio import announce, serve
from ..flags import Flags
from ..host import Host


async def rpc(
    host: Host,
    cwd: Annotated[str | None, typer.Option(metavar="DIR", help="The folder of new sessions.")] = None,
    scope: Annotated[Scope, typer.Option(help="What the client may do.")] = "admin",
) -> int:
    """`axl --host` runs it over SSH. Sessions get this process's environment, never the client's.
    Work goes on when it ends."""
    if sys.stdin.isatty():
        raise InvalidRequest("A program starts `axl rpc`. To work on another machine, use `axl --host BOX`.")
    try:
        folder = host.folder(Flags(cwd=cwd))
    except InvalidRequest as error:
        announce(Ready(error=f"There is no folder {cwd!r}."))
        return error.exit_status
    await serve(on_demand(host.home, host.env), Caller(cwd=str(folder), env=dict(host.env)), scope)
    return 0

"""Commands that only change what the page shows."""

from ....protocol.errors import Unsupported
from ..frames import Tab, address
from .call import Call, Reply


async def clear(_: Call) -> Reply:
    return Reply(go=address())


async def tree(call: Call) -> Reply:
    return _tab(call, "tree")


async def timeline(call: Call) -> Reply:
    return _tab(call, "timeline")


async def leave(_: Call) -> Reply:
    raise Unsupported(
        "A page cannot stop the daemon. Close it, and the work goes on; /interrupt stops a tree."
    )


def _tab(call: Call, tab: Tab) -> Reply:
    return Reply(go=address(call.view.state.spec.root if call.view else call.session, call.session, tab))

"""Finding, copying and removing sessions."""

from datetime import UTC, datetime

from ..drawing.chrome import session_link
from ..elements import h
from .call import Call, Reply, dialog

_LISTED = 500


async def sessions(call: Call) -> Reply:
    roots, now = (await call.client.sessions(limit=_LISTED)).sessions, datetime.now(UTC)
    box = h("input", type="search", data_filter=True, placeholder="Filter", aria_label="Filter the sessions")
    return dialog("Sessions", box, h("ul.choices", (h("li", session_link(each, now)) for each in roots)))

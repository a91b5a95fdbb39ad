"""One page of the roots, joined from listings that are already encoded, since there can be thousands."""

from bisect import bisect
from collections.abc import Awaitable, Callable
from itertools import accumulate

from ...protocol.base import Encoded, encode
from ...protocol.reports import Sessions
from ...protocol.requests import ListSessions
from .index import Index

_PAGE_BYTES = 16 * 2**20


async def page_of(
    index: Index, request: ListSessions, reread: Callable[[list[str]], Awaitable[None]]
) -> Encoded:
    """A `Sessions`. `reread` notes trees in the index again, from their logs."""
    roots = index.roots(request.cwd, begun=request.begun)[request.offset :]
    page = roots[: request.limit]
    found = await index.listings(page)
    if lost := [root for root in page if root not in found]:
        await reread(lost)
        found = await index.listings(page)
    sizes = accumulate(len(found.get(root, b"")) for root in page)
    page = page[: max(1, bisect(list(sizes), _PAGE_BYTES))]
    frame = encode(Sessions(sessions=(), warnings=index.warnings, more=len(roots) - len(page)))
    listings = b",".join(found[root] for root in page if root in found)
    return Encoded(data=frame.replace(b"[]", b"[%b]" % listings, 1))

"""Files to and from a page. They go through that page's connection, since an upload belongs to its client."""

import tempfile
from collections.abc import AsyncIterator
from typing import BinaryIO, cast

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from ...protocol.base import encode
from ...protocol.errors import InvalidRequest, StorageFailed, Unsupported
from .gateway import Gateway
from .live import Pages

UPLOAD_BYTES = 256 * 2**20


async def upload(gateway: Gateway, pages: Pages, request: Request) -> Response:
    client, size = await pages.client_of(request), 0
    if "upload" not in client.capabilities:
        raise Unsupported("This login can only watch.")
    try:
        with tempfile.TemporaryFile(dir=gateway.home.path) as file:
            async for data in request.stream():
                size += len(data)
                if size > UPLOAD_BYTES:
                    raise InvalidRequest(
                        f"A page uploads at most {UPLOAD_BYTES >> 20} MiB. Use the command line."
                    )
                await anyio.to_thread.run_sync(file.write, data)
            file.seek(0)
            artifact = await client.upload(cast(BinaryIO, file), name=request.query_params.get("name"))
    except OSError as error:
        raise StorageFailed(f"Cannot write in {gateway.home.path}: {error.strerror}.") from error
    return Response(encode(artifact), media_type="application/json")


async def download(pages: Pages, request: Request) -> Response:
    client, asked = await pages.client_of(request), request.query_params
    chunks = client.chunks(asked.get("session") or None, asked.get("sha256", ""))
    # A refusal must come before the status is sent.
    first = await anext(chunks)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for data in chunks:
            yield data

    # Never its own type: an agent's HTML must not become a page of this origin.
    return StreamingResponse(whole(), media_type="application/octet-stream")

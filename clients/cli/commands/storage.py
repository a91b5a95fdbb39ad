"""Artifacts, and the storage that holds them."""

import os
import sys
from typing import Annotated

import typer

from ....protocol.content import Artifact
from ....protocol.errors import InvalidRequest
from ....protocol.media import size_in_words
from ....sdk import Client
from ....sdk.text import one_line
from ... import attachments
from ..flags import Json, Session
from ..host import Host
from ..output import Line, emit, note, say, show
from ..tables import heading, table


async def listing(host: Host, session: Session, as_json: Json = False) -> None:
    """Those of the session and of all below it: attachments, images that were read, and long output."""
    async with host.connect() as client:
        found = await _artifacts(client, session)
    if as_json:
        emit(found)
    elif found:
        rows: list[Line] = [
            [
                (a.sha256[:12], "2"),
                (size_in_words(a.size), ""),
                (a.media_type, ""),
                (one_line(a.name, 80), ""),
            ]
            for a in found
        ]
        show(table([heading("HASH", "SIZE", "TYPE", "NAME"), *rows]))
    else:
        note("It has no artifacts.")


async def get(
    host: Host,
    session: Session,
    artifact: Annotated[str, typer.Argument(metavar="ARTIFACT", help="Its name, or the start of its hash.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Where to put it. `-` is stdout.")
    ] = None,
) -> None:
    """It is saved here under its own name, and replaces no file unless --output names one. No byte is
    written before it has been verified."""
    async with host.connect() as client:
        found = attachments.pick(await _artifacts(client, session), artifact)
        if output == "-":
            if sys.stdout.isatty():
                raise InvalidRequest("Its bytes could garble this terminal. Pipe them, or name a file.")
            await client.download(session, found.sha256, sys.stdout.buffer)
            sys.stdout.flush()
            return
        path = host.cwd / os.path.expanduser(output or ".")
        if os.path.isdir(path) and os.path.lexists(path := path / attachments.file_name(found)):
            raise InvalidRequest(f"{path} exists. Name a file with --output.")
        await client.download(session, found.sha256, path)
    say(str(path))


async def _artifacts(client: Client, session: str) -> list[Artifact]:
    async with client.subscribe(session) as watch:
        return attachments.in_tree(watch.projection)

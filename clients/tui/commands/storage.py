"""Attachments, artifacts, and the storage that holds them."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ....protocol.errors import InvalidRequest
from ....protocol.requests import MESSAGE_ATTACHMENTS
from ... import attachments
from ...wording.storage import collected_lines, status_lines
from .. import dialogs
from ..dialogs import Choice, Menu, Pager, Picker
from ..seat import Seat


async def attach(seat: Seat, words: str) -> None:
    if not words.strip():
        seat.tell("Took the attachments off." if seat.attached else "Name a file: /attach FILE.")
        seat.attached.clear()
        return
    folder, names = Path(seat.cockpit.local_folder), [words.strip()]
    if not os.path.exists(folder / os.path.expanduser(names[0])):
        # A terminal quotes or escapes the path of a file that is dropped on it.
        with suppress(ValueError):
            names = [name.removeprefix("@") for name in shlex.split(words)]
    await attach_files(seat, attachments.to_attach(names, folder))


async def attach_files(seat: Seat, paths: Sequence[Path]) -> None:
    # A message that is typed meanwhile waits for them.
    async with seat.cockpit.in_order:
        for path in paths:
            if len(seat.attached) >= MESSAGE_ATTACHMENTS:
                raise InvalidRequest(f"A message takes at most {MESSAGE_ATTACHMENTS} attachments.")
            with seat.busy(f"Attaching {path.name}"):
                artifact = await (await seat.cockpit.client()).upload(path)
            seat.attached += [artifact] * (artifact not in seat.attached)


async def artifacts(seat: Seat, wanted: str) -> None:
    session, projection = seat.need_view().id, seat.cockpit.projection
    found = attachments.in_tree(projection) if projection else []
    if not found:
        seat.tell("This tree has no artifacts. @FILE or /attach adds one to a message.")
        return
    if not wanted:
        choices = [Choice(attachments.describe(each), each.sha256) for each in reversed(found)]
        wanted = await seat.ask(Picker("Save an artifact in this folder", choices)) or ""
    if wanted:
        artifact = attachments.pick(found, wanted.strip())
        path = Path(seat.cockpit.local_folder) / attachments.file_name(artifact)
        if os.path.lexists(path):
            path = path.with_name(f"{artifact.sha256[:12]}-{path.name}")
        if os.path.lexists(path):
            raise InvalidRequest(f"{path} exists. Move it, or use `axl artifact get --output`.")
        with seat.busy(f"Saving {path.name}"):
            await (await seat.cockpit.client()).download(session, artifact.sha256, path)
        seat.tell(f"Saved {path}.")


async def storage(seat: Seat, words: str) -> None:
    client = await seat.cockpit.client()
    match words.split():
        case [] | ["verify"]:
            with seat.busy("Looking at the storage"):
                found = await client.storage(verify=bool(words.strip()))
        case ["migrate", "files" | "sqlite" as name]:
            backend = "files" if name == "files" else "sqlite"
            with seat.busy(f"Moving to {backend}"):
                found = await client.migrate(records=backend, blobs=backend)
        case _:
            raise InvalidRequest("Write /storage, /storage verify, or /storage migrate files|sqlite.")
    seat.open(Pager("Storage", dialogs.words("\n".join((*status_lines(found), *found.warnings)))))


async def gc(seat: Seat, _: str) -> None:
    client = await seat.cockpit.client()
    with seat.busy("Looking for what is unused"):
        head, *lines = collected_lines(await client.gc(dry_run=True))
    choices = [Choice("Remove it", True), Choice("Leave it", False)]
    if not lines:
        seat.tell(head)
    elif await seat.ask(Menu(head.rstrip(":"), dialogs.words("\n".join(lines)), choices)):
        with seat.busy("Removing"):
            seat.tell(collected_lines(await client.gc())[0].replace(":", "."))

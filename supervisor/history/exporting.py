"""A whole tree as one archive. It is stored as an artifact of the client's, which then downloads it."""

from collections.abc import AsyncIterable
from contextlib import aclosing

import anyio.to_thread

from ...protocol.errors import AxlError, NotFound
from ...protocol.events import artifacts_of
from ...protocol.reports import Exported
from ..services import Services
from ..storage.access import OwnTree
from ..trees import lineage
from ..trees.session import Session
from ..trees.tree import Tree
from .archive import Manifest, Member, Unmerged, check_sizes, pack
from .settling import log_bytes
from .snapshot import events_of, take


async def export(services: Services, tree: Tree, asked: Session, client: str) -> Exported:
    logs, artifacts, root = await take(tree, tree.root), services.artifacts, tree.root.id
    notes = [f"An archive holds the whole tree, from its root {root}."] * (asked is not tree.root)
    patches, unmerged = await _unmerged(services, tree, notes)

    def encoded() -> tuple[dict[str, bytes], dict[str, Member]]:
        files = {f"sessions/{session}.jsonl": log_bytes(events) for session, events in logs.items()} | patches
        return files, {name: Member.of(data) for name, data in files.items()}

    files, members = await anyio.to_thread.run_sync(encoded)
    contents: dict[str, bytes | AsyncIterable[bytes]] = dict(files)
    missing: list[str] = []
    for sha256, artifact in {a.sha256: a for event in events_of(logs) for a in artifacts_of(event)}.items():
        try:
            size = await artifacts.size(OwnTree(tree), sha256)
        except NotFound:
            missing.append(sha256)
            notes.append(f"{artifact.name} ({sha256[:12]}) is no longer stored, so the archive lacks it.")
        else:
            members[f"artifacts/{sha256}"] = Member(size=size, sha256=sha256)
            contents[f"artifacts/{sha256}"] = artifacts.read(OwnTree(tree), sha256)
    manifest = Manifest(
        exported=tree.now(), root=root, members=members, unmerged=unmerged, missing=tuple(missing)
    )
    check_sizes(manifest)
    async with aclosing(pack(manifest, contents)) as packed:
        archive = await artifacts.put(client, _gathered(packed), f"{root}.axl", "application/gzip")
    artifacts.fetched_once.add(archive.sha256)
    return Exported(
        session=root,
        archive=archive,
        sessions=len(logs),
        artifacts=len(contents) - len(files),
        notes=tuple(notes),
    )


async def _gathered(chunks: AsyncIterable[bytes]) -> AsyncIterable[bytes]:
    """Headers are small, and each write is a trip to a thread."""
    waiting = bytearray()
    async for chunk in chunks:
        waiting += chunk
        if len(waiting) >= 2**19:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)


async def _unmerged(
    services: Services, tree: Tree, notes: list[str]
) -> tuple[dict[str, bytes], tuple[Unmerged, ...]]:
    patches: dict[str, bytes] = {}
    found: list[Unmerged] = []
    for child in [each for each in lineage.walk(tree.root) if each.spec.isolation == "worktree"]:
        try:
            diffstat, patch = await services.files.workspaces.diff(child.id, exact=True)
        except AxlError as error:
            found.append(Unmerged(session=child.id, diffstat="unknown"))
            notes.append(f"The archive lacks whatever {child.spec.name} has not merged. {error}")
            continue
        if patch:
            patches[f"unmerged/{child.id}.patch"] = patch.encode()
            found.append(Unmerged(session=child.id, diffstat=diffstat))
            notes.append(f"The unmerged work of {child.spec.name} ({diffstat}) is in it as a patch.")
    return patches, tuple(found)

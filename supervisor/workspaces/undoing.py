"""Answers a person's undo or redo: the change history does the work, and the root's log tells of it."""

from pathlib import Path

from ...protocol import events as ev
from ...protocol.errors import Conflict
from ...protocol.reports import Undone
from ..core import lineage
from ..core.tree import Tree
from .changes.history import Author
from .changes.undo import as_entries
from .shared import author_of, log_written, workspace_of, worktree_owner


async def undo(tree: Tree, *, apply: bool, redo: bool, expect: str | None = None) -> Undone:
    """Take back the last prompt's changes to the root's folder, or with `redo` the last undo."""
    tree.assert_transaction()
    if tree.root.state.live:
        raise Conflict("The tree is still at work. Wait for it, or interrupt it, before you undo.")
    changes, events = workspace_of(tree, tree.root).changes, await _changes_logged(tree)
    folders = {tree.root.spec.cwd, *(event.workspace for event, _ in events)}
    released = as_entries(each for each in events if each[0].entry is None)
    with changes.unlogged():
        done = await changes.undo(
            author_of(tree, tree.root), folders, released, apply=apply, redo=redo, expect=expect
        )
        if done is None:
            expired = not await changes.has(event.before for event, _ in events[-1:])
            warnings = ("The changes are older than `keep_changes_days`.",) if expired else ()
            return Undone(applied=apply, files=(), kept=(), warnings=warnings)
        if entry := done.entry:
            undone = ev.ChangesUndone(
                redo=redo,
                workspace=entry.workspace,
                paths=done.files,
                before=entry.before,
                after=entry.after,
                entry=entry.seq,
                versions=await changes.versions(Path(entry.workspace), entry.before, entry.after, done.files),
            )
            await log_written(tree.root, undone, what="restored")
    version = done.version if done.files and not apply else None
    return Undone(applied=apply, files=done.files, kept=done.kept, warnings=done.warnings, version=version)


async def _changes_logged(tree: Tree) -> list[tuple[ev.FilesChanged | ev.ChangesUndone, Author]]:
    """Read what logs have of changes to the root's files: all of the last prompt's, and all of the root's."""
    found: list[tuple[ev.FilesChanged | ev.ChangesUndone, Author]] = []
    for session in lineage.walk(tree.root):
        recent = session.state.updated and session.state.updated >= tree.prompt.at
        if recent and not worktree_owner(session):
            now = author_of(tree, session)
            earlier = now.model_copy(update={"prompt": ""})
            for event in (await tree.logs.read(session.id)).events:
                if isinstance(event, ev.FilesChanged | ev.ChangesUndone) and event.before:
                    found.append((event, now if event.at >= tree.prompt.at else earlier))
    return sorted(found, key=lambda each: each[0].at)

"""Finds what a tree has changed, in its folder and in its children's worktrees."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from ...agents.library.setups.finding import denied_in
from ...protocol.errors import AxlError, InvalidRequest
from ...protocol.review import ChangeScope, UnmergedChild
from ...protocol.text import some
from ..core import lineage
from ..core.session import Session
from ..core.tree import Tree
from ..workspaces.changes.checkpoints import name_in
from ..workspaces.changes.history import Author, History, HistoryEntry
from ..workspaces.changes.store import Store
from ..workspaces.changes.undo import as_entries
from ..workspaces.changes.worktrees import Worktrees
from ..workspaces.logged import logged_changes
from ..workspaces.shared import author_of, workspace_of, worktree_owner
from .blame import Step
from .trails import Trails, authors_by_text, follow
from .view import View, against_disk, compared


async def look(tree: Tree, session: Session, scope: ChangeScope, env: Mapping[str, str]) -> View:
    """Make the view that `scope` asks for."""
    if scope.unmerged:
        if scope.since or scope.prompt:
            raise InvalidRequest("Unmerged work is not divided by prompt. Ask for one or the other.")
        return await _in_worktree(tree, session)
    changes, prompts = workspace_of(tree, tree.root).changes, _prompts(tree, scope)
    folder = os.path.realpath(tree.root.spec.cwd)
    await changes.settled(tree.root.id)
    released = await _released_entries(tree)

    def compare(history: History, store: Store) -> View:
        entries = [*released, *_entries(history, tree, folder)]
        wanted = [each for each in entries if prompts is None or each.author.prompt in prompts]
        trails = _Worktrees(history, store, tree).follow(wanted, folder)
        denied = denied_in(Path(folder), tree.services.home, env)
        view = against_disk(
            store, folder, trails, lambda path: bool(denied.groups) and denied.covers(Path(path))
        )
        if scope.prompt:
            own = (each.of_prompt(tree.root.state.prompts[scope.prompt - 1]) for each in view.files)
            return View(folder, list(filter(None, own)), trails)
        return view

    return await changes.on_history(Path(folder), compare)


def gaps(tree: Tree, view: View, scope: ChangeScope) -> tuple[str, ...]:
    """Say which files may have changed too, but are not in the view."""
    found: list[str] = []
    if not os.path.isdir(view.folder) and not scope.unmerged:
        found.append(f"{view.folder} is gone, so its files count as deleted.")
    if unclear := sorted(view.trails.unclear):
        found.append(
            f"Not shown in full: {some(unclear)}. Each is over 100 MiB, is unreadable or denied, or changed "
            "while another tree ran a command."
        )
    logged = {path for each in _sharing(tree) for path in each.state.written}
    if scope == ChangeScope() and (lost := sorted(logged - view.trails.seen - view.trails.unclear)):
        found.append(
            f"This folder's history lacks the changes to {some(lost)}. They came before a fork, an import or "
            "a move, or are older than `keep_changes_days`."
        )
    return tuple(found)


async def unmerged(tree: Tree) -> tuple[UnmergedChild, ...]:
    """List the children whose worktrees hold work, and why each still does."""
    found: list[UnmergedChild] = []
    for child in lineage.walk(tree.root):
        workspace = workspace_of(tree, child)
        if child.spec.isolation == "worktree" and workspace.changes.worktree(child.id):
            try:
                # A look at a checkout waits for its lock, which a running child needs more.
                live = child.state.live and workspace.known_changed()
                files, why = live or (await workspace.changed()).paths, _why(child)
            except AxlError as error:
                files, why = workspace.known_changed(), f"Its worktree cannot be read. {error}"
                found.append(UnmergedChild(session=child.id, name=child.spec.name, why=why, files=files))
                continue
            if files:
                found.append(UnmergedChild(session=child.id, name=child.spec.name, why=why, files=files))
    return tuple(found)


def _why(child: Session) -> str:
    state, parent = child.state, child.parent
    merge = parent.state.merges.get(child.id) if parent else None
    if state.live:
        return "It is paused." if state.pause else "It is still at work."
    if merge and merge.key.run == state.run and merge.conflicts:
        return f"It conflicts with its parent's files in {some(merge.conflicts)}."
    if state.result and state.result.reason == "check_failed":
        return "A check failed."
    if state.result and state.result.status != "completed":
        return "It failed." if state.result.status == "failed" else "It was stopped."
    if child.spec.held:
        return "It is an attempt that was not merged."
    return (merge and merge.error) or "It changed after its last merge."


def _prompts(tree: Tree, scope: ChangeScope) -> set[str] | None:
    """The ids of the prompts that the scope covers. None: all."""
    if scope.since and scope.prompt:
        raise InvalidRequest("Ask for one prompt or for all since one, not both.")
    known, first = tree.root.state.prompts, scope.since or scope.prompt
    if first and first > len(known):
        raise InvalidRequest(f"There is no prompt {first}: this tree has had {len(known)}.")
    return set(known[first - 1 :]) if first else None


def _sharing(tree: Tree) -> list[Session]:
    """The sessions that work in the root's folder."""
    return [each for each in lineage.walk(tree.root) if not worktree_owner(each)]


def _entries(history: History, tree: Tree, folder: str) -> list[HistoryEntry]:
    """The tree's own entries in the history of this folder."""
    return [each for each in history.of(Path(folder)) if each.author.tree == tree.root.id]


async def _released_entries(tree: Tree) -> list[HistoryEntry]:
    """The changes that Axl 0.1.0 recorded in logs alone."""
    if not any(each.first[1] == "?" for session in _sharing(tree) for each in session.state.written.values()):
        return []
    logs = {session: (await tree.logs.read(session.id)).events for session in _sharing(tree)}
    logged = logged_changes(tree, logs)
    return as_entries((event, author) for event, author, _ in logged if event.before and not event.entry)


class _Worktrees:
    """Looks into the histories of worktrees, to find who below a merged child wrote a line. It blocks."""

    def __init__(self, history: History, store: Store, tree: Tree) -> None:
        self._history, self._store, self._tree = history, store, tree
        self.writers = cache(self._writers)

    def follow(self, entries: Sequence[HistoryEntry], folder: str) -> Trails:
        return follow(self._store, entries, folder, self._within)

    def _within(self, merged: Author) -> dict[str, dict[bytes, Author]]:
        # A line belongs to the prompt in which it reached the folder.
        return {
            path: {text: who.model_copy(update={"prompt": merged.prompt}) for text, who in lines.items()}
            for path, lines in self.writers(merged.session).items()
        }

    def _writers(self, child: str) -> dict[str, dict[bytes, Author]]:
        session = self._tree.sessions.get(child)
        if not (session and session.children):
            return {}
        folder = os.path.realpath(session.spec.cwd)
        own = [
            each for each in _entries(self._history, self._tree, folder) if each.workspace.startswith(folder)
        ]
        return authors_by_text(self._store, self.follow(own, folder))


async def _in_worktree(tree: Tree, child: Session) -> View:
    workspace = workspace_of(tree, child)
    workspace.own_work()
    author, folder = author_of(tree, child), os.path.realpath(child.spec.cwd)

    def compare(worktrees: Worktrees, store: Store) -> View:
        record = worktrees.checkouts.look(child.id)
        old, new = worktrees.changed(record)
        names = {path: name_in(folder, f"{record.root}/{path}") for path in old.keys() | new.keys()}
        steps = {name: [Step(old.get(path), new.get(path), author)] for path, name in names.items()}
        return View(
            folder, compared(store, steps), Trails(unclear=set(worktrees.names(record, record.unsaved)))
        )

    async with workspace.in_step():
        return await workspace.changes.on_checkout(child.id, compare)

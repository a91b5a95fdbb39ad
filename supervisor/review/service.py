"""Answers the requests about a tree's changes."""

import os
from collections.abc import Mapping
from pathlib import Path

import anyio.to_thread

from ...policies.redaction import Redactor
from ...protocol import requests
from ...protocol.base import Frozen
from ...protocol.errors import InvalidRequest
from ...protocol.review import Changes
from ...protocol.text import some
from ..config.terms import load_terms
from ..core.session import Session
from ..core.tree import Tree
from ..workspaces.changes.repository import repository_root
from ..workspaces.shared import workspace_of
from .comments import send_comments
from .looking import gaps, look, unmerged
from .reverting import revert
from .reviewers import start_reviewers
from .view import View

ReviewRequest = requests.GetChanges | requests.SendComments | requests.Revert | requests.Review
_PATCH_CHARACTERS = 24 * 2**20


async def answer(
    tree: Tree, session: Session, request: ReviewRequest, identity: str, env: Mapping[str, str]
) -> Frozen:
    match request:
        case requests.GetChanges():
            return await changes(tree, session, request, env)
        case requests.SendComments():
            return await send_comments(tree, session, request, identity, env, await _redactor(tree, env))
        case requests.Revert():
            async with tree.transaction():
                return await revert(tree, request, env)
        case requests.Review():
            return await start_reviewers(tree, request, identity, env, await _redactor(tree, env))


async def changes(
    tree: Tree, session: Session, request: requests.GetChanges, env: Mapping[str, str]
) -> Changes:
    """Report the changes that the request's scope covers, and the work that is not merged."""
    scope = request.scope
    if request.patch and scope.prompt:
        raise InvalidRequest("One prompt's hunks make no whole patch. Ask for all since that prompt.")
    view = await look(tree, session, scope, env)
    patch, left_out = await _patch(tree, session, view, scope.unmerged) if request.patch else (None, [])
    outside = [f"The patch leaves out what is outside the project: {some(left_out)}."] if left_out else []
    return Changes(
        files=await anyio.to_thread.run_sync(lambda: view.reports(hunks=request.hunks)),
        unmerged=await unmerged(tree),
        prompts=len(tree.root.state.prompts),
        warnings=(*gaps(tree, view, scope), *outside),
        patch=patch,
    )


async def _patch(tree: Tree, session: Session, view: View, of_worktree: bool) -> tuple[str, list[str]]:
    """Write the view for `git apply`, with paths from the repository's root. Also name what lies outside."""
    changes = workspace_of(tree, tree.root).changes
    worktree = changes.worktree(session.id) if of_worktree else None
    root = worktree.root if worktree else repository_root(Path(view.folder)) or view.folder
    names = {
        path: os.path.relpath(view.absolute(path), root)
        for each in view.files
        for path in (each.old_path, each.path)
    }
    outside = {path for path, name in names.items() if name.startswith("../")}
    old = {names[each.old_path]: each.old for each in view.files if each.old and each.old_path not in outside}
    new = {names[each.path]: each.new for each in view.files if each.new and each.path not in outside}
    if len(patch := await changes.patch(old, new)) > _PATCH_CHARACTERS:
        raise InvalidRequest("The patch is over the limit of 24 MiB. Ask for later prompts only, or use git.")
    return patch, sorted(outside)


async def _redactor(tree: Tree, env: Mapping[str, str]) -> Redactor:
    """Files' lines reach a model here, so secrets are taken out as they are from a tool's result."""
    key = (await load_terms(tree.services.home, tree.root.spec.cwd, env)).settings.api_key
    return Redactor(env, (*tree.services.secrets(), *filter(None, [key])))

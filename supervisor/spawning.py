"""Starting a child, for a model or a person: its terms are narrowed from its parent's, then admitted."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..agents import delegation
from ..agents.tools.kit import BUILT_IN
from ..policies import authority, budgets
from ..policies.limits import admit_spawn, child_name
from ..protocol.errors import InvalidRequest, NeedsLogin, NotAllowed
from ..protocol.events import ChildSpawned, PromptOpened
from ..protocol.requests import MESSAGE_CHARACTERS
from ..protocol.spec import Authority, ChildRequest, ModelChoice, SessionSpec
from . import lineage
from .services import Services
from .session import Session
from .terms import Terms
from .tree import Tree


def derived_id(*parts: object) -> str:
    """The same request always names the same thing, which is what makes repeating it safe."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def check_text(text: str, what: str) -> None:
    if not text.strip():
        raise InvalidRequest(f"The {what} is empty. Say what should be done.")
    if len(text) > MESSAGE_CHARACTERS:
        raise InvalidRequest(
            f"The {what} is over {MESSAGE_CHARACTERS:,} characters. Put it in a file, and name the file."
        )


def admit_child(tree: Tree, parent: Session, prompt: PromptOpened) -> None:
    if not prompt.mode.delegate:
        raise NotAllowed(
            "Delegation is off for this prompt. Start one with `--subagent-panes headless` or `tmux`."
        )
    tree.admit(parent, prompt.limits, new_child=True)
    admit_spawn(lineage.spawned(tree.root, prompt.id), prompt.limits)


async def plan_child(
    services: Services,
    parent: Session,
    identity: str,
    request: ChildRequest,
    prompt: PromptOpened,
    terms: Terms,
) -> SessionSpec:
    """All the checks that do not depend on the tree's shape, and the child's worktree if it wants one."""
    check_text(request.task, "task")
    child_name(request.name, ())
    if request.agent:
        raise InvalidRequest(f"There is no agent `{request.agent}`. Leave `agent` out.")
    ceiling = lineage.authority(parent, plan=prompt.mode.plan)
    allowed = authority.narrow(ceiling, request, (*BUILT_IN, *delegation.NAMES))
    limits = [lineage.budget_of(above, prompt.limits) for above in lineage.upwards(parent)]
    for limit in limits if request.budget else ():
        budgets.narrow_budget(request.budget or limit, limit)
    terms = replace(terms, settings=terms.for_root(list(lineage.upwards(parent))[-1].spec.model))
    model = _model(services, parent, request.model, ceiling, terms)
    opened = services.models.open(model, terms.settings, terms.env)
    if (
        any(budget and budget.usd for budget in (request.budget, *limits))
        and not (await opened.facts()).priced
    ):
        raise NotAllowed(budgets.unpriced(model.name))
    cwd = parent.spec.cwd
    if request.isolation == "worktree":
        worktree = await services.files.workspaces.create_worktree(
            identity, Path(cwd), terms.settings.worktree_copy, terms.env
        )
        cwd = str(worktree.cwd)
    return SessionSpec(
        id=identity,
        name=request.name,
        root=parent.spec.root,
        parent=parent.id,
        depth=parent.spec.depth + 1,
        cwd=cwd,
        model=model,
        authority=allowed,
        isolation=request.isolation or "shared",
        check=request.check or None,
        budget=request.budget,
    )


async def start_child(
    tree: Tree, parent: Session, spec: SessionSpec, task: str, by: Literal["model", "person"]
) -> Session:
    """In a transaction: the slot and the name are taken with no `await` after the check."""
    admit_child(tree, parent, tree.prompt)
    name = child_name(spec.name, {child.spec.name for child in parent.children})
    spawned = ChildSpawned(
        spec=spec.model_copy(update={"name": name}), task=task, prompt=tree.prompt.id, by=by
    )
    child = await tree.spawn(parent, spawned)
    tree.launch()
    return child


def _model(
    services: Services, parent: Session, name: str | None, ceiling: Authority, terms: Terms
) -> ModelChoice:
    own = parent.spec.model
    if own is None:
        raise NeedsLogin("This session has no model yet. Send it a message first, or run `axl login`.")
    if not name or name in ("inherit", own.name):
        return own
    authority.allow_model(ceiling, name)
    # The daemon reads a script outside any sandbox, so a real model may not name one.
    if name.startswith("script:") and not own.name.startswith("script:"):
        raise NotAllowed("Only a scripted session can start a scripted child.")
    chosen = services.models.choose(name, terms.settings, terms.env, parent.spec.cwd)
    inherited = {"reasoning_effort": own.reasoning_effort, "max_output_tokens": own.max_output_tokens}
    if own.name.partition("/")[0] == chosen.name.partition("/")[0]:
        inherited["base_url"] = own.base_url
    return chosen.model_copy(update=inherited)

"""Starts a child, for a model or a person: its terms are narrowed from its parent's, then it is admitted."""

import hashlib
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Literal

import anyio.to_thread

from ...agents.library.aliases import is_alias, model_for
from ...agents.models.port import Models
from ...agents.tools.registry import DELEGATION, STANDARD, plain_names
from ...policies import authority, budgets
from ...policies.limits import SpawnsSpent, admit_spawn, child_name
from ...protocol.errors import AxlError, InvalidRequest, NeedsLogin, NotAllowed
from ...protocol.events import ChildSpawned, PromptOpened
from ...protocol.requests import MESSAGE_CHARACTERS
from ...protocol.spec import SCRIPT, Authority, ChildRequest, ModelChoice, Orders, Role, SessionSpec
from ..config.extensions import connected
from ..config.roles import Assignment, assign
from ..config.terms import Terms
from . import lineage
from .endings import Ending
from .inheritance import fork_point, wants_fork
from .opening import Opening, is_priced, take_effect
from .run import launch
from .session import Session
from .tree import Tree

Turn = Callable[[Literal["admit", "spawn"]], AbstractAsyncContextManager[Opening]]
"""Opens a transaction, and gives the terms that a new child would start under."""
_FOR_A_COORDINATOR = {"name", "task", "access", "tools", "budget"}


def derived_id(*parts: object) -> str:
    """Make an id from a request's parts. The same request names the same thing, so repeating it is safe."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def check_text(text: str, what: str) -> None:
    """Refuse a task, message or command that is empty or too long."""
    if not text.strip():
        raise InvalidRequest(f"The {what} is empty. Say what should be done.")
    if len(text) > MESSAGE_CHARACTERS:
        raise InvalidRequest(
            f"The {what} is over {MESSAGE_CHARACTERS:,} characters. Put it in a file, and name the file."
        )


async def spawn(
    tree: Tree,
    parent: Session,
    identity: str,
    request: ChildRequest,
    by: Literal["model", "person"],
    turn: Turn,
    *,
    orders: Orders | None = None,
    held: bool = False,
) -> Session:
    """Start a child, or return the one that has this identity. A refusal changes nothing.

    With `orders` the child is a coordinator. `held`: its work is not merged when it completes.
    """
    if made := tree.sessions.get(identity):
        return made
    async with turn("admit") as opening:
        _admit(tree, parent, opening.prompt)
    if orders := orders or tree.services.orders_for(request):
        # The coordinator works in its parent's files, under the limits. All else is for its own children.
        request = ChildRequest.model_validate(request.model_dump(include=_FOR_A_COORDINATOR))
    spec, request = await plan_child(tree, parent, identity, request, opening, orders)
    try:
        # Not in a transaction: a workspace takes a while, and the rest of the tree goes on meanwhile.
        for kind in tree.services.workspaces:
            spec = await kind.create(tree, parent, spec, request, opening.terms)
        async with turn("spawn") as opening:
            _admit(tree, parent, opening.prompt)
            name = child_name(spec.name, parent.named)
            if by == "person":
                await take_effect(tree, opening)
            spec = spec.model_copy(update={"name": name, "held": held})
            if wants_fork(request, orders):
                spec = spec.model_copy(update={"forked_at": fork_point(parent)})
            spawned = ChildSpawned(spec=spec, task=request.task, prompt=tree.prompt.id, by=by, orders=orders)
            child = await tree.add_child(parent, spawned)
            launch(tree)
            for note in notes_on(spec):
                await tree.warn(note)
            return child
    finally:
        if identity not in tree.sessions:
            for kind in tree.services.workspaces:
                kind.abandon(identity, request)


async def delegate(
    tree: Tree,
    parent: Session,
    identity: str,
    request: ChildRequest,
    *,
    orders: Orders | None = None,
    held: bool = False,
) -> Session:
    """Spawn for the parent's own worker, on the tree's present terms. One past `max_spawns` ends the tree."""

    @asynccontextmanager
    async def turn(point: Literal["admit", "spawn"]) -> AsyncGenerator[Opening]:
        async with tree.schedule.turn(parent, point):
            yield Opening(tree.terms, tree.prompt)

    try:
        return await spawn(tree, parent, identity, request, "model", turn, orders=orders, held=held)
    except SpawnsSpent as spent:
        await tree.end_above(tree.root, Ending("failed", "max_spawns", str(spent)))


async def plan_child(
    tree: Tree,
    parent: Session,
    identity: str,
    request: ChildRequest,
    opening: Opening,
    orders: Orders | None = None,
) -> tuple[SessionSpec, ChildRequest]:
    """Make a child's spec, with all the checks that do not depend on the tree's shape.

    Returns the request too, with what the child's role adds to it.
    """
    services, terms, prompt = tree.services, opening.terms, opening.prompt
    check_text(request.task, "task")
    child_name(request.name, ())
    above, top = opening.spec_of(parent), opening.spec_of(tree.root)
    ceiling = lineage.authority(parent, plan=prompt.mode.plan, specs=opening.specs)
    assignment = await assign(services.home, top.cwd, terms, request, ceiling)
    request, role = assignment.request, assignment.role
    allowed = await narrowed(tree, ceiling, request, opening, equipped=bool(parent.kit))
    if assignment.hidden:
        allowed = allowed.model_copy(update={"denied": (*allowed.denied, assignment.hidden)})
    limits = [lineage.budget_of(each, prompt.limits) for each in lineage.upwards(parent)]
    if request.budget:
        for limit in limits:
            budgets.narrow_budget(request.budget, limit)
    spec = SessionSpec(
        id=identity,
        name=request.name,
        root=above.root,
        parent=parent.id,
        depth=above.depth + 1,
        cwd=above.cwd,
        authority=allowed,
        role=role,
        isolation=request.isolation or "shared",
        check=request.check or None,
        budget=request.budget,
        worker=orders.worker if orders else None,
    )
    if wants_fork(request, orders) and (spec.foreign or (above.worker and above.forked_at is None)):
        why = (
            "it is another program" if spec.foreign else f"{above.name} began with no conversation to pass on"
        )
        raise InvalidRequest(
            f"{request.name} cannot be a fork, since {why}. Give it a complete task instead."
        )
    services.worker_for(spec).admit(role, allowed, terms, (request.budget, *limits))
    await services.worker_for(spec).accept(tree, spec, orders, opening)
    terms = replace(terms, settings=terms.for_root(top.model))

    wanted = request.model or assignment.model

    async def choose() -> tuple[ModelChoice, str | None]:
        pick = partial(model_of, services.models, above, assignment, ceiling, terms)
        in_dollars = any(budget and budget.usd for budget in (request.budget, *limits))
        if not (wanted or in_dollars):
            # The parent's own model, which is known to open.
            return pick()
        model, note = await anyio.to_thread.run_sync(pick)
        if not await is_priced(services.models, model, terms, needed=in_dollars):
            raise NotAllowed(budgets.unpriced(model.name))
        return model, note

    model, note = await tree.schedule.child_model(parent, wanted, role, choose)
    if note:
        role = role or Role(name=request.name)
        role = role.model_copy(update={"notes": (*role.notes, note)})
    return spec.model_copy(update={"model": model, "role": role}), request


async def narrowed(
    tree: Tree, ceiling: Authority, request: ChildRequest, opening: Opening, *, equipped: bool
) -> Authority:
    """Make a child's authority. `equipped`: the tree's servers run, so their tools are known."""
    services, terms, known = tree.services, opening.terms, (*STANDARD, *DELEGATION)
    if terms is tree.terms:
        known = (*known, *tree.extensions.tools)
    if not set(request.tools or ()) <= set(known) and not (equipped and terms is tree.terms):
        # Not the tree's own servers, which a spawn that is refused must leave as they are.
        cwd = opening.spec_of(tree.root).cwd
        async with connected(services.home, services.secrets, terms, cwd) as extensions:
            known = (*known, *extensions.tools)
    request = request.model_copy(update={"tools": request.tools and plain_names(request.tools)})
    return authority.narrow(ceiling, request, known)


def notes_on(spec: SessionSpec) -> list[str]:
    """Say what a child's role asked for and did not get."""
    role = spec.role
    return [f"Agent {role.name}: {note.rstrip('.')}." for note in role.notes] if role else []


def _admit(tree: Tree, parent: Session, prompt: PromptOpened) -> None:
    """Raise unless the prompt allows `parent` one more child now."""
    if not (prompt.mode.delegate or parent.spec.worker):
        raise NotAllowed(
            "Delegation is off for this prompt. Give `axl` the flag `--subagent-panes headless` or `tmux`."
        )
    tree.admit(parent, prompt.limits, new_child=True)
    admit_spawn(parent.census.spawned[prompt.id], prompt.limits)


def model_of(
    models: Models, parent: SessionSpec, assignment: Assignment, ceiling: Authority, terms: Terms
) -> tuple[ModelChoice, str | None]:
    """Choose a child's model. For a named one it reads the stored keys.

    A model that a call names must be had. An alias, or a file's model, gives way with a note.
    """
    wanted, note = assignment.request.model or assignment.model, None
    if not wanted or (assignment.request.model and not is_alias(wanted)):
        model = _named_model(models, parent, wanted, ceiling, terms)
    else:
        model = _named_model(models, parent, None, ceiling, terms)
        try:
            if not (name := model_for(wanted, model.name, terms.env)):
                raise NotAllowed("This session's provider does not serve it.")
            model = _named_model(models, parent, name, ceiling, terms)
        except AxlError as error:
            note = f"it uses its parent's model, {model.name}, in place of `{wanted}`. {error}"
    # A model that does not reason refuses an effort, and the session's own shows that this one takes it.
    if assignment.reasoning_effort and (
        model.reasoning_effort or (assignment.model and wanted == assignment.model and not note)
    ):
        model = model.model_copy(update={"reasoning_effort": assignment.reasoning_effort})
    return model, note


def _named_model(
    models: Models, parent: SessionSpec, name: str | None, ceiling: Authority, terms: Terms
) -> ModelChoice:
    """Return the model of this name, if the parent may pass it down. With no name, the parent's own."""
    own = parent.model
    if own is None:
        raise NeedsLogin("This session has no model yet. Send it a message first, or run `axl login`.")
    if not name or name in ("inherit", own.name):
        return own
    authority.allow_model(ceiling, name)
    # The daemon reads a script outside any sandbox, so a real model may not name one.
    if name.startswith(SCRIPT) and not own.name.startswith(SCRIPT):
        raise NotAllowed("Only a scripted session can start a scripted child.")
    chosen = models.choose(name, terms.settings, terms.env, parent.cwd)
    inherited = {"reasoning_effort": own.reasoning_effort, "max_output_tokens": own.max_output_tokens}
    if own.name.partition("/")[0] == chosen.name.partition("/")[0]:
        inherited["base_url"] = own.base_url
    return chosen.model_copy(update=inherited)

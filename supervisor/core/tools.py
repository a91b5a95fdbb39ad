"""A session as its tools see it: where they run, what they may do, and how they reach a person."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...agents.models.providers import has_search
from ...agents.tools.hooks import configured, run_hook
from ...agents.tools.kit import Toolkit
from ...agents.tools.registry import TOOLS
from ...agents.tools.tool import Action, ToolEnv
from ...policies import approval
from ...policies.repository import real
from ...protocol import events as ev
from ...protocol.content import Approval, PlanStep, Result, ToolResult
from ...protocol.errors import Halted
from ...protocol.spec import Authority
from ..config.extensions import Extensions
from ..config.terms import Terms
from . import lineage
from .artifacts import TreeArtifacts
from .hooks import SessionHooks
from .ports import Services
from .session import Session

if TYPE_CHECKING:
    from .tree import Tree


def kit_of(tree: "Tree", session: Session) -> Toolkit:
    """Return the session's tools, which are opened on first use."""
    session.kit = session.kit or tree.workspace(session).open_tools(SessionContext(tree, session))
    return session.kit


async def equip(tree: "Tree", session: Session) -> None:
    """Load the library, catalogs and servers that the tree's terms name. Never call it in a transaction."""
    services = tree.services
    await tree.extensions.load(services.home, tree.terms, Path(tree.root.spec.cwd))
    if tree.extensions.declared.entries:
        session.draft.activity("connecting")
    await tree.extensions.connect(services.home, services.secrets)
    for warning in tree.extensions.warnings:
        await tree.warn(warning)


def hooks_of(tree: "Tree", session: Session) -> SessionHooks:
    return SessionHooks(tree, session, partial(_hook_env, tree, session))


async def _hook_env(tree: "Tree", session: Session) -> ToolEnv:
    return await tree.services.toolkits.open(SessionContext(tree, session), tree.tasks).env()


def start_end_hooks(tree: "Tree", session: Session, result: Result) -> None:
    """Start the `child_end` or `tree_end` hooks. They run beside the tree, and never hold its transaction."""
    hooks = configured(tree.terms.settings, "child_end" if session.parent else "tree_end")

    async def run() -> None:
        env = await _hook_env(tree, session)
        facts = {"root": tree.root.id, "parent": session.spec.parent, "result": result.model_dump()}
        for hook in hooks:
            if failure := (await run_hook(env, hook, facts)).failure:
                await tree.warn(f"A {hook.on} hook failed. {failure}")

    if hooks and not tree.closing:
        tree.start_task(tree.hooks, run)


def env_of(
    kit: Toolkit, services: Services, terms: Terms, extensions: Extensions, name: str, cwd: Path
) -> ToolEnv:
    """Build the environment of a call in `cwd`. It reads the stored keys: call it in a thread."""
    credentials = extensions.declared.credentials
    variables = {**terms.env, **terms.setups.env, **extensions.hook_memory.exported}
    return ToolEnv(
        kit=kit,
        name=name,
        cwd=cwd,
        workspace=cwd,
        variables={key: text for key, text in variables.items() if key not in credentials},
        settings=terms.settings,
        readable=extensions.library.readable,
        keys=(*services.secrets(), *credentials.values()),
        project=terms.sources.project,
        skills=extensions.library.skills.values(),
        claude_hooks=terms.setups.hooks,
        hook_memory=extensions.hook_memory,
    )


class SessionContext:
    """The tools' `ToolContext`, for a session of a tree."""

    def __init__(self, tree: "Tree", session: Session, where: Session | None = None) -> None:
        """Act as `session`. For a merge's check, `where` is the session in whose folder that runs."""
        self._tree, self._session, self._where = tree, session, where

    def env(self, kit: Toolkit) -> ToolEnv:
        tree, where = self._tree, self._where or self._session
        name, cwd = self._session.spec.name, Path(where.spec.cwd)
        env = env_of(kit, tree.services, tree.terms, tree.extensions, name, cwd)
        writable, readable, view = tree.workspace(where).paths()
        readable, store = (*readable, *env.readable), TreeArtifacts(tree)
        search = self._search if has_search(self._session.spec.model, tree.terms.settings) else None
        return replace(
            env, workspace=writable, readable=readable, store=store, view=view, provider_search=search
        )

    async def _search(self, query: str) -> str:
        """Search the web by the session's provider, and count what that costs against its budgets."""
        tree, model = self._tree, self._session.spec.model
        assert model
        settings = tree.terms.for_root(tree.root.spec.model)
        found, usage = await tree.services.models.search(model, settings, tree.terms.env, query)
        await self._session.commit(ev.RequestLost(model=model.name, usage=usage))
        return found

    @property
    def session(self) -> str:
        return self._session.id

    @property
    def authority(self) -> Authority:
        return lineage.authority(self._session, plan=self._tree.prompt.mode.plan and self._session.state.live)

    @property
    def terms(self) -> approval.ApprovalTerms:
        tree, granted = self._tree, self._session.census.granted
        role, terms = self._session.spec.role, tree.terms
        return approval.ApprovalTerms(
            self.authority.access,
            tree.prompt.mode,
            terms.settings,
            granted,
            terms.setups.child_rules if self._session.spec.parent else terms.setups.rules,
            role.rules if role else None,
        )

    @property
    def jobs_started(self) -> int:
        return max(map(int, filter(str.isdecimal, self._session.state.jobs)), default=0)

    async def record_job(self, event: ev.JobStarted | ev.JobEnded) -> None:
        # What cannot be written now, recovery writes.
        if not self._tree.closing:
            with suppress(Halted):
                await self._session.commit(event)

    def output(self, tail: str) -> None:
        self._session.draft.output(tail)

    @property
    def seen(self) -> Mapping[str, str]:
        return self._session.state.seen

    async def ask(
        self,
        tool: str,
        arguments: Mapping[str, object],
        detail: str,
        why: str = "",
        options: Sequence[str] = (),
    ) -> ev.ApprovalResolved:
        session = self._session
        request = Approval(
            id=secrets.token_hex(4),
            session=session.id,
            name=session.spec.name,
            tool=tool,
            arguments=dict(arguments),
            detail=detail,
            why=why,
            options=tuple(options),
        )
        await session.commit(ev.ApprovalRequested(approval=request))
        if (hooks := hooks_of(self._tree, session)).wants_approvals():
            self._tree.start_task(self._tree.hooks, partial(hooks.approval, request))
        withdrawn = ev.ApprovalResolved(approval=request.id, outcome="withdrawn")
        try:
            while request.id in session.state.approvals:
                await session.changed.wait()
        finally:
            # Whoever stops a step withdraws its requests, but a call can end while its step goes on.
            if (request.host or request.is_from_server) and request.id in session.state.approvals:
                with suppress(Halted):
                    await session.commit(withdrawn)
        events = reversed(await session.load_history())
        answers = (e for e in events if isinstance(e, ev.ApprovalResolved) and e.approval == request.id)
        return next(answers, withdrawn)

    async def warn(self, text: str) -> None:
        await self._tree.warn(text)

    async def set_plan(self, steps: Sequence[PlanStep]) -> None:
        await self._session.commit(ev.PlanUpdated(steps=tuple(steps)))

    async def perform(self, call: str | None, action: Action) -> ToolResult:
        session = self._session
        if call is not None:
            tool = TOOLS.get(session.state.open_calls[call].name)
            if not (tool and tool.repeatable):
                await session.commit(ev.ToolStarted(call=call))
        # A person's own command is the person's change, which undo must leave alone.
        by_agent = call is not None or self._where or (session.state.answered and session.state.live)
        scratch = real(self._tree.services.home.path / "scratch")
        temporary = action.paths and all(path.is_relative_to(scratch) for path in action.paths)
        if action.risk == "read" or self.authority.access == "read" or not by_agent or temporary:
            return await action.run()
        paths = action.paths if action.risk == "write" else ()
        async with self._tree.workspace(self._where or session).recording(session, paths):
            return await action.run()

"""Which children are ACP agents, and the limits that Axl cannot hold one to. Under those it is refused."""

import importlib
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager

import anyio.to_thread

from ....policies.authority import covers
from ....protocol.errors import Conflict, NotAllowed
from ....protocol.spec import Authority, Budget, Role, SessionSpec
from ....protocol.tasks import background
from ...config.terms import Terms
from ...core.ports import Worker, WorkerKind
from ...core.session import Session
from ...core.tree import Tree


class AcpKind(WorkerKind):
    """The kind of a child whose agent file names a program."""

    def takes(self, spec: SessionSpec) -> bool:
        return spec.foreign

    def admit(
        self, role: Role | None, authority: Authority, terms: Terms, budgets: Iterable[Budget | None]
    ) -> None:
        if role and (why := _obstacle(role, authority, terms, budgets)):
            raise refusal(role, why)

    @asynccontextmanager
    async def open(self, tree: Tree, session: Session) -> AsyncGenerator[Worker]:
        for rules in tree.terms.setups.child_rules:
            if any(rule.effect != "allow" for rule in rules.rules):
                await tree.warn(
                    f"Axl cannot hold an agent that is another program to the rules in {rules.source}."
                )
        # The ACP SDK takes a second to import.
        module = await anyio.to_thread.run_sync(importlib.import_module, ".worker", __package__)
        async with background() as tasks:
            worker: Worker = module.AcpWorker(tree, session, tasks)
            try:
                yield worker
            finally:
                await worker.rest()

    def require_model(self, session: Session) -> None:
        raise Conflict(
            f"{session.spec.name} is another program, and keeps its own context. "
            "Choose its model in that program's settings."
        )


def refusal(role: Role, why: str) -> NotAllowed:
    return NotAllowed(f"The agent `{role.name}` is another program, and is refused here: {why}")


def _obstacle(role: Role, authority: Authority, terms: Terms, budgets: Iterable[Budget | None]) -> str | None:
    settings = terms.settings
    needed = ("read", "bash") if authority.access == "read" else ("read", "bash", "write", "edit")
    if lacking := [
        name for name in needed if not (covers(authority.tools, name) and covers(role.tools, name))
    ]:
        return (
            f"it brings its own tools, so Axl cannot keep {', '.join(lacking)} from it. "
            "Limit it with `access`, not `tools`."
        )
    if authority.models is not None:
        return "it chooses its own model, so Axl cannot hold it to `child_models`. Use another agent."
    if any(budget and (budget.usd or budget.tokens) for budget in budgets):
        return "Axl cannot meter its model, so a budget of USD or tokens would not hold. Use one of minutes."
    if settings.deny_commands:
        return (
            "it need not ask before a command, so Axl cannot hold it to `deny_commands`. Use another agent."
        )
    if role.rules:
        return (
            "it need not ask before a call, so Axl cannot hold it to the patterns in its file. Remove them."
        )
    guards = (hook for hook in settings.hooks if hook.on == "before_tool")
    if any(covers(hook.tools, name) for hook in guards for name in needed):
        return "it need not ask before a call, so a `before_tool` hook could not stop one. Use another agent."
    if authority.access == "read" and settings.sandbox == "off":
        return 'with sandbox = "off", nothing would hold it to read access. Turn the sandbox on.'
    if authority.access != "full" and not authority.network and "network" in settings.model_fields_set:
        return "it needs the network for its model, and the settings say network = false. Use another agent."
    return None

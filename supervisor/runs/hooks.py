"""The hooks that follow the end of a run. They run beside the tree, and never hold its transaction."""

from collections.abc import Mapping
from contextlib import suppress

from ...agents.tools.hooks import Hooks
from ...protocol.content import Result
from ...protocol.errors import StorageFailed
from ..services import Services
from ..trees.session import Session, Task
from ..trees.tree import Tree
from .tools import SessionContext


def run_ended(services: Services, tree: Tree, session: Session, result: Result) -> None:
    event = "child_end" if session.parent else "tree_end"
    if not tree.closing and any(hook.on == event for hook in tree.terms.settings.hooks):
        tree.hooks.add(task := Task())
        hooks = Hooks(SessionContext(services, tree, session).place)
        facts = {"root": tree.root.id, "parent": session.spec.parent, "result": result.model_dump()}
        tree.tasks.start_soon(_run, tree, hooks, event, facts, task)


async def _run(tree: Tree, hooks: Hooks, event: str, facts: Mapping[str, object], task: Task) -> None:
    try:
        with task.scope, suppress(StorageFailed):
            for hook in hooks.on(event):
                if failure := await hooks.run(hook, facts):
                    await tree.warn(f"A {event} hook failed. {failure}")
    finally:
        tree.hooks.discard(task)
        task.ended.set()

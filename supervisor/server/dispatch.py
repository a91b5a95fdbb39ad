"""Each request, sent to the part of the daemon that answers it."""

import time
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from ...agents.models.source import ModelSource
from ...agents.tools.files.completion import complete_path
from ...protocol import reports, requests
from ...protocol.base import Frozen
from ...protocol.errors import NotFound
from ...protocol.events import ApprovalResolved
from ...protocol.slash import MCP_PREFIX, called
from ...protocol.spec import REPLAY, SCRIPT
from ...protocol.tasks import Tasks
from ...protocol.waiting import waiting_in
from ...protocol.wire import Hello
from ..config.library import list_library, with_command
from ..config.skill_sources import SkillInstaller
from ..config.terms import Terms, load_terms
from ..config.trust import set_trust
from ..core import jobs
from ..core.forest import Forest
from ..core.opening import choose_model, new_root
from ..core.ports import Services
from ..core.session import Session
from ..core.spawn import check_text, derived_id
from ..core.steering import Steering
from ..replay.rules import recording_for
from ..workspaces.changes.service import ChangeService
from ..workspaces.undoing import undo

if TYPE_CHECKING:
    from ..diagnostics.service import Diagnostics
    from ..history.service import HistoryService
    from ..search.searcher import Searcher
    from .mcp_servers import McpService
    from .storage import StorageService

SessionRequest = (
    requests.GetTree
    | requests.Send
    | requests.Withdraw
    | requests.Spawn
    | requests.Interrupt
    | requests.ListJobs
    | requests.StopJob
    | requests.Background
    | requests.Dispose
    | requests.Resume
    | requests.SetModel
    | requests.SetEffort
    | requests.SetCheck
    | requests.Rename
    | requests.Compact
    | requests.GetContext
    | requests.Shell
    | requests.FindFiles
    | requests.GetDiff
    | requests.Merge
    | requests.Undo
    | requests.GetChanges
    | requests.SendComments
    | requests.Revert
    | requests.Review
    | requests.ListRewindPoints
    | requests.Rewind
)


class Dispatch:
    """Answers requests. The features that few commands need are imported on first use."""

    def __init__(
        self, services: Services, source: ModelSource, forest: Forest, changes: ChangeService, tasks: Tasks
    ) -> None:
        self._services, self._source, self._forest, self._tasks = services, source, forest, tasks
        self._changes = changes
        self._started = time.time()
        self._skills = SkillInstaller(services.home)
        self._listed = deque[str](maxlen=1000)
        """The ids of the latest requests that a client was shown, answered or not."""

    async def answer(self, request: requests.AnyRequest, call: str, hello: Hello) -> Frozen:
        home, cwd, env = self._services.home, hello.caller.cwd, hello.caller.env
        match request:
            case requests.Create():
                return await self._create(request, derived_id(call), hello)
            case requests.ListSessions():
                return await self._forest.listing(request)
            case requests.ListApprovals():
                waiting = waiting_in(session.state for session in self._sessions())
                self._listed.extend(each.id for each in waiting if each.id not in self._listed)
                return reports.Approvals(approvals=tuple(waiting))
            case requests.Approve():
                outcome = "allowed_for_tree" if request.for_tree or request.always else "allowed"
                decision = ApprovalResolved(approval=request.approval, outcome=outcome)
                return await self._decide(decision, hello, always=request.always)
            case requests.ListPermissions() | requests.Revoke():
                from . import permissions

                return await permissions.answer(self._forest, home, request)
            case requests.OpenPort():
                from . import permissions

                return await permissions.open_port(self._forest, request)
            case requests.Deny(approval=approval, reason=text):
                return await self._decide(
                    ApprovalResolved(approval=approval, outcome="denied", text=text), hello
                )
            case requests.AnswerQuestion(approval=approval, text=text):
                check_text(text, "answer")
                return await self._decide(
                    ApprovalResolved(approval=approval, outcome="answered", text=text), hello
                )
            case (
                requests.Upload()
                | requests.Download()
                | requests.GetStorage()
                | requests.Migrate()
                | requests.Collect()
            ):
                return await self._storage.answer(request, hello)
            case requests.Search():
                await self._forest.indexed.wait()
                return await self._searcher.search(request, self._forest.identify)
            case requests.GetUsage():
                await self._forest.indexed.wait()
                return await self._searcher.usage(request, env)
            case requests.Delete():
                from ..history.deleting import delete

                deleted = await delete(self._forest, self._changes, request)
                if deleted.applied and (home.path / "search.db").exists():
                    await self.catch_up()
                return deleted
            case requests.ListModels():
                terms = await self._terms(hello)
                chosen = request.model and (await choose_model(self._source, request.model, terms, cwd)).name
                return await self._source.offers(terms.settings, env, chosen)
            case requests.Login():
                return await self._source.login(request, (await self._terms(hello)).settings, env)
            case requests.BeginLogin():
                return await self._source.begin_login(request, env)
            case requests.FinishLogin():
                return await self._source.finish_login(request, env)
            case requests.Logout():
                return await self._source.logout(request.provider, env)
            case requests.TryModel():
                settings = (await self._terms(hello)).settings
                return await self._source.try_model(request.trial, settings, env, cwd)
            case requests.Doctor():
                from .doctor import examine

                return await examine(
                    self._services, self._source, self._forest, self.diagnostics, hello.caller
                )
            case requests.Trust():
                folder = Path(cwd, request.cwd or "")
                return await anyio.to_thread.run_sync(set_trust, home, folder, env, request.trusted)
            case requests.ListTools():
                from . import direct

                return await direct.list_tools(self._services, hello, request.only_catalogs)
            case requests.CallTool():
                from . import direct

                return await direct.call_tool(self._services, hello, request, derived_id(call))
            case (
                requests.ListMcpServers()
                | requests.AddMcpServer()
                | requests.RemoveMcpServer()
                | requests.BeginMcpLogin()
                | requests.FinishMcpLogin()
                | requests.McpLogout()
            ):
                return await self._mcp.answer(request, hello.caller)
            case requests.Fork() | requests.Export() | requests.ImportArchive():
                return await self._history.answer(request, derived_id(call), hello)
            case requests.ListLibrary():
                return await self._library(request, hello)
            case requests.AddSkills():
                return await self._skills.add(request.url, request.ref, hello.caller)
            case requests.UpdateSkills():
                return await self._skills.update(request.source, hello.caller)
            case requests.RemoveSkills():
                return await self._skills.remove(request.source, hello.caller)
            case requests.Subscribe() | requests.Unsubscribe():
                raise AssertionError("A subscription belongs to its connection.")
            case _:
                return await self._steer(request, derived_id(call), hello)

    async def catch_up(self) -> None:
        """Bring the search index up to date with the logs, so that the next search need not."""
        await self._forest.indexed.wait()
        if self._forest.index.entries or (self._services.home.path / "search.db").exists():
            await self._searcher.catch_up()

    async def _steer(self, request: SessionRequest, identity: str, hello: Hello) -> Frozen:
        wanted = request.parent if isinstance(request, requests.Spawn) else request.session
        async with self._forest.hold(wanted) as (tree, session):
            steering = Steering(tree, session, hello.caller.env)
            match request:
                case requests.GetTree():
                    return tree.node(session)
                case requests.Send():
                    cwd, home = Path(request.options.cwd or session.spec.cwd), self._services.home
                    message = await with_command(request, cwd, home, hello.caller.env, tree.warn)
                    if (
                        (call := called(request.text))
                        and call[0].startswith(MCP_PREFIX)
                        and message.text == request.text
                    ):
                        message = await self._mcp.with_prompt(request, tree, str(cwd), hello.caller)
                    if not (message.attachments or "@" in request.text):
                        return await steering.send(message, identity)
                    from .attaching import attached

                    async with attached(
                        self._services, tree, session, request, hello, expanded=message.text != request.text
                    ) as attachments:
                        message = message.model_copy(update={"attachments": attachments})
                        return await steering.send(message, identity)
                case requests.Spawn():
                    return tree.node(await steering.spawn(request, identity))
                case requests.Interrupt():
                    return _affected(await steering.interrupt(spare_jobs=request.spare_jobs))
                case requests.ListJobs():
                    return jobs.list_jobs(session)
                case requests.StopJob():
                    tree.schedule.allow_steering()
                    await jobs.stop_job(session, request.job)
                case requests.Background():
                    tree.schedule.allow_steering()
                    await jobs.move_to_background(session)
                case requests.Dispose():
                    return _affected(await steering.dispose())
                case requests.Resume():
                    return _affected(await steering.resume())
                case requests.SetModel():
                    await steering.set_model(request.model)
                    return tree.node(session)
                case requests.SetEffort():
                    await steering.set_effort(request.effort)
                    return tree.node(session)
                case requests.SetCheck():
                    await steering.set_check(request.check)
                    return tree.node(session)
                case requests.Rename():
                    await steering.rename(request.title)
                    return tree.listing()
                case requests.Withdraw():
                    await steering.withdraw(request.message)
                case requests.Compact():
                    await steering.compact(request.focus)
                case requests.GetContext():
                    return await self._services.worker_for(session.spec).context(tree, session)
                case requests.Shell():
                    await steering.shell(request.command)
                case requests.FindFiles():
                    return reports.Paths(paths=await complete_path(Path(session.spec.cwd), request.query))
                case requests.GetDiff():
                    return await tree.workspace(session).own_work().diff(exact=request.exact)
                case requests.Merge():
                    return await tree.workspace(session).own_work().merge_for_person(hello.caller.env)
                case requests.GetChanges() | requests.SendComments() | requests.Revert() | requests.Review():
                    from ..review import service

                    return await service.answer(tree, session, request, identity, hello.caller.env)
                case requests.Undo():
                    async with tree.transaction():
                        return await undo(tree, apply=request.apply, redo=request.redo, expect=request.expect)
                case requests.ListRewindPoints():
                    from ..history.rewind import Rewinder

                    return (await Rewinder.open(tree)).points()
                case requests.Rewind():
                    from ..history.rewind import Rewinder

                    async with tree.transaction():
                        return await (await Rewinder.open(tree)).rewind(request)
            return reports.Done()

    async def _create(self, request: requests.Create, identity: str, hello: Hello) -> reports.Node:
        options, caller = request.options, hello.caller
        cwd = str(Path(caller.cwd, options.cwd or "").resolve())
        recording = await recording_for(options, cwd)
        model = recording and recording.model
        spec = await new_root(
            self._services, identity, cwd, caller.env, options, ready=request.ready, model=model
        )
        await self._forest.create(spec)
        if spec.model and not spec.model.name.startswith((SCRIPT, REPLAY)):
            self._tasks.start_soon(self._source.warm, spec.model, caller.env)
        async with self._forest.hold(identity) as (tree, root):
            return tree.node(root)

    async def _decide(
        self, decision: ApprovalResolved, hello: Hello, *, always: bool = False
    ) -> reports.Done:
        wanted = decision.approval
        found = [(s.id, key) for s in self._sessions() for key in s.state.approvals if key.startswith(wanted)]
        if len(found) != 1 or not wanted:
            raise NotFound(
                f"No one request is waiting as {wanted[:40]!r}: perhaps it was already answered. "
                "`axl approvals` lists those that are."
            )
        if any(key.startswith(wanted) and key != found[0][1] for key in self._listed):
            raise NotFound(
                f"{wanted!r} also begins the id of a request that no longer waits, so nothing was answered. "
                "Give the whole id, from `axl approvals`."
            )
        async with self._forest.hold(found[0][0]) as (tree, session):
            decision = decision.model_copy(update={"approval": found[0][1], "by": hello.client})
            if always and (approval := session.state.approvals.get(decision.approval)):
                from .permissions import allow_always

                await allow_always(self._services.home, approval)
                decision = decision.model_copy(update={"text": f"{approval.host} is now in your allow_hosts"})
            await Steering(tree, session, hello.caller.env).decide(decision)
        return reports.Done()

    async def _library(self, request: requests.ListLibrary, hello: Hello) -> reports.LibraryList:
        cwd, env = Path(hello.caller.cwd, request.cwd or ""), hello.caller.env
        if request.session:
            async with self._forest.hold(request.session) as (_, session):
                cwd = Path(session.spec.cwd)
        terms = await load_terms(self._services.home, str(cwd), env)
        found = await anyio.to_thread.run_sync(list_library, cwd, self._services.home, env, terms.trusted)
        trees = self._forest.trees.values()
        if "_mcp" in vars(self) or any(tree.extensions.servers for tree in trees):
            return found.model_copy(update={"commands": (*found.commands, *self._mcp.commands(terms, trees))})
        return found

    @cached_property
    def _mcp(self) -> "McpService":
        from .mcp_servers import McpService

        return McpService(self._services)

    @cached_property
    def diagnostics(self) -> "Diagnostics":
        from ..diagnostics.service import Diagnostics

        return Diagnostics(self._services.home)

    @cached_property
    def _searcher(self) -> "Searcher":
        from ..search.searcher import Searcher

        return Searcher(self._services.home, self._forest.index, self._forest.trees)

    @cached_property
    def _history(self) -> "HistoryService":
        from ..history.service import HistoryService

        return HistoryService(self._services, self._forest, self._changes)

    @cached_property
    def _storage(self) -> "StorageService":
        from .storage import StorageService

        return StorageService(self._services, self._forest, self._changes, self._started)

    async def _terms(self, hello: Hello) -> Terms:
        return await load_terms(self._services.home, hello.caller.cwd, hello.caller.env)

    def _sessions(self) -> Iterable[Session]:
        return (session for tree in self._forest.trees.values() for session in tree.sessions.values())


def _affected(sessions: Iterable[Session]) -> reports.Affected:
    return reports.Affected(sessions=tuple(session.id for session in sessions))

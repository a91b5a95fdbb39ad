"""One schedule: people act on a tree at random moments, while its daemon crashes and its disk fills."""

import itertools
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import patch

import anyio
import anyio.lowlevel
import trio
import trio.testing

from axl.protocol import events as ev
from axl.protocol.errors import AxlError, StorageFailed
from axl.protocol.home import Home
from axl.protocol.requests import Options, Send, Spawn
from axl.protocol.spec import ChildRequest, Orders
from axl.supervisor.core import lineage, recovery
from axl.supervisor.core.opening import new_root
from axl.supervisor.core.ports import Services
from axl.supervisor.core.schedule import Schedule
from axl.supervisor.core.steering import Steering
from axl.supervisor.core.tree import Tree
from axl.supervisor.workers.attempts.kind import AttemptsKind
from axl.supervisor.workers.model.worker import ModelKind
from axl.supervisor.workers.tasks.kind import GraphKind
from axl.supervisor.workspaces.shared import SharedKind
from axl.supervisor.workspaces.worktree import WorktreeKind

from . import fakes, features, laws

ACTS = {
    "send": 20,
    "spawn": 12,
    "order": 8,
    "interrupt": 8,
    "resume": 14,
    "dispose": 3,
    "withdraw": 5,
    "answer": 4,
    "set_model": 3,
    "compact": 3,
    "shell": 2,
    "diff": 1,
    "crash": 12,
    "fill_disk": 5,
    "shut_down": 2,
}
_HOOKS = ("before_tool", "after_tool", "child_end", "tree_end")
_COMMON = {"isolation": 0.4, "agent": 0.15, "check": 0.1}
_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
_PATIENCE_SECONDS = 6 * 3600


def play(world, scene=None):
    """Run a schedule to its end, raising if it breaks a law. `scene` replaces the random acts."""
    # The same two switches that trio gives Hypothesis: the seed also decides which task goes first.
    scheduler = trio._core._run
    before, scheduler._ALLOW_DETERMINISTIC_SCHEDULING = scheduler._ALLOW_DETERMINISTIC_SCHEDULING, True
    scheduler._r.seed(world.seed)
    try:
        clock = trio.testing.MockClock(autojump_threshold=0)
        log = logging.getLogger("axl")
        with (
            patch("anyio.to_thread.run_sync", _in_place),
            # A repository above the folder would have a real git run, while the virtual clock leaps.
            patch("axl.supervisor.workers.model.news.find_repository", lambda _: None),
            patch.multiple(log, handlers=[_Listener(world)], propagate=False),
        ):
            anyio.run(
                world.play, scene or World.act_at_random, backend="trio", backend_options={"clock": clock}
            )
    except BaseException as error:
        error.add_note(f"Repeat it with `scripts/schedules --seed {world.seed}{' --damage' * world.damage}`.")
        raise
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = before
    return world


class _Listener(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self.emit = lambda record: world.logged.append(record.exc_info[1])


async def _in_place(work, *arguments, **_):
    """The virtual clock would leap ahead while a real thread worked."""
    await anyio.lowlevel.checkpoint()
    return work(*arguments)


class World:
    def __init__(self, seed, folder, *, damage=False, worktrees=True):
        self._worktrees = worktrees
        self.seed, self.damage, self.restarts = seed, damage, 0
        self.chance = chance = random.Random(seed)
        self.serial = itertools.count(1).__next__
        self.disk, self.toolkits = fakes.Disk(), fakes.Toolkits(self, Home(folder / "home"))
        self.fuel = chance.choice((5, 15, 30))
        self.window = chance.choice((None, 200_000, 6000))
        self.caps = chance.choice(((3, 4, 12), (3, 4, 12), (3, 2, 4), (2, 3, 3)))
        self.env = dict(
            zip(
                ("AXL_MAX_DEPTH", "AXL_MAX_CHILDREN", "AXL_MAX_DESCENDANTS"), map(str, self.caps), strict=True
            )
        )
        self.requests, self.broken, self.acknowledged = [], [], []
        self.tree = self.logs = self.died = self.script = None
        self.surprises = chance.choice((0, 0, 0.01, 0.05))
        """The chance of an unexpected exception, at each place that can have one."""
        self.raised, self.logged = [], []
        self.changes = features.Changes(self, folder)
        self._hooked = chance.random() < 0.3
        self._cwd, self._unanswered, self._calm = str(folder), [], False

    def services(self):
        """Those of a new daemon."""
        shared = SharedKind(self.changes)
        return Services(
            home=self.toolkits.home,
            models=fakes.Models(self),
            toolkits=self.toolkits,
            workers=(AttemptsKind(), GraphKind(), features.ClerkKind(self), ModelKind()),
            workspaces=(WorktreeKind(shared), shared),
            schedule=Schedule,
            now=self.now,
        )

    def surprise(self, where, weight=1):
        """Now and then, raise what nothing in Axl expects."""
        # One in a log halts the tree, and a schedule that has calmed down is resumed only once.
        allowed = self.script is None and not (self._calm and where == "log")
        if allowed and self.chance.random() < self.surprises * weight:
            self.raised.append(where)
            raise laws.Surprise(where)

    def now(self):
        return _EPOCH + timedelta(seconds=trio.current_time())

    async def play(self, scene):
        (home := self.toolkits.home.path).mkdir(exist_ok=True)
        hooks = (f'[[hooks]]\non = "{on}"\ncommand = "true"\n' for on in _HOOKS if self._hooked)
        (home / "config.toml").write_text("".join(hooks))
        self._spec = await new_root(self.services(), "root", self._cwd, self.env, Options(), ready=True)
        async with anyio.create_task_group() as tasks:
            await tasks.start(self._daemons)
            with anyio.move_on_after(_PATIENCE_SECONDS) as patience:
                await scene(self)
                await self._settle()
            states = {session.spec.name: session.state.status for session in self.tree.sessions.values()}
            assert not patience.cancelled_caught, f"the tree never settled: {states}"
            assert not self.broken, self.broken
            laws.only_surprises_are_logged(self)
            if self.damage:
                laws.despite_damage(self)
            else:
                laws.at_the_end(self)
                live = [session.state for session in lineage.walk(self.tree.root)]
                self.logs.die()
                await self.up()
                assert [s.state for s in lineage.walk(self.tree.root)] == live, "a restart changed the state"
            tasks.cancel_scope.cancel()

    async def act_at_random(self):
        chance = self.chance
        self.start(self._send("root", self._orders(self.tree.root) if chance.random() < 0.15 else None))
        for act in chance.choices(list(ACTS), list(ACTS.values()), k=chance.randint(3, 16)):
            await anyio.sleep(chance.choice((0, 0, 0.01, 0.4, 1, 1, 5, 30)))
            await self.up()
            sessions = list(self.tree.sessions.values())
            target = chance.choice(chance.choice((sessions, sessions, self.tree.live() or sessions)))
            if act in ("interrupt", "resume") and chance.random() < 0.4:
                target = self.tree.root
            getattr(self, f"_act_{act}")(target)
            if chance.random() < 0.6:
                await self._inspect()

    def child_request(self):
        chance = self.chance
        extras = {
            "access": chance.choice(("read", "write", "full")),
            "tools": chance.sample(("bash", "subagent", "subagent_message", "ask_user"), 3),
            "model": fakes.MODELS[1],
            "check": chance.choice(("true", "false")),
            "budget": chance.choice(({"tokens": 300}, {"minutes": 0.3}, {"usd": 0.03})),
        }
        chosen = {key: value for key, value in extras.items() if chance.random() < 0.1}
        features = {
            "isolation": "worktree" if self._worktrees else "shared",
            "agent": "worker",
            "check": extras["check"],
        }
        chosen |= {key: value for key, value in features.items() if chance.random() < _COMMON[key]}
        if self._worktrees and chance.random() < 0.1:
            # With no #, since every attempt gets the same text.
            tried = {"task": "Try.", "attempts": chance.randint(2, 4), "in_turn": chance.random() < 0.4}
            chosen |= tried
        return {"name": chance.choice(fakes.NAMES), "task": f"#{self.serial()}", **chosen}

    def tasks(self, earlier=()):
        """A few new tasks, which may come after each other and after the `earlier` ones."""
        names, tasks = list(earlier), []
        for _ in range(self.chance.randint(1, 6)):
            after = self.chance.sample(names, min(len(names), self.chance.choice((0, 0, 1, 2))))
            names.append(name := f"t{self.serial()}")
            # With no #, since a retry repeats the text.
            tasks.append(self.child_request() | {"name": name, "task": f"Do {name}.", "after": after})
        if self.chance.random() < 0.3:
            tasks[0]["tools"] = ["no_such_tool"]
        return tasks

    def _orders(self, session):
        known = session.state.graph.tasks
        lost = [name for name, each in known.items() if each.status in ("failed", "cancelled")]
        if lost and self.chance.random() < 0.7:
            return Orders(worker="tasks", retry=lost[:2])
        if known and self.chance.random() < 0.6:
            return Orders(worker="tasks", cancel=[self.chance.choice(list(known))])
        return Orders(worker="tasks", tasks=self.tasks(known))

    def steer(self, session):
        return Steering(self.tree, self.tree.sessions[session], self.env)

    def start(self, command):
        """As a client does: it does not wait for others, and asks again if the daemon dies first."""

        async def run(logs):
            # The server answers a request that meets a surprise with an error.
            with suppress(AxlError, laws.Surprise):
                await command()
            if not logs.dead:
                self._unanswered.remove(command)

        self._unanswered.append(command)
        self._tasks.start_soon(run, self.logs)

    async def up(self):
        while self.logs.dead or not self._ready:
            await anyio.sleep(0.5)

    def before_append(self):
        if not self.disk.garbled:
            self._judge(laws.caps_hold, self.tree, self.caps)

    def before_command(self, context):
        self._judge(laws.command_is_allowed, self.tree, context)

    def _judge(self, law, *arguments):
        # Raised here, it would pass for a tool's or a run's own failure.
        try:
            law(*arguments)
        except AssertionError as error:
            self.broken.append(f"{law.__name__}: {error}")

    async def _daemons(self, *, task_status):
        for life in itertools.count():
            self.logs, self.died, self._ready = fakes.MemoryLogs(self), anyio.Event(), False
            if life and not self._calm and self.script is None and self.chance.random() < 0.2:
                self.logs.crash_in = self.chance.randint(0, 4)
            async with anyio.create_task_group() as self._tasks:
                self.changes.restart()
                self.tree = Tree(self._spec, self.services(), self.logs, self._tasks)
                if life and self.damage and not self.disk.garbled:
                    self.disk.garble(self.chance)
                if life:
                    await recovery.restore(
                        self.tree, await self.logs.read("root", mend=True), list(self.disk.events)
                    )
                    self.restarts += 1
                else:
                    with patch.object(self, "surprises", 0):
                        await self.tree.root.commit(ev.SessionCreated(spec=self._spec))
                    task_status.started()
                if not self.logs.dead:
                    self._ready, again, self._unanswered = True, self._unanswered, []
                    for command in again:
                        self.start(command)
                await self.died.wait()
                self._tasks.cancel_scope.cancel()

    async def _inspect(self):
        tree, logs = self.tree, self.logs
        async with tree.transaction():
            if not logs.dead:
                laws.between_transactions(tree, self.disk)

    async def _settle(self):
        """With no more faults, one resume is enough, and a tree that is not paused needs none."""
        self._calm = True
        if self.damage and not self.restarts:
            self.logs.die()
        await self.up()
        self.logs.crash_in = self.disk.full_in = None
        while self._unanswered or self.tree.closing:
            await self._answer_all()
            await anyio.sleep(5)
            await self.up()
        pause = self.tree.root.state.pause
        if self.tree.feed.halted or (pause and pause.reason != "quota"):
            await self.steer("root").resume()
        while self.tree.working or self.tree.live():
            await self._answer_all()
            await self._inspect()
            await anyio.sleep(300 if self.tree.root.state.pause else 20)

    async def _answer_all(self):
        for session in list(self.tree.sessions.values()):
            for approval, asked in list(session.state.approvals.items()):
                # A prompt whose line was damaged no longer has its --yes.
                outcome = "answered" if asked.is_question else "allowed"
                with suppress(AxlError):
                    answer = ev.ApprovalResolved(approval=approval, outcome=outcome, text="Yes.")
                    await self.steer(session.id).decide(answer)

    def _options(self):
        chance = self.chance
        extras = {
            "access": chance.choice(("read", "write", "full")),
            "max_steps": 3,
            "max_spawns": 3,
            "budget_tokens": 900,
            "budget_minutes": 0.5,
            "plan": True,
        }
        return Options(
            delegate=True,
            approval="yes",
            **{key: value for key, value in extras.items() if chance.random() < 0.06},
        )

    def _send(self, session, orders=None):
        identity, interrupt = f"message-{self.serial()}", self.chance.random() < 0.35
        request = Send(
            session=session,
            text=f"#{self.serial()}",
            interrupt=interrupt,
            options=self._options(),
            orders=orders,
        )

        async def send():
            sent = await self.steer(session).send(request, identity)
            self.acknowledged.append((sent, request.text))

        return send

    def _act_send(self, target):
        self.start(self._send(target.id))

    def _act_order(self, target):
        graphs = [each for each in self.tree.sessions.values() if each.state.graph.tasks]
        target = self.chance.choice(graphs or [self.tree.root])
        self.start(self._send(target.id, self._orders(target)))

    def _act_spawn(self, target):
        async def spawn(request, identity):
            await self.steer(request.parent).spawn(request, identity)

        for _ in range(self.chance.choice((1, 1, 2, 5))):
            request = Spawn(
                parent=target.id, child=ChildRequest(**self.child_request()), options=self._options()
            )
            self.start(partial(spawn, request, f"child-{self.serial()}"))

    def _act_interrupt(self, target, how="interrupt"):
        async def stop():
            await getattr(self.steer(target.id), how)()
            laws.has_stopped(self.tree.sessions[target.id], disposed=how == "dispose")

        self.start(stop)

    def _act_dispose(self, target):
        if target.parent or self.chance.random() < 0.2:
            self._act_interrupt(target, "dispose")

    def _act_resume(self, target):
        self.disk.full_in = None
        self.start(lambda: self.steer(target.id).resume())

    def _act_withdraw(self, target):
        queued = [(s.id, key) for s in self.tree.sessions.values() for key in s.state.messages]
        session, message = self.chance.choice(queued or [(target.id, "gone")])
        self.start(lambda: self.steer(session).withdraw(message))

    def _act_answer(self, target):
        self.start(self._answer_all)

    def _act_set_model(self, target):
        name = self.chance.choice(fakes.MODELS)
        self.start(lambda: self.steer(target.id).set_model(name))

    def _act_compact(self, target):
        self.start(lambda: self.steer(target.id).compact())

    def _act_shell(self, target):
        self.start(lambda: self.steer(target.id).shell("ls"))

    def _act_diff(self, target):
        self.start(lambda: self.tree.workspace(self.tree.sessions[target.id]).own_work().diff())

    def _act_crash(self, target):
        self.logs.crash_in = self.chance.randint(0, 10)
        self._provoke(target)

    def _act_fill_disk(self, target):
        self.disk.full_in = self.chance.randint(0, 10)
        self._provoke(target)

    def _provoke(self, target):
        """So that faults often fall inside a change to several logs."""
        act = self.chance.choice(("send", "spawn", "interrupt", "dispose", None, "resume"))
        if act == "resume":
            self.start(lambda: self.steer(target.id).resume())
        elif act:
            getattr(self, f"_act_{act}")(target)

    def _act_shut_down(self, target):
        async def shut_down(tree, logs):
            async with tree.transaction():
                await tree.close()
                with suppress(StorageFailed):
                    await recovery.suspend(tree, "shutdown")
                if not logs.dead:
                    logs.die()

        self.tree.closing = True
        self._tasks.start_soon(shut_down, self.tree, self.logs)

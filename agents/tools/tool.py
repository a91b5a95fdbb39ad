"""What a tool is (`ToolDef`), where a call runs (`ToolEnv`), and what that call would do (`Action`)."""

import hashlib
import os
import tomllib
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ...policies.approval import ApprovalTerms
from ...policies.paths import DENIED, PathRules, expanded, path_rules
from ...policies.redaction import Redactor
from ...policies.repository import real
from ...protocol.base import Frozen, OsString, scrub
from ...protocol.content import Artifact, PlanStep, Seen, ToolResult
from ...protocol.errors import InvalidRequest, NotAllowed, Unsupported
from ...protocol.events import ApprovalResolved, JobEnded, JobStarted
from ...protocol.home import Home
from ...protocol.inherited import umask_of
from ...protocol.settings import Settings
from ...protocol.spec import Authority
from ...protocol.tool_display import ToolDisplay
from ..models.port import ToolSpec
from .arguments import schema_of, validated
from .sandbox.programs import Programs
from .sandbox.view import Mounts, WorktreeView

if TYPE_CHECKING:
    from ..library.skills import Skill
    from .builtin.subagent import Children
    from .claude_hooks import ClaudeHook
    from .files.ledger import Ledger
    from .kit import Toolkit

A = TypeVar("A", bound=BaseModel)
ActionRisk = Literal["read", "write", "command", "destructive", "billing"]
Target = Literal["files", "commands", "log", "children", "skills", "other"]
Part = Mapping[str, Mapping[str, object]]
"""One step of a call, as the arguments that each of several other tools would take for it, by their names."""


class Tool(Protocol):
    """What the gate can call: a built-in `ToolDef`, or a tool of an MCP server or a catalog."""

    @property
    def spec(self) -> ToolSpec: ...
    @property
    def risk(self) -> ActionRisk: ...
    @property
    def ordered(self) -> bool: ...

    async def prepare(self, env: "ToolEnv", arguments: Mapping[str, object]) -> "Action":
        """Check the arguments and plan the call, changing nothing. Raises `AxlError`."""
        ...


@dataclass(frozen=True, kw_only=True)
class ToolDef(Generic[A]):
    """All that Axl knows of one built-in tool. `registry.py` lists them."""

    name: str
    arguments: type[A]
    action: Callable[["ToolEnv", A], Awaitable["Action"]]
    """Plans a call whose arguments are valid. It changes nothing, and raises `AxlError` to refuse."""
    risk: ActionRisk
    rarer_risk: ActionRisk | None = None
    """That of some of its calls, which the gate judges accordingly."""
    acts_on: Target
    """Tools on `files` and `commands` run where the session's folder is, which may be a cluster node.

    Those on `children` are offered only with delegation on, and those on `skills` only if there are any.
    """
    ordered: bool = False
    """It runs alone, after the earlier calls of its reply and before the later ones."""
    runs_last: bool = False
    """It runs after the other calls of its reply, wherever it stands among them."""
    repeatable: bool = False
    """Doing it again changes nothing. So it records no intent, and after a crash it is simply done."""
    needs_session: bool = False
    """`axl tool call` cannot run it."""
    opens_artifacts: bool = False
    """Its `path` may be an artifact's address."""
    aliases: tuple[str, ...] = ()
    """Its names in other agents' files."""
    companions: tuple[str, ...] = ()
    """The tools that a role gains or loses together with this one."""
    stands_for: tuple[str, ...] = ()
    """The tools whose work it does. A session has it only with all of them, and its name means them."""
    parts: Callable[[Mapping[str, object]], Iterable[Part]] | None = None
    """Takes a valid call apart into calls of those tools, for their hooks."""
    display: ToolDisplay = field(default_factory=ToolDisplay)
    description: str | None = None
    """What a model is told. None: its entry in `prompts/tools.toml`."""

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description or described(self.name), schema_of(self.arguments))

    async def prepare(self, env: "ToolEnv", arguments: Mapping[str, object]) -> "Action":
        action = await self.action(env, validated(self.name, self.arguments, arguments))
        assert action.risk in (self.risk, self.rarer_risk), f"{self.name} does not declare {action.risk}"
        return action


@dataclass(frozen=True)
class RemoteRules:
    """What the gate judges paths by. Only the machine that holds them can look these up."""

    rules: PathRules
    workspace: Path
    """Its real path."""


@dataclass(frozen=True)
class Action:
    """A call whose arguments are valid: what it would do, and how to do it."""

    risk: ActionRisk
    run: Callable[[], Awaitable[ToolResult]]
    """May raise `AxlError`, whose message the model is given as an error result."""
    detail: str = ""
    """The exact command or diff, for whoever approves it."""
    paths: tuple[Path, ...] = ()
    """What it reads or, if its risk is `write`, changes."""
    escalate: str | None = None
    no_sandbox: str | None = "this tool has none"
    """Why no sandbox holds a command. The gate judges by this, so one judged as sandboxed never runs bare."""
    outside: bool = False
    """An MCP server or an API does it, beyond the reach of the sandbox and of undo."""
    bounds: RemoteRules | None = None
    """Set if `paths` are on another machine."""
    run_as_shown: Callable[[], Awaitable[ToolResult]] | None = None
    """Takes the place of `run` once a person has allowed `detail`. It refuses to do anything else."""


@dataclass
class HookMemory:
    """What a tree's hooks leave for later."""

    started: bool = False
    compacted: bool = False
    """The root's conversation was compacted since the hooks of a session's start last ran."""
    exported: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    """The variables that such hooks set for commands."""
    stopping: dict[str, str] = field(default_factory=dict[str, str])
    """By session, why a hook wants its run to end."""


class NewFile(Frozen):
    """Bytes that are to become an artifact."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    media_type: str
    data: bytes = Field(repr=False)
    path: OsString | None = None
    """Where the result's text says that they are. The artifact's address takes its place."""
    spent: bool = False
    """Nothing needs the file at `path` any more."""


class RawResult(ToolResult):
    """A result on its way to the gate, which stores its files."""

    files: tuple[NewFile, ...] = ()


class ArtifactStore(Protocol):
    """The artifacts of a session's tree, and no others."""

    async def keep(self, data: bytes, name: str, media_type: str) -> Artifact: ...
    def find(self, start: str) -> Artifact | None:
        """Find an artifact by the start of its hash."""
        ...

    async def copy(self, artifact: Artifact, path: Path) -> None:
        """Copy an artifact to a path: verified, and whole or not at all."""


class ToolContext(Protocol):
    """The calling session, as its tools and their gate reach it. The supervisor implements it.

    A caller that is no session of a tree inherits the defaults for what it lacks.
    """

    @property
    def session(self) -> str: ...

    @property
    def authority(self) -> Authority:
        """What it may do now: in plan mode its access is `read`."""
        ...

    @property
    def terms(self) -> ApprovalTerms:
        """What the gate judges its calls by now."""
        ...

    @property
    def seen(self) -> Mapping[str, str]:
        """By path, the digest of each file as the session's earlier calls left it known."""
        return {}

    @property
    def jobs_started(self) -> int:
        """How many background jobs the session has ever started."""
        return 0

    async def record_job(self, event: JobStarted | JobEnded) -> None:
        """Log a job's start or end, for the model and for people."""
        return

    def output(self, tail: str) -> None:
        """Show people the last lines of a running command."""
        return

    def env(self, kit: "Toolkit") -> "ToolEnv":
        """Look up where a call would run now. It reads the disk: call it in a thread."""
        ...

    async def ask(
        self,
        tool: str,
        arguments: Mapping[str, object],
        detail: str,
        why: str = "",
        options: Sequence[str] = (),
    ) -> ApprovalResolved:
        """Put a request in the inbox and wait for a person. Cancelling withdraws it."""
        raise Unsupported("No person can be asked from here.")

    async def warn(self, text: str) -> None:
        """Tell people, once for a tree however often it is called with this text."""
        raise Unsupported("No person can be warned from here.")

    async def set_plan(self, steps: Sequence[PlanStep]) -> None:
        raise InvalidRequest("Only a session has a plan.")

    async def perform(self, call: str | None, action: Action) -> ToolResult:
        """Record the intent, then run the action, between checkpoints if it can change files."""
        raise Unsupported("Only the daemon's gate runs an action.")


@dataclass(frozen=True, kw_only=True)
class ToolEnv:
    """Where, and with what, one call runs. It is built once, as the call begins.

    Only `authority` and `terms` are looked up anew, since a person can narrow them while a call waits.
    """

    kit: "Toolkit"
    name: str
    """The session's."""
    cwd: Path
    workspace: Path
    """What `write` access covers: `cwd`, which in a worktree is the counterpart of the parent's."""
    variables: Mapping[str, str] = field(repr=False)
    """The caller's environment, credentials included. A command gets it without them."""
    settings: Settings
    readable: tuple[Path, ...] = ()
    """Folders under `AXL_HOME` that this session may read, such as the objects that its worktree borrows."""
    keys: tuple[str, ...] = field(default=(), repr=False)
    """Stored keys, to redact beside those in `variables`."""
    project: Path | None = None
    """The folder whose settings apply. Hooks run there."""
    store: ArtifactStore | None = None
    """None for a call that belongs to no tree."""
    view: WorktreeView | None = None
    """In a worktree. The other paths here are those on disk."""
    skills: Collection["Skill"] = ()
    claude_hooks: Sequence["ClaudeHook"] = ()
    hook_memory: HookMemory = field(default_factory=HookMemory)
    children: "Children | None" = None
    """None unless the call is a model's."""
    keep: Callable[[ToolResult], None] = lambda _: None
    """Takes the result that stands if the call is stopped before it returns."""
    movable: bool = False
    """A person may move its command to the background."""
    provider_search: Callable[[str], Awaitable[str]] | None = None
    """Searches the web by the provider of the session's model, if that can."""

    @property
    def context(self) -> ToolContext:
        return self.kit.context

    @property
    def session(self) -> str:
        return self.context.session

    @property
    def authority(self) -> Authority:
        return self.context.authority

    @property
    def terms(self) -> ApprovalTerms:
        return self.context.terms

    @property
    def home(self) -> Home:
        return self.kit.shared.home

    @property
    def programs(self) -> Programs:
        return self.kit.shared.programs

    @property
    def ledger(self) -> "Ledger":
        return self.kit.shared.ledger

    @property
    def folder(self) -> Path:
        """`cwd`, as the session's model and its commands call it."""
        return self.view.outward(self.cwd) if self.view else self.cwd

    @property
    def temp(self) -> Path:
        return self.kit.scratch / "tmp"

    @property
    def cache(self) -> Path:
        """The package cache that a project's sessions share. One that may not write it gets its own."""
        if self.authority.access == "read" or self.workspace.is_relative_to(self.home.path):
            return self.kit.scratch / "cache"
        return package_cache(self.home, self.workspace)

    @property
    def umask(self) -> int | None:
        """The caller's umask, if it is not the one that this process applies by itself."""
        umask = umask_of(self.variables)
        return None if umask == self.kit.shared.umask else umask

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.keys, *filter(None, [self.settings.api_key]))

    @cached_property
    def redact(self) -> Redactor:
        return Redactor(self.variables, self.secrets, self.kit.marks)

    def reworded(self, text: str) -> str:
        """Give the paths in one of Axl's own sentences as the session calls them."""
        return self.view.reworded(text) if self.view else text

    def clean(self, text: str) -> str:
        return self.redact(scrub(text))

    def fit(self, text: str, most: int) -> str:
        """Redact a text and then cut it to size. A cut made first could leave half of a secret."""
        return ends_of(self.clean(text), most)

    def rules(self) -> PathRules:
        """Work out what the session may read and write. It looks at the disk: call it in a thread."""
        return path_rules(
            self.authority,
            self.workspace,
            self.home,
            self.variables,
            readable=(*self.readable, self.kit.output, self.home.path / "skills"),
            scratch=(self.temp, self.cache),
            project=self.project,
        )

    def locate(self, named: str) -> Path:
        """Find the real path that a model named, looking also in its sandbox's own /tmp."""
        if "\0" in named or not named.strip():
            raise InvalidRequest(f"{named!r} is not a path.")
        path = self.resolve(named)
        if self.authority.denied:
            # A link's name may be denied where its target's is not.
            plain = Path(os.path.normpath(real(self.cwd) / expanded(named, self.variables)))
            if plain != path and self.rules().denied.covers(plain):
                raise NotAllowed(f"{named} {DENIED}")
        if not (named.startswith("/tmp/") and Path("/tmp") in path.parents and self._has_own_tmp()):
            return path
        private = self.temp / path.relative_to("/tmp")
        if not os.path.lexists(Path(*path.parts[:3])):
            return real(private)
        made_by_command = os.path.isfile(private) and not path.is_relative_to(real(self.workspace))
        return real(private) if made_by_command else path

    def resolve(self, named: str) -> Path:
        """The real path on disk, which in a worktree is the checkout's counterpart of a project's path."""
        path = self.cwd / expanded(named, self.variables)
        if not self.view:
            return real(path)
        if mounts := self.mounts():
            return self.view.resolve(path, mounts.reach)
        return real(self.view.inward(path))

    def mounts(self) -> Mounts | None:
        """Return the mounts of the session's worktree, if it is mounted. It blocks."""
        view, sandbox = self.view, self.programs.bubblewrap
        return (
            self.kit.shared.mounts.hold(self.kit.scratch, view, sandbox)
            if view and view.mounted and sandbox
            else None
        )

    def reach(self, path: Path) -> Path:
        """Where this process can open a real path. It blocks."""
        return mounts.reach(path) if (mounts := self.mounts()) else path

    def refuse_if_shared(self, path: Path) -> None:
        """Raise if writing the path would change a file that the parent only lent. It blocks."""
        if (mounts := self.mounts()) and any(map(path.is_relative_to, mounts.read_only)):
            raise NotAllowed(
                f"{self.shown(path)} is an ignored file that your parent lends you to read. It is never "
                "merged, so change the project's own files instead."
            )

    def knowledge_of(self, path: Path) -> tuple[Seen, ...]:
        """Return the file's digest as the agent knows it, for a call's result to carry into the log."""
        return (Seen(path=str(path), digest=self.kit.seen[path]),) if path in self.kit.seen else ()

    def shown(self, path: Path) -> str:
        cwd, temp = real(self.cwd), real(self.temp)
        if path.is_relative_to(temp) and self.programs.has_bubblewrap() and self.terms.wants_sandbox:
            return str("/tmp" / path.relative_to(temp))
        return str(path.relative_to(cwd)) if path.is_relative_to(cwd) else self.reworded(str(path))

    def _has_own_tmp(self) -> bool:
        sandboxed = self.terms.wants_sandbox and self.programs.has_bubblewrap()
        return sandboxed and Path("/tmp") not in self.rules().rights


def package_cache(home: Home, workspace: Path) -> Path:
    return home.path / "package-caches" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def ends_of(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters truncated]\n{text[-most // 2 :]}"


def described(tool: str) -> str:
    """Return what `prompts/tools.toml` tells a model of a built-in tool."""
    assert tool in _descriptions(), f"Describe the tool {tool} in agents/prompts/tools.toml"
    return _descriptions()[tool]


@cache
def _descriptions() -> Mapping[str, str]:
    return tomllib.loads((Path(__file__).parents[1] / "prompts/tools.toml").read_text("utf-8"))

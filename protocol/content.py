"""What is said and produced in a session, in Axl's own shapes."""

import json
import re
from datetime import datetime
from operator import not_
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from .base import Frozen, OsString, absent
from .spec import Orders


class Text(Frozen):
    type: Literal["text"] = "text"
    text: str
    phase: str | None = Field(default=None, exclude_if=absent)
    """`commentary` for a remark on the way, which is not the answer."""
    opaque: str | None = Field(default=None, exclude_if=absent)
    """What the provider wants back with this part, as JSON. Only the model that made it gets it."""


class Reasoning(Frozen):
    type: Literal["reasoning"] = "reasoning"
    text: str
    signature: str | None = None
    """The provider's seal. It goes back unchanged, and only to the model that made it."""
    redacted: bool = False
    """The provider hid the text: `signature` holds all that it sent."""
    opaque: str | None = Field(default=None, exclude_if=absent)


class ToolCall(Frozen):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str
    """As the model wrote them, so perhaps not valid JSON."""
    signature: str | None = None
    opaque: str | None = Field(default=None, exclude_if=absent)


def parse_arguments(call: ToolCall) -> dict[str, JsonValue]:
    """Read a call's arguments, for all that runs, resends or shows it. Raises `ValueError`, saying why."""
    try:
        value: JsonValue = json.loads(call.arguments.strip() or "{}", strict=False)
        if isinstance(value, str):
            value = json.loads(value, strict=False)  # Some servers encode the arguments twice.
        # No log, file or provider takes NaN, an overflowing number or half a surrogate pair.
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise ValueError(f"are not valid JSON ({error})") from error
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value


Part = Annotated[Text | Reasoning | ToolCall, Field(discriminator="type")]


def is_answer(part: Part) -> bool:
    return isinstance(part, Text) and part.phase != "commentary" and bool(part.text.strip())


Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(min_length=1, max_length=255)]
MediaType = Annotated[str, Field(pattern=r"^[a-z0-9.+-]{1,60}/[A-Za-z0-9.+_-]{1,120}$")]


class Artifact(Frozen):
    """Bytes that are stored beside the log, once however often they are used."""

    sha256: Sha256
    name: FileName
    """For people and models. It is never a path to open."""
    media_type: MediaType
    size: int = Field(ge=0)

    @property
    def address(self) -> str:
        """What a model gives to `read`. It holds in any home, and in any copy of the tree."""
        return f"artifact:{self.sha256[:12]}"


def _none(artifacts: tuple[Artifact, ...]) -> bool:
    return not artifacts


class Seen(Frozen):
    """A file as an agent knows it. An edit is refused once the file has changed from that."""

    path: OsString
    digest: str


class ToolResult(Frozen):
    text: str
    """What the model is shown: bounded and redacted."""
    error: bool = False
    diff: str | None = None
    """A unified diff of what the call changed, for people."""
    artifacts: tuple[Artifact, ...] = Field(default=(), exclude_if=_none)
    """An image that was read, or the whole of an output that `text` has only the ends of."""
    seen: tuple[Seen, ...] = Field(default=(), exclude_if=not_)
    exit_code: int | None = Field(default=None, exclude_if=absent)
    """Of a command that ran to its end, as a shell gives it. None: it was refused, stopped or still runs."""
    waited: bool = Field(default=False, exclude_if=not_)
    """The call waited out its time for something that still runs, so repeating it is no loop."""
    sandbox_failed: bool = Field(default=False, exclude_if=not_)
    """The command never ran, since its sandbox did not start. `text` says why."""


def ending_in_words(exit_code: int | None, why: str | None = None) -> str:
    """Say how a command ended, to follow its name. `why`: the reason that it was stopped."""
    if exit_code is None:
        return f"was stopped ({why[0].lower()}{why[1:]})" if why else "was stopped"
    if 128 < exit_code < 160:
        return f"ended with exit code {exit_code}, as signal {exit_code - 128} gives"
    return f"ended with exit code {exit_code}"


class Usage(Frozen):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None where a price is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=None
            if self.cost_usd is None or other.cost_usd is None
            else self.cost_usd + other.cost_usd,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Message(Frozen):
    id: str
    sender: Literal["person", "parent", "axl"]
    text: str
    attachments: tuple[Artifact, ...] = Field(default=(), exclude_if=_none)
    orders: Orders | None = Field(default=None, exclude_if=absent)


def given_with(message: Message) -> tuple[Artifact, ...]:
    """List a message's attachments, less those that its text names, which it attaches anew when sent again.

    In doubt an attachment is listed, since one that is sent twice does less harm than one that is lost.
    """
    text = message.text.replace("\\ ", " ")
    # What the text names comes after an upload of the same name.
    last = {each.name: each for each in message.attachments}
    end = r"/?[.,;:!?)*'\"]*(?:\s|$)"
    named = [each for name, each in last.items() if re.search(rf"@(?:\./)?{re.escape(name)}{end}", text)]
    return tuple(each for each in message.attachments if each not in named)


class ShownTool(Frozen):
    name: str
    description: str
    parameters: dict[str, object]


class Prefix(Frozen):
    """What each of a session's requests begins with, from the most shared to the least."""

    model: str
    delegates: bool
    """Delegation was on when it was made."""
    tools: tuple[ShownTool, ...]
    system: str
    """The part of the system prompt that a project's agents share."""
    role: str
    """The rest of it, which agents of one kind share."""


class PlanStep(Frozen):
    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


RESULT_CHARACTERS = 32_768
UNMERGED_FILES = 50

Reason = Literal[
    "interrupted",
    "disposed",
    "parent_failed",
    "empty_answer",
    "cut_off",
    "provider",
    "configuration",
    "context",
    "repeated_failure",
    "check_failed",
    "max_steps",
    "max_spawns",
    "budget",
    "internal",
    "replay",
]
LIMIT_REASONS: frozenset[Reason] = frozenset({"max_steps", "max_spawns", "budget", "repeated_failure"})


class CommandRun(Frozen):
    command: str
    exit: int | None
    """None: it timed out, was stopped, still ran in the background, or was run by an ACP agent."""


class CheckRun(Frozen):
    command: str
    passed: bool


class Receipt(Frozen):
    """What a run really did. The supervisor writes it from the log, and no model has a say in it."""

    files: tuple[OsString, ...] = ()
    """Those that it, or an agent below it, left changed."""
    commands: tuple[CommandRun, ...] = ()
    """Its own, in the order of their ending."""
    checks: tuple[CheckRun, ...] = ()
    """How each check last ended."""
    tests_changed: tuple[OsString, ...] = ()
    """The files of tests that were there before, and that it changed or deleted."""
    merged: bool | None = None
    """Whether its work reached its parent's files. None: it had nothing to merge."""
    more_files: int = Field(default=0, exclude_if=not_)
    earlier_commands: int = Field(default=0, exclude_if=not_)
    """Like `more_files`, it counts what the list leaves out."""
    edited_since: bool = Field(default=False, exclude_if=not_)
    """It changed files after its last command or check, so none of those saw its final work."""
    files_unsure: bool = Field(default=False, exclude_if=not_)
    """`files` may lack what a background job or a stopped command changed, its own or one below it."""


class Result(Frozen):
    """How one run ended. The supervisor writes it; a model supplies at most its text."""

    run: int
    status: Literal["completed", "failed", "aborted"]
    reason: Reason | None = None
    text: str = ""
    """The answer, or the work so far. A child's is cut at `RESULT_CHARACTERS`."""
    truncated: bool = False
    error: str | None = Field(default=None, exclude_if=absent)
    """`reason` as a sentence."""
    check: Literal["passed", "failed"] | None = Field(default=None, exclude_if=absent)
    check_output: str | None = Field(default=None, exclude_if=absent)
    """The end of what a check that still fails printed."""
    diffstat: str | None = Field(default=None, exclude_if=absent)
    """What a child changed in its own worktree."""
    unmerged: tuple[OsString, ...] = Field(default=(), exclude_if=not_)
    """The first `UNMERGED_FILES` files of the work that stayed in the worktree."""
    receipt: Receipt | None = Field(default=None, exclude_if=absent)
    """None in what Axl 0.1.0 stored."""


class ResultKey(Frozen):
    child: str
    run: int


NETWORK = "network"
"""Stands as the tool of an approval that is for a host."""


class Asker(Frozen):
    """Where a request comes from."""

    root: str
    title: str
    """The root's."""
    path: tuple[str, ...]
    """The names of the agents from the root down to the one that asks."""
    cwd: OsString
    """The folder in which that agent works."""


class Approval(Frozen):
    """Something that waits for a person: a tool call to allow, or (tool `ask_user`) a question."""

    id: str
    session: str
    name: str
    tool: str
    arguments: dict[str, object]
    detail: str = ""
    """The exact command, diff or question."""
    why: str = ""
    options: tuple[str, ...] = ()
    at: datetime | None = Field(default=None, exclude_if=absent)
    """When it arrived. As `asker`, it is set in a list of what waits, and not in the log."""
    asker: Asker | None = Field(default=None, exclude_if=absent)

    @property
    def is_question(self) -> bool:
        return self.tool == "ask_user"

    @property
    def is_from_server(self) -> bool:
        """Whether an MCP server asks the question, in the course of a call."""
        return self.is_question and "server" in self.arguments

    @property
    def host(self) -> str | None:
        """The host that it asks to reach, as `allow_hosts` would name it."""
        return self.detail if self.tool == NETWORK else None

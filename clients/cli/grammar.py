"""The command line, built from the catalog as far as one invocation needs it."""

import dataclasses
import difflib
import gc
import importlib
import inspect
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup
from typer.main import get_command

from . import typer_internals
from .catalog import ROWS, SECTIONS, Row
from .flags import Address, Attach, Check, Flags, Latest, complete_session
from .typer_internals import Command, CompletionItem, Context, HelpFormatter

if TYPE_CHECKING:
    from .host import Host

_ABOUT = """A coding agent whose subagents you can watch, steer and trust.

With no command it opens the terminal UI on a new session, and `axl "fix the bug"` starts that on a prompt.
`axl -p PROMPT` prints the answer with no UI, as `axl run` does.
Try `axl demo`, or `axl --subagent-panes tmux`."""

# A prompt may open with a list or with front matter. No option has a space in its name, so such a word
# goes past the parser behind a character that no argument can hold.
_PROSE = re.compile(r"-[^\s=]*\s")
_TEXT = "\0"
# One plain word is more likely a mistyped command. Chinese and Japanese have no spaces.
_PROMPT = re.compile(r"\s|[^\x00-\u2e7f]")


Admit = Callable[[bool, "Host"], None]
"""Called before a command has any effect, with whether it suits the standby process. It may raise."""


class Invocation(NamedTuple):
    admit: Admit
    typed_ahead: Callable[[], bytes]


def dispatch(arguments: list[str], invocation: Invocation) -> int:
    if os.environ.get(typer_internals.COMPLETION_VARIABLE):
        typer_internals.enable_completion()
    root = _Root(
        ROWS,
        name="axl",
        help=_ABOUT,
        params=_command("axl", _bare, "").params,
        invoke_without_command=True,
        subcommand_metavar='["PROMPT" | COMMAND [ARGS]...]',
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    return root.main(arguments, prog_name="axl", standalone_mode=False, obj=invocation) or 0


def preload(names: Iterable[str]) -> None:
    """Build these commands, and the validators that typer makes when it first parses their options."""
    commands = [_command("axl", _bare, "")]
    for entry in ROWS:
        if entry.name in names and isinstance(entry.target, str):
            commands.append(_command(entry.name, _load(entry.target), entry.summary))
    for command in commands:
        command.make_context(command.name, [], resilient_parsing=True)


async def _bare(
    flags: Flags,
    latest: Latest = False,
    resume: Annotated[
        str | None,
        typer.Option(
            *("--resume", "-r"),
            metavar="[SESSION]",
            help="Open a session by its id or title, or pick one from the list.",
            autocompletion=complete_session,
        ),
    ] = None,
    attach: Attach = None,
    check: Check = None,
    version: Annotated[bool, typer.Option("--version", help="Print Axl's version.")] = False,
) -> None:
    """Declares the options of a bare `axl`, which `interactive.start` takes."""


class _Group(TyperGroup):
    def __init__(self, members: Iterable[Row], default: str | None = None, **attributes: Any) -> None:
        super().__init__(rich_markup_mode=None, suggest_commands=False, **attributes)
        self._entries = {entry.name: entry for entry in members}
        self._default = default

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        # In `axl --host BOX tool list` the option is the subcommand's.
        words = 2 if args[:1] == ["--host"] else 1 if args and args[0].startswith("--host=") else 0
        first = "".join(args[words : words + 1])
        unnamed = first[:1] in ("", "-") and first not in ("-h", "--help")
        if self._default and unnamed and not ctx.resilient_parsing:
            return super().parse_args(ctx, [self._default, *args])
        if ctx.parent and words:
            args = [*args[words : words + 1], *args[:words], *args[words + 1 :]] if args[words:] else []
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: Context) -> list[str]:
        return list(self._entries)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        entry = self._entries.get(cmd_name)
        if entry is None:
            if ctx.resilient_parsing:
                return None
            cmd_name = cmd_name.removeprefix(_TEXT)
            close = difflib.get_close_matches(cmd_name, self._entries, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            hint += "" if ctx.parent else " A prompt goes in quotes."
            ctx.fail(f"No such command {cmd_name[:60]!r}.{hint}")
        if isinstance(entry.target, str):
            return _command(entry.name, _load(entry.target), entry.summary)
        return _Group(entry.target, entry.default, name=entry.name, help=entry.summary)

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        for title, members in self._sections():
            with formatter.section(title):
                formatter.write_dl([(entry.name.ljust(10), entry.summary) for entry in members])

    def shell_complete(self, ctx: Context, incomplete: str) -> list[CompletionItem]:
        fitting = (entry for entry in self._entries.values() if entry.name.startswith(incomplete))
        names = [CompletionItem(entry.name, help=entry.summary) for entry in fitting]
        return names + Command.shell_complete(self, ctx, incomplete)

    def _sections(self) -> Iterable[tuple[str, Iterable[Row]]]:
        return [("Commands", self._entries.values())]


class _Root(_Group):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if args[:1] == ["help"]:
            args = [*args[1:], "--help"]
        args = args if ctx.resilient_parsing else self._spelled_out(args)
        given = [_TEXT + word if _PROSE.match(word) else word for word in args]
        rest = super().parse_args(ctx, list(given))
        named = typer_internals.command_word(ctx)
        if named and _PROMPT.search(named) and not ctx.resilient_parsing:
            ctx.meta["prompt"] = given.pop(len(given) - len(rest) - 1)
            if extra := Command.parse_args(self, ctx, given):
                ctx.fail(f"{extra[0].removeprefix(_TEXT)[:60]!r} is extra. Put the whole prompt in quotes.")
            named = None
        ctx.meta["named"] = named is not None
        # Options before the command's name are the command's, so one that it lacks is refused.
        ctx.args = [*given[: len(given) - len(rest) - 1], *rest] if ctx.meta["named"] else []
        return ctx.args

    def _spelled_out(self, args: list[str]) -> list[str]:
        """Put `run` before a `-p`, and give a bare `--resume` an empty value. A command's words stay."""
        valued = {name for each in self.params if not getattr(each, "is_flag", False) for name in each.opts}
        words, prints = list(args), False
        for at, word in enumerate(args):
            if at and words[at - 1] in valued:
                continue
            if word == "--" or (word in self._entries and not prints):
                break
            prints |= word in ("-p", "--print")
            if word in ("-r", "--resume") and (at + 1 == len(args) or args[at + 1].startswith("-")):
                words[at] = "--resume="
        return ["run", *words] if prints else words

    def invoke(self, ctx: Context) -> Any:
        if ctx.meta["named"]:
            return super().invoke(ctx)
        return _call(_load("interactive:start"), prompt=ctx.meta.get("prompt"), **ctx.params)

    def _sections(self) -> Iterable[tuple[str, Iterable[Row]]]:
        return SECTIONS.items()


def _load(target: str) -> Callable[..., Any]:
    module, function = target.split(":")
    return getattr(importlib.import_module(f".commands.{module}", __package__), function)


@cache
def _command(name: str, function: Callable[..., Any], summary: str) -> Command:
    """Build a typer command from `function`, less its `host` and with the fields of `Flags` as options."""
    own = inspect.signature(function).parameters
    shown = [parameter for key, parameter in own.items() if key not in ("host", "flags")]
    if "flags" in own:
        shown += inspect.signature(Flags).parameters.values()
    shown.append(
        inspect.Parameter("ssh_host", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Address)
    )

    def callback(**values: Any) -> int:
        return _call(function, **values)

    callback.__dict__["__signature__"] = inspect.Signature(shown)
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    about = f"{summary}\n\n{inspect.getdoc(function) or ''}"
    app.command(name, help=about, context_settings=function.__dict__.get("context_settings"))(callback)
    return get_command(app)


def _call(function: Callable[..., Any], **values: Any) -> int:
    import anyio

    from ...protocol.base import skip_plugins
    from ...protocol.errors import AxlError
    from ...sdk.advice import in_error
    from .host import Host
    from .standby.terms import suits

    values = {
        key: each.removeprefix(_TEXT) if isinstance(each, str) else each for key, each in values.items()
    }
    context = typer_internals.get_current_context()
    invocation: Invocation = context.obj
    host = dataclasses.replace(Host.here(), typed_ahead=invocation.typed_ahead)
    address = values.pop("ssh_host", None)
    address, cwd = os.environ.get("AXL_HOST") if address is None else address, values.get("cwd")
    if "flags" in inspect.signature(function).parameters:
        values["flags"] = Flags(**{field.name: values.pop(field.name) for field in dataclasses.fields(Flags)})
    skip_plugins()
    command = context.command_path.removeprefix("axl ")
    invocation.admit(suits(command, host, values.get("flags", Flags()), remote=bool(address)), host)
    if address and not values.get("version"):
        from .remote import reach

        host = reach(host, address, function, cwd)
    work = partial(function, host, **values)
    gc.freeze()
    gc.enable()
    try:
        # A plain function runs outside the event loop, where Ctrl+C ends a question to the person at once.
        return (anyio.run(work) if inspect.iscoroutinefunction(function) else work()) or 0
    except AxlError as error:
        in_error(error, host.advice)
        raise

"""Opening the terminal UI, inside tmux where panes are wanted."""

import gc
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anyio

from ....panes.launch import enter_tmux, inside_tmux
from ....protocol.errors import InvalidRequest
from ....protocol.settings import Settings
from ...attachments import to_attach
from ...detached import start_stopped_daemon
from ...launcher import own_command
from ...tui.launch import ExitNotice, Launch
from ..continuing import session_to_continue
from ..first_line import carry
from ..flags import Flags, Session
from ..host import Host, delegation
from ..output import has_terminal, note, say, text_argument

_YOUNG_OBJECTS = 2000
"""More than a frame makes, so that its rows are gone before a collection can count them as old."""


def start(
    host: Host,
    flags: Flags,
    latest: bool,
    resume: str | None,
    attach: list[str] | None,
    check: str | None,
    version: bool,
    prompt: str | None,
) -> int:
    if version:
        from importlib import metadata

        say(f"axl {metadata.version('axl-agents')}")
        return 0
    settings = host.settings(flags)
    _need_terminal("axl run PROMPT")
    files = to_attach(attach or (), host.cwd)
    text = prompt and text_argument(prompt, "prompt")
    session = session_to_continue(host, flags, latest, resume)
    if session and check is not None:
        host.call(lambda client: client.set_check(session, check))
    child = bool(resume and session and host.call(lambda client: client.tree(session)).depth)
    pick = resume == ""
    return _open(host, flags, settings, session, child=child, pick=pick, files=files, text=text, check=check)


def attach(host: Host, flags: Flags, session: Session) -> int:
    """Inside tmux, the panes of its children come back."""
    settings = host.settings(flags)
    found = host.call(lambda client: client.tree(session))
    _need_terminal(f"axl run --session {found.id} PROMPT")
    return _open(host, flags, settings, found.id, child=found.depth > 0)


def _need_terminal(instead: str) -> None:
    if not has_terminal():
        raise InvalidRequest(f"The terminal UI needs a terminal. Without one, use `{instead}`.")


def _open(
    host: Host,
    flags: Flags,
    settings: Settings,
    session: str | None,
    *,
    child: bool = False,
    pick: bool = False,
    files: Sequence[Path] = (),
    text: str | None = None,
    check: str | None = None,
) -> int:
    delegate, mode = delegation(settings, continuing=pick or session is not None), settings.subagent_panes
    # A tree that keeps its last prompt's mode shows whatever children it has.
    wanted = not child and (delegate is None or mode in ("tmux", "auto"))
    panes = wanted and inside_tmux(host.env)
    if wanted and mode == "tmux" and not panes:
        carried = carry(host.typed_ahead())
        return enter_tmux(own_command(*sys.argv[1:]), {**host.env, **carried}, host.cwd)
    options = host.attended_options(flags, "sandboxed", delegate).model_copy(update={"check": check})
    launch = host.launch(settings, options, session)
    return present(
        host, replace(launch, panes=panes, pick=pick, attachments=tuple(files), first_message=text)
    )


def present(host: Host, launch: Launch) -> int:
    if launch.first_message and not launch.remote:
        start_stopped_daemon(host.home, host.env)
    exit_notice = anyio.run(_run_tui, replace(launch, typed_ahead=host.typed_ahead))
    if host.env.get("TMUX_PANE", "none") == host.env.get("_AXL_OWN_PANE"):
        # A resize leaves scraps of the UI in the pane's history, which the relay would take for last words.
        print("\x1b[H\x1b[J\x1b[3J", end="", flush=True)
    if exit_notice.message:
        note(host.advice(exit_notice.message))
    if exit_notice.demo:
        from .demo import demo

        return demo(host)
    return exit_notice.status


async def _run_tui(launch: Launch) -> ExitNotice:
    # What is imported lives to the end: collections would slow the start, and later make typing stutter.
    gc.disable()
    from ...tui.start import run

    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()
    return await run(launch)

"""Turns a session's command into the process to start, inside the sandbox or outside it."""

import os
import shutil
import threading
from functools import partial
from pathlib import Path

from ....policies.environment import command_environment, sandboxed_environment
from ....policies.paths import PathRules
from ....policies.repository import real
from ....policies.sandbox import bubblewrap_arguments, listening_sockets, seatbelt_arguments
from ....protocol.errors import Conflict
from ..programs import Network, Sandbox
from ..surroundings import Surroundings
from .processes import MARK, Marks
from .starting import Launch


class Launcher:
    """Its methods touch the disk: call them in a thread."""

    def __init__(self, around: Surroundings) -> None:
        self.marks = Marks(around.context.place.home)
        self._around = around
        self._network: Network | None = None
        self._lock = threading.Lock()
        self._covered: set[Path] = set()

    def prepare(self, command: str, cwd: Path, sandbox: Sandbox | None) -> Launch:
        around = self._around
        if not os.path.isdir(cwd):
            raise Conflict(f"The working folder {cwd} no longer exists. Restore it, or continue with --cwd.")
        env = command_environment(around.context.place.env, around.secrets)
        contained = sandbox is not None and not sandbox.is_seatbelt
        env |= {MARK: self.marks.issue(contained=contained), "PWD": str(cwd)}
        shell = shutil.which("bash", path=os.defpath) or around.programs.find("bash") or "/bin/sh"
        # bash reads ~/.bashrc, where keys are often exported, if it thinks that sshd started it.
        argv = [shell, *(["--norc"] if shell.endswith("bash") else []), "-c", command]
        if not sandbox:
            return Launch(argv, cwd, env)
        for folder in (around.temp, around.cache, around.output):
            folder.mkdir(parents=True, exist_ok=True)
        rules, online = around.rules(), around.context.authority.network
        temp = around.temp if sandbox.is_seatbelt else Path("/tmp")
        env = sandboxed_environment(env, temp, around.cache, network=online)
        if sandbox.is_seatbelt:
            return Launch(
                [sandbox.program, *seatbelt_arguments(rules, temp=temp, network=online), *argv], cwd, env
            )
        entry = [sandbox.program] if online else self._offline(sandbox)
        held = around.placeholders.hold(rules.protected)
        release = partial(around.placeholders.release, held)
        try:
            profile = self._profile(rules, real(cwd), env.get("PATH", ""), held)
        except BaseException:
            release()
            raise
        return Launch([*entry, *profile, "--", *argv], cwd, env, contained=True, release=release)

    def forget_closed(self, mount: Path) -> bool:
        """True if that was a socket which a profile covered, or its folder, and it is gone."""
        with self._lock:
            gone = {
                path for path in self._covered if path.is_relative_to(mount) and not os.path.lexists(path)
            }
            self._covered -= gone
        return bool(gone)

    def close_network(self) -> None:
        with self._lock:
            if self._network:
                self._network.close()
            self._network = None

    def _offline(self, sandbox: Sandbox) -> list[str]:
        if not sandbox.nsenter:
            return [sandbox.program, "--unshare-net"]
        with self._lock:
            self._network = self._network or Network(sandbox.program)
            return [*self._network.entry(sandbox.nsenter), sandbox.program]

    def _profile(self, rules: PathRules, cwd: Path, search_path: str, held: list[Path]) -> list[str]:
        own = self._around.own
        (own / "blank").touch()
        folders = [Path(folder) for folder in search_path.split(os.pathsep) if folder.startswith("/tmp/")]
        programs = [each.parent if os.path.exists(each.parent / "pyvenv.cfg") else each for each in folders]
        sockets = listening_sockets()
        with self._lock:
            self._covered.update(sockets)
        arguments = bubblewrap_arguments(
            rules,
            cwd=cwd,
            temp=self._around.temp,
            blank=own / "blank",
            programs=[each for each in programs if real(each) == each],
            sockets=sockets,
        )
        for path in held:
            if path.name == ".axl" and not os.listdir(path):
                # Shown as ignored, or `git clean` and `git stash -u` would fail to remove it.
                (own / "ignored").mkdir(exist_ok=True)
                with self._lock:
                    if not (own / "ignored/.gitignore").exists():
                        (own / "ignored/.gitignore").write_text("*\n")
                arguments += ["--ro-bind", str(own / "ignored"), str(path)]
        return arguments

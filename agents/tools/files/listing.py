"""Lists a folder's files as git sees them. Searches get this list, so no ripgrep's own rules matter."""

import os
import stat
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.from_thread

from ....policies.environment import GIT_CONFIG_VARIABLES
from ....protocol.layers import is_checkout

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]
"""The ignore files that apply, the nearest first, each with its folder."""


@dataclass
class Lister:
    """Yields the whole paths of regular files, and follows no links. It blocks: use it in a worker thread."""

    git: str | None
    variables: Mapping[str, str]
    deadline: float
    """By `time.monotonic`."""
    links: bool = False
    """Yield symbolic links too, as names."""
    late: bool = field(default=False, init=False)
    """The deadline cut a list short."""

    def files(self, folder: str, inherited: _Rules | None = None) -> Iterator[str]:
        """List what git tracks or would track, less what `.ignore` lists."""
        seconds = self.deadline - time.monotonic()
        if (names := ask_git(self.git, folder, self.variables, seconds, "--cached", "--others")) is None:
            yield from self._walk(folder, _above(folder, ".ignore", ".gitignore") + (inherited or ()))
            return
        paths = [os.path.join(folder, name).rstrip("/") for name in dict.fromkeys(names)]
        holders = sorted((os.path.dirname(p) for p in paths if p.endswith("/.ignore")), key=len, reverse=True)
        rules = tuple(each for holder in holders for each in _read(holder, ".ignore"))
        rules += _above(folder, ".ignore")
        plain: dict[str, bool] = {}
        for path in paths:
            if self._is_late():
                return
            # A link may have taken the place of a folder that git tracks.
            if (parent := os.path.dirname(path)) not in plain:
                plain[parent] = parent == folder or (
                    os.path.realpath(parent)
                    == os.path.join(os.path.realpath(folder), os.path.relpath(parent, folder))
                )
            with suppress(OSError):
                if not plain[parent] or _ignored(path, rules):
                    continue
                if stat.S_ISREG(mode := os.lstat(path).st_mode) or (self.links and stat.S_ISLNK(mode)):
                    yield path
                elif stat.S_ISDIR(mode) and os.path.exists(f"{path}/.git") and os.path.basename(path) != ".":
                    yield from self.files(path)

    def all_files(self, folder: str) -> Iterator[str]:
        """List the ignored files too, those nearest the top first."""
        for each in (due := [folder]):
            for entry in self._entries(each):
                if entry.is_dir(follow_symlinks=False):
                    due.append(entry.path)
                elif self._is_listed(entry):
                    yield entry.path

    def _walk(self, folder: str, inherited: _Rules) -> Iterator[str]:
        rules = _read(folder, ".ignore", ".gitignore") + inherited
        for entry in self._entries(folder):
            if self._is_listed(entry):
                if not _ignored(entry.path, rules):
                    yield entry.path
            elif entry.is_dir(follow_symlinks=False) and not _ignored(f"{entry.path}/", rules):
                repository = self.git and os.path.exists(f"{entry.path}/.git")
                yield from self.files(entry.path, rules) if repository else self._walk(entry.path, rules)

    def _is_listed(self, entry: os.DirEntry[str]) -> bool:
        return entry.is_file(follow_symlinks=False) or (self.links and entry.is_symlink())

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        with suppress(OSError), os.scandir(folder) as entries:
            return [] if self._is_late() else [entry for entry in entries if entry.name != ".git"]
        return []

    def _is_late(self) -> bool:
        anyio.from_thread.check_cancelled()
        self.late = self.late or time.monotonic() > self.deadline
        return self.late


def ask_git(
    git: str | None, folder: str, variables: Mapping[str, str], seconds: float, *options: str
) -> list[str] | None:
    """Run `git ls-files`. None if it lists nothing: there is no repository, or the folder is ignored."""
    if not git:
        return None
    # A repository's own configuration must start no program, and fetch nothing.
    argv = [git, "-c", "core.fsmonitor=false", "ls-files", "-z", "--exclude-standard", *options]
    env = {name: variables[name] for name in GIT_CONFIG_VARIABLES if name in variables}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
        return os.fsdecode(said.stdout).split("\0")[:-1] or None
    return None


def _read(folder: str, *names: str) -> _Rules:
    found: _Rules = ()
    for file in (Path(folder, name) for name in names):
        with suppress(OSError, ValueError):
            if file.is_file():
                from pathspec import GitIgnoreSpec

                lines = file.read_text("utf-8-sig", "replace").splitlines()
                found += ((os.path.join(folder, ""), GitIgnoreSpec.from_lines(lines)),)
    return found


def _above(folder: str, *names: str) -> _Rules:
    """Read the ignore files above a folder, up to its repository's top. One that is asked for is listed."""
    start = Path(folder)
    top = next(filter(is_checkout, (start, *start.parents)), start)
    above = (str(each) for each in start.parents if each.is_relative_to(top))
    rules = tuple(rule for each in above for rule in _read(each, *names))
    return () if _ignored(f"{folder}/", rules) else rules


def _ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path[len(base) :]).include for base, spec in rules if path.startswith(base))
    return next((verdict for verdict in verdicts if verdict is not None), False)

"""The user's repository, which is only ever read, and the private git directories that borrow from it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .git import Git, GitFailed, isolated

_SHARED_SETTINGS = ("user.name", "user.email", "core.autocrlf", "core.eol")
_LOCATES_CONFIG = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


def repository_root(folder: Path) -> Path | None:
    for root in (folder, *folder.parents):
        if os.path.isfile(root / ".git") or os.path.isfile(root / ".git" / "HEAD"):
            return root
    return None


def config_locations(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in _LOCATES_CONFIG if name in env}


class Repository:
    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self._git = Git(root / ".git", root, config_locations(env))
        self._tracked: tuple[tuple[int, int, int], frozenset[str]] | None = None

    def _path(self, name: str) -> Path:
        return self.root / self._git.text("rev-parse", "--git-path", name)

    @cached_property
    def _index(self) -> Path:
        return self._path("index")

    @cached_property
    def _rule_files(self) -> tuple[Path, ...]:
        env = self._git.env
        named = self._git.text("config", "--path", "core.excludesFile", ok=(0, 1, 128))
        usual = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME", "/"), ".config"), "git", "ignore")
        return self.root / named if named else usual, self._path("info/exclude")

    def ignore_rules(self) -> bytes:
        """Those that are not in a .gitignore file."""
        rules = b""
        with suppress(GitFailed):
            for path in filter(os.path.isfile, self._rule_files):
                rules += path.read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n"
        return rules

    def tracked(self) -> frozenset[str]:
        try:
            found = self._index.stat()
            version = (found.st_ino, found.st_mtime_ns, found.st_size)
            if not self._tracked or self._tracked[0] != version:
                self._tracked = version, frozenset(self._git.names("ls-files", "--recurse-submodules"))
        except (FileNotFoundError, GitFailed):
            return frozenset()
        return self._tracked[1]

    def ignores(self, folder: Path) -> bool:
        inside = f"./{folder.relative_to(self.root)}"
        return self._git.attempt("check-ignore", "-q", inside, ok=(0, 1, 128)).returncode == 0

    def lend(self, checkout: Path, branch: str, lock: int) -> None:
        """Give a new checkout a git directory, in which its files are committed on top of the user's HEAD.

        With a clean start, the child's `git diff` shows its own work, and its `git restore` cannot drop
        what the user had not committed. No agent has seen this directory yet, so git may run in it.
        """
        directory = checkout / ".git"
        # `packed-refs` is written below, and git 3 would otherwise keep refs in another format.
        git = isolated(
            directory, checkout, "core.safecrlf=false", "init.defaultRefFormat=files", inherit=(lock,)
        )
        hashes = self._git.text("rev-parse", "--show-object-format")
        git.run("init", "-q", "--template=", f"--object-format={hashes}", f"--initial-branch={branch}")
        (directory / "objects/info/alternates").write_bytes(_alternate(self._path("objects")) + b"\n")
        # These commits stay private, and the user's signing key is hidden from the child's commands.
        git.run("config", "commit.gpgSign", "false")
        for name in ("info", "hooks"):
            (directory / name).mkdir(exist_ok=True)
        (directory / "info/exclude").write_bytes(self.ignore_rules())
        if (shallow := self._path("shallow")).is_file():
            (directory / "shallow").write_bytes(shallow.read_bytes())
        refs = (
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/heads",
            "refs/tags",
            "refs/remotes",
        )
        (directory / "packed-refs").write_bytes(self._git.run(*refs))
        for key in _SHARED_SETTINGS:
            if value := self._git.text("config", key, ok=(0, 1)):
                git.run("config", "--", key, value)
        if head := self._git.text("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)):
            git.run("update-ref", "HEAD", head)
            git.run("read-tree", head)
        git.run("add", "-A", "--ignore-errors", ok=(0, 1))
        author = isolated(directory, checkout, "user.name=Axl", "user.email=axl@localhost", inherit=(lock,))
        # Status 1: nothing was uncommitted.
        author.run("commit", "-q", "-m", "Uncommitted work that this worktree started from", ok=(0, 1))


def _alternate(objects: Path) -> bytes:
    name = os.fsencode(objects)
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in name) if b"\n" in name else name


def history_mark(directory: Path) -> str:
    """Changes when anything is committed, stashed or staged. It takes no git run in that directory."""
    return str(sum(len(files) for _, _, files in os.walk(directory / "objects")))

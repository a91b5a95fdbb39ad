"""Finds a workspace's git folders without running git, and without believing what a command could forge."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class GitFolders:
    top: Path
    own: Path
    """This checkout's git folder."""
    common: Path
    """Where the objects, hooks and configuration are. In a linked worktree it is not `own`."""

    def controls(self) -> list[Path]:
        """What decides which programs git runs, later and outside any sandbox."""
        found = [self.common / name for name in ("hooks", "config", "worktrees", "modules")]
        found += [
            folder / name for folder in (self.common, self.own) for name in ("commondir", "config.worktree")
        ]
        if self.own != self.top / ".git":
            found += [self.top / ".git", self.own / "gitdir"]
        if hooks := _setting(self.common, "hookspath"):
            found.append(self.top / os.path.expanduser(hooks))
        return found


def find_repository(workspace: Path) -> GitFolders | None:
    for top in (workspace, *workspace.parents):
        entry = top / ".git"
        if os.path.islink(entry):
            return None
        # Git passes over one with no HEAD, such as another tool's sandbox leaves in /tmp. The workspace's own
        # still counts, so that no command can fill it with hooks.
        if os.path.isdir(entry) and (top == workspace or os.path.lexists(entry / "HEAD")):
            return GitFolders(top, entry, entry)
        if os.path.isfile(entry):
            return _linked(top, entry)
    return None


def real(path: Path | str) -> Path:
    """Return the path with every link followed, whether or not it exists."""
    return Path(os.path.realpath(path))


def _linked(top: Path, entry: Path) -> GitFolders | None:
    # The folder becomes writable, so it must name this checkout in return.
    own = real(top / _text(entry).removeprefix("gitdir:").strip())
    if own.parent.name == "worktrees" and real(own / _text(own / "gitdir").strip()) == entry:
        return GitFolders(top, own, own.parent.parent)
    if (checkout := _setting(own, "worktree")) and real(own / checkout) == top:
        return GitFolders(top, own, own)
    return None


def _setting(folder: Path, key: str) -> str | None:
    found = re.search(rf"(?im)^[ \t]*{key}[ \t]*=(.+)$", _text(folder / "config"))
    return found[1].strip().strip('"') if found else None


def _text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(262_144)).replace("\0", "")
    except OSError:
        return ""

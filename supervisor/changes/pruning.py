"""Removing the saved versions of files that no checkpoint, worktree or scan leads to. It all blocks."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ...protocol.errors import StorageFailed
from . import disk
from .git import GitFailed, isolated
from .records import Records
from .scan import Scanner
from .store import EMPTY, Store

_NAME = re.compile(rb'"([0-9a-f]{40})["-]')
_TREE = re.compile(rb'"tree":"([0-9a-f]{40})"')
_TREE_ENTRY = re.compile(rb"(\d+) [^\0]+\0(.{20})", re.DOTALL)


class Pruning:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept = {EMPTY}
        self._opened: set[str] = set()

    def keep(self, names: Iterable[str]) -> None:
        """Checkpoints or listings, with all that they name."""
        for name in names:
            data = self._open(name)
            self._kept.update(map(bytes.decode, _NAME.findall(data)))
            self._keep_trees(map(bytes.decode, _TREE.findall(data)))

    def finish(self, folders: Iterable[str], dry_run: bool) -> list[int]:
        """Only while nothing else uses the store. `folders`: where sessions work. Returns the sizes."""
        store, records, places = self._store, Records(self._store), set(folders)
        self.keep(tuple(store.unlogged))
        # Also a worktree whose session is gone: it may hold the only copy of some work.
        for path in (store.path / "worktrees").glob("*.json"):
            self.keep(map(bytes.decode, _NAME.findall(path.read_bytes())))
            with suppress(StorageFailed):
                places.update((record.root, record.parent) if (record := records.find(path.stem)) else ())
        wanted = {state for folder in places for state in self._scans_of(Path(os.path.realpath(folder)))}
        unused = list(store.path.glob("tmp_*"))
        for state in store.path.glob("scans/*"):
            if state in wanted:
                self._keep_index(state / "index")
            else:
                unused.append(state)
        # After the scans, so that a crash leaves no index that names a missing object.
        objects = store.directory.glob("objects/??/*")
        unused += (path for path in objects if path.parent.name + path.name not in self._kept)
        sizes = list(map(size_of, unused))
        for path in () if dry_run else unused:
            disk.delete_tree(path) if path.is_dir() else path.unlink()
        return sizes

    def _scans_of(self, folder: Path) -> Iterator[Path]:
        for root in (folder, *folder.parents):
            for scope in ("", "/".join(folder.relative_to(root).parts)):
                yield Scanner(self._store, root, scope).state

    def _keep_index(self, index: Path) -> None:
        """The next scan takes it that whatever its index names is saved."""
        git = isolated(self._store.directory, self._store.directory, GIT_INDEX_FILE=str(index))
        if index.exists():
            with suppress(GitFailed):
                self._kept.update(line.split()[1] for line in git.names("ls-files", "--stage"))
                self._keep_trees([git.text("write-tree")])

    def _keep_trees(self, names: Iterable[str]) -> None:
        due = list(names)
        while due:
            for mode, digest in _TREE_ENTRY.findall(self._open(due.pop())):
                (due.append if mode == b"40000" else self._kept.add)(digest.hex())

    def _open(self, name: str) -> bytes:
        """Empty the second time, and for an object that is lost already."""
        self._kept.add(name)
        if name not in self._opened:
            with suppress(StorageFailed):
                data = self._store.get(name)
                self._opened.add(name)
                return data
        return b""


def size_of(path: Path) -> int:
    size = 0
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for each in inside if path.is_dir() else (path,):
        with suppress(OSError):
            size += os.lstat(each).st_size
    return size

"""A worktree's folder on disk: writing it, reading it and deleting it."""

import os
import shutil
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from . import disk
from .disk import OPAQUE, Change, ancestors
from .folders import Folders
from .records import Record, Records
from .repository import Repository, history_mark
from .scan import CACHES, Snapshot, within
from .store import Entry, Files, Store, write_atomically
from .threeway import differing

_MOST_IGNORED_FILES = 2000
_MOST_IGNORED_BYTES = 100 * 2**20


def file_clock() -> int:
    """No later than the time on any file written from now on, though file times lag the clock."""
    return time.time_ns() - 20_000_000


class Checkouts:
    def __init__(self, store: Store, folders: Folders, records: Records) -> None:
        self._store, self._folders, self._records = store, folders, records
        self._tracked = lru_cache(maxsize=16)(self._paths_in)

    def _paths_in(self, *listings: str) -> frozenset[str]:
        return frozenset(path for listing in listings for path in self._store.load(listing))

    def scan(self, record: Record) -> Snapshot:
        """The child can write its own git directory, so nothing here comes from it."""
        rules = self._records.path(record.child, "ignore").read_bytes()
        tracked = self._tracked(*{record.base, record.laid})
        return self._folders.scanner(Path(record.root)).scan(rules, tracked)

    def look(self, child: str) -> Record:
        """The record, with `files` up to date."""
        record = self.settle(self._records.get(child))
        if record.state == "saved":
            return record
        snapshot = self.scan(record)
        base, private = self._store.load(record.base), set(record.private)
        files = {
            path: entry
            for path, entry in snapshot.files(self._store).items()
            if path in base or not within(path, private)
        }
        # A file that can no longer be read has not been deleted.
        unseen = set(snapshot.unseen)
        for path in base.keys() - files.keys():
            if within(path, unseen) and disk.read(f"{record.root}/{path}") == OPAQUE:
                files[path] = base[path]
        listing = self._store.save(files)
        return record if listing == record.files else self._records.put(record.but(files=listing))

    def settle(self, record: Record) -> Record:
        """Finish an update, and notice a checkout that somebody deleted."""
        if record.state != "saved" and not disk.is_folder(record.root):
            files = record.laid if record.state == "updating" else record.files
            return self._records.put(record.but(state="saved", files=files))
        if record.state != "updating":
            return record
        old, new = self._store.load(record.files), self._store.load(record.laid)
        paths = differing(old, new)
        changes = {f"{record.root}/{path}": Change(old.get(path), new.get(path)) for path in paths}
        # The parent's files win over ignored ones here, which move aside.
        private = set(record.private)
        for path in paths - old.keys():
            found = disk.read(f"{record.root}/{path}", self._store)
            if found and found not in (OPAQUE, new[path]):
                private.add(f"{path}.subagent-version")
                disk.write(f"{record.root}/{path}.subagent-version", found, self._store)
                changes[f"{record.root}/{path}"] = Change(found, new[path])
        disk.apply(changes, self._store)
        emptied = {folder for path in paths - new.keys() for folder in ancestors(path)} - {record.scope}
        disk.arrange_folders(remove=(f"{record.root}/{folder}" for folder in emptied))
        return self._records.put(
            record.but(state="present", files=record.laid, private=tuple(sorted(private)))
        )

    def build(self, record: Record) -> Record:
        """Write a saved worktree to disk."""
        root = Path(record.root)
        self.clear(record)
        root.mkdir(parents=True)
        self._folders.scanner(root).fill(self._store.load(record.files))
        repository = Repository(Path(record.repository), record.git_env)
        write_atomically(self._records.path(record.child, "ignore"), repository.ignore_rules())
        history, kept = record.history, self._records.path(record.child, "git")
        if kept.is_dir():
            shutil.copytree(kept, root / ".git", symlinks=True)
        else:
            with self._folders.scanner(root).locked() as lock:
                repository.lend(root, f"axl-{record.child}", lock)
            history = history_mark(root / ".git")
        copied = self._copy_in(record)
        for path, entry in self._store.load(record.ignored).items():
            if path in copied or not os.path.lexists(root / path):
                with suppress(NotADirectoryError):
                    disk.write(f"{root}/{path}", entry, self._store)
        disk.arrange_folders(create=[str(root / record.scope)])
        record = record.but(state="present", laid=record.files, history=history, ready_at=file_clock())
        if copied:
            record = record.but(private=self.scan(record).unseen)
        self._records.put(record)
        disk.delete_tree(kept)
        return record

    def _copy_in(self, record: Record) -> set[str]:
        if not record.patterns:
            return set()
        copied: set[str] = set()
        for path in self._folders.scanner(Path(record.parent)).matching(record.patterns):
            source, target = Path(record.parent, path), Path(record.root, path)
            if os.path.lexists(target) or target.parent.resolve() != target.parent:
                continue
            with suppress(FileNotFoundError, FileExistsError, NotADirectoryError):
                target.parent.mkdir(parents=True, exist_ok=True)
                if path.endswith("/"):
                    shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
                else:
                    shutil.copy2(source, target, follow_symlinks=False)
                copied.add(path)
        return copied

    def release(self, child: str) -> bool:
        record = self.look(child)
        if record.merged:
            record = self._records.put(record.but(merged=None))
        if record.state == "present":
            ignored = self._save_ignored(record)
            if ignored is None:
                return False
            files, base = self._store.load(record.files), self._store.load(record.base)
            # The proof: all unmerged work can be read back.
            for path in differing(files, base) & files.keys():
                self._store.get(files[path].blob)
            directory, kept = Path(record.root, ".git"), self._records.path(child, "git")
            disk.delete_tree(kept)
            if disk.is_folder(str(directory)) and history_mark(directory) != record.history:
                shutil.copytree(directory, kept, symlinks=True)
            record = self._records.put(record.but(state="saved", ignored=self._store.save(ignored)))
        self.clear(record)
        return True

    def _save_ignored(self, record: Record) -> Files | None:
        """What else the child wrote, less well-known caches. None if it cannot all be saved."""
        files, earlier = self._store.load(record.files), self._store.load(record.ignored)
        found: list[str] = []
        size = 0
        errors: list[OSError] = []
        for folder, folders, names in os.walk(record.root, onerror=errors.append):
            prefix = f"{folder}/"[len(record.root) + 1 :]
            if prefix and ".git" in folders:
                return None
            folders[:] = [name for name in folders if name not in CACHES and name != ".git"]
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            for path in (prefix + name for name in (*names, *links) if prefix + name not in files):
                about = os.lstat(f"{record.root}/{path}")
                if path in earlier or about.st_ctime_ns >= record.ready_at:
                    found.append(path)
                    size += about.st_size
        if errors or len(found) > _MOST_IGNORED_FILES or size > _MOST_IGNORED_BYTES:
            return None
        saved: dict[str, Entry] = {}
        for path in found:
            if entry := disk.read(f"{record.root}/{path}", self._store):
                saved[path] = entry
        return None if OPAQUE in saved.values() else saved

    def clear(self, record: Record) -> None:
        root = Path(record.root)
        scanner = self._folders.scanner(root)
        with scanner.locked():
            disk.delete_tree(root.parent)
            disk.delete_tree(scanner.state)
        self._folders.forget(root)

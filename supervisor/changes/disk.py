"""Reads and replaces files by absolute path, never through a symbolic link.

The daemon runs outside the sandbox, so a link that an agent planted must not lead it anywhere.
"""

import errno
import os
import shutil
import stat
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...agents.tools.files.disk import open_folder
from .store import LINK, Entry, Store, alike, blob_id

LARGEST_FILE = 100 * 2**20
OPAQUE = Entry(0, "")
"""Something that cannot be saved: too large, unreadable, or not a file."""

_FOLDER_MODE = 0o755
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_TEMPORARY = ".axl-incoming"


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None


Changes = Mapping[str, Change]


def ancestors(path: str) -> Generator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def reverse(changes: Changes) -> Changes:
    return {path: Change(new, old) for path, (old, new) in changes.items()}


@contextmanager
def _parent(path: str, *, create: bool = False) -> Generator[tuple[int, str]]:
    *folders, name = path.split("/")[1:]
    with open_folder(folders, create_as=_FOLDER_MODE if create else None) as at:
        yield at, name


def read(path: str, store: Store | None = None) -> Entry | None:
    """What is at `path`, saved in `store` if one is given. A folder counts as nothing."""
    keep = store.put if store else blob_id
    try:
        with _parent(path) as (at, name):
            found = os.lstat(name, dir_fd=at)
            if stat.S_ISDIR(found.st_mode):
                return None
            if stat.S_ISLNK(found.st_mode):
                mode, data = LINK, os.fsencode(os.readlink(name, dir_fd=at))
            elif stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE:
                with open(
                    os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at), "rb"
                ) as file:
                    mode, data = found.st_mode & 0o100777, file.read()
            else:
                return OPAQUE
    except OSError as error:
        return None if error.errno in _ABSENT else OPAQUE
    return Entry(mode, keep(data))


def write(path: str, entry: Entry, store: Store) -> None:
    data = store.get(entry.blob)
    with _parent(path, create=True) as (at, name):
        with suppress(FileNotFoundError):
            os.unlink(_TEMPORARY, dir_fd=at)
        try:
            if entry.mode == LINK:
                os.symlink(data, _TEMPORARY, dir_fd=at)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(_TEMPORARY, flags, 0o600, dir_fd=at), "wb") as file:
                    file.write(data)
                    os.fchmod(file.fileno(), entry.mode & 0o777)
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(name, dir_fd=at).st_mode):
                    for folder, _, _ in os.walk(path, topdown=False):
                        remove_folder(folder)
            os.replace(_TEMPORARY, name, src_dir_fd=at, dst_dir_fd=at)
        except OSError as error:
            with suppress(OSError):
                os.unlink(_TEMPORARY, dir_fd=at)
            raise OSError(error.errno, error.strerror, path) from error


def blocked(changes: Changes) -> set[str]:
    """New files with no room: a file stays where they need a folder, or a full folder in their place."""
    leaving = {path for path, change in changes.items() if change.new is None}

    def in_the_way(path: str) -> bool:
        for folder in reversed(list(ancestors(path))):
            if folder in leaving or not os.path.lexists(folder):
                return False
            if os.path.islink(folder) or not os.path.isdir(folder):
                return True
        return any(inner not in leaving for inner in _files_under(path))

    return {path for path, (old, new) in changes.items() if new and not old and in_the_way(path)}


def _files_under(path: str) -> Generator[str]:
    if not os.path.islink(path):
        for folder, folders, files in os.walk(path):
            yield from (f"{folder}/{name}" for name in files)
            yield from filter(os.path.islink, (f"{folder}/{name}" for name in folders))


def apply(changes: Changes, store: Store) -> list[str]:
    """Make each change whose file is still as expected, and name the others. It can be repeated."""
    missed: list[str] = []
    for path, (old, new) in sorted(changes.items(), key=lambda item: item[1].new is not None):
        found = read(path)
        if found == new:
            continue
        if not alike(found, old):
            if not alike(found, new):
                missed.append(path)
        elif new:
            write(path, new, store)
        else:
            with _parent(path) as (at, name):
                try:
                    os.unlink(name, dir_fd=at)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, path) from error
    return missed


def remove_folder(path: str) -> None:
    """Only if it is empty."""
    with suppress(OSError), _parent(path) as (at, name):
        os.rmdir(name, dir_fd=at)


def arrange_folders(*, remove: Iterable[str] = (), create: Iterable[str] = ()) -> None:
    for path in sorted(remove, reverse=True):
        remove_folder(path)
    for path in create:
        with suppress(OSError), _parent(path, create=True) as (at, name):
            os.mkdir(name, _FOLDER_MODE, dir_fd=at)


def is_folder(path: str) -> bool:
    """With no link on the way to it."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def delete_tree(path: Path) -> None:
    if not path.exists():
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Some package managers leave their folders read-only.
        path.chmod(0o700)
        for folder, folders, _ in os.walk(path):
            for inner in filter(is_folder, (f"{folder}/{name}" for name in folders)):
                os.chmod(inner, 0o700)
        shutil.rmtree(path)

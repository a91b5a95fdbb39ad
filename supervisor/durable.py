"""Writes that survive a power cut."""

import os
import tempfile
from pathlib import Path


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """The old content or the new, never a part. Only the owner can read it."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        write_all(descriptor, data)
        os.replace(name, path)
    except OSError:
        os.unlink(name)
        raise
    finally:
        os.close(descriptor)
    sync_folder(path.parent)

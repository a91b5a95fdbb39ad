"""The private store: loose git objects, which git and this module both read and write."""

import hashlib
import json
import stat
import tempfile
import zlib
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...protocol.durable import replace_file
from ...protocol.errors import StorageFailed
from .git import Git, isolated, terminated

FORMAT = "v1"
LINK = stat.S_IFLNK
EMPTY = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

# These outrank every .gitattributes file, so what is stored is what was on disk.
_ATTRIBUTES = b"* -text -eol -crlf -filter -ident -working-tree-encoding !diff\n"
_CONFIG = b"""[core]
repositoryformatversion = 0
filemode = true
symlinks = true
looseCompression = 1
protectNTFS = false
quotePath = false
"""


class Entry(NamedTuple):
    mode: int
    """The kind of file and its permissions."""
    blob: str

    @property
    def git_mode(self) -> int:
        return LINK if self.mode == LINK else 0o100755 if self.mode & 0o100 else 0o100644


Files = Mapping[str, Entry]


def alike(one: Entry | None, other: Entry | None) -> bool:
    """The same bytes and kind. Finer permissions do not count."""
    if one is None or other is None:
        return one is other
    return (one.blob, one.git_mode) == (other.blob, other.git_mode)


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def write_atomically(path: Path, data: bytes, *, sync: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, data, sync=sync)


def index_lines(files: Files) -> bytes:
    return terminated(f"{entry.git_mode:o} {entry.blob}\t{path}" for path, entry in files.items())


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "changes" / FORMAT
        self.directory = self.path / "store.git"
        self.unlogged: set[str] = set()
        """Checkpoints that may be on their way into a log, and so must not be pruned."""

    def prepare(self) -> None:
        if (self.directory / "HEAD").exists():
            return
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.directory / "refs").mkdir(parents=True, exist_ok=True)
        self.put(b"")
        write_atomically(self.directory / "config", _CONFIG, sync=True)
        write_atomically(self.directory / "info" / "attributes", _ATTRIBUTES, sync=True)
        write_atomically(self.directory / "HEAD", b"ref: refs/heads/none\n", sync=True)

    def put(self, data: bytes) -> str:
        blob = blob_id(data)
        path = self._object(blob)
        # A power cut can leave an object empty.
        if not path.exists() or not path.stat().st_size:
            write_atomically(path, zlib.compress(b"blob %d\0" % len(data) + data, 1))
        return blob

    def loose(self, blob: str) -> bytes:
        """As git stores it, for another store's `put_loose`."""
        return self._object(blob).read_bytes()

    def put_loose(self, stored: bytes) -> None:
        try:
            whole = zlib.decompress(stored)
        except zlib.error as error:
            raise StorageFailed("A git object was damaged on its way here.") from error
        path = self._object(blob_id(whole.partition(b"\0")[2]))
        if not path.exists() or not path.stat().st_size:
            write_atomically(path, stored)

    def get(self, blob: str) -> bytes:
        try:
            return zlib.decompress(self._object(blob).read_bytes()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error) as error:
            raise StorageFailed(
                f"A saved version of a file is missing or damaged in {self.path}, so nothing was changed."
            ) from error

    def save(self, files: Files) -> str:
        return self.put(json.dumps(files, sort_keys=True, separators=(",", ":")).encode())

    def load(self, listing: str) -> dict[str, Entry]:
        return {path: Entry(*entry) for path, entry in json.loads(self.get(listing)).items()}

    @property
    def git(self) -> Git:
        return isolated(self.directory, self.directory)

    @contextmanager
    def scratch(self) -> Generator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path, prefix="tmp_") as folder:
            yield Path(folder)

    def tree(self, files: Files) -> str:
        with self.scratch() as folder:
            git = isolated(self.directory, folder, GIT_INDEX_FILE=str(folder / "index"))
            git.run("update-index", "-z", "--index-info", input=index_lines(files))
            return git.text("write-tree")

    def _object(self, blob: str) -> Path:
        return self.directory / "objects" / blob[:2] / blob[2:]

"""What is stored about each worktree. Writing a record is the commit point of every change to one."""

import re
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from ...protocol.base import Frozen, OsString, encode
from ...protocol.errors import InvalidRequest, NotFound, StorageFailed
from .store import Store, write_atomically


class MergeOutcome(Frozen):
    files: tuple[OsString, ...] = ()
    conflicts: tuple[OsString, ...] = ()
    workspace: OsString
    """The parent's folder, to which `files` and `conflicts` are relative."""
    before: str | None = None
    after: str | None = None
    """With `before`, the checkpoints for undo. None if no file changed."""


class Record(Frozen):
    """`origin`, `base`, `files`, `laid` and `ignored` name listings in the store."""

    version: Literal[1] = 1
    child: str
    root: OsString
    scope: OsString
    """The working directory, relative to the root. The parent's is the same."""
    parent: OsString
    """The root of the parent's files."""
    repository: OsString
    git_env: dict[str, OsString]
    """Where the user's git configuration is."""
    patterns: tuple[str, ...]

    origin: str
    """The parent's files, as far as the child has them."""
    base: str
    """`origin` and what set-up changed. The child's work is its difference from this."""
    files: str
    """The child's files when they were last looked at."""
    laid: str
    """The child's files as the daemon last left them."""
    state: Literal["saved", "updating", "present"] = "saved"
    """`saved`: the store alone counts. `updating`: the checkout is on its way from `files` to `laid`."""

    private: tuple[OsString, ...] = ()
    """Ignored files and folders that were copied in or set up. They are never merged."""
    ready_at: int = 0
    ignored: str
    """Ignored files that the child made."""
    history: str = ""
    conflicts: dict[OsString, OsString]
    merging: tuple[str, str] | None = None
    """The checkpoints of a merge that may be half written."""
    merged: MergeOutcome | None = None
    """The last merge, until a release or a refresh shows that it was heard of."""

    def but(self, **changes: object) -> "Record":
        return self.model_copy(update=changes)


class Records:
    def __init__(self, store: Store) -> None:
        self._folder = store.path / "worktrees"

    def path(self, child: str, ending: str = "json") -> Path:
        if not re.fullmatch(r"\w[\w.-]*", child):
            raise InvalidRequest(f"{child!r} is not a session id.")
        return self._folder / f"{child}.{ending}"

    def find(self, child: str) -> Record | None:
        path = self.path(child)
        try:
            return Record.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise StorageFailed(
                f"{path} is damaged, or from a newer Axl. The worktree's files were left as they are."
            ) from error

    def get(self, child: str) -> Record:
        if record := self.find(child):
            return record
        raise NotFound(f"Session {child} has no worktree: its changes are already in the folder it shares.")

    def put(self, record: Record) -> Record:
        write_atomically(self.path(record.child), encode(record), sync=True)
        return record

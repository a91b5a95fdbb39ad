"""Makes worktrees, and brings the parent's files into them."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ....protocol.errors import Conflict, InvalidRequest
from ....protocol.text import some
from . import disk, heads, lending, threeway
from .checkouts import Checkouts, file_clock
from .checkpoints import relative
from .disk import OPAQUE, ancestors, within
from .folders import Folders, Place
from .git import Git
from .records import Marked, Record, Records, Sharing
from .repository import Repository, config_locations
from .scan import CACHES
from .store import Entry, Files, Store
from .threeway import differing, overlay


@dataclass(frozen=True)
class UnmergedWork:
    """What a child has changed and not merged. Paths are relative to its working folder."""

    listing: str
    """The checkout's files when it was looked at."""
    paths: tuple[str, ...] = ()
    diffstat: str = ""
    unsaved: tuple[str, ...] = ()
    """Those of `paths` that are too large to merge, or unreadable."""
    notes: tuple[str, ...] = ()
    """What its git holds or did that is no part of the work."""
    existing: tuple[str, ...] = ()
    """Those of `paths` that were there before."""


@dataclass(frozen=True)
class Candidate:
    """A checkout that holds the parent's present files and the child's work."""

    parent: str
    """The listing of the parent's files."""
    listing: str
    """That of the candidate's."""
    conflicts: tuple[str, ...]
    combined: bool
    """The parent's files had changed."""
    fresh: bool
    """No conflict was left over from before."""


class Worktrees:
    def __init__(self, store: Store, folders: Folders) -> None:
        self._store, self._folders = store, folders
        self.records = Records(store)
        self.checkouts = Checkouts(store, folders, self.records)

    def create(
        self,
        child: str,
        cwd: Path,
        patterns: Sequence[str],
        env: Mapping[str, str],
        denied: Sequence[str] = (),
    ) -> Record:
        if self.records.find(child):
            return self._present(child)
        place = self._folders.locate(cwd, env)
        if place.child:
            repository = self.records.get(place.child).repository
        elif place.repository:
            repository = str(place.root)
            self._folders.look_again(place.root, env)
        else:
            raise InvalidRequest(
                f"A worktree needs a git repository, and {cwd} is not in one (or is ignored by it). "
                'Use isolation "shared", or run `git init` there.'
            )
        nothing = self._store.save({})
        record = Record(
            child=child,
            root=str(self._folders.worktrees / child / (Path(repository).name or "project")),
            scope="/".join(cwd.resolve().relative_to(place.root).parts),
            parent=str(place.root),
            repository=repository,
            git_env=config_locations(env),
            patterns=tuple(patterns),
            denied=tuple(denied),
            origin=nothing,
            base=nothing,
            files=nothing,
            laid=nothing,
            ignored=nothing,
            conflicts={},
        )
        record, files = self.parent_files(record, env)
        listing = self._store.save(files)
        return self.checkouts.build(record.but(origin=listing, base=listing, files=listing, laid=listing))

    def _present(self, child: str) -> Record:
        record = self.checkouts.settle(self.records.get(child))
        return self.checkouts.build(record) if record.state == "saved" else record

    def reach_parent(self, record: Record) -> Record | None:
        """Make sure that the parent's files are on disk. Returns its worktree, if it has one."""
        if not Path(record.repository).is_dir():
            raise Conflict(
                f"{record.repository} is gone. Move it back and run `axl merge {record.child}`, or take the "
                f"work with `axl diff {record.child} | git apply`."
            )
        owner = self._folders.locate(Path(record.parent)).child
        return self._present(owner) if owner else None

    def parent_files(
        self, record: Record, env: Mapping[str, str] | None = None
    ) -> tuple[Record, dict[str, Entry]]:
        """The parent's files as they are now, and the record with what else the parent has."""
        variables = {**record.git_env, **(env or {})}
        hidden = self._folders.hidden_in(Path(record.repository), variables, record.scope, record.denied)
        record = record.but(hidden=tuple(sorted({*record.hidden, *hidden})))
        if owner := self.reach_parent(record):
            owner, snapshot = self.checkouts.look_at(owner)
            files, offered = self._store.load(owner.files), {*snapshot.unseen, *owner.loans}
            too_large = (*owner.too_large, *snapshot.unsaved)
        else:
            place = Place(Path(record.parent), "", Repository(Path(record.repository), record.git_env))
            snapshot = self._folders.scan(place, set(record.hidden))
            files, offered, too_large = snapshot.files(self._store), snapshot.unseen, tuple(snapshot.unsaved)
        return record.but(offered=tuple(sorted(offered)), too_large=too_large, bare=snapshot.folders), files

    def lend(self, child: str, sharing: Sharing) -> list[str]:
        """Give the checkout the parent's ignored files. Returns those that there is no room for."""
        record = self._present(child)
        lent, left_out = lending.lend(record, self.reach_parent(record), sharing)
        if lent != record:
            self.records.put(lent)
        return left_out

    def rebase_line(self, child: str) -> None:
        record = self.checkouts.look(child)
        if record.state == "present":
            laid, base, files = map(self._store.load, (record.laid, record.base, record.files))
            self.records.put(
                record.but(
                    base=self._store.save(overlay(self._store, laid, base, files)),
                    laid=record.files,
                    private=tuple(sorted({*record.private, *self.checkouts.scan(record).unseen})),
                    ready_at=file_clock(),
                )
            )

    def sides(self, record: Record) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """What the child's work counts from, and its files, less any conflict that it has not touched."""
        files = self._store.load(record.files)
        base = {
            path: entry for path, entry in (self._store.load(record.base) | record.moved).items() if entry
        }
        for marked in record.marked:
            if _part(files, marked.paths) == self._store.load(marked.laid):
                for listing, earlier in ((base, marked.base), (files, marked.files)):
                    for path in _part(listing, marked.paths):
                        del listing[path]
                    listing.update(self._store.load(earlier))
        return base, files

    def changed(self, record: Record) -> tuple[Files, Files]:
        """The files that the child changed, as they were and as they are."""
        if record.base == record.files:
            return {}, {}
        base, files = self.sides(record)
        paths = differing(base, files)
        return {path: base[path] for path in paths & base.keys()}, {
            path: files[path] for path in paths & files.keys()
        }

    def work(self, record: Record) -> UnmergedWork:
        old, new = self.changed(record)
        diffstat = self.diffstat(old, new)
        if unsaved := self.names(record, record.unsaved):
            diffstat = ", ".join(filter(None, [diffstat, f"too large to merge: {some(unsaved)}"]))
        return UnmergedWork(
            record.files,
            self.names(record, {*old, *new, *record.unsaved}),
            diffstat,
            unsaved,
            self._notes(record, {*old, *new}),
            self.names(record, old),
        )

    def texts(self, child: str, wanted: Callable[[str], bool]) -> dict[str, tuple[str | None, str | None]]:
        old, new = self.changed(record := self.checkouts.look(child))
        names = {path: self.names(record, [path])[0] for path in {*old, *new}}

        def text(entry: Entry | None) -> str | None:
            return entry and self._store.get(entry.blob).decode(errors="replace")

        return {
            name: (text(old.get(path)), text(new.get(path))) for path, name in names.items() if wanted(name)
        }

    def _notes(self, record: Record, changed: Set[str]) -> tuple[str, ...]:
        notes: list[str] = []
        if moved := self.names(record, record.moved.keys() - changed):
            notes.append(
                f"It moved HEAD, and git's own changes to these files are not merged: {some(moved)}."
            )
        if rebased := self.names(record, record.moved.keys() & changed):
            notes.append(f"Its work in these files counts from the commit that it moved to: {some(rebased)}.")
        if record.aside:
            notes.append(f"Only its files are merged, and its git has more work in: {some(record.aside)}.")
        return tuple(notes)

    def changed_since(self, child: str, listing: str) -> bool:
        """Whether any of the listing's files is different in the checkout now, caches aside."""
        then, now = self._store.load(listing), self._store.load(self.records.get(child).files)
        return any(CACHES.isdisjoint(path.split("/")) for path in differing(then, now) & then.keys())

    def ignored_work(self, child: str) -> tuple[str, ...]:
        """The ignored files and the folders that the child changed, on which its work may depend."""
        record = self.records.get(child)
        if record.state != "present":
            return ()
        paths = lending.other_differences(record, self._store.load(record.files))
        with suppress(OSError):
            paths |= self.checkouts.ignored_work(record).keys() - set(record.unsaved)
        full = (
            {folder for path in self._store.load(record.files) for folder in ancestors(path)} if paths else ()
        )
        tops = {
            next(top for top in (*reversed([*ancestors(path)]), path) if top not in full) for path in paths
        }
        return self.names(record, tops)

    def names(self, record: Record, paths: Iterable[str]) -> tuple[str, ...]:
        return relative((f"{record.root}/{path}" for path in paths), str(Path(record.root, record.scope)))

    def diffstat(self, old: Files, new: Files) -> str:
        return (
            self._store.git.text(*self._compare(old, new), "-M", "--shortstat").strip() if old or new else ""
        )

    def patch(self, old: Files, new: Files, *, exact: bool = False) -> str:
        if not (old or new):
            return ""
        git, compare = self._store.git, self._compare(old, new)
        return (_exact_patch(git, compare) if exact else git.run(*compare, "-M", "-p")).decode(
            errors="replace"
        )

    def _compare(self, old: Files, new: Files) -> tuple[str, ...]:
        return "diff-tree", "-r", self._store.tree(old), self._store.tree(new)

    def unresolved(self, record: Record, work: Files) -> set[str]:
        """The conflicts that are still marked in the child's changed files."""
        if not record.conflicts:
            return set()
        present = {name for path in work for name in (path, *ancestors(path))}
        beside = {path for path, shown in record.conflicts.items() if shown != path and shown in present}
        return beside | {path for path, entry in work.items() if threeway.has_markers(self._store, entry)}

    def refresh(self, child: str, env: Mapping[str, str] | None, remount: bool) -> Candidate:
        record, parent = self.parent_files(self.checkouts.look(child), env)
        listing, earlier = self._store.save(parent), record.origin
        fresh = not self.unresolved(record, self._laid_work(record))
        origin, (base, files) = self._store.load(record.origin), self.sides(record)
        # A merge meets the parent's ignored files, and its lack of what set-up did, so the child must too.
        work = differing(base, files)
        for path in work - parent.keys():
            entry = None if within(path, record.hidden) else disk.read(f"{record.parent}/{path}", self._store)
            if entry and entry != OPAQUE:
                parent[path] = entry
        set_up = overlay(self._store, origin, self._store.load(record.base), parent)
        # Set-up stays in a file that the child edited too, unless their lines cannot be told apart.
        contested = {*record.moved, *(path for each in record.marked for path in each.paths)}
        bare = work - {
            path
            for path in work & base.keys() & parent.keys() & differing(origin, base)
            if not within(path, contested)
            and threeway.merge_file(self._store, base[path], files.get(path), parent[path])[1]
        }
        new_base = {path: entry for path, entry in set_up.items() if path not in bare}
        new_base |= {path: parent[path] for path in bare & parent.keys()}

        merged = threeway.merge(self._store, base, files, new_base)
        laid = self._store.save(merged.files)
        record = record.but(
            origin=self._store.save(parent),
            base=self._store.save(new_base),
            laid=laid,
            conflicts={**record.conflicts, **merged.conflicts},
            marked=tuple(self._marked(each, base, files, merged.files) for each in merged.conflicts.items()),
            merged=None,
            moved={},
        )
        self.records.put(record.but(files=laid) if record.state == "saved" else record.but(state="updating"))
        record = heads.catch_up(self._store, self._present(child), earlier)
        if record.sharing:
            record = lending.lend(record, self.reach_parent(record), record.sharing)[0]
        # An overlay goes on showing what it has once looked up, whatever the parent installs.
        self.records.put(record.but(built=time.time_ns()) if remount else record)
        # A build that the parent ran meanwhile shows here too, and must not pass for one of these files.
        for path in work:
            disk.touch(f"{record.root}/{path}")
        conflicts = self.names(record, self.unresolved(record, self._laid_work(record)))
        return Candidate(listing, laid, conflicts, combined=record.origin != earlier, fresh=fresh)

    def _laid_work(self, record: Record) -> Files:
        """The child's changed files as they lie, marks and all."""
        return self.changed(record.but(marked=()))[1] if record.conflicts else {}

    def _marked(self, paths: tuple[str, str], *listings: Files) -> Marked:
        base, files, laid = (self._store.save(_part(listing, paths)) for listing in listings)
        return Marked(paths=paths, base=base, files=files, laid=laid)


def _part(files: Files, places: Sequence[str]) -> dict[str, Entry]:
    folders = tuple(f"{place}/" for place in places)
    return {path: entry for path, entry in files.items() if path in places or path.startswith(folders)}


def _exact_patch(git: Git, compare: Sequence[str]) -> bytes:
    """Valid UTF-8 that `git apply` turns into the very bytes: text in another encoding goes as binary."""

    def by_file(*settings: str) -> list[bytes]:
        patch = replace(git, settings=("core.quotePath=true", *settings)).run(*compare, "--binary")
        return re.split(rb"(?m)^(?=diff --git )", patch)

    parts = by_file()
    whole = [part.decode(errors="replace").encode() == part for part in parts]
    if not all(whole):
        binary = by_file("diff.default.binary=true")
        parts = [text if fits else data for text, fits, data in zip(parts, whole, binary, strict=True)]
    return b"".join(parts)

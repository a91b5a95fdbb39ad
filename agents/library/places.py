"""Where each tool keeps its files, and how they are read without following a link out of a project."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from ...protocol.home import Home
from ...protocol.layers import is_checkout, project_root
from ...protocol.text import decode_text

Dialect = Literal["axl", "claude", "shared", "opencode", "codex", "pi"]
T = TypeVar("T")

FILE_BYTES = 512 * 1024
_MOST_FOLDERS = 5000
_IN_PROJECT: Mapping[Dialect, str] = {
    "axl": ".axl",
    "claude": ".claude",
    "shared": ".agents",
    "opencode": ".opencode",
    "codex": ".codex",
    "pi": ".pi",
}


class Broken(Exception):
    """Why one file cannot be used."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    def warning(self, path: Path) -> str:
        return f"Skipped {path}{f':{self.line}' if self.line else ''}: {self}."


@dataclass(frozen=True)
class ConfigFolder:
    """One tool's folder, such as `.claude`."""

    folder: Path
    dialect: Dialect
    inside: Path | None = None
    """The real folder that its links must stay in. None: it is the user's own."""
    plugin: str | None = None
    """The name of the Claude Code plugin that it is."""
    more: tuple[tuple[str, Path], ...] = ()
    """Further files and folders of its `agents`, `skills` or `commands`."""

    def places(self, name: str) -> list[Path]:
        return list(dict.fromkeys((self.folder / name, *(path for kind, path in self.more if kind == name))))

    def qualified(self, name: str) -> str:
        """Put a plugin's name before that of one of its parts, as Claude Code does."""
        return f"{self.plugin}:{name.removeprefix(f'{self.plugin}:')}" if self.plugin else name


def user_folder(env: Mapping[str, str]) -> Path | None:
    return Path(env["HOME"]) if os.path.isabs(env.get("HOME", "")) else None


def project_folders(cwd: Path, home: Home) -> list[Path]:
    """The folders from `cwd` up to the top of its project."""
    chain = [cwd, *cwd.parents]
    top = repository_of(cwd) or project_root(cwd, home)
    return chain[: chain.index(top) + 1]


def repository_of(folder: Path) -> Path | None:
    return next(filter(is_checkout, (folder, *folder.parents)), None)


def boundary(folder: Path, top: Path, env: Mapping[str, str]) -> Path:
    """What a file in `folder` may draw on: its own repository, but never the user's whole home."""
    wanted, user = (repository_of(folder) or top).resolve(), user_folder(env)
    return folder.resolve() if user and user.resolve().is_relative_to(wanted) else wanted


def project_configs(folder: Path, inside: Path) -> list[ConfigFolder]:
    return [ConfigFolder(folder / name, dialect, inside) for dialect, name in _IN_PROJECT.items()]


def user_configs(home: Home, env: Mapping[str, str]) -> list[ConfigFolder]:
    found, user = [ConfigFolder(home.path, "axl")], user_folder(env)
    if user:
        found += [
            ConfigFolder(user / ".axl", "axl"),
            ConfigFolder(user / (env.get("CLAUDE_CONFIG_DIR") or ".claude"), "claude"),
            ConfigFolder(user / ".agents", "shared"),
            ConfigFolder(user / (env.get("XDG_CONFIG_HOME") or ".config") / "opencode", "opencode"),
            ConfigFolder(user / ".opencode", "opencode"),
            ConfigFolder(user / (env.get("CODEX_HOME") or ".codex"), "codex"),
            ConfigFolder(user / (env.get("PI_CODING_AGENT_DIR") or ".pi/agent"), "pi"),
            ConfigFolder(user / ".pi", "pi"),
        ]
    return found


def config_folders(cwd: Path, home: Home, env: Mapping[str, str]) -> list[ConfigFolder]:
    """Find the tools' folders that exist. Where two define one name, the earlier wins."""
    folders, own = project_folders(cwd, home), user_configs(home, env)
    taken = {os.path.realpath(config.folder.parent) + "/" + config.folder.name for config in own}
    found = [
        config
        for folder in folders
        for config in project_configs(folder, boundary(folder, folders[-1], env))
        if f"{os.path.realpath(folder)}/{config.folder.name}" not in taken
    ]
    return [config for config in dict.fromkeys(found + own) if os.path.isdir(config.folder)]


def contained(path: Path, inside: Path | None) -> Path:
    """Resolve a path, and raise `Broken` if it leads out of `inside` or to secrets.

    A cloned repository's link must not send the user's other files to a provider.
    """
    real = Path(os.path.realpath(path))
    if inside is None:
        return real
    if not real.is_relative_to(inside):
        raise Broken("it leads out of the project. Copy it into the project, or link it from your home")
    # A checkout did not bring these: they hold the user's own tokens.
    parts = [part.lower() for part in real.parts[len(inside.parts) :]]
    if ".git" in parts or (parts and parts[-1].startswith(".env") and not parts[-1].endswith(".example")):
        raise Broken("it leads to a file that may hold secrets")
    return real


def read_bytes(path: Path, inside: Path | None, most: int = FILE_BYTES) -> bytes:
    """Read a regular file, up to one byte more than `most`."""
    try:
        with open(os.open(contained(path, inside), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Broken("it is not a regular file")
            return file.read(most + 1)
    except OSError as error:
        raise Broken(f"it cannot be read ({error.strerror})") from error


def read_text(path: Path, inside: Path | None) -> str:
    data = read_bytes(path, inside)
    if len(data) > FILE_BYTES:
        raise Broken(f"it is over {FILE_BYTES >> 10} KiB")
    try:
        text = data.decode("utf-8-sig") if path.suffix.lower() in (".json", ".toml") else decode_text(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Broken("it is not UTF-8. Save it as UTF-8", line) from error
    if "\0" in text:
        raise Broken("it is not text. Save it as UTF-8", text.count("\n", 0, text.index("\0")) + 1)
    return text


def walk(
    folder: Path, inside: Path | None, warnings: list[str], depth: int = 6
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order, through links that stay inside, and past hidden names."""
    seen: set[Path] = set()
    pending = [(folder, depth)] if os.path.isdir(folder) else []
    while pending:
        here, left = pending.pop()
        try:
            if (real := contained(here, inside)) in seen:
                continue
            seen.add(real)
            if len(seen) > _MOST_FOLDERS:
                warnings.append(f"Stopped after {_MOST_FOLDERS:,} folders in {folder}.")
                return
            with os.scandir(here) as entries:
                names = sorted(each.name for each in entries if not each.name.startswith("."))
        except Broken as error:
            warnings.append(error.warning(here))
            continue
        except OSError as error:
            warnings.append(Broken(f"it cannot be read ({error.strerror})").warning(here))
            continue
        folders = [name for name in names if os.path.isdir(os.path.join(here, name))]
        yield here, folders, sorted(set(names) - set(folders))
        pending += [(here / name, left - 1) for name in reversed(folders) if left and name != "node_modules"]


def files_in(
    config: ConfigFolder, names: Sequence[str], suffix: str | tuple[str, ...], warnings: list[str]
) -> Iterator[Path]:
    for place in (place for name in names for place in config.places(name)):
        if config.more and os.path.isfile(place):
            yield place
        for folder, _, files in walk(place, config.inside, warnings):
            wanted = (file for file in files if file.lower().endswith(suffix) and file.lower() != "readme.md")
            yield from (folder / file for file in wanted)


def each_read(paths: Iterable[Path], read: Callable[[Path], T], warnings: list[str]) -> Iterator[T]:
    """Read each path. A file that cannot be used becomes a warning, and the rest go on."""
    for path in paths:
        try:
            yield read(path)
        except Broken as error:
            warnings.append(error.warning(path))

"""A program that stands in for ripgrep where that is missing: `python -I scan.py PATH [PATTERN]`.

It is a process of its own so that a pattern that backtracks for ever can be ended.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

_Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]


def _ignores(folder: Path) -> _Ignores:
    found: _Ignores = ()
    for file in (folder / ".ignore", folder / ".gitignore"):
        with suppress(OSError, ValueError):
            if file.is_file():
                lines = file.read_text("utf-8-sig", "replace").splitlines()
                found += ((folder, GitIgnoreSpec.from_lines(lines)),)
    return found


def _files(folder: Path, inherited: _Ignores) -> Iterator[Path]:
    ignores = _ignores(folder) + inherited
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            if path.name == ".git" or path.is_symlink():
                continue
            slash = "/" * path.is_dir()
            verdicts = (spec.check_file(f"{path.relative_to(base)}{slash}").include for base, spec in ignores)
            if next((verdict for verdict in verdicts if verdict is not None), False):
                continue
            if slash:
                yield from _files(path, ignores)
            elif path.is_file():
                yield path


def main(start: Path, pattern: str | None) -> None:
    try:
        wanted = None if pattern is None else re.compile(pattern)
    except re.error as error:
        sys.stderr.write(f"regex parse error: {error}")
        sys.exit(2)
    top = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
    above = tuple(each for folder in start.parents if folder.is_relative_to(top) for each in _ignores(folder))
    for path in [start] if start.is_file() else _files(start, above):
        if wanted is None:
            sys.stdout.buffer.write(os.fsencode(path) + b"\0")
            continue
        with suppress(OSError), path.open("rb") as file:
            if b"\0" in file.peek(8192):
                continue
            for number, line in enumerate(file, 1):
                if wanted.search(line.decode(errors="replace").rstrip("\r\n")):
                    text = line[:4000].rstrip(b"\n").replace(b"\0", b" ")
                    sys.stdout.buffer.write(b"%s\0%d:%s\n" % (os.fsencode(path), number, text))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)

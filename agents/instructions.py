"""The project's own instructions to agents: `AGENTS.md`, or `CLAUDE.md` where a folder has only that."""

from pathlib import Path

from ..protocol.home import Home
from ..protocol.settings import decode_text

_NAMES = ("AGENTS.md", "CLAUDE.md")
_BYTES = 64 * 1024


def instructions(cwd: Path, home: Home) -> list[str]:
    """The user's own first, then the project's from the repository's root down to `cwd`."""
    chain = (cwd, *cwd.parents)
    top = next((folder for folder in chain if (folder / ".git").exists()), cwd)
    found = [
        _read(home.path, None),
        *(_read(folder, top) for folder in reversed(chain[: chain.index(top) + 1])),
    ]
    return [text for text in found if text]


def _read(folder: Path, inside: Path | None) -> str | None:
    for path in (folder / name for name in _NAMES):
        try:
            # A cloned repository's link must not send one of the user's other files to a provider.
            if not path.is_file() or (inside and not path.resolve().is_relative_to(inside.resolve())):
                continue
            with path.open("rb") as file:
                data = file.read(_BYTES + 1)
        except OSError:
            continue
        rest = "\n(The file goes on. Read it for the rest.)" if len(data) > _BYTES else ""
        return f"# Instructions from {path}\n{decode_text(data[:_BYTES]).strip()}{rest}"
    return None

"""`trust.json`: the settings and files of each project, as they were when its user trusted them."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...agents.library import loading
from ...policies.trust import fingerprint, needs_trust
from ...protocol.durable import replace_file
from ...protocol.errors import StorageFailed, VersionMismatch
from ...protocol.home import Home
from ...protocol.layers import Layer, Layers, project_root, read_layers
from ...protocol.reports import Trusted
from . import setups
from .sources import Source, catalog_files, server_files

_FORMAT = 1


def set_trust(home: Home, cwd: Path, env: Mapping[str, str], trusted: bool | None) -> Trusted:
    """Trust covers the project's settings as they are now: a change to them needs it again."""
    layers, project = read_layers(home, cwd, env), str(project_root(cwd, home))
    files = [
        file
        for kind in files_needing_trust(cwd, Path(project), layers, env)
        for file in kind
        if not file.problem
    ]
    untrusted = setups.read_setups(cwd, home, env, marks=())
    files += setups.needing_trust(untrusted.files)
    if trusted is not None:
        projects = {key: mark for key, mark in _trusted(home, to_change=True).items() if key != project}
        if trusted:
            projects[project] = " ".join((fingerprint(layers.project), *(file.mark for file in files)))
        try:
            replace_file(
                home.path / "trust.json", json.dumps({"format": _FORMAT, "projects": projects}).encode()
            )
        except OSError as error:
            raise StorageFailed(f"Cannot write {home.path / 'trust.json'}: {error.strerror}.") from error
    report, marks = settings_trust(home, cwd, layers), trusted_marks(home, project)
    return Trusted(
        project=project,
        keys=(
            *report.keys,
            *(os.path.relpath(file.path, project) for file in files),
            *(str(file.path) for file in untrusted.waiting),
        ),
        trusted=report.trusted and all(file.mark in marks for file in files),
    )


def files_needing_trust(
    cwd: Path, project: Path, layers: Layers, env: Mapping[str, str]
) -> tuple[list[Source], ...]:
    """The project's files that need trust: of MCP servers, of catalogs, and of agents."""
    return (
        server_files(cwd, project),
        catalog_files(project / ".axl" / "catalogs", project, layers.project, env, of_project=True),
        [Source(project / name, data) for name, data in loading.needs_trust(project).items()],
    )


def settings_trust(home: Home, cwd: Path, layers: Layers) -> Trusted:
    project = str(project_root(cwd, home))
    own = replace(layers, project=Layer("", {})).merged()
    # The environment replaces the project's other settings, but only adds to its hosts.
    replaced = layers.env.values.keys() - {"allow_hosts"}
    keys = tuple(key for key in needs_trust(layers.project, own) if key not in replaced)
    return Trusted(
        project=project, keys=keys, trusted=fingerprint(layers.project) in trusted_marks(home, project)
    )


def trusted_marks(home: Home, project: str) -> list[str]:
    return _trusted(home).get(project, "").split()


def _trusted(home: Home, *, to_change: bool = False) -> dict[str, str]:
    """A file that cannot be read trusts nothing."""
    try:
        stored = json.loads((home.path / "trust.json").read_text("utf-8-sig"))
        if to_change and stored["format"] > _FORMAT:
            raise VersionMismatch(f"{home.path / 'trust.json'} was written by a newer Axl. Upgrade Axl.")
        return dict(stored["projects"]) if stored["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}

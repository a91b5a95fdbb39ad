"""The terms that a command brings to a tree: its environment, and the settings that the user trusts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..policies.trust import fingerprint, needs_trust
from ..protocol.errors import StorageFailed
from ..protocol.home import Home
from ..protocol.reports import Trusted
from ..protocol.requests import Options
from ..protocol.settings import Layer, Layers, Settings, project_root, read_layers
from ..protocol.spec import Access, Authority, Budget, Limits, Mode, ModelChoice
from .durable import replace_file

_TRUST_FORMAT = 1


@dataclass(frozen=True)
class Terms:
    env: Mapping[str, str] = field(repr=False)
    settings: Settings
    warnings: tuple[str, ...] = ()

    def for_root(self, model: ModelChoice | None) -> Settings:
        """`api_key` and `base_url` belong to the root's provider, and must not follow a child to another."""
        named = self.settings.model or (model and model.name)
        return self.settings.model_copy(update={"model": named})

    def authority(self, access: Access, cwd: str) -> Authority:
        settings, user = self.settings, self.env.get("HOME", "~")
        paths = (
            Path(cwd, user + path[1:] if path.startswith("~") else path) for path in settings.writable_paths
        )
        return Authority(
            access=access,
            tools=settings.tools,
            paths=tuple(str(path.resolve()) for path in paths),
            network=settings.network,
            models=settings.child_models,
        )

    def limits(self, options: Options) -> Limits:
        settings = self.settings
        return Limits(
            depth=settings.max_depth,
            children=settings.max_children,
            descendants=settings.max_descendants,
            steps=options.max_steps or settings.max_steps,
            spawns=settings.max_spawns if options.max_spawns is None else options.max_spawns,
            budget=Budget(
                usd=options.budget_usd or settings.budget_usd,
                tokens=options.budget_tokens or settings.budget_tokens,
                minutes=options.budget_minutes or settings.budget_minutes,
            ),
        )

    def mode(self, options: Options, last: Mode | None) -> Mode:
        """`allow` and `plan` hold for one prompt. The rest is as the last prompt had it, unless given."""
        last = last or Mode(delegate=self.settings.subagent_panes != "off")
        return Mode(
            approval=options.approval or last.approval,
            attended=last.attended if options.attended is None else options.attended,
            delegate=last.delegate if options.delegate is None else options.delegate,
            allow=options.allow,
            plan=options.plan,
        )


def read_terms(home: Home, cwd: Path, env: Mapping[str, str]) -> Terms:
    layers = read_layers(home, cwd, env)
    report, warnings = _trust(home, cwd, layers), layers.warnings
    if report.keys and not report.trusted:
        safe = {key: value for key, value in layers.project.values.items() if key not in report.keys}
        ignored = ", ".join(report.keys)
        warnings += (f"Ignored {ignored} in {layers.project.source}. Read that file, then run `axl trust`.",)
        layers = replace(layers, project=replace(layers.project, values=safe))
    return Terms(env, layers.merged(), warnings)


def set_trust(home: Home, cwd: Path, env: Mapping[str, str], trusted: bool | None) -> Trusted:
    """Trust covers the project's settings as they are now: a change to them needs it again."""
    layers, project = read_layers(home, cwd, env), str(project_root(cwd, home))
    if trusted is not None:
        projects = {key: mark for key, mark in _trusted(home).items() if key != project}
        if trusted:
            projects[project] = _mark(layers)
        try:
            replace_file(
                home.path / "trust.json", json.dumps({"format": _TRUST_FORMAT, "projects": projects}).encode()
            )
        except OSError as error:
            raise StorageFailed(f"Cannot write {home.path / 'trust.json'}: {error.strerror}.") from error
    return _trust(home, cwd, layers)


def _trust(home: Home, cwd: Path, layers: Layers) -> Trusted:
    project = str(project_root(cwd, home))
    own = replace(layers, project=Layer("", {})).merged()
    keys = tuple(key for key in needs_trust(layers.project, own) if key not in layers.env.values)
    return Trusted(project=project, keys=keys, trusted=_trusted(home).get(project) == _mark(layers))


def _mark(layers: Layers) -> str:
    return fingerprint(layers.project.values)


def _trusted(home: Home) -> dict[str, str]:
    try:
        stored = json.loads((home.path / "trust.json").read_bytes())
        return dict(stored["projects"]) if stored["format"] == _TRUST_FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}

"""The terms that a command brings to a tree: its environment, and the settings that the user trusts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import anyio.to_thread

from ...agents.tools.registry import plain_names
from ...protocol.errors import BadConfiguration
from ...protocol.events import PromptOpened
from ...protocol.home import Home, with_user_home
from ...protocol.layers import read_layers
from ...protocol.requests import Options
from ...protocol.settings import Settings
from ...protocol.spec import Access, Authority, Budget, Limits, Mode, ModelChoice
from .setups import Setups, read_setups
from .sources import Sources, catalog_credentials, catalog_files
from .trust import files_needing_trust, settings_trust, trusted_marks

_Model = TypeVar("_Model", Mode, Limits, Budget)


@dataclass(frozen=True)
class Terms:
    env: Mapping[str, str] = field(repr=False)
    settings: Settings
    warnings: tuple[str, ...] = ()
    trusted: bool = False
    """The user trusts the project's settings and agent files, as they are now."""
    sources: Sources = field(default_factory=Sources)
    broken_guards: tuple[str, ...] = ()
    servers: Mapping[str, object] = field(default_factory=dict[str, object], repr=False)
    """The MCP servers that came with the prompt."""
    setups: Setups = field(default_factory=Setups, repr=False)

    def for_root(self, model: ModelChoice | None) -> Settings:
        """`api_key` and `base_url` belong to the root's provider, and must not follow a child to another."""
        named = self.settings.model or (model and model.name)
        return self.settings.model_copy(update={"model": named})

    def authority(self, access: Access, cwd: str) -> Authority:
        """Every prompt and direct call begins here. None is granted while a guard is broken."""
        if self.broken_guards:
            raise BadConfiguration(self.broken_guards[0])
        settings, user = self.settings, self.env.get("HOME", "~")
        paths = (Path(cwd, with_user_home(path, user)) for path in settings.writable_paths)
        return Authority(
            access=access,
            tools=settings.tools and plain_names(settings.tools),
            paths=tuple(str(path.resolve()) for path in paths),
            network=settings.network,
            hosts=settings.allow_hosts,
            models=settings.child_models,
            denied=tuple(filter(None, (settings.deny_paths, *self.setups.hidden))),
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
            record=options.record is not None,
        )


def widened(authority: Authority, options: Options, cwd: str) -> Authority:
    """Add the hosts, the network and the folders that a command's flags give."""
    folders = [Path(cwd, each).resolve() for each in options.add_dirs]
    if missing := next((folder for folder in folders if not folder.is_dir()), None):
        raise BadConfiguration(f"--add-dir {missing}: there is no such folder.")
    more = {
        "hosts": tuple(dict.fromkeys((*authority.hosts, *options.allow_hosts))),
        "network": authority.network or options.network,
        "paths": tuple(dict.fromkeys((*authority.paths, *map(str, folders)))),
    }
    return authority.model_copy(update=more)


def amended(prompt: PromptOpened, options: Options) -> PromptOpened:
    """A paused prompt, with the flags of the command that continues it. The same object if none differs."""

    def given(model: _Model, **values: object) -> _Model:
        return model.model_copy(update={key: value for key, value in values.items() if value is not None})

    mode = given(
        prompt.mode,
        approval=options.approval,
        attended=options.attended,
        delegate=options.delegate,
        allow=options.allow or None,
    )
    budget = given(
        prompt.limits.budget,
        usd=options.budget_usd,
        tokens=options.budget_tokens,
        minutes=options.budget_minutes,
    )
    limits = given(prompt.limits, steps=options.max_steps, spawns=options.max_spawns, budget=budget)
    same = (mode, limits) == (prompt.mode, prompt.limits)
    return prompt if same else prompt.model_copy(update={"mode": mode, "limits": limits, "amends": True})


async def load_terms(home: Home, cwd: str, env: Mapping[str, str]) -> Terms:
    """Read the terms of a command in `cwd`, off the event loop."""
    return await anyio.to_thread.run_sync(read_terms, home, Path(cwd), env)


def read_terms(home: Home, cwd: Path, env: Mapping[str, str]) -> Terms:
    """The same, in a thread of the caller's."""
    if not cwd.is_absolute() or not cwd.is_dir():
        raise BadConfiguration(f"There is no folder {cwd}. Name one with --cwd.")
    layers = read_layers(home, cwd, env)
    report, warnings = settings_trust(home, cwd, layers), layers.warnings
    project = Path(report.project)
    servers, catalogs, agents = files_needing_trust(cwd, project, layers, env)
    if report.keys and not report.trusted:
        if "catalogs" in report.keys:
            # Their files may still be trusted, but not without the limits that the settings put on them.
            catalogs = [file for file in catalogs if file.name is None]
        safe = {key: value for key, value in layers.project.values.items() if key not in report.keys}
        ignored = ", ".join(report.keys)
        warnings += (f"Ignored {ignored} in {layers.project.source}. Read that file, then run `axl trust`.",)
        layers = replace(layers, project=replace(layers.project, values=safe))
    marks = trusted_marks(home, report.project)
    own = catalog_files(home.path / "catalogs", home.path, layers.home, env)
    # Each file is trusted on its own, so an agent that edits `.mcp.json` does not turn the hooks off.
    warnings += tuple(
        f"Ignored {file.path}. Read that file, then run `axl trust`."
        for file in (*servers, *catalogs)
        if file.mark not in marks and file not in own and not file.problem
    )
    sources = Sources(
        project,
        (layers.home, *(file for file in servers if file.mark in marks or file.problem), layers.project),
        (*own, *(file for file in catalogs if file.mark in marks or file.problem)),
        (*catalog_credentials(layers.home), *catalog_credentials(layers.project)),
    )
    trusted = report.trusted and all(file.mark in marks for file in agents)
    guards = layers.home.broken_guards + layers.project.broken_guards
    setups = read_setups(cwd, home, env, marks)
    # The user's own choice for Axl stands.
    chosen = "access" in layers.home.values or "access" in layers.env.values
    settings = setups.amended(layers.merged(), env.get("HOME", "~"), keep_access=chosen)
    warnings += tuple(setups.warnings(read_only=not chosen))
    return Terms(env, settings, warnings, trusted, sources, guards, setups=setups)

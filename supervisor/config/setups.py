"""What holds of other tools' settings, given what the user trusts, and the report of it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...agents.library.setups.file import SetupFile
from ...agents.library.setups.finding import claude_state, plugins_of, settings_files
from ...agents.tools.claude_hooks import ClaudeHook
from ...protocol.home import Home, with_user_home
from ...protocol.reports import Check
from ...protocol.rules import RuleList
from ...protocol.settings import Settings
from .sources import Source

_NAMED = 12
# The keys, in any tool's file, of which nothing starts or is set before trust.
_AFTER_TRUST = ("env", "hooks", "disableAllHooks", "mcp", "mcp_servers", "mcpServers")


@dataclass(frozen=True)
class Setups:
    files: Sequence[SetupFile] = ()
    """All that were found. What narrows holds in each of them."""
    trusted: Sequence[SetupFile] = ()
    """Those of them that may also widen, and start programs."""
    waiting: Sequence[SetupFile] = ()
    """The user's own whose programs would start in this project, which is not trusted yet."""
    empty_folder: Path = Path()
    """Where their servers and guards start instead. It is made when one needs it."""

    @cached_property
    def rules(self) -> tuple[RuleList, ...]:
        """Those of a tree's root, and of a direct call."""
        return tuple(self._lists(for_root=True))

    @cached_property
    def child_rules(self) -> tuple[RuleList, ...]:
        return tuple(self._lists(for_root=False))

    def _lists(self, *, for_root: bool) -> Iterator[RuleList]:
        for file in self.files:
            if rules := (file.rules + file.root_rules) if for_root else file.rules:
                yield RuleList(source=str(file.path), rules=tuple(rules), grants=file in self.trusted)

    @cached_property
    def hooks(self) -> tuple[ClaudeHook, ...]:
        if any(file.hooks_off for file in self.trusted):
            return ()
        hooks = [hook for file in self.trusted if file not in self.waiting for hook in file.hooks]
        # An untrusted project is where a guard matters most.
        guards = [hook for file in self.waiting for hook in file.hooks if hook.guards]
        return tuple(dict.fromkeys((*hooks, *(replace(each, folder=self.empty_folder) for each in guards))))

    @cached_property
    def env(self) -> Mapping[str, str]:
        return {name: value for file in self.trusted for name, value in file.env.items()}

    @property
    def hidden(self) -> tuple[tuple[str, ...], ...]:
        return tuple(filter(None, (file.hidden for file in self.files)))

    @property
    def read_only_by(self) -> SetupFile | None:
        """The file that keeps sessions from writing. Only a trusted one can lift an earlier one's limit."""
        said = [f for f in self.files if f.read_only or (f.read_only is False and f in self.trusted)]
        return said[-1] if said and said[-1].read_only else None

    def amended(self, settings: Settings, user: str, *, keep_access: bool) -> Settings:
        """Add the hosts, folders and sandbox mode of these files to Axl's own settings."""
        more: dict[str, object] = {}
        if hosts := [host for file in self.trusted for host in file.hosts]:
            more["allow_hosts"] = tuple(dict.fromkeys((*settings.allow_hosts, *hosts)))
        folders = (
            file.folder / with_user_home(each, user) for file in self.trusted for each in file.writable
        )
        if writable := [str(folder) for folder in folders if os.path.isdir(folder)]:
            more["writable_paths"] = (*settings.writable_paths, *writable)
        if self.read_only_by and not keep_access:
            more["access"] = "read"
        return settings.model_copy(update=more) if more else settings

    def warnings(self, *, read_only: bool) -> Iterator[str]:
        """Word what a session's start tells. Of the user's own files it names only the lost limits."""
        for file in self.files:
            if file.problem:
                yield file.problem
            if file not in self.trusted and file.needing_trust:
                yield _ignored(file)
            if file not in self.trusted and file.mcp_json_off:
                yield _switched_off(file)
            if file in self.waiting:
                yield _waiting(file)
            if lost := file.unapplied if file.inside else file.lost_limits:
                yield _not_applied(file, lost)
        if read_only and (file := self.read_only_by):
            yield f"{file.path} makes sessions read-only, unless you pass `--access write`."

    def server_warnings(self) -> Iterator[str]:
        """Word only what explains why an MCP server is missing, or differs from its entry."""
        for file in self.files:
            if file.problem:
                yield file.problem
            if file not in self.trusted and file.needing_trust and (file.servers or file.plugins):
                yield _ignored(file)
            if file.mcp_json_off:
                yield _switched_off(file)
            if file in self.waiting and file.programs_for_any_folder:
                yield _waiting(file)
            if lost := [part for part in file.unapplied if part.startswith(("mcp", "the plugin "))]:
                yield _not_applied(file, lost)

    def checks(self) -> Iterator[Check]:
        """List each file, with what was applied and what was not."""
        for file in self.files:
            waiting = [] if file in self.trusted else file.needing_trust
            waiting = [_until_trusted(file)] if file in self.waiting else waiting
            held = () if file in self.trusted else _AFTER_TRUST
            parts = {
                "Applied": dict.fromkeys(key for key in file.applied if key not in held),
                "Servers switched off": (*file.servers_off, *file.mcp_json_off),
                "Waiting for `axl trust`": waiting,
                "Not applied": file.unapplied,
            }
            said = " ".join(f"{label}: {', '.join(names)}." for label, names in parts.items() if names)
            yield Check(
                name="set-up",
                status="warning" if file.problem or waiting or file.unapplied else "ok",
                detail=file.problem or f"{file.path}. {said or 'It sets nothing.'}",
            )


def _ignored(file: SetupFile) -> str:
    return (
        f"Ignored the {', '.join(file.needing_trust)} in {file.path}. Read that file, then run `axl trust`."
    )


def _switched_off(file: SetupFile) -> str:
    return f"{file.path} switches off these servers of .mcp.json: {', '.join(file.mcp_json_off)}."


def _waiting(file: SetupFile) -> str:
    return f"Until you run `axl trust` in this project, {_until_trusted(file)} ({file.path})."


def _not_applied(file: SetupFile, lost: Sequence[str]) -> str:
    more = f", and {len(lost) - _NAMED} more that `axl doctor` lists" if lost[_NAMED:] else ""
    return f"Not applied, from {file.path}: {', '.join(lost[:_NAMED])}{more}."


def _until_trusted(file: SetupFile) -> str:
    parts: list[str] = []
    if events := dict.fromkeys(hook.event for hook in file.hooks if not hook.guards):
        parts.append(f"your Claude Code hooks for {', '.join(events)} do not run")
    if events := dict.fromkeys(hook.event for hook in file.hooks if hook.guards):
        parts.append(f"your {' and '.join(events)} hooks start in an empty folder")
    if servers := file.programs_for_any_folder:
        parts.append(f"these MCP servers start in an empty folder: {', '.join(servers)}")
    return ", and ".join(parts)


def needing_trust(files: Sequence[SetupFile]) -> list[Source]:
    return [
        Source(file.path, file.data)
        for file in files
        if file.needing_trust or (file.inside and file.mcp_json_off)
    ]


def read_setups(cwd: Path, home: Home, env: Mapping[str, str], marks: Collection[str]) -> Setups:
    """`marks`: those of the files that the user has trusted. A project that was never trusted has none."""
    files = [*claude_state(cwd, home, env), *settings_files(cwd, home, env)]
    trusted = [file for file in files if not file.inside or Source(file.path, file.data).mark in marks]
    # An untrusted project must not switch off a plugin that guards the user's calls.
    plugins = [plugin.file for plugin in plugins_of(trusted, cwd, home, env)]
    if any(file.plugins for file in files if file not in trusted):
        # Their agents, skills and commands need no trust, so they are reported too.
        known = {file.path for file in plugins}
        files += [each.file for each in plugins_of(files, cwd, home, env) if each.file.path not in known]
    for file in trusted:
        for name in file.writable:
            if not os.path.isdir(file.folder / with_user_home(name, env.get("HOME", "~"))):
                file.skip(f"the writable folder {name}", "there is no such folder")
    # A command such as `npx prettier` runs whatever the project has put in its place.
    unknown = not marks and not any(file.trusts_project for file in files)
    waiting = [
        file for file in (*trusted, *plugins) if unknown and file.expects_trust and _until_trusted(file)
    ]
    return Setups((*files, *plugins), (*trusted, *plugins), waiting, home.path / "empty")

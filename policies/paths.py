"""What a session may see and change. File tools and the sandbox both follow this one map."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from ..protocol.errors import LimitReached
from ..protocol.home import Home, with_user_home
from ..protocol.layers import project_root
from ..protocol.spec import Authority
from .denied import DeniedPaths, denied_elsewhere
from .repository import find_repository, real

Right = Literal["hidden", "read", "write"]
DENIED = "is hidden from this session by the setting deny_paths. Do not try to work around it."
# Each takes a mount, and bubblewrap takes only so many arguments.
_MOST_DENIED = 1000

_CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".vault-token"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".Xauthority", ".ray/auth_token"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".cache/huggingface/token"),
    *(".terraform.d/credentials.tfrc.json", ".bash_history", ".zsh_history", ".mozilla"),
    *(".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    *(".local/share/axl", ".local/share/keyrings", ".local/share/opencode/auth.json"),
    *("Library/Keychains", "Library/Cookies", "Library/Application Support/axl"),
    "Library/Application Support/Google/Chrome",
    # A browser's profile holds its login to `axl web`.
    *("snap/firefox", "snap/chromium", ".var/app/org.mozilla.firefox", ".var/app/org.chromium.Chromium"),
    *(f"Library/Application Support/{name}" for name in ("Firefox", "Microsoft Edge", "BraveSoftware")),
    "Library/Containers/com.apple.Safari",
)
_CONFIGURED_CREDENTIALS = (
    "gh",
    "glab-cli",
    "gcloud",
    "op",
    "git/credentials",
    "google-chrome",
    "chromium",
    "mozilla",
    "microsoft-edge",
    "BraveSoftware",
    "vivaldi",
)
# Their rules bind agents, and their hooks run outside the sandbox.
_OTHER_TOOLS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".codex/config.toml"),
    ".codex/rules",
    *("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
)
_SYSTEM = ("/proc", "/run", "/var/run", "/etc/shadow", "/etc/gshadow")
# Name resolution, and every program on NixOS.
_NEEDED_FROM_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")


@dataclass(frozen=True)
class PathRules:
    rights: Mapping[Path, Right]
    """By real path. The deepest one that holds a path decides; all else can be read."""
    protected: tuple[Path, ...] = ()
    """Read-only places amid writable ones, which may not exist yet."""
    denied: DeniedPaths = field(default_factory=DeniedPaths)
    """Hidden whatever `rights` say."""

    def right(self, path: Path) -> Right:
        """Return the session's right to a path, which must be real."""
        if self.denied.covers(path):
            return "hidden"
        for each in (path, *path.parents):
            if right := self.rights.get(each):
                return right
        return "read"

    def existing_denied(self) -> set[Path]:
        """Find the denied paths that exist, for a sandbox, which knows no patterns."""
        found = set(islice(self.denied.existing(), _MOST_DENIED + 1))
        if len(found) > _MOST_DENIED:
            raise LimitReached(
                f"deny_paths matches over {_MOST_DENIED:,} files, more than the sandbox can hide. "
                "The user can name their folders instead."
            )
        return found

    def hiding(self, found: set[Path]) -> "PathRules":
        """Put the denied paths that were `found` into `rights`, in place of the patterns."""
        rights: dict[Path, Right] = {
            path: right for path, right in self.rights.items() if found.isdisjoint(path.parents)
        }
        return replace(self, rights=rights | dict.fromkeys(found, "hidden"), denied=DeniedPaths())

    def protects(self, path: Path) -> bool:
        """Whether changing a path would change what git or Axl runs, here or in a nested project."""
        start = next((each for each in path.parents if self.rights.get(each) == "write"), path)
        # Case is folded because macOS folds it.
        names = {name.lower() for name in (start.name, *path.relative_to(start).parts)}
        return bool(names & {".git", ".axl"}) or any(path.is_relative_to(each) for each in self.protected)


def path_rules(
    authority: Authority,
    workspace: Path,
    home: Home,
    env: Mapping[str, str],
    *,
    readable: Iterable[Path] = (),
    scratch: Iterable[Path] = (),
    project: Path | None = None,
) -> PathRules:
    """Map out a session's rights.

    `scratch`: its own folders, which even `read` access may write. `project`: where its settings are from.
    """
    denied = denied_paths(authority.denied, workspace, home, env, *filter(None, [project]), *authority.paths)
    if authority.access == "full":
        return PathRules({Path("/"): "write"}, denied=denied)
    workspace = real(workspace)
    granted: Right = "write" if authority.access == "write" else "read"
    rights: dict[Path, Right] = {workspace: granted}
    for named in authority.paths:
        # One inside the workspace adds nothing, and a command could swap it for a link to anywhere.
        if not (path := workspace / expanded(named, env)).is_relative_to(workspace) or ".." in path.parts:
            rights[real(path)] = granted
    controls = [folder / ".axl" for folder in rights]
    repository = find_repository(workspace)
    if repository and (repository.top.is_relative_to(home.path) or not workspace.is_relative_to(home.path)):
        rights.setdefault(repository.top, "read")
        rights |= dict.fromkeys((repository.common, repository.own), granted)
        controls += [repository.top / ".axl", *repository.controls()]
    for folder in {workspace, *([repository.top] if repository else [])}:
        controls += _within(folder, _OTHER_TOOLS)
    rights |= dict.fromkeys(hidden_paths(home, env), "hidden")
    for path in (*map(real, readable), *map(real, _NEEDED_FROM_RUN)):
        if PathRules(rights).right(path) == "hidden" or path.is_relative_to("/tmp"):
            rights.setdefault(path, "read")
    rights |= dict.fromkeys(map(real, scratch), "write")
    unprotected = PathRules(rights)
    protected = tuple(
        path
        for path in dict.fromkeys(map(real, controls))
        if path not in rights and unprotected.right(path) == "write"
    )
    rights |= dict.fromkeys(protected, "read")
    return PathRules(rights, protected, denied)


def denied_paths(
    groups: tuple[tuple[str, ...], ...],
    workspace: Path,
    home: Home,
    env: Mapping[str, str],
    *more: Path | str,
) -> DeniedPaths:
    """Anchor the patterns of `deny_paths` at a workspace's project, its repository, and `more` folders."""
    if not groups:
        return DeniedPaths()
    repository = find_repository(workspace := real(workspace))
    folders = (project_root(workspace, home), *([repository.top] if repository else []), *more)
    return DeniedPaths(
        groups, tuple(dict.fromkeys(map(real, folders))), denied_elsewhere(groups, user_home(env))
    )


def locate(named: str, cwd: Path, env: Mapping[str, str]) -> Path:
    """The real path of what a model named."""
    return real(cwd / expanded(named, env))


def expanded(named: str, env: Mapping[str, str]) -> str:
    return with_user_home(named, str(user_home(env)))


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))


def hidden_paths(home: Home, env: Mapping[str, str]) -> list[Path]:
    """The real paths that hold credentials or Axl's own state."""
    hidden = [real(path) for path in (home.path, home.sockets, *_SYSTEM)]
    for user in {user_home(env), user_home({})}:
        hidden += _within(user, _CREDENTIALS)
        for configuration in {user / ".config", Path(env.get("XDG_CONFIG_HOME") or user / ".config")}:
            hidden += _within(configuration, _CONFIGURED_CREDENTIALS)
    named = (
        env.get("TMUX", "").rsplit(",", 2)[0],
        f"{env.get('TMUX_TMPDIR') or '/tmp'}/tmux-{os.getuid()}",
        env.get("DOCKER_HOST", "").removeprefix("unix://"),
        *(env.get(name, "") for name in ("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "GNUPGHOME", "XAUTHORITY")),
        *(env.get(name, "") for name in ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE")),
        env.get("RAY_AUTH_TOKEN_PATH", ""),
    )
    return hidden + [
        real(path) for path in named if path.startswith("/") and path not in ("/tmp", "/dev/null")
    ]


def _within(folder: Path, names: Iterable[str]) -> list[Path]:
    # This runs for every call, and most of these do not exist. Such a one holds nothing to hide.
    return [real(path) for name in names if os.path.lexists(path := f"{folder}/{name}")]

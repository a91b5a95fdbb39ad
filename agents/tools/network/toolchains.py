"""Sends package managers through the proxy, with the user's own registries. All of it blocks."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ....policies.environment import with_git_settings
from ....policies.paths import user_home
from ....protocol.hosts import Host

_LOOPBACK_URL = re.compile(r"https?://(?:[^\s/@]{1,200}@)?(localhost|127\.0\.0\.1):([0-9]{1,5})\b")
_INSTALLS = re.compile(r"\b(pip3?|uv( pip)?|npm|pnpm|yarn|cargo) (install|i|ci|add|sync|fetch)\b")
_REGISTRY_VARIABLE = re.compile(r"index|registry|find_links|goproxy", re.I)
_PROJECT_FILES = (".npmrc", "uv.toml", ".cargo/config.toml")
_PIP_FILES = ("/etc/pip.conf", ".config/pip/pip.conf", ".pip/pip.conf")
_USER_FILES = (*_PROJECT_FILES, *_PIP_FILES, ".config/uv/uv.toml", ".cargo/config")
_GIT_FILES = ("/etc/gitconfig", ".gitconfig", ".config/git/config")
_OWN_PROXY = re.compile(r"^\s*proxy\s*[=:]", re.I | re.M)
# What is known to hold no credential, and a credential that only names a variable.
_NPM_SETTING = re.compile(
    r"\s*((@[\w.-]+:)?registry\s*=\s*[\"']?https?://[^\s@]+"
    r"|(cafile|ca(\[\])?|strict-ssl|ignore-scripts|legacy-peer-deps|save-exact|save-prefix|audit|fund)\s*=.*"
    r"|//\S+:_(auth|authToken|password)\s*=\s*\"?\$\{\w+\}\"?)\s*"
)
_WAIT_SECONDS = "300"
_FILE_BYTES = 256 * 1024


def proxy_variables(env: Mapping[str, str], proxy: str, *, attended: bool) -> dict[str, str]:
    """Return a command's environment, with `proxy` in the place of the user's own."""
    names = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY"]
    names += ["npm_config_proxy", "npm_config_https_proxy"]
    # Loopback stays direct, so that a project's tests and servers behave as they do anywhere.
    direct = ("no_proxy", "NO_PROXY", "npm_config_noproxy")
    user = user_home(env)
    if "PIP_PROXY" in env or _OWN_PROXY.search(_texts(user, *_PIP_FILES, env.get("PIP_CONFIG_FILE", ""))):
        names.append("PIP_PROXY")
    replaced = {name.lower() for name in (*names, *direct, "all_proxy")}
    variables = {name: value for name, value in env.items() if name.lower() not in replaced}
    variables |= dict.fromkeys(names, proxy) | dict.fromkeys(direct, "localhost,127.0.0.1,::1,0.0.0.0")
    if _OWN_PROXY.search(_texts(user, *_GIT_FILES)):
        variables = with_git_settings(variables, {"http.proxy": proxy})
    # They would give up within a minute or two, while the person is still to answer.
    patience = ("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT") if attended else ()
    return dict.fromkeys(patience, _WAIT_SECONDS) | variables


def loopback_registries(env: Mapping[str, str], cwd: Path) -> list[Host]:
    """List the registries on the person's own machine that their settings or the project's name."""
    variables = " ".join(value for name, value in env.items() if _REGISTRY_VARIABLE.search(name))
    files = _texts(user_home(env), *_USER_FILES, env.get("PIP_CONFIG_FILE", "")) + _texts(
        cwd, *_PROJECT_FILES
    )
    return _loopback_urls(f"{variables}\n{files}")


def loopback_hosts(command: str) -> list[Host]:
    """List what a command may mean to reach on the person's machine."""
    # A lock file or an index can lead an install to any port, where npm would retry a closed one for minutes.
    everywhere = [Host("127.0.0.1")] if _INSTALLS.search(command) else []
    return everywhere + _loopback_urls(command)


def _loopback_urls(text: str) -> list[Host]:
    return [Host(name, int(port)) for name, port in _LOOPBACK_URL.findall(text)]


def settings_files(env: Mapping[str, str]) -> list[Path]:
    """List the user's files that may name registries."""
    user = user_home(env)
    return [Path(path) for name in _USER_FILES if os.path.isfile(path := os.path.join(user, name))]


def npm_settings(env: Mapping[str, str]) -> str:
    """Return the lines of the user's `.npmrc`, which the sandbox hides, that a command may read."""
    lines = filter(
        _NPM_SETTING.fullmatch, _texts(user_home(env), ".npmrc").removeprefix("\ufeff").splitlines()
    )
    return "".join(f"{line}\n" for line in lines)


def link_cargo_settings(env: Mapping[str, str], cargo_home: Path) -> None:
    """Have the sandbox's own Cargo home use the user's `config.toml`, which names their registries."""
    own = Path(env.get("CARGO_HOME") or user_home(env) / ".cargo")
    source = next((own / name for name in ("config.toml", "config") if os.path.isfile(own / name)), None)
    if source:
        with suppress(OSError):
            cargo_home.mkdir(exist_ok=True)
            # A command can write there, so it could have made the folder a link to anywhere.
            folder = os.open(cargo_home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                os.symlink(source, "config.toml", dir_fd=folder)
            finally:
                os.close(folder)


def _texts(folder: Path, *names: str) -> str:
    """Join the texts of those of the files that exist."""
    texts: list[str] = []
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isfile(path):
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                texts.append(f"{file.read(_FILE_BYTES)}\n")
    return "".join(texts)

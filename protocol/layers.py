"""Reading the settings: the environment over the project's file over the home's.

The daemon decides which of a project's settings to trust. Clients use only the presentation keys.
"""

import difflib
import os
import re
import stat
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast, get_args

from pydantic import ValidationError

from .errors import BadConfiguration
from .home import Home
from .settings import Hook, Settings
from .text import decode_utf8, hints_near

_TABLES = ("keys", "hooks", "mcp_servers", "catalogs")
_FILE_BYTES = 1024 * 1024
_EVENTS: tuple[str, ...] = get_args(Hook.model_fields["on"].annotation)


@dataclass(frozen=True)
class Layer:
    source: str
    values: Mapping[str, object]
    warnings: tuple[str, ...] = ()
    broken_guards: tuple[str, ...] = ()
    """The faults of hooks that may be meant to refuse calls. Nothing may run without them."""
    text: str = field(default="", repr=False)

    def at(self, *location: str | int) -> str:
        """`FILE:LINE` of that key, or of the nearest one above it. `tomllib` keeps no positions."""
        start, key = 0, ""
        for part in location:
            if isinstance(part, int):
                found = list(re.finditer(rf"^[ \t]*\[\[[ \t]*{key}", self.text, re.MULTILINE))[part:]
            else:
                key = re.escape(part)
                named = re.compile(rf"""^(?:[^#\n]*[\[{{.,])?[ \t"']*{key}["' \t]*[=.\]]""", re.MULTILINE)
                found = list(named.finditer(self.text, start))
            if not found:
                break
            start = found[0].start()
        line = self.text.count("\n", 0, start) + 1
        return f"{self.source}:{line}"

    def fault(self, location: tuple[str | int, ...], error: ValidationError) -> str:
        """Describe a validation error by its place, and not by its value, which can be a secret."""
        # A mistyped key is also a missing one, and only the first has a line.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = ".".join(map(str, first["loc"]))
        causes = {
            "extra_forbidden": f"unknown key `{key}`",
            "missing": f"`{key}` is missing",
            "model_type": f"`{key}` must be a table" if key else "it must be a table",
        }
        where = self.at(*location, *first["loc"][: -1 if first["type"] == "missing" else None])
        return f"{where}: {causes.get(first['type']) or f'`{key}`: ' + first['msg']}"


@dataclass(frozen=True)
class Layers:
    home: Layer
    project: Layer
    env: Layer

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.home.warnings + self.project.warnings

    def merged(self) -> Settings:
        layers = [layer.values for layer in (self.home, self.project, self.env) if layer.values]
        values = {key: value for layer in layers for key, value in layer.items()}
        # These add up: a project's own must not lift the user's.
        for key in values.keys() & {"allow_hosts", "deny_commands", "hooks"}:
            items = (item for layer in layers for item in getattr(Settings.model_validate(layer), key))
            values[key] = tuple(dict.fromkeys(items))
        if "deny_paths" in values:
            # The last pattern that matches decides, so a project's `!` must come before the user's own.
            ordered = (Settings.model_validate(each.values) for each in (self.project, self.home, self.env))
            values["deny_paths"] = tuple(pattern for each in ordered for pattern in each.deny_paths)
        return Settings.model_validate(values)


def project_root(cwd: Path, home: Home) -> Path:
    """The nearest folder with `.axl` or `.git` in it, else `cwd`."""
    for folder in (cwd, *cwd.parents):
        # An empty `.axl` may be only the sandbox's mount point.
        if is_checkout(folder) or (_holds_files(folder / ".axl") and folder / ".axl" != home.path):
            return folder
    return cwd


def is_checkout(folder: Path) -> bool:
    """Whether it has a `.git`. In a shared folder that needs a HEAD: Codex leaves one without in /tmp."""
    entry = folder / ".git"
    return os.path.exists(entry) and (
        os.path.lexists(entry / "HEAD") or not folder.stat().st_mode & stat.S_ISVTX
    )


def _holds_files(folder: Path) -> bool:
    # Not `glob`, which raises if the sandbox's empty placeholder is removed as it looks.
    try:
        return bool(os.listdir(folder))
    except OSError:
        return False


def own_settings(home: Home, env: Mapping[str, str]) -> Settings:
    """Read the user's settings without the project's, since a client cannot tell whether it is trusted."""
    return read_layers(home, None, env).merged()


def read_layers(home: Home, cwd: Path | None, env: Mapping[str, str]) -> Layers:
    names = {key: f"AXL_{key.upper()}" for key in Settings.model_fields if key not in _TABLES}
    from_env = {key: env[name] for key, name in names.items() if env.get(name)}
    return Layers(
        home=_read_file(home.config),
        project=_read_file(project_root(cwd, home) / ".axl" / "config.toml") if cwd else Layer("", {}),
        env=_checked(Layer("the environment", from_env), names),
    )


def _read_file(path: Path) -> Layer:
    text = ""
    try:
        # A clone can link this name to a device, which could be read for ever.
        found = path.stat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= _FILE_BYTES:
            text = decode_utf8(path.read_bytes(), path)
        elif path.resolve() != Path("/dev/null"):
            raise BadConfiguration(f"Cannot read {path}: it is not a file of at most 1 MiB.")
        values = tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return Layer(str(path), {})
    except OSError as error:
        raise BadConfiguration(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        advice = ". ".join(hints_near(text, int(line[1])) if line else ()) or "Correct that line"
        raise BadConfiguration(f"{path} is not valid TOML: {error}. {advice}.") from error
    known = {key: value for key, value in values.items() if key in Settings.model_fields}
    warnings = tuple(_unknown(key, path) for key in values if key not in known)
    return _checked(_with_sound_hooks(Layer(str(path), known, warnings, text=text)), {})


def _with_sound_hooks(layer: Layer) -> Layer:
    if "hooks" not in layer.values:
        return layer
    written, sound, skipped, guards = layer.values["hooks"], list[object](), list[str](), list[str]()
    if not isinstance(written, list):
        guards.append(f"{layer.at('hooks')}: begin each hook with [[hooks]], in two brackets")
        written = []
    for index, hook in enumerate(cast(list[object], written)):
        try:
            Hook.model_validate(hook)
            sound.append(hook)
        except ValidationError as error:
            (guards if _may_guard(hook) else skipped).append(layer.fault(("hooks", index), error))
    stops = tuple(
        f"{fault}. That hook may be a guard, so no agent or tool runs until it is mended." for fault in guards
    )
    return replace(
        layer,
        values={**layer.values, "hooks": sound},
        warnings=(*layer.warnings, *(f"Skipped a hook. {fault}." for fault in skipped)),
        broken_guards=stops,
    )


def _may_guard(hook: object) -> bool:
    event = cast(dict[str, object], hook).get("on") if isinstance(hook, dict) else None
    close = difflib.get_close_matches(str(event)[:40].lower(), _EVENTS, n=1, cutoff=0.85)
    return close in ([], ["before_tool"])


def _unknown(key: str, path: Path) -> str:
    close = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
    return f"Ignored the unknown setting {key!r} in {path}." + (
        f" Did you mean {close[0]!r}?" if close else ""
    )


def _checked(layer: Layer, names: Mapping[str, str]) -> Layer:
    try:
        if layer.values:
            Settings.model_validate(layer.values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        shown = "" if key == "api_key" else f" = {layer.values[key]!r}"
        if key in (*_TABLES[1:], "prices"):
            # These tables are long or can hold secrets, so the place is named and not the value.
            shown = "".join(f".{part + 1 if isinstance(part, int) else part}" for part in first["loc"][1:])
        said = first["msg"].removeprefix("Value error, ").removesuffix(".")
        raise BadConfiguration(f"{names.get(key, key)}{shown} in {layer.source}: {said}.") from error
    return layer

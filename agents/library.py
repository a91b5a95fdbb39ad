"""What a project and its user have written for agents: roles, skills and commands."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..protocol.home import Home
from .tools.port import Tool


@dataclass(frozen=True)
class Library:
    readable: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()

    def sections(self, delegating: bool) -> list[str]:
        return []

    def tools(self) -> Mapping[str, Tool]:
        return {}


def load_library(cwd: Path, home: Home, env: Mapping[str, str], trusted: bool) -> Library:
    return Library()


def needs_trust(project: Path) -> Mapping[str, bytes]:
    return {}

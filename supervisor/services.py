"""What the whole daemon shares."""

from collections.abc import Callable
from dataclasses import dataclass

from ..agents.models.port import Models
from ..agents.tools.kit import Toolkits
from ..protocol.home import Home
from .files import Files


@dataclass(frozen=True)
class Services:
    home: Home
    models: Models
    toolkits: Toolkits
    files: Files
    secrets: Callable[[], tuple[str, ...]]
    """The stored keys, which tool output must not show."""

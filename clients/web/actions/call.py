"""What an action is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from ....protocol.content import Artifact
from ....protocol.errors import InvalidRequest
from ....sdk import Client, SessionView
from ...remote.tokens import Token
from ..drawing.page import Scene
from ..elements import Content, Element, h
from ..gateway import Gateway


@dataclass(frozen=True)
class Call:
    gateway: Gateway
    client: Client
    token: Token
    origin: str
    scene: Scene
    values: Mapping[str, str]

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    @property
    def view(self) -> SessionView | None:
        """The session that the action names. One that names none is for no session."""
        projection = self.scene.projection
        return projection.sessions.get(self["session"]) if projection else None

    @property
    def session(self) -> str:
        if not self["session"]:
            raise InvalidRequest("Open a session first.")
        return self["session"]

    def named(self, name: str) -> str:
        """A name that is unique in the tree on show means that child. The daemon resolves any other."""
        views = self.scene.projection.walk() if self.scene.projection else ()
        found = [view.id for view in views if view.name == name]
        return found[0] if len(found) == 1 else name

    @property
    def attachments(self) -> tuple[Artifact, ...]:
        return (
            TypeAdapter(tuple[Artifact, ...]).validate_json(self["attachments"])
            if self["attachments"]
            else ()
        )

    @property
    def name(self) -> str:
        return self.view.name if self.view else "the session"


@dataclass(frozen=True)
class Reply:
    say: str = ""
    error: str = ""
    title: str = ""
    body: Element | None = None
    """Shown in a dialog."""
    go: str | None = None
    """An address to show."""
    draft: str = ""
    """Text for the composer."""
    offers: tuple[str, ...] = ()
    """Completions."""
    sent: bool = False
    """A message took the attachments."""
    save: Mapping[str, str] | None = None
    """An artifact for the browser to save."""


def dialog(title: str, *content: Content) -> Reply:
    return Reply(title=title, body=h("div", content))

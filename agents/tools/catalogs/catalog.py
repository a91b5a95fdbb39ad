"""A catalog as it is used, whichever format it came in."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ....protocol.settings import CatalogAuth, Risk
from ..outside import Json

Place = Literal["path", "query", "header", "cookie", "body", "whole"]
"""Where an argument goes. `body`: one field of the body. `whole`: it is the body."""
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
SLOT = re.compile(r"\{([^{}/]+)\}")


@dataclass(frozen=True)
class Parameter:
    name: str
    place: Place
    schema: Json
    required: bool = False
    joined: bool = False
    """A list goes into the query with commas, and not as a repeated name."""
    upload: bool = False
    """Its value is the path of a file to send, or a list of them."""
    spread: bool = False
    """An object goes into the query as its own keys, and not as `name[key]`."""
    media: str | None = None
    """The type that the document gives to this part of a form."""


@dataclass(frozen=True)
class Scheme:
    """One credential that an operation takes."""

    auth: CatalogAuth
    cookie: bool = False
    """It goes in the cookie that `auth` names, and not in a header of that name."""


@dataclass(frozen=True)
class ApiOperation:
    noun: str
    verb: str
    method: str
    path: str
    risk: Risk
    description: str = ""
    parameters: Mapping[str, Parameter] = field(default_factory=dict[str, Parameter])
    """By the name of the tool's argument."""
    fields: tuple[str, ...] = ()
    """All that a model is shown of each record. Empty: every field."""
    media: str | None = None
    """Of its body, if it has one."""
    public: bool = False
    """It can be called with no credential."""
    security: tuple[tuple[Scheme, ...], ...] | None = None
    """Its choices of credentials. None: the catalog's `auth`."""
    base_url: str | None = None
    """None: the catalog's."""

    @property
    def schema(self) -> Json:
        return {
            "type": "object",
            "properties": {name: parameter.schema for name, parameter in self.parameters.items()},
            "required": [name for name, parameter in self.parameters.items() if parameter.required],
            "additionalProperties": False,
        }


@dataclass(frozen=True)
class Catalog:
    name: str
    path: Path
    base_url: str
    operations: tuple[ApiOperation, ...]
    auth: CatalogAuth | None = None
    headers: Mapping[str, str] = field(default_factory=dict[str, str])
    timeout: float = 30
    warnings: tuple[str, ...] = ()
    variable: str = ""
    """It holds the credential of any scheme whose own variable is not set."""


def usual_risk(method: str) -> Risk:
    return "read" if method in ("GET", "HEAD") else "destructive" if method == "DELETE" else "write"


def word(text: str) -> str:
    """Spell a name as it is typed on a command line: `listServers` becomes `list-servers`."""
    text = unicodedata.normalize("NFKC", text)
    return re.sub(r"[\W_]+", "-", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", text)).strip("-").lower()


def check_path(path: str, parameters: Mapping[str, Parameter]) -> None:
    if not path.startswith("/") or not path.isprintable() or {".", ".."} & set(path.split("/")):
        raise ValueError("`path` must begin with / and stay under the base URL")
    named = {parameter.name for parameter in parameters.values() if parameter.place == "path"}
    if odd := named ^ set(SLOT.findall(path)):
        raise ValueError(f"`{min(odd)}` must be both a {{slot}} in the path and a path parameter")

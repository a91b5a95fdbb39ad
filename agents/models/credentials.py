"""The owner-only file of keys that `axl login` writes."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from ...protocol.base import Frozen
from ...protocol.durable import replace_file
from ...protocol.errors import BadConfiguration, StorageFailed
from ...protocol.home import Home
from ...protocol.text import decode_text


class Credential(Frozen):
    provider: str
    base_url: str | None = None
    """The only server that may see it. None: the provider's own."""
    key: str | None = Field(default=None, repr=False)
    userinfo: str | None = Field(default=None, repr=False)
    """`user:password`, where the server's address came with them."""


class _File(Frozen):
    version: Literal[1]
    credentials: tuple[Credential, ...]


class Credentials:
    def __init__(self, home: Home) -> None:
        self.path = home.path / "credentials.json"

    def read(self) -> tuple[Credential, ...]:
        try:
            return _File.model_validate_json(decode_text(self.path.read_bytes())).credentials
        except FileNotFoundError:
            return ()
        except OSError as error:
            raise BadConfiguration(f"Cannot read {self.path}: {error.strerror}.") from error
        except ValidationError as error:
            # Not chained: pydantic's error quotes the file, keys and all.
            if error.errors()[0]["type"] == "literal_error":
                raise BadConfiguration(f"{self.path} was written by a newer Axl. Update Axl.") from None
            raise BadConfiguration(f"{self.path} is damaged. Remove it and run `axl login` again.") from None

    def save(self, *new: Credential) -> None:
        merged = {(each.provider, each.base_url): each for each in (*self.read(), *new)}
        save_text(self.path, _File(version=1, credentials=tuple(merged.values())).model_dump_json(indent=2))


def save_text(path: Path, text: str) -> None:
    """Atomically, for the owner only, and through a symbolic link."""
    try:
        replace_file(path.resolve(), text.encode())
    except OSError as error:
        raise StorageFailed(f"Cannot write {path}: {error.strerror}.") from error

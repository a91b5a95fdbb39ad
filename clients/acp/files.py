"""The images and other binary files in an editor's prompt."""

import base64
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from acp import schema

from ...protocol.errors import InvalidRequest


class File(NamedTuple):
    name: str
    data: bytes


def file_of(block: object) -> File | None:
    match block:
        case schema.ImageContentBlock():
            return _file(block.uri, block.data, "image")
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
            return _file(resource.uri, resource.blob, "attachment")
        case _:
            return None


def _file(uri: str | None, encoded: str, unnamed: str) -> File:
    try:
        name = unquote(urlsplit(uri).path).rpartition("/")[2] if uri and uri.startswith("file:") else ""
        return File(name or unnamed, base64.b64decode("".join(encoded.split()), validate=True))
    except ValueError as error:
        raise InvalidRequest(f"The editor sent an {unnamed} that cannot be decoded. Remove it.") from error

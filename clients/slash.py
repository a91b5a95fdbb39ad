"""A prompt that names a custom command, seen from a client."""

from ..protocol.slash import called, full_name
from ..sdk import Client


async def check_command(client: Client, text: str, cwd: str | None) -> None:
    """Refuse a mistyped command before there is a session to leave behind."""
    if call := called(text):
        full_name(call[0], [each.name for each in (await client.library(cwd=cwd)).commands])

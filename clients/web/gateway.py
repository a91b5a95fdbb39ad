"""What every route of one gateway shares."""

from dataclasses import dataclass

from ...sdk import Caller, Home, Options, TransportFactory
from ..remote.tokens import Tokens


@dataclass(frozen=True)
class Gateway:
    home: Home
    tokens: Tokens
    transport: TransportFactory
    """To the daemon. It launches none: only the command does that."""
    caller: Caller
    """The command's folder and environment. Nothing that comes over the network replaces them."""
    options: Options
    """The command's flags, for the sessions and prompts that a page starts."""
    public: tuple[str, ...] = ()
    """The origins of TLS proxies in front of it."""

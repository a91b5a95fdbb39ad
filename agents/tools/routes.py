"""How a URL is reached: by the caller's proxy and certificates, not those of whoever started the daemon."""

import os
import ssl
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast
from urllib.parse import urlsplit

BAD_ROUTE = "HTTPS_PROXY names no HTTP proxy, or SSL_CERT_FILE no certificates"
"""Said in place of a library's own error, which may quote the proxy's password."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    def named(kind: str) -> str:
        return env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY", "")

    parts = urlsplit(url)
    direct = named("no").replace("*.", ".")
    bypassed = cast(Any, urllib.request).proxy_bypass_environment(parts.netloc, {"no": direct})
    proxy = named(parts.scheme) or named("all")
    if parts.hostname in _LOOPBACK or bypassed or not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@dataclass(frozen=True)
class Route:
    """All that a connection depends on, so that those with equal routes can share a pool."""

    proxy: str | None = field(default=None, repr=False)
    encrypted: bool = False
    file: str | None = None
    folder: str | None = None
    changed: int = 0
    """When `file` last changed, so that a certificate which is added to it counts at once."""

    def certificates(self) -> ssl.SSLContext:
        """Load the certificates to trust. It can read the disk: call it in a thread."""
        return (
            _context(self.file, self.folder, self.changed)
            if self.encrypted
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    def options(self, proxy_class: Callable[..., object]) -> dict[str, Any]:
        """Make `verify` and `proxy` for an HTTP library's client or transport. It can read the disk."""
        verify = self.certificates()
        if not self.proxy:
            return {"verify": verify, "proxy": None}
        # `verify` does not cover an https:// proxy, which would get the daemon's certificates.
        context = verify if self.proxy.lower().startswith("https://") else None
        return {"verify": verify, "proxy": proxy_class(self.proxy, ssl_context=context)}


def route_for(url: str, env: Mapping[str, str]) -> Route:
    proxy = proxy_for(url, env)
    if url.startswith("http://") and not proxy:
        return Route()
    file = env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE")
    changed = 0
    # Loading the file names what is wrong with it.
    with suppress(OSError):
        changed = os.stat(file).st_mtime_ns if file else 0
    return Route(proxy, True, file or None, env.get("SSL_CERT_DIR") or None, changed)


@lru_cache(maxsize=4)
def _context(file: str | None, folder: str | None, _changed: int) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context(cafile=file, capath=folder)
    if not (file or folder):
        context.load_verify_locations(certifi.where())
    return context

"""Downloads a page as text, with each redirect judged as the first address was."""

import sys
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread
import httpx2

from ....protocol.errors import InvalidRequest, LimitReached, NotAllowed
from ....protocol.hosts import Host
from ....protocol.media import is_text, media_type_of
from ..routes import BAD_ROUTE, route_for
from .permit import Permit, Unreachable

MOST_BYTES = 5 * 2**20
SECONDS = 30
_REDIRECTS = 10
_HEADERS = {
    "User-Agent": "axl",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
    "Accept-Encoding": "gzip",
}


@dataclass(frozen=True)
class Page:
    url: str
    """After the redirects."""
    status: int
    text: str
    cut: bool
    """It was longer than `MOST_BYTES`."""


@asynccontextmanager
async def client_for(url: str, env: Mapping[str, str]) -> AsyncGenerator[httpx2.AsyncClient]:
    """Open a client with the caller's proxy and certificates, whose errors are raised as `Unreachable`."""
    route = route_for(url, env)
    try:
        options = await anyio.to_thread.run_sync(route.options, httpx2.Proxy)
        client = httpx2.AsyncClient(**options, trust_env=False, timeout=SECONDS)
    except (OSError, ValueError, ImportError, httpx2.InvalidURL):
        raise Unreachable(f"{BAD_ROUTE}.") from None
    try:
        async with client:
            yield client
    except httpx2.HTTPError as error:
        why = str(error) or type(error).__name__
        raise Unreachable(f"The request to {httpx2.URL(url).host} failed: {why}") from error


async def fetch(address: str, permit: Permit) -> Page:
    """Raises `AxlError` for a page that may not, or cannot, be had."""
    url = _parsed(address if "://" in address else f"https://{address}")
    for _ in range(_REDIRECTS + 1):
        response, body = await _get(url, permit)
        if not response.has_redirect_location:
            text = await _text_of(url, response, body[:MOST_BYTES])
            return Page(str(url), response.status_code, text, len(body) > MOST_BYTES)
        before, url = permit.limit_on(str(url)), _parsed(response.headers["Location"], url)
        if (limit := permit.limit_on(str(url))) and limit != before:
            advice = "Fetch that address itself." if limit.effect == "ask" else "Do not work around it."
            raise NotAllowed(f"It redirects to {str(url)[:200]}. {limit.why} {advice}")
    raise LimitReached(f"{address[:200]} redirects more than {_REDIRECTS} times.")


def _parsed(address: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(address) if base else httpx2.URL(address)
        if url.scheme in ("http", "https") and "*" not in _host(url).name:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise InvalidRequest(f"{address[:200]!r} is not an http:// or https:// address.")


def _host(url: httpx2.URL) -> Host:
    return Host.parse(str(Host(url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))))


async def _get(url: httpx2.URL, permit: Permit) -> tuple[httpx2.Response, bytes]:
    """Make one request, to an address that was judged. The time that a person takes does not count."""
    host, variables = _host(url), permit.env.variables
    proxied = route_for(str(url), variables).proxy is not None
    addresses = await permit.addresses(host, proxied=proxied)
    *others, last = [url] if proxied else [url.copy_with(host=each) for each in addresses[:4]]
    with anyio.move_on_after(SECONDS):
        async with client_for(str(url), variables) as client:
            for target in others:
                try:
                    return await _read(client, url, target)
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    continue
            return await _read(client, url, last)
    raise Unreachable(f"{host} did not finish its answer within {SECONDS} s.")


async def _read(
    client: httpx2.AsyncClient, url: httpx2.URL, target: httpx2.URL
) -> tuple[httpx2.Response, bytes]:
    headers, body = _HEADERS | {"Host": url.netloc.decode()}, bytearray()
    name = {} if target is url else {"sni_hostname": url.raw_host.decode()}
    timeout = httpx2.Timeout(None, connect=SECONDS / 3)
    async with client.stream("GET", target, headers=headers, extensions=name, timeout=timeout) as response:
        if response.has_redirect_location:
            return response, b""
        kind = _media_type(response) or "application/octet-stream"
        async for chunk in response.aiter_bytes():
            body += chunk
            # Servers call source files and logs `application/` and any name, so there the bytes decide.
            plain = kind.startswith("application/") and is_text(media_type_of(bytes(body[:8192])))
            if not (plain or is_text(kind)):
                raise InvalidRequest(
                    f"It is {kind[:80]}, not text. Download it with a command, then read it."
                )
            if len(body) > MOST_BYTES:
                break
    return response, bytes(body)


def _media_type(response: httpx2.Response) -> str:
    return response.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def _text_of(url: httpx2.URL, response: httpx2.Response, body: bytes) -> str:
    try:
        b"text".decode(charset := response.charset_encoding or "", "replace")
    except (LookupError, ValueError):
        charset = ""
    if _media_type(response) not in ("text/html", "application/xhtml+xml"):
        return body.decode(charset or "utf-8-sig", "replace")
    program = [sys.executable, "-I", str(Path(__file__).with_name("main_text.py")), str(url), charset]
    with anyio.move_on_after(SECONDS):
        done = await anyio.run_process(program, input=body or b" ", env={}, check=False)
        if done.returncode == 0:
            return done.stdout.decode()
    raise LimitReached("The page's text could not be extracted. A command such as curl can get its HTML.")

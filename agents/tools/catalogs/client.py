"""The one HTTP client of catalogs, for a model's calls and a person's, and what a model sees of a reply."""

import json
import mimetypes
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePath

import anyio
import anyio.to_thread
import httpx
from pydantic import JsonValue

from ....policies.redaction import Redactor
from ....protocol.base import scrub
from ....protocol.errors import AxlError
from ..outside import CallInputs, OutsideReply, mapped
from ..routes import route_for
from .catalog import MULTIPART, ApiOperation, Catalog
from .request import ApiRequest, Credentials, credentials

REPLY_BYTES = 16 * 1024 * 1024
_PAUSES = (0.2, 0.4)
_PASSING = (429, 502, 503, 504)
_REDIRECTS = 5
_UNSURE = " It was not sent again, and it may have been done: check before you repeat it."
SHOWN_CHARACTERS = 16_000
# Items of a list, characters of a string, and depth. The first that fits is used.
_STEPS = ((100, 2000, 8), (50, 500, 6), (25, 300, 5), (10, 200, 4), (5, 120, 3), (2, 80, 2), (1, 40, 1))
_KEYS = 60
_NOTE = "[Reduced: each … marks a cut. Ask for one record, a filter or a page to see more.]"


@dataclass(frozen=True)
class _Reply:
    response: httpx.Response
    body: bytes | None
    """None: too large."""


async def send(
    catalog: Catalog, operation: ApiOperation, request: ApiRequest, env: Mapping[str, str], inputs: CallInputs
) -> OutsideReply:
    keys = credentials(catalog, env, operation)
    if request.parts:
        request = await anyio.to_thread.run_sync(_with_parts, request, inputs.files)
    repeatable = operation.risk == "read" and request.method in ("GET", "HEAD")
    unsure = "" if operation.risk == "read" else _UNSURE
    route = route_for(request.url, env)
    try:
        options = await anyio.to_thread.run_sync(route.options, httpx.Proxy)
        async with httpx.AsyncClient(**options, trust_env=False, timeout=None) as http:
            with anyio.fail_after(catalog.timeout):
                reply = await (_patiently if repeatable else _once)(http, request, keys, request.url)
    except TimeoutError:
        raise AxlError(f"{catalog.name} did not answer in {catalog.timeout:g} s.{unsure}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = _hidden(str(error) or type(error).__name__, keys).rstrip(".")
        if isinstance(error, httpx.ConnectError | httpx.InvalidURL):
            raise AxlError(f"Cannot reach {request.url}: {why}. Nothing was sent.") from None
        raise AxlError(f"The connection to {catalog.name} failed: {why}.{unsure}") from None
    return await anyio.to_thread.run_sync(_outcome, reply, operation, keys, Redactor(env), unsure)


def _with_parts(request: ApiRequest, files: Mapping[str, bytes]) -> ApiRequest:
    """Fill in the body of a multipart form, or of a file that is sent by itself."""
    if (media := request.headers["Content-Type"]) == MULTIPART:
        fields = [
            (part.name, (PurePath(part.text).name, files[part.text], part.media))
            if part.is_file
            else (part.name, (None, part.text.encode(), part.media))
            for part in request.parts
        ]
        form = httpx.Request(request.method, request.url, files=fields)
        media, body = form.headers["Content-Type"], form.read()
    else:
        body = files[path := request.parts[0].text]
        if "*" in media:
            media = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return replace(request, headers={**request.headers, "Content-Type": media}, body=body)


async def _patiently(http: httpx.AsyncClient, request: ApiRequest, keys: Credentials, url: str) -> _Reply:
    """Send a read, trying again after a brief fault, and following redirects within the API's host."""
    pauses, redirects, origin = list(_PAUSES), _REDIRECTS, httpx.URL(url)
    while True:
        try:
            reply = await _once(http, request, keys, url)
        except httpx.TransportError:
            if not pauses:
                raise
        else:
            response, onward = reply.response, reply.response.next_request
            same_host = onward and (onward.url.scheme, onward.url.netloc) == (origin.scheme, origin.netloc)
            if onward and same_host and redirects:
                url, redirects = str(onward.url), redirects - 1
                continue
            if response.status_code not in _PASSING or not pauses or "retry-after" in response.headers:
                return reply
        await anyio.sleep(pauses.pop(0))


async def _once(http: httpx.AsyncClient, request: ApiRequest, keys: Credentials, url: str) -> _Reply:
    headers = httpx.Headers({"Accept": "application/json, */*;q=0.5", "User-Agent": "axl"})
    headers.update(request.headers)
    headers.update(keys.headers)
    if "Cookie" in request.headers and "Cookie" in keys.headers:
        headers["Cookie"] = f"{request.headers['Cookie']}; {keys.headers['Cookie']}"
    target = httpx.URL(url).copy_merge_params(keys.query) if keys.query else url
    async with http.stream(request.method, target, headers=headers, content=request.body) as response:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > REPLY_BYTES:
                return _Reply(response, None)
        return _Reply(response, bytes(body))


def _outcome(
    reply: _Reply, operation: ApiOperation, keys: Credentials, redact: Redactor, unsure: str
) -> OutsideReply:
    response = reply.response
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if response.next_request:
        where = response.next_request.url.copy_with(query=None, fragment=None, userinfo=b"")
        status += f". The redirect to {where} was not followed."
    elif wait := response.headers.get("retry-after"):
        status += f". Retry-After: {wait[:40]}."
    elif response.is_server_error and unsure:
        status += f".{unsure}"
    if "next" in response.links:
        status += f"\nNext page: {response.links['next'].get('url', '')[:500]}"
    status, failed = _hidden(status, keys), not response.is_success
    if reply.body is None:
        return OutsideReply(f"{status}\nThe reply is over {REPLY_BYTES >> 20} MiB. Ask for less.", error=True)
    if not reply.body.strip():
        return OutsideReply(status, failed, {"status": response.status_code})
    if b"\0" in reply.body[:1024] and not response.charset_encoding:
        return OutsideReply(f"{status}\n[{len(reply.body):,} bytes of binary data]", failed)
    text = reply.body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    data: JsonValue = _hidden(text, keys)
    with suppress(ValueError, RecursionError):
        data = mapped(json.loads(text), lambda each: scrub(_hidden(each, keys)))
    return OutsideReply(
        f"{status}\n{reduced(data, () if failed else operation.fields, redact)}", failed, data
    )


def _hidden(text: str, keys: Credentials) -> str:
    for spelling in keys.spellings:
        text = text.replace(spelling, "[REDACTED:credential]")
    return text


def reduced(data: JsonValue, fields: Sequence[str], redact: Callable[[str], str]) -> str:
    """Shrink a reply for a model by fixed rules. It is redacted first, lest a cut leave half a secret."""
    if isinstance(data, str):
        if len(data) <= SHOWN_CHARACTERS:
            return data
        text, half = redact(data), SHOWN_CHARACTERS // 2
        return f"{text[:half]}\n[… {len(data) - 2 * half:,} characters left out]\n{text[-half:]}"
    data = _chosen(data, fields) if fields else data
    text = _compact(data)
    if len(text) <= SHOWN_CHARACTERS:
        return text
    for step in _STEPS:
        if len(text := _compact(_cut(data, *step, redact))) <= SHOWN_CHARACTERS:
            break
    return f"{redact(text)[:SHOWN_CHARACTERS]}\n{_NOTE}"


def _compact(data: JsonValue) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _chosen(data: JsonValue, fields: Sequence[str]) -> JsonValue:
    """Keep only `fields` of each object that has one. What lies around those, such as a total, stays."""
    if isinstance(data, list):
        return [_chosen(item, fields) for item in data]
    if not isinstance(data, dict):
        return data
    if any(name in data for name in fields) and not any(_are_records(each, fields) for each in data.values()):
        return {name: data[name] for name in fields if name in data}
    return {key: _chosen(item, fields) for key, item in data.items()}


def _are_records(value: JsonValue, fields: Sequence[str]) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and len(fields) > 1 and all(name in first for name in fields)


def _cut(data: JsonValue, items: int, characters: int, depth: int, redact: Callable[[str], str]) -> JsonValue:
    match data:
        case str() if len(data) > characters:
            return f"{redact(data[: characters + 8192])[:characters]}… {len(data) - characters:,} more"
        case list() | dict() if data and not depth:
            return f"… {len(data):,} {'items' if isinstance(data, list) else 'keys'}"
        case list():
            kept = [_cut(item, items, characters, depth - 1, redact) for item in data[:items]]
            return [*kept, f"… {len(data) - items:,} more of {len(data):,}"] if len(data) > items else kept
        case dict():
            first = islice(data.items(), _KEYS)
            shown = {key: _cut(item, items, characters, depth - 1, redact) for key, item in first}
            return shown | {"…": f"{len(data) - _KEYS:,} more keys"} if len(data) > _KEYS else shown
        case _:
            return data

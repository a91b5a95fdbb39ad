"""Sign in with ChatGPT, by OpenAI's flow for open-source clients: the login, and its rotating tokens.

The daemon refreshes them once for all its sessions. A refresh spends the old token, so it runs in a process
of its own (this module's `main`), which stores the new one even if the daemon is killed meanwhile.
"""

import fcntl
import re
import secrets
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import parse_qsl, urlsplit

import anyio
import anyio.to_thread
from pydantic import Field

from ...protocol.base import Frozen
from ...protocol.errors import BadConfiguration, InvalidRequest, StorageFailed
from ...protocol.formats import Extensible
from ...protocol.home import Home
from ..tools.routes import Route, route_for
from .accounts import Endpoint, read_stored, save_text
from .errors import RetryableError, one_line
from .port import ModelFailed, ModelMisconfigured
from .providers import CHATGPT
from .wires.http import connection_error, route_error

_ISSUER = "https://auth.openai.com"
_RESOURCE = "https://api.openai.com/v1"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPES = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
# It only asks for a registration. The callback names the client that was registered.
_NEW_CLIENT = "dynamic_agent_client"
_DEAD_TOKEN = (
    *("invalid_grant", "invalid_client", "invalid_refresh_token", "token_expired"),
    *("refresh_token_expired", "refresh_token_invalidated", "refresh_token_reused"),
)
_EARLY_SECONDS = 300
_RETRY_SECONDS = 20
_REFRESH_SECONDS = 120
_SIGN_IN = "Run `axl login chatgpt`."


class _PlanTokens(Frozen):
    access: str = Field(repr=False)
    refresh: str = Field(repr=False)
    refresh_at: float
    expires_at: float


class _Issuer(Frozen):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    revocation_endpoint: str | None = None


class _Registration(Extensible):
    version: Literal[1]
    host_id: str
    issuer: _Issuer
    api: str
    """The only server that may see the tokens."""
    client_id: str | None = None
    tokens: _PlanTokens | None = None


class _Grant(Frozen):
    access_token: str = Field(pattern=r"^[\x21-\x7e]+$")
    refresh_token: str
    expires_in: float = 3600
    id_token: str = ""
    scope: str = ""

    def tokens(self) -> _PlanTokens:
        end = time.time() + self.expires_in
        early = end - min(_EARLY_SECONDS, self.expires_in / 2)
        return _PlanTokens(
            access=self.access_token, refresh=self.refresh_token, refresh_at=early, expires_at=end
        )


class _RefreshOrder(Frozen):
    path: Path
    registration: _Registration
    refresh_token: str = Field(repr=False)
    route: Route


class _RefreshOutcome(Frozen):
    tokens: _PlanTokens | None = None
    fault: Literal["refused", "misconfigured", "unreachable", "server"] = "server"
    said: str = "The process that refreshes the sign-in to ChatGPT failed. Run `axl daemon restart`."


@dataclass(frozen=True)
class _SignIn:
    """One that a browser has yet to come back from."""

    registration: _Registration
    redirect_uri: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(64), repr=False)


class _IssuerRefused(ModelFailed):
    def __init__(self, code: str) -> None:
        super().__init__(f"OpenAI's sign-in service answered: {one_line(code)}")
        self.code = code


class ChatGptLogin:
    def __init__(self, home: Home) -> None:
        self._home, self._path = home, home.path / "chatgpt.json"
        self._lock = anyio.Lock()
        self._pending: _SignIn | None = None
        self._unsaved: _Registration | None = None
        self._failed_at = 0.0

    @property
    def api(self) -> str | None:
        stored = self._read()
        return stored.api if stored and stored.tokens else None

    def secrets(self) -> tuple[str, ...]:
        with suppress(BadConfiguration):
            if (stored := self._read()) and stored.tokens:
                return stored.tokens.access, stored.tokens.refresh
        return ()

    async def begin(self, redirect_uri: str, env: Mapping[str, str]) -> str:
        """Start a sign-in, in the place of any other. Returns the address for the browser."""
        parts = urlsplit(redirect_uri)
        if (parts.scheme, parts.hostname, parts.path) != ("http", "127.0.0.1", "/auth/callback"):
            raise InvalidRequest("The callback's address must be http://127.0.0.1:PORT/auth/callback.")
        async with self._lock:
            return await anyio.to_thread.run_sync(self._begin, redirect_uri, env)

    async def finish(self, callback: str, env: Mapping[str, str]) -> list[str]:
        """Exchange the browser's callback for tokens, and store them. Returns the plan's models."""
        given, pending = dict(parse_qsl(callback.strip().partition("?")[2])), self._pending
        if not (pending and secrets.compare_digest(given.get("state", "").encode(), pending.state.encode())):
            raise InvalidRequest(f"That is not the whole address of this sign-in's callback. {_SIGN_IN}")
        self._pending = None
        if error := given.get("error"):
            raise BadConfiguration(f"The sign-in was refused: {one_line(error)} Nothing was saved.")
        async with self._lock:
            return await anyio.to_thread.run_sync(self._finish, pending, given, env)

    async def token(self, env: Mapping[str, str], refused: str | None = None) -> str:
        # A refresh that has begun is not cancelled: its old token is spent, so its new one must be stored.
        async with self._lock:
            return await anyio.to_thread.run_sync(self._token, env, refused)

    async def log_out(self, env: Mapping[str, str]) -> bool | None:
        """Revoke and forget the tokens. Returns whether OpenAI confirmed it, or None if there were none."""
        async with self._lock:
            return await anyio.to_thread.run_sync(self._log_out, env)

    def _begin(self, redirect_uri: str, env: Mapping[str, str]) -> str:
        name = env.get("AXL_CHATGPT_ISSUER", _ISSUER).rstrip("/")
        with _client(name, env) as client:
            found = client.request("GET", f"{name}/.well-known/openid-configuration", withhold_token=True)
            issuer = _Issuer.model_validate_json(found.raise_for_status().content)
        if issuer.issuer.rstrip("/") != name:
            raise BadConfiguration(f"{name} describes another issuer than itself. Nothing was sent to it.")
        stored = self._read()
        fresh = _Registration(
            version=1,
            host_id=stored.host_id if stored else uuid.uuid4().urn,
            issuer=issuer,
            api=env.get("AXL_CHATGPT_API", _RESOURCE).rstrip("/"),
            client_id=stored.client_id if stored and stored.issuer.issuer == issuer.issuer else None,
        )
        if stored is None:
            self._save(fresh)
        pending = self._pending
        # The web page asks again for each of the person's answers, and must get the same address.
        if not (pending and (pending.registration, pending.redirect_uri) == (fresh, redirect_uri)):
            self._pending = pending = _SignIn(fresh, redirect_uri)
        with _client(name, env, fresh.client_id or _NEW_CLIENT) as client:
            return client.create_authorization_url(
                issuer.authorization_endpoint,
                state=pending.state,
                code_verifier=pending.verifier,
                redirect_uri=redirect_uri,
                scope=_SCOPES,
                resource=_RESOURCE,
                nonce=pending.nonce,
                ext_agent_host_id=fresh.host_id,
                agent_name_hint=None if fresh.client_id else "Axl",
            )[0]

    def _finish(self, pending: _SignIn, given: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
        own, issuer = pending.registration.client_id, pending.registration.issuer
        client_id = given.get("client_id") or own
        if not (client_id and given.get("code")) or client_id == _NEW_CLIENT or own not in (None, client_id):
            raise BadConfiguration(f"The callback lacks its code, or names the wrong client. {_SIGN_IN}")
        registered = pending.registration.model_copy(update={"client_id": client_id})
        if not self.secrets():
            # The registration holds even if the rest fails, and the next sign-in must not make another.
            self._save(registered)
        with _client(issuer.token_endpoint, env, client_id) as client:
            answer = client.fetch_token(
                issuer.token_endpoint,
                grant_type="authorization_code",
                code=given["code"],
                code_verifier=pending.verifier,
                redirect_uri=pending.redirect_uri,
                resource=_RESOURCE,
            )
            grant = _Grant.model_validate(dict(answer))
            keys = client.request("GET", issuer.jwks_uri, withhold_token=True).raise_for_status().json()
        _check_identity(grant.id_token, keys, iss=issuer.issuer, aud=client_id, nonce=pending.nonce)
        if _PLAN_SCOPE not in grant.scope.split():
            raise BadConfiguration(f"The sign-in did not allow the use of your plan. {_SIGN_IN}")
        self._save(registered.model_copy(update={"tokens": grant.tokens()}))
        with suppress(ModelFailed), _client(registered.api, env) as client:
            bearer = {"Authorization": f"Bearer {grant.access_token}"}
            found = client.request("GET", f"{registered.api}/models", withhold_token=True, headers=bearer)
            listed = _PlanModels.model_validate_json(found.raise_for_status().content).models
            return [model.slug for model in listed if model.visibility == "list"]
        return []

    def _token(self, env: Mapping[str, str], refused: str | None) -> str:
        if self._unsaved:
            self._keep(self._unsaved)
        with self._file_lock() as held:
            return self._fresh_token(env, refused, held)

    def _fresh_token(self, env: Mapping[str, str], refused: str | None, held: list[int]) -> str:
        stored = self._read()
        if not (stored and (tokens := stored.tokens)):
            raise ModelMisconfigured(f"You are not signed in to ChatGPT. {_SIGN_IN}")
        now = time.time()
        usable = tokens.access != refused and now < tokens.expires_at
        if usable and now < max(tokens.refresh_at, self._failed_at + _RETRY_SECONDS):
            return tokens.access
        route = route_for(stored.issuer.token_endpoint, env)
        order = _RefreshOrder(path=self._path, registration=stored, refresh_token=tokens.refresh, route=route)
        try:
            tokens = _refresh_apart(order, held)
        except ModelFailed as error:
            self._failed_at = time.time()
            if usable:
                return tokens.access
            if isinstance(error, _IssuerRefused) and error.code in _DEAD_TOKEN:
                self._keep(stored.model_copy(update={"tokens": None}))
                raise ModelMisconfigured(
                    f"The sign-in to ChatGPT has ended ({error.code}). {_SIGN_IN}"
                ) from None
            raise
        self._keep(stored.model_copy(update={"tokens": tokens}))
        return tokens.access

    def _log_out(self, env: Mapping[str, str]) -> bool | None:
        with self._file_lock():
            stored, revoked = self._read(), False
        if not (stored and stored.tokens):
            return None
        if url := stored.issuer.revocation_endpoint:
            with suppress(ModelFailed), _client(url, env, stored.client_id) as client:
                revoked = client.revoke_token(url, stored.tokens.refresh, "refresh_token").is_success
        self._save(stored.model_copy(update={"tokens": None}))
        return revoked

    @contextmanager
    def _file_lock(self) -> Generator[list[int]]:
        """Wait for a refresh that an earlier daemon began. Yields the descriptor that holds the lock."""
        with ExitStack() as stack:
            held: list[int] = []
            # Reading the file names what is wrong with it.
            with suppress(OSError):
                file = stack.enter_context(self._path.open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX)
                held.append(file.fileno())
            yield held

    def _read(self) -> _Registration | None:
        return self._unsaved or read_stored(self._path, _Registration)

    def _save(self, registration: _Registration) -> None:
        self._home.prepare()
        save_text(self._path, registration.model_dump_json(indent=2))
        self._unsaved = None

    def _keep(self, registration: _Registration) -> None:
        """Save, or on a full disk hold it in memory and save it before a later request."""
        self._unsaved = registration
        with suppress(StorageFailed):
            self._save(registration)


class _PlanModel(Frozen):
    slug: str
    visibility: str = ""


class _PlanModels(Frozen):
    models: tuple[_PlanModel, ...]


def _refresh_apart(order: _RefreshOrder, held: list[int]) -> _PlanTokens:
    """Refresh in a process that outlives this one, and shares its lock. Raises `ModelFailed`."""
    outcome = _RefreshOutcome()
    with suppress(OSError, ValueError):
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=order.model_dump_json().encode(),
            capture_output=True,
            pass_fds=held,
            start_new_session=True,
        )
        outcome = _RefreshOutcome.model_validate_json(done.stdout)
    if outcome.tokens:
        return outcome.tokens
    match outcome.fault:
        case "refused":
            raise _IssuerRefused(outcome.said)
        case "misconfigured":
            raise ModelMisconfigured(outcome.said)
        case kind:
            raise RetryableError(kind, outcome.said)


def _refresh(order: _RefreshOrder) -> _RefreshOutcome:
    stored, url = order.registration, order.registration.issuer.token_endpoint
    try:
        with _client(url, order.route, stored.client_id) as client:
            answer = client.refresh_token(url, refresh_token=order.refresh_token, resource=_RESOURCE)
            tokens = _Grant.model_validate(dict(answer)).tokens()
    except _IssuerRefused as error:
        return _RefreshOutcome(fault="refused", said=error.code)
    except RetryableError as error:
        return _RefreshOutcome(
            fault="unreachable" if error.kind == "unreachable" else "server", said=str(error)
        )
    except ModelFailed as error:
        return _RefreshOutcome(fault="misconfigured", said=str(error))
    # On a full disk, the daemon holds them until there is room.
    with suppress(StorageFailed):
        save_text(order.path, stored.model_copy(update={"tokens": tokens}).model_dump_json(indent=2))
    return _RefreshOutcome(tokens=tokens)


@contextmanager
def _client(url: str, env: Mapping[str, str] | Route, client_id: str | None = None) -> Generator[Any]:
    """An OAuth client on the caller's route, whose errors are raised as `ModelFailed`. It blocks."""
    import httpx2

    authlib: Any = import_module("authlib.integrations.httpx_client")
    route = env if isinstance(env, Route) else route_for(url, env)
    try:
        way = route.options(httpx2.Proxy) | {"trust_env": False, "timeout": 30}
        client = authlib.OAuth2Client(client_id, code_challenge_method="S256", **way)
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise route_error(error) from None
    server = "://".join(urlsplit(url)[:2])
    # None of these is chained: the cause may quote a token.
    try:
        with client:
            yield client
    except authlib.OAuthError as error:
        raise _IssuerRefused(_error_code(error.error)) from None
    except httpx2.HTTPStatusError as error:
        raise RetryableError(
            "server", f"{server} answered with status {error.response.status_code}."
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise connection_error(error, Endpoint(server, CHATGPT, server), route) from None
    except (ValueError, TypeError):
        raise RetryableError("server", f"{server} gave an answer that Axl cannot read.") from None


def _error_code(error: object) -> str:
    """The code in an issuer's error, of whatever shape. Its other words may quote a token."""
    code = cast("dict[str, object]", error).get("code") if isinstance(error, dict) else error
    return code if isinstance(code, str) and re.fullmatch(r"[a-z_]{1,60}", code) else "an unknown error"


def _check_identity(id_token: str, keys: Any, **expected: str) -> None:
    from joserfc import jwk, jwt
    from joserfc.errors import JoseError

    try:
        claims = jwt.decode(id_token, jwk.KeySet.import_key_set(keys), algorithms=["RS256"]).claims
        due: dict[str, Any] = {name: {"essential": True, "value": value} for name, value in expected.items()}
        jwt.JWTClaimsRegistry(leeway=60, exp={"essential": True}, **due).validate(claims)
    except (JoseError, ValueError, KeyError, TypeError) as error:
        raise BadConfiguration(
            f"The sign-in's ID token is not valid: {one_line(str(error))} Check this machine's clock."
        ) from None


def main() -> None:
    # The next daemon waits for this process, so it must end whatever the issuer does.
    signal.alarm(_REFRESH_SECONDS)
    outcome = _refresh(_RefreshOrder.model_validate_json(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(outcome.model_dump_json().encode())


if __name__ == "__main__":
    main()

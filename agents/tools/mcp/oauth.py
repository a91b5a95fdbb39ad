"""Signs in to an MCP server. The SDK finds the issuer, registers, and gets and refreshes tokens."""

import hashlib
import logging
import secrets
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import urlsplit

import anyio.to_thread
import httpx2
import jwt
from mcp.client import oauth

from ....protocol.errors import AxlError, BadConfiguration
from ..catalogs.schemas import table
from ..routes import BAD_ROUTE, route_for
from .entries import OAuthOptions, ServerEntry
from .tokens import SignInNeeded, TokenFile

# One home has one person, and the sign-in's `state` ties its end to its beginning.
_PERSON = "axl"
_ASSERTION_SECONDS = 300


@dataclass(frozen=True)
class _Store:
    """The token file, as the SDK's `OAuthStore`."""

    file: TokenFile

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await anyio.to_thread.run_sync(self.file.get, str(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await anyio.to_thread.run_sync(self.file.swap, str(key), expected, value, ttl)


class _Routes(httpx2.AsyncBaseTransport):
    """Routes each request by its own URL: the issuer can need a proxy or TLS where the server does not."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._opened: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        route = route_for(str(request.url), self._env)
        try:
            options = await anyio.to_thread.run_sync(route.options, httpx2.Proxy)
            transport = httpx2.AsyncHTTPTransport(**options)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL):
            raise oauth.OAuthUnavailableError(BAD_ROUTE) from None
        self._opened.append(transport)
        return await transport.handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._opened:
            await transport.aclose()


class _Steps(oauth.OAuthSteps):
    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        """Find the issuer, even of a server that is its own and misnames itself, as older ones do.

        The SDK refuses metadata that names another issuer than its address, lest one issuer pass for another.
        That cannot happen where the metadata and every endpoint in it are at the server's own origin.
        """
        try:
            return await super().discover(ctx)
        except oauth.OAuthError as refusal:
            if isinstance(refusal, oauth.OAuthUnavailableError):
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            issuer = found.authorization_server
            urls = (
                issuer.issuer,
                issuer.authorization_endpoint,
                issuer.token_endpoint,
                issuer.registration_endpoint,
                issuer.revocation_endpoint,
            )
            if any(urlsplit(url)[:2] != urlsplit(ctx.server_url)[:2] for url in urls if url):
                raise
            return found


class SignIn:
    """The sign-in to one server. Its tokens are kept by the server's URL, and are sent to no other."""

    def __init__(self, entry: ServerEntry, env: Mapping[str, str], file: TokenFile) -> None:
        assert entry.oauth
        self._entry, self._options, self._env, self._file = entry, entry.oauth, env, file
        self._challenge_key = f"challenge/{hashlib.sha256(entry.target.encode()).hexdigest()}"
        # The SDK logs what servers say, which can hold their secrets.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)

    async def auth(self) -> oauth.UserAuth:
        """Return what adds the stored token to a request, and refreshes it. It never opens a browser."""
        options = self._options
        # A fixed address cannot tell one issuer's answer from another's, so it is used only where the entry
        # names a client that has to be registered with one.
        fixed = bool(options.client_id or options.client_metadata_url)
        settings = oauth.ServerSettings(
            issuer=options.issuer, scopes=options.scopes, allow_fixed_redirect_uri=fixed
        )
        if options.client_id:
            client = oauth.RegisteredClient(
                issuer=options.issuer or await self._listed_issuer(),
                client_id=options.client_id,
                client_secret=options.client_secret,
                assertion_provider=partial(_assertion, options) if options.private_key else None,
            )
            settings = replace(settings, client=client)
        if not options.needs_person:
            exchanging = options.grant == "token_exchange"
            grant = oauth.jwt_bearer(self._exchanged) if exchanging else oauth.client_credentials
            settings = replace(settings, grant=grant, scopes=options.scopes or ())
        return await self._auth(settings)

    async def begin(self, port: int) -> str:
        """Return the page at which the person signs in. The browser comes back to `port` on its loopback."""
        options = self._options
        if not options.needs_person:
            raise BadConfiguration(
                f"{self._entry.name} signs in by itself, with the client that its entry names."
            )
        port = options.callback_port or port
        back = (
            f"http://localhost:{port}/callback"
            if options.client_id
            else f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
        )
        asked = await anyio.to_thread.run_sync(self._file.get, self._challenge_key)
        challenge = oauth.Challenge.model_validate_json(asked) if asked else None
        with self._explained():
            auth = await self.auth()
            return (await auth.start_authorization(challenge, session_id=_PERSON, redirect_uri=back)).url

    async def finish(self, callback: str) -> None:
        with self._explained():
            await (await self.auth()).finish_authorization(callback.strip(), session_id=_PERSON)
        await anyio.to_thread.run_sync(self._file.put, self._challenge_key, None)

    async def forget(self) -> None:
        """Delete the tokens, and ask their issuer to revoke them."""
        with self._explained():
            try:
                auth = await self.auth()
            except (oauth.OAuthError, BadConfiguration):
                # An issuer that cannot be found must not keep its tokens here.
                auth = await self._auth(oauth.ServerSettings())
            await auth.delete_tokens()
        await anyio.to_thread.run_sync(self._file.put, self._challenge_key, None)

    async def refusal(self, error: oauth.OAuthError) -> AxlError:
        """Word why a request could not be authorized, and keep what the server asked for the next sign-in."""
        if not isinstance(error, oauth.AuthorizationRequiredError) or not self._options.needs_person:
            return AxlError(f"its sign-in failed: {_why(error)}")
        if error.challenge:
            await anyio.to_thread.run_sync(
                self._file.put, self._challenge_key, error.challenge.model_dump_json()
            )
        login = f"`axl mcp login {self._entry.name}`"
        if error.reason == "insufficient_scope":
            return SignInNeeded(f"it needs more access than was granted. Run {login}")
        return SignInNeeded(f"it needs a sign-in. Run {login}, or put a token in its `headers`")

    async def _listed_issuer(self) -> str:
        issuer = (await (await self._auth(oauth.ServerSettings())).discover()).authorization_server.issuer
        if self._options.client_secret or self._options.private_key:
            # Otherwise the server would choose who is given the secret.
            raise BadConfiguration(
                f"its client's secret goes only to an issuer that its entry names. If {issuer} is right, "
                "give that as `oauth.issuer`"
            )
        return issuer

    async def _auth(self, settings: oauth.ServerSettings) -> oauth.UserAuth:
        # It raises a plain message for a damaged file, which the SDK would hide.
        await anyio.to_thread.run_sync(self._file.get, self._challenge_key)
        app = oauth.OAuthApp(
            "Axl",
            store=_Store(self._file),
            client_metadata_url=self._options.client_metadata_url,
            server_settings={self._entry.target: settings},
            steps=_Steps(),
            http_client_factory=self._http,
        )
        return app.auth(self._entry.target, user_id=_PERSON)

    def _http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=_Routes(self._env), trust_env=False)

    async def _exchanged(self, wanted: oauth.GrantContext) -> str:
        """Exchange a single sign-on token for a grant that the server's issuer accepts (RFC 8693)."""
        options = self._options
        assert options.idp_token_url
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": options.idp_id_token,
            "audience": wanted.issuer,
            "resource": wanted.resource,
            "scope": " ".join(wanted.scopes),
            "client_id": options.idp_client_id,
            "client_secret": options.idp_client_secret,
        }
        try:
            async with self._http() as http:
                sent = {key: value for key, value in form.items() if value}
                reply = table((await http.post(options.idp_token_url, data=sent, timeout=30)).json())
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise oauth.OAuthError(f"`idp_token_url` gave no token: {error}") from error
        if not isinstance(grant := reply.get("access_token"), str):
            why = reply.get("error_description") or reply.get("error")
            raise oauth.OAuthError(f"the identity provider refused `idp_id_token`: {why}")
        return grant

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except (oauth.OAuthError, BadConfiguration, ValueError) as error:
            host = urlsplit(self._entry.target).hostname
            raise AxlError(f"The sign-in to {self._entry.name} at {host} failed: {_why(error)}.") from None


def _why(error: Exception) -> str:
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let a client register itself. Register one there, with the address "
            "http://localhost:PORT/callback, and set `oauth.client_id` and `oauth.callback_port`"
        )
    return str(error)[:400].rstrip(".")


async def _assertion(options: OAuthOptions, audience: str) -> str:
    """Sign the short-lived token by which a client with a private key proves who it is."""
    now, client = int(time.time()), options.client_id
    claims = {"iss": client, "sub": client, "aud": audience, "iat": now, "exp": now + _ASSERTION_SECONDS}
    try:
        return jwt.encode(
            claims | {"jti": secrets.token_hex(16)}, options.private_key or "", options.algorithm
        )
    except (jwt.PyJWTError, NotImplementedError, TypeError, ValueError):
        raise oauth.OAuthError(
            f"`private_key` must hold the PEM text of a key for {options.algorithm}"
        ) from None

"""The daemon's one source of models, and what they share: connections, limiters and stored keys."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import anyio
import anyio.to_thread

from ...protocol import reports, requests
from ...protocol.content import Usage
from ...protocol.errors import BadConfiguration, InvalidRequest, NotFound
from ...protocol.home import Home
from ...protocol.settings import Settings
from ...protocol.spec import REPLAY, SCRIPT, ModelChoice
from .accounts import CredentialStore, Endpoint, Keyring, usual_wire
from .chatgpt import ChatGptLogin
from .decision import JsonDecisionModel
from .login import endpoint_for, store
from .offers import list_offers, model_check
from .port import (
    Listener,
    Model,
    ModelFacts,
    ModelFailed,
    ModelMisconfigured,
    ModelReply,
    ModelRequest,
    QuotaSpent,
    SilentListener,
    UserTurn,
)
from .providers import CHATGPT, OPENAI, provider_of
from .remote import Carriers, RemoteModel
from .retry import FallbackModel, Limiter, RetryingModel
from .script import ScriptedModel, load_script


class ReplayModel:
    """Refuses every request. A replayed session has its replies from a recording."""

    async def facts(self) -> ModelFacts:
        return ModelFacts(context_tokens=None, priced=True)

    async def reply(self, request: ModelRequest, listener: Listener) -> ModelReply:
        raise ModelMisconfigured("This session is a replay, and never asks a model. Start a new session.")


class ModelSource:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._credentials = CredentialStore(home)
        self._plan = ChatGptLogin(home)
        self._carriers = Carriers()
        self._limiters = defaultdict[object, Limiter](Limiter)
        self._storing = anyio.Lock()

    def choose(self, name: str | None, settings: Settings, env: Mapping[str, str], cwd: str) -> ModelChoice:
        name = name or settings.model or self._keyring(settings, env).default_model()
        base_url = None
        if name.startswith(REPLAY):
            raise BadConfiguration(f"{name} is the label of a replay, not a model. Use `--replay DIR`.")
        if name.startswith(SCRIPT):
            file = name.removeprefix(SCRIPT)
            if file.startswith("~/") and "HOME" in env:
                file = env["HOME"] + file[1:]
            path = Path(os.path.normpath(os.path.join(cwd, file)))
            load_script(path)
            name = f"{SCRIPT}{path}"
        else:
            keyring = self._keyring(settings, env)
            name = keyring.full_name(name)
            base_url = keyring.endpoint(name).base_url
        return ModelChoice(
            name=name,
            base_url=base_url,
            reasoning_effort=settings.reasoning_effort,
            max_output_tokens=settings.max_output_tokens,
            context_tokens=settings.context_tokens,
        )

    def open(self, choice: ModelChoice, settings: Settings, env: Mapping[str, str]) -> Model:
        if choice.name.startswith(REPLAY):
            return ReplayModel()
        if choice.imported:
            raise BadConfiguration("This session's model was another home's. Choose one with `axl model`.")
        if choice.name.startswith(SCRIPT):
            path = Path(choice.name.removeprefix(SCRIPT))
            return ScriptedModel(path, load_script(path), choice.context_tokens)
        keyring = self._keyring(settings, env)
        first = self._remote(keyring.endpoint(choice.name, choice.base_url), choice, settings)
        others: list[tuple[str, Model]] = []
        for name in map(keyring.full_name, settings.fallback_models):
            # One with no key is left out, and `checks` says so: it must not stop the model that works.
            with suppress(BadConfiguration):
                if name != choice.name:
                    endpoint = keyring.endpoint(name, primary=choice.name)
                    others.append(
                        (name, self._remote(endpoint, choice.model_copy(update={"name": name}), settings))
                    )
        return FallbackModel(first, others) if others else first

    async def search(
        self, choice: ModelChoice, settings: Settings, env: Mapping[str, str], query: str
    ) -> tuple[str, Usage]:
        from .search import search

        keyring = await anyio.to_thread.run_sync(self._keyring, settings, env)
        entry = (await self._carriers.entry(choice.name)).overridden(settings.prices, choice.name)
        return await search(
            self._carriers.http, keyring.endpoint(choice.name, choice.base_url), entry.tiers, query
        )

    async def warm(self, choice: ModelChoice, env: Mapping[str, str]) -> None:
        """Load what a first request to this model is likely to need, while the person still types."""
        provider = provider_of(choice.name)
        # The request itself will say what is wrong.
        with suppress(ModelFailed, BadConfiguration):
            if usual_wire(choice.name, choice.base_url, env) == "litellm":
                await self._carriers.litellm()
            else:
                await self._carriers.http.client(choice.base_url or provider.url or "", env)
            await self._carriers.entry(choice.name)

    async def aclose(self) -> None:
        await self._carriers.aclose()

    def secrets(self) -> tuple[str, ...]:
        try:
            stored = self._credentials.read()
        except BadConfiguration:
            stored = ()
        passwords = (unquote(each.userinfo or "").partition(":")[2] for each in stored)
        return tuple(filter(None, (*(each.key for each in stored), *passwords, *self._plan.secrets())))

    async def offers(
        self, settings: Settings, env: Mapping[str, str], chosen: str | None = None
    ) -> reports.Offers:
        keyring, current = await anyio.to_thread.run_sync(self._keyring, settings, env), None
        with suppress(BadConfiguration):
            name = chosen or keyring.default_model()
            current = name if name.startswith(SCRIPT) else keyring.endpoint(keyring.full_name(name)).model
        return await list_offers(keyring, current)

    async def login(
        self, request: requests.Login, settings: Settings, env: Mapping[str, str]
    ) -> reports.LoggedIn:
        endpoint = await endpoint_for(request, await anyio.to_thread.run_sync(self._keyring, settings, env))
        if request.verify:
            await self._verify(endpoint, "Nothing was saved.")
        await self._make_default(endpoint)
        return reports.LoggedIn(provider=request.provider.strip().lower(), model=endpoint.model)

    async def begin_login(self, request: requests.BeginLogin, env: Mapping[str, str]) -> reports.LoginPage:
        if request.provider.strip().lower() != CHATGPT.name:
            raise InvalidRequest(f"Only {CHATGPT.name} has a sign-in in a browser. The others take a key.")
        try:
            return reports.LoginPage(url=await self._plan.begin(request.redirect_uri, env))
        except ModelFailed as error:
            raise BadConfiguration(str(error)) from None

    async def finish_login(self, request: requests.FinishLogin, env: Mapping[str, str]) -> reports.LoggedIn:
        try:
            offered = [f"{CHATGPT.name}/{name}" for name in await self._plan.finish(request.callback, env)]
        except ModelFailed as error:
            raise BadConfiguration(f"{error} Check that your plan is eligible, and sign in again.") from None
        usual = CHATGPT.default_model or ""
        name = request.model or (usual if usual in offered or not offered else offered[0])
        name = f"{CHATGPT.name}/{name.removeprefix(f'{CHATGPT.name}/')}"
        endpoint = (await anyio.to_thread.run_sync(self._keyring, Settings(), env)).endpoint(name)
        if request.verify:
            await self._verify(endpoint, "You are signed in, but the default model is as it was.")
        await self._make_default(endpoint)
        return reports.LoggedIn(provider=CHATGPT.name, model=name)

    async def logout(self, provider: str, env: Mapping[str, str]) -> reports.LoggedOut:
        name, warning = provider.strip().lower(), None
        if name == CHATGPT.name:
            found = (revoked := await self._plan.log_out(env)) is not None
            if not revoked:
                warning = "OpenAI did not confirm it. Disconnect Axl in ChatGPT's settings too."
        else:
            own = name == reports.OWN_SERVER
            forget = partial(self._credentials.forget, OPENAI.name if own else name, own_servers=own)
            async with self._storing:
                found = await anyio.to_thread.run_sync(forget)
        if not found:
            raise NotFound(f"No login to {name[:60]!r} is stored. A key in the environment is not a login.")
        return reports.LoggedOut(provider=name, warning=warning)

    async def try_model(
        self, trial: reports.Trial, settings: Settings, env: Mapping[str, str], cwd: str
    ) -> reports.Tried:
        """Spend a few cents on the default model itself: with no fallback, and with its own tool calls."""
        from .live import is_own_server, try_model

        choice = await anyio.to_thread.run_sync(self.choose, None, settings, env, cwd)
        if choice.name.startswith(SCRIPT):
            raise BadConfiguration(
                "A scripted model has no provider to try. Set `model`, or run `axl login`."
            )
        endpoint = (await anyio.to_thread.run_sync(self._keyring, settings, env)).endpoint(choice.name)
        own = is_own_server(endpoint, await self._remote(endpoint, choice, settings).facts())
        # A small model can repeat itself until it is stopped, at a few tokens a second.
        most = 1024 if own else 4096
        choice = choice.model_copy(update={"max_output_tokens": min(choice.max_output_tokens or most, most)})
        plain = settings.model_copy(update={"tool_calling": "native", "max_retries": 1})
        return await try_model(self._remote(endpoint, choice, plain), trial, padded=not own)

    def checks(self, settings: Settings, env: Mapping[str, str]) -> list[reports.Check]:
        try:
            keyring = self._keyring(settings, env)
            name = keyring.default_model()
            if name.startswith(SCRIPT):
                return [reports.Check(name="model", status="ok", detail=f"{name}, a scripted model")]
            name = keyring.full_name(name)
            checks = [model_check(keyring.endpoint(name))]
        except BadConfiguration as error:
            return [reports.Check(name="model", status="failed", detail=str(error))]
        for fallback in settings.fallback_models:
            try:
                keyring.endpoint(keyring.full_name(fallback), primary=name)
            except BadConfiguration as error:
                checks.append(reports.Check(name="fallback model", status="warning", detail=str(error)))
        if keyring.stored and self._credentials.path.stat().st_mode & 0o077:
            detail = f"Others may read {self._credentials.path}. Run `chmod 600` on it."
            checks.append(reports.Check(name="credentials", status="warning", detail=detail))
        return checks

    def _keyring(self, settings: Settings, env: Mapping[str, str]) -> Keyring:
        return Keyring(settings, env, self._credentials.read(), self._plan)

    def _remote(self, endpoint: Endpoint, choice: ModelChoice, settings: Settings) -> Model:
        auto = settings.tool_calling == "auto"
        remote = RemoteModel(self._carriers, endpoint, choice, settings)
        model = RetryingModel(remote, self._limiters[endpoint.account], settings.max_retries)
        return model if settings.tool_calling == "native" else JsonDecisionModel(model, native_first=auto)

    async def _make_default(self, endpoint: Endpoint) -> None:
        async with self._storing:
            await anyio.to_thread.run_sync(store, endpoint, self._home, self._credentials)

    async def _verify(self, endpoint: Endpoint, otherwise: str) -> None:
        choice = ModelChoice(name=endpoint.model, max_output_tokens=256)
        model = self._remote(endpoint, choice, Settings(max_retries=1, stall_seconds=120))
        try:
            await model.reply(ModelRequest(("login",), 0, "", (UserTurn("Say OK."),)), SilentListener())
        except QuotaSpent:
            # The provider knew the key, and the first run will say what is missing.
            return
        except ModelFailed as error:
            cause = str(error).removesuffix(" Set a valid one, or run `axl login`.")
            raise BadConfiguration(f"{cause} {otherwise}") from None

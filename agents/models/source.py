"""The daemon's one source of models, and what they share: LiteLLM, limiters and stored keys."""

import os
from collections.abc import Mapping
from pathlib import Path

from ...protocol import reports, requests
from ...protocol.errors import BadConfiguration
from ...protocol.home import Home
from ...protocol.settings import Settings
from ...protocol.spec import ModelChoice
from .credentials import Credentials
from .endpoint import Keyring
from .port import Model
from .script import PREFIX as SCRIPT
from .script import ScriptedModel, load_script


class ModelSource:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._credentials = Credentials(home)

    def choose(self, name: str | None, settings: Settings, env: Mapping[str, str], cwd: str) -> ModelChoice:
        name = name or settings.model or self._keyring(settings, env).default_model()
        base_url = None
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
        if choice.name.startswith(SCRIPT):
            path = Path(choice.name.removeprefix(SCRIPT))
            return ScriptedModel(path, load_script(path), choice.context_tokens)
        raise BadConfiguration("Only script:FILE models can be opened so far.")

    async def warm(self) -> None: ...

    async def aclose(self) -> None: ...

    def secrets(self) -> tuple[str, ...]:
        try:
            return tuple(each.key for each in self._credentials.read() if each.key)
        except BadConfiguration:
            return ()

    async def offers(self, settings: Settings, env: Mapping[str, str]) -> reports.Offers:
        return reports.Offers(current=settings.model, providers=(), models=())

    async def login(
        self, request: requests.Login, settings: Settings, env: Mapping[str, str]
    ) -> reports.LoggedIn:
        raise BadConfiguration("Login is not built yet.")

    def checks(self, settings: Settings, env: Mapping[str, str]) -> list[reports.Check]:
        return []

    def _keyring(self, settings: Settings, env: Mapping[str, str]) -> Keyring:
        return Keyring(settings, env, self._credentials.read())

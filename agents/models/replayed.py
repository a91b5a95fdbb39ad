"""The model of a replayed session. Its replies come from a recording, so whoever asks here is refused."""

from .port import Listener, ModelFacts, ModelMisconfigured, ModelRequest, Reply


class NoModel:
    async def facts(self) -> ModelFacts:
        return ModelFacts(context_tokens=None, priced=True)

    async def reply(self, request: ModelRequest, listener: Listener) -> Reply:
        raise ModelMisconfigured("This session is a replay, and never asks a model. Start a new session.")

"""One model at a provider: a request over its wire, and again in a plainer form if that is refused."""

import gc
import re
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import anyio
import anyio.lowlevel
import anyio.to_thread
from pydantic import ValidationError

from ...protocol.settings import Settings
from ...protocol.spec import ModelChoice
from .accounts import Endpoint
from .catalog import CatalogEntry, Prices, find_entry
from .errors import (
    KeyRefused,
    ProviderError,
    RequestRefused,
    RetryableError,
    ToolsRefused,
    explain,
    one_line,
)
from .images import BLIND, ImageScaler, RefusedImages, images_in, without_images
from .meter import Meter
from .port import AssistantTurn, ContextOverflow, Listener, ModelFacts, ModelFailed, ModelReply, ModelRequest
from .profiles import profile_of
from .providers import CHATGPT, MESSAGES_CLOUDS, OLLAMA, OLLAMA_CONTEXT_TOKENS, OPENROUTER
from .wires.chat import CHAT
from .wires.encoder import Encoder
from .wires.http import Connections, malformed
from .wires.messages import MESSAGES
from .wires.reply import ReplyBuilder
from .wires.responses import RESPONSES
from .wires.wire import Wire, WireRequest
from .writers import CacheWriters

if TYPE_CHECKING:
    from .wires.litellm import LiteLLMCarrier

WIRES = {"messages": MESSAGES, "responses": RESPONSES, "chat": CHAT}

REASONING_REFUSED = "earlier reasoning refused, going on without it"
IMAGE_UNSEEN = "going on without an image"
# The refused extras whose loss a person would notice.
_GOING_WITHOUT = {"reasoning": REASONING_REFUSED, "effort": "this model takes no effort, going on without it"}
# Hidden thinking may show only as keep-alives outside any block, and on chat completions as nothing at all.
_THINKING_STALLS = 4
# How long a stream may go on with the events that it has at hand, before the others get their turns.
_TURN_SECONDS = 0.001
_SLACK = 1.01

_STALE_REASONING = (
    r"signature|`(redacted_)?thinking`|reasoning_details|encrypted[_ ]content|'reasoning'|\brs_\w+"
)
# A price that rises earlier than this is not worth a compaction.
_LEAST_TIER = 100_000
_UNBILLED_WINDOWS = {OLLAMA: OLLAMA_CONTEXT_TOKENS, CHATGPT: 272_000}


class _CallLost(Exception):
    """The model called a tool, but its server passed on no call."""


class Carriers:
    """What carries the daemon's requests, and what they all look up. Each part is made on first use."""

    def __init__(self) -> None:
        self.http = Connections()
        self.writers = CacheWriters()
        self._litellm: LiteLLMCarrier | None = None
        self._importing = threading.Lock()
        self._entries: dict[str, CatalogEntry] = {}
        self._turn = anyio.Lock()

    async def take_turn(self) -> None:
        """Let one request or one stream go ahead in each pass of the event loop.

        Otherwise a pass would serve every stream, and an interrupt takes several passes.
        """
        async with self._turn:
            pass

    async def entry(self, model: str) -> CatalogEntry:
        if model not in self._entries:
            self._entries[model] = await anyio.to_thread.run_sync(find_entry, model)
        return self._entries[model]

    async def litellm(self) -> "LiteLLMCarrier":
        """Import LiteLLM. Cancelling leaves the import to finish in its thread, which holds up no exit."""
        if not self._litellm:
            carrier = await anyio.to_thread.run_sync(self._import, abandon_on_cancel=True)
            self._litellm = self._litellm or carrier()
        return self._litellm

    async def aclose(self) -> None:
        await self.http.aclose()
        if self._litellm:
            await self._litellm.aclose()

    def _import(self) -> "type[LiteLLMCarrier]":
        # The import makes a million lasting objects. Each collection would walk them all, with the event
        # loop stopped, during the import and ever after.
        with self._importing:
            gc.disable()
            try:
                from .wires.litellm import LiteLLMCarrier

                gc.freeze()
            finally:
                gc.enable()
        return LiteLLMCarrier


class RemoteModel:
    def __init__(
        self, carriers: Carriers, endpoint: Endpoint, choice: ModelChoice, settings: Settings
    ) -> None:
        self._carriers, self._endpoint, self._choice, self._settings = carriers, endpoint, choice, settings
        self._profile = profile_of(choice.name)
        self._meter: Meter | None = None
        self._scaler = ImageScaler(self._profile)
        self._images = RefusedImages()
        self._encoder = Encoder()
        self._refused = frozenset[str]()
        self._stale: set[AssistantTurn] = set()

    async def facts(self) -> ModelFacts:
        entry, provider = await self._entry(), self._endpoint.provider
        return ModelFacts(
            context_tokens=self._choice.context_tokens or entry.context_tokens,
            priced=provider is OPENROUTER or bool(entry.tiers),
            dearer_above=next((tier.above for tier in entry.tiers if tier.above >= _LEAST_TIER), None),
            prices=next(iter(entry.tiers), None),
            cache_renewals=self._cache_renewals(entry),
        )

    async def attempt(
        self, request: ModelRequest, listener: Listener, accepted: Callable[[], None]
    ) -> ModelReply:
        entry, endpoint = await self._entry(), self._endpoint
        if request.tools and self._settings.tool_calling == "auto" and not await self._calls_tools(entry):
            raise ToolsRefused(f"{endpoint.model} cannot call tools.")
        # The table says little about OpenRouter's models, so they are tried.
        if entry.sees_images is False and endpoint.provider is not OPENROUTER and images_in(request):
            listener.activity(IMAGE_UNSEEN)
            request = without_images(request, BLIND)
        request = await self._scaler.scaled(request)
        wire, refused_token, lost_a_call = self._wire(entry), None, False
        while True:
            request = self._images.spare(self._without_stale(request))
            token = await endpoint.tokens.token(endpoint.env, refused_token) if endpoint.tokens else None
            try:
                reply = await self._ask(wire, entry, request, token, listener, accepted)
            except RequestRefused as refusal:
                if not self._give_way(refusal.words, WIRES[wire], request, listener):
                    raise
                listener.restart()
            except KeyRefused:
                if refused_token or not token:
                    raise
                refused_token = token
            except _CallLost:
                listener.restart()
                listener.activity("a call came as text, asking again")
                if lost_a_call:
                    raise ToolsRefused(
                        f"{endpoint.server} passes the calls of {endpoint.model} on as text, or not at all. "
                        'Turn on its tool parser, or set tool_calling to "auto" or "json".'
                    ) from None
                lost_a_call = True
            else:
                self._images.taken(request)
                return reply

    async def _entry(self) -> CatalogEntry:
        if window := _UNBILLED_WINDOWS.get(self._endpoint.provider):
            listed = CatalogEntry(window, tiers=(Prices(0, 0, 0, 0, 0),))
        else:
            listed = await self._carriers.entry(self._choice.name)
        return listed.overridden(self._settings.prices, self._choice.name)

    def _caches(self, entry: CatalogEntry) -> bool:
        """Whether a prefix that has been sent before costs less."""
        if self._profile.claude:
            return "cache" not in self._refused
        return any(prices.cache_read < prices.input for prices in entry.tiers)

    def _cache_renewals(self, entry: CatalogEntry) -> int:
        # Only Claude's cache has a stated lifetime, which a read renews.
        if not (self._profile.claude and self._caches(entry) and entry.tiers and entry.tiers[0].cache_read):
            return 0
        return max(0, int(entry.tiers[0].cache_write / entry.tiers[0].cache_read) - 1)

    async def _calls_tools(self, entry: CatalogEntry) -> bool:
        if entry.calls_tools is None and self._endpoint.wire == "litellm":
            return (await self._carriers.litellm()).calls_tools(self._endpoint)
        return entry.calls_tools is not False

    def _wire(self, entry: CatalogEntry) -> str:
        """The format of the requests, whether Axl or LiteLLM carries them."""
        endpoint = self._endpoint
        if endpoint.wire == "litellm":
            # Its translation would move Claude's thinking blocks, which then no longer fit.
            return (
                "messages" if self._profile.claude and endpoint.provider.name in MESSAGES_CLOUDS else "chat"
            )
        return "responses" if entry.responses_only and self._settings.wire == "auto" else endpoint.wire

    def _without_stale(self, request: ModelRequest) -> ModelRequest:
        """Disown the replies whose reasoning was refused, so that they go out as another model's do."""
        if not self._stale:
            return request
        turns = (
            replace(t, model="") if isinstance(t, AssistantTurn) and t in self._stale else t
            for t in request.turns
        )
        return replace(request, turns=tuple(turns))

    def _give_way(self, words: str, wire: Wire, request: ModelRequest, listener: Listener) -> bool:
        """Leave out from now on what a refusal names. False: nothing more can be left out."""

        def named(pattern: str) -> bool:
            return bool(re.search(pattern, words, re.IGNORECASE | re.DOTALL))

        if extra := next(
            (k for k, said in wire.extras.items() if k not in self._refused and named(said)), None
        ):
            self._refused |= {extra}
            if extra in _GOING_WITHOUT:
                listener.activity(_GOING_WITHOUT[extra])
            return True
        own = {t for t in request.turns if isinstance(t, AssistantTurn) and t.model == self._choice.name}
        if own and named(_STALE_REASONING):
            # A seal can stop fitting, as after a change of account. Later reasoning still goes back.
            listener.activity(REASONING_REFUSED)
            self._stale |= own
            return True
        if images_in(request):
            # Many servers only say that `content` must be a string.
            listener.activity(IMAGE_UNSEEN)
            self._images.refused(request)
            return True
        return False

    async def _ask(
        self,
        wire: str,
        entry: CatalogEntry,
        request: ModelRequest,
        token: str | None,
        listener: Listener,
        accepted: Callable[[], None],
    ) -> ModelReply:
        endpoint, choice = self._endpoint, self._choice
        name, provider = choice.name, endpoint.provider
        carrier = await self._carriers.litellm() if endpoint.wire == "litellm" else self._carriers.http
        # Chat completions at another server may take no effort for a model that takes one at its maker's.
        default = (
            provider.default_effort if name == provider.default_model and not endpoint.base_url else None
        )
        ask = WireRequest(
            request,
            replace(endpoint, key=token) if token else endpoint,
            self._profile,
            entry,
            effort=None if "effort" in self._refused else choice.reasoning_effort or default,
            max_output_tokens=choice.max_output_tokens,
            context_tokens=choice.context_tokens or entry.context_tokens,
            refused=self._refused,
        )
        meter = self._meter = self._meter or Meter(entry.tiers, reports_cost=provider is OPENROUTER)
        cache = endpoint.account, name
        turn = self._carriers.writers.turn(cache, request) if self._caches(entry) else nullcontext()
        async with turn as written:
            watchers = [watcher for watcher in (written, request.begun) if watcher]
            attempt = _Attempt(wire, ask, listener, accepted, watchers, self._settings.stall_seconds)
            reply = attempt.reply
            try:
                end = await attempt.run(carrier, self._encoder, self._carriers.take_turn)
                if reply.lacks_its_call(request.tools):
                    raise _CallLost
                if request.begun:
                    # Whoever hung up keeps no reply, so it must hear the cost even of one that came whole.
                    await anyio.lowlevel.checkpoint_if_cancelled()
            except BaseException:
                if attempt.billed:
                    listener.lost(name, meter.broken(reply.counts, request, reply.parts()))
                raise
        parts, counts = reply.parts(), reply.counts
        if wire == "chat" and "ttl" in (ask.cache_mark or ()):
            # A gateway does not say which of its writes last an hour, and so cost more.
            counts = replace(counts, written_for_an_hour=counts.written)
        detail = one_line(ask.endpoint.conceal(reply.detail)) if reply.detail else None
        return ModelReply(name, parts, meter.whole(counts, request, parts), counts.cached, end, detail)


class _Attempt:
    """One streamed request, read to its end or to its fault."""

    def __init__(
        self,
        wire: str,
        ask: WireRequest,
        listener: Listener,
        accepted: Callable[[], None],
        watchers: list[Callable[[], None]],
        stall: float,
    ) -> None:
        """`watchers` are called once, as the response begins."""
        self._watchers = watchers
        self._wire, self._ask, self._accepted, self._stall = WIRES[wire], ask, accepted, stall
        self._thinks = ask.effort != "none" if ask.effort else ask.profile.thinks_unasked
        self._may_think = self._thinks and wire == "chat"
        self._patience = anyio.CancelScope(deadline=anyio.current_time() + self._longest_silence)
        self._heard = False
        self.reply = ReplyBuilder(wire, listener, self._alive)
        self.billed = False
        """The provider has taken up the request, and so charges for it."""

    @property
    def _longest_silence(self) -> float:
        return self._stall * (_THINKING_STALLS if self._may_think else 1)

    async def run(
        self,
        carrier: "Connections | LiteLLMCarrier",
        encoder: Encoder,
        take_turn: Callable[[], Awaitable[None]],
    ) -> Literal["done", "length", "filtered"]:
        reply, endpoint = self.reply, self._ask.endpoint
        try:
            with self._patience:
                await self._read(carrier, encoder, take_turn)
        except ProviderError as error:
            self.billed = self._heard
            raise explain(error, endpoint) from None
        except ModelFailed as error:
            broke_off = isinstance(error, RetryableError) and error.kind == "cut"
            self.billed = self._heard or (self.billed and broke_off)
            if not (broke_off and reply.closed):
                raise
        name = endpoint.model
        match reply.end:
            case "overflow":
                raise ContextOverflow(f"The answer from {name} reached the end of its window.")
            case None if reply.stop:
                said = one_line(endpoint.conceal(reply.stop))
                raise RetryableError("unusable", f"{name} gave no usable answer. It stopped with: {said}")
            case None if self._patience.cancelled_caught and not reply.closed:
                silence = self._longest_silence
                raise RetryableError("stall", f"{name} sent nothing for {silence:g} s (stall_seconds).")
            case None:
                raise RetryableError("cut", f"The answer from {name} broke off before its end.")
            case end:
                self._accepted()
                return end

    async def _read(
        self,
        carrier: "Connections | LiteLLMCarrier",
        encoder: Encoder,
        take_turn: Callable[[], Awaitable[None]],
    ) -> None:
        reply, reader = self.reply, self._wire.reader(self.reply)
        await take_turn()
        async with carrier.stream(self._wire, self._ask, encoder) as events:
            self.billed, turn_ends = True, 0.0
            async for event in events:
                if time.monotonic() > turn_ends:
                    await take_turn()
                    turn_ends = time.monotonic() + _TURN_SECONDS
                if event is None:
                    reply.closed = True
                else:
                    try:
                        reader.read(event)
                    except ValidationError:
                        raise malformed(self._ask.endpoint) from None
                    if event.get("type") in ("ping", "keepalive"):
                        self._kept_alive()
                self._heard = True
                if reply.counts.sent:
                    self._begin()
                if reply.full:
                    return
                if reply.closed:
                    # Reading on to the end keeps the connection for the next request.
                    self._patience.deadline = anyio.current_time() + 0.5

    def _begin(self) -> None:
        """The first output or count shows that the input has been read. A stream may open before that."""
        while self._watchers:
            self._watchers.pop()()

    def _kept_alive(self) -> None:
        if self._thinks and not (self._may_think or self.reply.answering):
            self._may_think = True
            self._patience.deadline = anyio.current_time() + self._longest_silence

    def _alive(self) -> None:
        self._begin()
        self._accepted()
        self._may_think = self._may_think and not self.reply.answering
        now, silence = anyio.current_time(), self._longest_silence
        # Moving a deadline sets a new timer. With a little slack, most chunks can leave it where it is.
        if not silence <= self._patience.deadline - now <= silence * _SLACK:
            self._patience.deadline = now + silence * _SLACK

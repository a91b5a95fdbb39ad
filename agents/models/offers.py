"""What `axl models` and `axl doctor` say about providers. Never a secret."""

from collections.abc import Mapping
from contextlib import suppress

import anyio.to_thread

from ...protocol.base import Frozen
from ...protocol.errors import BadConfiguration
from ...protocol.reports import OWN_SERVER, Check, ModelOffer, Offers, ProviderOffer
from ...protocol.spec import SCRIPT
from ..tools.routes import route_for
from .accounts import Endpoint, Keyring
from .catalog import CatalogEntry, Row, look_up, read_table
from .providers import KNOWN, OLLAMA, OPENAI, Provider, provider_of


class _LocalModel(Frozen):
    name: str


class _LocalModels(Frozen):
    models: tuple[_LocalModel, ...] | None


async def local_models(endpoint: Endpoint) -> tuple[str, ...] | None:
    """The models of an Ollama server. None: it does not answer."""
    return await anyio.to_thread.run_sync(_ask_ollama, endpoint, abandon_on_cancel=True)


def _ask_ollama(endpoint: Endpoint) -> tuple[str, ...] | None:
    import httpx

    url = f"{endpoint.base_url or OLLAMA.url}/api/tags"
    headers = endpoint.headers or ({"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {})
    try:
        route = route_for(url, endpoint.env)
        with httpx.Client(**route.options(httpx.Proxy), trust_env=False) as client:
            answer = client.get(url, headers=headers, timeout=2).raise_for_status()
        listed = _LocalModels.model_validate_json(answer.content).models or ()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError, ImportError):
        return None
    return tuple(f"ollama_chat/{model.name}" for model in listed if "embed" not in model.name)


async def list_offers(keyring: Keyring, current: str | None) -> Offers:
    local = None
    with suppress(BadConfiguration):
        local = await local_models(keyring.endpoint("ollama_chat/any", primary=current or "openai/any"))
    table = await anyio.to_thread.run_sync(read_table, abandon_on_cancel=True)

    def listed(name: str) -> CatalogEntry:
        return look_up(table.get, name).overridden(keyring.settings.prices, name)

    hosted = [provider for provider in KNOWN if provider is not OLLAMA]
    own_server = bool(current and current.startswith("openai/") and keyring.settings.base_url)
    rows: list[tuple[str, str, str | None, bool, str | None]]
    rows = [(p.name, p.label, p.key_variables[0], keyring.has_key(p), p.default_model) for p in hosted]
    rows += [
        (OLLAMA.name, OLLAMA.label, None, local is not None, local[0] if local else None),
        (OWN_SERVER, "Any OpenAI-compatible server", None, own_server, current if own_server else None),
    ]
    providers = tuple(
        ProviderOffer(name=name, label=label, key_variable=variable, ready=ready, default_model=default)
        for name, label, variable, ready, default in rows
    )
    models = {name: ModelOffer(name=name, provider=OLLAMA.name, ready=True) for name in local or ()}
    for provider in hosted:
        ready = keyring.has_key(provider) or _reachable(keyring, provider, current)
        models |= {name: _offer(name, provider.name, ready, listed(name)) for name in _names(provider, table)}
    if current:
        owner = "script" if current.startswith(SCRIPT) else provider_of(current).name
        models[current] = _offer(current, OWN_SERVER if own_server else owner, True, listed(current))
    ordered = sorted(models.values(), key=lambda model: (model.name != current, not model.ready))
    return Offers(current=current, providers=providers, models=tuple(ordered))


def _reachable(keyring: Keyring, provider: Provider, current: str | None) -> bool:
    """Whether an address or an `api_key` leads to the provider. One's own server is not OpenAI."""
    with suppress(BadConfiguration):
        endpoint = keyring.endpoint(f"{provider.name}/any", primary=current or "openai/any")
        return not (provider is OPENAI and endpoint.base_url)
    return False


def _names(provider: Provider, table: Mapping[str, Row]) -> list[str]:
    """The default first, then the provider's current chat models that can call tools."""
    names = {
        f"{provider.name}/{key.removeprefix(f'{provider.name}/')}"
        for key, row in table.items()
        if row.get("litellm_provider") == provider.name
        and row.get("mode") in ("chat", "responses")
        and row.get("supports_function_calling")
        and not row.get("deprecation_date")
        and not key.startswith("ft:")
    }
    return [*filter(None, [provider.default_model]), *sorted(names)]


def _offer(name: str, provider: str, ready: bool, listed: CatalogEntry) -> ModelOffer:
    prices = listed.tiers[0] if listed.tiers else None
    return ModelOffer(
        name=name,
        provider=provider,
        ready=ready,
        context_tokens=listed.context_tokens,
        input_usd_per_million=prices and round(prices.input * 1e6, 4),
        output_usd_per_million=prices and round(prices.output * 1e6, 4),
    )


def model_check(endpoint: Endpoint) -> Check:
    key = f"with the key from {endpoint.key_source}" if endpoint.key_source else "with no key"
    return Check(
        name="model",
        status="ok",
        detail=f"{endpoint.model} at {endpoint.server}, {key}, over {endpoint.wire}",
    )

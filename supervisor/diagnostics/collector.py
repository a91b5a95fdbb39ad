"""Which OTLP collector a command's settings and environment name."""

from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from ...protocol.errors import BadConfiguration
from ..config.terms import Terms


@dataclass(frozen=True)
class Collector:
    url: str = field(repr=False)
    headers: str = field(repr=False)
    service: str

    @classmethod
    def of(cls, terms: Terms) -> "Collector":
        if not _installed():
            raise BadConfiguration(
                'diagnostics = "otel" needs Axl\'s extra `otel`. Install that, then run `axl daemon restart`.'
            )
        env, chosen = terms.env, terms.settings.otel_endpoint
        base = (chosen or env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318").rstrip("/")
        url = (not chosen and env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) or (
            base.removesuffix("/v1/traces") + "/v1/traces"
        )
        headers = env.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or env.get("OTEL_EXPORTER_OTLP_HEADERS", "")
        with suppress(ValueError):
            if urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname:
                return cls(url, headers, env.get("OTEL_SERVICE_NAME") or "axl")
        raise BadConfiguration(
            "No spans are sent: `otel_endpoint` or OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL."
        )

    @property
    def host(self) -> str:
        """The part of the address that holds no secret."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def _installed() -> bool:
    try:
        return all(map(find_spec, ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")))
    except ImportError:
        return False

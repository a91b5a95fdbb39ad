"""Bedrock's, Vertex's and Azure's credentials, regions and versions, as LiteLLM's arguments.

They come from the caller's environment. With none there, the request is refused here, since the clouds'
libraries would go on to the daemon's environment and to a metadata service.
"""

import os
from collections.abc import Mapping

from ...protocol.errors import BadConfiguration, NeedsLogin
from .providers import AZURE, BEDROCK, VERTEX, Provider

_VARIABLES = {
    BEDROCK: {
        "aws_region_name": ("AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"),
        "aws_access_key_id": ("AWS_ACCESS_KEY_ID",),
        "aws_secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
        "aws_session_token": ("AWS_SESSION_TOKEN",),
        "aws_profile_name": ("AWS_PROFILE", "AWS_PROFILE_NAME"),
    },
    VERTEX: {
        "vertex_credentials": ("VERTEXAI_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS"),
        "vertex_project": ("VERTEXAI_PROJECT", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
        "vertex_location": ("VERTEXAI_LOCATION", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
    },
    AZURE: {
        "api_version": ("AZURE_API_VERSION", "OPENAI_API_VERSION"),
        "azure_ad_token": ("AZURE_AD_TOKEN", "AZURE_OPENAI_AD_TOKEN"),
    },
}
_AWS_FILES = {"config": "AWS_CONFIG_FILE", "credentials": "AWS_SHARED_CREDENTIALS_FILE"}
_SECRET_OPTIONS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "azure_ad_token")


def has_dated_version(env: Mapping[str, str]) -> bool:
    """Whether the caller names one of Azure's dated APIs, which Axl reaches only through LiteLLM."""
    return any(env.get(name, "").strip()[:4].isdigit() for name in _VARIABLES[AZURE]["api_version"])


def cloud_secrets(options: Mapping[str, str]) -> list[str | None]:
    """The secrets among `cloud_options`. Vertex's credentials may be a key file's whole text."""
    account = options.get("vertex_credentials", "")
    return [*map(options.get, _SECRET_OPTIONS), account if account.startswith("{") else None]


def cloud_options(provider: Provider, env: Mapping[str, str], *, keyed: bool) -> dict[str, str]:
    """Empty for any other provider. `keyed`: there is an API key, which Bedrock and Azure also take."""
    options = {
        option: value
        for option, names in _VARIABLES.get(provider, {}).items()
        if (value := next(filter(None, (env.get(name, "").strip() for name in names)), None))
    }
    home = env.get("HOME", "/nonexistent")
    if provider is BEDROCK:
        if "aws_region_name" not in options:
            options["aws_region_name"] = _region_of(options.get("aws_profile_name", "default"), home)
        if "aws_access_key_id" in options and "aws_secret_access_key" in options:
            options.pop("aws_profile_name", None)
        elif not keyed and "aws_profile_name" not in options:
            if not any(os.path.isfile(f"{home}/.aws/{name}") for name in _AWS_FILES):
                raise NeedsLogin(
                    "No credentials for Bedrock. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                    "AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."
                )
            options["aws_profile_name"] = "default"
        if "aws_profile_name" in options and not keyed:
            _refuse_other_files(env, home)
    elif provider is VERTEX:
        options.setdefault("vertex_location", "global")
        folder = env.get("CLOUDSDK_CONFIG") or f"{home}/.config/gcloud"
        given = options.setdefault("vertex_credentials", f"{folder}/application_default_credentials.json")
        if not (given.startswith("{") or (os.path.isabs(given) and os.path.isfile(given))):
            raise NeedsLogin(
                "No credentials for Vertex. Set GOOGLE_APPLICATION_CREDENTIALS to the full path of a key "
                "file, or run `gcloud auth application-default login`."
            )
    elif provider is AZURE and not keyed and "azure_ad_token" not in options:
        raise NeedsLogin("No credentials for Azure. Set AZURE_API_KEY or AZURE_AD_TOKEN.")
    return options


def _region_of(profile: str, home: str) -> str:
    """Read the region of an AWS profile."""
    import configparser

    config = configparser.RawConfigParser()
    try:
        config.read(f"{home}/.aws/config", "utf-8")
        return config.get(profile if profile == "default" else f"profile {profile}", "region")
    except (configparser.Error, ValueError):
        raise BadConfiguration("Bedrock needs a region. Set AWS_REGION, for example to us-east-1.") from None


def _refuse_other_files(env: Mapping[str, str], home: str) -> None:
    """AWS's library would look for the profile in `~/.aws`, where it may be another account's."""
    for name, variable in _AWS_FILES.items():
        if env.get(variable, "") not in ("", f"{home}/.aws/{name}", f"~/.aws/{name}"):
            raise BadConfiguration(
                f"Axl reads AWS profiles only in ~/.aws, not in {variable}. "
                'Set the keys themselves: eval "$(aws configure export-credentials --format env)".'
            )

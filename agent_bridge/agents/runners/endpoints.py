"""Choosing the server and the key for a model. A key goes only to its own host, or where the user has named it."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_bridge.agents.profile import Settings
from agent_bridge.agents.urls import is_http_url, origin
from agent_bridge.protocol.errors import BridgeError


class Endpoint(NamedTuple):
    """Where a model is served."""

    base_url: str
    key_variable: str
    """The variable whose value is sent as the key. If this is empty, none is sent."""
    needs_key: bool
    """Whether the server is sure to need a key. One that the user runs may not, unless they have named one."""


class Provider(NamedTuple):
    """A company that serves models."""

    prefix: str
    base_url: str
    own_models: str = ""
    """The pattern of the names that only it serves."""
    open_models: str = ""
    """The pattern of the names of its models that anyone may serve."""

    @property
    def key_variable(self) -> str:
        return f"{self.prefix}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.prefix}_BASE_URL"


_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ANTHROPIC = Provider("ANTHROPIC", "https://api.anthropic.com/v1", "claude|sonnet")
_OPENAI = Provider("OPENAI", "https://api.openai.com/v1", r"gpt-\d|chatgpt|o\d+(-|$)")
_OPENROUTER = Provider("OPENROUTER", "https://openrouter.ai/api/v1")
PROVIDERS = (
    _ANTHROPIC,
    _OPENAI,
    Provider("DEEPSEEK", "https://api.deepseek.com/v1", "deepseek-(chat|reasoner)$", "deepseek"),
    Provider("GLM", "https://api.z.ai/api/paas/v4", open_models="glm|zai"),
    Provider("MINIMAX_CN", "https://api.minimaxi.com/v1", open_models=r"minimax|m3\b"),
    Provider("GROQ", "https://api.groq.com/openai/v1"),
    _OPENROUTER,
)


def endpoint(settings: Settings, environment: Mapping[str, str]) -> Endpoint:
    """Return the endpoint for an agent's model, or raise if that would be a guess at where a key may go."""
    provider = None
    url = settings.base_url.rstrip("/")
    if not url:
        provider = _provider(settings, environment)
        url = _url_from_variable(provider, environment) or provider.base_url
        if not is_http_url(url):
            cause = f"{provider.url_variable} is not a URL."
            raise BridgeError("bad_profile", cause, "Set it to one such as http://127.0.0.1:8080/v1.")
    hosts = [one for one in PROVIDERS if origin(one.base_url) == origin(url)]
    # Setting PREFIX_BASE_URL is how a provider's own clients are told where PREFIX_API_KEY goes.
    named = [one for one in PROVIDERS if origin(_url_from_variable(one, environment)) == origin(url)]
    variables = [one.key_variable for one in (*hosts, *sorted(named, key=lambda one: one != provider))]
    if not variables and urlsplit(url).hostname in _LOOPBACK:
        variables = _key_for_local_proxy(settings.model)
    present = [name for name in variables if environment.get(name, "").strip()]
    key_variable = settings.api_key_env or next(iter(present or variables), "")
    return Endpoint(url, key_variable, needs_key=bool(hosts or settings.api_key_env))


def key_for(server: Endpoint, environment: Mapping[str, str]) -> str:
    """Return the key to send, which may be empty. Raise if one is needed and missing, or cannot be sent."""
    key = environment.get(server.key_variable, "").strip()
    if server.needs_key and not key:
        fix = "Put it in the profile's .env, or in a project's .env that names no other server for it."
        raise BridgeError("no_api_key", f"{server.key_variable} is not set.", fix)
    if not (key.isascii() and key.isprintable()):
        raise BridgeError("no_api_key", f"{server.key_variable} has characters that no key has.", "Copy the key again.")
    return key


def _provider(settings: Settings, environment: Mapping[str, str]) -> Provider:
    """Return the provider for an agent that has no `base_url`."""
    for provider in PROVIDERS:
        if provider.key_variable == settings.api_key_env:
            return provider
    provider = _provider_of_model(settings.model, environment)
    if _url_from_variable(provider, environment):
        return provider
    host = urlsplit(provider.base_url).hostname
    fix = "Name the model's server with --base-url."
    if settings.api_key_env and provider.prefix not in settings.api_key_env:
        raise BridgeError("bad_profile", f"Nothing says that {settings.api_key_env} is a key for {host}.", fix)
    if provider is _OPENROUTER and ":" in settings.model and "/" not in settings.model:
        raise BridgeError("bad_profile", "The model has a tag, as a local one has, and no server is named.", fix)
    return provider


def _provider_of_model(model: str, environment: Mapping[str, str]) -> Provider:
    has_own_server = bool(_url_from_variable(_OPENAI, environment))
    if model.startswith("ft:"):
        return _OPENAI
    # `maker/name` is a router's or a hub's name for a model, and `name:tag` a local server's.
    name = "" if re.search("[/:]", model) else model.lower()
    for provider in PROVIDERS:
        if provider.own_models and re.match(provider.own_models, name):
            return provider
        is_its_open_model = provider.open_models and re.match(provider.open_models, name)
        if is_its_open_model and (_url_from_variable(provider, environment) or not has_own_server):
            return provider
    return _OPENAI if has_own_server else _OPENROUTER


def _key_for_local_proxy(model: str) -> list[str]:
    """Return the key for a server on this machine, which may be a proxy for the model's provider."""
    if re.search("[/:]", model):
        return []
    provider = _OPENAI if model.lower().startswith("gpt") else _provider_of_model(model, {})
    return [provider.key_variable]


def _url_from_variable(provider: Provider, environment: Mapping[str, str]) -> str:
    url = environment.get(provider.url_variable, "").strip().rstrip("/")
    # Anthropic's own clients take ANTHROPIC_BASE_URL without the version.
    if url and provider is _ANTHROPIC and not url.endswith("/v1"):
        return f"{url}/v1"
    return url

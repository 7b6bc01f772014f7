"""Where requests go and which key goes with them. A key is sent only to the endpoint that it was set for."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit, urlunsplit

import anyio.to_thread

from planact.core.errors import ConfigError
from planact.core.redaction import MARK
from planact.models.providers import ANTHROPIC, AZURE, OPENAI, PROVIDERS, Provider, default_url, provider_at, setting

OFFLINE = ContextVar("offline", default=False)
"""Set while a scenario runs offline: the models that its code declares are never asked, so they need no key."""

KeyFunction: TypeAlias = Callable[[], str | Awaitable[str]]

_ANTHROPIC_VERSION = "2023-06-01"  # the one that every compatible server knows
_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONFIDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|^sig|^code$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # anything shorter is a placeholder, such as "EMPTY", and would redact ordinary words


@dataclass
class Address:
    base_url: str
    """Without a query or a closing slash: fit to show."""
    query: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    key_function: KeyFunction | None = field(default=None, repr=False)
    key_source: str = ""
    """Where the key came from, for messages. Empty if there is none."""

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def provider(self) -> Provider | None:
        return provider_at(self.host)

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def secrets(self) -> tuple[str, ...]:
        pairs = [*self.headers.items(), *parse_qsl(self.query)]
        values = (value.rpartition(" ")[2] for name, value in pairs if _CONFIDENTIAL.search(name))
        return tuple(dict.fromkeys(value for value in values if len(value) >= _SHORTEST_SECRET))

    def url(self, route: str) -> str:
        return self.base_url + route + (f"?{self.query}" if self.query else "")

    def without_secrets(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        for secret in self.secrets:
            text = text.replace(secret, MARK)
        return text

    async def renew_key(self) -> None:
        """Ask the user's function for a token, in a thread since it may block. Raises ConfigError."""
        if self.key_function is None:
            return
        try:
            given = await anyio.to_thread.run_sync(self.key_function, abandon_on_cancel=True)
            token = await given if inspect.isawaitable(given) else given
        except Exception as error:
            raise ConfigError(f"The api_key function raised {type(error).__name__}: {error}") from None
        if not isinstance(token, str) or not token.strip() or not _is_header_value(token.strip()):
            raise ConfigError("The api_key function must return the token as one line of ASCII text.")
        self.headers["authorization"] = f"Bearer {token.strip()}"


def locate(
    name: str,
    provider: Provider | None = None,
    *,
    base_url: str | None = None,
    api_key: str | KeyFunction | None = None,
    api_version: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Address:
    """Settle the address from the arguments and the environment. `provider` is the one that the user named, if any."""
    if not (base_url := base_url or (provider.home if provider else default_url() or OPENAI.url)):
        raise ConfigError(f"The model {name!r} needs an address: set {AZURE.url_variable} to your resource's URL.")
    url = _split(base_url)
    host = provider_at(url.hostname or "")
    path, query, key_header, sent = _ROUTE.sub("", url.path.rstrip("/")), url.query, "authorization", {}
    if provider is ANTHROPIC:
        path, key_header = path.removesuffix("/v1") + "/v1", "x-api-key"
        sent["anthropic-version"] = api_version or _ANTHROPIC_VERSION
    elif api_version:
        query = "&".join(filter(None, [query, f"api-version={quote(api_version)}"]))
    if provider is not ANTHROPIC and ("api-version=" in query or AZURE in (provider, host)):
        key_header = "api-key"
        path = path or (f"/openai/deployments/{quote(name, safe='')}" if query else "/openai/v1")

    source, key = _key_for(url, provider) if api_key is None else ("api_key=", api_key)
    if isinstance(key, str) and (key := key.strip()):
        sent[key_header] = f"Bearer {key}" if key_header == "authorization" else key
    if host is OPENAI:
        sent |= {header: value for header, variable in _OPENAI_HEADERS.items() if (value := setting(variable))}
    sent = {header.lower(): value for header, value in (*sent.items(), *(headers or {}).items())}
    if not key:
        source = "headers=" if sent.keys() & {"authorization", key_header} else ""
    if host and not source and not OFFLINE.get():
        at_home = host.home and _origin(_split(host.home)) == _origin(url)
        cure = f"set {host.key_variables[0]}" + ("" if at_home else f" together with {host.url_variable or 'its URL'}")
        raise ConfigError(
            f"The model {name!r} needs a key: {cure}, or use a model that needs none "
            "(`local`, `ollama:NAME`, or your own server through PLANACT_BASE_URL)."
        )
    for header, value in sent.items():
        if not (_HEADER_NAME.fullmatch(header) and isinstance(value, str) and _is_header_value(value)):
            raise ConfigError(f"The header {header!r} must be one line of ASCII text; check the key for stray marks.")
    base_url = urlunsplit((url.scheme, url.netloc.lower(), path, "", ""))
    return Address(base_url, query, sent, None if isinstance(key, str) else key, source)


def _key_for(url: SplitResult, named: Provider | None) -> tuple[str, str]:
    """The variable whose key belongs to this server, and that key. Both are empty if there is none."""
    general = [("PLANACT_API_KEY", default_url() or OPENAI.url)]
    own = [(name, each.home) for each in ([named] if named else PROVIDERS.values()) for name in each.key_variables]
    for variable, home in own + general if named else general + own:
        if (key := setting(variable)) and home and _origin(_split(home)) == _origin(url):
            return variable, key
    return "", ""


def _split(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        valid = False
    if "@" in base_url.partition("//")[2].partition("/")[0]:
        raise ConfigError("The base URL holds a user name or password: pass it as api_key= or in headers= instead.")
    if not valid:
        shown = base_url.partition("?")[0]
        raise ConfigError(f"The base URL {shown!r} is not valid: write it like http://127.0.0.1:8080/v1.")
    return url


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _is_header_value(value: str) -> bool:
    return value.isascii() and value.isprintable()

"""Where requests go and which key goes with them. A key is sent only to the endpoint that it was set for."""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit, urlunsplit

from planact.core.errors import ConfigError

OFFLINE = ContextVar("rehearsing", default=False)
"""Set while a scenario runs offline: the models that its code declares are never asked, so they need no key."""

OPENAI_URL = "https://api.openai.com/v1"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONFIDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|^sig|^code$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # anything shorter is a placeholder, such as "EMPTY", and would redact ordinary words


@dataclass(frozen=True)
class Address:
    base_url: str
    """Without a query or a closing slash: fit to show."""
    query: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def is_azure(self) -> bool:
        return self.host.endswith(_AZURE_HOSTS)

    @property
    def runs_openai(self) -> bool:
        return _is_openai(self.host) or self.is_azure

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def completions_url(self) -> str:
        return f"{self.base_url}/chat/completions" + (f"?{self.query}" if self.query else "")

    @property
    def secrets(self) -> tuple[str, ...]:
        pairs = [*self.headers.items(), *parse_qsl(self.query)]
        values = (value.rpartition(" ")[2] for name, value in pairs if _CONFIDENTIAL.search(name))
        return tuple(dict.fromkeys(value for value in values if len(value) >= _SHORTEST_SECRET))


def locate(
    name: str, base_url: str | None, api_key: str | None, api_version: str | None, headers: Mapping[str, str]
) -> Address:
    """Settle the address from the arguments and the environment."""
    url = _split(base_url or _setting("PLANACT_BASE_URL") or _setting("OPENAI_BASE_URL") or OPENAI_URL)
    host, path, query = url.hostname or "", url.path.rstrip("/").removesuffix("/chat/completions"), url.query
    key = (_key_for(url) if api_key is None else api_key).strip()
    if api_version:
        query = "&".join(filter(None, [query, f"api-version={quote(api_version)}"]))
    azure = "api-version=" in query or host.endswith(_AZURE_HOSTS)
    if azure and not path:
        path = f"/openai/deployments/{quote(name, safe='')}" if query else "/openai/v1"

    sent = {}
    if key:
        sent = {"api-key": key} if azure else {"Authorization": f"Bearer {key}"}
    if _is_openai(host):
        sent |= {header: value for header, variable in _OPENAI_HEADERS.items() if (value := _setting(variable))}
    sent = {header.lower(): value for header, value in (*sent.items(), *headers.items())}
    if _is_openai(host) and "authorization" not in sent and not OFFLINE.get():
        raise ConfigError(
            f"The model {name!r} needs a key: set OPENAI_API_KEY, or use a model that needs none "
            "(`local`, `ollama:NAME`, or your own server through PLANACT_BASE_URL)."
        )
    for header, value in sent.items():
        if not (_HEADER_NAME.fullmatch(header) and isinstance(value, str) and value.isascii() and value.isprintable()):
            raise ConfigError(f"The header {header!r} must be one line of ASCII text; check the key for stray marks.")
    return Address(urlunsplit((url.scheme, url.netloc.lower(), path, "", "")), query, sent)


def _key_for(url: SplitResult) -> str:
    """The key in the environment that belongs to this server, if any."""
    openai_home = _setting("OPENAI_BASE_URL") or OPENAI_URL
    homes = {
        "PLANACT_API_KEY": _setting("PLANACT_BASE_URL") or openai_home,
        "OPENAI_API_KEY": openai_home,
        "AZURE_OPENAI_API_KEY": _setting("AZURE_OPENAI_ENDPOINT"),
    }
    for variable, home in homes.items():
        if (key := _setting(variable)) and home and _origin(_split(home)) == _origin(url):
            return key
    return ""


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


def _is_openai(host: str) -> bool:
    return host == "api.openai.com" or host.endswith(".api.openai.com")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()

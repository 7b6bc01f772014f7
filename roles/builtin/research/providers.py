"""Web search services. Their address is the user's own choice, so it may be a private one."""

import os
from typing import Any

import aiohttp

from planact.core.data.json import JsonObject, loads
from planact.core.errors import ConfigError, ToolError
from planact.roles.builtin.research.fetching import read_capped


class SearXNG:
    """A SearXNG instance. Its settings.yml must list `json` under `search.formats`."""

    def __init__(self, base_url: str) -> None:
        self._url = _search_route("SearXNG", base_url)

    async def __call__(self, query: str, limit: int) -> list[JsonObject]:
        hints = {403: "list json under search.formats in its settings.yml"}
        return await _results("SearXNG", "GET", self._url, hints, params={"q": query, "format": "json"})


class Tavily:
    """Tavily's search API. The key is `TAVILY_API_KEY` unless given."""

    def __init__(self, *, base_url: str = "https://api.tavily.com", api_key: str | None = None) -> None:
        self._url = _search_route("Tavily", base_url)
        self._api_key = (api_key or os.environ.get("TAVILY_API_KEY", "")).strip()
        if not self._api_key:
            raise ConfigError("Tavily needs a key: set TAVILY_API_KEY, or pass api_key=.")

    async def __call__(self, query: str, limit: int) -> list[JsonObject]:
        headers = {"Authorization": f"Bearer {self._api_key}"}
        body = {"query": query, "max_results": limit}
        return await _results("Tavily", "POST", self._url, {401: "check the API key"}, headers=headers, json=body)


def _search_route(service: str, url: str) -> str:
    if not isinstance(url, str) or not url.startswith(("http://", "https://")):
        raise ConfigError(f"{service} needs a URL that starts with http:// or https://, not {url!r}.")
    return url.rstrip("/").removesuffix("/search") + "/search"


async def _results(service: str, method: str, url: str, hints: dict[int, str], **request: Any) -> list[JsonObject]:
    try:
        async with aiohttp.ClientSession(trust_env=True) as session, session.request(method, url, **request) as reply:
            if reply.status != 200:
                hint = f": {hints[reply.status]}" if reply.status in hints else ""
                raise ToolError(f"{service} answered with HTTP {reply.status}{hint}.")
            return [dict(result) for result in loads(await read_capped(reply))["results"]]
    except aiohttp.ClientError as error:
        raise ToolError(f"{service} could not be reached ({type(error).__name__}).") from error
    except (ValueError, TypeError, KeyError):
        raise ToolError(f"{service} sent something other than search results.") from None

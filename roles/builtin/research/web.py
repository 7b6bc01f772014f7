"""The tools that search and read the web."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated

from anyio.to_thread import run_sync
from pydantic import Field

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ToolError
from planact.core.llm.tokens import leading
from planact.roles.builtin.research import formats
from planact.roles.builtin.research.fetching import Fetcher
from planact.roles.tools.context import ToolContext
from planact.roles.tools.tool import OpenToolset, Tool, Toolset, tool

WebSearch = Callable[[str, int], Awaitable[Sequence[JsonObject]]]
"""Takes a query and a limit, and returns results with `url`, `title` and `content`."""

_SNIPPET_CHARACTERS = 600
_FORMATS: dict[str, formats.Format] = {
    "text/html": "html", "application/xhtml+xml": "html", "application/pdf": "pdf",
    "application/json": "text", "application/xml": "text",
}  # fmt: skip


class Web(Toolset):
    def __init__(
        self, search: WebSearch | None, hosts: Sequence[str], private_hosts: Sequence[str], seconds: float
    ) -> None:
        for given in (hosts, private_hosts):
            if isinstance(given, str) or any("/" in host or host.count(":") == 1 for host in given):
                raise ConfigError("researcher(): hosts are a list of bare names, such as ['*.python.org'].")
        if search is not None and not callable(search):
            raise ConfigError("researcher(): web_search is SearXNG(url), Tavily() or an async function.")
        self._search = search
        self._hosts = [*hosts, *private_hosts]
        self._fetcher = Fetcher(tuple(hosts), tuple(private_hosts), seconds)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        seconds = self._fetcher.seconds
        tools: list[Tool] = [tool(self.search_web, effect="read", timeout=seconds)] if self._search else []
        if self._hosts:
            tools.append(tool(self.fetch_page, effect="read", timeout=2 * seconds + 10))
        yield OpenToolset(tools, f"Web hosts that may be fetched: {', '.join(self._hosts)}" if self._hosts else "")

    async def search_web(
        self, query: str, context: ToolContext, limit: Annotated[int, Field(ge=1, le=20)] = 5
    ) -> list[JsonObject]:
        """Search the web. Returns each result's URL as its source, its title and a snippet; may be empty.

        Args:
            query: A few keywords. They leave this machine, so include nothing confidential.
            limit: The most results to return.
        """
        assert self._search
        found = [
            {
                "source": result["url"],
                "title": str(result.get("title") or ""),
                "text": str(result.get("content") or "")[:_SNIPPET_CHARACTERS],
            }
            for result in await self._search(query, limit)
            if isinstance(result.get("url"), str) and (not self._hosts or self._fetcher.allows(result["url"]))
        ]
        return leading(found[:limit], context.room) or found[:1]

    async def fetch_page(self, url: str) -> JsonObject:
        """Get the text of a web page or an online PDF. Scripts are not run.

        Args:
            url: A full http:// or https:// address on an allowed host.
        """
        page = await self._fetcher.fetch(url)
        kind = _FORMATS.get(page.media_type, "text" if page.media_type.startswith("text/") else None)
        if kind is None:
            raise ToolError(f"The page is {page.media_type}, which has no text to read.")
        try:
            text, notice = await run_sync(
                formats.text_of, page.body, kind, page.charset, page.url, abandon_on_cancel=True
            )
        except (ValueError, ConfigError) as error:
            raise ToolError(f"The page cannot be read: {error}") from error
        fields = {"source": page.url, "redirected_from": url if page.url != url else None, "warning": notice}
        return {name: value for name, value in fields.items() if value} | {"text": text}

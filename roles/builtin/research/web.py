"""The tools that search and read the web."""

import codecs
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from planact.core.data.files import UNKNOWN_TYPE, File
from planact.core.data.json import JsonObject
from planact.core.documents.reading import document_of
from planact.core.errors import ConfigError, ToolError, Unreadable
from planact.core.llm.tokens import leading
from planact.roles.builtin.research.fetching import Fetched, Fetcher
from planact.roles.tools.context import ToolContext
from planact.roles.tools.tool import OpenToolset, Tool, Toolset, tool

WebSearch = Callable[[str, int], Awaitable[Sequence[JsonObject]]]
"""Takes a query and a limit, and returns results with `url`, `title` and `content`."""

_SNIPPET_CHARACTERS = 600
_LARGER_ENCODINGS = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}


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
        tools: list[Tool] = []
        if self._search:
            tools.append(tool(self.search_web, effect="read", trusted=False, timeout=seconds))
        if self._hosts:
            tools.append(tool(self.fetch_page, effect="read", trusted=False, timeout=2 * seconds + 10))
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
        """Get the text of a web page or an online document. Scripts are not run.

        Args:
            url: A full http:// or https:// address on an allowed host.
        """
        page = await self._fetcher.fetch(url)
        if page.media_type.startswith(("image/", "audio/", "video/")):
            raise ToolError(f"The page is {page.media_type}, which has no text to read.")
        try:
            document = await document_of(_as_file(page), encoding=_known(page.charset), url=page.url)
        except Unreadable as error:
            raise ToolError(f"The page cannot be read: {error.reason}.") from error
        if document.is_all_scans:
            raise ToolError("The page is a scan, which has no text to read.")
        fields = {"source": page.url, "redirected_from": url if page.url != url else None, "warning": document.notice}
        return {name: value for name, value in fields.items() if value} | {"text": document.text}


def _as_file(page: Fetched) -> File:
    """The server's word for its type counts. Only where that says nothing does the address give its name."""
    if page.media_type == UNKNOWN_TYPE or not re.fullmatch(r"[\w.+-]+/[\w.+-]+", page.media_type, re.ASCII):
        return File(page.body, urlsplit(page.url).path)
    return File(page.body, media_type=page.media_type)


def _known(charset: str | None) -> str | None:
    """A server may name any charset. Browsers read some as the larger ones that people mean by them."""
    with suppress(LookupError):
        if charset and b"a".decode(charset, "ignore") and (name := codecs.lookup(charset).name) != "utf-8":
            return _LARGER_ENCODINGS.get(name, name)
    return None

"""The tools that search and read a folder."""

import logging
import sqlite3
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from pydantic import Field

from planact.core.data.json import JsonObject, digest
from planact.core.documents.folders import default_cache, rows_of, usable_name
from planact.core.errors import ConfigError, PlanactError, ToolError, unknown
from planact.core.journal import keys
from planact.core.llm.tokens import estimate_tokens, fits, leading
from planact.core.stoppable_thread import stoppable
from planact.roles.builtin.research.index import VERSION, Index, Passage, title_of
from planact.roles.retrieval.embedders import Embedder, EmbeddingError, packed_vectors
from planact.roles.retrieval.search_terms import parse_query
from planact.roles.tools.context import ToolContext
from planact.roles.tools.paging import Offset
from planact.roles.tools.paging import page as excerpt_that_fits
from planact.roles.tools.tool import OpenToolset, Toolset, tool

logger = logging.getLogger("planact.roles")

_NAMES_TOKENS = 400
_PROBLEMS_TOKENS = 300
_EMBEDDED_AT_ONCE = 256
_QUICK_SCAN_SECONDS = 0.5
_REST_PER_SCAN = 10
_TOOL_SECONDS = 300  # a call may first have to index what has changed

Page = Annotated[int, Field(ge=0)]


class Documents(Toolset):
    def __init__(self, root: Path, embedder: Embedder | None, cache: Path | None, encoding: str | None) -> None:
        self.paths_read = [root]
        self._root = root
        self._embedder = embedder
        self._cache = cache
        self._encoding = encoding

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        try:
            cache = self._cache or default_cache()
            name = digest([VERSION, str(self._root), self._embedder and self._embedder.name, self._encoding])
            index = Index(self._root, cache / f"documents-{name}.sqlite", self._encoding)
            await run_sync(index.create)
            folder = _DocumentTools(index, self._embedder)
            await folder.refresh()
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(
                f"The index of {self._root} cannot be written ({error}): set PLANACT_CACHE to a folder that can."
            ) from error
        except EmbeddingError as error:
            raise ConfigError(str(error)) from error
        tools: list[Callable[..., object]] = [folder.search_documents, folder.read_document, folder.list_documents]
        contents = await run_sync(index.contents)
        if all(problem for problem, _ in contents.values()):
            logger.warning("%s holds no document that can be read.", self._root)
        declared = [tool(each, effect="read", harmless=True, timeout=_TOOL_SECONDS) for each in tools]
        yield OpenToolset(declared, _listing(contents))


class _DocumentTools:
    def __init__(self, index: Index, embedder: Embedder | None) -> None:
        self._index = index
        self._embedder = embedder
        self._refreshing = anyio.Lock()
        self._fresh_until = 0.0

    async def refresh(self) -> None:
        """Catch up with the folder before every call, or now and then where looking takes long."""
        async with self._refreshing:
            if (started := time.monotonic()) < self._fresh_until:
                return
            changed = await stoppable(self._index.refresh)
            if not changed and (took := time.monotonic() - started) > _QUICK_SCAN_SECONDS:
                self._fresh_until = time.monotonic() + took * _REST_PER_SCAN
            done = 0
            while self._embedder and (waiting := await run_sync(self._index.unembedded, _EMBEDDED_AT_ONCE)):
                texts = [f"{title_of(passage.source)}\n{passage.text}" for _, passage in waiting]
                await run_sync(self._index.store_vectors, waiting, await packed_vectors(self._embedder, texts))
                done += len(waiting)
                logger.info("Embedded %s passages", f"{done:,}")

    async def search_documents(
        self, query: str, context: ToolContext, limit: Annotated[int, Field(ge=1, le=20)] = 5, title: str = ""
    ) -> list[JsonObject]:
        """Find passages in the user's documents, best first, or []. unmatched_words are in no document at all.

        Args:
            query: Words likely to be in the passage, in its language. "Quotes" or +word insist on a match.
            limit: The most passages to return, each of up to 1,000 characters.
            title: Search only documents whose names have these words.
        """
        try:
            await self.refresh()
            vector = await self._vector(self._embedder, query or title) if self._embedder else None
        except PlanactError as error:
            raise ToolError(str(error)) from error
        passages, unmatched = await run_sync(self._index.search, parse_query(query, title_of(title)), vector, limit)
        found = [_fields_of(passage) | ({"unmatched_words": unmatched} if unmatched else {}) for passage in passages]
        # A source counts as read once it is returned, so return no more than a model is shown.
        return leading(found, context.room) or found[:1]

    async def _vector(self, embedder: Embedder, query: str) -> bytes:
        (vector,) = await packed_vectors(embedder, [query])
        if await run_sync(self._index.drop_vectors_unlike, vector):
            self._fresh_until = 0
            await self.refresh()
        return vector

    async def read_document(self, source: str, context: ToolContext, offset: Offset = 0, page: Page = 0) -> JsonObject:
        """Read a document's text, as much as fits. To read it all, go on from next_offset until there is none.

        Args:
            source: The document's name, exactly as listed or as search_documents gave it.
            page: Start at this page, in a document that has pages.
        """
        try:
            await self.refresh()
        except PlanactError as error:
            raise ToolError(str(error)) from error
        contents = await run_sync(self._index.contents)
        if (source := usable_name(source)) not in contents:
            raise ToolError(unknown("document", source, contents))
        if problem := contents[source][0]:
            raise ToolError(f"{source} cannot be read: {problem}.")
        starts = await run_sync(self._index.page_starts, source)
        if page > max(len(starts), 1):
            has = f"{len(starts):,} pages" if starts else "no pages: go on from next_offset"
            raise ToolError(f"{source} has {has}.")
        if page and starts and not offset:
            offset = starts[page - 1]
        text, length = await run_sync(self._index.excerpt, source, offset, context.room * 4)
        result: JsonObject = {"source": source}
        if notice := contents[source][1]:
            result["warning"] = notice
        excerpt = excerpt_that_fits(text, offset, length, context.room - estimate_tokens(notice or ""))
        if starts:
            last = bisect_right(starts, offset + len(excerpt["text"]) - 1)
            result |= {"page": bisect_right(starts, offset), "last_page": last, "page_count": len(starts)}
        return result | excerpt

    async def list_documents(self, context: ToolContext, pattern: str = "*") -> Sequence[Mapping[str, object]]:
        """List the documents, each with its name and file. A task with for_each over this reads every one whole.

        Use that, and not a search, for a question about all or each of them.

        Args:
            pattern: Only names that match, such as `2026/*` or `*.pdf`.
        """
        entries = await run_sync(self._index.entries)
        wanted = usable_name(pattern).lower().replace("**/", "*")
        chosen = {name: entry for name, entry in entries.items() if fnmatchcase(name.lower(), wanted)}
        if entries and not chosen:
            raise ToolError(f"No document matches {pattern!r}. Some of their names: {_some([*entries], _NAMES_TOKENS)}")
        if keys.place_of_call(context.key):  # a specialist cannot fan out, so no file need be copied into the run
            return [{"name": name} for name in chosen]
        return await stoppable(partial(rows_of, chosen))


def _fields_of(passage: Passage) -> JsonObject:
    return {name: value for name, value in passage._asdict().items() if value is not None}


def _listing(contents: dict[str, tuple[str | None, str | None]]) -> str:
    """The names are given only if they all fit, since a model takes some of them for all there is."""
    names = [source for source, (problem, _) in contents.items() if not problem]
    listed = ", ".join(names)
    lines = [f"Documents ({len(names):,}): {listed if fits(listed, _NAMES_TOKENS) else 'search or list them'}"]
    for position, heading in enumerate(("Not searchable", "Perhaps misread")):
        if entries := [f"{source} ({said[position]})" for source, said in contents.items() if said[position]]:
            lines.append(f"{heading} ({len(entries):,}): {_some(entries, _PROBLEMS_TOKENS)}")
            logger.warning("%s", lines[-1])
    return "\n".join(lines)


def _some(entries: list[str], tokens: int) -> str:
    shown = leading(entries, tokens)
    return ", ".join([*shown, "…"] if len(shown) < len(entries) else shown)

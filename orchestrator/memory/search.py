"""Finding the memories that bear on a goal: by words, and with an embedder also by meaning. It reads one shelf only."""

import logging
import math
from dataclasses import dataclass

import anyio.to_thread

from planact.memory.storage import MemoryEntry, MemoryKind, MemoryStorage, marks
from planact.memory.words import words_of
from planact.roles.retrieval.embedders import Embedder, EmbeddingError, packed_vectors
from planact.roles.retrieval.ranking import fuse, nearest

logger = logging.getLogger("planact.memory")

_CANDIDATES = 30
_QUERY_CHARACTERS = 2_000
_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True)
class Closeness:
    """How near a memory must be, in either way, to be offered at all."""

    shared_words: float
    """As a share of the two texts' mean number of words."""
    cosine: float


RELATED = Closeness(0, 0.3)
SIMILAR = Closeness(0.4, 0.6)


class Search:
    def __init__(self, archive: MemoryStorage, query: str, embedder: Embedder | None) -> None:
        self._archive, self._query = archive, archive.store.query
        self._text, self._embedder = query[:_QUERY_CHARACTERS], embedder
        self._words: list[str] | None = None
        self._vector: bytes | None = None

    async def best(self, kind: MemoryKind, closeness: Closeness, limit: int) -> list[MemoryEntry]:
        shelf = self._archive.shelf(kind)
        [(size, words)] = await self._query("SELECT count(*), sum(words) FROM memories WHERE shelf = ?", [shelf])
        if not size:
            return []
        rankings = [await self._by_words(shelf, size, max(int(words) / size, 1), closeness.shared_words)]
        if self._embedder and self._text.strip():
            try:
                rankings.append(await self._by_meaning(shelf, self._embedder, closeness.cosine))
            except EmbeddingError as error:
                logger.warning("Memory is searched by words alone this time. %s", error)
                self._embedder = None
        return await self._archive.by_number(fuse(*rankings)[:limit])

    async def _by_words(self, shelf: str, size: int, mean_words: float, least: float) -> list[int]:
        """BM25, with each word counted once."""
        if self._words is None:
            self._words = await anyio.to_thread.run_sync(words_of, self._text)
        if not (words := self._words):
            return []
        spread = await self._query(
            f"SELECT word, count(*) FROM memory_words WHERE shelf = ? AND word IN ({marks(words)}) GROUP BY word",
            [shelf, *words],
        )
        if not spread:
            return []
        weights = ", ".join(f"(?, {math.log((size + 1) / (uses + 0.5)):.6f})" for _, uses in spread)
        rows = await self._query(
            f"WITH wanted (word, weight) AS (VALUES {weights}) "
            "SELECT number FROM wanted CROSS JOIN memory_words AS found CROSS JOIN memories "
            "WHERE found.shelf = ? AND found.word = wanted.word AND number = found.memory GROUP BY number "
            f"HAVING 2 * count(*) >= {least} * (words + {len(words)}) "
            f"ORDER BY sum(weight) / (1.3 + 0.9 * words / {mean_words:.6f}) DESC, number DESC LIMIT {_CANDIDATES}",
            [*(word for word, _ in spread), shelf],
        )
        return [number for (number,) in rows]

    async def _by_meaning(self, shelf: str, embedder: Embedder, least: float) -> list[int]:
        self._vector = self._vector or (await packed_vectors(embedder, [self._text]))[0]
        # An endpoint can put another model behind the same name; one of another size, at least, is noticed.
        model = f"{embedder.name}/{len(self._vector)}"
        await self._embed_missing(shelf, embedder, model)
        rows = await self._query("SELECT number, vector FROM memories WHERE shelf = ? AND embedder = ?", [shelf, model])
        candidates = ((number, vector) for number, vector in rows if len(vector) == len(self._vector or b""))
        ranked = await anyio.to_thread.run_sync(nearest, self._vector, candidates, _CANDIDATES)
        return [number for number, cosine in ranked if cosine >= least]

    async def _embed_missing(self, shelf: str, embedder: Embedder, model: str) -> None:
        """Here and not when a memory is kept, so that adding one needs no model, and the model can be changed."""
        missing = await self._query(
            "SELECT number, text FROM memories WHERE shelf = ? AND coalesce(embedder, '') <> ? "
            f"ORDER BY number DESC LIMIT {_EMBEDDED_AT_ONCE}",
            [shelf, model],
        )
        if not missing:
            return
        vectors = await packed_vectors(embedder, [text for _, text in missing])
        await self._query(
            f"WITH fresh (memory, packed) AS (VALUES {', '.join(f'({number:d}, ?)' for number, _ in missing)}) "
            "UPDATE memories SET embedder = ?, vector = packed FROM fresh WHERE number = memory",
            [*vectors, model],
        )

"""Ranking by vectors, and making one ranking of several."""

import heapq
import math
import operator
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_FUSION_DAMPING = 60  # the constant of Cormack, Clarke and Büttcher's reciprocal rank fusion


def fuse(*rankings: Sequence[Key]) -> list[Key]:
    """Reciprocal rank fusion, which needs no comparable scores. The earlier ranking wins a tie."""
    scores: dict[Key, float] = defaultdict(float)
    for ranking in rankings:
        for rank, key in enumerate(ranking, 1):
            scores[key] += 1 / (_FUSION_DAMPING + rank)
    return sorted(scores, key=lambda key: -scores[key])


def pack(vector: Sequence[float]) -> bytes:
    """A vector for storing: scaled to length 1, in 32-bit floats."""
    length = math.hypot(*vector) or 1
    return array("f", [part / length for part in vector]).tobytes()


class Vectors(Generic[Key]):
    """Packed vectors in one block of memory, which NumPy compares in one product where it is installed."""

    def __init__(self, vectors: Iterable[tuple[Key, bytes]]) -> None:
        self._keys: list[Key] = []
        self._sizes: set[int] = set()
        self._block = bytearray()
        for key, vector in vectors:
            self._keys.append(key)
            self._sizes.add(len(vector))
            self._block += vector

    def nearest(self, query: bytes, limit: int, among: Iterable[Key] | None = None) -> list[tuple[Key, float]]:
        """The keys of the most similar, with their cosine, best first."""
        if self._sizes - {len(query)}:
            raise ValueError("the stored vectors come from another embedding model")
        scored: Iterable[tuple[Key, float]] = zip(self._keys, self._products(query), strict=True)
        if among is not None:
            scored = compress(scored, map(set(among).__contains__, self._keys))
        return heapq.nlargest(limit, scored, key=operator.itemgetter(1))

    def _products(self, query: bytes) -> list[float]:
        wanted, parts = array("f", query), memoryview(self._block).cast("f")
        try:
            import numpy
        except ImportError:
            size = len(wanted)
            return [sum(map(operator.mul, wanted, parts[at : at + size])) for at in range(0, len(parts), size)]
        products: list[float] = (numpy.asarray(parts).reshape(-1, len(wanted)) @ numpy.asarray(wanted)).tolist()
        return products


def nearest(query: bytes, candidates: Iterable[tuple[Key, bytes]], limit: int) -> list[tuple[Key, float]]:
    """For vectors that are searched once."""
    return Vectors(candidates).nearest(query, limit)

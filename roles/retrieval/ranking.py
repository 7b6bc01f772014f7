"""Ranking by vectors, and making one ranking of several."""

import heapq
import math
import operator
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)

_FUSION_DAMPING = 60  # the constant of Cormack, Clarke and Büttcher's reciprocal rank fusion
_BATCH = 2048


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


def nearest(query: bytes, candidates: Iterable[tuple[Key, bytes]], limit: int) -> list[tuple[Key, float]]:
    """The keys of the most similar packed vectors, with their cosine, best first. Candidates are streamed."""
    return heapq.nlargest(limit, _similarities(query, iter(candidates)), key=operator.itemgetter(1))


def _similarities(query: bytes, candidates: Iterator[tuple[Key, bytes]]) -> Iterator[tuple[Key, float]]:
    while batch := list(islice(candidates, _BATCH)):
        keys, vectors = zip(*batch, strict=True)
        if any(len(vector) != len(query) for vector in vectors):
            raise ValueError("the stored vectors come from another embedding model")
        yield from zip(keys, _products(query, vectors), strict=True)


def _products(query: bytes, vectors: Sequence[bytes]) -> list[float]:
    try:
        import numpy
    except ImportError:
        wanted = array("f", query).tolist()
        return [sum(map(operator.mul, wanted, array("f", vector))) for vector in vectors]
    matrix = numpy.frombuffer(b"".join(vectors), numpy.float32).reshape(len(vectors), -1)
    return list(map(float, matrix @ numpy.frombuffer(query, numpy.float32)))

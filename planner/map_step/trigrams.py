"""Finding the rows that are spelt most like a given one, by the TF-IDF of their three-letter pieces."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

_NOT_LETTERS = re.compile(r"[^\w\s]|_")
_FULL_WEIGHT = 60  # a field with more pieces, such as a description, counts no more than a name of this many
_MOST_VISITS = 20_000  # the rarest pieces tell the most, so in a very large table the commonest are never looked up


class TrigramIndex:
    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        """Each row is the texts of its fields."""
        pieces = [_pieces(row) for row in rows]
        counts = Counter(piece for row in pieces for piece in row)
        self._rarity = {piece: math.log(1 + len(rows) / number) for piece, number in counts.items()}
        self._rows_with: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for index, row in enumerate(pieces):
            length = math.hypot(*(weight * self._rarity[piece] for piece, weight in row.items()))
            for piece, weight in row.items():
                self._rows_with[piece].append((index, weight * self._rarity[piece] / length))

    def nearest(self, row: Sequence[str], limit: int) -> list[int]:
        pieces, visits = _pieces(row), 0
        scores: defaultdict[int, float] = defaultdict(float)
        for piece in sorted(pieces.keys() & self._rarity.keys(), key=lambda piece: (-self._rarity[piece], piece)):
            if visits > _MOST_VISITS:
                break
            weight, rows = pieces[piece] * self._rarity[piece], self._rows_with[piece]
            visits += len(rows)
            for index, share in rows:
                scores[index] += weight * share
        return heapq.nlargest(limit, scores, key=scores.__getitem__)


def _pieces(row: Sequence[str]) -> dict[str, float]:
    """Punctuation is dropped, so that PS-LX350 and PSLX350 are one word."""
    weights: dict[str, float] = {}
    for text in row:
        words = (f" {word} " for word in _NOT_LETTERS.sub("", unicodedata.normalize("NFKD", text.casefold())).split())
        pieces = sorted({word[start : start + 3] for word in words for start in range(len(word) - 2)})
        weight = min(_FULL_WEIGHT / max(len(pieces), 1), 1)
        for piece in pieces:
            weights[piece] = max(weights.get(piece, 0), weight)
    return weights

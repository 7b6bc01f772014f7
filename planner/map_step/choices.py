"""`choose_from`: a map step whose result is one row of another table, or None."""

import asyncio
from collections.abc import Iterable
from functools import cached_property

from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.llm.tokens import estimate_tokens, fits
from planact.core.offload import sized
from planact.planner.map_step.trigrams import TrigramIndex
from planact.planner.schema import choice, optional
from planact.roles.retrieval.embedders import Embedder
from planact.roles.retrieval.ranking import Vectors, fuse, pack

CHOICES = "choices"
"""The name under which an item is shown its nearest rows."""

_SHORT_ROWS = 200
_SHORT_TOKENS = 4_000
_NEAREST = 10
_EMBEDDED_AT_ONCE = 256
_EMBEDDED_CHARACTERS = 4_000  # of a document, since an embedder refuses a long text
_BY_NUMBER = "Choose the one of the choices that fits, and give its number as the result, or null if none does."
_BY_NAME = "Choose the one value that fits, exactly as it is written, or null if none does."


class Choices:
    def __init__(self, rows: list[Json], embedder: Embedder | None, *, is_replay: bool) -> None:
        """In a replay the recorded choice stands, since an embedder may have shown the item other rows."""
        self.rows, self._embedder, self._is_replay = rows, embedder, is_replay
        self.is_short = len(rows) <= _SHORT_ROWS and fits(dumps(rows), _SHORT_TOKENS)
        """A short list is shown whole, once. Of a long one, each item is shown the nearest rows."""
        self._labels = _labels_of(rows) if self.is_short else None
        self._indexing = asyncio.Lock()
        self._index: TrigramIndex | None = None
        self._vectors: Vectors[int] | None = None

    @property
    def instructions(self) -> str:
        return _BY_NAME if self._labels else _BY_NUMBER

    @property
    def schema(self) -> JsonObject:
        return optional(choice(self._labels) if self._labels else {"type": "integer"})

    @property
    def shared(self) -> JsonObject:
        """What all items are shown. Labels are in the schema."""
        return {CHOICES: self._numbered(range(len(self.rows)))} if self.is_short and not self._labels else {}

    @cached_property
    def tokens_an_item(self) -> int:
        some = self.rows[:: max(len(self.rows) // 100, 1)]
        return 0 if self.is_short else _NEAREST * estimate_tokens(dumps(some)) // len(some)

    async def nearest(self, item: Json) -> JsonObject:
        """By number. They are found by their letters, and by their meaning too if there is an embedder."""
        async with self._indexing:
            if self._index is None:
                texts = [words_of(row) for row in self.rows]
                self._vectors = await self._embedded([" ".join(each) for each in texts])
                self._index = await sized(len(texts), lambda: TrigramIndex(texts))
        text = words_of(item)
        found = self._index.nearest(text, _NEAREST)
        if self._embedder and self._vectors:
            (vector,) = await self._embedder.embed([" ".join(text)[:_EMBEDDED_CHARACTERS]])
            found = fuse(found, [index for index, _ in self._vectors.nearest(pack(vector), _NEAREST)])[:_NEAREST]
        return self._numbered(found)

    def chosen(self, answer: Json, shown: JsonObject) -> Json:
        """The row that a reply names. Raises ValueError."""
        if answer is None:
            return None
        if self._labels:
            if isinstance(answer, str) and answer in self._labels:
                return self._labels[answer]
            raise ValueError(f"{dumps(answer)[:80]} is none of the values; give one exactly as it is written, or null")
        number = as_text(answer)
        is_row = number.isdecimal() and len(number) < 10 and 1 <= int(number) <= len(self.rows)
        if is_row and (self.is_short or self._is_replay or number in shown[CHOICES]):
            return self.rows[int(number) - 1]
        raise ValueError("give the number of one of the choices, or null")

    def _numbered(self, indexes: Iterable[int]) -> JsonObject:
        return {str(index + 1): self.rows[index] for index in indexes}

    async def _embedded(self, texts: list[str]) -> "Vectors[int] | None":
        if self._embedder is None:
            return None
        vectors: list[bytes] = []
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            vectors += map(pack, await self._embedder.embed(texts[start : start + _EMBEDDED_AT_ONCE]))
        return Vectors(enumerate(vectors))


def _labels_of(rows: list[Json]) -> dict[str, Json] | None:
    """A list of texts, or a table with one column of them, is chosen from by name."""
    names = [next(iter(row.values())) if isinstance(row, dict) and len(row) == 1 else row for row in rows]
    return dict(zip(names, rows, strict=True)) if rows and all(isinstance(name, str) for name in names) else None


def words_of(value: Json) -> list[str]:
    """The texts in a row."""
    if isinstance(value, dict | list):
        return [text for entry in (value.values() if isinstance(value, dict) else value) for text in words_of(entry)]
    return [] if value is None or isinstance(value, bool) else [str(value)]

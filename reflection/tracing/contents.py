"""What a source holds: its numbers, its dates and its text, each gathered once and only when it is needed."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from planact.core.data.deferred import loaded
from planact.core.data.json import Json, JsonObject
from planact.core.data.tables import is_table
from planact.reflection.tracing.figures import Figure, Range
from planact.reflection.tracing.spellings import ENGLISH_MONTH, NUMBER, dates_in, readings_of, spelled_out

ID_NAME = re.compile(r"(?:\b|_)(?i:id|key|pk|page|offset|version)s?\Z|[a-z]I[dD]s?\Z")
"""Of a field whose numbers are labels, and no amounts."""

_NUMBER = re.compile(NUMBER)
_PLAIN_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,20})?")
_LABELS = re.compile(
    r"(?=\d)(?:\d{4}-\d\d(?:-\d\d)?|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?:\d\d(?::\d\d)?(?:\.\d+)?"
    rf"|\d\d?(?= (?i:{ENGLISH_MONTH}) \d{{4}})|\d\d?(?=, \d{{4}}\b))(?!\d)"
)
_NO_AMOUNTS = re.compile(r"[0-9a-f]{24,}|(?: BY \d(?: ?, ?\d)*|, ?\d\))(?![\d.])")
"""A digest, and a query's own digits, as in `round(x, 2) … GROUP BY 1`."""


@dataclass(frozen=True, eq=False)
class Source:
    """Something that a run was given or found."""

    held: Json
    """Its value, or the Deferred that reads it."""
    key: str | None = None
    """Of the step or the task that found it. None for what the run was given."""
    tool: str = ""
    arguments: JsonObject | None = None
    is_wording: bool = False
    """Whether it only words the job, as instructions and schemas do. Nothing is worked out from its numbers."""

    @property
    def value(self) -> Json:
        return loaded(self.held)

    @cached_property
    def text(self) -> str:
        """All its strings and the names of its fields, a line each."""
        return "\n".join([*self._parts.texts, *self._parts.id_texts])

    @cached_property
    def amounts(self) -> list[float]:
        """Without their signs, since an answer says "fell by 940" for -940."""
        text = _NO_AMOUNTS.sub(" ", "\n".join(self._parts.texts))
        return [*self._parts.numbers, *numbers_in(_LABELS.sub(" ", text)), *{value for value, _ in spelled_out(text)}]

    @cached_property
    def labels(self) -> list[float]:
        """Its ids, and the parts of its dates and times."""
        parts = " ".join([*_LABELS.findall("\n".join(self._parts.texts)), *self._parts.id_texts])
        return [*self._parts.ids, *map(float, set(re.findall(r"\d{1,30}", parts)))]

    @cached_property
    def dates(self) -> set[date]:
        return {reading for written in dates_in(self.text) for reading in written.readings}

    @cached_property
    def _parts(self) -> "_Parts":
        parts = _Parts()
        parts.add([self.value], is_id=False)
        return parts


class _Parts:
    def __init__(self) -> None:
        self.numbers: list[float] = []
        self.ids: list[float] = []
        self.texts: dict[str, None] = {}
        self.id_texts: dict[str, None] = {}

    def add(self, values: Sequence[Json], *, is_id: bool) -> None:
        """The values of one field are taken together, so that a long table costs little more than its cells."""
        numbers, texts = (self.ids, self.id_texts) if is_id else (self.numbers, self.texts)
        fields: dict[str, list[Json]] = {}
        listed: list[Json] = []
        for value in values:
            if isinstance(value, str):
                texts[value] = None
            elif isinstance(value, int | float):
                if not isinstance(value, bool) and abs(value) < 1e30:
                    numbers.append(abs(value))
            elif isinstance(value, list):
                listed += value
            elif is_table(value):
                for name, *cells in zip(value["columns"], *value["rows"], strict=True):
                    fields.setdefault(str(name), []).extend(cells)
                listed += value.get("warnings") or ()
            elif isinstance(value, dict):
                for name, entry in value.items():
                    fields.setdefault(name, []).append(entry)
        if listed:
            self.add(listed, is_id=is_id)
        for name, entries in fields.items():
            self.texts[name] = None
            self.add(entries, is_id=bool(ID_NAME.search(name)))


def numbers_in(text: str) -> list[float]:
    """In every way that they can be read. `12,345` may also be two cells of a CSV file."""
    numbers = []
    for spelling in dict.fromkeys(_NUMBER.findall(text)):
        numbers += [reading.value for reading in readings_of(spelling)]
    if "," in text or " " in text:
        # A number that follows a comma and has three digits is seldom a cell of its own.
        cells = re.sub(r"(?<![\d,])\d{1,3}(?:,\d{3})+(?:\.\d+)?(?![\d,])", " ", text)
        numbers += map(float, set(_PLAIN_NUMBER.findall(cells)))
    return list(dict.fromkeys(numbers))


class NumberIndex:
    """The numbers of some sources, in order of size."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def find(self, figure: Figure) -> tuple[float, list[Source]] | None:
        """A number that the figure stands for, and the sources that hold it."""
        # "8 customers" is no rounding of 7.92.
        is_count = figure.is_exact and (figure.is_quantity or figure.value < 10)
        ranges = [(figure.value, figure.value)] if is_count else figure.ranges
        return _first_in(ranges, *self._amounts) or (None if figure.is_quantity else _first_in(ranges, *self._labels))

    @cached_property
    def _amounts(self) -> tuple[list[float], dict[float, list[Source]]]:
        return _sorted([(source, source.amounts) for source in self._sources])

    @cached_property
    def _labels(self) -> tuple[list[float], dict[float, list[Source]]]:
        return _sorted([(source, source.labels) for source in self._sources])


def _first_in(
    ranges: Sequence[Range], numbers: list[float], holders: dict[float, list[Source]]
) -> tuple[float, list[Source]] | None:
    """Within a range, the number that is nearest to its middle."""
    for low, high in ranges:
        middle = (low + high) / 2
        position = bisect_left(numbers, middle)
        if near := [number for number in numbers[max(position - 1, 0) : position + 1] if low <= number <= high]:
            nearest = min(near, key=lambda number: abs(number - middle))
            return nearest, holders[nearest]
    return None


def _sorted(held: list[tuple[Source, list[float]]]) -> tuple[list[float], dict[float, list[Source]]]:
    holders: dict[float, list[Source]] = {}
    for source, numbers in held:
        for number in set(numbers):
            holders.setdefault(number, []).append(source)
    return sorted(holders), holders

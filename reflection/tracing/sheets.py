"""The lists and tables in a run's sources, and what can be counted or added up in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice, pairwise, permutations
from math import fsum
from statistics import median
from typing import NamedTuple

from planact.core.data.json import Json
from planact.core.data.tables import is_table
from planact.reflection.tracing.contents import ID_NAME, Source

_DECIMAL = re.compile(r"[$€£¥]?(-?\d{1,3}(?:,\d{3})+(?:\.\d+)?|-?\d{1,30}(?:\.\d+)?)%?")
_WORD = re.compile(r"[^\W_]+")
_YEARS = frozenset(range(1990, 2040))
_LONGEST_LABEL = 80
_MOST_GROUPS = 50
_MOST_LEADING = 20
_MOST_MULTIPLIED = 3
_DEEPEST = 4


class Value(NamedTuple):
    """A number, and the sources that it is in or was worked out from."""

    number: float
    sources: Sequence[Source] = ()
    is_percent: bool = False


class Summary(NamedTuple):
    """Of a set of rows, or of several sets."""

    counts: Sequence[Value]
    sums: Sequence[Value]
    means: Sequence[Value]

    @classmethod
    def of_all(cls, parts: Iterable["Summary"]) -> "Summary":
        counts, sums, means = list[Value](), list[Value](), list[Value]()
        for part in parts:
            counts += part.counts
            sums += part.sums
            means += part.means
        return cls(counts, sums, means)


class Sheet:
    """Rows with the same fields. A list of numbers is one column, and an object of numbers is two."""

    def __init__(self, columns: dict[str, list[Json]], sources: Sequence[Source]) -> None:
        self.columns, self.sources = columns, sources
        self.length = max(map(len, columns.values()), default=0)
        self._summaries: dict[tuple[int, ...], Summary] = {}

    @cached_property
    def amounts(self) -> list[list[float | None]]:
        """The columns that hold amounts, and not ids or years, with None for any other cell."""
        columns = (list(map(_amount, cells)) for name, cells in self.columns.items() if not ID_NAME.search(name))
        return [cells for cells in columns if any(cell is not None and cell not in _YEARS for cell in cells)]

    @cached_property
    def totals(self) -> list[Value]:
        """Its length and the sum of each column. A single row is often a row of totals itself."""
        sums = self._values(fsum(filter(None, cells)) for cells in self.amounts)
        return [*self._values([self.length]), *sums] if self.length > 1 else sums

    @cached_property
    def summary(self) -> Summary:
        """Of all its rows, with each column's median and number of different texts, and sums of products."""
        whole = self._summary_of(range(self.length))
        different = [len(counts) for counts in self._counts if any(isinstance(cell, str) for cell in counts)]
        sums, means = list[float](), [median(cells) for cells in self.in_order if self.length > 2]
        for one, other in permutations(self.amounts[:_MOST_MULTIPLIED], 2) if self.length > 1 else ():
            sums.append(fsum(a * b for a, b in zip(one, other, strict=True) if a and b))
            means += [sums[-1] / weight] if (weight := fsum(filter(None, other))) else []
        return Summary.of_all([whole, Summary(self._values(different), self._values(sums), self._values(means))])

    @cached_property
    def leading_sums(self) -> list[Value]:
        """Of the first two rows, the first three, and so on."""
        leading = (list(accumulate(filter(None, cells[:_MOST_LEADING])))[1:] for cells in self.amounts)
        return self._values(number for sums in leading for number in sums)

    @cached_property
    def groups(self) -> Summary:
        """Of each set of rows that share a value."""
        parts = []
        for cells, counts in zip(self.columns.values(), self._counts, strict=True):
            if len(counts) <= _MOST_GROUPS and len(counts) < self.length:
                groups = defaultdict(list)
                for row, cell in enumerate(cells):
                    groups[cell if _is_scalar(cell) else None].append(row)
                parts += [self._summary_of(rows) for rows in groups.values() if len(rows) > 1 or len(groups) < 4]
        return Summary.of_all(parts)

    def summary_of(self, rows: tuple[int, ...]) -> Summary:
        if rows not in self._summaries:
            self._summaries[rows] = self._summary_of(rows)
        return self._summaries[rows]

    def _summary_of(self, rows: Sequence[int]) -> Summary:
        columns = ([cell for row in rows if (cell := cells[row]) is not None] for cells in self.amounts)
        present = [cells for cells in columns if len(cells) > 1]
        means = (fsum(cells) / len(cells) for cells in present)
        return Summary(self._values([len(rows)]), self._values(map(fsum, present)), self._values(means))

    def amounts_in(self, row: int) -> list[Value]:
        return self._values(cell for cells in self.amounts if (cell := cells[row]) is not None)

    def text_in(self, row: int) -> str:
        return "\n".join(cell for cells in self.columns.values() if isinstance(cell := cells[row], str))

    @cached_property
    def in_order(self) -> list[list[float]]:
        return [sorted(cell for cell in cells if cell is not None) for cells in self.amounts]

    @cached_property
    def neighbours(self) -> list[tuple[Value, Value]]:
        """In each column: every row with the next, the first with the last, and the largest with the smallest."""
        pairs = []
        for cells in self.amounts:
            present = [cell for cell in cells if cell is not None]
            pairs += [*pairwise(present[:_MOST_GROUPS]), (present[0], present[-1]), (max(present), min(present))]
        return [(Value(one, self.sources), Value(other, self.sources)) for one, other in pairs]

    def labels(self) -> Iterator[tuple[tuple[str, ...], list[int]]]:
        """The words of each short text in it, with the rows that have that text."""
        for cells in self.columns.values():
            rows = defaultdict(list)
            for row, cell in enumerate(cells):
                if isinstance(cell, str) and len(cell) <= _LONGEST_LABEL:
                    rows[cell].append(row)
            yield from ((words, found) for cell, found in rows.items() if (words := words_of(cell)))

    @cached_property
    def _counts(self) -> list[Counter[Json]]:
        return [Counter(filter(_is_scalar, cells)) for cells in self.columns.values()]

    def _values(self, numbers: Iterable[float]) -> list[Value]:
        return [Value(number, self.sources) for number in numbers]


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def sheets_of(sources: Sequence[Source], most: int) -> list[Sheet]:
    """The `most` first that are inside a source, and for each tool that was called again one with all its results."""
    inside = (Sheet(columns, [source]) for source in sources for columns in _tables_in(source.value, _DEEPEST))
    sheets, by_tool = list(islice(inside, most)), defaultdict(list)
    for source in sources:
        if source.arguments is not None:
            by_tool[source.tool].append(source)
    for calls in by_tool.values():
        if len(calls) > 1:
            rows = [(call.arguments or {}) | row for call in calls for row in _records_in(call.value)]
            sheets += [Sheet({"call": [None] * len(calls)}, calls), Sheet(_by_column(rows), calls)]
            sheets += [Sheet(columns, calls) for columns in _tables_below(_by_column(rows), _DEEPEST)]
    return [sheet for sheet in sheets if sheet.length]


def _tables_in(value: Json, depth: int) -> Iterator[dict[str, list[Json]]]:
    if not depth:
        return
    if isinstance(value, list) or is_table(value):
        columns = _by_column(_records_in(value))
        yield columns
        yield from _tables_below(columns, depth - 1)
    elif isinstance(value, dict):
        if len(value) > 1 and all(_amount(entry) is not None for entry in value.values()):
            yield {"name": list(value), "value": list(value.values())}
        elif len(value) > 1 and all(isinstance(entry, dict) for entry in value.values()):
            yield _by_column([entry | {"": name} for name, entry in value.items()])
        for entry in value.values():
            yield from _tables_in(entry, depth - 1)
    elif isinstance(value, str) and len(lines := value.strip().splitlines()) > 1:
        yield _by_column(_records_in([re.split(r"\s*(?:[;|\t]|,(?!\d{3}\b)|: )\s*", line) for line in lines]))


def _tables_below(columns: dict[str, list[Json]], depth: int) -> Iterator[dict[str, list[Json]]]:
    """The lists that the rows hold: all those of one field together, and each alone if they are few."""
    for cells in columns.values():
        if lists := [cell for cell in cells if isinstance(cell, list)]:
            yield from _tables_in([entry for each in lists for entry in each], depth)
            for each in lists if 1 < len(lists) <= _MOST_LEADING else ():
                yield from _tables_in(each, 1)


def _records_in(value: Json) -> list[dict[str, Json]]:
    if is_table(value):
        return [dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["rows"]]
    return [_record(entry) for entry in value] if isinstance(value, list) else [_record(value)]


def _record(entry: Json) -> dict[str, Json]:
    """The fields of an inner object become the row's own."""
    if isinstance(entry, list):
        return {str(position): cell for position, cell in enumerate(entry)}
    if not isinstance(entry, dict):
        return {"value": entry}
    inner = [(name, cell) for name, cell in entry.items() if isinstance(cell, dict)]
    return entry | {f"{name}.{field}": each for name, cell in inner for field, each in cell.items()} if inner else entry


def _by_column(rows: list[dict[str, Json]]) -> dict[str, list[Json]]:
    """Rows that share no fields would make a table of their number squared, so only the commonest fields are kept."""
    names = Counter(name for row in rows for name in row).most_common(_MOST_GROUPS)
    return {name: [row.get(name) for row in rows] for name, _ in names}


def _amount(cell: Json) -> float | None:
    if isinstance(cell, str):
        return float(found[1].replace(",", "")) if (found := _DECIMAL.fullmatch(cell)) else None
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < 1e30 else None


def _is_scalar(cell: Json) -> bool:
    return not isinstance(cell, list | dict)

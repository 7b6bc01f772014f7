"""A table's rows as the search for totals sees them. A long table is searched only if it shows some sign of one."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate, islice
from math import isclose
from typing import Any

from planact.core.tables.cells import Cell
from planact.core.tables.columns import Column
from planact.core.tables.reading.totals import (
    MOST_ROWS_BACKWARDS,
    MOST_ROWS_REORDERED,
    Entry,
    Totals,
    find_totals,
    has_sign_of_totals,
)
from planact.core.tables.spool import Batch, Spool

_SUMMED = ("number", "duration")
_COLUMNS = 60
_LABEL_COLUMNS = 4
_END_ROWS = 200  # So many at each end of a long table are looked at closely.
_BY_CHANCE = 100
_LARGEST = 1e300


def totals_in(spool: Spool) -> Totals:
    summed = [position for position, column in enumerate(spool.columns[:_COLUMNS]) if column.kind in _SUMMED]
    summed = [position for position in summed if not _is_numbering(spool, position)]
    if not summed or (spool.count > MOST_ROWS_REORDERED and not _may_have_totals(spool, summed)):
        return Totals([], [])
    return find_totals(list(_entries(spool, summed, range(spool.count))))


def _is_numbering(spool: Spool, position: int) -> bool:
    """Whether a column only counts the rows. Its third row is the sum of the first two, and no total."""
    batches = spool.batches_within(range(_END_ROWS))
    first = [value for _, _, batch in batches for value in spool.columns[position].convert(batch[position])][:_END_ROWS]
    return len(first) > 3 and first[0] in (0, 1) and first == list(range(int(first[0]), int(first[0]) + len(first)))


def _may_have_totals(spool: Spool, summed: list[int]) -> bool:
    """A first total stands near an end, or else it equals the sum of all the rows before it."""
    ends = range(_END_ROWS), range(spool.count - _END_ROWS, spool.count)
    if any(has_sign_of_totals(list(_entries(spool, summed, rows))) for rows in ends):
        return True
    batches = [batch for _, batch in spool.batches()] if spool.count <= MOST_ROWS_BACKWARDS else None
    forwards = batches or (batch for _, batch in spool.batches())
    backwards = ([cells[::-1] for cells in batch] for batch in reversed(batches or ()))
    return any(_has_running_sum(spool.columns, summed, each) for each in (forwards, backwards))


def _has_running_sum(columns: list[Column], summed: list[int], batches: Iterable[Batch]) -> bool:
    """Whether some amount is the sum of many before it. Near the start that happens by chance, as with 1, 2, 3."""
    totals, seen = dict.fromkeys(summed, 0.0), 0
    for batch in batches:
        for position, total in totals.items():
            amounts = _amounts(columns[position], batch[position])
            totals[position] += sum(amounts)
            if min(amounts) >= 0 and total > 2 * max(amounts):  # The sum only grows, and is far beyond any of these.
                continue
            pairs = islice(
                zip(amounts, accumulate(amounts, initial=total), strict=False), max(_BY_CHANCE - seen, 0), None
            )
            if any(amount and isclose(amount, before) for amount, before in pairs):
                return True
        seen += len(batch[0])
    return False


def _entries(spool: Spool, summed: list[int], rows: range) -> Iterator[Entry]:
    """Those among these rows that have some amount."""
    for start, lines, batch in spool.batches_within(rows):
        columns = spool.columns[:_COLUMNS]
        values = [column.convert(cells) for column, cells in zip(columns, batch, strict=False)]
        amounts = zip(*(_amounts(columns[position], batch[position]) for position in summed), strict=True)
        for number, (line, row, own) in enumerate(zip(lines, zip(*values, strict=True), amounts, strict=True), start):
            if number in rows and any(own):
                label = " ".join(cell[:40] if isinstance(cell, str) else "" for cell in row[:_LABEL_COLUMNS])
                yield Entry(line, label, len(row) - row.count(None), own, number in (0, spool.count - 1))


def _amounts(column: Column, cells: Sequence[Cell]) -> list[float]:
    if column.is_plain:
        return [float(cell) if cell else 0.0 for cell in cells] if "" in cells else list(map(float, cells))
    return list(map(_amount, column.convert(cells)))


def _amount(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if type(value) in (int, float, Decimal) and abs(value) < _LARGEST else 0.0

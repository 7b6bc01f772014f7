"""Finding the rows of a table that total other rows, which a query would count twice.

Arithmetic decides: a total equals the sum of the rows since an earlier total, or since the start. That also happens by
chance (10, 20, 30), so a match needs support: a label such as "Total", empty cells, or many digits that agree.
A label alone is never enough. Totals that stand above their rows are found by reading the table backwards, and a grand
total that stands anywhere else, as in a sorted or a pivot table, by reading the largest row last.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import isclose
from operator import add
from typing import Any

from planact.core.data.json import dumps
from planact.core.data.sql import quoted
from planact.roles.builtin.data.cells import TOTAL_WORD
from planact.roles.builtin.data.columns import Column
from planact.roles.builtin.data.layout import Layout, excerpt

_ByRow = dict[int, int]
_PLAIN, _HAS_GAPS, _LABELLED = range(3)  # how much a row looks like a total
_ENOUGH = 5  # support, in digits that agree
_COLUMNS, _LABEL_COLUMNS = 60, 4
_SUMMARY_ROWS = 5  # that may follow the last total: a net result, a count, a maximum
_LEVELS = 50  # earlier totals from which a sum may start
_MOST_ROWS_BACKWARDS, _MOST_ROWS_REORDERED = 100_000, 10_000


def move_totals(
    connection: sqlite3.Connection, table: str, aside: str, columns: list[Column], lines: Sequence[int], layout: Layout
) -> bool:
    """Move any totals to a new table `aside`, and return whether there were any."""

    def described(rows: list[int]) -> str:
        query = f"SELECT * FROM {table} WHERE _rowid_ = ?"
        shown = [f"line {lines[n - 1]} ({excerpt(*connection.execute(query, [n]))})" for n in rows[:3]]
        return ", ".join(shown) + (f" and {len(rows) - 3:,} more" if rows[3:] else "")

    totals, doubtful = _find(connection, table, columns[:_COLUMNS], len(lines))
    if doubtful:
        layout.note("kept", f"{described(doubtful)} may be a total, but was kept: leave it out if so", warn=True)
    if totals:
        # With no label to bear it out, or beside another table, a row that was moved may have held data.
        warn = not TOTAL_WORD.search(described(totals[:1])) or "beside" in layout.notes
        text = f"{described(totals)} totalled other rows, and went to the table that ends in _totals"
        layout.note("moved", text, warn=warn)
        rows = f"FROM {table} WHERE _rowid_ IN (SELECT value FROM json_each(?))"
        connection.execute(f"CREATE TABLE {aside} AS SELECT * {rows}", [dumps(totals)])
        connection.execute(f"DELETE {rows}", [dumps(totals)])
    return bool(totals)


def _find(connection: sqlite3.Connection, table: str, columns: list[Column], count: int) -> tuple[list[int], list[int]]:
    """The rowids of the totals, and of rows that may be totals."""
    names = {quoted(column.name): column.kind for column in columns}
    amounts = [f"iif({name} < '', {name}, 0)" for name in names if names[name] == "number"]
    label = " || ' ' || ".join(f"iif({n} >= '', substr({n}, 1, 40), '')" for n in [*names][:_LABEL_COLUMNS])
    filled = " + ".join(f"({name} NOTNULL)" for name in names)
    size = " + ".join(f"abs({amount} * 1.0)" for amount in amounts)
    # Of two equal rows neither is taken, as other amounts that cancel out would make one the total of the other.
    largest = f"(SELECT iif(count(*) = 1, _rowid_, 0) FROM {table} GROUP BY {size} ORDER BY {size} DESC LIMIT 1)"
    orders = ["1", "1 DESC"][: 1 + (count <= _MOST_ROWS_BACKWARDS)]
    reordered = [f"_rowid_ = {largest}, {order}" for order in orders if count <= _MOST_ROWS_REORDERED]
    doubtful: list[int] = []
    for order in [*orders, *reordered] if amounts else ():
        query = f"SELECT _rowid_, {label}, {filled}, {', '.join(amounts)} FROM {table} WHERE {size} ORDER BY {order}"
        for least in (_PLAIN, _HAS_GAPS, _LABELLED):  # one chance match spoils every sum after it
            support, misses, rest = _read(connection.execute(query), least, len(amounts), (1, count))
            suspects, proven = [*filter(misses.get, misses)], not rest and sum(support.values()) >= _ENOUGH
            if support and (len(support) >= len(misses) if least == _LABELLED else proven):
                return sorted(support), sorted({*suspects, *rest[-_SUMMARY_ROWS:]})
            strong = [row for row, digits in support.items() if digits >= _ENOUGH]
            weak = [] if order in reordered else [*support][-1:] if support and not rest else suspects
            doubtful = sorted({*(doubtful or weak), *strong})
            if not support:
                break
    return [], doubtful


def _read(rows: Iterable[Any], least: int, width: int, ends: tuple[int, int]) -> tuple[_ByRow, _ByRow, list[int]]:
    """Take every row that adds up, and looks like a total at `least` so much, for one.

    Returns the support of each; the rows that are only labelled as totals, with whether they also stand where totals
    do; and the rows after the last total. If there are none, the totals explain the whole table.
    """
    support, misses, rest, filled_above, above = _ByRow(), _ByRow(), list[int](), 0, [0] * width
    groups = [[0] * (1 + width)]  # the number and the sums of the rows between each two totals; the last is still open
    for row, label, filled, *values in rows:
        word = TOTAL_WORD.search(label)
        looks = _LABELLED if word else _HAS_GAPS if filled < filled_above else _PLAIN
        eligible = looks >= least or (least == _HAS_GAPS and row in ends)
        possible = eligible and (word or not groups[-1][0] or any(map(isclose, values, groups[-1][1:])))
        for levels, (size, *sums) in enumerate(accumulate(reversed(groups), _added), 1) if possible else ():
            if digits := _support(values, sums, size, looks, bool(word and word["mean"]), above):
                support[row], rest = digits + (not label.strip() and looks == _HAS_GAPS), []
                groups[-levels:] = [size, *sums], [0] * (1 + width)
                if len(groups) > _LEVELS:
                    groups[:2] = [_added(*groups[:2])]
                break
        else:
            if word:
                misses[row] = filled < filled_above or row in ends or label.strip().endswith(word[0])
            groups[-1], filled_above, above = _added(groups[-1], [1, *values]), filled, values
            rest += [row] if support else []
    return support, misses, rest


def _added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [*map(add, first, second)]


def _support(
    values: Sequence[float], sums: Sequence[float], size: int, looks: int, mean: bool, above: Sequence[float]
) -> int:
    """How strongly `values` are the total of `size` rows: 0 if they are not."""
    digits, disagree = [], False
    for value, total, last in zip(values, sums, above, strict=True) if size > (looks == _PLAIN) else ():
        whole, _, fraction = f"{abs(value):.6f}".rstrip("0").partition(".")
        rounding = 10.0 ** -len(fraction) / 2
        slack = rounding if mean else min(rounding * size, abs(value) / 100) if looks == _LABELLED else 0
        if value and isclose(value, total / size if mean else total, abs_tol=slack) and (looks or value != last):
            digits.append(len((whole + fraction).strip("0")))
        else:
            disagree |= bool(value)
    if not digits or (disagree and (size == 1 or (looks == _PLAIN and sum(digits) < _ENOUGH - 1))):
        return 0
    if size == 1 and looks == _HAS_GAPS:
        return 1  # only a repeated amount, unless other totals bear it out
    return sum(digits) + 2 * (len(digits) - 1 + (size > 2) + (size > 7)) + (0, 3, _ENOUGH)[looks]

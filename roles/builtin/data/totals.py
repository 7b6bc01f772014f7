"""Finding the rows of a table that total other rows, which a query would count twice.

Arithmetic decides: a total equals the sum of the rows since an earlier total, or since the start. That also happens by
chance (10, 20, 30), so a match needs support: a label such as "Total", empty cells, or many digits that agree.
A label alone is never enough. Totals that stand above their rows are found by reading the table backwards, and a grand
total that stands anywhere else, as in a sorted or a pivot table, by reading the largest row last.
"""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from math import isclose
from operator import add
from typing import Any, NamedTuple

from planact.core.data.sql import quoted

TOTAL_WORD = re.compile(
    r"(?i)\b(?:(?:sub)?tota(?:l[est]?|al|ux)|sum|\w*summ[ae]|(?:ins)?gesamt\w*|ergebnis|razem|celkem|toplam|итого|всего"
    r"|all|overall|(?P<mean>average|avg|mean))\b|[合总總小][计計]|[합소총]계"
)

_PLAIN, _HAS_GAPS, _LABELLED = range(3)
"""How much a row looks like a total."""
_ENOUGH = 5  # support, in digits that agree
_COLUMNS = 60
_LABEL_COLUMNS = 4
_SUMMARY_ROWS = 5  # that may follow the last total: a net result, a count, a maximum
_LEVELS = 50  # earlier totals from which a sum may start
_MOST_ROWS_BACKWARDS, _MOST_ROWS_REORDERED = 100_000, 10_000


class _Reading(NamedTuple):
    support: dict[int, int]
    """Of each row that adds up."""
    misses: list[int]
    """Rows labelled as totals that do not."""
    suspects: list[int]
    """Those of the misses that also stand where totals do."""
    rest: list[int]
    """The rows after the last one that adds up. If there are none, the totals explain the whole table."""


def find_totals(connection: sqlite3.Connection, table: str, columns: dict[str, bool]) -> tuple[list[int], list[int]]:
    """The rowids of the totals, and of rows that may be totals. `columns` tells whether each holds numbers."""
    names = [quoted(name) for name in columns][:_COLUMNS]
    amounts = [f"iif({n} < '', {n}, 0)" for n, numeric in zip(names, columns.values(), strict=False) if numeric]
    label = " || ' ' || ".join(f"iif({n} >= '', substr({n}, 1, 40), '')" for n in names[:_LABEL_COLUMNS])
    filled = " + ".join(f"({name} NOTNULL)" for name in names)
    (count,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
    size = " + ".join(f"abs({amount} * 1.0)" for amount in amounts)
    # Of two equal rows neither is taken, as other amounts that cancel out would make one the total of the other.
    largest = f"(SELECT iif(count(*) = 1, _rowid_, 0) FROM {table} GROUP BY {size} ORDER BY {size} DESC LIMIT 1)"
    orders = ["1", "1 DESC"][: 1 + (count <= _MOST_ROWS_BACKWARDS)]
    reordered = [f"_rowid_ = {largest}, {order}" for order in orders if count <= _MOST_ROWS_REORDERED]
    doubtful: list[int] = []
    for order in [*orders, *reordered] if amounts else ():
        query = f"SELECT _rowid_, {label}, {filled}, {', '.join(amounts)} FROM {table} ORDER BY {order}"
        for least in (_PLAIN, _HAS_GAPS, _LABELLED):  # one chance match spoils every sum after it
            with closing(connection.execute(query)) as rows:
                support, misses, suspects, rest = _read(rows, least, len(amounts), (1, count))
            proven = not rest and sum(support.values()) >= _ENOUGH
            if support and (len(support) >= len(misses) if least == _LABELLED else proven):
                return sorted(support), sorted({*suspects, *rest[-_SUMMARY_ROWS:]})
            strong = [row for row, digits in support.items() if digits >= _ENOUGH]
            weak = [] if order in reordered else [*support][-1:] if support and not rest else suspects
            doubtful = sorted({*(doubtful or weak), *strong})
            if not support:
                break
    return [], doubtful


def _read(rows: Iterable[Any], least: int, width: int, ends: tuple[int, int]) -> _Reading:
    """Take every row that adds up, and looks like a total at `least` so much, for one."""
    found = _Reading({}, [], [], [])
    groups = [(0, [0.0] * width)]  # the size and the sums of the rows between each two totals; the last is still open
    last_filled, last_values = 0, [0.0] * width
    for row, label, filled, *values in rows:
        if not any(values):
            continue
        word, (size, sums) = TOTAL_WORD.search(label), groups[-1]
        looks = _LABELLED if word else _HAS_GAPS if filled < last_filled else _PLAIN
        eligible = looks >= least or (least == _HAS_GAPS and row in ends)
        if eligible and (word or not size or any(map(isclose, values, sums))):
            for start in range(len(groups) - 1, -1, -1):
                if start < len(groups) - 1:
                    size, sums = size + groups[start][0], [*map(add, sums, groups[start][1])]
                if support := _support(values, sums, size, looks, bool(word and word["mean"]), last_values):
                    found.support[row] = support + (not label.strip() and looks == _HAS_GAPS)
                    groups[start:] = [(size, sums), (0, [0.0] * width)]
                    break
            if len(groups) > _LEVELS:
                groups[:2] = [(groups[0][0] + groups[1][0], [*map(add, groups[0][1], groups[1][1])])]
            if support:
                found.rest.clear()
                continue
            found.misses.extend([row] if word else [])
            if word and (filled < last_filled or row in ends or label.strip().endswith(word[0])):
                found.suspects.append(row)
        groups[-1] = (groups[-1][0] + 1, [*map(add, groups[-1][1], values)])
        last_filled, last_values = filled, values
        if found.support:
            found.rest.append(row)
    return found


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

"""Finding the rows of a table that total other rows, which a query would count twice.

Arithmetic decides: a total equals the sum of the rows since an earlier total, or since the start. That also happens by
chance (10, 20, 30), so a match needs *support*: a label such as "Total", empty cells, or many digits that agree.
A label alone is never enough. Totals that stand above their rows are found by reading the table backwards, and a grand
total that stands anywhere else, as in a sorted or a pivot table, by reading the largest row last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from math import isclose
from operator import add
from typing import NamedTuple

from planact.core.tables.cells import TOTAL_WORD

_ENOUGH = 5  # This much support proves a total. It is measured in digits that agree.
_SUMMARY_ROWS = 5  # So many may follow the last total: a net result, a count, a maximum.
_LEVELS = 50  # A sum may start from any of so many earlier totals.
MOST_ROWS_BACKWARDS = 100_000
MOST_ROWS_REORDERED = 10_000


class Entry(NamedTuple):
    """A row that has some amount."""

    line: int
    label: str
    filled: int
    """How many of its cells are not empty."""
    amounts: Sequence[float]
    is_at_an_end: bool


class Totals(NamedTuple):
    """By their lines."""

    proven: list[int]
    doubtful: list[int]


class _Looks(IntEnum):
    """How much a row looks like a total."""

    PLAIN = 0
    HAS_GAPS = 1
    LABELLED = 2


class _Group(NamedTuple):
    """Some rows that follow each other."""

    size: int
    sums: Sequence[float]

    def joined(self, other: "_Group") -> "_Group":
        return _Group(self.size + other.size, list(map(add, self.sums, other.sums)))


@dataclass
class _Reading:
    """What comes of taking every row that adds up for a total."""

    support: dict[int, int] = field(default_factory=dict)
    """Of each such row."""
    only_labelled: dict[int, bool] = field(default_factory=dict)
    """The rows that are called totals but do not add up, with whether they also stand where totals do."""
    after_last: list[int] = field(default_factory=list)
    """The rows after the last total. If there are none, the totals explain the whole table."""

    @property
    def suspects(self) -> list[int]:
        return [line for line, stands_like_one in self.only_labelled.items() if stands_like_one]

    @property
    def strong(self) -> list[int]:
        return [line for line, digits in self.support.items() if digits >= _ENOUGH]

    def is_convincing(self, least: _Looks) -> bool:
        if least == _Looks.LABELLED:
            return len(self.support) >= max(len(self.only_labelled), 1)
        return not self.after_last and sum(self.support.values()) >= _ENOUGH


def find_totals(entries: list[Entry]) -> Totals:
    doubtful: list[int] = []
    for ordered, is_reordered in _orders(entries):
        # One chance match spoils every sum after it, so each further reading asks more of a total's looks.
        for least in _Looks:
            reading = _read(ordered, least)
            if reading.is_convincing(least):
                doubts = {*reading.suspects, *reading.after_last[-_SUMMARY_ROWS:]}
                return Totals(sorted(reading.support), sorted(doubts))
            if not doubtful and not is_reordered:
                ends_in_a_match = reading.support and not reading.after_last
                doubtful = list(reading.support)[-1:] if ends_in_a_match else reading.suspects
            doubtful = sorted({*doubtful, *reading.strong})
            if not reading.support:
                break
    return Totals([], doubtful)


def has_sign_of_totals(entries: list[Entry]) -> bool:
    """For some rows at an end of a long table: whether the whole is worth searching."""
    if not entries:
        return False
    readings = [_read(entries, least) for least in _Looks]
    return any(reading.strong or reading.suspects for reading in readings)


def _orders(entries: list[Entry]) -> Iterator[tuple[list[Entry], bool]]:
    """The orders in which to read the rows, each with whether it moves the largest row."""
    if not entries:
        return
    yield entries, False
    if len(entries) <= MOST_ROWS_BACKWARDS:
        yield entries[::-1], False
    if len(entries) <= MOST_ROWS_REORDERED:
        sizes = [sum(map(abs, entry.amounts)) for entry in entries]
        # Of two equal rows neither is taken, since other amounts that cancel out would make one the other's total.
        if sizes.count(largest := max(sizes)) == 1:
            others = list(entries)
            last = others.pop(sizes.index(largest))
            yield [*others, last], True
            yield [*reversed(others), last], True


def _read(entries: list[Entry], least: _Looks) -> _Reading:
    """Take every row that adds up, and looks at `least` so much like a total, for one."""
    reading = _Reading()
    empty = _Group(0, [0.0] * len(entries[0].amounts))
    groups = [empty]  # These are the rows between each two totals. The last is still open.
    above = Entry(0, "", 0, empty.sums, False)
    for entry in entries:
        word = TOTAL_WORD.search(entry.label)
        looks = _Looks.LABELLED if word else _Looks.HAS_GAPS if entry.filled < above.filled else _Looks.PLAIN
        is_eligible = looks >= least or (least == _Looks.HAS_GAPS and entry.is_at_an_end)
        may_add_up = word or not groups[-1].size or any(map(isclose, entry.amounts, groups[-1].sums))
        total = empty
        for levels, group in enumerate(reversed(groups) if is_eligible and may_add_up else (), 1):
            total = total.joined(group)
            if digits := _support(entry, total, looks, bool(word and word["mean"]), above):
                has_no_label = looks == _Looks.HAS_GAPS and not entry.label.strip()
                reading.support[entry.line] = digits + has_no_label
                reading.after_last = []
                groups[-levels:] = [total, empty]
                if len(groups) > _LEVELS:
                    groups[:2] = [groups[0].joined(groups[1])]
                break
        else:
            if word:
                ends_in_the_word = entry.label.strip().endswith(word[0])
                reading.only_labelled[entry.line] = (
                    entry.filled < above.filled or entry.is_at_an_end or ends_in_the_word
                )
            if reading.support:
                reading.after_last.append(entry.line)
            groups[-1] = groups[-1].joined(_Group(1, entry.amounts))
            above = entry
    return reading


def _support(entry: Entry, group: _Group, looks: _Looks, is_mean: bool, above: Entry) -> int:
    """How strongly a row is the total of a group: 0 if it is not."""
    if group.size < (2 if looks == _Looks.PLAIN else 1):
        return 0
    agreeing: list[int] = []  # It has the number of digits of each amount that agrees.
    disagrees = False
    for amount, total, amount_above in zip(entry.amounts, group.sums, above.amounts, strict=True):
        if not amount:
            continue
        whole, _, fraction = f"{abs(amount):.6f}".rstrip("0").partition(".")
        rounding = 10.0 ** -len(fraction) / 2
        if is_mean:
            agrees = isclose(amount, total / group.size, abs_tol=rounding)
        elif looks == _Looks.LABELLED:  # The rows may each have been rounded.
            agrees = isclose(amount, total, abs_tol=min(rounding * group.size, abs(amount) / 100))
        else:
            agrees = isclose(amount, total) and (looks == _Looks.HAS_GAPS or amount != amount_above)
        if agrees:
            agreeing.append(len((whole + fraction).strip("0")))
        else:
            disagrees = True
    # With no label, a digit or two agree by chance, as where the rows are numbered 1, 2, 3.
    least_digits = {_Looks.PLAIN: _ENOUGH - 1, _Looks.HAS_GAPS: 2, _Looks.LABELLED: 0}[looks]
    is_weak = group.size == 1 or sum(agreeing) < least_digits
    if not agreeing or (disagrees and is_weak):
        return 0
    if group.size == 1 and looks == _Looks.HAS_GAPS:
        return 1  # It is only a repeated amount, unless other totals bear it out.
    for_columns = 2 * (len(agreeing) - 1)
    for_rows = 2 * ((group.size > 2) + (group.size > 7))
    for_looks = {_Looks.PLAIN: 0, _Looks.HAS_GAPS: 3, _Looks.LABELLED: _ENOUGH}[looks]
    return sum(agreeing) + for_columns + for_rows + for_looks

"""One step of arithmetic, and whether a result of it explains a figure or only happens to equal it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import accumulate, combinations

from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.figures import DAY, Figure
from planact.reflection.tracing.sheets import Value

_NEIGHBOURS = 10
_MOST_EXPLAINED = 0.15
_YEAR = 365.25 * DAY


def explaining(figure: Figure, candidates: Iterable[Value], *, only_if_rare: bool = False) -> Value | None:
    """The candidate that the figure stands for.

    Enough numbers, combined in enough ways, give any figure. So with `only_if_rare` the candidates count only if they
    would not have explained more than a few of the figures next to this one as well.
    """
    found, others = None, set()
    low, high = figure.ranges[0]
    width = high - low
    for candidate in candidates:
        number = abs(candidate.number)
        if figure.is_exact and abs(number - round(number)) > 1e-9:
            continue
        if found is None and figure.covers(number):
            found = candidate._replace(number=number, is_percent=figure.is_percent)
            if not only_if_rare:
                break
        elif 0 < abs(distance := round((number - figure.value) / width)) <= _NEIGHBOURS:
            others.add(distance)
    neighbours = _NEIGHBOURS + min(int(figure.value / width), _NEIGHBOURS)
    return None if only_if_rare and len(others) > _MOST_EXPLAINED * neighbours else found


def results_of(figure: Figure, pairs: Iterable[tuple[Value, Value]]) -> Iterator[Value]:
    """What one step makes of each pair, as far as it could be a figure of this kind."""
    for one, other in pairs:
        numbers = _percentages(one, other) if figure.is_percent else _amounts(one, other, figure)
        for number in numbers:
            yield Value(number, (*one.sources[:1], *other.sources[:1]))


def all_pairs(operands: Iterable[Value]) -> Iterator[tuple[Value, Value]]:
    return combinations({(value.number, value.is_percent): value for value in operands}.values(), 2)


def sums_of_runs(figure: Figure, operands: Sequence[Value]) -> Iterator[Value]:
    """Of three or more figures that follow one another, as the entries of a list do."""
    alike = [value for value in operands if value.is_percent == figure.is_percent]
    for start, first in enumerate(alike):
        for total in list(accumulate(value.number for value in alike[start:]))[2:]:
            yield Value(total, first.sources)


def spans_between(figure: Figure, dates: dict[date, Sequence[Source]]) -> Iterator[Value]:
    """In the figure's unit. A figure with none may be an age, which counts only whole years."""
    for (one, sources), (other, _) in combinations(dates.items(), 2):
        earlier, later = sorted((one, other))
        length = (later - earlier).days * DAY / (figure.seconds or _YEAR)
        if figure.seconds in (None, _YEAR):
            has_had_birthday = (later.month, later.day) >= (earlier.month, earlier.day)
            yield Value(later.year - earlier.year - (not has_had_birthday), sources)
        if figure.seconds:
            yield Value(length + (figure.seconds == DAY and figure.covers(length + 1)), sources)  # both days may count


def _percentages(one: Value, other: Value) -> list[float]:
    a, b = one.number, other.number
    if one.is_percent and other.is_percent:
        return [a + b, a - b]
    if one.is_percent or other.is_percent:
        return [100 - (a if one.is_percent else b)]
    if not (a and b):
        return []
    small, large = sorted((abs(a), abs(b)))
    shares = [small / large, small / (small + large), large / (small + large)]
    return [100 * share for share in (*shares, (a - b) / a, (a - b) / b)]


def _amounts(one: Value, other: Value, figure: Figure) -> list[float]:
    a, b = one.number, other.number
    if one.is_percent != other.is_percent:
        amount, share = (b, a / 100) if one.is_percent else (a, b / 100)
        return [amount * share, amount * (1 + share), amount * (1 - share), amount / (1 + share)]
    if one.is_percent or not (a and b):
        return [a - b]
    return [a + b, a - b, a * b, a / b, b / a, *([] if figure.is_exact else [(a + b) / 2])]

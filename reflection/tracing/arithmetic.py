"""One step of arithmetic, and whether its result explains a figure or only happens to equal it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from enum import Flag, auto
from itertools import accumulate, combinations

from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.figures import DAY, Figure
from planact.reflection.tracing.sheets import Value

_NEIGHBOURS = 10
_SMALL = 20
_YEAR = 365.25 * DAY


class Step(Flag):
    SUM = auto()
    DIFFERENCE = auto()
    REMAINDER = auto()
    PRODUCT = auto()
    RATIO = auto()
    MEAN = auto()


ANY_STEP = ~Step(0)

_HINTS = {
    Step.SUM: r"total\w*|together|combined|in all|altogether|sum|adds? up|plus|between them|both|overall|comes? to"
    r"|worth|these|those",
    Step.DIFFERENCE: r"more|less|fewer|than|by|gap|differ\w*|ahead|behind|before|after|earlier|later|older|younger"
    r"|apart|drop\w*|rise|rose|fell|fall|up|down|separat\w*|chang\w*|increas\w*|decreas\w*|declin\w*|gr[eo]w\w*|lost|gain\w*"
    r"|short|above|below|higher|lower|longer|aged?|old|extra|sav\w+|net|profit|margin|points?",
    Step.REMAINDER: r"others?|remain\w*|rest|left|more|further|never|without|not|no",
    Step.PRODUCT: r"total\w*|costs?|each|times|would|worth|comes? to",
    Step.RATIO: r"per|each|apiece|averag\w*|mean|times|x|ratio|rate",
    Step.MEAN: r"averag\w*|mean|median|typical\w*",
}
_PATTERNS = {step: re.compile(rf"(?i)(?<![a-z])(?:{words})\b") for step, words in _HINTS.items()}
_SIGNS = {Step.SUM: "+=", Step.DIFFERENCE: "+−=", Step.PRODUCT: "×*=", Step.RATIO: "/÷×="}


def steps_hinted_at(words: str) -> Step:
    """By the English words or the signs around a figure. "4 more than" may be a difference, and "has 4" is none."""
    steps = Step(0)
    for step, pattern in _PATTERNS.items():
        if pattern.search(words) or any(sign in words.replace("**", "") for sign in _SIGNS.get(step, "")):
            steps |= step
    if re.search(r"(?<!\w)-[$€£]?\d", words):
        steps |= Step.DIFFERENCE
    return steps | Step.RATIO if re.search(r"\d(?: [a-zA-Z]+)? an? [a-z]", words) else steps


class Search:
    """Looks for a figure among ever more candidates.

    Enough numbers, combined in enough ways, give any figure. So it keeps track of how many of the figures next to this
    one the candidates so far would have explained just as well.
    """

    def __init__(self, figure: Figure, chance: float = 1) -> None:
        """`chance` is the share of those figures that may be explained."""
        self._figure, self._chance = figure, chance
        low, high = figure.ranges[0]
        self._width = high - low
        self._explained: set[int] = set()

    @property
    def is_left_to_chance(self) -> bool:
        neighbours = _NEIGHBOURS + min(int(self._figure.value / self._width), _NEIGHBOURS)
        return len(self._explained) > self._chance * neighbours

    def among(self, candidates: Iterable[Value]) -> Value | None:
        figure, found = self._figure, None
        for candidate in candidates:
            number = abs(candidate.number)
            if figure.is_exact and abs(number - round(number)) > 1e-9:
                continue
            if figure.covers(number):
                found = found or candidate._replace(number=number)
            elif 0 < abs(distance := round((number - figure.value) / self._width)) <= _NEIGHBOURS:
                self._explained.add(distance)
        return found


def results_of(figure: Figure, steps: Step, pairs: Iterable[tuple[Value, Value]]) -> Iterator[Value]:
    """What these steps make of each pair, as far as it could be a figure of this kind."""
    operations = _percentages if figure.is_percent else _amounts
    allowed = {step for step in Step if step & steps}
    for one, other in pairs:
        # Adding 1 to a large number would explain every slip in its last digit.
        if figure.value < _SMALL or 1 not in (one.number, other.number):
            for number in operations(one, other, allowed):
                yield Value(number, (*one.sources[:1], *other.sources[:1]))


def changes(pairs: Iterable[tuple[Value, Value]]) -> Iterator[Value]:
    """From the first of each pair to the second, in percent."""
    for one, other in pairs:
        if one.number:
            yield Value(100 * (other.number - one.number) / one.number, one.sources)


def all_pairs(operands: Iterable[Value]) -> Iterator[tuple[Value, Value]]:
    return combinations({(value.number, value.is_percent): value for value in operands}.values(), 2)


def sums_of_runs(operands: Sequence[Value]) -> Iterator[Value]:
    """Of three or more figures that follow one another, as the entries of a list do."""
    for start, first in enumerate(operands):
        for total in list(accumulate(value.number for value in operands[start:]))[2:]:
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
            yield Value(length, sources)
        if figure.seconds == DAY:
            yield Value(length + 1, sources)  # both the first day and the last may count


def _percentages(one: Value, other: Value, steps: set[Step]) -> Iterator[float]:
    a, b = one.number, other.number
    if one.is_percent and other.is_percent:
        yield from [a + b] * (Step.SUM in steps) + [a - b] * (Step.DIFFERENCE in steps)
    elif one.is_percent or other.is_percent:
        yield from [100 - (a if one.is_percent else b)] * (Step.REMAINDER in steps)
    elif a and b:
        small, large = sorted((abs(a), abs(b)))
        yield 100 * small / large
        if Step.DIFFERENCE in steps:
            yield from (100 * (a - b) / a, 100 * (a - b) / b)
        if Step.REMAINDER in steps:
            yield 100 * (large - small) / large
        if steps >= {Step.SUM, Step.RATIO}:
            yield from (100 * large / small, 100 * small / (small + large), 100 * large / (small + large))


def _amounts(one: Value, other: Value, steps: set[Step]) -> Iterator[float]:
    a, b = one.number, other.number
    if one.is_percent != other.is_percent:
        amount, share = (b, a / 100) if one.is_percent else (a, b / 100)
        yield from (amount * share, amount * (1 + share), amount * (1 - share), amount / (1 + abs(share)))
        return
    if Step.DIFFERENCE in steps or Step.REMAINDER in steps:
        yield a - b
    if one.is_percent or not (a and b):
        return
    if Step.SUM in steps:
        yield a + b
    if Step.PRODUCT in steps:
        yield a * b
    if Step.RATIO in steps:
        yield from (a / b, b / a)
    if Step.MEAN in steps:
        yield (a + b) / 2

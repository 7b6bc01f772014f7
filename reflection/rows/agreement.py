"""How often a second model gives the same rows, and how sure a sample makes that. Agreement is not truth."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

from planact.core.data.json import Json
from planact.core.data.values import number_in
from planact.reflection.tracing.spellings import letters_and_digits

_RISK = 0.025  # on each side of a 95% interval
_LONGEST_COMPARED = 80


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """What an audit found."""

    rate: float
    """The share of the sample on which both models agree."""
    low: float
    high: float
    """The 95% interval for that share over all the items."""
    rows: int
    """The size of the sample."""

    @classmethod
    def of(cls, agreed: int, rows: int, items: int) -> Self:
        """For a random sample of `rows` out of `items`. The interval is exact, so it errs on the wide side."""
        possible = range(agreed, items - (rows - agreed) + 1)

        def chance_of(outcomes: range, good: int) -> float:
            return math.fsum(_hypergeometric(drawn, rows, good, items) for drawn in outcomes)

        first = bisect_left(possible, True, key=lambda good: chance_of(range(agreed, rows + 1), good) > _RISK)
        past = bisect_left(possible, True, key=lambda good: chance_of(range(agreed + 1), good) <= _RISK)
        return cls(rate=agreed / rows, low=possible[first] / items, high=possible[past - 1] / items, rows=rows)

    def __str__(self) -> str:
        low, high = math.floor(100 * self.low), math.ceil(100 * self.high)
        return f"{self.rate:.0%} of {self.rows:,} sampled rows (95% interval: {low}% to {high}%)"


def agree(one: Json, other: Json) -> bool | None:
    """Whether two results say the same. None if they hold only prose, which no two models word alike."""
    if isinstance(one, dict) and isinstance(other, dict):
        verdicts = [agree(one.get(name), other.get(name)) for name in one.keys() | other.keys()]
        return None if verdicts and set(verdicts) == {None} else False not in verdicts
    if _is_prose(one) or _is_prose(other):
        return None if one and other else False
    return _comparable(one) == _comparable(other)


def _is_prose(value: Json) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(entry, str) for entry in value) and any(map(_is_prose, value))
    return isinstance(value, str) and (len(value) > _LONGEST_COMPARED or (value.endswith(".") and value.count(" ") > 4))


def _comparable(value: Json) -> object:
    """The order of a list makes no difference, and nor do case, spaces and punctuation."""
    if isinstance(value, list):
        return sorted(repr(_comparable(entry)) for entry in value)
    if isinstance(value, dict):
        return sorted((name, repr(_comparable(entry))) for name, entry in value.items() if not _is_prose(entry))
    if (number := number_in(value)) is not None:
        return number.normalize()
    return letters_and_digits(value) or value.strip() or None if isinstance(value, str) else value


def _hypergeometric(drawn: int, sample: int, good: int, items: int) -> float:
    if drawn > good or sample - drawn > items - good:
        return 0
    return math.exp(
        _log_choices(good, drawn) + _log_choices(items - good, sample - drawn) - _log_choices(items, sample)
    )


def _log_choices(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)

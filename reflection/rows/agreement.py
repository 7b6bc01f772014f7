"""How often a second model gives the same rows, and how sure a sample makes that. Agreement is not truth."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from planact.core.data.json import Json
from planact.core.data.values import number_in
from planact.reflection.tracing.spellings import letters_and_digits

_RISK = 0.025  # on each side of a 95% interval
_STEPS = 10_000
_LONGEST_COMPARED = 80


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """What an audit found."""

    rate: float
    """The share of the sample on which both models agree."""
    low: float
    high: float
    """The 95% interval for that share."""
    rows: int
    """The size of the sample."""
    escalated: bool = False
    """Whether the rate was too low, so that the stronger model did the job."""

    @classmethod
    def of(cls, agreed: int, rows: int, *, escalated: bool = False) -> Self:
        """The interval is Clopper and Pearson's, which errs on the wide side. Wilson's is too narrow near 100%."""
        low, high = _least_rate(agreed, rows), 1 - _least_rate(rows - agreed, rows)
        return cls(rate=agreed / rows, low=low, high=high, rows=rows, escalated=escalated)

    def __str__(self) -> str:
        low, high = math.floor(100 * self.low), math.ceil(100 * self.high)
        share = f"{self.rate:.0%} of {self.rows:,} sampled rows (95% interval: {low}% to {high}%)"
        return f"A stronger model agreed on {share}{', so it did the job itself' if self.escalated else ''}."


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


@lru_cache(maxsize=256)
def _least_rate(hits: int, rows: int) -> float:
    """The lowest rate, to four places, at which so many hits would still be no surprise."""

    def is_likely(steps: int) -> bool:
        rate = steps / _STEPS
        chances = (
            math.comb(rows, count) * rate**count * (1 - rate) ** (rows - count) for count in range(hits, rows + 1)
        )
        return math.fsum(chances) > _RISK

    return max(bisect_left(range(_STEPS + 1), True, key=is_likely) - 1, 0) / _STEPS

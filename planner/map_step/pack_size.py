"""Finding the largest pack that costs no accuracy, by asking for a sample of the items both alone and packed.

Packs are shrunk, down to single items, until they disagree with the single answers no more than those do among
themselves. The single answers are the sample's results, so a trial costs only its packs.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from planact.core.data.json import Json, dumps
from planact.core.llm.tokens import estimate_tokens

SIZES = (40, 10, 4)
SAMPLE = 40
FEWEST_ITEMS = 128
"""With fewer, a trial would cost more than packs could save."""

_ALLOWED = 2  # of the sample may differ, whatever the model's own noise
_MOST_NOISE = 5  # beyond this, single answers vary too much to be compared at all
_ANSWER_TOKENS = 120


@dataclass(frozen=True)
class Trials:
    """The sample's answers so far, each by the item's index."""

    alone: Mapping[int, Json]
    packed: Mapping[int, Mapping[int, Json]]
    """By the size of the packs. Size 1 is a second asking of each item alone."""


class Advice(NamedTuple):
    size: int
    is_final: bool
    """If not, the sample is to be tried in packs of this size first."""


def advise(trials: Trials) -> Advice:
    alone = trials.alone
    lengths = sorted(estimate_tokens(dumps(answer)) for answer in alone.values())
    if len(alone) < SAMPLE // 2 or lengths[len(lengths) * 9 // 10] > _ANSWER_TOKENS:
        return Advice(1, True)
    noise = _differing(alone, trials.packed[1]) if 1 in trials.packed else None
    for size in SIZES:
        if size not in trials.packed:
            return Advice(size, False)
        differing = _differing(alone, trials.packed[size])
        if differing <= _ALLOWED:
            return Advice(size, True)
        if differing <= _MOST_NOISE + 1:
            if noise is None:
                return Advice(1, False)
            if differing <= noise + 1 and noise <= _MOST_NOISE:
                return Advice(size, True)
    return Advice(1, True)


def _differing(alone: Mapping[int, Json], other: Mapping[int, Json]) -> int:
    """A missing answer is asked for again, so it costs no accuracy. Packs that lose most are still of no use."""
    compared = [index for index in alone if index in other]
    if len(compared) < len(alone) / 2:
        return len(alone)
    differing = sum(comparable(alone[index]) != comparable(other[index]) for index in compared)
    return math.ceil(differing * SAMPLE / len(compared))


def comparable(answer: Json) -> Json:
    """Without differences of case, of spacing, or of a closing full stop."""
    if isinstance(answer, dict):
        return {name: comparable(value) for name, value in answer.items()}
    if isinstance(answer, list):
        return [comparable(value) for value in answer]
    return " ".join(answer.casefold().split()).rstrip(".") if isinstance(answer, str) else answer

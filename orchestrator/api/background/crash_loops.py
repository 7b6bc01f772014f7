"""Finding the run that kills its process, among the many that die with it.

The journal cannot say which one it was. It does show the runs that keep being taken up and get no step further. Those
are tried fewer at a time, and at last alone, so that only the one at fault reaches the limit.
"""

import math
from itertools import pairwise

from planact.core.journal.steps import Kind
from planact.stores.store import Store

MOST_CRASHES = 4
MOST_STORE_FAULTS = 10
GIVEN_UP = (
    f"The run was taken up {MOST_CRASHES} times in a row, and each time its process died before it got a step further. "
    "One of its tools may be the cause: mend that, then resume the run."
)
PROGRESS = (Kind.MODEL, Kind.TOOL, Kind.RESULT)
ROOM_ON_TRIAL = 50


def suspicion(crashes: int) -> int:
    """How much of `ROOM_ON_TRIAL` a run takes until it gets a step further."""
    return 0 if crashes < MOST_CRASHES - 2 else 1 if crashes < MOST_CRASHES - 1 else ROOM_ON_TRIAL


async def pause_after_faults(store: Store, run: int) -> float:
    """In seconds. A run that the store keeps failing at the same step may pay for a model call each time."""
    ends = Kind.END.among(await store.steps_of_kind(run, (Kind.END,), since=PROGRESS))
    faults = sum(end.data.get("store_fault", False) for end in ends) if ends and ends[-1].data.get("store_fault") else 0
    return math.inf if faults > MOST_STORE_FAULTS else max(2**faults - 2, 0)


async def crashes_of(store: Store, run: int) -> tuple[int, bool]:
    """How often a run has crashed since its last progress, and whether its last stop was a crash."""
    kinds = [step.kind for step in await store.steps_of_kind(run, (Kind.OPEN, Kind.END), since=PROGRESS)]
    return sum(pair == (Kind.OPEN, Kind.OPEN) for pair in pairwise([*kinds, Kind.OPEN])), kinds[-1:] == [Kind.OPEN]

"""Finding the run that kills its process, among the many that die with it.

The journal cannot say which one it was. It does show the runs that keep being taken up and get no step further. Those
are tried fewer at a time, and at last alone, so that only the one at fault reaches the limit.
"""

from itertools import pairwise

from planact.stores.store import Store

MOST_CRASHES = 4
GIVEN_UP = (
    f"The run was taken up {MOST_CRASHES} times in a row, and each time its process died before it got a step further. "
    "One of its tools may be the cause: mend that, then resume the run."
)
PROGRESS = ("model", "tool", "result")
ROOM_ON_TRIAL = 50


def suspicion(crashes: int) -> int:
    """How much of `ROOM_ON_TRIAL` a run takes until it gets a step further."""
    return 0 if crashes < MOST_CRASHES - 2 else 1 if crashes < MOST_CRASHES - 1 else ROOM_ON_TRIAL


async def crashes_of(store: Store, run: int) -> tuple[int, bool]:
    """How often since its last progress a run was taken up and never put down, and whether the last time was such."""
    rows = await store.query(
        "SELECT kind FROM steps WHERE run = ? AND kind IN ('open', 'end') AND seq > "
        "(SELECT coalesce(max(seq), 0) FROM steps WHERE run = ? AND kind IN (?, ?, ?)) ORDER BY seq",
        [run, run, *PROGRESS],
    )
    kinds = [kind for (kind,) in rows]
    return sum(pair == ("open", "open") for pair in pairwise([*kinds, "open"])), kinds[-1:] == ["open"]

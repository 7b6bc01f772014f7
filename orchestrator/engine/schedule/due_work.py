"""The work that is due, and the order in which it starts."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Done, NotDone
from planact.planner.nodes import Item, TaskState


@dataclass(eq=False, slots=True)
class Work:
    kind: WorkKind
    scope: str
    node: TaskState | None = None
    others: Sequence[Item] = ()
    """The items of a pack, or the other failed items that share a repair."""


class ReadyWork:
    """The highest rank goes first, and among equals the first to come."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Work]] = []
        self._arrivals = count()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def add(self, work: Work, rank: float) -> None:
        heapq.heappush(self._heap, (-rank, next(self._arrivals), work))

    def take(self) -> Work:
        return heapq.heappop(self._heap)[-1]

    def clear(self) -> None:
        self._heap.clear()


@dataclass
class Unrecorded:
    """What the scheduler has worked out, for the driver to record."""

    outcomes: list[tuple[str, Done | NotDone]] = field(default_factory=list)
    """Those that took no work, such as skips."""
    implied: list[tuple[Item, int, Done | NotDone]] = field(default_factory=list)
    """For views: those of items, by version, that a wave, a pack or an identical item has settled. They need no row."""
    begun: list[tuple[str, int]] = field(default_factory=list)
    """Tasks whose condition held or whose list was read, with the number of items."""

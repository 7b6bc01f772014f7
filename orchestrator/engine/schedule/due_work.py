"""The work that is due, and the order in which it starts."""

import heapq
from dataclasses import dataclass
from itertools import count

from planact.core.journal.keys import WorkKind
from planact.engine.schedule.graph import Node


@dataclass(frozen=True, eq=False)
class Work:
    kind: WorkKind
    scope: str
    node: Node | None = None
    others: tuple[Node, ...] = ()
    """The other failed items that share this repair."""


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

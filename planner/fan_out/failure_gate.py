"""Stopping a fan-out whose items all fail, before every one of them has been paid for.

An item may start only if it is within a window after the last item that got through, or is one of a few probes spread
over the list. If all of those fail, the rest are not tried. Which items run thus depends on their outcomes alone, and
not on their timing, so a run that stopped this way replays.
"""

import heapq
from collections.abc import Callable
from itertools import islice
from typing import Generic, TypeVar

from planact.planner.nodes import Item

_PROBES = 4

_Work = TypeVar("_Work")


class FailureGate(Generic[_Work]):
    def __init__(self, items: list[Item], window: int, tolerate: int, got_through: Callable[[Item], bool]) -> None:
        self.items = items
        self._window, self._tolerate, self._got_through = window, tolerate, got_through
        self._positions = {item: position for position, item in enumerate(items)}
        self._probes = {len(items) * part // _PROBES - 1 for part in range(1, _PROBES + 1)}
        self._start = max((position + 1 for position, item in enumerate(items) if got_through(item)), default=0)
        self._reach = 0
        self._held: list[tuple[int, _Work]] = []
        self._verdict: str | None = None

    def holds(self, item: Item, work: _Work) -> bool:
        """Whether the item must wait. If so, `release` gives its work back later."""
        position = self._positions.get(item, 0)
        if position < max(self._reach, self._start + self._window) or position in self._probes:
            return False
        heapq.heappush(self._held, (position, work))
        return True

    def note(self, item: Item) -> None:
        if self._got_through(item):
            self._start = max(self._start, self._positions.get(item, 0) + 1)

    def release(self) -> tuple[list[_Work], str | None]:
        """The held work that need wait no longer, and the error to give it if it is not to be tried."""
        if self._held and not self._verdict:
            self._move_window()
        released = []
        while self._held and (self._verdict or self._held[0][0] < self._reach):
            released.append(heapq.heappop(self._held)[1])
        return released, self._verdict

    def _move_window(self) -> None:
        items = self.items
        while True:
            runnable = (at for at in range(self._start, len(items)) if items[at].status != "skipped")
            window = list(islice(runnable, self._window))
            self._reach = window[-1] + 1 if len(window) == self._window else len(items)
            tried = {*window, *(at for at in self._probes if at >= self._start)}
            if self._held[0][0] < self._reach or any(items[at].status == "pending" for at in tried):
                return
            if sum(item.status == "failed" for item in items[: self._reach]) > self._tolerate:
                first = items[window[0]]
                self._verdict = f"Not tried, as {len(window)} items in a row had failed. {first.id}: {first.error}"
                return
            self._start = self._reach

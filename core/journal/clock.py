"""A run's own time: the seconds during which a process drove it, so that a night spent waiting takes no room."""

from bisect import bisect_right
from collections.abc import Iterable

from planact.core.journal.steps import Kind, Step


class Clock:
    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.total = 0.0
        self.openings: list[float] = []
        """What the clock read each time that a process took the run up."""
        self._opened_at: list[float] = []
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        if step.kind is Kind.OPEN:
            self.openings.append(self.total)
            self._opened_at.append(step.at)
        elif self.openings and not step.kind.posted:
            self.total = self.running(step.at)

    def running(self, now: float) -> float:
        """What the clock reads `now`, if the run is still being driven."""
        return max(self.total, self.openings[-1] + now - self._opened_at[-1]) if self.openings else 0

    def __call__(self, at: float) -> float:
        """What the clock read at a time in the past."""
        if not (opened := bisect_right(self._opened_at, at)):
            return 0
        stopped = self.openings[opened] if opened < len(self.openings) else self.total
        return min(self.openings[opened - 1] + at - self._opened_at[opened - 1], stopped)

"""When each unit of work ran, in percent of the run's length."""

import heapq
import math
from dataclasses import dataclass

from planact.core.journal.steps import Kind
from planact.views.state.run_view import RunView, WorkView
from planact.views.state.transcript import entries

_NAMED_ROWS = 30  # beyond this many, bars share lanes
_COLUMNS = 400
_UNITS = ((3600.0, "h"), (60.0, "min"), (1.0, "s"))


@dataclass(frozen=True)
class Bar:
    part: WorkView
    lane: int
    left: float
    width: float
    calls: list[tuple[str, float, float]]
    """`model` or `tool`, with its left and width."""


class Timeline:
    def __init__(self, story: RunView) -> None:
        self._story, self._length = story, story.clock.total or 1e-3
        self.named = len(story.worked) <= _NAMED_ROWS
        self.bars: list[Bar] = []
        self.lanes = 0
        self.peak = 0
        """The most that ran at once."""
        busy: list[tuple[float, int]] = []
        free: list[int] = []
        for part in story.worked:
            start = part.start or 0
            while busy and busy[0][0] <= start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lane = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (part.end, lane))
            self.peak = max(self.peak, len(busy))
            row = len(self.bars) if self.named else lane
            self.lanes = max(self.lanes, row + 1)
            self.bars.append(Bar(part, row, *self._span(start, part.end), self._calls(part) if self.named else []))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        unit, name = next((unit for unit in _UNITS if self._length >= unit[0] * 2), (1e-3, "ms"))
        rough = self._length / unit / 8
        step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** math.floor(math.log10(rough))) >= rough)
        marks = [index * step for index in range(int(self._length * 0.95 / unit / step) + 1)]
        return [(self.percent(mark * unit), f"{mark:g} {name}" if mark else "0") for mark in marks]

    @property
    def load(self) -> str:
        """An SVG path of how many ran at once, in a box 100 wide and `peak` high."""
        changes = sorted(change for bar in self.bars for change in ((bar.left, 1), (bar.left + bar.width, -1)))
        levels: dict[float, int] = {}
        running = 0
        for position, change in changes:
            running += change
            levels[round(position * _COLUMNS / 100) * 100 / _COLUMNS] = running
        return f"M0 {self.peak}" + "".join(f"H{x:g}V{self.peak - level}" for x, level in levels.items()) + "Z"

    def percent(self, seconds: float) -> float:
        return round(100 * seconds / self._length, 3)

    def _span(self, start: float, end: float) -> tuple[float, float]:
        return self.percent(start), self.percent(end - start)

    def _calls(self, part: WorkView) -> list[tuple[str, float, float]]:
        clock = self._story.clock
        return [
            ("tool" if step.kind is Kind.TOOL else "model", *self._span(clock(step.at - seconds), clock(step.at)))
            for step, seconds in ((entry.step, entry.seconds) for entry in entries(part.steps))
            if seconds is not None
        ]

"""When each unit of work ran, in percent of the run's length."""

import heapq
import math
from dataclasses import dataclass

from planact.core.journal.steps import Kind
from planact.views.state.run_view import RunView
from planact.views.state.transcript import entries
from planact.views.state.work_view import WorkView

_NAMED_ROWS = 30  # beyond this many, bars share lanes
_COLUMNS = 400
_UNITS = ((3600.0, "h"), (60.0, "min"), (1.0, "s"))


@dataclass(frozen=True)
class Bar:
    work: WorkView
    lane: int
    left: float
    width: float
    calls: list[tuple[str, float, float]]
    """`model` or `tool`, with its left and width."""


def critical_path(run: RunView) -> list[WorkView]:
    """From the work that ended last, back through whatever each had to wait longest for."""
    ready: dict[WorkView, float] = {}
    for unit in run.work:  # a skip or a gathering takes no time of its own, whenever it was written down
        ready[unit] = unit.end if unit.start is not None else max((ready.get(o, 0) for o in unit.needs), default=0)
    work, path = max(run.worked, key=lambda work: work.end, default=None), []
    while work:
        path += [work] if work.start is not None else []
        work = max(work.needs, key=ready.__getitem__, default=None)
    return path[::-1]


class Timeline:
    def __init__(self, run: RunView) -> None:
        self._run, self._length = run, run.clock.total or 1e-3
        self.named = len(run.worked) <= _NAMED_ROWS
        self.bars: list[Bar] = []
        self.lanes = 0
        self.peak = 0
        """The most that ran at once."""
        busy: list[tuple[float, int]] = []
        free: list[int] = []
        for work in run.worked:
            start = work.start or 0
            while busy and busy[0][0] <= start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lane = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (work.end, lane))
            self.peak = max(self.peak, len(busy))
            row = len(self.bars) if self.named else lane
            self.lanes = max(self.lanes, row + 1)
            self.bars.append(Bar(work, row, *self._span(start, work.end), self._calls(work) if self.named else []))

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

    def _calls(self, work: WorkView) -> list[tuple[str, float, float]]:
        clock = self._run.clock
        return [
            ("tool" if step.kind is Kind.TOOL else "model", *self._span(clock(step.at - seconds), clock(step.at)))
            for step, seconds in ((entry.step, entry.seconds) for entry in entries(work.steps))
            if seconds is not None
        ]

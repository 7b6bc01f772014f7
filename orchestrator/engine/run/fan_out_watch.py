"""The driver's watch over fan-outs: it stops one whose items all fail, or whose forecast does not fit the budget."""

import math

import anyio

from planact.core.journal import keys
from planact.core.journal.clock import Clock
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import failed
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind
from planact.core.stops import OverBudget
from planact.engine.schedule.due_work import Work
from planact.engine.work.budget_ledger import RESERVE, UNITS
from planact.engine.work.executor import Executor
from planact.planner.fan_out.failure_gate import FailureGate
from planact.planner.fan_out.forecast import Forecast, rounded_up, size_of
from planact.planner.fan_out.waves import Unit
from planact.planner.nodes import FanOut, Item

_LEAST_WINDOW = 16
_WINDOW_SLACK = 4  # so that a few failures leave no slot idle
_MARGIN = 1.2
_FIRST_FORECAST = 5  # items
_FORECASTS = 20  # after the first few, which come each time that the items done have doubled


class _Progress:
    """Of the units that a fan-out has at work: its items, or a wave's packs and single items."""

    def __init__(self, fan: FanOut) -> None:
        self.wave = len(fan.waves.outcomes) if fan.waves else 0
        units = fan.waves.units if fan.waves else [Unit(item.scope, (item,)) for item in fan.items or ()]
        # Only a map step's cost follows from the size of its items, and a stage's items are not all known yet.
        self.sizes = {unit: sum(map(size_of, unit.items)) if fan.waves else 1 for unit in units}
        self.ended = sum(unit.items[0].status != "pending" for unit in units)
        self.next_forecast = _FIRST_FORECAST if fan.waves is None or fan.waves.is_bulk else math.inf
        self.seconds: dict[str, float] = {}
        self.gate: FailureGate[Work] | None = None
        self.forecast: Forecast | None = None


class FanOutWatch:
    def __init__(self, executor: Executor, slots: int) -> None:
        self._journal, self._scheduler, self._ledger = executor.journal, executor.scheduler, executor.ledger
        self._slots = slots
        self.deadline = math.inf
        """When tasks must have ended, by the budget."""
        self._progress: dict[FanOut, _Progress] = {}

    def admits(self, work: Work) -> bool:
        """If not, the work is offered again when it may start. Raises OverBudget if a forecast does not fit."""
        item = work.node if work.kind is WorkKind.TASK else work.others[0] if work.kind is WorkKind.PACK else None
        if not isinstance(item, Item):
            return True
        node, fan = item.parent, item.fan
        progress = self._progress.get(fan)
        if progress is None or (fan.waves and progress.wave != len(fan.waves.outcomes)):
            progress = self._progress[fan] = _Progress(fan)
        if progress.next_forecast <= progress.ended <= len(progress.sizes) - _FIRST_FORECAST:
            self._forecast(fan, progress)
        if work.kind is WorkKind.PACK:
            return True
        if progress.gate is None or progress.gate.items is not fan.at_work:
            window = max(self._slots, _LEAST_WINDOW) + _WINDOW_SLACK
            progress.gate = FailureGate(fan.at_work, window, node.task.tolerate, self._got_through)
        if held := not item.inner and progress.gate.holds(item, work):
            self._release()
        return not held

    def note(self, work: Work, seconds: float | None) -> None:
        """The work has ended after so many seconds, or else waits for a person."""
        waiting = keys.teams_around(work.scope) if seconds is None else ()
        for item in (
            work.others[0] if work.kind is WorkKind.PACK else work.node,
            *(self._scheduler.open_work[scope].node for scope in waiting),
        ):
            if not (isinstance(item, Item) and (progress := self._progress.get(item.fan))):
                continue
            if progress.gate and work.kind is not WorkKind.PACK:
                progress.gate.note(item)
            if work.kind in (WorkKind.TASK, WorkKind.PACK) and seconds is not None:
                progress.ended += 1
                progress.seconds[work.scope] = seconds
        self._release()

    def _release(self) -> None:
        again = True
        while again:  # items that are not tried block a later stage's, which may move its gate
            again = False
            for fan, progress in list(self._progress.items()):
                released, error = progress.gate.release() if progress.gate else ([], None)
                for work in released:
                    self._end_untried(work, error) if error else self._scheduler.offer(work)
                again |= bool(released and error)
                if fan.node.settled:
                    del self._progress[fan]

    def _end_untried(self, work: Work, error: str) -> None:
        outcome = failed(error)
        self._journal.append(keys.result(work.scope), Kind.RESULT, outcome)
        self._scheduler.finish(work, outcome)

    def _got_through(self, item: Item) -> bool:
        """A person's or a policy's word on one item says nothing about the next."""
        if item.status == "succeeded":
            return not item.kept
        steps = [step for scope in self._journal.with_teamwork([item.scope]) for step in self._journal.within(scope)]
        return any(Kind.REQUEST.among(steps)) or any(step.data.get("final") for step in Kind.RESULT.among(steps))

    def _forecast(self, fan: FanOut, progress: _Progress) -> None:
        forecast = progress.forecast = Forecast.of(fan, progress.sizes, self._journal, progress.seconds, self._slots)
        if self._journal.get(key := keys.forecast(fan.node.scope, forecast.done)) is None:
            self._journal.append(key, Kind.NOTE, NoteRow(text=str(forecast), forecast=forecast.to_record()))
        left = self._ledger.left_for_tasks(bool(self._scheduler.job.reflect))
        for name, amount in (left | {"seconds": self.deadline - anyio.current_time()}).items():
            # Another fan-out's forecast is older, and fewer of its items are left by now.
            shares = [
                (other.estimates[name], each.unsettled / max(other.items - other.done, each.unsettled, 1))
                for each, entry in self._progress.items()
                if (other := entry.forecast)
            ]
            if sum(estimate.at_least * share for estimate, share in shares) > amount:
                to_come = sum(estimate.to_come * share for estimate, share in shares)
                raise OverBudget(f"{forecast} {self._cure(name, to_come)}")
        progress.next_forecast = progress.ended + min(progress.ended, max(len(progress.sizes) // _FORECASTS, 10))

    def _cure(self, name: str, to_come: float) -> str:
        spent = Clock(self._journal.steps).total if name == "seconds" else self._ledger.spent()[name]
        enough = rounded_up((spent + to_come * _MARGIN) / (1 - RESERVE))
        return (
            f"The budget does not cover that, so the run stopped early. Resume with a budget of about {enough:,.10g} "
            f"{UNITS.get(name, name)}."
        )

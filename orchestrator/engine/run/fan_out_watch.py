"""The driver's watch over fan-outs: it stops one whose items all fail, or whose forecast does not fit the budget."""

import math
from dataclasses import dataclass, field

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
from planact.planner.fan_out.fan_out import FanOut
from planact.planner.fan_out.forecast import Forecast, rounded_up
from planact.planner.nodes import Item, Node

_LEAST_WINDOW = 16
_WINDOW_SLACK = 4  # so that a few failures leave no slot idle
_MARGIN = 1.2
_FIRST_FORECAST = 5  # items
_FORECASTS = 20  # after the first few, which come each time that the items done have doubled


@dataclass
class _Progress:
    ended: int
    next_forecast: int = _FIRST_FORECAST
    seconds: list[float] = field(default_factory=list)
    gate: FailureGate[Work] | None = None
    forecast: Forecast | None = None


class FanOutWatch:
    def __init__(self, executor: Executor, slots: int) -> None:
        self._journal, self._scheduler, self._ledger = executor.journal, executor.scheduler, executor.ledger
        self._slots = slots
        self.deadline = math.inf
        """When tasks must have ended, by the budget."""
        self._progress: dict[FanOut, _Progress] = {}

    def admits(self, work: Work) -> bool:
        """If not, the work is offered again when it may start. Raises OverBudget if a forecast does not fit."""
        if not (work.kind is WorkKind.TASK and isinstance(item := work.node, Item)):
            return True
        node, fan = item.parent, item.fan
        if fan not in self._progress:
            self._progress[fan] = _Progress(sum(other.status != "pending" for other in node.items or ()))
        progress = self._progress[fan]
        if progress.ended >= progress.next_forecast and fan.unsettled >= _FIRST_FORECAST:
            self._forecast(node, progress)
        if progress.gate is None or progress.gate.items is not fan.at_work:
            window = max(self._slots, _LEAST_WINDOW) + _WINDOW_SLACK
            progress.gate = FailureGate(fan.at_work, window, node.task.tolerate, self._got_through)
        if held := not item.inner and progress.gate.holds(item, work):
            self._release()
        return not held

    def note(self, work: Work, seconds: float | None) -> None:
        """The work has ended after so many seconds, or else waits for a person."""
        waiting = keys.teams_around(work.scope) if seconds is None else ()
        for item in (work.node, *(self._scheduler.open_work[scope].node for scope in waiting)):
            if not (isinstance(item, Item) and (progress := self._progress.get(item.fan))):
                continue
            if progress.gate:
                progress.gate.note(item)
            if work.kind is WorkKind.TASK and seconds is not None:
                progress.ended += 1
                progress.seconds.append(seconds)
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

    def _forecast(self, node: Node, progress: _Progress) -> None:
        forecast = progress.forecast = Forecast.of(node, self._journal, progress.seconds, self._slots)
        if self._journal.get(key := keys.forecast(node.scope, forecast.done)) is None:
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
        progress.next_forecast = progress.ended + min(progress.ended, max(forecast.items // _FORECASTS, 10))

    def _cure(self, name: str, to_come: float) -> str:
        spent = Clock(self._journal.steps).total if name == "seconds" else self._ledger.spent()[name]
        enough = rounded_up((spent + to_come * _MARGIN) / (1 - RESERVE))
        return (
            f"The budget does not cover that, so the run stopped early. Resume with a budget of about {enough:,.10g} "
            f"{UNITS.get(name, name)}."
        )

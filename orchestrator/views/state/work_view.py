"""One unit of work as people see it: the planning, one attempt at a task, a repair or a review."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.engine.events.event import clip, event_of
from planact.planner.plan import Task
from planact.views import formatting
from planact.views.state.transcript import entries


@dataclass(eq=False, slots=True)
class WorkView:
    scope: str
    standing: Callable[["WorkView"], str]
    """Gives the status of work with no outcome, which depends on how the whole run stands."""
    steps: list[Step] = field(default_factory=list)
    outcome: JsonObject = field(default_factory=dict)
    start: float | None = None
    """On the run's own clock. None if it did no work in this run."""
    end: float = 0
    """Of its latest step."""
    usage: Usage = field(default_factory=Usage)
    text: str = ""
    """The reply that is arriving."""
    task: Task | None = None
    """As it stood for this attempt."""
    needs: Sequence["WorkView"] = ()
    items: Sequence["WorkView"] = ()
    """Of a fan-out."""

    @property
    def status(self) -> str:
        return self.outcome.get("status") or self.standing(self)

    @property
    def kind(self) -> WorkKind | None:
        return keys.parse(self.scope).kind

    @property
    def title(self) -> str:
        return formatting.title(self.scope)

    @property
    def doer(self) -> str:
        return (self.kind and self.kind.role) or (formatting.doer(self.task) if self.task else "")

    @property
    def decision(self) -> str:
        """What a review or a repair decided, which says more than that it succeeded in deciding."""
        return str(self.outcome.get("verdict") or self.outcome.get("action", "")).replace("_", " ")

    @property
    def output(self) -> Json:
        return [item.output for item in self.items] if self.items else self.outcome.get("output")

    @property
    def summary(self) -> str:
        outcome = {"status": self.status, "output": self.output if self.items else ""} | self.outcome
        return event_of("", Step(self.scope, Kind.RESULT, outcome)).summary

    @property
    def activity(self) -> str:
        """What it is doing right now, or else how it ended."""
        if self.items:
            done = sum(bool(item.outcome) for item in self.items)
            return f"{done:,} of {formatting.plural(len(self.items), 'item')}"
        if self.outcome and self.start is None and not self.outcome.get("error"):
            return "its condition did not hold" if self.status == "skipped" else "reused"
        if self.outcome:
            return self.summary
        if not self.steps:
            awaited = [other.task.id for other in self.needs if other.task and not other.outcome]
            return f"after {', '.join(awaited[:20])}" if awaited else "queued"
        if self.text and self.doer != "critic":
            return "writing: " + clip(self.text[-60:], 60)
        shown = list(entries(self.steps))
        if calls := [entry.summary for entry in shown if entry.step.kind is Kind.CALL]:
            return ", ".join(calls)
        if shown and shown[-1].step.kind in (Kind.REQUEST, Kind.DECISION, Kind.ATTEMPT):
            return ("trying again: " if shown[-1].step.kind is Kind.ATTEMPT else "") + shown[-1].summary
        return "thinking"

    @property
    def seconds(self) -> float | None:
        starts = [work.start for work in (self, *self.items) if work.start is not None]
        return max(work.end for work in (self, *self.items)) - min(starts) if starts else None

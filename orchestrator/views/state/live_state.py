"""How a run stands right now: a scheduler of its own follows the events, so the run may be anywhere."""

from collections import Counter
from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject
from planact.core.journal.agent_states import State
from planact.core.journal.steps import scope_of
from planact.core.llm.messages import Usage
from planact.engine.events.event import Event, clip
from planact.engine.job import Job
from planact.engine.schedule.graph import Node
from planact.engine.schedule.scheduler import Scheduler
from planact.views import formatting
from planact.views.state.transcript import call_key

_KEPT_TEXT = 4_000
_URGENCY = {"waiting": 0, "running": 1, "failed": 2, "pending": 4}


@dataclass(slots=True)
class Activity:
    """One unit of work, as far as the events have told."""

    began: float
    role: str = ""
    ended: float | None = None
    status: str = "running"
    usage: Usage = field(default_factory=Usage)
    calls: dict[str, str] = field(default_factory=dict)
    """The tool calls in flight."""
    latest: str = ""
    text: str = ""
    """The end of the reply that is arriving."""

    @property
    def doing(self) -> str:
        if self.calls:
            return ", ".join(self.calls.values())
        if self.text and self.ended is None and self.role != "critic":
            return "writing: " + clip(self.text[-60:], 60)
        return self.latest


@dataclass(frozen=True)
class TaskRow:
    name: str
    doer: str
    status: str
    doing: str
    seconds: float | None = None
    usage: Usage = field(default_factory=Usage)


class LiveState:
    def __init__(self, job: Job) -> None:
        self._outcomes: dict[str, JsonObject] = {}
        self._direct_results: dict[str, Json] = {}
        self.scheduler = Scheduler(job, self._outcomes.get)
        self.activities: dict[str, Activity] = {}
        self.ended: dict[str, str] = {}
        """By task: how its latest attempt turned out."""
        self.usage = Usage()
        self.budget: dict[str, float] = {}
        self.driven = 0.0
        """Seconds up to the latest event, without those between a stop and a resume."""
        self._latest: float | None = None

    @property
    def has_opened(self) -> bool:
        """What comes before that is a fork's inheritance, and no work of this run."""
        return self._latest is not None

    def add(self, event: Event) -> None:
        if event.kind == "open":
            self.budget, self._latest = event.data["budget"], event.at
            for unfinished in (activity for activity in self.activities.values() if activity.ended is None):
                unfinished.began, unfinished.calls = event.at, {}
        elif self._latest is not None and event.kind not in ("decision", "cancel") and event.at > self._latest:
            self.driven, self._latest = self.driven + event.at - self._latest, event.at
        scope = scope_of(event.key)
        if event.kind == "start" and self.has_opened:
            self.activities[scope] = Activity(event.at, event.role or "")
        elif event.key == f"{scope}/tool":
            self._direct_results[scope] = event.output
        elif event.kind == "result":
            self._finish(scope, event)
        if activity := self.activities.get(scope):
            _update(activity, event)
        if usage := event.usage:
            self.usage += usage

    def seconds(self, now: float) -> float:
        return self.driven + max(now - (self._latest or now), 0)

    def tally(self) -> Counter[str]:
        return Counter(map(self._status, self.scheduler.graph.nodes.values()))

    def rows(self, now: float, most: int) -> list[TaskRow]:
        """In the plan's order. If not all fit: what needs attention, then what ended last, then what is to come."""
        others = [
            self._row(formatting.title(scope), self.activities[scope].role, scope, self.activities[scope].status, now)
            for scope, work in self.scheduler.open_work.items()
            if work.kind != "task" and scope in self.activities
        ][: max(most // 2, 1)]
        nodes = list(self.scheduler.graph.nodes.values())
        if len(nodes) > (room := max(most - len(others), 0)):
            nodes = sorted(nodes, key=self._urgency)[:room]
        return [self._task_row(node, now) for node in sorted(nodes, key=lambda node: node.order)] + others

    def answer(self) -> str:
        """The end of the answer that is being written: the critic's, or without one a last task's."""
        for scope, work in self.scheduler.open_work.items():
            is_last = work.node and not (self.scheduler.job.reflect or work.node.dependents)
            if (work.kind == "review" or is_last) and (activity := self.activities.get(scope)) and activity.text:
                return activity.text
        return ""

    def _finish(self, scope: str, event: Event) -> None:
        self._outcomes[scope] = {"output": self._direct_results.pop(scope, None)} | event.data
        if event.task and scope.startswith("task/"):
            self.ended[event.task] = event.status or ""
        if work := self.scheduler.open_work.get(scope):
            self.scheduler.finish(work, self._outcomes[scope])

    def _status(self, node: Node) -> str:
        if node.status != "pending":
            return node.status
        activity = self.activities.get(node.scope)
        return activity.status if activity else "running" if node.children else "pending"

    def _urgency(self, node: Node) -> tuple[int, float]:
        activity = self.activities.get(node.scope)
        return _URGENCY.get(self._status(node), 3), -(activity.ended or 0) if activity else 0

    def _task_row(self, node: Node, now: float) -> TaskRow:
        name, doer, status = node.task.id, formatting.doer(node.task), self._status(node)
        if node.scope in self.activities:
            return self._row(name, doer, node.scope, status, now)
        if node.children is not None:
            done = sum(child.status != "pending" for child in node.children)
            return TaskRow(name, doer, status, f"{done:,} of {formatting.plural(len(node.children), 'item')}")
        if status == "pending":
            awaited = [other.task.id for other in self.scheduler.graph.before(node) if not other.settled]
            return TaskRow(name, doer, status, f"after {', '.join(awaited[:20])}" if awaited else "queued")
        return TaskRow(
            name, doer, status, node.error or ("its condition did not hold" if status == "skipped" else "reused")
        )

    def _row(self, name: str, doer: str, scope: str, status: str, now: float) -> TaskRow:
        activity = self.activities[scope]
        return TaskRow(name, doer, status, activity.doing, (activity.ended or now) - activity.began, activity.usage)


def _update(activity: Activity, event: Event) -> None:
    if event.kind == "text":
        activity.text = (activity.text + event.text)[-_KEPT_TEXT:]
    elif event.kind == "call":
        activity.calls[call_key(event.key)] = event.summary
    elif event.kind == "tool":
        activity.calls.pop(event.key, None)
        activity.latest = "thinking" if activity.role else event.summary
    elif event.kind == "result":
        activity.status, activity.ended = event.status or "", event.at
        activity.latest = activity.latest if "output_at" in event.data else event.summary
    elif event.kind == "attempt":
        activity.latest = f"trying again: {event.summary}"
    elif event.kind in ("request", "decision"):
        activity.status = "waiting" if event.state is State.WAITING else "running"
        activity.latest = event.summary
    elif event.state is State.THINKING and activity.role:
        activity.latest = "thinking"
    if usage := event.usage:
        activity.usage += usage
        activity.text = ""

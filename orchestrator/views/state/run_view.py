"""A stored run, retold for people: each unit of work, each version of the plan, and what decided its length."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from planact.core.data.json import Json, JsonObject
from planact.core.errors import NotFoundError, unknown
from planact.core.journal.steps import Kind, Step, task_of
from planact.core.llm.messages import Usage
from planact.engine.events.event import event_of, owner_of
from planact.engine.run.result import Status, open_requests
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.graph import Node
from planact.engine.schedule.scheduler import Scheduler, Work
from planact.planner.plan import Plan, Task, record_of
from planact.views import formatting


@dataclass(eq=False)
class WorkView:
    """One unit of work: the planning, one attempt at a task, a repair or a review."""

    scope: str
    status: str
    steps: Sequence[Step]
    outcome: JsonObject
    start: float | None
    """On the run's own clock. None if it did no work in this run."""
    end: float
    usage: Usage
    task: Task | None = None
    """As it stood for this attempt."""
    needs: Sequence["WorkView"] = ()
    items: Sequence["WorkView"] = ()
    """Of a fan-out."""

    @property
    def kind(self) -> str:
        return self.scope.partition("/")[0]

    @property
    def title(self) -> str:
        return formatting.title(self.scope)

    @property
    def doer(self) -> str:
        if self.task and self.kind == "task":
            return formatting.doer(self.task)
        return "coordinator" if self.kind == "plan" else "critic"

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
    def seconds(self) -> float | None:
        starts = [part.start for part in (self, *self.items) if part.start is not None]
        return max(part.end for part in (self, *self.items)) - min(starts) if starts else None


@dataclass
class Version:
    """A plan, as it stood when it was revised or the run ended."""

    number: int
    plan: Plan
    parts: dict[str, WorkView]
    """By task."""
    review: WorkView | None
    """The review that asked for this version."""
    changes: dict[str, str] = field(default_factory=dict)
    """By task: `added`, `changed`, `run again` or `kept`."""
    edits: dict[str, dict[str, tuple[object, object]]] = field(default_factory=dict)
    """By changed task and field: before and after."""
    removed: list[WorkView] = field(default_factory=list)
    repairs: list[WorkView] = field(default_factory=list)


class Clock:
    """Seconds during which a process drove the run, so that a night spent waiting for a person takes no room."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._opens: list[float] = []
        self._lengths: list[float] = []
        for step in steps:
            if step.kind is Kind.OPEN:
                self._opens.append(step.at)
                self._lengths.append(0)
            elif self._opens and step.kind not in (Kind.DECISION, Kind.CANCEL):
                self._lengths[-1] = max(self._lengths[-1], step.at - self._opens[-1])
        self.total = sum(self._lengths)
        self.resumes = [sum(self._lengths[:epoch]) for epoch in range(1, len(self._opens))]

    def __call__(self, at: float) -> float:
        if (epoch := bisect_right(self._opens, at) - 1) < 0:
            return 0
        return (self.resumes[epoch - 1] if epoch else 0) + min(at - self._opens[epoch], self._lengths[epoch])


class RunView:
    def __init__(self, stored: StoredRun) -> None:
        self.stored, self.history, self.result = stored, stored.history, stored.result()
        self.clock = Clock(self.history.steps)
        self.parts: dict[str, WorkView] = {}
        """By scope, each after those that it needs."""
        self.versions: list[Version] = []
        self._steps: defaultdict[str, list[Step]] = defaultdict(list)
        for step in self.history.steps:
            self._steps[owner_of(step)].append(step)
        self._waiting = {step.scope for step in open_requests(self.history, stored.scheduler)}
        opened = self.history.of_kind(Kind.OPEN)
        self._first_seq = opened[0].seq if opened else 0
        self._retell()

    def find(self, name: str) -> list[WorkView]:
        """Every attempt at a task with its repairs, all the plans or reviews, or one unit of work by its scope."""
        parts = self.parts.values()
        found = [part for part in parts if task_of(part.scope) == name]
        found = found or [part for part in parts if name == part.scope or (name == part.kind and not part.task)]
        if found:
            return found
        known = (
            [step.key for step in self.history.steps] if "/" in name else {task_of(p.scope) or p.kind for p in parts}
        )
        raise NotFoundError(f"Run {self.result.run_id!r}: {unknown('step' if '/' in name else 'task', name, known)}")

    @cached_property
    def tasks(self) -> dict[str, WorkView]:
        """The latest attempt at each task, a fan-out's items included, in the plan's order."""
        return {node.task.id: self.parts[node.scope] for node in self.stored.scheduler.graph.in_order()}

    @cached_property
    def tally(self) -> str:
        return ", ".join(
            f"{number:,} {status}" for status, number in Counter(p.status for p in self.tasks.values()).most_common()
        )

    @cached_property
    def worked(self) -> list[WorkView]:
        """The parts that took time, in the order in which they began."""
        return sorted((part for part in self.parts.values() if part.start is not None), key=lambda p: p.start or 0)

    @cached_property
    def critical_path(self) -> list[WorkView]:
        """From the work that ended last, back through whatever each part had to wait longest for."""
        part = max(self.worked, key=lambda part: part.end, default=None)
        path = []
        while part:
            path += [part] if part.start is not None else []
            part = max(part.needs, key=self._ready_at.__getitem__, default=None)
        return path[::-1]

    @cached_property
    def _ready_at(self) -> dict[WorkView, float]:
        """A skip or a gathering takes no time of its own, whenever it was written down."""
        times: dict[WorkView, float] = {}
        for part in self.parts.values():
            own = part.end if part.start is not None else 0
            times[part] = own or max((times.get(other, 0) for other in part.needs), default=0)
        return times

    def _retell(self) -> None:
        """Take a new scheduler through the recorded outcomes, to see each task as it was when its turn came."""
        scheduler, seen = Scheduler(self.stored.job, lambda scope: None), 0
        while True:
            for scope, _ in scheduler.derived[seen:]:
                self._task_part(scheduler, scheduler.graph.nodes[task_of(scope) or ""])
            seen = len(scheduler.derived)
            if not scheduler.has_ready:
                break
            work = scheduler.take()
            self._work_part(scheduler, work)
            if work.kind == "review":
                self._close_version(scheduler)
            if (outcome := self.history.outcome(work.scope)) is not None:
                scheduler.finish(work, outcome)
        self._close_version(scheduler)
        for scope in [scope for scope in self._steps if scope.startswith("closing/")]:
            self._add(scope, None, list(self.parts.values()))

    def _work_part(self, scheduler: Scheduler, work: Work) -> None:
        if work.node is None:
            self._add(work.scope, None, list(self.parts.values()))
        elif work.kind == "repair":
            self._add(work.scope, work.node.task, [self.parts[work.node.scope]])
        else:
            self._task_part(scheduler, work.node)

    def _task_part(self, scheduler: Scheduler, node: Node) -> None:
        scopes = [other.scope for other in node.children or scheduler.graph.before(node)]
        scopes += [scheduler.plans[-1][0]]
        for earlier in node.attempts[-1:]:
            scopes += [earlier, earlier.replace("task/", "repair/", 1)]
        part = self._add(node.scope, node.task, [self.parts[scope] for scope in scopes if scope in self.parts])
        part.items = [self.parts[child.scope] for child in node.children or ()]
        if not part.outcome and node.status != "pending":  # the process died before it wrote a skip down
            part.status, part.outcome = node.status, {"error": node.error}

    def _add(self, scope: str, task: Task | None, needs: list[WorkView]) -> WorkView:
        steps, outcome = self._steps.get(scope, []), self.history.outcome(scope) or {}
        began = self.history.get(f"{scope}/start")
        own = [step for step in steps if step.seq >= self._first_seq]  # a fork inherits the rest
        paid = [step for step in own if step.kind in (Kind.MODEL, Kind.ATTEMPT)]
        part = self.parts[scope] = WorkView(
            scope=scope,
            status=outcome.get("status") or self._standing(scope, begun=bool(steps)),
            steps=steps,
            outcome=outcome,
            start=self.clock(began.at) if began and began.seq >= self._first_seq else None,
            end=self.clock(max((step.at for step in own), default=0)),
            usage=sum((Usage(**step.data["usage"]) for step in paid), Usage()),
            task=task,
            needs=needs,
        )
        return part

    def _standing(self, scope: str, *, begun: bool) -> str:
        if self.result.status is Status.CANCELLED:
            return "cancelled"
        if scope in self._waiting:
            return "waiting"
        return "pending" if not begun else "running" if self.result.status is Status.RUNNING else "unfinished"

    def _close_version(self, scheduler: Scheduler) -> None:
        if len(self.versions) == len(scheduler.plans):
            return
        nodes = scheduler.graph.in_order()  # a fan-out's items come before it
        for node in nodes:
            if node.scope not in self.parts:
                self._task_part(scheduler, node)
        source, adopted = scheduler.plans[-1]
        parts = {node.task.id: self.parts[node.scope] for node in nodes if not node.parent}
        review = self.parts[source] if source.startswith("review/") else None
        version = Version(len(scheduler.plans), scheduler.graph.plan(), parts, review)
        told = {part for earlier in self.versions for part in earlier.repairs}
        version.repairs = [p for p in self.parts.values() if p.kind == "repair" and p.outcome and p not in told]
        if self.versions:
            _compare(self.versions[-1], version, adopted)
        self.versions.append(version)


def _compare(before: Version, after: Version, adopted: Plan) -> None:
    old = {task.id: record_of(task) for task in before.plan.tasks}
    for task in adopted.tasks:
        new = record_of(task)
        if task.id not in old:
            after.changes[task.id] = "added"
        elif new != old[task.id]:
            after.changes[task.id] = "changed"
            pairs = {name: (old[task.id].get(name), new.get(name)) for name in old[task.id] | new}
            after.edits[task.id] = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        else:
            after.changes[task.id] = "kept" if after.parts[task.id] is before.parts[task.id] else "run again"
    after.removed = [part for name, part in before.parts.items() if name not in after.parts]

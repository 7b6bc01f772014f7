"""The scheduler: outcomes in, work out, and no I/O.

Work that is already recorded is settled as soon as it is due, so building a Scheduler over a journal gives that run's
state. Nothing here depends on the order in which outcomes arrive.
"""

import heapq
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Literal

from planact.core.data.json import Json, as_text, digest
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import PlanOutcome, ResultRow
from planact.core.redaction import MARK
from planact.engine.job import Job
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.outcome import Ending, after_review, without_review
from planact.planner import references
from planact.planner.plan import Condition, Plan, Task, holds, paths_tested, record_of

_PLANS_DENIED = 3
_REDACTED = "The condition tests a value that was redacted before it was stored."


@dataclass(frozen=True, eq=False)
class Work:
    kind: WorkKind
    scope: str
    node: Node | None = None


class Scheduler:
    def __init__(self, job: Job, recorded: Callable[[str], ResultRow | None]) -> None:
        self.job = job
        self.graph = Graph(job.inputs, job.versions)
        self.ending: Ending | None = None
        self.open_work: dict[str, Work] = {}
        """All that is due and has no outcome yet, by scope."""
        self.derived: list[tuple[str, ResultRow]] = []
        """Outcomes that took no work, such as skips, for the driver to record."""
        self.plans: list[tuple[str, Plan]] = []
        """Each plan adopted, with the scope that gave it."""
        self.reviews: list[ResultRow] = []
        self.denials: list[ResultRow] = []
        self.reviewed_scopes: frozenset[str] = frozenset()
        """The task scopes that ended before the latest revision."""
        self._recorded = recorded
        self._due: deque[Work] = deque()
        self._unblocked: deque[Node] = deque()
        self._ready: list[tuple[float, int, Work]] = []
        self._arrivals = count()
        if job.plan and not job.review_plan:
            self._adopt(keys.JOB, job.plan)
        else:
            self._make_due(WorkKind.PLAN, 1)
        self._advance()

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def may_revise(self) -> bool:
        return len(self.reviews) < self.job.limits.revisions

    def take(self) -> Work:
        """The ready work with the longest path ahead of it."""
        return heapq.heappop(self._ready)[-1]

    def offer(self, work: Work) -> None:
        heapq.heappush(self._ready, (-work.node.rank if work.node else 0, next(self._arrivals), work))

    def finish(self, work: Work, outcome: ResultRow) -> None:
        del self.open_work[work.scope]
        self._apply(work, outcome)
        self._advance()

    def _advance(self) -> None:
        while self.ending is None:
            if self._unblocked:
                self._consider(self._unblocked.popleft())
            elif self._due:
                work = self._due.popleft()
                if (outcome := self._recorded(work.scope)) is not None:
                    self._apply(work, outcome)
                else:
                    self.open_work[work.scope] = work
                    self.offer(work)
            elif self.open_work:
                return
            elif self.job.reflect:
                self._make_due(WorkKind.REVIEW, len(self.reviews) + 1)
            else:
                self.ending = without_review(self.graph)

    def _make_due(self, kind: WorkKind, number: int) -> None:
        self._due.append(Work(kind, keys.numbered(kind, number)))

    def _apply(self, work: Work, outcome: ResultRow) -> None:
        if work.node is None:
            (self._planned if work.kind is WorkKind.PLAN else self._reviewed)(work.scope, outcome)
        elif work.kind is WorkKind.TASK:
            self._task_ended(work.node, outcome)
        elif "replacement" in outcome:
            work.node.lesson = outcome["lesson"] or outcome["diagnosis"]
            work.node.repairs += 1
            added = [Task.model_validate(record) for record in outcome["added"]]
            replacement = Task.model_validate(outcome["replacement"])
            # Copied, so that an output given as a Python type stays one.
            replacement = replacement.model_copy(update={"output": work.node.task.output})
            self._enter(self.graph.retry(work.node, replacement, added))
        else:
            self._settle(work.node)

    def _planned(self, scope: str, outcome: ResultRow) -> None:
        if outcome["status"] == "failed":
            self.ending = Ending("failed", f"The coordinator could not write a valid plan. {outcome['error']}")
        elif "denied" not in outcome:
            self._adopt(scope, self._plan_in(outcome))
        else:
            self.denials.append(outcome)
            if outcome["denied"] and self.job.plan is None and len(self.denials) < _PLANS_DENIED:
                self._make_due(WorkKind.PLAN, len(self.denials) + 1)
            else:
                self.ending = Ending("cancelled", f"A person denied the plan. {outcome['denied']}".strip())

    def _reviewed(self, scope: str, outcome: ResultRow) -> None:
        self.reviews.append(outcome)
        if "plan" not in outcome or "denied" in outcome:
            self.ending = after_review(self.graph, self.reviews, typed=self.job.output is not None)
            return
        plan = self._plan_in(outcome)
        if _substance(plan) in {_substance(earlier) for earlier in (self.graph.plan(), *(p for _, p in self.plans))}:
            self.ending = after_review(self.graph, self.reviews, typed=self.job.output is not None, repeated=True)
            return
        self.reviewed_scopes = self.graph.scopes()
        self._adopt(scope, plan)

    def _plan_in(self, outcome: PlanOutcome) -> Plan:
        """With the Python types that the user's own tasks have, of which the record keeps only the schema."""
        plan = Plan.model_validate(outcome["plan"])
        own = {task.id: task for task in self.job.plan.tasks} if self.job.plan else {}
        typed = {name: {"output": task.output} for name, task in own.items() if task.output}
        tasks = [
            t.model_copy(update=typed[t.id]) if t.id in typed and own[t.id].output == t.output else t
            for t in plan.tasks
        ]
        return plan.model_copy(update={"tasks": tasks})

    def _adopt(self, scope: str, plan: Plan) -> None:
        self.plans.append((scope, plan))
        self._enter(self.graph.adopt(plan))

    def _enter(self, nodes: list[Node]) -> None:
        self._unblocked += [node for node in nodes if not node.blockers]

    def _consider(self, node: Node) -> None:
        """All that the task waits for has ended: run it, skip it, fan it out, or gather its items."""
        before = self.graph.before(node)
        if node.children is not None:
            self._gather(node, node.children)
        elif broken := next((other for other in before if other.error), None):
            blocked = broken.error if broken.status == "skipped" else f"Blocked: task {broken.task.id!r} failed."
            self._derive(node, "skipped", error=blocked)
        elif before and all(other.status == "skipped" for other in before):
            self._derive(node, "skipped")
        else:
            try:
                self._start(node)
            except references.Unresolved as error:
                self._derive(node, "failed", error=str(error))

    def _start(self, node: Node) -> None:
        task, lookup = node.task, self.graph.lookup(node)
        tests_items = task.for_each and task.when and references.ITEM in map(references.root, paths_tested(task.when))
        if task.when and not tests_items and not self._holds(task.when, node):
            self._derive(node, "skipped")
        elif not task.for_each:
            self._due.append(Work(WorkKind.TASK, node.scope, node))
        else:
            items = references.follow(task.for_each, lookup)
            if not isinstance(items, list):
                raise references.Unresolved(f"for_each needs a list, and {task.for_each} is {as_text(items)[:80]!r}")
            if len(items) > (limit := self.job.limits.fan_out):
                raise references.Unresolved(
                    f"{task.for_each} has {len(items):,} items, and the fan-out limit is {limit:,}; "
                    "narrow the list, or raise Limits(fan_out=…)"
                )
            self._unblocked += self.graph.fan_out(node, items) or [node]

    def _holds(self, condition: Condition, node: Node) -> bool:
        """After a resume the value may be gone to redaction. Then only the record of what followed can tell."""
        lookup = self.graph.lookup(node)
        if not any(MARK in as_text(references.follow(path, lookup)) for path in paths_tested(condition)):
            return holds(condition, lookup)
        if (outcome := self._recorded(node.scope)) is None or outcome.get("error") == _REDACTED:
            raise references.Unresolved(_REDACTED)
        return outcome["status"] != "skipped"

    def _gather(self, node: Node, children: list[Node]) -> None:
        node.output = [child.output if child.status == "succeeded" else None for child in children]
        if failed := [child for child in children if child.error]:
            first = f"{failed[0].task.id}: {failed[0].error}"
            self._derive(node, "failed", error=f"{len(failed)} of {len(children)} items failed. {first}")
        else:
            self._derive(node, "succeeded")

    def _derive(self, node: Node, status: Literal["succeeded", "failed", "skipped"], error: str | None = None) -> None:
        node.status, node.error = status, error
        row = ResultRow(status=status, derived=True)
        self.derived.append((node.scope, row | {"error": error} if error else row))
        self._settle(node)

    def _task_ended(self, node: Node, outcome: ResultRow) -> None:
        if outcome["status"] == "restarted":
            self._enter(self.graph.retry(node, node.task, []))
            return
        node.status, node.output, node.error = outcome["status"], outcome.get("output"), outcome.get("error")
        if node.error and self.job.reflect and node.repairs < self.job.limits.repairs and not outcome.get("final"):
            self._due.append(Work(WorkKind.REPAIR, keys.repair_of(node.scope), node))
        else:
            self._settle(node)

    def _settle(self, node: Node) -> None:
        node.settled = True
        for later in node.dependents:
            later.blockers -= 1
            if not later.blockers:
                self._unblocked.append(later)


def _substance(plan: Plan) -> str:
    tasks: dict[str, Json] = {task.id: record_of(task) | {"after": sorted(task.after)} for task in plan.tasks}
    return digest(tasks)

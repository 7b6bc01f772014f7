"""The scheduler: outcomes in, work out, and no I/O.

Work that is already recorded is settled as soon as it is due, so building a Scheduler over a journal gives that run's
state. Nothing here depends on the order in which outcomes arrive.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import count
from typing import Literal

from planact.core.data.json import Json, digest
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import PlanOutcome, ResultRow
from planact.core.redaction import has_placeholder
from planact.engine.job import Job
from planact.engine.schedule import fan_out
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.outcome import (
    Ending,
    after_review,
    after_round,
    best_answer,
    unresolved,
    with_answer,
    without_review,
)
from planact.planner import references
from planact.planner.patch import patched
from planact.planner.plan import Condition, Plan, Task, holds, paths_tested, record_of

_PLANS_DENIED = 3
_REDACTED = "The condition tests a value that was redacted before it was stored."


@dataclass(frozen=True, eq=False)
class Work:
    kind: WorkKind
    scope: str
    node: Node | None = None
    others: tuple[Node, ...] = ()
    """The other failed items that share this repair."""


@dataclass(frozen=True)
class Delivered:
    """A user's message, the scopes that it withdrew, and the number of the coordinator's round that it led to."""

    text: str
    withdrawn: list[str]
    round: int


class Scheduler:
    def __init__(
        self, job: Job, recorded: Callable[[str], ResultRow | None], began: Callable[[str], int | None]
    ) -> None:
        """`recorded` gives a scope's outcome, and `began` what an earlier process had in `begun`."""
        self.job, self._typed = job, job.output is not None
        self.graph = Graph(job.inputs, job.versions, item_by_item=job.item_by_item)
        self.ending: Ending | None = None
        self.open_work: dict[str, Work] = {}
        """All that is due and has no outcome yet, by scope."""
        self.derived: list[tuple[str, ResultRow]] = []
        """Outcomes that took no work, such as skips, for the driver to record."""
        self.begun: list[tuple[str, int]] = []
        """Tasks whose condition held or whose list was read, with the number of items, for the driver to record."""
        self.written: defaultdict[str, list[tuple[str, Task]]] = defaultdict(list)
        """By id: each form that a task was given, with the scope that gave it."""
        self.plans: list[tuple[str, Plan]] = []
        """Each version of the plan, with the scope that began it. Only redoing work makes a new version."""
        self.rounds: list[tuple[str, ResultRow]] = []
        """The coordinator's rounds that asked for tasks, with their scopes."""
        self.draft: ResultRow | None = None
        """The answer that the critic is to see, or why there is none."""
        self.reviews: list[ResultRow] = []
        self.denials: list[ResultRow] = []
        self.reviewed_scopes: frozenset[str] = frozenset()
        """The task scopes that ended before the latest round or revision."""
        self.answer: ResultRow | None = None
        """What came of the current plan's `answer`."""
        self.messages: list[Delivered] = []
        self._answers, self._round_numbers, self._review_numbers = count(1), count(1), count(1)
        self._recorded, self._began = recorded, began
        self._due: deque[Work] = deque()
        self._unblocked: deque[Node] = deque()
        self._ready: list[tuple[float, int, Work]] = []
        self._arrivals = count()
        if job.plan and not job.review_plan:
            self._adopt(keys.JOB, job.plan)
        else:
            self._next_round()
        self._advance()

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def may_revise(self) -> bool:
        return len(self.plans) <= self.job.limits.revisions + len(self.messages)

    @property
    def goal(self) -> str:
        """With what the user has written since."""
        return "\n\n".join([self.job.goal, *(f"The user then wrote: {each.text}" for each in self.messages)])

    @property
    def next_message(self) -> str:
        """The scope of its delivery."""
        return keys.numbered(WorkKind.MESSAGE, len(self.messages) + 1)

    @property
    def last_tasks_answer(self) -> bool:
        """Whether the run's output is simply what its last tasks gave, which nobody has checked yet."""
        by_reference = self.answer is not None and self.answer["status"] == "succeeded"
        return not (self.job.reflect or self.rounds or self.draft or by_reference)

    @property
    def answers(self) -> list[ResultRow]:
        """The coordinator's answer and the reviews, oldest first."""
        return [*([self.draft] if self.draft else []), *self.reviews]

    def earlier_scopes(self, node: Node) -> frozenset[str]:
        """Whose writes a task must not repeat. The coordinator may knowingly repeat a call that it saw succeed."""
        before = node.sees or () if node.direct else ()
        seen = {other.scope for other in before if other.direct and other.status == "succeeded"}
        return self.reviewed_scopes.difference(seen) if seen else self.reviewed_scopes

    def changes_in(self, plan: Plan) -> list[str]:
        """The ids of the tasks that a revision adds, changes or removes. None, if the plan has been tried already."""
        now = self.graph.plan()
        if _substance(plan) in {_substance(earlier) for earlier in (now, *(p for _, p in self.plans))}:
            return []
        old, new = ({task.id: task for task in each.tasks} for each in (now, plan))
        return [name for name in old | new if old.get(name) != new.get(name)]

    def take(self) -> Work:
        """The ready work with the longest path ahead of it."""
        return heapq.heappop(self._ready)[-1]

    def offer(self, work: Work) -> None:
        heapq.heappush(self._ready, (-work.node.rank if work.node else 0, next(self._arrivals), work))

    def finish(self, work: Work, outcome: ResultRow) -> None:
        del self.open_work[work.scope]
        self._apply(work, outcome)
        self._advance()

    def deliver(self, delivery: ResultRow | None) -> bool:
        """Take in the next message, if the run has come to the place where it cut in. Whether it has."""
        if delivered := self._deliver(delivery):
            self._advance()
        return delivered

    def _deliver(self, delivery: ResultRow | None) -> bool:
        withdrawn = delivery["withdrawn"] if delivery else []
        if not delivery or len(withdrawn) != len(self.open_work) or self.open_work.keys() != set(withdrawn):
            return False
        self.open_work.clear()
        self._ready.clear()
        self.graph.withdraw_unfinished()
        self.graph.in_doubt.update(delivery.get("in_doubt", ()))
        self.reviewed_scopes = self.graph.scopes()
        self.ending = self.draft = self.answer = None
        self.reviews = []
        self.messages.append(Delivered(delivery["message"], withdrawn, self._next_round()))
        return True

    def _advance(self) -> None:
        self._settle_recorded()
        while self._deliver(self._recorded(self.next_message)):
            self._settle_recorded()

    def _settle_recorded(self) -> None:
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
            elif self._can_answer():
                self._make_due(WorkKind.ANSWER, next(self._answers))
            elif self.rounds and not (self.draft or self.reviews):
                self._next_round()
            elif self.job.reflect:
                self._make_due(WorkKind.REVIEW, next(self._review_numbers))
            else:
                self.ending = without_review(self.graph, self.answer)

    def _next_round(self) -> int:
        self._make_due(WorkKind.PLAN, number := next(self._round_numbers))
        return number

    def _make_due(self, kind: WorkKind, number: int) -> None:
        self._due.append(Work(kind, keys.numbered(kind, number)))

    def _apply(self, work: Work, outcome: ResultRow) -> None:
        if work.kind is WorkKind.ANSWER:
            self.answer = outcome
            if outcome.get("review"):
                self.draft = {"status": "succeeded", "answer": outcome["output"]}
            elif outcome["status"] == "succeeded":
                self.ending = with_answer(self.graph, outcome["output"])
        elif work.node is None:
            (self._planned if work.kind is WorkKind.PLAN else self._reviewed)(work.scope, outcome)
        elif work.kind is WorkKind.TASK:
            self._task_ended(work.node, outcome)
        else:
            self._repaired([work.node, *work.others], outcome)

    def _can_answer(self) -> bool:
        """Whether the plan names its own answer, and no task has failed."""
        if self.answer is not None or self.graph.adopted.answer is None:
            return False
        named = {references.root(path) for path in references.paths_in(self.graph.adopted.answer)}
        return not unresolved(self.graph) and not any(node.error for node in map(self.graph.nodes.get, named) if node)

    def _repaired(self, nodes: list[Node], outcome: ResultRow) -> None:
        if "replacement" not in outcome:
            for node in nodes:
                self._settle(node)
            return
        added = [Task.model_validate(record) for record in outcome["added"]]
        replacement = Task.model_validate(outcome["replacement"])
        for node in nodes:
            node.lesson = outcome["lesson"] or outcome["diagnosis"]
            node.repairs += 1
            # The output is copied, so that one given as a Python type stays one.
            task = replacement.model_copy(update={"id": node.task.id, "output": node.task.output})
            self._enter(self.graph.retry(node, task, added))

    def _planned(self, scope: str, outcome: ResultRow) -> None:
        if "answer" in outcome or "review" in outcome:
            self.draft = outcome
            self.ending = None if outcome.get("review") else after_round(self.graph, outcome, typed=self._typed)
        elif outcome["status"] == "failed":
            self.ending = Ending("failed", f"The coordinator could not write a valid plan. {outcome['error']}")
        elif "denied" in outcome:
            self._denied(scope, outcome)
        elif "calls" in outcome:
            self._add_round(scope, outcome)
        else:
            self._adopt(scope, self.plan_in(outcome))

    def _denied(self, scope: str, outcome: ResultRow) -> None:
        self.denials.append(outcome)
        if "calls" in outcome:
            self.rounds.append((scope, outcome))
        if outcome["denied"] and (self.job.plan is None or self.messages) and len(self.denials) < _PLANS_DENIED:
            self._next_round()
        else:
            reason = f"A person denied the plan. {outcome['denied']}".strip()
            self.ending = Ending("cancelled", reason, best_answer(self.graph, [], typed=self._typed))

    def _add_round(self, scope: str, outcome: ResultRow) -> None:
        self.rounds.append((scope, outcome))
        new, remove = Plan.model_validate(outcome["plan"]), outcome.get("remove", ())
        names = {task.id for task in new.tasks}
        if self.plans and not remove and names.isdisjoint(self.graph.nodes):
            began, _ = self.plans.pop()
        else:
            began = scope
        self.reviewed_scopes = self.graph.scopes()
        plan = new.model_copy(update={"tasks": patched(self.graph.plan(), new.tasks, remove).tasks})
        fresh = self._adopt(scope, plan, again=names)
        self.plans[-1] = began, plan
        effects = {call["tasks"][0]: call["effect"] for call in outcome["calls"] if "effect" in call}
        earlier = [node for node in self.graph.nodes.values() if not node.parent and node.source != scope]
        for node in fresh:
            node.direct, node.sees = effects.get(node.task.id), earlier

    def _reviewed(self, scope: str, outcome: ResultRow) -> None:
        self.reviews.append(outcome)
        if "plan" not in outcome or "denied" in outcome:
            self.ending = after_review(self.graph, self.answers, typed=self._typed)
            return
        plan = self.plan_in(outcome)
        # Redaction can make two tasks look alike or apart, so the review has recorded which ones differ.
        if not (changed := set(outcome["changed"] if "changed" in outcome else self.changes_in(plan))):
            self.ending = after_review(self.graph, self.answers, typed=self._typed, repeated=True)
            return
        self.reviewed_scopes = self.graph.scopes()
        tasks = [task if task.id in changed else self.graph.nodes[task.id].task for task in plan.tasks]
        self._adopt(scope, plan.model_copy(update={"tasks": tasks}), again=changed)

    def plan_in(self, outcome: PlanOutcome) -> Plan:
        """With the Python types that the user's own tasks have, of which the record keeps only the schema."""
        plan = Plan.model_validate(outcome["plan"])
        own = {task.id: task for task in self.job.plan.tasks} if self.job.plan else {}
        typed = {name: {"output": task.output} for name, task in own.items() if task.output}
        tasks = [
            t.model_copy(update=typed[t.id]) if t.id in typed and own[t.id].output == t.output else t
            for t in plan.tasks
        ]
        return plan.model_copy(update={"tasks": tasks})

    def _adopt(self, scope: str, plan: Plan, again: Container[str] = ()) -> list[Node]:
        self.plans.append((scope, plan))
        self.answer = None
        fresh = self.graph.adopt(plan, again)
        for node in fresh:
            node.source = scope
            self.written[node.task.id].append((scope, node.task))
        self._enter(fresh)
        return fresh

    def _enter(self, nodes: list[Node]) -> None:
        self._unblocked += [node for node in nodes if not node.blockers]

    def _consider(self, node: Node) -> None:
        """All that the task waits for has ended: run it, skip it, fan it out, or gather its items."""
        awaited = self.graph.awaited(node)
        if node.children is not None:
            node.output = [item.output if item.status == "succeeded" else None for item in node.children]
            error = fan_out.error_of(node)
            self._derive(node, "failed" if error else "succeeded", error)
        elif broken := next((other for other in awaited if other.error), None):
            blocked = broken.error if broken.status == "skipped" else f"Blocked: task {broken.task.id!r} failed."
            self._derive(node, "skipped", error=blocked)
        elif self._follows_only_skips(node):
            self._derive(node, "skipped")
        else:
            try:
                self._start(node)
            except references.Unresolved as error:
                self._derive(node, "failed", error=str(error))

    def _follows_only_skips(self, node: Node) -> bool:
        """An item's own condition may want to know that its upstream item was skipped."""
        before = self.graph.awaited(node) if node.parent else self.graph.before(node)
        skips = bool(before) and all(other.status == "skipped" for other in before)
        return skips and not (node.parent and _tests_item(node.task))

    def _start(self, node: Node) -> None:
        task = node.task
        if node.parent and node.upstream:
            node.item = fan_out.item_from(node.upstream, node.parent.task.for_each or "")
        if task.when and not (node.fan and _tests_item(task)) and not self._holds(task.when, node):
            self._derive(node, "skipped")
            return
        if node.fan:
            limit = self.job.limits.fan_out
            self._unblocked += fan_out.expand(self.graph, node, node.fan, limit, self._began(node.scope))
        elif node.kept:
            self.graph.retired.discard(node.kept)
            self._derive(node, "succeeded")
        else:
            self._due.append(Work(WorkKind.TASK, node.scope, node))
        if node.fan or task.when:
            self.begun.append((node.scope, len(node.children or ())))

    def _holds(self, condition: Condition, node: Node) -> bool:
        """After a resume the value may be gone to redaction. Then only the record of what followed can tell."""
        lookup = self.graph.lookup(node)
        if self._began(node.scope) is not None:
            return True
        if not has_placeholder(
            [condition.value, *(references.follow(path, lookup) for path in paths_tested(condition))]
        ):
            return holds(condition, lookup)
        if (outcome := self._recorded(node.scope)) is None or outcome.get("error") == _REDACTED:
            raise references.Unresolved(_REDACTED)
        return outcome["status"] != "skipped"

    def _derive(self, node: Node, status: Literal["succeeded", "failed", "skipped"], error: str | None = None) -> None:
        node.status, node.error = status, error
        row = ResultRow(status=status, derived=True)
        if status != "succeeded" and node.parent:
            node.kept = node.output = None
        elif node.kept:  # for a fork, which does not have the plan that it was kept from
            row["output"] = node.output
        self.derived.append((node.scope, row | {"error": error} if error else row))
        self._settle(node)

    def _task_ended(self, node: Node, outcome: ResultRow) -> None:
        if outcome["status"] == "restarted":
            self._enter(self.graph.retry(node, node.task, []))
            return
        node.status, node.output, node.error = outcome["status"], outcome.get("output"), outcome.get("error")
        node.gap = outcome.get("gap")
        repairs = self.job.limits.repairs if self.job.reflect and not node.direct else 0
        if not node.error or node.repairs >= repairs or outcome.get("final"):
            self._settle(node)
        elif (parent := node.parent) and parent.fan and self.job.item_by_item and len(parent.fan.wave) > fan_out.FEW:
            parent.fan.unrepaired.append(node)
            self._repair_items(parent)
        else:
            self._repair(node)

    def _repair(self, node: Node, *others: Node) -> None:
        self._due.append(Work(WorkKind.REPAIR, keys.repair_of(node.scope), node, others))

    def _repair_items(self, node: Node) -> None:
        for group in fan_out.next_repairs(node):
            self._repair(*group)

    def _settle(self, node: Node) -> None:
        self._unblocked += self.graph.settle(node)
        if node.parent:
            self._repair_items(node.parent)


def _tests_item(task: Task) -> bool:
    return task.when is not None and references.ITEM in map(references.root, paths_tested(task.when))


def _substance(plan: Plan) -> str:
    tasks: dict[str, Json] = {task.id: record_of(task) | {"after": sorted(task.after)} for task in plan.tasks}
    return digest(tasks)

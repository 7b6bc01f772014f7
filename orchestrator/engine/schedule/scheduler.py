"""The scheduler: outcomes in, work out, and no I/O.

Work that is already recorded is settled as soon as it is due, so building a Scheduler over a journal gives that run's
state. Nothing here depends on the order in which outcomes arrive.

A team's task has a scheduler of its own, whose work is offered with the run's. The task stays open meanwhile, and is
offered once more when the team has ended, to hand the answer back. Only the run's scheduler is ever driven.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from planact.core.data.json import Json, digest
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import PlanOutcome, ResultRow
from planact.core.journal.steps import Kind, Step
from planact.engine.job import Job
from planact.engine.schedule.assignment import job_of_team
from planact.engine.schedule.conditions import Record
from planact.engine.schedule.due_work import ReadyWork, Work
from planact.engine.schedule.graph import Graph, Node, Place
from planact.engine.schedule.outcome import (
    Ending,
    after_review,
    after_round,
    best_answer,
    unresolved,
    with_answer,
    without_review,
)
from planact.engine.schedule.task_progress import TaskProgress
from planact.planner import references
from planact.planner.patch import patched
from planact.planner.plan import Plan, Task, record_of

_PLANS_DENIED = 3
_SLIGHTLY = 1e-7  # a team that has begun goes on before another begins


@dataclass(frozen=True)
class Delivered:
    """A user's message, the scopes that it withdrew, and the number of the coordinator's round that it led to."""

    text: str
    withdrawn: list[str]
    round: int


class Scheduler:
    def __init__(self, job: Job, record: Record, outer: "tuple[Scheduler, Node] | None" = None) -> None:
        """`outer` is for a team: its task, and the scheduler of that."""
        self.job, self.outer, self._typed, place = job, outer, job.output is not None, Place()
        self._root: Scheduler = outer[0]._root if outer else self
        self._teams: dict[str, Scheduler] = {}
        self._rank: float = 0
        if outer:
            scheduler, node = outer
            place = Place(keys.inside(node.scope), (*node.place.teams, node.task.role or ""))
            self._root._teams[node.scope], self._rank = self, scheduler._rank + node.rank + _SLIGHTLY
        self.graph = Graph(job.inputs, job.versions, place, item_by_item=job.item_by_item)
        self.ending: Ending | None = None
        self.open_work: dict[str, Work] = {}
        """All that is due and has no outcome yet, by scope, with that of its teams."""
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
        self._forgotten: frozenset[str] = frozenset()
        self.answer: ResultRow | None = None
        """What came of the current plan's `answer`."""
        self.messages: list[Delivered] = []
        self._answers, self._round_numbers, self._review_numbers = count(1), count(1), count(1)
        self._record = record
        self._due: deque[Work] = deque()
        self._tasks = TaskProgress(
            job, self.graph, record, due=self._due, begun=self._root.begun, derived=self._root.derived
        )
        self._ready: ReadyWork = self._root._ready if outer else ReadyWork()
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
        seen -= self._forgotten
        return self.reviewed_scopes.difference(seen) if seen else self.reviewed_scopes

    def changes_in(self, plan: Plan) -> list[str]:
        """The ids of the tasks that a revision adds, changes or removes. Empty if the plan has been tried already."""
        now = self.graph.plan()
        if _substance(plan) in {_substance(earlier) for earlier in (now, *(p for _, p in self.plans))}:
            return []
        old, new = ({task.id: task for task in each.tasks} for each in (now, plan))
        return [name for name in old | new if old.get(name) != new.get(name)]

    def take(self) -> Work:
        """The ready work with the longest path ahead of it."""
        return self._ready.take()

    def offer(self, work: Work) -> None:
        rank = work.node.rank + _SLIGHTLY * bool(work.node.inner) if work.node else 0
        self._ready.add(work, rank + self.owner_of(work.scope)._rank)

    def finish(self, work: Work, outcome: ResultRow) -> None:
        owner = self.owner_of(work.scope)
        for scheduler in owner._and_outer():
            del scheduler.open_work[work.scope]
        owner._apply(work, outcome)
        owner._advance()
        if owner.ending and owner.outer:
            self._hand_back(owner.outer[1].scope)

    def delegate(self, work: Work) -> None:
        """The task's role is a team, which begins."""
        if work.node and self.owner_of(work.scope)._begin_team(work.node).ending:
            self._hand_back(work.scope)

    def catch_up(self, steps: Iterable[Step]) -> None:
        """With what others have recorded."""
        for step in steps:
            if not (work := self.open_work.get(step.scope)):
                continue
            if step.kind is Kind.RESULT and (outcome := self._record.outcome(step.scope)):
                self.finish(work, outcome)
            elif step.kind is Kind.START and "team" in step.data and not self.team_of(step.scope):
                self.delegate(work)
        self._advance()

    def team_of(self, task: str) -> "Scheduler | None":
        """By the scope of the team's task, if that has begun."""
        return self._root._teams.get(task)

    def owner_of(self, scope: str) -> "Scheduler":
        """The run's scheduler or a team's, whichever this work comes from."""
        root = self._root
        return root._teams.get(next(keys.teams_around(scope), ""), root) if root._teams else root

    def is_retired(self, scope: str) -> bool:
        """Whether a repair or a revision has replaced this work, or the attempt of a team that it was part of."""
        return any(each in self.owner_of(each).graph.retired for each in (scope, *keys.teams_around(scope)))

    def _and_outer(self) -> Iterator["Scheduler"]:
        yield self
        yield from self.outer[0]._and_outer() if self.outer else ()

    def _begin_team(self, node: Node) -> "Scheduler":
        team = Scheduler(job_of_team(self.job, self.goal, self.graph, node), self._record, (self, node))
        node.inner = team.graph
        return team

    def _hand_back(self, task: str) -> None:
        if outcome := self._record.outcome(task):
            self.finish(self.open_work[task], outcome)
        else:
            self.offer(self.open_work[task])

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
        self.reviewed_scopes = self._forgotten = self.graph.scopes()
        self.ending = self.draft = self.answer = None
        self.reviews = []
        self.messages.append(Delivered(delivery["message"], withdrawn, self._next_round()))
        return True

    def _advance(self) -> None:
        self._settle_recorded()
        while not self.outer and self._deliver(self._record.outcome(self.next_message)):
            self._settle_recorded()

    def _settle_recorded(self) -> None:
        while self.ending is None:
            if self._tasks.unblocked:
                self._tasks.consider(self._tasks.unblocked.popleft())
            elif self._due:
                self._open(self._due.popleft())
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

    def _open(self, work: Work) -> None:
        node, outcome = work.node, self._record.outcome(work.scope)
        team = self._begin_team(node) if node and node.task.role and self._record.is_delegated(work.scope) else None
        is_at_work = team is not None and team.ending is None
        if outcome is not None and not is_at_work:
            self._apply(work, outcome)
            return
        for scheduler in self._and_outer():
            scheduler.open_work[work.scope] = work
        if not is_at_work:
            self.offer(work)

    def _next_round(self) -> int:
        self._make_due(WorkKind.PLAN, number := next(self._round_numbers))
        return number

    def _make_due(self, kind: WorkKind, number: int) -> None:
        self._due.append(Work(kind, keys.numbered(kind, f"{self.graph.place.prefix}{number}")))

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
            self._tasks.ended(work.node, outcome)
        else:
            self._tasks.repaired([work.node, *work.others], outcome)

    def _can_answer(self) -> bool:
        """Whether the plan names its own answer, and no task has failed."""
        if self.answer is not None or self.graph.adopted.answer is None:
            return False
        named = {references.root(path) for path in references.paths_in(self.graph.adopted.answer)}
        return not unresolved(self.graph) and not any(node.error for node in map(self.graph.nodes.get, named) if node)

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
        if outcome.get("compacted"):
            self._forgotten = self.reviewed_scopes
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
        self._tasks.enter(fresh)
        return fresh


def _substance(plan: Plan) -> str:
    tasks: dict[str, Json] = {task.id: record_of(task) | {"after": sorted(task.after)} for task in plan.tasks}
    return digest(tasks)

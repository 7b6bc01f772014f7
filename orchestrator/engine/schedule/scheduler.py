"""The scheduler: outcomes in, work out, and no I/O.

Work that is already recorded is settled as soon as it is due, so building a Scheduler over a journal gives that run's
state. Nothing here depends on the order in which outcomes arrive.

A team's task has a plan of its own, whose work is offered with the run's. The task stays open meanwhile, and is offered
once more when the team has ended, to hand the answer back.
"""

from collections.abc import Iterable

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Outcome, Record
from planact.core.journal.steps import Kind, Step
from planact.engine.job import Job
from planact.engine.schedule.due_work import ReadyWork, Unrecorded, Work
from planact.engine.schedule.plan_progress import PlanProgress
from planact.planner.nodes import Item, TaskState
from planact.planner.tasks.assignment import brief_of_team
from planact.reflection.ending import Ending

_SLIGHTLY = 1e-7  # a team that has begun goes on before another begins
_LATER_STAGE = 1e-6  # later stages go first, so that whole lines finish early and every stage's cost is soon known


class Scheduler:
    def __init__(self, job: Job, record: Record) -> None:
        self.job, self._record = job, record
        self.open_work: dict[str, Work] = {}
        """All that is due and has no outcome yet, by scope."""
        self.unrecorded = Unrecorded()
        self.plan = PlanProgress(job, record, self.unrecorded)
        """The run's own."""
        self.history, self.graph = self.plan.history, self.plan.graph
        self._teams: dict[str, PlanProgress] = {}
        self._ready = ReadyWork()
        self._advance(self.plan)

    @property
    def ending(self) -> Ending | None:
        return self.plan.verdict.ending

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def next_message(self) -> str:
        """The scope of its delivery."""
        return keys.numbered(WorkKind.MESSAGE, len(self.history.messages) + 1)

    def take(self) -> Work:
        """The ready work with the longest path ahead of it."""
        return self._ready.take()

    def offer(self, work: Work) -> None:
        rank = _rank(work.node) + _SLIGHTLY * bool(work.node.inner) if work.node else 0
        plan = self.owner_of(work.scope)
        while plan.outer:
            plan, task = plan.outer
            rank += _rank(task) + _SLIGHTLY
        self._ready.add(work, rank)

    def finish(self, work: Work, outcome: Outcome) -> None:
        plan = self.owner_of(work.scope)
        del self.open_work[work.scope]
        plan.open -= 1
        plan.apply(work, outcome)
        self._advance(plan)
        if plan.outer and plan.verdict.ending:
            self._hand_back(plan.outer[1].scope)

    def delegate(self, work: Work) -> None:
        """The task's role is a team, which begins."""
        if work.node and self._begin_team(work.node).verdict.ending:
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
        self._advance(self.plan)

    def deliver(self, delivery: Outcome | None) -> bool:
        """Take in the next message, if the run has come to the place where it cut in. Whether it has."""
        if not delivery or delivery["type"] != "message" or len(delivery["withdrawn"]) != len(self.open_work):
            return False
        if self.open_work.keys() != set(delivery["withdrawn"]):
            return False
        self.open_work.clear()
        self._ready.clear()
        self.plan.deliver(delivery)
        self._advance(self.plan)
        return True

    def team_of(self, task: str) -> PlanProgress | None:
        """By the scope of the team's task, if that has begun."""
        return self._teams.get(task)

    def owner_of(self, scope: str) -> PlanProgress:
        """The run's plan or a team's, whichever this work comes from."""
        return self._teams.get(next(keys.teams_around(scope), ""), self.plan) if self._teams else self.plan

    def is_retired(self, scope: str) -> bool:
        """Whether a repair or a revision has replaced this work, or the attempt of a team that it was part of."""
        return any(each in self.owner_of(each).graph.retired for each in (scope, *keys.teams_around(scope)))

    def _advance(self, plan: PlanProgress) -> None:
        while work := plan.next_due():
            self._open(plan, work)
        if plan is self.plan:
            self.deliver(self._record.outcome(self.next_message))

    def _open(self, plan: PlanProgress, work: Work) -> None:
        node, outcome = work.node, self._record.outcome(work.scope)
        team = self._begin_team(node) if node and node.task.role and self._record.is_delegated(work.scope) else None
        is_at_work = team is not None and team.verdict.ending is None
        if outcome is not None and not is_at_work:
            plan.apply(work, outcome)
            return
        self.open_work[work.scope] = work
        plan.open += 1
        if not is_at_work:
            self.offer(work)

    def _begin_team(self, task: TaskState) -> PlanProgress:
        outer = self.owner_of(task.scope)
        team = PlanProgress(brief_of_team(outer.history, task), self._record, self.unrecorded, (outer, task))
        self._teams[task.scope], task.inner = team, team.graph
        self._advance(team)
        return team

    def _hand_back(self, task: str) -> None:
        if outcome := self._record.outcome(task):
            self.finish(self.open_work[task], outcome)
        else:
            self.offer(self.open_work[task])


def _rank(state: TaskState) -> float:
    if isinstance(state, Item) and (upstream := state.upstream):
        return _rank(upstream) + _LATER_STAGE
    return state.top.rank

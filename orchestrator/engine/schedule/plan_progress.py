"""One plan on its way from the goal to its ending: the run's own, or a team's. It says which work is due next."""

from collections import Counter, deque

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Delivered, Outcome, Record
from planact.engine.schedule.due_work import Unrecorded, Work
from planact.engine.schedule.task_progress import TaskProgress
from planact.planner.brief import Brief
from planact.planner.change import PlanChange
from planact.planner.history import PlanHistory, UserMessage
from planact.planner.nodes import Node, Place, TaskState
from planact.reflection.verdict import Verdict


class PlanProgress:
    def __init__(
        self,
        brief: Brief,
        record: Record,
        unrecorded: Unrecorded,
        outer: "tuple[PlanProgress, TaskState] | None" = None,
    ) -> None:
        """`outer` is for a team: its task, and the progress of the plan that holds that task."""
        self.brief, self.outer = brief, outer
        self.history: PlanHistory
        if outer:
            plan, task = outer
            place = Place(keys.inside(task.scope), (*task.place.teams, task.task.role or ""))
            self.history = PlanHistory(brief, place, (plan.history, task))
        else:
            self.history = PlanHistory(brief, Place())
        self.graph, self.verdict = self.history.graph, Verdict(self.history)
        self.open = 0
        """How much of the work that it has handed out has no outcome yet."""
        self._due: deque[Work] = deque()
        self._tasks = TaskProgress(self.history, record, self._due, unrecorded)
        self._numbers: Counter[WorkKind] = Counter()
        if brief.plan and not brief.review_plan:
            self._tasks.enter(self.history.apply(keys.JOB, PlanChange.of(brief.plan)))
        else:
            self._make_due(WorkKind.PLAN)

    def next_due(self) -> Work | None:
        """None if nothing is due until some open work ends, or if the plan has ended."""
        while self.verdict.ending is None:
            if self._tasks.unblocked:
                self._tasks.consider(self._tasks.unblocked.popleft())
            elif self._due:
                return self._due.popleft()
            elif self.open:
                break
            elif kind := self.verdict.next_work():
                self._make_due(kind)
        return None

    def apply(self, work: Work, outcome: Outcome) -> None:
        match outcome["type"]:
            case "wave" if isinstance(work.node, Node):
                self._tasks.wave_decided(work.node, work.scope, outcome)
            case "sample" if isinstance(work.node, Node):
                self._tasks.sampled(work.node, work.scope, outcome)
            case "check" if isinstance(work.node, Node):
                self._tasks.checked(work.node, outcome)
            case "pack":
                self._tasks.pack_ended(work.scope, work.others, outcome)
            case "done" | "not done" if work.node and work.kind is WorkKind.TASK:
                self._tasks.ended(work.node, outcome)
            case "repair" | "not done" if work.node:
                self._tasks.repaired([work.node, *work.others], outcome)
            case "done" | "not done" if work.kind is WorkKind.ANSWER:
                self.verdict.add_plans_answer(outcome)
            case "answer" | "not done" if work.kind is WorkKind.PLAN:
                self.verdict.add_coordinators_answer(outcome)
            case "review" | "not done":
                if change := self.verdict.add_review(outcome):
                    self._tasks.enter(self.history.apply(work.scope, self.history.change_in(change)))
            case "change":
                self._tasks.enter(self.history.add_round(work.scope, outcome))
                if self.verdict.add_change(outcome):
                    self._make_due(WorkKind.PLAN)

    def deliver(self, delivery: Delivered) -> None:
        """A user's message withdraws all open work, and the coordinator takes a turn."""
        self.open, self.verdict = 0, Verdict(self.history)
        self._make_due(WorkKind.PLAN)
        self.history.add_message(UserMessage(delivery["message"], delivery["withdrawn"], self._numbers[WorkKind.PLAN]))

    def _make_due(self, kind: WorkKind) -> None:
        self._numbers[kind] += 1
        self._due.append(Work(kind, keys.numbered(kind, f"{self.graph.place.prefix}{self._numbers[kind]}")))

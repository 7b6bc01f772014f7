"""Performing one unit of work: the same function in the driving process and on a worker far away."""

from collections.abc import Awaitable, Callable
from typing import cast

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import PlanOutcome, RepairOutcome, ResultRow, StartRow, TaskOutcome
from planact.core.journal.steps import Kind
from planact.engine.engine import Engine
from planact.engine.events.event_feed import EventFeed
from planact.engine.job import JobCode
from planact.engine.run.journal import RunJournal
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.answer import perform_answer
from planact.engine.work.budget_ledger import Ledger, budget_in_force
from planact.engine.work.environment import Environment
from planact.engine.work.model_calls import ModelGateway
from planact.engine.work.plan import perform_plan
from planact.engine.work.repair import perform_repair
from planact.engine.work.review import perform_closing, perform_review
from planact.engine.work.task import perform_task
from planact.roles.agent.conversation import CodeChanged
from planact.roles.work_context import Failure

_Outcome = Awaitable[TaskOutcome | RepairOutcome | PlanOutcome]
_ON_THE_WHOLE_RUN: dict[WorkKind, Callable[[Environment, str], _Outcome]] = {
    WorkKind.PLAN: perform_plan,
    WorkKind.REVIEW: perform_review,
    WorkKind.CLOSING: perform_closing,
    WorkKind.ANSWER: perform_answer,
}


class Executor:
    def __init__(
        self, engine: Engine, run_id: str, scheduler: Scheduler, code: JobCode, journal: RunJournal, feed: EventFeed
    ) -> None:
        self.run_id, self.journal, self.scheduler = run_id, journal, scheduler
        self.ledger = Ledger(journal, budget_in_force(journal, scheduler.job.budget))
        gateway = ModelGateway(journal, self.ledger, feed, keeps_reserve=bool(scheduler.job.reflect))
        self.environment = Environment(engine, run_id, scheduler, code, journal, gateway)

    def delegates(self, work: Work) -> bool:
        """Whether the work is the start of a team's task. If so that is recorded, and the team's own work is next."""
        node = work.node
        if not (node and node.task.role and work.kind is WorkKind.TASK) or self.journal.get(keys.start(work.scope)):
            return False
        if node.task.role not in self.environment.roster.inside(node.place.teams).teams:
            return False
        self.journal.append(keys.start(work.scope), Kind.START, StartRow(role=node.task.role, team=True))
        return True

    async def perform(self, work: Work) -> None:
        """Append the work's result, or raise a Halt."""
        if self.journal.get(keys.result(work.scope)):
            return
        if self.journal.get(keys.start(work.scope)) is None:
            self.journal.append(keys.start(work.scope), Kind.START, _doer(work))
        try:
            result = cast(ResultRow, {"status": "succeeded", **await self._outcome(work)})
        except Failure as failure:
            result = ResultRow(status="failed", error=str(failure))
            if failure.work:
                result["output"] = failure.work
            if failure.final:
                result["final"] = True
        except CodeChanged:
            if not self.journal.of_kind(Kind.OPEN)[-1].data.get("restart"):
                raise
            result = ResultRow(status="restarted")
        self.journal.append(keys.result(work.scope), Kind.RESULT, result)

    def _outcome(self, work: Work) -> _Outcome:
        env = self.environment.of_work(work.scope)
        if work.node and work.kind is WorkKind.TASK:
            return perform_task(env, work.node)
        if work.node:
            return perform_repair(env, work.node, work.others)
        return _ON_THE_WHOLE_RUN[work.kind](env, work.scope)


def _doer(work: Work) -> StartRow:
    if work.node is None or work.kind.role:
        return {"role": work.kind.role}
    return {"tool": work.node.task.tool} if work.node.task.tool else {"role": work.node.task.worker}

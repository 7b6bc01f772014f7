"""Performing one unit of work: the same function in the driving process and on a worker far away."""

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Changed, NotDone, Outcome, failed
from planact.core.journal.rows import StartRow
from planact.core.journal.steps import Kind
from planact.engine.engine import Engine
from planact.engine.events.event_feed import EventFeed
from planact.engine.job import JobCode
from planact.engine.run.journal import RunJournal
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.batch_queue import BatchQueue
from planact.engine.work.budget_ledger import Ledger, budget_in_force
from planact.engine.work.environment import Environment
from planact.engine.work.known_answers import RunsKnownAnswers
from planact.engine.work.map_step import MapSteps
from planact.engine.work.model_calls import ModelGateway
from planact.engine.work.task import perform_task
from planact.planner.approval import put_to_a_person
from planact.planner.change import PlanChange
from planact.planner.plan import TaskKind, kind_of, record_of
from planact.reflection.answer import plans_answer
from planact.reflection.repair import repair
from planact.reflection.verdict import shows_trouble
from planact.roles.agent.conversation import CodeChanged
from planact.roles.work_context import Failure, WorkContext


class Executor:
    def __init__(
        self, engine: Engine, run_id: str, scheduler: Scheduler, code: JobCode, journal: RunJournal, feed: EventFeed
    ) -> None:
        self.run_id, self.journal, self.scheduler = run_id, journal, scheduler
        self.ledger = Ledger(journal, budget_in_force(journal, scheduler.job.budget))
        gateway = ModelGateway(journal, self.ledger, feed, keeps_reserve=bool(scheduler.job.reflect))
        self.environment = Environment(engine, run_id, scheduler, code, journal, gateway)
        self._queue = BatchQueue(journal, self.ledger, keeps_reserve=bool(scheduler.job.reflect))
        self._map_steps = MapSteps(engine, RunsKnownAnswers(engine.store, journal, feed.redactor), self._queue)

    async def abandon_batches(self) -> str | None:
        """Cancel those that are at a provider. Returns what stood in the way, if anything did."""
        return await self._queue.abandon(self.environment.model_named)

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
        env = self.environment.of_work(work.scope)
        env.start(work.scope, work.node, _doer(work))
        result: Outcome
        try:
            result = await _perform(env, self._map_steps, work)
        except Failure as failure:
            result = failed(str(failure))
            if failure.work:
                result["output"] = failure.work
            if failure.final:
                result["final"] = True
        except CodeChanged:
            if not self.journal.of_kind(Kind.OPEN)[-1].data.get("restart"):
                raise
            result = NotDone(type="not done", status="restarted")
        self.journal.append(keys.result(work.scope), Kind.RESULT, result)


async def _perform(env: Environment, map_steps: MapSteps, work: Work) -> Outcome:
    if work.node and work.kind is WorkKind.WAVE:
        match keys.wave_name(work.scope):
            case keys.SAMPLE:
                return await map_steps.sample(env, work.scope, work.node.top)
            case keys.CHECK:
                return await map_steps.check(env, work.scope, work.node.top)
        return await map_steps.wave(env, work.scope, work.node.top)
    if work.kind is WorkKind.PACK:
        return await map_steps.pack(env, work.scope, work.others)
    if work.node and work.kind is WorkKind.TASK and kind_of(work.node.task) is TaskKind.MAP:
        return await map_steps.single(env, work.node)
    if work.node and work.kind is WorkKind.TASK:
        return await perform_task(env, work.node)
    unit = env.context(work.scope, work.node)
    if work.node:
        return await repair(unit, env.model(env.config.critic_model), env.roster, env.history, work.node, work.others)
    if work.kind is WorkKind.PLAN:
        return await _plan(env, unit)
    if work.kind is WorkKind.ANSWER:
        outcome = await plans_answer(env.history, env.checks)
        if env.review_is_asked_for and not env.plan.verdict.reviews:
            outcome["review"] = True
        return outcome
    return await (env.critic.review(unit) if work.kind is WorkKind.REVIEW else env.critic.close(unit))


async def _plan(env: Environment, unit: WorkContext) -> Outcome:
    history, brief = env.history, env.plan.brief
    if brief.plan and not history.messages:  # the user's own plan, which a person is to see first
        outcome = Changed(type="change", status="succeeded", change=record_of(PlanChange.of(brief.plan)))
        put_to_a_person(history, unit.journal, unit.scope, outcome)
        return outcome
    reviewed = env.review_is_asked_for or (bool(brief.reflect) and shows_trouble(history, env.journal))
    return await env.coordinator.take_round(unit, reviewed=reviewed, refused_answer=env.plan.verdict.refused_answer)


def _doer(work: Work) -> StartRow:
    if work.node is None or work.kind.role:
        return {"role": work.kind.role}
    return {"tool": work.node.task.tool} if work.node.task.tool else {"role": work.node.task.worker}

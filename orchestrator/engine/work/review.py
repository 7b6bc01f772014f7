"""Reviewing the whole run, and writing a partial answer when the budget has run out."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from planact.core.data.json import JsonObject, digest
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import ReviewOutcome, RoundOutcome
from planact.core.llm.prompt_layout import Prompt
from planact.core.stops import OverBudget
from planact.core.workspace import output_name
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.graph import outputs_by_scope
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.environment import Environment
from planact.engine.work.plan import approved
from planact.memory.prompt_section import remind
from planact.planner.pages import add_assumptions, goal_page
from planact.reflection.evidence import add_results, calls_behind
from planact.reflection.review import AnswerRules, Reviser, review
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import WorkContext

_LARGEST_CLOSING_PAGE = 16_000
_SMALLEST_CLOSING_PAGE = 250


async def perform_review(env: Environment, scope: str) -> ReviewOutcome:
    unit, job, reviser = env.context(scope), env.job, None
    if env.scheduler.may_revise:
        undone = {name for name, node in env.graph.nodes.items() if node.error}
        reviser = Reviser(env.graph.plan(), env.roster, job.limits, job.plan, undone)
    page, draft = _page(env, unit), await _draft(env)
    calls, cut = calls_behind(unit, [node for node in env.graph.in_order() if not node.parent])
    page.data("The calls behind the results", calls).data("The draft answer", _shown(env, draft))
    check = partial(env.check_answer, own_words=bool(env.scheduler.rounds))
    answer, model = AnswerRules(job.output, env.parse_answer, check, draft), env.model(env.config.critic_model)
    outcome = await review(unit, model, page, answer, reviser, tools=READING_TOOLS if cut or unit.view.files() else ())
    if "gap" in draft and outcome["verdict"] == "accept":
        outcome["gap"] = draft["gap"]
    if "plan" in outcome:
        outcome = {**outcome, **approved(env, scope, outcome["plan"])}
        outcome["changed"] = env.scheduler.changes_in(env.scheduler.plan_in(outcome))
    return outcome


async def _draft(env: Environment) -> RoundOutcome:
    """The coordinator's answer until a revision outdates it, or else the result of the plan's one last specialist."""
    if env.scheduler.draft and not env.scheduler.reviews:
        return env.scheduler.draft
    last = env.graph.last()
    if len(last) == 1 and last[0].status == "succeeded" and not (last[0].task.tool or last[0].fan):
        with suppress(ValueError):
            if env.output or isinstance(last[0].output, str):
                return {"answer": await env.parse_answer(last[0].output)}
    return {}


def _shown(env: Environment, draft: RoundOutcome) -> JsonObject:
    if "answer" not in draft:
        return {"none could be accepted": error} if (error := draft.get("error")) else {}
    if draft is env.scheduler.draft:
        return {"draft": draft["answer"]}
    return {"draft": f"({output_name(env.graph.last()[0].task.id)}, above)"}


def closing_work(scheduler: Scheduler) -> Work | None:
    """Writing a partial answer. It is named for the results it rests on, so that it is paid for once."""
    finished = sorted(outputs_by_scope(scheduler.graph.in_order()))
    if not finished or not scheduler.job.reflect:
        return None
    return Work(WorkKind.CLOSING, keys.numbered(WorkKind.CLOSING, digest(finished, 8)))


async def perform_closing(env: Environment, scope: str) -> ReviewOutcome:
    """A partial answer in one call, from as much of the results as the rest of the budget can pay for."""
    unit = env.context(scope)
    unit = replace(unit, run=replace(unit.run, questions=False))
    page = _page(env, unit)
    page.text("The budget has run out", "Answer briefly from the results so far, and say what is missing.")
    page.limit, answer = _LARGEST_CLOSING_PAGE, AnswerRules(env.job.output, env.parse_answer, env.parse_answer)
    while True:
        try:
            return await review(unit, env.model(env.config.critic_model), page, answer, None, max_steps=1)
        except OverBudget:  # refused before anything was sent
            page.limit = page.limit * 2 // 3
            if page.limit < _SMALLEST_CLOSING_PAGE:
                raise


def _page(env: Environment, unit: WorkContext) -> Prompt:
    page = add_assumptions(remind(goal_page(env.scheduler.goal, env.job.inputs), env.journal), env.graph.adopted)
    page.text("The plan's own answer did not do", env.scheduler.answer.get("error") if env.scheduler.answer else None)
    tasks = [node for node in env.graph.in_order() if not node.parent]
    return add_results(page, unit, tasks, env.graph.last(), env.scheduler.reviews)

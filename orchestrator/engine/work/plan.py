"""The coordinator's work: a round of its conversation, or a whole plan from a model with no function calling."""

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import for_prompt
from planact.core.journal import keys
from planact.core.journal.rows import PlanOutcome, ResultRow, RoundOutcome
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model, NoNativeTools
from planact.core.llm.prompt_layout import Prompt
from planact.engine.events.streamed_text import is_prose
from planact.engine.work.attachments import attach_for_coordinator
from planact.engine.work.environment import Environment
from planact.engine.work.round_report import RoundReport
from planact.memory.prompt_section import remind
from planact.planner.coordinator.offer import PLAN
from planact.planner.coordinator.round import Round
from planact.planner.coordinator.text_plan import write_plan
from planact.planner.pages import add_denials, goal_page
from planact.planner.patch import patched
from planact.planner.plan import Plan, record_of
from planact.roles.agent.compaction import last_compaction
from planact.roles.agent.loop import Agent, AgentInput
from planact.roles.human_requests import ask_about_plan
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import PROSE, Failure, WorkContext

_SHOWN_FIRST = "The user approves your calls before they run, so put all that you can in one plan."


async def perform_plan(env: Environment, scope: str) -> PlanOutcome:
    if env.job.plan and not env.scheduler.messages:
        return approved(env, scope, record_of(env.job.plan))
    job, unit, model = env.job, env.context(scope), env.model(env.coordinator_model)
    if _takes_rounds(env, scope, model):
        try:
            return await _round(env, unit, model)
        except NoNativeTools:
            pass  # its first request has just shown that
    page = _first_page(env)
    if env.scheduler.messages:
        page.data("The work so far", RoundReport(env, unit).for_a_new_plan())
    plan = await write_plan(unit, model, env.roster, job.limits, page, reviewed=bool(job.reflect), output=job.output)
    return approved(env, scope, record_of(plan))


def approved(env: Environment, scope: str, plan: JsonObject) -> PlanOutcome:
    """The plan, once a person has seen it if the job asks for that."""
    if not env.job.review_plan:
        return {"plan": plan}
    decision = ask_about_plan(env.journal, scope, plan)
    if decision["choice"] == "deny":
        return {"plan": plan, "denied": decision.get("reason", "")}
    return {"plan": decision.get("arguments", plan)}


def _takes_rounds(env: Environment, scope: str, model: Model) -> bool:
    """Work that has begun goes on in the same way, whatever the model is by now."""
    if env.scheduler.rounds:
        return True
    if first := env.journal.find(Kind.MODEL, keys.turn(scope, 1)):
        return any(tool["name"].startswith(PLAN) for tool in first.data.get("tools", ()))
    return model.native_tools


def _first_page(env: Environment) -> Prompt:
    page = remind(goal_page(env.scheduler.goal, env.job.inputs, as_said=True), env.journal, planning=True)
    return add_denials(page, [denial for denial in env.scheduler.denials if "calls" not in denial])


async def _round(env: Environment, unit: WorkContext, model: Model) -> PlanOutcome:
    job, own, report = env.job, env.offer.own_role, RoundReport(env, unit)
    page = _first_page(env)
    await attach_for_coordinator(page, env, unit, model)
    page.text("Note", _SHOWN_FIRST if job.review_plan else None)
    if job.output:
        page.text("Give your final answer as JSON only, fitting this schema", for_prompt(job.output))
    reviewed = env.review_is_asked_for or (bool(job.reflect) and report.shows_trouble)
    streams = not (reviewed or job.output)

    async def accept(answer: Json, _: object) -> Json:
        return await env.check_answer(answer, own_words=True)

    temperature = own.role.temperature if own else None
    agent = Agent(
        "coordinator",
        env.offer.system,
        model,
        max_steps=job.limits.rounds * (1 + len(env.scheduler.messages)),
        temperature=temperature,
    )
    given = AgentInput(page, accept, job.output, READING_TOOLS if job.files else (), streams and PROSE)
    loop = Round(unit, agent, given, env.offer, report, job.limits)
    try:
        outcome: RoundOutcome = await loop.run()
    except Failure as failure:
        if loop.tried_a_text_plan:
            raise
        # The critic may still get an answer out of the results.
        helps = bool(job.reflect) and report.has_results and not (loop.gave_up or failure.final)
        failed: ResultRow = {"status": "failed", "error": str(failure), "review": helps}
        return failed
    if "plan" in outcome:
        if last_compaction(env.journal, unit.scope):
            outcome["compacted"] = True
        return _cleared(env, unit.scope, outcome)
    if streams and not is_prose(outcome["answer"]):
        unit.run.gateway.tell(keys.result(unit.scope), outcome["answer"])
    return outcome | {"review": True} if reviewed else outcome


def _cleared(env: Environment, scope: str, outcome: RoundOutcome) -> PlanOutcome:
    """A person sees and edits the whole plan, while a round's record holds only what it changes."""
    if "calls" not in outcome:
        return approved(env, scope, outcome["plan"])
    if not env.job.review_plan:
        return outcome
    before, new = env.graph.plan(), Plan.model_validate(outcome["plan"])
    proposed = patched(before, new.tasks, outcome.get("remove", ())).model_copy(update={"answer": new.answer})
    decided = approved(env, scope, record_of(proposed))
    if "denied" in decided:
        return outcome | {"denied": decided["denied"]}
    whole, known = Plan.model_validate(decided["plan"]), {task.id: task for task in proposed.tasks}
    edited = [task.id for task in whole.tasks if known.get(task.id) != task]
    fresh, kept = {*edited, *(task.id for task in new.tasks)}, {task.id for task in whole.tasks}
    plan = record_of(whole.model_copy(update={"tasks": [task for task in whole.tasks if task.id in fresh]}))
    return outcome | {"plan": plan, "edited": edited, "remove": [t.id for t in before.tasks if t.id not in kept]}

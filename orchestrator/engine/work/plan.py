"""Planning: the coordinator writes a plan, and a person sees it first if the job asks for that."""

from planact.core.data.json import JsonObject
from planact.core.journal import keys
from planact.core.journal.rows import PlanOutcome
from planact.engine.work.environment import Environment
from planact.memory.prompt_section import remind
from planact.planner.coordinator import add_denials, goal_page, write_plan
from planact.planner.plan import record_of
from planact.roles.human_requests import ask_person


async def perform_plan(env: Environment, scope: str) -> PlanOutcome:
    job = env.job
    plan = job.plan or await write_plan(
        env.context(scope),
        env.model(env.config.coordinator_model),
        env.roster,
        job.limits,
        add_denials(remind(goal_page(job.goal, job.inputs), env.journal, planning=True), env.scheduler.denials),
        reviewed=job.reflect,
        output=job.output,
    )
    return approved(env, scope, record_of(plan))


def approved(env: Environment, scope: str, plan: JsonObject) -> PlanOutcome:
    """The plan, once a person has seen it if the job asks for that."""
    if not env.job.review_plan:
        return {"plan": plan}
    decision = ask_person(
        env.journal, keys.plan_approval(scope), "plan", {"arguments": plan, "message": "Run this plan?"}
    )
    if decision["choice"] == "deny":
        return {"plan": plan, "denied": decision.get("reason", "")}
    return {"plan": decision.get("arguments", plan)}

"""The coordinator: an agent whose typed output is a plan."""

from collections.abc import Sequence
from string import Template

from planact.core.budget import Limits
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.journal.rows import PlanOutcome
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.planner import plan_schema
from planact.planner.plan import Plan, record_of
from planact.planner.team import Roster
from planact.planner.validation import problems_of
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.work_context import WorkContext

TASK_FORMAT = prompt(__file__, "tasks")
_INSTRUCTIONS = Template(prompt(__file__, "coordinator"))
_REVIEWED = "A reviewer reads every result and writes the final answer, so add no task that only sums up."
_UNREVIEWED = "The last task's result is the final answer, so end the plan in a single task that gives it."


def team_section(roster: Roster) -> str:
    return f"# The team\n{roster.description}"


def goal_page(goal: str, inputs: JsonObject) -> Prompt:
    return Prompt().text("Goal", goal).data("Inputs", {f"input:{name}": value for name, value in inputs.items()})


def add_denials(page: Prompt, denials: Sequence[PlanOutcome]) -> Prompt:
    for denial in denials:
        tasks = dumps(denial["plan"]["tasks"])
        page.text("The user turned down an earlier plan", f"{tasks}\nReason: {denial['denied']}")
    return page


def add_assumptions(page: Prompt, plan: Plan) -> Prompt:
    return page.text("The planner assumed", "\n".join(f"- {line}" for line in plan.assumptions))


def refuse(problems: list[str]) -> None:
    if problems:
        raise ValueError("the plan has these problems:\n" + "\n".join(f"- {problem}" for problem in problems))


async def write_plan(
    unit: WorkContext,
    model: Model,
    roster: Roster,
    limits: Limits,
    page: Prompt,
    *,
    reviewed: bool,
    output: JsonObject | None,
) -> Plan:
    inputs = unit.run.inputs

    async def accept(draft: Json, _: object) -> Json:
        if not isinstance(draft, dict):
            raise ValueError("it must be one JSON object")
        assumptions = draft.get("assumptions") or []
        plan = Plan(
            tasks=plan_schema.from_drafts(draft["tasks"]) if "tasks" in draft else plan_schema.from_slots(draft),
            intent=str(draft.get("intent") or ""),
            assumptions=list(map(str, assumptions if isinstance(assumptions, list) else [assumptions])),
        )
        refuse(problems_of(plan, roster, inputs, limits.planned_tasks))
        return record_of(plan)

    schema = plan_schema.record(
        intent=plan_schema.text(300),
        assumptions=plan_schema.several(plan_schema.text(200), 4),
        **plan_schema.slots(limits.planned_tasks, has_inputs=bool(inputs)),
    ) | {"$defs": plan_schema.definitions(roster)}
    # Spelled out, since a small model that is shown no empty slot fills them all.
    unused = "".join(f',"t{number}":null' for number in range(2, limits.planned_tasks + 1))
    instructions = _INSTRUCTIONS.substitute(tasks=TASK_FORMAT, count=limits.planned_tasks, unused=unused)
    system = "\n\n".join([instructions, _REVIEWED if reviewed else _UNREVIEWED, team_section(roster)])
    page.text("The final answer will have this JSON Schema", dumps(output) if output else None)
    return Plan.model_validate(
        await run_agent(unit, Agent("coordinator", system, model), AgentInput(page, accept, schema))
    )

"""A whole plan written as text. A model with no function calling is asked for one, in numbered slots."""

from contextlib import suppress
from string import Template

from planact.core.budget import Limits
from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.planner import plan_schema
from planact.planner.pages import TASK_FORMAT, team_section
from planact.planner.plan import Plan
from planact.planner.team import Roster
from planact.planner.validation import problems_of, refuse
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Template(prompt(__file__, "slots"))
_REVIEWED = "A reviewer reads every result and writes the final answer, so add no task that only sums up."
_UNREVIEWED = "The last task's result is the final answer, so end the plan in a single task that gives it."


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
    async def accept(draft: Json, _: object) -> Plan:
        plan = plan_from(draft)
        refuse(problems_of(plan, roster, unit.view.inputs, limits.planned_tasks))
        return plan

    schema = plan_schema.record(
        intent=plan_schema.text(300),
        assumptions=plan_schema.several(plan_schema.text(200), 4),
        **plan_schema.slots(limits.planned_tasks, has_inputs=bool(unit.view.inputs)),
    ) | {"$defs": plan_schema.definitions(roster)}
    # Spelled out, since a small model that is shown no empty slot fills them all.
    unused = "".join(f',"t{number}":null' for number in range(2, limits.planned_tasks + 1))
    instructions = _INSTRUCTIONS.substitute(tasks=TASK_FORMAT, count=limits.planned_tasks, unused=unused)
    system = "\n\n".join([instructions, _REVIEWED if reviewed else _UNREVIEWED, team_section(roster)])
    page.text("The final answer will have this JSON Schema", dumps(output) if output else None)
    plan: Plan = await run_agent(unit, Agent("coordinator", system, model), AgentInput(page, accept, schema))
    return plan


def plan_from(draft: Json) -> Plan:
    """Raises ValueError."""
    if not isinstance(draft, dict):
        raise ValueError("it must be one JSON object")
    assumptions = draft.get("assumptions") or []
    return Plan(
        tasks=plan_schema.from_drafts(draft["tasks"]) if "tasks" in draft else plan_schema.from_slots(draft),
        intent=str(draft.get("intent") or ""),
        assumptions=list(map(str, assumptions if isinstance(assumptions, list) else [assumptions])),
        answer=draft.get("answer") or None,
    )


def attempted_plan(reply: Json) -> JsonObject | None:
    """The plan that a reply holds or tries to. A to-do list that the user asked for is none."""
    with suppress(ValueError):
        reply = find_json(reply) if isinstance(reply, str) else reply
    if not isinstance(reply, dict) or not isinstance(tasks := reply.get("tasks", [reply.get("t1")]), list):
        return None
    names_a_doer = any(isinstance(task, dict) and task.keys() & {"work", "role", "tool", "sql"} for task in tasks)
    return reply if names_a_doer or not tasks else None

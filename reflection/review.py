"""Review: when nothing else can run, accept the work and write the answer, revise the plan by a patch, or give up."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from string import Template

from planact.core.budget import Limits
from planact.core.errors import unknown
from planact.core.model import Model
from planact.core.prompts import Page, prompt
from planact.core.values import Json, JsonObject, as_text, dumps
from planact.planner import drafts
from planact.planner.coordinator import TASK_FORMAT, refuse, team_section
from planact.planner.plan import Plan, record_of
from planact.planner.roster import Roster
from planact.planner.validation import problems_of
from planact.roles.agent.loop import Agent, Brief, run_agent
from planact.roles.unit import Unit

_INSTRUCTIONS = Template(prompt(__file__, "review"))
_REVISE = prompt(__file__, "revise")
_FORM = '{"assessment": …, "verdict": …, "answer": …%s}'


@dataclass(frozen=True)
class Answer:
    """What the final answer must be."""

    schema: JsonObject | None
    parse: Callable[[Json], Awaitable[Json]]
    """Checks the type. Raises ValueError, as does `check`."""
    check: Callable[[Json], Awaitable[Json]]
    """Checks the type, and runs the user's validators."""


async def review(
    unit: Unit,
    model: Model,
    roster: Roster,
    limits: Limits,
    plan: Plan,
    page: Page,
    answer: Answer,
    *,
    may_revise: bool,
    max_steps: int = 10,
) -> JsonObject:
    """`verdict`, `assessment` and `answer`; for a revision also its `evidence` and the new `plan`."""

    async def accept(draft: Json, _: object) -> Json:
        if not isinstance(draft, dict) or draft.get("verdict") not in ("accept", "revise", "give_up"):
            raise ValueError('`verdict` must be "accept", ' + ('"revise" or ' if may_revise else "or ") + '"give_up"')
        decision = {"verdict": draft["verdict"], "assessment": str(draft.get("assessment") or "")}
        given = draft.get("answer")
        if given is not None and answer.schema is None:
            given = as_text(given).strip() or None
        if draft["verdict"] == "accept":
            if given is None:
                raise ValueError("accepting needs an `answer`")
            return decision | {"answer": await answer.check(given)}
        try:
            decision["answer"] = None if given is None else await answer.parse(given)
        except ValueError:
            decision["answer"] = None  # a draft of the wrong type is no reason to lose the verdict
        if draft["verdict"] == "revise" and may_revise:
            revised = _patched(plan, draft, limits)
            refuse(problems_of(revised, roster, unit.run.inputs, limits.tasks))
            return decision | {"evidence": draft["evidence"], "plan": record_of(revised)}
        return decision

    page.text("`answer` must fit this JSON Schema", dumps(answer.schema) if answer.schema else None)
    agent = Agent("critic", _system(roster, may_revise), model, max_steps=max_steps)
    brief = Brief(page, accept, _schema(roster, limits, answer.schema, may_revise), streams="answer")
    decision: JsonObject = await run_agent(unit, agent, brief)
    return decision


async def conclude(unit: Unit, model: Model, page: Page, answer: Answer) -> JsonObject:
    """A review of unfinished work, which has one turn and can only write an answer."""
    return await review(
        unit, model, Roster({}, {}), Limits(), Plan(tasks=[]), page, answer, may_revise=False, max_steps=1
    )


def _patched(plan: Plan, draft: JsonObject, limits: Limits) -> Plan:
    tasks = {task.id: task for task in plan.tasks}
    evidence, remove = draft.get("evidence"), draft.get("remove") or []
    if not evidence or not isinstance(evidence, list) or not isinstance(remove, list):
        raise ValueError("a revision must list, in `evidence`, the ids of the tasks that show the problem")
    cited = [str(name).removeprefix("output:").partition("[")[0] for name in evidence]
    changes = drafts.from_drafts(draft.get("tasks") or [])
    problems = [unknown("task", name, tasks) for name in [*cited, *map(str, remove)] if name not in tasks]
    if len({task.id for task in changes}) < len(changes):
        problems.append("each of `tasks` needs its own id")
    if len(changes) > limits.planned_tasks:
        problems.append(f"a revision may add or replace at most {limits.planned_tasks} tasks")
    refuse(problems)
    kept = {name: task for name, task in tasks.items() if name not in remove}
    return plan.model_copy(update={"tasks": list((kept | {task.id: task for task in changes}).values())})


def _system(roster: Roster, may_revise: bool) -> str:
    if not may_revise:
        return _INSTRUCTIONS.substitute(revise="", form=_FORM % "")
    form = _FORM % ', "evidence": [ids], "tasks": […], "remove": [ids]'
    return "\n\n".join([_INSTRUCTIONS.substitute(revise=f"{_REVISE}\n", form=form), TASK_FORMAT, team_section(roster)])


def _schema(roster: Roster, limits: Limits, answer: JsonObject | None, may_revise: bool) -> JsonObject:
    answer = dict(answer or {"type": "string"})
    definitions = answer.pop("$defs", {})
    fields = {
        "assessment": drafts.text(600),
        "verdict": drafts.choice(["accept", *(["revise"] if may_revise else []), "give_up"]),
        "answer": drafts.optional(answer),
    }
    if may_revise:
        ids = drafts.several(drafts.text(60), 20)
        fields |= {"evidence": ids, "tasks": drafts.free_tasks(limits.planned_tasks), "remove": ids}
        definitions = definitions | drafts.definitions(roster)
    return drafts.record(**fields) | ({"$defs": definitions} if definitions else {})

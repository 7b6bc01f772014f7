"""Review: when nothing else can run, accept the work and write the answer, revise the plan by a patch, or give up."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from string import Template

from planact.core.budget import Limits
from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.errors import unknown
from planact.core.journal import keys
from planact.core.journal.rows import ReviewOutcome, RoundOutcome
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.planner import plan_schema
from planact.planner.pages import TASK_FORMAT, team_section
from planact.planner.patch import patched
from planact.planner.plan import Plan, Task, record_of
from planact.planner.team import Roster
from planact.planner.validation import problems_of, refuse
from planact.roles.agent.loop import Agent, AgentInput, FollowUp, run_agent
from planact.roles.tools.tool import Tool
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Template(prompt(__file__, "review"))
_PATCH = Template(prompt(__file__, "patch"))
_REVISE = '- "revise": only for a specific error or gap that more work by the team ({team}) can fix.\n'
_KEEP = '- "keep": the draft answer is right and complete as it stands. Leave `answer` null.\n'


@dataclass(frozen=True)
class AnswerRules:
    """What the final answer must be."""

    schema: JsonObject | None
    parse: Callable[[Json], Awaitable[Json]]
    """Checks the type. Raises ValueError, as does `check`."""
    check: Callable[[Json], Awaitable[Json]]
    """Checks the type, and runs the user's validators."""
    draft: RoundOutcome = field(default_factory=RoundOutcome)
    """Has an `answer` if there is one that the critic can keep as it stands."""


@dataclass(frozen=True)
class Reviser:
    """What a revision starts from, and may use."""

    plan: Plan
    roster: Roster
    limits: Limits
    users_plan: Plan | None
    undone: Collection[str]
    """The ids of the tasks that failed, or that a failure blocked."""


async def review(
    unit: WorkContext,
    model: Model,
    page: Prompt,
    answer: AnswerRules,
    reviser: Reviser | None,
    *,
    max_steps: int = 10,
    tools: Sequence[Tool] = (),
) -> ReviewOutcome:
    """Most reviews accept, so the rules for writing tasks are sent only after the verdict "revise"."""
    verdicts = [*(["keep"] if "answer" in answer.draft else []), "accept", *(["revise"] if reviser else []), "give_up"]
    decision = ReviewOutcome()

    async def accept(draft: Json, _: object) -> ReviewOutcome:
        if not isinstance(draft, dict):
            raise ValueError("it must be one JSON object")
        first = not decision
        if first or "verdict" in draft:
            decision.update(await _decision(draft, answer, verdicts))
            if draft["verdict"] == "keep" and isinstance(decision["answer"], str):
                unit.run.gateway.tell(keys.result(unit.scope), decision["answer"])
        if decision["verdict"] != "revise" or reviser is None:
            return decision
        if first and not draft.keys() & {"evidence", "tasks", "remove"}:
            text = _PATCH.substitute(tasks=TASK_FORMAT, team=team_section(reviser.roster))
            raise FollowUp(text, _patch_schema(reviser))
        revised = _patched(reviser, draft)
        refuse(problems_of(revised, reviser.roster, unit.view.inputs, reviser.limits.tasks))
        return {**decision, "evidence": draft["evidence"], "plan": record_of(revised)}

    team = ", ".join([*reviser.roster.specialists, *reviser.roster.loose_tools]) if reviser else ""
    system = _INSTRUCTIONS.substitute(
        keep=_KEEP if "keep" in verdicts else "", revise=_REVISE.format(team=team) if reviser else ""
    )
    page.text("`answer` must fit this JSON Schema", dumps(answer.schema) if answer.schema else None)
    brief = AgentInput(page, accept, _verdict_schema(verdicts, answer.schema), tools, streams="answer")
    outcome: ReviewOutcome = await run_agent(unit, Agent("critic", system, model, max_steps=max_steps), brief)
    return outcome


async def _decision(draft: JsonObject, answer: AnswerRules, verdicts: list[str]) -> ReviewOutcome:
    verdict, given = draft.get("verdict"), draft.get("answer")
    assessment = str(draft.get("assessment") or "")
    if verdict not in (*verdicts, "revise"):  # a revision past the limit ends the run; it is not argued with
        raise ValueError(f"`verdict` must be one of {dumps(verdicts)}")
    if given is not None and answer.schema is None:
        given = as_text(given).strip() or None
    if verdict == "keep":
        verdict, given = "accept", answer.draft["answer"]
    if verdict == "accept":
        if given is None and not await _may_be_none(answer):
            raise ValueError("accepting needs an `answer`")
        given = await answer.check(given)
    elif given is not None:
        try:
            given = await answer.parse(given)
        except ValueError:
            given = None  # a draft of the wrong type is no reason to lose the verdict
    return {"verdict": verdict, "assessment": assessment, "answer": given}


async def _may_be_none(answer: AnswerRules) -> bool:
    with suppress(ValueError):
        return answer.schema is not None and await answer.parse(None) is None
    return False


def _patched(reviser: Reviser, draft: JsonObject) -> Plan:
    plan, limits = reviser.plan, reviser.limits
    own = {task.id: task for task in reviser.users_plan.tasks} if reviser.users_plan else {}
    tasks = {task.id: task for task in plan.tasks}
    evidence, remove = draft.get("evidence"), draft.get("remove") or []
    if not evidence or not isinstance(evidence, list) or not isinstance(remove, list):
        raise ValueError("a revision must list, in `evidence`, the ids of the tasks that show the problem")
    cited = [keys.without_item(str(name).removeprefix("output:")) for name in evidence]
    changes = plan_schema.from_drafts(draft.get("tasks") or [])
    problems = [unknown("task", name, tasks) for name in [*cited, *map(str, remove)] if name not in tasks]
    if len({task.id for task in changes}) < len(changes):
        problems.append("each of `tasks` needs its own id")
    if len(changes) > limits.planned_tasks:
        problems.append(f"a revision may add or replace at most {limits.planned_tasks} tasks")
    owed = {name: reviser.roster.required_calls(task) for name, task in own.items() if name in reviser.undone}
    for name in sorted(owed.keys() & set(map(str, remove)) - {task.id for task in changes}):
        if owed[name] or own[name].writes:
            problems.append(f"task {name!r} has yet to do what the user asked of it; rewrite it, or give up")
    refuse(problems)
    changes = [_with_checks_of(own[t.id], t, owed.get(t.id, [])) if t.id in own else t for t in changes]
    return patched(plan, changes, remove)


def _with_checks_of(original: Task, task: Task, owed: list[str]) -> Task:
    """The critic may rewrite a task of the user's, but not what it is checked against."""
    checks = {
        "must_call": list(dict.fromkeys([*original.must_call, *owed, *task.must_call])),
        "writes": list(dict.fromkeys([*original.writes, *task.writes])),
        "output": original.output or task.output,
    }
    return task.model_copy(update=checks)


def _verdict_schema(verdicts: list[str], answer: JsonObject | None) -> JsonObject:
    answer = dict(answer or {"type": "string"})
    definitions = {"$defs": answer.pop("$defs")} if "$defs" in answer else {}
    schema = plan_schema.record(
        assessment=plan_schema.text(600), verdict=plan_schema.choice(verdicts), answer=plan_schema.optional(answer)
    )
    return schema | definitions


def _patch_schema(reviser: Reviser) -> JsonObject:
    ids = plan_schema.several(plan_schema.text(60), 20)
    schema = plan_schema.record(evidence=ids, tasks=plan_schema.free_tasks(reviser.limits.planned_tasks), remove=ids)
    return schema | {"$defs": plan_schema.definitions(reviser.roster)}

"""Repair: what to do about one failed task, decided while the other branches go on.

A repair changes only that task, and adds only tasks named after it. Repairs therefore commute, and the plan that
results does not depend on the order in which they finish.
"""

from collections.abc import Callable
from string import Template

from planact.core.budget import Limits
from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.journal.rows import RepairOutcome
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.planner import plan_schema
from planact.planner.pages import TASK_FORMAT, team_section
from planact.planner.plan import Task, record_of
from planact.planner.team import Roster
from planact.planner.validation import refuse
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Template(prompt(__file__, "repair")).substitute(tasks=TASK_FORMAT)


async def repair(
    unit: WorkContext,
    model: Model,
    roster: Roster,
    limits: Limits,
    task: Task,
    page: Prompt,
    *,
    may_split: bool,
    may_correct: bool,
    problems_with: Callable[[Task, list[Task]], list[str]],
) -> RepairOutcome:
    actions = ["retry", *(["reassign"] if roster.specialists else []), *(["split"] if may_split else []), "give_up"]

    async def accept(draft: Json, _: object) -> RepairOutcome:
        if not isinstance(draft, dict) or draft.get("action") not in actions:
            raise ValueError(f"`action` must be one of {dumps(actions)}")
        diagnosis, lesson = (str(draft.get(name) or "") for name in ("diagnosis", "lesson"))
        decision = RepairOutcome(action=draft["action"], diagnosis=diagnosis, lesson=lesson)
        if draft["action"] == "give_up":
            return decision
        added = (
            _subtasks(task, plan_schema.from_drafts(draft.get("tasks") or []), limits)
            if draft["action"] == "split"
            else []
        )
        replacement = task.model_copy(update={"after": task.after + [entry.id for entry in added]})
        if draft["action"] == "retry" and task.tool and (arguments := draft.get("arguments")):
            if not may_correct:
                raise ValueError("a person approved this call as it is, so its arguments cannot be changed")
            arguments = find_json(arguments) if isinstance(arguments, str) else arguments
            if not isinstance(arguments, dict):
                raise ValueError("`arguments` must be a JSON object")
            replacement = task.model_copy(update={"arguments": arguments})
        if draft["action"] == "reassign":
            replacement = _reassigned(task, str(draft.get("role")), roster)
        refuse(problems_with(replacement, added))
        return decision | {"replacement": record_of(replacement), "added": [record_of(entry) for entry in added]}

    schema = plan_schema.record(
        diagnosis=plan_schema.text(400),
        action=plan_schema.choice(actions),
        lesson=plan_schema.text(600),
        arguments=plan_schema.optional({"type": "string"}) if task.tool and may_correct else {"type": "null"},
        role=plan_schema.optional(plan_schema.choice(roster.specialists)) if roster.specialists else {"type": "null"},
        tasks=plan_schema.free_tasks(limits.planned_tasks),
    ) | {"$defs": plan_schema.definitions(roster)}
    agent = Agent("critic", f"{_INSTRUCTIONS}\n\n{team_section(roster)}", model)
    decision: RepairOutcome = await run_agent(unit, agent, AgentInput(page, accept, schema))
    return decision


def _reassigned(task: Task, role: str, roster: Roster) -> Task:
    """What had to be called must still be: a specialist without that tool could only claim to have done the task."""
    instruction = task.instruction or f"Achieve what this call was meant to: {task.tool}({dumps(task.arguments)})"
    changes: JsonObject = {
        "role": role,
        "tool": None,
        "arguments": {},
        "instruction": instruction,
        "must_call": roster.required_calls(task),
    }
    return task.model_copy(update=changes)


def _subtasks(task: Task, tasks: list[Task], limits: Limits) -> list[Task]:
    if not 0 < len(tasks) <= limits.planned_tasks:
        raise ValueError(f"a split needs 1 to {limits.planned_tasks} `tasks`")
    ids = {entry.id: f"{task.id}:{entry.id}" for entry in tasks}
    added = []
    for entry in (plan_schema.renamed(entry, ids) for entry in tasks):
        # Waiting for anything else would tie this repair to other branches.
        after = task.after + [name for name in entry.after if name in ids.values()]
        added.append(entry.model_copy(update={"id": ids[entry.id], "after": after}))
    return added

"""Repair: what to do about one failed task, decided while the other branches go on.

A repair changes only that task, and adds only tasks named after it. Repairs therefore commute, and the plan that
results does not depend on the order in which they finish.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import Template

from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.data.schema import closed_object
from planact.core.journal.outcomes import Repaired
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import prompt
from planact.planner import references, schema
from planact.planner.brief import Brief
from planact.planner.change import PlanChange, Rules, checked
from planact.planner.fan_out.fan_out import causes
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, TaskState
from planact.planner.pages import team_section
from planact.planner.plan import Plan, Task, record_of
from planact.planner.tasks.task_prompt import context_page
from planact.planner.team import Roster
from planact.planner.validation import refuse
from planact.reflection.critic_pages import add_failure
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Template(prompt(__file__, "repair")).substitute(tasks=schema.FORMAT)
_CAUSES = 8


async def repair(
    unit: WorkContext, model: Model, roster: Roster, history: PlanHistory, failed: TaskState, others: Sequence[Item]
) -> Repaired:
    """What is decided for the task that `failed` goes for the `others` too, which are items of the same fan-out."""
    page = add_failure(context_page(history, failed, unit), failed)
    if others and isinstance(failed, Item):
        examples = {f"{n:,} items, such as {item.id}": item.error for item, n in causes([failed, *others])[:_CAUSES]}
        page.data(f"Your decision goes for all {len(others) + 1:,} failed items. Their errors", examples)
    choices = _Choices(history, roster, failed)
    agent = Agent("critic", f"{_INSTRUCTIONS}\n\n{team_section(roster)}", model)
    decision: Repaired = await run_agent(unit, agent, AgentInput(page, choices.accept, choices.reply_schema))
    return decision


class _Choices:
    def __init__(self, history: PlanHistory, roster: Roster, failed: TaskState) -> None:
        self._graph, self._brief, self._roster = history.graph, history.brief, roster
        self._failed, self._task = failed, failed.task
        reassign, split = ["reassign"] if roster.specialists else [], [] if failed.parent else ["split"]
        self._actions = ["retry", *reassign, *split, "give_up"]
        # New arguments would make a write that the person who approved the plan never saw.
        self._may_correct = not (self._brief.review_plan and roster.is_direct_write(self._task))

    @property
    def reply_schema(self) -> JsonObject:
        nothing, specialists = {"type": "null"}, self._roster.specialists
        return closed_object(
            {
                "diagnosis": schema.text(400),
                "action": schema.choice(self._actions),
                "lesson": schema.text(600),
                "arguments": schema.optional({"type": "string"}) if self._task.tool and self._may_correct else nothing,
                "role": schema.optional(schema.choice(specialists)) if specialists else nothing,
                "tasks": schema.tasks_schema(self._roster, self._brief.limits.planned_tasks),
            }
        )

    async def accept(self, reply: Json, _: object) -> Repaired:
        if not isinstance(reply, dict) or (action := reply.get("action")) not in self._actions:
            raise ValueError(f"`action` must be one of {dumps(self._actions)}")
        diagnosis, lesson = str(reply.get("diagnosis") or ""), str(reply.get("lesson") or "")
        decision = Repaired(type="repair", status="succeeded", action=action, diagnosis=diagnosis, lesson=lesson)
        match action:
            case "retry":
                tasks = [self._corrected(reply.get("arguments"))]
            case "reassign":
                tasks = [self._reassigned(str(reply.get("role")))]
            case "split":
                tasks = self._split(schema.tasks_in(reply.get("tasks") or []))
            case _:
                return decision
        self._check(*tasks)
        decision["change"] = record_of(PlanChange(tasks=tasks))
        return decision

    def _corrected(self, arguments: Json) -> Task:
        if not (self._task.tool and arguments):
            return self._task
        if not self._may_correct:
            raise ValueError("a person approved this call as it is, so its arguments cannot be changed")
        arguments = find_json(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(arguments, dict):
            raise ValueError("`arguments` must be a JSON object")
        return self._task.model_copy(update={"arguments": arguments})

    def _reassigned(self, role: str) -> Task:
        """What had to be called must still be: a specialist without that tool could only claim to have done it."""
        task = self._task
        changes: JsonObject = {
            "role": role,
            "tool": None,
            "arguments": {},
            "instruction": task.instruction
            or f"Achieve what this call was meant to: {task.tool}({dumps(task.arguments)})",
            "must_call": self._roster.required_calls(task),
        }
        return task.model_copy(update=changes)

    def _split(self, parts: list[Task]) -> list[Task]:
        task, most = self._task, self._brief.limits.planned_tasks
        if not 0 < len(parts) <= most:
            raise ValueError(f"a split needs 1 to {most} `tasks`")
        ids = {part.id: f"{task.id}:{part.id}" for part in parts}
        added = []
        for part in Plan(tasks=parts).tasks:
            part = _renamed(part, ids)
            # Waiting for anything else would tie this repair to other branches.
            after = task.after + [name for name in part.after if name in ids.values()]
            added.append(part.model_copy(update={"id": ids[part.id], "after": after}))
        return [*added, task.model_copy(update={"after": task.after + [part.id for part in added]})]

    def _check(self, *tasks: Task) -> None:
        """Against the task's ancestors alone, since other branches may be changing meanwhile."""
        *added, replacement = tasks
        refuse([f"the id {task.id!r} is taken" for task in added if task.id in self._graph.nodes])
        replacement = replacement.model_copy(update={"for_each": self._failed.top.task.for_each})
        before = Plan(tasks=[ancestor.task for ancestor in self._graph.ancestors(self._failed)])
        limits = replace(self._brief.limits, planned_tasks=len(tasks))
        inputs, types = self._brief.named_inputs, self._brief.named_input_types
        brief = Brief(goal=self._brief.goal, inputs=inputs, input_types=types, limits=limits)
        checked(PlanChange(tasks=[*added, replacement]), Rules(before, self._roster, brief))


def _renamed(task: Task, ids: Mapping[str, str]) -> Task:
    """The task with its dependencies and references pointing at the new ids."""
    when = task.when and task.when.model_copy(
        update={"ref": references.with_root(task.when.ref, ids), "value": references.renamed(task.when.value, ids)}
    )
    changes = {
        "after": list(dict.fromkeys(ids.get(name, name) for name in task.after)),
        "instruction": references.renamed(task.instruction, ids),
        "arguments": references.renamed(task.arguments, ids),
        "when": when,
        "sql": references.renamed(task.sql, ids),
        "for_each": task.for_each and references.with_root(task.for_each, ids),
    }
    return task.model_copy(update=changes)

"""The one way in which a plan is written or changed, and the one check of that.

The coordinator, the critic's revisions and repairs, a person's edit, a fork and `plan=` all make a `PlanChange`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from planact.core.data.field_types import Name
from planact.core.errors import repeated, unknown
from planact.planner.brief import Brief
from planact.planner.plan import Data, Plan, Task, TaskKind, kind_of
from planact.planner.team import Roster
from planact.planner.validation import problems_of, refuse


class PlanChange(Data):
    tasks: list[Task] = Field(default_factory=list)
    """Each is added, or replaces the task that has its id. These run, and so does all that comes after them."""
    remove: list[Name] = Field(default_factory=list)
    answer: Any = None
    """The plan's `answer` from now on."""
    review: bool = False
    """Whether the critic looks at the results, in place of the coordinator."""
    intent: str = ""
    assumptions: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan) -> "PlanChange":
        """A whole plan, as the first change of a run."""
        return cls.model_construct(
            tasks=plan.tasks, answer=plan.answer, review=True, intent=plan.intent, assumptions=plan.assumptions
        )

    def applied_to(self, plan: Plan) -> Plan:
        """The plan is built afresh, so that a reference to an earlier task implies waiting for it."""
        tasks = {task.id: task for task in plan.tasks if task.id not in self.remove}
        tasks |= {task.id: task for task in self.tasks}
        return Plan(
            tasks=list(tasks.values()),
            answer=self.answer,
            intent=self.intent or plan.intent,
            assumptions=self.assumptions or plan.assumptions,
        )

    def as_edited(self, before: Plan, edited: Plan) -> "PlanChange":
        """A person sees this change applied to `before`, and edits that whole plan."""
        own, old = {task.id for task in self.tasks}, {task.id: task for task in before.tasks}
        kept = {task.id for task in edited.tasks}
        changes = {
            "tasks": [task for task in edited.tasks if task.id in own or old.get(task.id) != task],
            "remove": [name for name in old if name not in kept],
            "review": self.review,
        }
        return PlanChange.of(edited).model_copy(update=changes)


@dataclass(frozen=True)
class Rules:
    """What a model's change is checked against."""

    plan: Plan
    """As it stands."""
    roster: Roster
    brief: Brief
    unfinished: Collection[str] = ()
    """The ids of the tasks that failed, were blocked, or left a gap."""
    may_redo: bool = True
    keeper_of: Callable[[Task], str | None] = lambda task: None
    """Names the role whose rules a direct call would bypass."""


def checked(change: PlanChange, rules: Rules) -> PlanChange:
    """The change as it is to be made, without the tasks that are done already. Raises ValueError with every problem."""
    known = {task.id: task for task in rules.plan.tasks}
    own = {task.id: task for task in rules.brief.plan.tasks} if rules.brief.plan else {}
    refuse([*_problems_of_lists(change, known, rules), *_problems_of_removals(change, known, own, rules)])

    tasks = [_with_checks_of(own[task.id], task, rules) if task.id in own else task for task in change.tasks]
    whole, listed = change.model_copy(update={"tasks": tasks}).applied_to(rules.plan), {task.id for task in tasks}
    fresh = {
        task.id: task
        for task in whole.tasks
        if task.id in listed and (known.get(task.id) != task or task.id in rules.unfinished)
    }
    problems = problems_of(whole, rules.roster, rules.brief, among=fresh)
    for task in fresh.values():
        if task.tool and (role := rules.keeper_of(task)):
            problems.append(f"task {task.id!r}: only {role} may call {task.tool}; give it that role, and no tool")
        can_write = rules.roster.is_direct_write(task) or kind_of(task) is TaskKind.SPECIALIST
        if not can_write and _is_failed_write(known.get(task.id), rules):
            problems.append(_stays(task.id))
    if not rules.may_redo and (change.remove or fresh.keys() & known.keys()):
        problems.append("the limit on revisions is reached, so no task can be redone; answer with what you have")
    refuse(problems)
    return change.model_copy(update={"tasks": list(fresh.values())})


def _problems_of_lists(change: PlanChange, known: Mapping[str, Task], rules: Rules) -> Iterator[str]:
    yield from (unknown("task", name, known) for name in change.remove if name not in known)
    if repeated(task.id for task in change.tasks):
        yield "each task needs its own id"
    if len(change.tasks) > (most := rules.brief.limits.planned_tasks):
        yield f"it has {len(change.tasks):,} tasks and the limit is {most:,}; merge some, or use for_each"


def _problems_of_removals(
    change: PlanChange, known: Mapping[str, Task], own: Mapping[str, Task], rules: Rules
) -> Iterator[str]:
    """A run must not come to succeed by dropping a write that it failed to make."""
    rewritten = {task.id for task in change.tasks}
    for name in (name for name in change.remove if name not in rewritten and name in rules.unfinished):
        if name in own and (rules.roster.required_calls(own[name]) or own[name].writes):
            yield f"task {name!r} has yet to do what the user asked of it; rewrite it, or give up"
        elif _is_failed_write(known.get(name), rules):
            yield _stays(name)


def _is_failed_write(task: Task | None, rules: Rules) -> bool:
    return task is not None and task.id in rules.unfinished and rules.roster.is_direct_write(task)


def _stays(name: str) -> str:
    return f"task {name!r} is a write that did not succeed, so it stays on record"


def _with_checks_of(original: Task, task: Task, rules: Rules) -> Task:
    """A model may rewrite a task of the user's, but not what that task is checked against."""
    owed = rules.roster.required_calls(original) if original.id in rules.unfinished else []
    checks: dict[str, Any] = {
        "must_call": list(dict.fromkeys([*original.must_call, *owed, *task.must_call])),
        "writes": list(dict.fromkeys([*original.writes, *task.writes])),
        "output": original.output or task.output,
    }
    if kind_of(task) is TaskKind.MAP and task.for_each:
        checks |= {"sample": original.sample or task.sample, "agreement": original.agreement or task.agreement}
    return task.model_copy(update=checks)

"""From the calls in one reply of the coordinator to tasks for the graph."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count

from planact.core.budget import Limits
from planact.core.data.json import JsonObject
from planact.core.errors import unknown
from planact.core.llm.messages import ToolCall
from planact.planner import references
from planact.planner.coordinator.offer import Offer
from planact.planner.coordinator.text_plan import plan_from
from planact.planner.patch import patched
from planact.planner.plan import Plan, Task, record_of
from planact.planner.validation import problems_of, refuse

_STAYS = "task {!r} is a write that did not succeed, so it stays on record"


@dataclass(frozen=True)
class PlanSoFar:
    plan: Plan
    unfinished: Collection[str]
    """The ids of the tasks that failed, were blocked, or left a gap."""
    may_revise: bool
    withdrawn: Mapping[str, Task]
    """The tasks that a user's message stopped. Each can be planned again by its id alone."""


class NewTasks:
    """Each `add` returns the ids of a call's tasks, or raises ValueError and adds nothing."""

    def __init__(self, offer: Offer, so_far: PlanSoFar, inputs: JsonObject, limits: Limits) -> None:
        self._offer, self._so_far, self._inputs, self._limits = offer, so_far, inputs, limits
        self._known = {task.id: task for task in so_far.plan.tasks}
        self.tasks: dict[str, Task] = {}
        self.remove: list[str] = []
        self.about = Plan(tasks=[])
        """The `plan` call whose `answer`, `intent` and `assumptions` go for the whole round."""

    def add_call(self, call: ToolCall) -> list[str]:
        tools = self._offer.tools
        try:
            tools[call.name].parameters.bind(call.arguments)
        except ValueError as error:
            raise ValueError(f"Invalid arguments for {call.name}: {error}") from None
        if len(self._known) + len(self.tasks) >= self._limits.tasks:
            raise ValueError(f"The run has reached its limit of {self._limits.tasks:,} tasks.")
        stem = re.sub(r"\W", "_", call.name)
        taken = (self._known, self.tasks, self._so_far.withdrawn)
        name = next(free for n in count(1) if (free := f"{stem}_{n}") and not any(free in each for each in taken))
        # As in any agent's reply, writes keep their order, and a tool may follow another.
        called, before = tools[call.name], [task for task in self.tasks.values() if task.tool in tools]
        writes = [task.id for task in before if "read" not in (called.effect, tools[task.tool or ""].effect)]
        after = list(dict.fromkeys([*writes[-1:], *(task.id for task in before if task.tool in called.follows)]))
        self.tasks[name] = Task(id=name, tool=call.name, arguments=references.literal(call.arguments), after=after)
        return [name]

    def add_plan(self, draft: JsonObject) -> list[str]:
        if self._so_far.withdrawn and isinstance(tasks := draft.get("tasks"), list):
            again = [({"id": name}, record_of(task)) for name, task in self._so_far.withdrawn.items()]
            draft = draft | {"tasks": [next((whole for bare, whole in again if bare == t), t) for t in tasks]}
        given, remove = plan_from(draft), draft.get("remove") or []
        if not isinstance(remove, list):
            raise ValueError("`remove` must be a list of ids")
        listed = [task.id for task in given.tasks]
        remove = [str(name) for name in remove if str(name) not in self._so_far.withdrawn]
        refuse(self._limit_problems(listed, remove))
        merged = patched(self._so_far.plan, [*self.tasks.values(), *given.tasks], [*self.remove, *remove])
        # Built afresh, so that a reference to an earlier round's task implies waiting for it.
        whole = Plan(tasks=merged.tasks, answer=given.answer)
        fresh = {
            task.id: task
            for task in whole.tasks
            if task.id in listed and (self._known.get(task.id) != task or task.id in self._so_far.unfinished)
        }
        problems = problems_of(whole, self._offer.roster, self._inputs, self._limits.tasks, among=fresh)
        for task in fresh.values():
            if task.tool and (role := self._offer.keeper_of(task)):
                problems.append(f"task {task.id!r}: only {role} may call {task.tool}; give it that role, and no tool")
            can_write = self._offer.roster.is_direct_write(task) or (task.role and not task.tool)
            if self._is_failed_write(task.id) and not can_write:
                problems.append(_STAYS.format(task.id))
        if (remove or fresh.keys() & self._known.keys()) and not self._so_far.may_revise:
            problems.append("the limit on revisions is reached, so no task can be redone; answer with what you have")
        if not (fresh or remove or given.answer):
            problems.append("it adds no task that is not done already")
        refuse(problems)
        self.tasks |= fresh
        self.remove += remove
        self.about = given if given.answer or not self.about.answer else self.about
        return listed

    def _limit_problems(self, listed: list[str], remove: list[str]) -> list[str]:
        problems = [unknown("task", name, self._known) for name in remove if name not in self._known]
        if len(set(listed) - self.tasks.keys()) < len(listed):
            problems.append("each task needs its own id")
        if len(listed) > (most := self._limits.planned_tasks):
            problems.append(f"it has {len(listed):,} tasks and the limit is {most:,}; merge some, or use for_each")
        return problems + [_STAYS.format(name) for name in remove if self._is_failed_write(name)]

    def _is_failed_write(self, name: str) -> bool:
        return name in self._so_far.unfinished and self._offer.roster.is_direct_write(self._known[name])

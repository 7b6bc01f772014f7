"""From the calls in one reply of the coordinator to one change of the plan."""

import re
from dataclasses import replace
from itertools import count

from planact.core.data.json import JsonObject
from planact.core.llm.messages import ToolCall
from planact.planner import references
from planact.planner.change import PlanChange, checked
from planact.planner.coordinator.offer import Offer, hands_over
from planact.planner.history import PlanHistory
from planact.planner.plan import Task, record_of
from planact.planner.schema import change_in
from planact.planner.validation import refuse

NOTHING_NEW = "it adds no task that is not done already"


class NewTasks:
    """Each `add` returns the ids of a call's tasks, or raises ValueError and adds nothing."""

    def __init__(self, offer: Offer, history: PlanHistory) -> None:
        self._offer, self._history, self._graph = offer, history, history.graph
        self._tasks: dict[str, Task] = {}
        self._remove: list[str] = []
        self._about = PlanChange()
        """The `plan` call whose `answer`, `intent` and `assumptions` go for the whole round."""

    @property
    def change(self) -> PlanChange:
        return self._about.model_copy(update={"tasks": list(self._tasks.values()), "remove": self._remove})

    def add_call(self, call: ToolCall) -> list[str]:
        tools, most = self._offer.tools, self._history.brief.limits.tasks
        try:
            tools[call.name].parameters.bind(call.arguments)
        except ValueError as error:
            raise ValueError(f"Invalid arguments for {call.name}: {error}") from None
        if len(self._graph.nodes) + len(self._tasks) >= most:
            raise ValueError(f"The run has reached its limit of {most:,} tasks.")
        name = self._free_id(re.sub(r"\W", "_", call.name))

        # As in any agent's reply, writes keep their order, and a tool may follow another.
        called = tools[call.name]
        before = [task for task in self._tasks.values() if task.tool in tools]
        writes = [task.id for task in before if "read" not in (called.effect, tools[task.tool or ""].effect)]
        after = list(dict.fromkeys([*writes[-1:], *(task.id for task in before if task.tool in called.follows)]))
        self._tasks[name] = Task(id=name, tool=call.name, arguments=references.literal(call.arguments), after=after)
        return [name]

    def add_plan(self, call: ToolCall) -> list[str]:
        given = change_in(self._with_withdrawn_tasks(call.arguments)).model_copy(update={"review": hands_over(call)})
        if again := next((task.id for task in given.tasks if task.id in self._tasks), None):
            raise ValueError(f"each task needs its own id, and {again!r} is taken")
        rules = self._history.rules(self._offer.roster)
        rules = replace(rules, plan=self.change.applied_to(rules.plan))
        change = checked(given, rules if given.review else replace(rules, keeper_of=self._offer.keeper_of))
        if not (change.tasks or change.remove or change.answer or change.review):
            refuse([NOTHING_NEW])
        self._tasks |= {task.id: task for task in change.tasks}
        self._remove += change.remove
        if given.answer or not self._about.answer:
            self._about = given
        return [task.id for task in given.tasks]

    def _free_id(self, stem: str) -> str:
        nodes, withdrawn = self._graph.nodes, self._graph.withdrawn
        names = (f"{stem}_{number}" for number in count(1))
        return next(name for name in names if not (name in nodes or name in self._tasks or name in withdrawn))

    def _with_withdrawn_tasks(self, draft: JsonObject) -> JsonObject:
        """A task that a user's message stopped can be planned again by its id alone, and needs no removing."""
        tasks, remove, withdrawn = draft.get("tasks"), draft.get("remove"), self._graph.withdrawn
        if not withdrawn:
            return draft
        if isinstance(tasks, list):
            wholes = [({"id": name}, record_of(node.task)) for name, node in withdrawn.items()]
            tasks = [next((whole for bare, whole in wholes if bare == task), task) for task in tasks]
        if isinstance(remove, list):
            remove = [name for name in remove if str(name) not in withdrawn]
        return draft | {"tasks": tasks, "remove": remove}

"""A plan as it stood at one time, and what a revision or a message changed."""

from dataclasses import dataclass, field

from planact.core.journal.rows import MessageRow
from planact.planner.plan import Plan, record_of
from planact.views.state.work_view import WorkView


@dataclass(frozen=True)
class Withdrawal:
    """A user's message, and the tasks that it took out of the plan."""

    message: MessageRow
    tasks: list[WorkView]
    version: int
    """The number of the plan's version at the time."""


@dataclass
class Version:
    """A plan, as it stood when it was revised or as it stands now."""

    number: int
    plan: Plan
    tasks: dict[str, WorkView]
    revised_by: WorkView | None
    """The review, or the coordinator's round, that asked for this version."""
    repairs: list[WorkView]
    changes: dict[str, str] = field(default_factory=dict)
    """By task: `added`, `changed`, `run again` or `kept`."""
    edits: dict[str, dict[str, tuple[object, object]]] = field(default_factory=dict)
    """By changed task and field: before and after."""
    removed: list[WorkView] = field(default_factory=list)
    failed_before: dict[str, WorkView] = field(default_factory=dict)
    """By task: the failed attempt that this version replaces."""

    def compare(self, before: "Version", adopted: Plan) -> None:
        """`adopted` is this version before any repair."""
        old = {task.id: record_of(task) for task in before.plan.tasks}
        for task in adopted.tasks:
            new = record_of(task)
            if task.id not in old:
                self.changes[task.id] = "added"
            elif new != old[task.id]:
                self.changes[task.id] = "changed"
                pairs = {name: (old[task.id].get(name), new.get(name)) for name in old[task.id] | new}
                self.edits[task.id] = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
            else:
                self.changes[task.id] = "kept" if self.tasks[task.id] is before.tasks[task.id] else "run again"
        redone = {name: work for name, work in before.tasks.items() if self.tasks.get(name, work) is not work}
        self.failed_before = {name: work for name, work in redone.items() if work.status == "failed"}
        self.removed = [work for name, work in before.tasks.items() if name not in self.tasks]

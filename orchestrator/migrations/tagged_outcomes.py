"""In format 3 each outcome names its type, and holds a change of the plan where it held a whole one."""

import re
from collections import defaultdict
from collections.abc import Iterable

from planact.core.data.json import JsonObject, digest
from planact.core.journal import keys
from planact.migrations.migration import OldRun


def in_run(run: OldRun) -> None:
    plans: defaultdict[str, _Plan] = defaultdict(_Plan)
    if run.job["plan"] and not run.job["review_plan"]:
        plans["None"].changed(run.job["plan"])
    run.job.pop("item_by_item", None)
    for step in run.of_kind("result"):
        scope = keys.parse(step.key)
        step.data["type"] = _rewritten(step.data, scope, plans[str(scope.team)])


def _rewritten(row: JsonObject, scope: keys.Scope, plan: "_Plan") -> str:
    """Changes the row in place, and returns its type."""
    if row["status"] != "succeeded":
        return "not done"
    match scope.kind:
        case keys.WorkKind.PLAN if "plan" in row:
            written, made = row.pop("plan"), "denied" not in row
            if "calls" in row:
                row["change"] = written | {"remove": row.pop("remove", [])}
            else:
                row["change"] = plan.change_to(written)
            if made:
                plan.changed(row["change"])
            return "change"
        case keys.WorkKind.PLAN:
            return "answer"
        case keys.WorkKind.REPAIR:
            if "replacement" in row:
                row["change"] = {"tasks": [*row.pop("added"), row.pop("replacement")]}
                plan.tasks |= {task["id"]: task for task in row["change"]["tasks"] if "[" not in task["id"]}
            return "repair"
        case keys.WorkKind.REVIEW | keys.WorkKind.CLOSING:
            if "plan" in row:
                whole, changed = row["plan"], row.pop("changed", None)
                row["repeats"] = plan.has_been(whole) if changed is None else not changed
                row["change"] = plan.change_to(whole, changed)
                plan.changed(row["change"])
            return "review"
        case keys.WorkKind.MESSAGE:
            row.pop("in_doubt", None)
            plan.withdraw(row["withdrawn"])
            return "message"
    return "done"


class _Plan:
    """The tasks of one plan, followed through its results."""

    def __init__(self) -> None:
        self.tasks: dict[str, JsonObject] = {}
        self._versions: list[str] = []

    def change_to(self, whole: JsonObject, changed: list[str] | None = None) -> JsonObject:
        """The second release recorded which tasks a revision `changed`, since redaction can make two look alike."""
        if changed is None:
            changed = [task["id"] for task in whole["tasks"] if self.tasks.get(task["id"]) != task]
        kept, fresh = {task["id"] for task in whole["tasks"]}, set(changed)
        tasks = [task for task in whole["tasks"] if task["id"] in fresh]
        return whole | {"tasks": tasks, "remove": [name for name in self.tasks if name not in kept], "review": True}

    def changed(self, change: JsonObject) -> None:
        for name in change.get("remove", ()):
            self.tasks.pop(name, None)
        self.tasks |= {task["id"]: task for task in change["tasks"]}
        self._versions.append(_substance(self.tasks.values()))

    def has_been(self, whole: JsonObject) -> bool:
        return _substance(whole["tasks"]) in (*self._versions, _substance(self.tasks.values()))

    def withdraw(self, scopes: list[str]) -> None:
        """The tasks that were at work go, and all after them. One that was waiting for its repair stays."""
        work = [(scope.kind, re.split(r"[.~\[]", scope.name)[0], scope.name) for scope in map(keys.parse, scopes)]
        unfinished = {top for _, top, _ in work if top in self.tasks}
        stays = {top for kind, top, name in work if kind is keys.WorkKind.REPAIR and top == name}
        while (
            later := {name for name, task in self.tasks.items() if unfinished & {*task.get("after", ())}} - unfinished
        ):
            unfinished |= later
        self.tasks = {name: task for name, task in self.tasks.items() if name not in unfinished - stays}


def _substance(tasks: Iterable[JsonObject]) -> str:
    return digest({task["id"]: task | {"after": sorted(task.get("after", ()))} for task in tasks})

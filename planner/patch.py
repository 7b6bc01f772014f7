"""Changing a plan by a patch, as the coordinator's rounds and the critic's revisions do."""

from collections.abc import Collection, Iterable

from planact.planner.plan import Plan, Task


def patched(plan: Plan, tasks: Iterable[Task], remove: Collection[str]) -> Plan:
    """Tasks are added, or replace those with the same id."""
    kept = {task.id: task for task in plan.tasks if task.id not in remove}
    return plan.model_copy(update={"tasks": list((kept | {task.id: task for task in tasks}).values())})

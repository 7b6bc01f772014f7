"""A form for changing a task, which serves both for editing a plan and for forking a run."""

from collections.abc import Container, Mapping

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.service.console.argument_form import as_json, changed_text, parse_json


def task_fields(task: JsonObject, *, is_staff: bool) -> dict[str, str]:
    """The text of each field of a task's record that this person may change."""
    if "tool" in task:
        return {"arguments": as_json(task.get("arguments", {}))} if is_staff else {}
    if "sql" in task:
        return {"sql": task["sql"]} if is_staff else {}
    return {"instruction": task.get("instruction", "")}


def task_changes(task: JsonObject, given: Mapping[str, str], *, is_staff: bool) -> JsonObject:
    changes: JsonObject = {}
    for name, shown in task_fields(task, is_staff=is_staff).items():
        if (text := changed_text(given, f"{name}:{task['id']}", shown)) is not None:
            changes[name] = parse_json(text, f"The arguments of {task['id']}") if name == "arguments" else text
    return changes


def edited_plan(plan: JsonObject, given: Mapping[str, str], finished: Container[str], *, is_staff: bool) -> JsonObject:
    """Without the tasks that were unticked. A finished task changes only if the person agrees to run it again."""
    tasks = []
    for task in plan["tasks"]:
        name, changes = task["id"], task_changes(task, given, is_staff=is_staff)
        if name in finished and task | changes != task and f"again:{name}" not in given:
            raise ConfigError(f"{name} has finished, and a change would run it again. Tick that, or undo the change.")
        if name in finished or f"keep:{name}" in given:
            tasks.append(task | changes)
    if not tasks:
        raise ConfigError("No task is ticked. To run none of them, deny the plan.")
    edited = plan | {"tasks": tasks}
    if (answer := changed_text(given, "answer", plan.get("answer") or "")) is not None:
        edited["answer"] = answer.strip() or None
    return edited

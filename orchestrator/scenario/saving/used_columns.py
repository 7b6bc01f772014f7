"""The columns of a job's tables that its plan uses. A run on data that lacks one is refused before it spends."""

import re

import networkx

from planact.core.data.json import Json
from planact.engine.job import Job
from planact.planner import references
from planact.planner.plan import Plan, Task, paths_of, tables_read
from planact.scenario.file.inputs import columns_of

_EVERY_COLUMN = re.compile(r"(?i)(?:\bselect(?:\s+distinct)?|,|\.)\s*\*")


def used_columns(plan: Plan, job: Job) -> dict[str, list[str]]:
    """By input, for each table that the plan reads."""
    graph, used = plan.graph(), {}
    for name, rows in job.named_inputs.items():
        if not _is_table(rows) or not (columns := columns_of(rows, job.named_input_types.get(name))):
            continue
        readers = [task for task in plan.tasks if any(input_in(path) == name for path in all_paths(task))]
        later = {each for task in readers for each in networkx.descendants(graph, task.id)}
        tasks = [task for task in plan.tasks if task in readers or task.id in later]
        if any(_takes_whole_rows(task, name) for task in readers):
            used[name] = columns
        elif tasks:
            text = "\n".join(text for task in tasks for text in (*all_paths(task), task.sql or ""))
            used[name] = [each for each in columns if re.search(rf"(?i)(?<!\w){re.escape(each)}(?!\w)", text)]
    return used


def inputs_read(plan: Plan) -> set[str]:
    paths = [*(path for task in plan.tasks for path in all_paths(task)), *references.paths_in(plan.answer)]
    return set(filter(None, map(input_in, paths)))


def all_paths(task: Task) -> list[str]:
    return [*paths_of(task), *references.paths_in(task.instruction), *tables_read(task.sql)]


def input_in(path: str) -> str | None:
    """The name of the input that a path leads into."""
    first, *rest = references.steps_of(path)
    return rest[0] if first == references.INPUTS and rest else None


def _is_table(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) and "$file" not in row for row in value)


def _takes_whole_rows(task: Task, name: str) -> bool:
    """A model that is shown whole rows may be reading any of their columns."""
    if task.sql:
        return bool(_EVERY_COLUMN.search(task.sql))
    steps = [references.steps_of(path) for path in all_paths(task)]
    whole = steps.count([references.INPUTS, name])
    if input_in(task.for_each or "") != name or len(references.steps_of(task.for_each or "")) > 2:
        return whole > 0
    of_item = [each for each in steps if each[0] == references.ITEM]
    return whole > 1 or [references.ITEM] in of_item or not (of_item or task.tool)

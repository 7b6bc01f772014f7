"""Checking a plan's queries before anything is spent, with as many of their tables' columns as are known by then."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from planact.core.data.json import JsonObject
from planact.core.data.tables import is_table
from planact.core.errors import unknown
from planact.core.tables.fan_out import ERROR, expected_heading
from planact.core.tables.records import Heading, Records, declared_names
from planact.core.tables.sql.query import check_query, heading_of
from planact.core.tables.types import Types, entry_types, types_at, types_of_schema
from planact.planner import references
from planact.planner.brief import Brief
from planact.planner.plan import Plan, Task, listed_items, tables_read

_OPEN = Heading(is_open=True)
_MOST_DEPTH = 30


def problems_of_queries(plan: Plan, brief: Brief, among: Collection[str] | None) -> Iterator[str]:
    headings = _Headings(plan, brief)
    for task in plan.tasks:
        if not (task.sql or "").strip() or (among is not None and task.id not in among):
            continue
        paths = tables_read(task.sql)
        others = [other.id for other in plan.tasks if other is not task]
        if stray := next((path for path in paths if not headings.has(path)), None):
            known = [*others, *(f"inputs.{name}" for name in brief.named_inputs)]
            reach = "this SQL reads the inputs and the results of earlier tasks, and no database"
            yield f"task {task.id!r}: {unknown('table', stray, known)} ({reach})"
        elif problem := check_query(task.sql or "", {path: headings.of(path) for path in paths}):
            yield f"task {task.id!r}: {problem}"


class _Headings:
    def __init__(self, plan: Plan, brief: Brief) -> None:
        self._tasks = {task.id.lower(): task for task in plan.tasks}
        self._brief = brief
        self._found: dict[str, Heading] = {}
        self._depth = 0

    def has(self, path: str) -> bool:
        return references.root(path).lower() in (*self._tasks, references.INPUTS)

    def of(self, path: str) -> Heading:
        if path not in self._found and self._depth < _MOST_DEPTH:
            self._depth += 1
            self._found[path] = self._heading(path)
            self._depth -= 1
        return self._found.get(path, _OPEN)

    def _heading(self, path: str) -> Heading:
        first, *rest = references.steps_of(path)
        if first == references.INPUTS:
            return self._of_input(self._brief.path_of_table(path))
        task = self._tasks.get(first.lower())
        if task is None or rest:
            return _OPEN
        if task.sql:
            return heading_of(task.sql, {path: self.of(path) for path in tables_read(task.sql)})
        if task.for_each:
            return self._of_fan_out(task)
        types = _declared(task)
        names = declared_names(entry_types(types) if isinstance(types, list) else types)
        return Heading(names, is_open=not names or set(names) == {"columns", "rows"})

    def _of_input(self, path: str) -> Heading:
        with suppress(references.Unresolved):
            value = references.follow(path, lambda _: self._brief.named_inputs)
            if isinstance(value, list | dict) or is_table(value):
                return Records.of(value, types_at(self._brief.named_input_types, references.steps_of(path)[1:])).heading
        return _OPEN

    def _of_fan_out(self, task: Task) -> Heading:
        path = task.for_each or ""
        if (listed := listed_items(task)) is not None:
            return expected_heading(Records.of(listed).heading, _declared(task))
        source = self.of(path)
        if (upstream := self._tasks.get(path.lower())) and upstream.for_each:  # It is a stage.
            names = [name for name in (*source.columns, *source.hidden) if name != ERROR]
            source = Heading(names, is_open=source.is_open)
        return expected_heading(source, _declared(task), self._brief.path_of_table(path))


def _declared(task: Task) -> Types:
    """A tool's result is only checked against `output`, so it may have more fields, and so may what a schema allows."""
    schema: JsonObject = task.output or {}
    return None if task.tool or schema.get("additionalProperties") else types_of_schema(schema)

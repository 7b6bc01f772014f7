"""SQL over earlier results: as a task of its own, and as a tool for an agent whose tables are too large to show."""

from collections.abc import Iterable
from threading import Event

from planact.core.data.json import Json, JsonObject
from planact.core.data.sql import QueryLimits
from planact.core.data.values import to_json
from planact.core.errors import ToolError, unknown
from planact.core.journal import keys
from planact.core.journal.outcomes import Done, done
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind
from planact.core.stoppable_thread import stoppable
from planact.core.tables.notes import Note
from planact.core.tables.records import Records
from planact.core.tables.table import Table
from planact.core.tables.types import types_at
from planact.engine.work.environment import Environment
from planact.planner import references
from planact.planner.nodes import Node, TaskState
from planact.planner.plan import shape_of, tables_read
from planact.planner.results import records_of
from planact.planner.tasks.task_prompt import large_tables
from planact.planner.types import types_of
from planact.reflection.checks import check_output
from planact.roles.tools.tool import Tool, tool
from planact.roles.work_context import Failure

_MOST_ROWS = 1_000_000
_MOST_MEGABYTES = 100


async def perform_sql(env: Environment, node: TaskState) -> Done:
    try:
        table = await _query(env, node.task.sql or "", env.graph.ancestors(node))
        recorded = await stoppable(lambda _: to_json(table))
        outcome = done(await check_output(recorded.value, shape_of(node.task), (), ()))
    except (ToolError, ValueError) as error:
        raise Failure(str(error), final=True) from None  # A repair cannot change the query, and a new plan can.
    outcome["types"] = recorded.types
    if table.notes:
        outcome["notes"] = table.notes
        if not env.journal.get(key := keys.query_notes(node.scope)):
            env.journal.append(key, Kind.NOTE, NoteRow(text=f"{node.name}: {'. '.join(table.notes)}.", warning=True))
    return outcome


def query_tools(env: Environment, node: TaskState) -> list[Tool]:
    """The tool, if the task has a use for it."""
    if not (tables := large_tables(env.graph, node)):
        return []

    async def query_results(sql: str) -> JsonObject:
        """Run one SQLite SELECT over earlier results. Each that is shown in part is a table, named by its task.

        Args:
            sql: A fan-out's table has `item`, the result's fields (or `value`) and `error`. Lists are JSON text.
        """
        try:
            table = await _query(env, sql, tables)
        except ValueError as error:
            raise ToolError(str(error)) from None
        result = {"columns": table.columns, "rows": [list(row.values()) for row in to_json(table).value]}
        return result | ({"warnings": table.notes} if table.notes else {})

    return [tool(query_results, effect="read", timeout=env.job.limits.sql_seconds + 60, harmless=True, trusted=True)]


async def _query(env: Environment, sql: str, visible: Iterable[Node]) -> Table:
    sources, brief = {source.task.id.lower(): source for source in visible}, env.plan.brief

    def lookup(name: str) -> Json:
        if name.lower() in sources:
            return sources[name.lower()].held
        if name == references.INPUTS:
            return brief.named_inputs
        problem = unknown("table", name, [task.id for task in env.graph.adopted.tasks if task.id != name])
        raise references.Unresolved(f"{problem} (this SQL reads the results of earlier tasks, and no database)")

    def table(path: str) -> Records:
        source = sources.get(path.lower())
        if source and source.items is not None:
            return records_of(source)
        first, *rest = references.steps_of(path := brief.path_of_table(path))
        value = references.follow(path, lookup)
        references.records(value, path)  # It refuses a part of a query's result.
        if source:
            return records_of(source)
        if first != references.INPUTS:
            return Records.of(value, types_at(types_of(sources[first.lower()]), rest))
        attached = brief.tables.get(rest[0]) if rest else None
        doubts = [Note(doubt, warn=True) for doubt in attached["doubts"]] if attached else []
        return Records.of(value, types_at(brief.named_input_types, rest), notes=doubts)

    def run(stop: Event) -> Table:
        from planact.core.tables.sql.query import run_query

        tables = {path: table(path) for path in tables_read(sql)}
        limits = QueryLimits(env.job.limits.sql_seconds, _MOST_ROWS, _MOST_MEGABYTES)
        return run_query(sql, tables, lambda text: references.resolve(text, lookup), limits, stop)

    return await stoppable(run)

"""SQL over earlier results: as a task of its own, and as a tool for an agent whose tables are too large to show."""

from collections.abc import Iterable
from threading import Event

from planact.core.data.json import Json, JsonObject
from planact.core.data.sql import QueryLimits
from planact.core.data.tables import as_records, is_table
from planact.core.errors import ToolError, unknown
from planact.core.journal.outcomes import Done, done
from planact.core.stoppable_thread import stoppable
from planact.engine.work.environment import Environment
from planact.engine.work.result_database import RecordTable, query_records
from planact.planner import references, sql_text
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import shape_of
from planact.planner.results import columns_of, rows_in, rows_of
from planact.planner.tasks.task_prompt import large_tables
from planact.reflection.checks import check_output
from planact.roles.tools.tool import Tool, tool
from planact.roles.work_context import Failure

_MOST_ROWS = 1_000_000
_MOST_MEGABYTES = 100


async def perform_sql(env: Environment, node: TaskState) -> Done:
    try:
        rows = as_records(await _query(env, node.task.sql or "", env.graph.ancestors(node)))
        return done(await check_output(rows, shape_of(node.task), (), ()))
    except (ToolError, ValueError) as error:
        raise Failure(str(error), final=True) from None  # a repair cannot change the query, and a new plan can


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
            return await _query(env, sql, tables)
        except references.Unresolved as error:
            raise ToolError(str(error)) from None

    return [tool(query_results, effect="read", timeout=env.job.limits.sql_seconds + 60)]


async def _query(env: Environment, sql: str, visible: Iterable[Node]) -> JsonObject:
    sources = {source.task.id.lower(): source for source in visible}

    def lookup(name: str) -> Json:
        if name.lower() in sources:
            return sources[name.lower()].output
        if name == references.INPUTS:
            return env.plan.brief.inputs
        problem = unknown("table", name, [task.id for task in env.graph.adopted.tasks if task.id != name])
        raise references.Unresolved(f"{problem} (this SQL reads the results of earlier tasks, and no database)")

    def table(path: str) -> RecordTable:
        source, value = sources.get(path.lower()), references.follow(path, lookup)
        if source and source.items is not None:
            return _table_of_items(source, source.items)
        rows = rows_in(references.records(value, path))
        columns = columns_of(rows) or (value["columns"] if is_table(value) else ["value"])
        return RecordTable(_by_column(rows, columns), open_ended=not rows and not is_table(value))

    def run(stop: Event) -> JsonObject:
        text, parameters = sql_text.bound(sql, lookup)
        tables = {path.lower(): table(path) for path in sql_text.table_paths(sql)}
        limits = QueryLimits(env.job.limits.sql_seconds, _MOST_ROWS, _MOST_MEGABYTES)
        return query_records(tables, text, parameters, limits, stop)

    if (result := await stoppable(run)).get("truncated"):
        raise ToolError(f"The result has over {_MOST_ROWS:,} rows. Check each join's condition, or aggregate.")
    return result


def _table_of_items(node: Node, items: list[Item]) -> RecordTable:
    rows, lines = rows_of(node), [item.fields_of_line() for item in items]
    return RecordTable(
        _by_column(rows, columns_of(rows) or ["item", "error"]),
        _by_column(lines, columns_of(lines)),
        open_ended=not any(item.status == "succeeded" for item in items),
    )


def _by_column(rows: list[JsonObject], columns: list[str]) -> dict[str, list[Json]]:
    return {name: [row.get(name) for row in rows] for name in columns}

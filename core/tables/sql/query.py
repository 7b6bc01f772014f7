"""SQL over a run's results. Each query gets a temporary SQLite database of its own, whatever the run's store is.

A table is called by its path, such as `facts` or `inputs.rows`. All of these raise ToolError, but for `check_query`.
"""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from threading import Event
from typing import Any

from planact.core.data.json import Json, as_text
from planact.core.data.sql import QUERY_ERRORS, QueryLimits, explained, guard, quoted
from planact.core.data.tables import distinct_names
from planact.core.errors import ToolError
from planact.core.tables.notes import Note
from planact.core.tables.records import Heading, Records, Selection
from planact.core.tables.sql.cells import Kind, StoredColumn, to_value
from planact.core.tables.sql.execution import Answer, StoredTable, execute
from planact.core.tables.sql.functions import Functions
from planact.core.tables.sql.names import Resolved, resolve, tables_named
from planact.core.tables.sql.parsing import parse
from planact.core.tables.sql.rewriting import rewrite
from planact.core.tables.table import Table
from planact.core.tables.types import Types, merged, name_of

Resolve = Callable[[str], Json]
"""It gives the value of a text with references, such as "${top.0.name}" or "%${inputs.word}%"."""

_CERTAIN_ERRORS = ("no such function", "wrong number of arguments", "misuse of")


def tables_read(sql: str) -> list[str]:
    """The paths of the tables in a query. One that cannot be parsed has none, and `check_query` says why."""
    try:
        return tables_named(parse(sql).tree)
    except ToolError:
        return []


def check_query(sql: str, headings: Mapping[str, Heading]) -> str | None:
    """What is wrong with a query's syntax or names. A table whose columns are not known yet has an open heading."""
    try:
        tree, resolved = _analysed(sql, headings)
        values = [None] * len(parse(sql).references)
        query = rewrite(tree, resolved.outputs or [], lambda _: Kind(), values, is_wide=False)
    except ToolError as error:
        return str(error)
    except RecursionError:
        return "The query is nested too deeply."
    limits = QueryLimits(seconds=1, rows=1)
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            for path, columns in resolved.reads.items():
                _create(connection, path, dict.fromkeys(columns.values(), ""))
            Functions(connection)
            guard(connection, limits, Event())
            connection.execute(f"EXPLAIN {query.sql}", query.parameters)
        except QUERY_ERRORS as error:
            # With an open table, `*` stands for too few columns, so not every complaint is a mistake.
            if str(error).startswith(_CERTAIN_ERRORS) or not any(headings[path].is_open for path in resolved.reads):
                return str(explained(error, sql, limits, {}))
    return None


def heading_of(sql: str, headings: Mapping[str, Heading]) -> Heading:
    """That of a query's result, so that a later query can be checked too."""
    try:
        tree, resolved = parse(sql).tree, _analysed(sql, headings)[1]
    except ToolError:
        return Heading(is_open=True)
    has_star = any(projection.is_star for projection in tree.selects) if hasattr(tree, "selects") else False
    is_open = resolved.outputs is None or (has_star and any(headings[path].is_open for path in resolved.reads))
    return Heading(distinct_names(output.name for output in resolved.outputs or ()), is_open=is_open)


def run_query(
    sql: str, tables: Mapping[str, Records], value_of: Resolve, limits: QueryLimits, stop: Event | None = None
) -> Table:
    """The result, with its types. Its notes say what may have made a figure wrong.

    It blocks, and reads from each table only the columns that the query uses.
    """
    stop = stop or Event()
    try:
        headings = {path: records.heading for path, records in tables.items()}
        parsed = parse(sql)
        reads = resolve(parsed.tree, headings).reads
        values = [value_of(reference.text) for reference in parsed.references]
        values = [
            as_text(value) if each.is_in_quotes else value
            for each, value in zip(parsed.references, values, strict=True)
        ]
        with closing(sqlite3.connect("", isolation_level=None)) as connection:  # It spills to a file if it grows.
            selections = {path: tables[path].select(list(columns)) for path, columns in reads.items()}
            stored = {path: _load(connection, path, reads[path], selections[path], stop) for path in reads}
            answer = execute(connection, lambda: _analysed(sql, headings), stored, limits, stop, values)
    except RecursionError:
        raise ToolError("The query is nested too deeply.") from None
    except (sqlite3.Error, MemoryError, OverflowError) as error:
        raise explained(error, sql, limits, {}) from None
    if answer.is_cut:
        raise ToolError(f"The result has over {limits.rows:,} rows. Check each join's condition, or aggregate.")
    notes = [note._replace(table=path) for path, each in selections.items() for note in each.notes if note.warn]
    return _table_of(answer, [*notes, *answer.doubts])


def _analysed(sql: str, headings: Mapping[str, Heading]) -> tuple[Any, Resolved]:
    tree = parse(sql).tree
    return tree, resolve(tree, headings)


def _create(connection: sqlite3.Connection, path: str, declarations: Mapping[str, str]) -> None:
    """A query that only counts rows reads no column, but a table must have one."""
    columns = ", ".join(f"{quoted(name)} {declared}" for name, declared in declarations.items())
    connection.execute(f"CREATE TABLE {quoted(path)} ({columns or 'planact_row'})")


def _load(
    connection: sqlite3.Connection, path: str, sql_names: Mapping[str, str], selection: Selection, stop: Event
) -> StoredTable:
    columns = {column.name: StoredColumn(column) for column in selection.columns}
    _create(connection, path, {sql_names[name]: column.declaration for name, column in columns.items()})
    insert = f"INSERT INTO {quoted(path)} VALUES ({', '.join('?' * len(columns)) or 'NULL'})"
    connection.execute("BEGIN")
    if not columns:
        connection.executemany(insert, (() for _ in range(selection.count)))
    for batch in selection.cells() if columns else ():
        if stop.is_set():
            raise sqlite3.OperationalError("interrupted")
        cells = (column.stored(each) for column, each in zip(columns.values(), batch, strict=True))
        connection.executemany(insert, zip(*cells, strict=True))
    connection.execute("COMMIT")
    return StoredTable(quoted(path), {name: column.kind for name, column in columns.items()})


def _table_of(answer: Answer, notes: list[Note]) -> Table:
    names = distinct_names(answer.names)
    rows = [dict(zip(names, map(to_value, row, answer.kinds), strict=True)) for row in answer.rows]
    types = {
        name: result_types(kind, is_stored, (row[name] for row in rows))
        for name, kind, is_stored in zip(names, answer.kinds, answer.are_stored, strict=True)
    }
    return Table.from_rows(rows, types, notes)


def result_types(kind: Kind, is_stored: bool, values: Any) -> Types:
    """Those of a result's column. Where the query does not tell them, its values do."""
    if kind.family == "decimal" and not is_stored:
        return f"decimal({min(kind.places, 99)})"
    if kind.family == "integer" and not is_stored:
        return "integer"
    if kind.family not in ("unknown", "any"):
        return kind.types
    containers: dict[type, Types] = {list: [None], dict: {}}
    return merged(*(containers.get(each, name_of(each)) for each in set(map(type, values))))

"""The analyst's queries. Over files that it loaded they are exact, and over a user's database they run as written."""

import sqlite3
from collections.abc import Mapping, Sequence
from threading import Event
from typing import Any

from sqlglot import exp

from planact.core.data.json import Json, JsonObject
from planact.core.data.sql import QueryLimits, check_names, fetch, guard
from planact.core.data.tables import distinct_names
from planact.core.data.values import KnowsItsTypes
from planact.core.errors import ToolError
from planact.core.tables.notes import Note
from planact.core.tables.records import Heading
from planact.core.tables.sql.cells import Kind, to_value
from planact.core.tables.sql.execution import Answer, StoredTable, execute
from planact.core.tables.sql.names import Resolved, resolve
from planact.core.tables.sql.parsing import Unparsed, parse
from planact.core.tables.sql.query import result_types
from planact.core.tables.table import as_json_number
from planact.core.tables.types import Types

_COMPUTATIONS = (exp.Where, exp.Order, exp.Group, exp.Join, exp.Func, exp.Binary)


class QueryResult(dict[str, Json], KnowsItsTypes):
    """`columns` and `rows`, and `truncated` and `warnings` where they apply."""

    types: Types = None

    def with_types(self) -> tuple[object, Types]:
        return dict(self), self.types


def run(
    connection: sqlite3.Connection,
    sql: str,
    headings: Mapping[str, Heading],
    tables: Mapping[str, StoredTable],
    notes: Sequence[Note],
    limits: QueryLimits,
    stop: Event,
) -> JsonObject:
    """Raises ToolError, or one of QUERY_ERRORS."""

    def analyse() -> tuple[Any, Resolved]:
        tree = parse(sql, with_references=False).tree
        return tree, resolve(tree, headings, in_place=True)

    guard(connection, limits, stop)
    check_names(connection, sql)
    try:
        tree, resolved = analyse()
    except (ToolError, RecursionError) as error:
        return _unchecked(connection, sql, error, limits)
    connection.execute(f"EXPLAIN {sql}")  # SQLite's complaint about the query as written is the clearest.
    is_loaded = any(tables[table].kinds for table in resolved.reads)
    computes = tree.find(*_COMPUTATIONS) is not None
    answer = execute(connection, analyse, tables, limits, stop, as_written=None if is_loaded else sql)
    read = {(path.rpartition(".")[2], name) for path, columns in resolved.reads.items() for name in ("", *columns)}
    noted = [note for note in notes if note.warn and (note.table, note.column) in read]
    explained = {(note.table, note.column) for note in noted}
    doubts = [doubt for doubt in answer.doubts if not doubt.column or (doubt.table, doubt.column) not in explained]
    # A query that only shows rows as they are cannot have a wrong figure.
    return _result(answer, [*noted, *doubts] if computes else [])


def _unchecked(connection: sqlite3.Connection, sql: str, error: Exception, limits: QueryLimits) -> JsonObject:
    """A pragma, a mistake, or a query that only SQLite understands."""
    try:
        names, rows, is_cut = fetch(connection, sql, limits)
    except sqlite3.OperationalError as refusal:
        if "ambiguous" in str(refusal) and "ambiguous" in str(error):
            raise error from None
        raise
    is_query = isinstance(error, Unparsed | RecursionError) or "ambiguous" in str(error)
    doubt = Note(
        "The query could not be checked, so a word may have counted as 0, and a sum may be off in its last digit"
    )
    return _result(Answer(names, [Kind()] * len(names), [False] * len(names), rows, is_cut, []), [doubt] * is_query)


def _result(answer: Answer, warnings: list[Note]) -> JsonObject:
    result = QueryResult(columns=answer.names, rows=[list(map(_cell, row, answer.kinds)) for row in answer.rows])
    if answer.is_cut:
        result["truncated"] = True
    if warnings:
        result["warnings"] = [f"{note}." for note in warnings]
    # A user's database keeps its dates as text, so there the rules for text with no type decide.
    types = [None if kind.types is None else _types(kind) for kind in answer.kinds]
    result.types = [dict(zip(distinct_names(answer.names), types, strict=True))] if any(types) else None
    return result


def _types(kind: Kind) -> Types:
    return "text" if kind.family in ("list", "object") else result_types(kind, False, ())


def _cell(cell: Any, kind: Kind) -> Json:
    """Numbers are JSON's own, and a date is the text that a further query can use."""
    if isinstance(cell, bytes) or kind.family == "boolean":
        return as_json_number(to_value(cell, kind))
    return f"{cell}Z" if kind.is_utc and isinstance(cell, str) and cell[10:11] == " " and cell[0].isdigit() else cell

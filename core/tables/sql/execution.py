"""Running a query over tables that SQLite has, by the kinds of their columns."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple

from planact.core.data.json import Json
from planact.core.data.sql import QueryLimits, fetch, guard, quoted
from planact.core.tables.notes import Note
from planact.core.tables.sql.cells import Kind
from planact.core.tables.sql.doubts import doubts_about
from planact.core.tables.sql.functions import Functions
from planact.core.tables.sql.names import Resolved
from planact.core.tables.sql.rewriting import Rewritten, rewrite
from planact.core.tables.sql.scopes import Place


class StoredTable(NamedTuple):
    sql_name: str
    kinds: Mapping[str, Kind]
    """Of the columns that planact loaded. A user's own database has none."""


@dataclass
class Answer:
    names: list[str]
    kinds: list[Kind]
    are_stored: list[bool]
    """Whether each column has the very values of a stored one."""
    rows: list[Sequence[Any]]
    """As SQLite gave them."""
    is_cut: bool
    doubts: list[Note]


def execute(
    connection: sqlite3.Connection,
    analyse: Callable[[], tuple[Any, Resolved]],
    tables: Mapping[str, StoredTable],
    limits: QueryLimits,
    stop: Event,
    values: Sequence[Json] = (),
    as_written: str | None = None,
) -> Answer:
    """`analyse` gives a new tree of the query, resolved. Raises ToolError, or one of QUERY_ERRORS.

    A query that is given `as_written` is run so, and its rewriting only tells what to doubt.
    """

    def kind_of(place: Place) -> Kind:
        return tables[place.table].kinds.get(place.column, Kind())

    def rewritten(*, is_wide: bool) -> tuple[Resolved, Rewritten]:
        tree, resolved = analyse()
        reads = (Place(table, column) for table, columns in resolved.reads.items() for column in columns)
        is_wide = is_wide or any(kind_of(place).is_wide for place in reads)
        return resolved, rewrite(tree, resolved.outputs or [], kind_of, values, is_wide=is_wide)

    functions = Functions(connection)
    guard(connection, limits, stop)
    resolved, query = rewritten(is_wide=False)
    if as_written is not None:
        names, rows, is_cut = fetch(connection, as_written, limits)
    else:
        # Most queries have no number that outgrows SQLite's own. One that turns out to is run again, more slowly.
        try:
            names, rows, is_cut = fetch(connection, query.sql, limits, query.parameters)
            is_wide = functions.went_wide or query.found_wide
        except sqlite3.OperationalError as error:
            if "integer overflow" not in str(error) or query.is_wide:
                raise
            is_wide = True
        if is_wide and not query.is_wide:
            resolved, query = rewritten(is_wide=True)
            names, rows, is_cut = fetch(connection, query.sql, limits, query.parameters)
        names = [output.name for output in resolved.outputs] if resolved.outputs else names

    def source_of(place: Place) -> tuple[str, str, Kind]:
        return tables[place.table].sql_name, quoted(resolved.reads[place.table][place.column]), kind_of(place)

    doubts = list(doubts_about(connection, query.uses, source_of))
    if functions.word is not None and not doubts:
        doubts.append(
            Note(f"Some text is not a number, such as {functions.word[:40]!r}, and counted as NULL", warn=True)
        )
    if as_written is not None or not resolved.outputs:
        return Answer(names, [Kind()] * len(names), [False] * len(names), rows, is_cut, doubts)
    return Answer(names, query.kinds, query.are_stored, rows, is_cut, doubts)

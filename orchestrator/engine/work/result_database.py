"""SQL over lists of records. Each query gets a SQLite database of its own in memory, whatever the run's store is."""

import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from threading import Event

from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.data.sql import QUERY_ERRORS, QueryLimits, explained, quoted, run_query
from planact.core.data.tables import distinct_names

_EXACT = 2**53
_LARGEST_INTEGER = 2**63 - 1
_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_CORRECTIONS = 50


@dataclass
class RecordTable:
    columns: dict[str, list[Json]]
    optional: dict[str, list[Json]] = field(default_factory=dict)
    """Columns that exist only for a query that names them, and in which they clash with no other."""
    open_ended: bool = False
    """Whether no row shows what its columns are, so that any may be asked for."""


def query_records(
    tables: Mapping[str, RecordTable], sql: str, parameters: Sequence[Json], limits: QueryLimits, stop: Event
) -> JsonObject:
    """The result as a table. A name with a dot, such as `inputs.rows`, is a table of a schema. Raises ToolError."""
    extra = {name: _named_in(sql, table) for name, table in tables.items()}
    for _ in range(_CORRECTIONS):
        with closing(sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES)) as connection:
            try:
                connection.create_collation("decimal", _compare_decimals)
                for name, table in tables.items():
                    _load(connection, name, table.columns | extra[name])
                return run_query(connection, sql, limits, stop, [_cell(value) for value in parameters])
            except QUERY_ERRORS as error:
                failure = error
        if not _correct(str(failure), tables, extra):
            break
    raise explained(failure, sql, limits, {name: [*table.columns, *table.optional] for name, table in tables.items()})


def _named_in(sql: str, table: RecordTable) -> dict[str, list[Json]]:
    taken = {name.lower() for name in table.columns}
    code = re.sub(r"'(?:[^']|'')*'", "", sql)  # `item ->> 'name'` asks for no column
    return {
        name: cells
        for name, cells in table.optional.items()
        if name.lower() not in taken and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code, re.IGNORECASE)
    }


def _correct(error: str, tables: Mapping[str, RecordTable], extra: dict[str, dict[str, list[Json]]]) -> bool:
    """Drop an optional column that clashes, or add one to a table whose columns are unknown. Whether it did."""
    problem, _, column = error.partition(": ")
    column = column.rpartition(".")[2]
    for name, table in reversed(list(tables.items())):
        present = next((other for other in extra[name] if other.lower() == column.lower()), None)
        if problem == "ambiguous column name" and present:
            del extra[name][present]
            return True
        if problem == "no such column" and table.open_ended and not present:
            extra[name][column] = [None] * len(next(iter(table.columns.values())))
            return True
    return False


def _load(connection: sqlite3.Connection, name: str, columns: Mapping[str, list[Json]]) -> None:
    schema, _, table = name.rpartition(".")
    if schema and schema not in {row[1] for row in connection.execute("PRAGMA database_list")}:
        connection.execute("ATTACH ':memory:' AS ?", [schema])
    target = f"{quoted(schema or 'main')}.{quoted(table)}"
    typed = zip(distinct_names(columns), map(_declared_type, columns.values()), strict=True)
    connection.execute(f"CREATE TABLE {target} ({', '.join(f'{quoted(column)} {kind}' for column, kind in typed)})")
    rows = zip(*(map(_cell, cells) for cells in columns.values()), strict=True)
    connection.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
    connection.commit()


def _declared_type(cells: list[Json]) -> str:
    """It makes `id = '7'` hold for the number 7, and brings a selected list or boolean back as one."""
    values = [cell for cell in cells if cell is not None]
    kinds = set(map(type, values))
    if kinds == {str}:  # a Decimal is recorded as text, and must not sort "9.50" after "10.00"
        return "TEXT COLLATE decimal" if all(map(_DECIMAL.fullmatch, values)) else "TEXT"
    if kinds == {bool}:
        return "planact_boolean"
    if kinds and kinds <= {list, dict}:
        return "planact_json"
    if kinds and kinds <= {int, float} and all(abs(value) <= _EXACT for value in values):
        return "REAL" if float in kinds else "INTEGER"
    return ""


def _cell(value: Json) -> Json:
    too_large = isinstance(value, int) and abs(value) > _LARGEST_INTEGER
    return dumps(value) if too_large or isinstance(value, list | dict) else value


def _compare_decimals(left: str, right: str) -> int:
    with suppress(InvalidOperation):
        return (Decimal(left) > Decimal(right)) - (Decimal(left) < Decimal(right))
    return (left > right) - (left < right)


def _restored(stored: bytes) -> Json:
    """A UNION may have put other values in the column."""
    try:
        return loads(stored)
    except ValueError:
        return stored.decode(errors="replace")


sqlite3.register_converter("planact_json", _restored)
sqlite3.register_converter("planact_boolean", lambda stored: {b"0": False, b"1": True}.get(stored, _restored(stored)))

"""One SQLite query that may only read, is stopped when it runs too long, and whose errors name the cure."""

import re
import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

from planact.core.errors import ToolError, unknown

QUERY_ERRORS = (sqlite3.Error, ValueError, MemoryError)

_SHOWN_BLOB_BYTES = 32
_LONGEST_NUMBER = 4300  # A shorter blob may be the digits of a number that SQLite cannot hold.
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_READING_PRAGMAS = {
    "table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo", "foreign_key_list",
    "data_version",
}  # fmt: skip
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_REFUSALS = ("not authorized", "authorization denied", "readonly database", "may not be modified")
_QUOTED = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--.*|/\*[\s\S]*?(?:\*/|\Z)"""  # text, other quoted names and comments
    r"""|(?:=|<>|\bLIKE)\s*"(?:[^"]|"")*"|"(?P<name>(?:[^"]|"")+)["]""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class QueryLimits:
    seconds: float
    rows: int
    """More are left out, and the result is marked `truncated`."""
    megabytes: int = 16


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def guard(connection: sqlite3.Connection, limits: QueryLimits, stop: Event) -> None:
    """From now on the connection can only read, and its time runs. Its errors are for `explained`."""
    deadline = time.monotonic() + limits.seconds
    connection.set_authorizer(None)
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.megabytes * 10**6)
    connection.set_progress_handler(lambda: stop.is_set() or time.monotonic() > deadline, 1000)


def explained(error: Exception, sql: str, limits: QueryLimits, tables: Mapping[str, Collection[str]]) -> ToolError:
    """`tables` has each table's column names."""
    message = str(error) or "out of memory"
    if message == "interrupted":
        return ToolError(
            f"The query was stopped after {limits.seconds:g} s. Filter earlier, and check each join's condition."
        )
    if any(refusal in message for refusal in _REFUSALS):
        return ToolError("The data is read-only: only SELECT (or WITH … SELECT) is allowed.")
    problem, _, name = message.partition(": ")
    if problem == "no such table":
        return ToolError(unknown("table", name, tables))
    if problem == "no such column":
        columns = {column for table, names in tables.items() if table.lower() in sql.lower() for column in names}
        if columns and (bare := name.rpartition(".")[2]) not in columns:
            cure = " Text goes in 'single quotes'." if f'"{bare}"' in sql else ""
            return ToolError(unknown("column", bare, columns) + cure)
    return ToolError(f"SQLite: {message}")


def fetch(
    connection: sqlite3.Connection, sql: str, limits: QueryLimits, parameters: Any = ()
) -> tuple[list[str], list[Sequence[Any]], bool]:
    """The result's columns and rows, and whether the limit cut it short."""
    cursor = connection.execute(sql, parameters)
    if cursor.description is None:
        raise ToolError("There is no query in this text. Send one SELECT statement.")
    names, rows, size = [column[0] for column in cursor.description], list[Sequence[Any]](), 0
    for row in cursor:
        if len(rows) >= limits.rows:
            return names, rows, True
        rows.append(
            [shown_blob(cell) if isinstance(cell, bytes) and len(cell) > _LONGEST_NUMBER else cell for cell in row]
        )
        size += sum(len(cell) if isinstance(cell, str | bytes) else 8 for cell in rows[-1])
        if size > limits.megabytes * 10**6:
            raise ToolError(f"The result is over {limits.megabytes} MB. Aggregate, or select less.")
    return names, rows, False


def check_names(connection: sqlite3.Connection, sql: str) -> None:
    """SQLite takes an unknown "name" for text, so a misspelt column would sum to 0. In backticks it is an error.

    After = or LIKE it is left alone, since there people do mean text.
    """

    def strictly(match: re.Match[str]) -> str:
        return "`" + match["name"].replace('""', '"').replace("`", "``") + "`" if match["name"] else match[0]

    if (strict := _QUOTED.sub(strictly, sql)) != sql:
        try:
            connection.execute(f"EXPLAIN {strict}")
        except sqlite3.Error as error:
            if str(error).startswith("no such column"):  # the query itself will raise any other
                raise


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_FUNCTION and second not in _UNSAFE_FUNCTIONS)
        or (action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _READING_PRAGMAS)
        # SQLite asks this, and writes nothing, when a query first uses a virtual table such as json_each.
        or (action == sqlite3.SQLITE_UPDATE and first == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def shown_blob(data: bytes) -> str:
    return f"x'{data.hex()}'" if len(data) <= _SHOWN_BLOB_BYTES else f"<blob of {len(data)} bytes>"

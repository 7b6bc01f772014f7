"""SQLite files as one database that can only be read.

Three things keep it so, each enough for ordinary SQL: the files are opened read-only, `query_only` is on, and the
authorizer allows a short list of actions. Every query has a connection of its own, so none can affect another.
"""

import re
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Event

from planact.core.data.json import Json, JsonObject
from planact.core.errors import ToolError, unknown

MAX_FILES = 10  # SQLite's own limit on attached databases
_MAX_RESULT_BYTES = 16_000_000
_SHOWN_BLOB_BYTES = 32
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
class Table:
    name: str
    """With its database's name in front where another table would hide it."""
    sql_name: str
    columns: Mapping[str, str]
    """Each column's declared type, with its part in a key: "INTEGER -> Artist.ArtistId"."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=4096)
def is_bare_name(name: str) -> bool:
    """Whether it can be written without quotes. SQLite is asked, since only some of its keywords are reserved."""
    if not name.isidentifier():
        return False
    with closing(sqlite3.connect(":memory:")) as probe:
        try:
            return bool(probe.execute(f"SELECT {name} = 7 FROM (SELECT 7 AS {quoted(name)})").fetchone()[0])
        except sqlite3.OperationalError:
            return False


class Database:
    def __init__(self, files: Mapping[str, Path], *, seconds: float, max_rows: int) -> None:
        """`files` go by schema name. The first is also SQLite's `main`."""
        self._files = files
        self._seconds = seconds
        self._max_rows = max_rows
        self.tables: dict[str, Table] = {}

    def discover(self) -> None:
        """Read the tables' definitions. Raises sqlite3.Error."""
        with self._connect() as connection:
            for position, alias in enumerate(self._files):
                schema = alias if position else "main"
                listing = (
                    f"SELECT name FROM {quoted(schema)}.sqlite_master WHERE type IN ('table', 'view') "
                    r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
                )
                for (name,) in connection.execute(listing).fetchall():
                    parts = (schema, name) if name.lower() in self.tables else (name,)
                    try:
                        columns = _columns(connection, schema, name)
                    except sqlite3.OperationalError:  # a broken view, or a virtual table whose module is missing
                        continue
                    table = Table(".".join(parts), ".".join(map(quoted, parts)), columns)
                    self.tables[table.name.lower()] = table

    def table(self, name: str) -> Table:
        if (found := self.tables.get(name.lower()) or self.tables.get(name.lower().replace('"', ""))) is None:
            raise ToolError(unknown("table", name, (table.name for table in self.tables.values())))
        return found

    def query(self, sql: str, stop: Event) -> JsonObject:
        deadline = time.monotonic() + self._seconds
        try:
            with self._connect() as connection:
                connection.set_authorizer(_authorize)
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_RESULT_BYTES)
                connection.set_progress_handler(lambda: stop.is_set() or time.monotonic() > deadline, 1000)
                _check_names(connection, sql)
                return self._collect(connection.execute(sql))
        except (sqlite3.Error, ValueError, MemoryError) as error:
            raise ToolError(self._explain(str(error) or "out of memory", sql)) from None

    def _collect(self, cursor: sqlite3.Cursor) -> JsonObject:
        if cursor.description is None:
            raise ToolError("There is no query in this text. Send one SELECT statement.")
        rows: list[list[Json]] = []
        result: JsonObject = {"columns": [column[0] for column in cursor.description], "rows": rows}
        size = 0
        for row in cursor:
            if len(rows) >= self._max_rows:
                return result | {"truncated": True}
            rows.append([_blob(cell) if isinstance(cell, bytes) else cell for cell in row])
            size += sum(len(cell) if isinstance(cell, str) else 8 for cell in rows[-1])
            if size > _MAX_RESULT_BYTES:
                raise ToolError(f"The result is over {_MAX_RESULT_BYTES // 10**6} MB. Aggregate, or select less.")
        return result

    def _explain(self, message: str, sql: str) -> str:
        if message == "interrupted":
            return f"The query was stopped after {self._seconds:g} s. Filter earlier, and check each join's condition."
        if any(refusal in message for refusal in _REFUSALS):
            return "The data is read-only: only SELECT (or WITH … SELECT) is allowed."
        problem, _, name = message.partition(": ")
        if problem == "no such table":
            return unknown("table", name, (table.name for table in self.tables.values()))
        if problem == "no such column":
            used = [table for table in self.tables.values() if table.name.lower() in sql.lower()]
            columns = {column for table in used for column in table.columns}
            if columns and (bare := name.rpartition(".")[2]) not in columns:
                cure = " Text goes in 'single quotes'." if f'"{bare}"' in sql else ""
                return unknown("column", bare, columns) + cure
        return f"SQLite: {message}"

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        (_, first), *others = ((alias, f"{path.as_uri()}?mode=ro") for alias, path in self._files.items())
        with closing(sqlite3.connect(first, uri=True, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            for alias, uri in others:
                connection.execute("ATTACH ? AS ?", (uri, alias))
            connection.execute("PRAGMA query_only = ON")
            yield connection


def _check_names(connection: sqlite3.Connection, sql: str) -> None:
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


def _columns(connection: sqlite3.Connection, schema: str, table: str) -> dict[str, str]:
    keys = connection.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?, ?)', (table, schema))
    targets = {column: f" -> {parent}.{key}" if key else f" -> {parent}" for column, parent, key in keys}
    listing = "SELECT name, type, pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1"
    return {
        name: (declared + (" PK" if primary else "") + targets.get(name, "")).strip()
        for name, declared, primary in connection.execute(listing, (table, schema))
    }


def _blob(data: bytes) -> str:
    return f"x'{data.hex()}'" if len(data) <= _SHOWN_BLOB_BYTES else f"<blob of {len(data)} bytes>"

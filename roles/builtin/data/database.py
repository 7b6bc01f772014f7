"""SQLite files as one database that can only be read.

Three things keep it so, each enough for ordinary SQL: the files are opened read-only, `query_only` is on, and the
authorizer allows a short list of actions. Every query has a connection of its own, so none can affect another.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from planact.core.data.json import JsonObject
from planact.core.data.sql import QUERY_ERRORS, QueryLimits, explained, quoted
from planact.core.errors import ToolError, unknown
from planact.core.tables.notes import Note
from planact.core.tables.records import Heading
from planact.core.tables.sql.cells import Kind

MAX_FILES = 10  # SQLite's own limit on attached databases


@dataclass
class Gathered:
    """The user's data as SQLite files."""

    files: dict[str, Path] = field(default_factory=dict)
    """By schema name. The first is also SQLite's `main`."""
    notes: list[Note] = field(default_factory=list)
    loaded_schema: str = ""
    """The one that holds the tables of the files that are no databases."""
    kinds: dict[str, dict[str, Kind]] = field(default_factory=dict)
    """Those of the columns of each table in it."""


@dataclass(frozen=True)
class DatabaseTable:
    name: str
    """With its database's name in front where another table would hide it."""
    sql_name: str
    columns: Mapping[str, str]
    """Each column's declared type, with its part in a key: "INTEGER -> Artist.ArtistId"."""
    is_view: bool
    schema: str
    kinds: Mapping[str, Kind]


class Database:
    def __init__(self, data: Gathered, limits: QueryLimits) -> None:
        self._files = data.files
        self._limits = limits
        self.notes = data.notes
        self.tables: dict[str, DatabaseTable] = {}
        with self.connect() as connection:
            for position, alias in enumerate(self._files):
                schema = alias if position else "main"
                listing = (
                    f"SELECT name, type FROM {quoted(schema)}.sqlite_master WHERE type IN ('table', 'view') "
                    r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
                )
                for name, kind in connection.execute(listing).fetchall():
                    parts = (schema, name) if name.lower() in self.tables else (name,)
                    try:
                        columns = _columns(connection, schema, name)
                    except sqlite3.OperationalError:  # a broken view, or a virtual table whose module is missing
                        continue
                    kinds = data.kinds[name] if alias == data.loaded_schema else {}
                    sql_name = ".".join(map(quoted, parts))
                    table = DatabaseTable(".".join(parts), sql_name, columns, kind == "view", schema, kinds)
                    self.tables[table.name.lower()] = table

    def table(self, name: str) -> DatabaseTable:
        if (found := self.tables.get(name.lower()) or self.tables.get(name.lower().replace('"', ""))) is None:
            raise ToolError(unknown("table", name, (table.name for table in self.tables.values())))
        return found

    def query(self, sql: str, stop: Event) -> JsonObject:
        from planact.core.tables.sql.execution import StoredTable
        from planact.roles.builtin.data import queries

        headings, stored = {}, {}
        for table in self.tables.values():
            for path in (table.name, f"{table.schema}.{table.name}"):
                headings[path] = Heading(list(table.columns))
                stored[path] = StoredTable(table.sql_name, table.kinds)
        try:
            with self.connect() as connection:
                return queries.run(connection, sql, headings, stored, self.notes, self._limits, stop)
        except QUERY_ERRORS as error:
            columns = {table.name: table.columns for table in self.tables.values()}
            raise explained(error, sql, self._limits, columns) from None

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        (_, first), *others = ((alias, f"{path.as_uri()}?mode=ro") for alias, path in self._files.items())
        with closing(sqlite3.connect(first, uri=True, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            for alias, uri in others:
                connection.execute("ATTACH ? AS ?", (uri, alias))
            yield connection


def _columns(connection: sqlite3.Connection, schema: str, table: str) -> dict[str, str]:
    keys = connection.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?, ?)', (table, schema))
    targets = {column: f" -> {parent}.{key}" if key else f" -> {parent}" for column, parent, key in keys}
    listing = "SELECT name, type, pk FROM pragma_table_xinfo(?, ?) WHERE hidden != 1"
    return {
        name: (declared + (" PK" if primary else "") + targets.get(name, "")).strip()
        for name, declared, primary in connection.execute(listing, (table, schema))
    }

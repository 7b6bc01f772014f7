"""What the model is told of the data before it asks: the tables, some of their values, and how the files were read."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache

from planact.core.data.sql import quoted
from planact.core.llm.tokens import fits, leading
from planact.roles.builtin.data.database import Database, DatabaseTable

_SCHEMA_TOKENS = 2000
_NOTES_TOKENS = 600
_SAMPLED_ROWS = 1000
_FEW = 8  # so many different values are all shown


def overview(database: Database) -> str:
    notes = [str(note) for note in sorted(database.notes, key=lambda note: not note.warn) if note.table]
    unread = [str(note) for note in database.notes if not note.table]
    lines = [
        *_some(notes, "describe_table gives {:,} more such notes"),
        *_some(unread, "{:,} more files were not read"),
    ]
    return "\n".join([_schema(database), *(f"- {line}" for line in lines)])


def shortened(cell: object, length: int) -> object:
    return cell[:length] + "…" if isinstance(cell, str) and len(cell) > length else cell


def _some(lines: Sequence[str], more: str, tokens: int = _NOTES_TOKENS) -> list[str]:
    shown = leading([*lines], tokens)
    return [*shown, more.format(len(lines) - len(shown))] if len(shown) < len(lines) else shown


def _schema(database: Database) -> str:
    """In as much detail as fits: types, keys and then sample values; or column names; or table names alone."""
    tables = list(database.tables.values())
    names = [".".join(map(_written, t.name.split("."))) if '"."' in t.sql_name else _written(t.name) for t in tables]
    for typed in (True, False):
        columns = (", ".join(f"{_written(c)} {kind * typed}".strip() for c, kind in t.columns.items()) for t in tables)
        text = "SQLite tables:\n" + "\n".join(f"{name}({each})" for name, each in zip(names, columns, strict=True))
        if fits(text, _SCHEMA_TOKENS):
            with database.connect() as connection:
                samples = [
                    f"{name}: {line}"
                    for name, t in zip(names, tables, strict=True)
                    if (line := _samples(connection, t))
                ]
            shown = _some(sorted(samples, key=len), "describe_table gives more", _SCHEMA_TOKENS // 2)
            return "\n".join([text, *(["Sample values:"] if shown else []), *shown])
    shown = _some(names, "and {:,} more (see PRAGMA table_list)", _SCHEMA_TOKENS)
    return f"SQLite tables (describe_table gives their columns): {', '.join(shown)}"


def _samples(connection: sqlite3.Connection, table: DatabaseTable) -> str:
    """A view may take long to give its first row, and the values of a key say nothing."""

    def columns(rows: list[tuple[object, ...]]) -> Iterator[str]:
        for (name, kind), cells in zip(table.columns.items(), zip(*rows, strict=True), strict=False):
            values = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str | int | float)]
            if values and "->" not in kind and not (kind.endswith("PK") and isinstance(values[0], int)):
                shown = values if len(values) <= _FEW and isinstance(values[0], str) else values[:1]
                more = "…" * (len(shown) < len(values) or len(rows) == _SAMPLED_ROWS)
                yield f"{_written(name)} {', '.join(repr(shortened(value, 30)) for value in shown)}{more}"

    with suppress(sqlite3.Error):
        query = f"SELECT * FROM {table.sql_name} LIMIT {0 if table.is_view else _SAMPLED_ROWS}"
        return "; ".join(columns(connection.execute(query).fetchall()))
    return ""


@lru_cache(maxsize=4096)
def _written(name: str) -> str:
    """In quotes only if it needs them. SQLite is asked, since only some of its keywords are reserved."""
    with closing(sqlite3.connect(":memory:")) as probe, suppress(sqlite3.OperationalError):
        if name.isidentifier() and probe.execute(f"SELECT {name} = 7 FROM (SELECT 7 AS {quoted(name)})").fetchone()[0]:
            return name
    return quoted(name)

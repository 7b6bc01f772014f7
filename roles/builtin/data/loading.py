"""Copying a file's tables into SQLite."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Any, TypedDict

from planact.core.data.json import JsonObject
from planact.core.data.sql import quoted
from planact.core.stoppable_thread import Stopped
from planact.core.tables.columns import Column
from planact.core.tables.notes import Note
from planact.core.tables.reading.reader import Conventions, all_tables, bytes_of
from planact.core.tables.records import Selection
from planact.core.tables.sql.cells import Kind, Stored, StoredColumn

_PROGRESS_ROWS = 250_000
_VALUES_AT_ONCE = 500  # One statement that inserts many rows takes half the time of one for each.


class LoadedTable(TypedDict):
    """What the cache keeps of a table, beside its rows."""

    title: str
    notes: Sequence[Sequence[Any]]
    kinds: dict[str, JsonObject]


def load(connection: sqlite3.Connection, path: Path, given: Conventions, stop: Event) -> list[LoadedTable]:
    """Makes the tables t0, t1 and so on. Raises ValueError or OSError."""
    loaded: list[LoadedTable] = []
    for table in all_tables(bytes_of(path), path.name, given, _progress(path, "checked", stop)):
        parts = {table.title: table.selection()}
        if table.totals:
            parts[f"{table.title} totals"] = table.selection(of_totals=True)
        for title, selection in parts.items():
            name = f"t{len(loaded)}"
            kinds = _write(connection, name, selection, _progress(path, "loaded", stop))
            notes = [*selection.notes, *(_remarks(connection, name, selection.columns) if title == table.title else ())]
            loaded.append(LoadedTable(title=title, notes=notes, kinds=kinds))
    return loaded


def _progress(path: Path, doing: str, stop: Event) -> Callable[[int], None]:
    told = 0

    def report(rows: int) -> None:
        nonlocal told
        if stop.is_set():
            raise Stopped
        if rows // _PROGRESS_ROWS > told:
            told = rows // _PROGRESS_ROWS
            logging.getLogger("planact.roles").info("%s: %s %s rows", path.stem, doing, f"{told * _PROGRESS_ROWS:,}")

    return report


class _AnalystsColumn(StoredColumn):
    """The analyst's durations are hours, as a timesheet has them."""

    @property
    def kind(self) -> Kind:
        kind = super().kind
        return Kind("number", has_words=kind.has_words) if kind.family == "duration" else kind

    def stored(self, cells: Sequence[Any]) -> Sequence[Stored]:
        stored = super().stored(cells)
        if super().kind.family == "duration":
            return [cell / 3600 if isinstance(cell, float) else cell for cell in stored]
        return stored


def _write(
    connection: sqlite3.Connection, table: str, selection: Selection, progress: Callable[[int], None]
) -> dict[str, JsonObject]:
    """Returns the kind of each column."""
    columns = {column.name: _AnalystsColumn(column) for column in selection.columns}
    definition = ", ".join(f"{quoted(name)} {column.declaration}" for name, column in columns.items())
    connection.execute(f"CREATE TABLE {table} ({definition})")
    count = 0
    for batch in selection.cells():
        by_column = [column.stored(cells) for column, cells in zip(columns.values(), batch, strict=True)]
        _insert(connection, table, by_column)
        count += len(batch[0])
        progress(count)
    return {name: asdict(column.kind) for name, column in columns.items()}


def _insert(connection: sqlite3.Connection, table: str, by_column: list[Sequence[Stored]]) -> None:
    width = len(by_column)
    values: list[Stored] = [None] * (width * len(by_column[0]))
    for position, cells in enumerate(by_column):
        values[position::width] = cells
    start = 0
    for rows in (max(_VALUES_AT_ONCE // width, 1), 1):
        size = rows * width
        chunks = [values[at : at + size] for at in range(start, len(values) - size + 1, size)]
        marks = ", ".join([f"({', '.join('?' * width)})"] * rows)
        connection.executemany(f"INSERT INTO {table} VALUES {marks}", chunks)
        start += len(chunks) * size


def _remarks(connection: sqlite3.Connection, table: str, columns: list[Column]) -> list[Note]:
    """What helps the model to write a query."""
    notes = []
    for column in columns:
        if column.kind == "duration":
            notes.append(Note("is in hours", column.name))
        if column.kind == "date":
            name = quoted(column.name)
            only_dates = f"WHERE {name} GLOB '[0-9][0-9][0-9][0-9]-*'" if column.words else ""
            first, last = connection.execute(f"SELECT min({name}), max({name}) FROM {table} {only_dates}").fetchone()
            notes.append(Note(f"runs from {first} to {last}{', in UTC' if column.has_time_zones else ''}", column.name))
    return notes

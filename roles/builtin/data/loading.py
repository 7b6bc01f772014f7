"""Copying a file's tables into SQLite: one pass to learn the columns, one to write them, and one to find totals."""

import logging
import marshal
import sqlite3
from array import array
from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import NamedTuple

from planact.core.data.sql import quoted
from planact.roles.builtin.common.stoppable_thread import Stopped
from planact.roles.builtin.data.cells import Note
from planact.roles.builtin.data.columns import Column
from planact.roles.builtin.data.layout import Layout, tables_in
from planact.roles.builtin.data.sheets import sheets_of
from planact.roles.builtin.data.totals import move_totals

_BATCH_CELLS, _PROGRESS_ROWS = 40_000, 250_000
_MAX_COLUMNS = 2000  # SQLite's own limit


class Conventions(NamedTuple):
    """What the user says of their files, for where the files themselves leave it open."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


def load(connection: sqlite3.Connection, path: Path, given: Conventions, stop: Event) -> list[tuple[str, list[Note]]]:
    """Makes the tables t0, t1 and so on, and returns the title and notes of each. Raises ValueError or OSError."""

    def progress(doing: str, done: int, added: int) -> None:
        if stop.is_set():
            raise Stopped
        if done % _PROGRESS_ROWS < added:
            logging.getLogger("planact.roles").info("%s: %s %s rows", path.stem, doing, f"{done:,}")

    loaded: list[tuple[str, list[Note]]] = []
    for sheet in sheets_of(path, given.encoding):
        first = len(loaded)
        for number, layout in enumerate(tables_in(sheet), 1):
            table, title = f"t{len(loaded)}", f"{sheet.title} {number if number > 1 else ''}"
            try:
                columns, lines = _write(connection, table, layout, given, progress)
            except ValueError as error:
                raise ValueError(f"on sheet {sheet.title!r}, {error}" if sheet.title else error) from error
            has_totals = move_totals(connection, table, f"t{len(loaded) + 1}", columns, lines, layout)
            notes = [*layout.notes.values(), *(note for column in columns for note in column.notes())]
            gaps = f"SELECT 1 FROM {table} WHERE {quoted(columns[0].name)} ISNULL AND _rowid_ > 1"
            if not sheet.plain and connection.execute(gaps).fetchone():
                notes.append(Note("is empty in some rows, where it may mean 'as above'", columns[0].name, warn=True))
            if number == 2:
                loaded[first][1].append(Note("more tables stand below this one, and end in _2, _3…", warn=True))
            loaded += [(title, notes), (f"{title} totals", [])] if has_totals else [(title, notes)]
    if not loaded:
        raise ValueError("it is empty")
    return loaded


def _write(
    connection: sqlite3.Connection, table: str, layout: Layout, given: Conventions, progress: Callable[..., None]
) -> tuple[list[Column], Sequence[int]]:
    """Returns the columns that have a name or a value, and the line of each row."""
    columns, rows, lines, sizes = [*map(Column, layout.names)], layout.rows(), array("L"), []
    if len(columns) > _MAX_COLUMNS:
        raise ValueError(f"it has {len(columns):,} columns, and a table holds at most {_MAX_COLUMNS:,}")
    with TemporaryFile() as spool:  # it takes far less memory than the cells, and less time than parsing again
        while batch := list(islice(rows, _BATCH_CELLS // len(columns))):
            numbers, by_row = zip(*batch, strict=True)
            sizes.append(spool.write(marshal.dumps(by_column := list(zip(*by_row, strict=True)))))
            for column, cells in zip(columns, by_column, strict=True):
                column.observe(cells, numbers)
            lines.extend(numbers)
            progress("checked", len(lines), len(batch))
        kept = {n: column for n, column in enumerate(columns) if n in layout.named or column.counts}
        if name := next((kept[n].name for before, n in pairwise([*kept][:-1]) if n > max(before + 1, 2)), None):
            layout.note("beside", f"an empty column before {name} may part two tables side by side", warn=True)
        told = {given.decimal, {None: None, True: "day", False: "month"}[given.day_first]}
        in_file = {way for column in columns for way in column.ways()}
        for column in columns:
            column.settle(told, in_file, {*in_file, layout.sheet.decimal})  # the format's mark, unless contradicted
        definition = ", ".join(f"{quoted(column.name)} {column.declaration()}" for column in kept.values())
        connection.execute(f"CREATE TABLE {table} ({definition})")
        spool.seek(0)
        for by_column in map(marshal.loads, map(spool.read, sizes)):
            values = zip(*(column.convert(by_column[n]) for n, column in kept.items()), strict=True)
            added = connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(kept))})", values)
            progress("loaded", connection.execute("SELECT last_insert_rowid()").fetchone()[0], added.rowcount)
    return [*kept.values()], lines

"""Copying a file's tables into SQLite: one pass to learn the columns, one to write them, and one to find totals."""

import logging
import marshal
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import NamedTuple

from planact.core.data.json import dumps
from planact.core.data.sql import quoted
from planact.roles.builtin.common.stoppable_thread import Stopped
from planact.roles.builtin.data.cells import Cell, Note, Row, Sheet
from planact.roles.builtin.data.columns import Column, Evidence
from planact.roles.builtin.data.layout import Layout, excerpt, tables_in
from planact.roles.builtin.data.sheets import sheets_of
from planact.roles.builtin.data.totals import TOTAL_WORD, find_totals

logger = logging.getLogger("planact.roles")

Batch = tuple[tuple[int, ...], list[tuple[Cell, ...]]]
"""Line numbers, and the cells of those lines by column."""

_BATCH_CELLS = 10_000
_PROGRESS_ROWS = 250_000
_MAX_COLUMNS = 2000  # SQLite's own limit


class Conventions(NamedTuple):
    """What the user says of their files, for where the files themselves leave it open."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


class Loaded(NamedTuple):
    """A table that `load` made. The nth is called t0, t1 and so on."""

    title: str
    """What sets it apart from the file's other tables."""
    definition: str
    notes: list[Note]


def load(connection: sqlite3.Connection, path: Path, given: Conventions, stop: Event) -> list[Loaded]:
    """Raises ValueError or OSError."""
    loaded: list[Loaded] = []
    for sheet in sheets_of(path, given.encoding):
        first = len(loaded)
        for number, rows in enumerate([iter(sheet.rows)] if sheet.plain else tables_in(sheet.rows), 1):
            table = _Table(connection, f"t{len(loaded)}", sheet, rows)
            try:
                table.write(given, path.stem, stop)
            except ValueError as error:
                raise ValueError(f"on sheet {sheet.title!r}, {error}" if sheet.title else error) from error
            if number == 2:
                loaded[first].notes.append(Note("more tables stand below this one, and end in _2, _3…", warn=True))
            title = f"{sheet.title} {number if number > 1 else ''}"
            has_totals = table.move_totals(f"t{len(loaded) + 1}")
            loaded.append(Loaded(title, table.definition, [*table.notes()]))
            if has_totals:
                loaded.append(Loaded(f"{title} totals", table.definition, []))
    if not loaded:
        raise ValueError("it is empty")
    return loaded


class _Table:
    def __init__(self, connection: sqlite3.Connection, name: str, sheet: Sheet, rows: Iterator[Row]) -> None:
        self._connection = connection
        self._name = name
        self._sheet = sheet
        self._layout = Layout(rows, plain=sheet.plain)
        self._columns = [Column(name) for name in self._layout.names]
        self._lines = array("L")  # of each row

    @property
    def definition(self) -> str:
        return ", ".join(f"{quoted(column.name)} {column.declaration}" for column in self._columns)

    def write(self, given: Conventions, label: str, stop: Event) -> None:
        """Columns with neither a name nor a value are left out."""
        layout, columns, sizes = self._layout, self._columns, []
        if len(columns) > _MAX_COLUMNS:
            raise ValueError(f"it has {len(columns):,} columns, and a table holds at most {_MAX_COLUMNS:,}")
        used = set(filter(layout.is_named, range(len(columns))))
        with TemporaryFile() as spool:  # it takes far less memory than the cells, and less time than parsing again
            for lines, batch in _watched(_batches(layout), f"{label}: checked", stop):
                self._lines.extend(lines)
                sizes.append(spool.write(marshal.dumps((lines, batch))))
                for position, cells in enumerate(batch):
                    columns[position].observe(cells, lines)
                    if position not in used and any(cell != "" for cell in cells):
                        used.add(position)
            _settle(columns, given, self._sheet.decimal)
            kept = {position: columns[position] for position in sorted(used)}
            self._columns = list(kept.values())
            if split := next((n for n in kept if n - 1 not in used and min(used) < n < max(used) and n > 2), None):
                text = f"an empty column stands before {kept[split].name}, so this may be two tables side by side"
                layout.note("beside", text, warn=True)
            self._connection.execute(f"CREATE TABLE {self._name} ({self.definition})")
            spool.seek(0)
            for _, batch in _watched((marshal.loads(spool.read(size)) for size in sizes), f"{label}: loaded", stop):
                rows = zip(*(column.convert(batch[position]) for position, column in kept.items()), strict=True)
                self._connection.executemany(f"INSERT INTO {self._name} VALUES ({', '.join('?' * len(kept))})", rows)

    def move_totals(self, aside: str) -> bool:
        """Move any totals to a new table `aside`, and return whether there were any."""
        numeric = {column.name: column.kind is column.numbers for column in self._columns}
        totals, doubtful = find_totals(self._connection, self._name, numeric)
        if doubtful:
            text = f"{self._described(doubtful)} may be a total, but was kept as a row: leave it out if so"
            self._layout.note("doubtful", text, warn=True)
        if totals:
            # With no label to bear it out, or beside another table, a row that was moved may have held data.
            sure = TOTAL_WORD.search(self._described(totals[:1])) and "beside" not in self._layout.notes
            text = f"{self._described(totals)} totalled other rows, and went to the table that ends in _totals"
            self._layout.note("totals", text, warn=not sure)
            rows = f"FROM {self._name} WHERE _rowid_ IN (SELECT value FROM json_each(?))"
            self._connection.execute(f"CREATE TABLE {aside} AS SELECT * {rows}", [dumps(totals)])
            self._connection.execute(f"DELETE {rows}", [dumps(totals)])
        return bool(totals)

    def notes(self) -> Iterator[Note]:
        if self._sheet.notice:
            yield Note(self._sheet.notice)
        yield from self._layout.notes.values()
        yield from (note for column in self._columns for note in column.notes())
        gaps = f"SELECT 1 FROM {self._name} WHERE {quoted(self._columns[0].name)} ISNULL AND _rowid_ > 1"
        if not self._sheet.plain and self._connection.execute(gaps).fetchone():
            yield Note("is empty in some rows, where it may mean 'as above'", self._columns[0].name, warn=True)

    def _described(self, rows: Sequence[int]) -> str:
        query = f"SELECT * FROM {self._name} WHERE _rowid_ = ?"
        shown = [f"line {self._lines[n - 1]} ({excerpt(*self._connection.execute(query, [n]))})" for n in rows[:3]]
        return ", ".join(shown) + (f" and {len(rows) - 3:,} more" if rows[3:] else "")


def _batches(layout: Layout) -> Iterator[Batch]:
    rows = layout.rows()
    while batch := list(islice(rows, _BATCH_CELLS // len(layout.names))):
        lines, cells = zip(*batch, strict=True)
        yield lines, list(zip(*cells, strict=True))


def _watched(batches: Iterable[Batch], doing: str, stop: Event) -> Iterator[Batch]:
    done = 0
    for lines, batch in batches:
        if stop.is_set():
            raise Stopped
        yield lines, batch
        done += len(lines)
        if done % _PROGRESS_ROWS < len(lines) and done >= _PROGRESS_ROWS:
            logger.info("%s %s rows", doing, f"{done:,}")


def _settle(columns: Sequence[Column], given: Conventions, implied_decimal: str | None) -> None:
    """Choose between two readings: by the column's other values, the user's word, or the file's other columns."""
    numeric = {column: column.numbers for column in columns if column.kind is column.numbers}
    dated = {column: column.dates for column in columns if column.kind is column.dates}
    _choose(
        numeric,
        told=None if given.decimal is None else int(given.decimal == ","),
        implied=None if implied_decimal is None else int(implied_decimal == ","),
        doubt="may have a decimal mark or a thousands mark; pass decimal='.' or decimal=',' to analyst() "
        "(--decimal on the command line), or save the numbers without thousands marks",
    )
    _choose(
        dated,
        told=None if given.day_first is None else int(not given.day_first),
        implied=None,
        doubt="may have the day or the month first; pass day_first=True or day_first=False to analyst() "
        "(--day-first or --month-first on the command line), or save the dates as YYYY-MM-DD",
    )


def _choose(columns: dict[Column, Evidence], *, told: int | None, implied: int | None, doubt: str) -> None:
    in_file = {side for evidence in columns.values() for side in evidence.sides}
    for column, evidence in columns.items():
        if not evidence.ambiguous:
            continue
        if len(evidence.sides) == 1:
            (column.side,) = evidence.sides
        elif told is not None:
            column.side = told
        elif len(in_file) == 1:
            (column.side,) = in_file
        elif not in_file and implied is not None:
            column.side = implied
        else:
            raise ValueError(f"in column {column.name!r}, {evidence.ambiguous} {doubt}")

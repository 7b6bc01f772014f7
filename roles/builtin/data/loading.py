"""Copying a sheet into a SQLite table, in bounded memory: one pass to learn its columns, and one to write them."""

import logging
import marshal
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryFile
from threading import Event

from planact.roles.builtin.common.stoppable_thread import Stopped
from planact.roles.builtin.data.cells import Cell
from planact.roles.builtin.data.columns import Column, Evidence
from planact.roles.builtin.data.database import quoted
from planact.roles.builtin.data.layout import Layout
from planact.roles.builtin.data.sheets import Sheet

logger = logging.getLogger("planact.roles")

Batch = tuple[tuple[int, ...], list[tuple[Cell, ...]]]
"""Line numbers, and the cells of those lines by column."""

_BATCH_CELLS = 10_000
_PROGRESS_ROWS = 250_000
_MAX_COLUMNS = 2000  # SQLite's own limit


@dataclass(frozen=True)
class Conventions:
    """What the user says of their files, for where the files themselves leave it open."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


def load(connection: sqlite3.Connection, table: str, sheet: Sheet, given: Conventions, stop: Event) -> list[str]:
    """Create the table, and return remarks on how the sheet was read. Raises ValueError."""
    layout = Layout(sheet)
    if len(layout.names) > _MAX_COLUMNS:
        raise ValueError(f"it has {len(layout.names):,} columns, and a table holds at most {_MAX_COLUMNS:,}")
    columns = [Column(name) for name in layout.names]
    used = {position for position in range(len(columns)) if layout.is_named(position)}
    with TemporaryFile() as spool:  # reading it back costs far less than parsing the sheet again
        sizes = []
        for lines, batch in _watched(_batches(layout), f"{table}: checked", stop):
            sizes.append(spool.write(marshal.dumps((lines, batch))))
            for position, cells in enumerate(batch):
                columns[position].observe(cells, lines)
                if position not in used and any(cell != "" for cell in cells):
                    used.add(position)
        _settle(columns, given, sheet.decimal)
        kept = {position: columns[position] for position in sorted(used)}
        spool.seek(0)
        spooled = (marshal.loads(spool.read(size)) for size in sizes)
        _write(connection, table, kept, _watched(spooled, f"{table}: loaded", stop))
    of_columns = [f"{column.name} {remark}" for column in kept.values() for remark in column.remarks()]
    periods = [f"{column.name} runs from {column.period}" for column in kept.values() if column.period]
    return [*sheet.remarks, *layout.remarks.values(), *of_columns, *periods]


def _write(connection: sqlite3.Connection, table: str, columns: dict[int, Column], batches: Iterable[Batch]) -> None:
    definitions = ", ".join(f"{quoted(column.name)} {column.declaration}" for column in columns.values())
    connection.execute(f"CREATE TABLE {quoted(table)} ({definitions})")
    insert = f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * len(columns))})"
    for _, batch in batches:
        converted = (column.convert(batch[position]) for position, column in columns.items())
        connection.executemany(insert, zip(*converted, strict=True))
    connection.commit()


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

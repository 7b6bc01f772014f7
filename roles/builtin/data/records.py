"""A table file as a list of records, for a job that is done once for each row."""

import sqlite3
from contextlib import closing
from pathlib import Path
from threading import Event

from planact.core.data.json import JsonObject
from planact.core.data.tables import distinct_names
from planact.core.errors import ConfigError
from planact.roles.builtin.data.cells import Sheet
from planact.roles.builtin.data.loading import Conventions, load
from planact.roles.builtin.data.sheets import sheets_of


def read_records(
    path: Path,
    *,
    typed: bool = True,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> tuple[list[JsonObject], list[str]]:
    """The file's first table, and notes for the user on how it was read. Raises ConfigError.

    It is read as the analyst reads it. If not `typed`, the first row is the header and every cell stays text.
    """
    try:
        if not typed:
            return _as_written(next(iter(sheets_of(path, encoding)), Sheet([])))
        with closing(sqlite3.connect(":memory:")) as connection:
            first, *others = load(connection, path, Conventions(encoding, decimal, day_first), Event())
            connection.row_factory = sqlite3.Row
            more = ["only its first table was read"] if any(not t.title.endswith("totals") for t in others) else []
            return [dict(row) for row in connection.execute("SELECT * FROM t0")], [*map(str, first.notes), *more]
    except (ValueError, OSError) as error:
        raise ConfigError(f"{path} cannot be read: {error}.") from error


def _as_written(sheet: Sheet) -> tuple[list[JsonObject], list[str]]:
    rows = [(line, [str(cell) for cell in cells]) for line, cells in sheet.rows if any(c != "" for c in cells)]
    names = distinct_names(rows[0][1] if rows else [])
    for line, cells in rows[1:]:
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more values than the header; quote a value that holds the separator")
    records = [dict(zip(names, [*cells, *[""] * len(names)], strict=False)) for _, cells in rows[1:]]
    return records, [sheet.notice] if sheet.notice else []

"""A table file as a list of records, for a job that is done once for each row."""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path
from threading import Event

from planact.core.data.json import JsonObject
from planact.core.data.tables import distinct_names
from planact.core.errors import ConfigError
from planact.roles.builtin.data import sheets
from planact.roles.builtin.data.loading import Conventions, load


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
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        with sheets.workbook(path) if is_workbook else nullcontext([sheets.delimited(path, encoding)]) as found:
            if not found:
                raise ValueError("it is empty")
            if not typed:
                return _as_written(found[0]), list(found[0].remarks)
            with closing(sqlite3.connect(":memory:")) as connection:
                notes = load(connection, "records", found[0], Conventions(encoding, decimal, day_first), Event())
                connection.row_factory = sqlite3.Row
                return [dict(row) for row in connection.execute("SELECT * FROM records")], notes
    except (ValueError, OSError) as error:
        raise ConfigError(f"{path} cannot be read: {error}.") from error


def _as_written(sheet: sheets.Sheet) -> list[JsonObject]:
    rows = [(line, [str(cell) for cell in cells]) for line, cells in sheet.rows() if any(c != "" for c in cells)]
    header = rows[0][1] if rows else []
    names = distinct_names(header)
    for line, cells in rows[1:]:
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more values than the header; quote a value that holds the separator")
    return [dict(zip(names, [*cells, *[""] * len(names)], strict=False)) for _, cells in rows[1:]]

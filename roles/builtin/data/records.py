"""A table file as a list of records, for a job that is done once for each row."""

from pathlib import Path

from planact.core.data.json import JsonObject
from planact.core.data.tables import distinct_names
from planact.core.errors import ConfigError
from planact.roles.builtin.data.cells import Sheet
from planact.roles.builtin.data.sheets import sheets_of


def read_records(path: Path, *, encoding: str | None = None) -> tuple[list[JsonObject], list[str]]:
    """The first sheet as text, with its first row as the header, and notes for the user. Raises ConfigError."""
    try:
        sheet = next(iter(sheets_of(path, encoding)), Sheet([]))
        rows = [(line, [str(cell) for cell in cells]) for line, cells in sheet.rows if any(c != "" for c in cells)]
        names = distinct_names(rows[0][1] if rows else [])
        if line := next((line for line, cells in rows[1:] if any(cells[len(names) :])), None):
            raise ValueError(f"line {line} has more values than the header; quote a value that holds the separator")
    except (ValueError, OSError) as error:
        raise ConfigError(f"{path} cannot be read: {error}.") from error
    records = [dict(zip(names, [*cells, *[""] * len(names)], strict=False)) for _, cells in rows[1:]]
    return records, [sheet.notice] if sheet.notice else []

"""The files of the form for a new run: attached as they are, or as the rows of a job for each of them."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from planact.api.column_types import schema_of
from planact.api.each_row import for_each_row
from planact.api.run_options import RunOptions
from planact.core.data.files import File
from planact.core.documents.folders import uploaded_rows
from planact.core.errors import ConfigError
from planact.core.tables.reading.formats import SUFFIXES
from planact.core.tables.reading.reader import Conventions
from planact.core.tables.table import Table
from planact.engine.config import Config
from planact.service.bodies import Upload

_SHEET_FIELD = ("with sheet= (--sheet on the command line)", "under Sheet, in a new run")


def attached_files(uploads: Sequence[Upload]) -> list[File]:
    """The name of a file in a folder starts with the folder's. Such files follow the rules for any folder."""
    in_folders = uploaded_rows({upload.name: upload.to_file() for upload in uploads if "/" in upload.name})
    return [*(upload.to_file() for upload in uploads if "/" not in upload.name), *(row["file"] for row in in_folders)]


def row_by_row(
    fields: Mapping[str, str], uploads: Sequence[Upload], config: Config, options: RunOptions
) -> tuple[RunOptions, list[str]]:
    """The options of a run that does the goal for each row, and what the reader left out of the file."""
    if not (goal := fields.get("text", "")).strip():
        raise ConfigError("Say what to do with each row.")
    name, table = _table_in(uploads, fields.get("sheet", "").strip() or None)
    if not table.rows:
        raise ConfigError(f"{name} has no rows, so there is nothing to do.")
    role = fields.get("role") or None
    if role and role not in (each.name for each in config.roles):
        raise ConfigError(f"The team has no specialist {role!r}. Reload the page.")
    columns = schema_of([line for line in fields.get("columns", "").splitlines() if line.strip()], "A column")
    options = options.copy()
    options["files"] = []
    if (sample := fields.get("sample", "").strip()) not in ("", "0") and not role:
        if not sample.isdecimal():
            raise ConfigError("The size of the sample is a whole number.")
        options["sample"] = int(sample[:9])
    notes = [f"{name}: {note}.".replace(*_SHEET_FIELD) for note in table.remarks if not note.column]
    return for_each_row(name, table.as_written(), goal, columns, config, options, role=role), notes


def _table_in(uploads: Sequence[Upload], sheet: str | None) -> tuple[str, Table]:
    """One table file gives its rows. Anything else gives a row for each file."""
    if not uploads:
        raise ConfigError("Attach a spreadsheet, a folder or several files to go through row by row.")
    first = uploads[0]
    if len(uploads) == 1 and "/" not in first.name and PurePath(first.name).suffix.lower() in SUFFIXES:
        return first.name, Table.from_source(first.to_file(), sheet, Conventions(), strict=False)
    # As for a folder on disk, names are relative to it, so that a saved job finds the same rows there.
    tops = {upload.name.partition("/")[0] for upload in uploads}
    prefix = f"{tops.pop()}/" if len(tops) == 1 else ""
    files = {upload.name.removeprefix(prefix): upload.to_file() for upload in uploads}
    if len(files) < len(uploads):
        raise ConfigError("Two of the files have the same name. Rename one, or attach the folder that holds them.")
    rows = uploaded_rows(files)
    return prefix.rstrip("/") or "The folder", Table.from_rows(list(map(dict, rows)), {"name": "text", "file": "file"})

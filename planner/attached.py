"""The tables in the files that a run is given. A plan finds `tickets.csv` as `inputs.tickets`."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import TypedDict

from planact.core.data.field_types import Name, TypeNames
from planact.core.data.files import File
from planact.core.data.json import Json
from planact.core.data.values import to_json
from planact.core.errors import ConfigError, PlanactError
from planact.planner import references
from planact.planner.plan import Plan, lists_read

_MOST_FILES = 10  # More are a collection to work through, file by file.


class AttachedTable(TypedDict):
    sha256: Name
    """Of its file."""
    rows: Json
    types: TypeNames
    notes: list[str]
    """What was left out or guessed when it was read."""
    doubts: list[str]
    """Those of the notes that bear on a figure."""


def attached_tables(files: Iterable[File], taken: Collection[str], plan: Plan | None) -> dict[str, AttachedTable]:
    """By a name that no input has `taken`. A file that holds no table is only a file, unless the plan needs one."""
    paths = [path for task in plan.tasks for path in lists_read(task)] if plan else []
    wanted = {name for path in paths for name in references.SEPARATORS.split(path)[1:2]}
    candidates = [file for file in dict.fromkeys(files) if not file.path and file.loaded]
    if not candidates or (plan and not any(references.root(path) == references.INPUTS for path in paths)):
        return {}
    from planact.core.tables.reading.formats import SUFFIXES
    from planact.core.tables.reading.reader import Conventions, all_tables
    from planact.core.tables.table import Table

    candidates = [
        file for file in candidates if PurePath(file.name).suffix.lower() in SUFFIXES and not _is_document(file)
    ]
    tables: dict[str, AttachedTable] = {}
    for file in candidates if len(candidates) <= _MOST_FILES else ():
        stem = PurePath(file.name).stem
        try:
            found = list(all_tables(file.data, file.name, Conventions(file.encoding), strict=False))
        except (ValueError, PlanactError) as error:
            if _identifier(stem) in wanted and _identifier(stem) not in taken:
                raise ConfigError(f"{file.name} cannot be read: {str(error).rstrip('.')}.") from None
            continue
        for each in found:
            name = _identifier(f"{stem} {each.title}")
            while name.lower() in map(str.lower, [*taken, *tables]):
                name += "_table"
            rows, notes = to_json(Table.from_selection(each.selection())), each.notes_for_users()
            doubts = [str(note) for note in notes if note.warn]
            tables[name] = AttachedTable(
                sha256=file.sha256, rows=rows.value, types=rows.types, notes=list(map(str, notes)), doubts=doubts
            )
    return tables


def _is_document(file: File) -> bool:
    """A JSON object may hold lists, but it holds more than their rows."""
    return file.name.lower().endswith(".json") and file.data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _identifier(name: str) -> str:
    plain = re.sub(r"\W+", "_", name).strip("_") or "table"
    return f"table_{plain}" if plain[0].isdigit() else plain

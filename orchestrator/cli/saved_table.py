"""`-o FILE`: a run's table as a CSV, TSV or xlsx file."""

from collections.abc import Sequence
from math import inf
from pathlib import Path

from planact.cli.terminal.streams import say
from planact.core.data.json import JsonObject, jsonable
from planact.core.data.tables import is_table
from planact.core.errors import ConfigError
from planact.core.tables.table import Table
from planact.core.tables.writing.formats import SUFFIXES
from planact.engine.run.result import Result
from planact.planner import references
from planact.views.formatting import plural


def check_destination(path: Path | None, sources: Sequence[Path | None], began: float = inf) -> None:
    """Before anything is spent. In a folder that the run reads, a file saved since it `began` is taken for its own."""
    if path is None:
        return
    if path.suffix.lower() not in SUFFIXES:
        raise ConfigError(f"-o writes a table, so its name ends in {', '.join(SUFFIXES)}; not {path.name!r}.")
    if not path.parent.is_dir() or path.is_dir():
        raise ConfigError(f"-o cannot write {path}: give a file's name in a folder that exists.")
    places = [path, *(path.resolve().parents if path.stat().st_mtime < began else ())] if path.exists() else []
    if any(place.samefile(source) for source in sources if source and source.exists() for place in places):
        raise ConfigError(f"-o would overwrite {path}, which the run reads: give it another name.")
    _encoded([{"a": 1}], path)  # a missing extra is named now


def save_table(result: Result, path: Path) -> bool:
    """Whether there was a table to save."""
    if (rows := _table_in(result)) is None:
        say(f"The run has given no table, so {path} was not written.")
        return False
    try:
        path.write_bytes(_encoded(rows, path))
    except (OSError, ConfigError) as error:
        raise ConfigError(
            f"Cannot write {path}: {str(getattr(error, 'strerror', None) or error).rstrip('.')}. The run is saved, so "
            f"`planact resume {result.run_id} -o FILE` writes the table with no new cost."
        ) from None
    say(f"Wrote {plural(len(rows), 'row')} to {path}.")
    return True


def _table_in(result: Result) -> list[JsonObject] | None:
    """The answer, or else the table that a text answer shows."""
    shown = references.paths_in(result.plan.answer) if result.plan else ()
    tasks = [result.tasks[path].output for path in map(str.strip, shown) if path in result.tasks]
    values = map(jsonable, [result.output, *tasks])
    return next((Table.from_json(value).rows for value in values if isinstance(value, list) or is_table(value)), None)


def _encoded(rows: list[JsonObject], path: Path) -> bytes:
    try:
        return Table.from_rows(rows, dict.fromkeys(rows[0] if rows else ())).encoded(path.suffix.lower())
    except ValueError as error:
        raise ConfigError(str(error)) from None

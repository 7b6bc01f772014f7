"""`-o FILE`: a run's table as a CSV, TSV or xlsx file."""

from pathlib import Path

from planact.cli.destinations import Reading, check_destination
from planact.cli.terminal.streams import say
from planact.core.errors import ConfigError, NotFoundError
from planact.core.tables.table import Table
from planact.core.tables.writing.formats import SUFFIXES
from planact.engine.run.result import Result
from planact.views.formatting import plural


def check_table_destination(path: Path | None, reading: Reading, db: str | None) -> None:
    """Before anything is spent."""
    if path is None:
        return
    if path.suffix.lower() not in SUFFIXES:
        raise ConfigError(f"-o writes a table, so its name ends in {', '.join(SUFFIXES)}; not {path.name!r}.")
    if not path.parent.is_dir() or path.is_dir():
        raise ConfigError(f"-o cannot write {path}: give a file's name in a folder that exists.")
    check_destination(path, reading, db)
    Table().encoded(path.suffix.lower())  # This names a missing extra now.


def save_table(result: Result, table: Table | None, path: Path) -> bool:
    """Without a `table`, it saves the answer's. Returns whether there was one."""
    try:
        table = result.table() if table is None else table
        table.save(path)
    except NotFoundError:
        say(f"The run has given no table, so {path} was not written.")
        return False
    except ConfigError as error:
        again = f"`planact resume {result.run_id} -o FILE` writes the table with no new cost"
        raise ConfigError(f"{error} The run is saved, so {again}.") from None
    say(f"Wrote {plural(len(table), 'row')} to {path}.")
    return True

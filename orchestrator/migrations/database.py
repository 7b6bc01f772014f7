"""Bringing a database up to date. The store opens the transaction, so that all of this is done or none of it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from planact.core.data.json import dumps
from planact.core.data.stored_json import loads_stored
from planact.core.errors import StoreError
from planact.migrations.formats import MIGRATIONS
from planact.migrations.migration import Migration, OldRun, OldStep, PerDatabase

Database = Literal["sqlite", "postgres"]
Execute = Callable[[str, Sequence[object]], Sequence[Sequence[Any]]]
"""Runs one statement, with `?` for each parameter, and gives its rows."""

TYPES: dict[Database, dict[str, str]] = {
    "sqlite": {
        "row_number": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "integer": "INTEGER",
        "float": "REAL",
        "bytes": "BLOB",
        "without_rowid": "WITHOUT ROWID",
    },
    "postgres": {
        "row_number": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "integer": "BIGINT",
        "float": "DOUBLE PRECISION",
        "bytes": "BYTEA",
        "without_rowid": "",
    },
}


def is_outdated(found: int, location: str) -> bool:
    """Raises StoreError for a format that a later release wrote."""
    if found > len(MIGRATIONS):
        raise StoreError(
            f"{location} has format {found}, and this planact reads up to {len(MIGRATIONS)}. Upgrade planact."
        )
    return found < len(MIGRATIONS)


def migrate(execute: Execute, database: Database, found: int) -> int:
    """Returns the new format."""
    for migration in MIGRATIONS[found:]:
        for statement in migration.statements:
            sql = getattr(statement, database) if isinstance(statement, PerDatabase) else statement
            if sql:
                execute(sql.format_map(TYPES[database]), ())
        if migration.runs:
            for (number,) in execute("SELECT number FROM runs ORDER BY number", ()):
                _rewrite_run(execute, number, migration)
    return len(MIGRATIONS)


def _rewrite_run(execute: Execute, number: int, migration: Migration) -> None:
    [(run_id, caller, status, job)] = execute("SELECT id, caller, status, job FROM runs WHERE number = ?", [number])
    rows = execute("SELECT seq, key, kind, at, data FROM steps WHERE run = ? ORDER BY seq", [number])
    try:
        steps = [OldStep(key, kind, loads_stored(data), at) for _, key, kind, at, data in rows]
        run = OldRun(run_id, caller, status, loads_stored(job), steps)
        for rewrite in migration.runs:
            rewrite(run)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise StoreError(
            f"The run {run_id!r} is damaged ({error!r}), so the database was left in its old format. "
            "Delete that run with the planact that stored it."
        ) from error
    columns = run.columns | {"job": dumps(run.job)}
    assignments = ", ".join(f"{name} = ?" for name in columns)
    execute(f"UPDATE runs SET {assignments} WHERE number = ?", [*columns.values(), number])
    _write_steps(execute, number, rows, run.steps)


def _write_steps(execute: Execute, number: int, rows: Sequence[Sequence[Any]], steps: list[OldStep]) -> None:
    """Steps keep their `seq`, which clients follow a run by, up to the first one that is new or out of order."""
    replaced = {key: (seq, kind, text) for seq, key, kind, _, text in rows}
    kept = last_seq = 0
    for step in steps:
        if step.key not in replaced or replaced[step.key][0] < last_seq:
            break
        last_seq, kind, text = replaced.pop(step.key)
        kept += 1
        if (step.kind, new_text := dumps(step.data)) != (kind, text):
            execute(
                "UPDATE steps SET kind = ?, data = ? WHERE run = ? AND seq = ?", [step.kind, new_text, number, last_seq]
            )
    for key in replaced:
        execute("DELETE FROM steps WHERE run = ? AND key = ?", [number, key])
    for step in steps[kept:]:
        execute(
            "INSERT INTO steps (run, key, kind, at, data) VALUES (?, ?, ?, ?, ?)",
            [number, step.key, step.kind, step.at, dumps(step.data)],
        )

"""`planact run --each`: a job for every row of a table file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from planact.api.run_options import RunOptions
from planact.cli.terminal.streams import say
from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.data.schema import closed_object
from planact.core.data.tables import distinct_names
from planact.core.errors import ConfigError, unknown
from planact.core.journal import keys
from planact.engine.config import Config
from planact.engine.job import Job
from planact.engine.run.result import Result
from planact.planner import references
from planact.planner.plan import Plan, Task
from planact.planner.results import columns_of

_ROWS, _TASK = "rows", "each"
_TYPES = {"text": "string", "number": "number", "integer": "integer", "boolean": "boolean"}


def for_each_row(
    path: Path, encoding: str | None, goal: str, columns: Sequence[str], config: Config, options: RunOptions
) -> RunOptions:
    """The rows are the input `rows`. Without a plan of the user's, the goal is the instruction for each."""
    rows, notes = read_records(path, encoding=encoding)
    if not rows:
        raise ConfigError(f"{path} has no rows under its header, so there is nothing to do.")
    if len(rows) > config.limits.fan_out:
        raise ConfigError(
            f"{path} has {len(rows):,} rows, and the limit is {config.limits.fan_out:,}: split the file, or give "
            "--roles an Orchestrator with higher Limits(fan_out=…)."
        )
    for note in notes:
        say(f"{path}: {note}")
    if _ROWS in (options.get("inputs") or {}):
        raise ConfigError(f"--each gives the input {_ROWS!r}: give your --input another name.")
    options = options.copy()
    options["inputs"] = {**(options.get("inputs") or {}), _ROWS: _with_numbers(rows)}
    if options.get("plan"):
        return options
    for reference in references.paths_in(goal):
        first, *fields = references.SEPARATORS.split(reference.strip())
        if first == references.ITEM and fields and fields[0] not in rows[0]:
            raise ConfigError(f"{path}: {unknown('column', fields[0], rows[0])}")
    role = config.roles[0].name if config.roles else None
    task = Task(id=_TASK, role=role, instruction=goal, for_each=f"inputs.{_ROWS}", output=_schema(columns))
    options["plan"], options["reflect"] = Plan(tasks=[task]), False
    return options


def rows_with_results(job: Job, result: Result) -> list[JsonObject] | None:
    """Each row of the file, then what came of it. None unless the run is one of `--each`."""
    if not job.plan or [(task.id, task.for_each) for task in job.plan.tasks] != [(_TASK, f"inputs.{_ROWS}")]:
        return None
    outcomes = [result.tasks.get(keys.item(_TASK, index)) for index in range(len(job.inputs[_ROWS]))]
    outputs: list[Json] = [jsonable(task.output) if task and task.status == "succeeded" else {} for task in outcomes]
    values = [value if isinstance(value, dict) else {"result": value} for value in outputs]
    given = columns_of(job.inputs[_ROWS])
    made = columns_of([(job.plan.tasks[0].output or {}).get("properties", {}), *values]) or ["result"]
    names, table = distinct_names([*given, *made, "error"]), []
    for row, task, value in zip(job.inputs[_ROWS], outcomes, values, strict=True):
        error = None if task and task.status == "succeeded" else (task and task.error) or "Not done yet."
        table.append(dict(zip(names, [*map(row.get, given), *map(value.get, made), error], strict=True)))
    return table


def read_records(path: Path, *, encoding: str | None = None) -> tuple[list[JsonObject], list[str]]:
    """The first sheet as text, with its first row as the header, and notes for the user. Raises ConfigError."""
    from planact.roles.builtin.data.cells import Sheet
    from planact.roles.builtin.data.sheets import sheets_of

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


def _schema(columns: Sequence[str]) -> JsonObject | None:
    fields = {}
    for name, _, kind in (column.partition(":") for column in columns):
        if (kind := kind or "text") not in _TYPES or not name:
            raise ConfigError(f"--column takes NAME or NAME:TYPE, where TYPE is one of {', '.join(_TYPES)}.")
        fields[name] = {"type": [_TYPES[kind], "null"]}
    return closed_object(fields) if fields else None


def _with_numbers(rows: list[JsonObject]) -> list[JsonObject]:
    """A column holds numbers only if each of its cells would be written back as it was, unlike 007 or 1.50."""
    for name in rows[0]:
        with suppress(ValueError):
            for row, number in zip(rows, [_number(row[name]) for row in rows], strict=True):
                row[name] = number
    return rows


def _number(text: str) -> Json:
    if not text:
        return None
    if (
        not re.fullmatch(r"-?\d{1,15}(\.\d+)?", text)
        or str(number := float(text) if "." in text else int(text)) != text
    ):
        raise ValueError(text)
    return number

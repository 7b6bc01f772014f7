"""`planact run --each`: a job for every row of a table file."""

from collections.abc import Sequence
from pathlib import Path

from planact.api.run_options import RunOptions
from planact.cli.terminal.streams import say
from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.data.schema import closed_object
from planact.core.data.tables import distinct_names
from planact.core.errors import ConfigError, unknown
from planact.core.journal import keys
from planact.core.tables.reading.reader import Conventions
from planact.core.tables.table import Table
from planact.engine.config import Config
from planact.engine.job import Job
from planact.engine.run.result import Result
from planact.planner import references
from planact.planner.plan import Plan, Task

_ROWS, _TASK = "rows", "each"
_TYPES = {"text": "string", "number": "number", "integer": "integer", "boolean": "boolean"}


def for_each_row(
    path: Path, encoding: str | None, goal: str, columns: Sequence[str], config: Config, options: RunOptions
) -> RunOptions:
    """The rows are the input `rows`. Without a plan of the user's, the goal is the instruction for each."""
    table = Table.from_source(path, None, Conventions(encoding), strict=False).as_written()
    rows, notes = table.rows, table.notes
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
    options["inputs"] = {**(options.get("inputs") or {}), _ROWS: table}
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


def columns_of(rows: list[JsonObject]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _schema(columns: Sequence[str]) -> JsonObject | None:
    fields = {}
    for name, _, kind in (column.partition(":") for column in columns):
        if (kind := kind or "text") not in _TYPES or not name:
            raise ConfigError(f"--column takes NAME or NAME:TYPE, where TYPE is one of {', '.join(_TYPES)}.")
        fields[name] = {"type": [_TYPES[kind], "null"]}
    return closed_object(fields) if fields else None

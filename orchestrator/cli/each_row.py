"""`planact run --each`: a job for every row of a table file, or for every file of a folder."""

from collections.abc import Sequence
from pathlib import Path

from planact.api.run_options import RunOptions
from planact.cli.column_flags import schema_of
from planact.cli.terminal.streams import say
from planact.core.data.json import Json
from planact.core.errors import ConfigError, unknown
from planact.core.tables.fan_out import ItemOutcome
from planact.core.tables.reading.reader import Conventions
from planact.core.tables.records import has_fields
from planact.core.tables.table import Table
from planact.engine.config import Config
from planact.engine.job import Job
from planact.engine.run.result import Result
from planact.engine.run.result_tables import graph_of
from planact.planner import references
from planact.planner.nodes import Item
from planact.planner.plan import Plan, Task
from planact.planner.results import fan_out_records
from planact.planner.types import result_types

_ROWS = "rows"
_TASK = "each"
_RESULT = "result"


def rows_for_each(path: Path, sheet: str | None, given: Conventions, *, has_plan: bool) -> Table:
    """A plan may work with the figures, so it gets their values. A model that reads a row gets its cells as written."""
    table = Table.from_source(path, sheet, given, strict=has_plan)
    for note in table.remarks:
        if has_plan or not note.column:  # The rest are about how values were converted.
            say(f"{path}: {note}.")
    if not table.rows:
        raise ConfigError(f"{path} has no rows under its header, so there is nothing to do.")
    return table if has_plan else table.as_written()


def for_each_row(
    path: Path, table: Table, goal: str, columns: Sequence[str], config: Config, options: RunOptions
) -> RunOptions:
    """The rows are the input `rows`. Without a plan of the user's, the goal is the instruction for each."""
    if _ROWS in (options.get("inputs") or {}):
        raise ConfigError(f"--each gives the input {_ROWS!r}: give your --input another name.")
    options = options.copy()
    options["inputs"] = {**(options.get("inputs") or {}), _ROWS: table}
    if options.get("plan"):
        return options
    if len(table) > config.limits.fan_out:
        raise ConfigError(
            f"{path} has {len(table):,} rows, and the limit is {config.limits.fan_out:,}: split the file, or give "
            "--roles an Orchestrator with higher Limits(fan_out=…)."
        )
    for reference in references.paths_in(goal):
        first, *fields = references.steps_of(reference)
        heading = reference.strip().partition(".")[2]
        if first == references.ITEM and fields and not {fields[0], heading} & set(table.columns):
            raise ConfigError(f"{path}: {unknown('column', heading or fields[0], table.columns)}")
    role = config.roles[0].name if config.roles else None
    task = Task(id=_TASK, role=role, instruction=goal, for_each=f"inputs.{_ROWS}", output=schema_of(columns))
    options["plan"], options["reflect"] = Plan(tasks=[task]), False
    return options


def is_for_each_row(job: Job) -> bool:
    return bool(job.plan and [(task.id, task.for_each) for task in job.plan.tasks] == [(_TASK, f"inputs.{_ROWS}")])


def rows_with_results(job: Job, result: Result) -> Table | None:
    """Each row of the file, then what came of it. None unless the run is one of `--each`."""
    node = graph_of(result).nodes.get(_TASK) if is_for_each_row(job) else None
    if node is None or node.items is None:
        return None
    types = result_types(node)
    records = fan_out_records(
        node, outcome_of=_outcome, types=types if isinstance(types, dict) else {_RESULT: types}, items_keep_names=True
    )
    return Table.from_records(records)


def _outcome(item: Item) -> ItemOutcome:
    if item.status != "succeeded":
        return ItemOutcome(item.value, None, item.error or "Not done yet.")
    output: Json = item.output
    return ItemOutcome(item.value, output if has_fields(output) else {_RESULT: output})

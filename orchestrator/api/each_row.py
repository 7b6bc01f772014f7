"""A job for every row of a table, or for every file of a folder: `planact run --each`, and the same in the console."""

from collections.abc import Sequence

from planact.api.run_options import RunOptions
from planact.core.data.json import Json, JsonObject
from planact.core.errors import ConfigError, unknown
from planact.core.tables.fan_out import ItemOutcome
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
from planact.roles.role import Role
from planact.roles.team import Team
from planact.roles.tools.tool import Tool, Toolset

ROWS = "rows"

_TASK = "each"
_RESULT = "result"


def for_each_row(
    path: str, table: Table, goal: str, columns: JsonObject | None, config: Config, options: RunOptions
) -> RunOptions:
    """The rows are the input `rows`. Without a plan of the user's, the goal is the instruction for each."""
    if ROWS in (options.get("inputs") or {}):
        raise ConfigError(f"--each gives the input {ROWS!r}: give your --input another name.")
    options = options.copy()
    options["inputs"] = {**(options.get("inputs") or {}), ROWS: table}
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
    task = Task(id=_TASK, role=role, instruction=goal, for_each=f"inputs.{ROWS}", output=columns)
    options["plan"], options["reflect"] = Plan(tasks=[task]), False
    return options


def as_one_team(roles: Sequence[Role], tools: Sequence[Tool | Toolset]) -> tuple[Role, ...]:
    """Several roles become one Team, which can be given a row."""
    return (Team("team", "Does the job for one row.", roles=roles, tools=tools),) if len(roles) > 1 else tuple(roles)


def is_for_each_row(job: Job) -> bool:
    return bool(job.plan and [(task.id, task.for_each) for task in job.plan.tasks] == [(_TASK, f"inputs.{ROWS}")])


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

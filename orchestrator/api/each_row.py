"""A job for every row of a table, or for every file of a folder: `planact run --each`, and the same in the console."""

from collections.abc import Sequence

from planact.api.run_options import RunOptions
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, unknown
from planact.core.tables.table import Table
from planact.engine.config import Config
from planact.engine.run.each_row_table import ROWS, TASK
from planact.planner import references
from planact.planner.plan import Plan, Task
from planact.roles.role import Role
from planact.roles.team import Team
from planact.roles.tools.tool import Tool, Toolset


def for_each_row(
    path: str,
    table: Table,
    goal: str,
    columns: JsonObject | None,
    config: Config,
    options: RunOptions,
    *,
    role: str | None,
) -> RunOptions:
    """The rows are the input `rows`. Without a plan of the user's, the goal is the instruction for each.

    With no `role`, that is a map step.
    """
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
    if role and options.get("sample"):
        raise ConfigError(
            "A sample is taken where the model alone reads each row, and here a specialist does: leave out the roles "
            "or the sample."
        )
    task = Task(id=TASK, role=role, instruction=goal, for_each=f"inputs.{ROWS}", output=columns)
    options["plan"], options["reflect"] = Plan(tasks=[task]), False
    return options


def as_one_team(roles: Sequence[Role], tools: Sequence[Tool | Toolset]) -> tuple[Role, ...]:
    """Several roles become one Team, which can be given a row."""
    return (Team("team", "Does the job for one row.", roles=roles, tools=tools),) if len(roles) > 1 else tuple(roles)

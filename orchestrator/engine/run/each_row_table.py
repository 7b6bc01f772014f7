"""The table of a run that does one job for each row: the user's own columns, and then what came of each row."""

from planact.core.data.json import Json
from planact.core.tables.fan_out import FanOutRecords, ItemOutcome
from planact.core.tables.records import has_fields
from planact.core.tables.table import Table
from planact.engine.job import Job
from planact.engine.run.result import Result
from planact.engine.run.result_tables import graph_of
from planact.planner.nodes import Item, Node
from planact.planner.results import fan_out_records
from planact.planner.types import result_types
from planact.reflection.rows.findings import table_of

ROWS = "rows"
TASK = "each"
RESULT = "result"


def is_for_each_row(job: Job) -> bool:
    return bool(job.plan and [(task.id, task.for_each) for task in job.plan.tasks] == [(TASK, f"inputs.{ROWS}")])


def rows_with_results(job: Job, result: Result) -> Table | None:
    """None for any other kind of run."""
    node = graph_of(result).nodes.get(TASK) if is_for_each_row(job) else None
    return None if node is None or node.items is None else table_of(node, each_row_records(node), RESULT)


def each_row_records(node: Node) -> FanOutRecords:
    types = result_types(node)
    types = types if isinstance(types, dict) else {RESULT: types}
    return fan_out_records(node, outcome_of=_outcome, types=types, items_keep_names=True)


def _outcome(item: Item) -> ItemOutcome:
    if item.status != "succeeded":
        return ItemOutcome(item.value, None, item.error or "Not done yet.")
    output: Json = item.output
    return ItemOutcome(item.value, output if has_fields(output) else {RESULT: output})

"""A task's result as a table for people. That of a fan-out has a row for each item."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from planact.core.data.files import is_reference
from planact.core.data.json import JsonObject, as_text, jsonable
from planact.core.data.tables import as_records
from planact.core.errors import ToolError
from planact.core.tables.table import Table
from planact.engine.run.each_row_table import RESULT, TASK, each_row_records, is_for_each_row
from planact.planner.nodes import Node
from planact.planner.results import fan_out_records, records_of
from planact.reflection.rows.findings import table_of
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView

DOUBTED = "doubted"
"""It can be asked for like a status."""

_URGENCY = {"failed": 0, "waiting": 1, DOUBTED: 2}


@dataclass(frozen=True)
class Row:
    number: int
    """From 1. An item has several rows of one number if its result does."""
    cells: JsonObject
    """As they were written."""
    item: WorkView | None
    doubts: dict[str, str]
    """By column."""

    @property
    def status(self) -> str:
        return self.item.status if self.item else "succeeded"


@dataclass
class ItemTable:
    columns: list[str]
    amounts: set[str]
    """The columns that hold numbers."""
    rows: list[Row] = field(repr=False)
    typed: Table = field(repr=False)
    """The same rows with their types, for a download. Unless they are sorted, they are in the items' order."""


def has_table(work: WorkView) -> bool:
    """Whether it is a fan-out, or a task of the plan that gave records."""
    node = work.node
    if work.items or not isinstance(node, Node) or node.scope != work.scope or node.status != "succeeded":
        return bool(work.items)
    records = as_records(node.output) if work.kind == "task" else None
    return isinstance(records, list) and bool(records) and all(isinstance(record, dict) for record in records)


def answering_task(run: RunView) -> WorkView | None:
    """The task whose table is the run's answer, or is going to be."""
    verdict, graph = run.scheduler.plan.verdict, run.scheduler.graph
    if verdict.reviews or verdict.refused_answer or (verdict.draft and not verdict.plans_answer):
        return None
    node = next(filter(verdict.is_answered_by, graph.nodes.values()), None)
    return run.of(node) if node and has_table(run.of(node)) else None


def item_table(run: RunView, work: WorkView, *, find: str = "", status: str = "", sort: str = "") -> ItemTable:
    """`sort` is a column, with `-` before it for the largest first. Without it, what needs attention comes first."""
    table, positions = _table_of(run, work)
    cells: list[JsonObject] = jsonable(table.as_written().rows)
    doubted = work.doubted_rows
    rows = [
        Row(
            position + 1,
            cells[place],
            work.items[position] if work.items else None,
            _doubts(table, place) if position in doubted else {},
        )
        for place, position in enumerate(positions)
    ]
    columns = [name for name in table.columns if any(row[name] is not None for row in cells)]
    if all(is_reference(row.get("file")) and row["file"].get("path") == row.get("name") for row in cells):
        columns = [name for name in columns if name != "file"]  # A folder's file is shown by its name already.
    if not work.outcome:  # Rows that are not done yet have no error to speak of.
        columns = [name for name in columns if name != "error" or work.tally["failed"]]
    chosen = [place for place, row in enumerate(rows) if status in ("", row.status, row.doubts and DOUBTED)]
    if wanted := find.strip().casefold():
        chosen = [place for place in chosen if _has_text(cells[place], wanted)]
    if (column := sort.removeprefix("-")) in columns:
        filled = [place for place in chosen if table.rows[place][column] is not None]
        filled.sort(key=lambda place: _order(table.rows[place][column]), reverse=column != sort)
        shown = chosen = filled + [place for place in chosen if table.rows[place][column] is None]
    else:
        shown = sorted(chosen, key=lambda place: _URGENCY.get(DOUBTED if rows[place].doubts else rows[place].status, 3))
    amounts = {name for name in columns if any(type(row[name]) in (int, float, Decimal) for row in table.rows)}
    return ItemTable(columns, amounts, [rows[place] for place in shown], table.with_rows(chosen))


def _table_of(run: RunView, work: WorkView) -> tuple[Table, Sequence[int]]:
    """With the position of each row's item, or else its own."""
    if not isinstance(node := work.node, Node):
        return Table(), []
    try:
        if not work.items:
            return (table := Table.from_records(records_of(node))), range(len(table))
        is_each = node.name == TASK and is_for_each_row(run.job)
        records = each_row_records(node) if is_each else fan_out_records(node)
        return table_of(node, records, RESULT if is_each else ""), list(records.item_of_each_row())
    except (ToolError, ValueError):  # A result is cut short or too wide, which its own page shows.
        items = node.items or []
        return Table.from_json([{"item": item.value, "error": item.error} for item in items]), range(len(items))


def _doubts(table: Table, row: int) -> dict[str, str]:
    return {name: doubt for name in table.columns if (doubt := table.doubt(row, name))}


def _has_text(row: JsonObject, wanted: str) -> bool:
    return any(wanted in as_text(cell).casefold() for cell in row.values() if cell is not None)


def _order(value: Any) -> tuple[int, Any, str]:
    if isinstance(value, timedelta):
        return 0, value.total_seconds(), ""
    return (0, value, "") if isinstance(value, int | float | Decimal) else (1, 0, as_text(value).casefold())

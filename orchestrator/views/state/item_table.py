"""A fan-out as a table, with a row for each item."""

from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from planact.core.data.json import JsonObject, as_text, jsonable
from planact.core.errors import ToolError
from planact.core.tables.table import Table
from planact.planner.nodes import Node
from planact.planner.results import fan_out_records
from planact.reflection.rows.findings import table_of
from planact.views.state.work_view import WorkView

_URGENCY = {"failed": 0, "waiting": 1}


@dataclass
class ItemTable:
    columns: list[str]
    rows: list[tuple[WorkView, JsonObject]] = field(repr=False)
    """An item has several if its result does. The cells are JSON, as they were written."""
    typed: Table = field(repr=False)
    """The same rows with their types, for a download. Unless they are sorted, they are in the items' order."""


def item_table(fan_out: WorkView, *, find: str = "", status: str = "", sort: str = "") -> ItemTable:
    """`sort` is a column, with `-` before it for the largest first. Without it, what needs attention comes first."""
    table, positions = _table_of(fan_out)
    cells: list[JsonObject] = jsonable(table.as_written().rows)
    items = [fan_out.items[position] for position in positions]
    columns = [name for name in table.columns if any(row[name] is not None for row in cells)]
    chosen = [row for row, item in enumerate(items) if status in ("", item.status)]
    if wanted := find.strip().casefold():
        chosen = [row for row in chosen if _has_text(cells[row], wanted)]
    if (column := sort.removeprefix("-")) in columns:
        filled = [row for row in chosen if table.rows[row][column] is not None]
        filled.sort(key=lambda row: _order(table.rows[row][column]), reverse=column != sort)
        shown = chosen = filled + [row for row in chosen if table.rows[row][column] is None]
    else:
        shown = sorted(chosen, key=lambda row: _URGENCY.get(items[row].status, 2))
    return ItemTable(columns, [(items[row], cells[row]) for row in shown], table.with_rows(chosen))


def _table_of(fan_out: WorkView) -> tuple[Table, list[int]]:
    """With the position of each row's item."""
    if not isinstance(fan_out.node, Node) or not fan_out.items:
        return Table(), []
    try:
        records = fan_out_records(fan_out.node)
        return table_of(fan_out.node, records), list(records.item_of_each_row())
    except (ToolError, ValueError):  # A result is cut short or too wide, which its own page shows.
        items = fan_out.node.items or []
        return Table.from_json([{"item": item.value, "error": item.error} for item in items]), list(range(len(items)))


def _has_text(row: JsonObject, wanted: str) -> bool:
    return any(wanted in as_text(cell).casefold() for cell in row.values() if cell is not None)


def _order(value: Any) -> tuple[int, Any, str]:
    if isinstance(value, timedelta):
        return 0, value.total_seconds(), ""
    return (0, value, "") if isinstance(value, int | float | Decimal) else (1, 0, as_text(value).casefold())

"""A fan-out as a table, with a row for each item."""

from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject, as_text
from planact.planner.nodes import Node
from planact.planner.results import rows_of
from planact.views.state.work_view import WorkView

_URGENCY = {"failed": 0, "waiting": 1}


@dataclass
class ItemTable:
    columns: list[str]
    rows: list[tuple[WorkView, JsonObject]] = field(repr=False)


def item_table(fan_out: WorkView, *, find: str = "", status: str = "", sort: str = "") -> ItemTable:
    """`sort` is a column, with `-` before it for the largest first. Without it, what needs attention comes first."""
    rows = list(zip(fan_out.items, rows_of(fan_out.node) if isinstance(fan_out.node, Node) else (), strict=True))
    names = dict.fromkeys(name for _, cells in rows for name, value in cells.items() if value is not None)
    columns = sorted(names, key=lambda name: name == "error")
    if status:
        rows = [row for row in rows if row[0].status == status]
    if wanted := find.strip().casefold():
        rows = [row for row in rows if any(wanted in as_text(v).casefold() for v in row[1].values() if v is not None)]
    if (column := sort.removeprefix("-")) in names:
        filled = [row for row in rows if row[1].get(column) is not None]
        filled.sort(key=lambda row: _order(row[1][column]), reverse=column != sort)
        return ItemTable(columns, filled + [row for row in rows if row[1].get(column) is None])
    return ItemTable(columns, sorted(rows, key=lambda row: _URGENCY.get(row[0].status, 2)))


def _order(value: Json) -> tuple[int, float, str]:
    return (0, value, "") if isinstance(value, int | float) else (1, 0, as_text(value).casefold())

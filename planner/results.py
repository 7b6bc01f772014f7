"""A task's result as a table: for SQL, for a model that must not be sent every row, and for people."""

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.tables import as_records, distinct_names, is_table
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.tokens import fits, leading, preview
from planact.planner.fan_out.fan_out import causes
from planact.planner.nodes import Node

_FIRST_ROWS = 3
_CAUSES = 3
_CELL_TOKENS = 60


def rows_of(node: Node) -> list[JsonObject]:
    """A fan-out has a row for each item: `item`, the result's fields or else its `value`, and `error`."""
    if node.items is None:
        return rows_in(node.output if node.status == "succeeded" else None)
    results = [_fields(item.output) if item.status == "succeeded" else {} for item in node.items]
    declared = (node.task.output or {}).get("properties", ())
    fields = list(dict.fromkeys([*declared, *(name for result in results for name in result)]))
    columns = dict(zip(distinct_names(["item", "error", *fields])[2:], fields, strict=True))
    return [
        {"item": item.value, **{column: result.get(name) for column, name in columns.items()}, "error": item.error}
        for item, result in zip(node.items, results, strict=True)
    ]


def rows_in(value: Json) -> list[JsonObject]:
    """An object is one row. What has no fields goes in the column `value`."""
    value = as_records(value)
    entries = value if isinstance(value, list) else [] if value is None else [value]
    return [entry if isinstance(entry, dict) else {"value": entry} for entry in entries]


def columns_of(rows: list[JsonObject]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def is_tabular(node: Node) -> bool:
    return node.items is not None or isinstance(node.output, list) or is_table(node.output)


def summary(node: Node, tokens: int) -> Json:
    """A result as a model sees it: whole if it fits, and otherwise a table's size, columns, first rows and failures."""
    if not is_tabular(node):
        return node.output
    rows = rows_of(node)
    whole = node.output if node.items is None else [_without_bulk(row) for row in rows]
    if len(rows) <= tokens and fits(dumps(whole), tokens):
        return whole
    first = leading([{name: _short(cell) for name, cell in row.items()} for row in rows[:_FIRST_ROWS]], tokens)
    shape: JsonObject = {"rows": len(rows), "columns": columns_of(rows), "first rows": first}
    if failed := [item for item in node.items or () if item.error]:
        examples = causes(failed)[:_CAUSES]
        shape["failed"] = [{"items": n, "such as": _short(item.value), "error": item.error} for item, n in examples]
    return shape


def _fields(result: Json) -> JsonObject:
    """A query for each item often finds one row, or none."""
    if is_table(result) and len(result["rows"]) <= 1:
        return next(iter(as_records(result)), {})
    result = as_records(result)
    return result if isinstance(result, dict) else {"value": result}


def _without_bulk(row: JsonObject) -> JsonObject:
    """The item only says which row this is."""
    return {name: _short(cell) if name == "item" else cell for name, cell in row.items() if name != "error" or cell}


def _short(cell: Json) -> Json:
    if fits(dumps(cell), _CELL_TOKENS):
        return cell
    start, extent = preview(cell, _CELL_TOKENS)
    return {f"the {extent}": start}


def standing(node: Node, journal: Steps) -> JsonObject:
    """How a task ended, with the calls that back its result, so that a claim without evidence shows."""
    status = "skipped: its condition did not hold" if node.status == "skipped" and not node.error else node.status
    found: JsonObject = {"status": "unfinished" if status == "pending" else status}
    if node.error:
        found["error"] = node.error
    if node.task.tool is None and not node.task.for_each and node.status == "succeeded":
        results = Kind.TOOL.among(journal.within(node.scope))
        found["tools used"] = sorted({step.data["tool"] for step in results if step.data["ok"]})
    return found

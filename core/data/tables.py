"""A query's result, which is a table: {"columns": […], "rows": [[…]]}, and perhaps `truncated` and `warnings`.

That form is small, keeps its columns when it has no rows, and has room for warnings. Where a list is wanted, it
stands for a list of records.
"""

from collections.abc import Iterable

from planact.core.data.json import Json, JsonObject, as_text

_FIELDS = {"columns", "rows", "truncated", "warnings"}


def is_table(value: Json) -> bool:
    if not isinstance(value, dict) or not value.keys() <= _FIELDS:
        return False
    columns, rows = value.get("columns"), value.get("rows")
    if not isinstance(columns, list) or not isinstance(rows, list):
        return False
    return all(isinstance(row, list) and len(row) == len(columns) for row in rows)


def as_records(value: Json) -> Json:
    """A table as a list of objects. Any other value is returned as it is."""
    if not is_table(value):
        return value
    names = distinct_names(map(str, value["columns"]))
    return [dict(zip(names, row, strict=True)) for row in value["rows"]]


def warnings_of(value: Json) -> list[str]:
    """What `as_records` leaves behind, and whoever uses the records should be told."""
    if not is_table(value):
        return []
    cut = [f"Only the first {len(value['rows']):,} rows were returned."] if value.get("truncated") else []
    return [*cut, *value.get("warnings", ())]


def as_markdown(records: list[JsonObject]) -> str:
    """Every row, with each cell's text kept inside its cell."""
    columns = list(dict.fromkeys(name for record in records for name in record))
    rows: list[list[Json]] = [
        columns,
        ["---"] * len(columns),
        *([record.get(name) for name in columns] for record in records),
    ]
    cells = [["" if cell is None else as_text(cell).replace("|", "\\|").splitlines() for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(map(' '.join, row))} |" for row in cells)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names that differ even to SQL, which ignores case. A blank or repeated one gets its position: `name_3`."""
    found: dict[str, str] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column_{position}"
        while name.lower() in found:
            name = f"{name}_{position}"
        found[name.lower()] = name
    return list(found.values())

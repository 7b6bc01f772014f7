"""What a model is shown of a table: its size, its columns with their types, and a few rows."""

from itertools import islice

from planact.core.data.files import is_reference, with_names
from planact.core.data.json import Json, JsonObject, as_text, dumps, jsonable
from planact.core.llm.tokens import estimate_tokens, fits, head, leading
from planact.core.tables.records import Records, Selection
from planact.core.tables.types import EVERY_FIELD, Types, entry_types, family, unit_of

TOKENS = 800
_FIRST_ROWS = 3
_CELL_TOKENS = (60, 25, 10)  # Each is tried in turn.
_NAME_TOKENS = 60


def preview(records: Records, tokens: int = TOKENS) -> JsonObject:
    """At most so many tokens, however long or wide the table is."""
    names = records.heading.columns
    selection = records.select(leading([name for name in names if fits(name, _NAME_TOKENS)], tokens))
    described = [[column.name, described_types(column.type)] for column in selection.columns]
    columns = dict(leading(described, tokens * 2 // 3))
    shown: JsonObject = {"rows": selection.count, "columns": columns}
    if len(columns) < len(names):
        shown["more columns"] = len(names) - len(columns)
    if notes := leading([str(note) for note in selection.notes if note.warn], tokens // 8):
        shown["notes"] = notes
    room = tokens - estimate_tokens(dumps(shown | {"first rows": []}))
    return shown | {"first rows": _first_rows(selection, list(columns), room)}


def described_types(types: Types, depth: int = 0) -> str:
    """In words, such as "list of {sku: text, price: decimal}"."""
    if isinstance(types, list) and entry_types(types) and depth < 2:
        return f"list of {described_types(entry_types(types), depth + 1)}"
    if isinstance(types, dict) and types and EVERY_FIELD not in types and depth < 2:
        fields = [f"{name}: {described_types(inner, depth + 1)}" for name, inner in types.items()]
        shown = leading(fields, _NAME_TOKENS)
        return "{" + ", ".join([*shown, "…"] if len(shown) < len(fields) else shown) + "}"
    if family(types) == "duration":
        return "duration (seconds in SQL)"
    return f"{family(types)} in {unit_of(types)}" if unit_of(types) else family(types)


def _first_rows(selection: Selection, names: list[str], room: int) -> list[JsonObject]:
    """As many as fit, with their cells cut short. Of a very wide table, the start of one row."""
    rows = (row for values in selection.values() for row in zip(*values, strict=True))
    first = [dict(zip(names, jsonable(row), strict=False)) for row in islice(rows, _FIRST_ROWS)]
    shortened: list[JsonObject] = []
    for cell_tokens in _CELL_TOKENS:
        shortened = [{name: _short(cell, cell_tokens) for name, cell in row.items()} for row in first]
        if fits(dumps(shortened), room):
            return shortened
    if not shortened:
        return []
    return leading(shortened, room) or [dict(leading(list(shortened[0].items()), room))]


def _short(cell: Json, tokens: int) -> Json:
    cell = with_names(cell) if is_reference(cell) else cell
    if fits(dumps(cell), tokens):
        return cell
    text = as_text(cell)
    shortened = f"{head(text, tokens)}… ({len(text):,} characters)"
    return shortened if len(shortened) < len(text) else cell

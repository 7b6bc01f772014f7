"""Which fields of a map step's results are copied out of their items, and which of their values were not found.

Nobody says whether a field is an extraction or a judgement. It is an extraction if most of its values stand in their
items, and then one that does not is in doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from planact.core.data.files import is_reference
from planact.core.data.json import Json, JsonObject
from planact.core.tables.marks import Place
from planact.reflection.rows.places import ItemText

_QUOTES = re.compile(r"(?i)quot(?:e|ation)|excerpt|verbatim|word for word")
_NOTHING = frozenset({"", "n/a", "na", "none", "null", "unknown", "not found", "not stated", "not given", "-"})
_LONGEST_COPY = 300
_FEW_VALUES = 5
_MOST = 0.6
_MOST_OF_LABELS = 0.85
_ROWS_FOR_A_LABEL = 5


@dataclass(frozen=True)
class Cell:
    """One value of a result, and where it was found."""

    path: str
    """Such as `lines.0.amount`. It is empty for a result that is a single value."""
    value: Json
    place: Place | None


def copied_values(result: Json, schema: JsonObject | None) -> dict[str, Json]:
    """By path, the values that could have been copied from an item.

    A truth value, a choice from a list, a zero and a word for nothing could not, and nor could a long text, unless
    its field calls it a quotation.
    """
    paths = ((".".join(path), value) for path, value in _values_in(result, schema or {}, schema or {}, ()))
    return {path: value for path, value in paths if len(str(value)) <= _LONGEST_COPY or _QUOTES.search(path)}


def cells_of(values: Mapping[str, Json], texts: Sequence[ItemText]) -> list[Cell]:
    cells = []
    for path, value in values.items():
        places = (text.place_of(value, field_of(path).rpartition(".")[2]) for text in texts)
        cells.append(Cell(path, value, next(filter(None, places), None)))
    return cells


def field_of(path: str) -> str:
    """A path without its positions in lists, which all the values of one field share."""
    return ".".join(name for name in path.split(".") if not name.isdecimal())


class Extractions:
    """A count of what was found, by field, over the rows so far."""

    def __init__(self) -> None:
        self._values: defaultdict[str, set[Json]] = defaultdict(set)
        self._seen, self._found = Counter[str](), Counter[str]()

    def add(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            field = field_of(cell.path)
            self._seen[field] += 1
            self._found[field] += cell.place is not None
            if len(self._values[field]) < 1_000:
                self._values[field].add(cell.value)

    @property
    def fields(self) -> list[str]:
        """Those that are extractions."""
        return sorted(filter(self.is_extraction, list(self._seen)))

    def is_extraction(self, field: str) -> bool:
        seen, values = self._seen[field], self._values[field]
        if _QUOTES.search(field):
            return True
        if not seen or all(isinstance(value, int | float) and abs(value) <= 10 for value in values):
            return False  # a rating or a small count is found in any text by chance
        if seen < _FEW_VALUES:
            return self._found[field] >= seen / 2
        # A label such as "refund" often stands in the text that it labels, and is not wrong where it does not.
        is_label = len(values) < 1_000 and len(values) * _ROWS_FOR_A_LABEL <= seen
        return self._found[field] >= seen * (_MOST_OF_LABELS if is_label else _MOST)

    def doubted(self, cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if cell.place is None and self.is_extraction(field_of(cell.path))]


def _values_in(
    value: Json, schema: JsonObject, root: JsonObject, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Json]]:
    schema = _resolved(schema, root)
    if is_reference(value):
        return
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from _values_in(entry, schema.get("properties", {}).get(name, {}), root, (*path, name))
    elif isinstance(value, list):
        for position, entry in enumerate(value):
            yield from _values_in(entry, schema.get("items", {}), root, (*path, str(position)))
    elif value and value is not True and "enum" not in schema and str(value).strip().lower() not in _NOTHING:
        yield path, value


def _resolved(schema: Json, root: JsonObject) -> JsonObject:
    """Through a reference, and to the first choice that is not null."""
    for _ in range(8):
        if not isinstance(schema, dict):
            break
        if "$ref" in schema:
            schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2])
        elif "anyOf" in schema:
            schema = next((choice for choice in schema["anyOf"] if choice != {"type": "null"}), None)
        else:
            return schema
    return {}

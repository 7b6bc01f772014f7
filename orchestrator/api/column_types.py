"""The columns that a job for each row fills in, as the JSON Schema of one row's result."""

from collections.abc import Sequence

from planact.core.data.json import JsonObject
from planact.core.data.schema import closed_object
from planact.core.errors import ConfigError

_TYPES: dict[str, JsonObject] = {
    "text": {"type": ["string", "null"]},
    "number": {"type": ["number", "null"]},
    "integer": {"type": ["integer", "null"]},
    "boolean": {"type": ["boolean", "null"]},
    "date": {"type": ["string", "null"], "format": "date", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"},
}
_IN_A_LIST = "[]."
_FORMS = f"takes NAME, NAME:TYPE or NAME:a|b|c, where TYPE is one of {', '.join(_TYPES)}"


def schema_of(columns: Sequence[str], field: str = "--column") -> JsonObject | None:
    """`lines[].price:number` is a field of each entry of the list `lines`. Any value may be null.

    `field` is where the user wrote them.
    """
    fields: dict[str, JsonObject] = {}
    lists: dict[str, dict[str, JsonObject]] = {}
    for column in columns:
        name, colon, kind = column.partition(":")
        outer, is_in_a_list, inner = (part.strip() for part in name.partition(_IN_A_LIST))
        if not outer or (is_in_a_list and not inner):
            raise ConfigError(f"{field} {_FORMS}; not {column!r}.")
        if is_in_a_list and outer not in fields:
            fields[outer], lists[outer] = {}, {}
        siblings, own = (lists.get(outer), inner) if is_in_a_list else (fields, outer)
        if siblings is None or own.lower() in map(str.lower, siblings):
            raise ConfigError(f"{field} names {name.strip()!r} twice.")
        siblings[own] = _type(kind.strip(), column, field) if colon and kind.strip() else _TYPES["text"]
    fields |= {name: {"type": "array", "items": closed_object(entry)} for name, entry in lists.items()}
    return closed_object(fields) if fields else None


def _type(kind: str, column: str, field: str) -> JsonObject:
    if kind in _TYPES:
        return _TYPES[kind]
    labels = [label.strip() for label in kind.split("|")]
    if len(labels) < 2 or not all(labels):
        hint = " Put quotes round a list of labels, since the shell reads |." if field.startswith("--") else ""
        raise ConfigError(f"{field} {_FORMS}; not {column!r}.{hint}")
    return {"type": ["string", "null"], "enum": [*dict.fromkeys(labels), None]}

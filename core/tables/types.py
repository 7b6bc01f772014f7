"""The types of a value, which are recorded beside its JSON.

JSON has no decimals, dates or durations, so the journal holds them as text. The types say what that text was:

    value   [{"who": "ann", "owes": "9.50", "tags": ["a"], "due": "2026-01-31"}]
    types   [{"owes": "decimal", "due": "date"}]

| types                  | describes                                                                              |
|------------------------|----------------------------------------------------------------------------------------|
| `None`                 | a value that came with no type. If it is text in a table, the rules of `columns` decide |
| a name, such as "date" | one value                                                                              |
| `{"field": types}`     | an object. The field "*" stands for every field that is not named                       |
| `[types]`              | a list, and also a query's result of the form {"columns", "rows"}, as a list of records |

The names are "text", "integer", "number", "decimal", "boolean", "date", "datetime", "time", "duration", "file", and
"any" for values of several types. "decimal(2)" is a decimal that a query worked out. It is recorded as a JSON number
wherever that loses no digit, and has at least two places. "decimal in €" was read from cells such as 9,50 €.
"integer as text" came as text such as "10115", and a query that only selects it records it so again.

A value that does not fit its type, such as a word among dates or a redacted amount, is left as it is.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, TypeAlias

from pydantic_core import SchemaValidator, core_schema

from planact.core.data.files import NAME_FORMAT, File, is_reference
from planact.core.data.json import Json, JsonObject
from planact.core.data.tables import as_records

Types: TypeAlias = Any

EVERY_FIELD = "*"
INTEGER_AS_TEXT = "integer as text"
NUMBERS = ("integer", "number", "decimal")
"""Each can hold the values of those before it."""

_NAMES: dict[type, str] = {
    str: "text",
    int: "integer",
    float: "number",
    Decimal: "decimal",
    bool: "boolean",
    date: "date",
    datetime: "datetime",
    time: "time",
    timedelta: "duration",
    File: "file",
}
_FORMATS = {"date": "date", "date-time": "datetime", "time": "time", "duration": "duration", NAME_FORMAT: "file"}
_DECIMAL = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?|Infinity)")
_FULL_NAME = re.compile(r"(?P<family>[a-z]+)(?:\((?P<places>[0-9]{1,2})\))?(?: in (?P<unit>.+)| as text)?")
_DURATIONS = SchemaValidator(core_schema.timedelta_schema())
_MOST_SCHEMA_PARTS = 20_000


def name_of(kind: type) -> str | None:
    """The name for one of Python's types, or for a subclass of it."""
    return next((_NAMES[base] for base in kind.__mro__ if base in _NAMES), None)


def family(types: Types) -> str:
    """The name without its places and unit; or "list" or "object"; or "any" where nothing is known."""
    if isinstance(types, str):
        return _parts(types)[0]
    return "list" if isinstance(types, list) else "object" if isinstance(types, dict) else "any"


def places_of(types: Types) -> int | None:
    """The 2 of "decimal(2)"."""
    return _parts(types)[1] if isinstance(types, str) else None


def unit_of(types: Types) -> str:
    """The € of "decimal in €"."""
    return _parts(types)[2] if isinstance(types, str) else ""


@lru_cache(maxsize=256)
def _parts(name: str) -> tuple[str, int | None, str]:
    found = _FULL_NAME.fullmatch(name)
    if not found or found["family"] not in _NAMES.values():
        return "any", None, ""
    return found["family"], int(found["places"]) if found["places"] else None, found["unit"] or ""


def merged(*several: Types) -> Types:
    """The types that describe all of several values, or one value of which several things are known."""
    return reduce(_merged, several, None)


def _merged(first: Types, second: Types) -> Types:
    if first is None or first == second:
        return second
    if second is None:
        return first
    if isinstance(first, list) and isinstance(second, list):
        return [merged(*first, *second)]
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: _merged(first.get(name), types) for name, types in second.items()}
    families = {family(first), family(second)}
    if families <= set(NUMBERS):
        return max(families, key=NUMBERS.index)
    return "datetime" if families == {"date", "datetime"} else "any"


def filled_in(known: Types, declared: Types) -> Types:
    """What the values themselves showed comes first, and an annotation or a schema tells the rest, in its order."""
    if isinstance(known, list) and isinstance(declared, list):
        return [filled_in(entry_types(known), entry_types(declared))]
    if isinstance(known, dict) and isinstance(declared, dict):
        return declared | {name: filled_in(types, declared.get(name)) for name, types in known.items()}
    return declared if known is None else known


def within(types: Types, value: Json) -> Types:
    """Without the fields that the value does not have, as after a filter has taken them out."""
    value = as_records(value)
    if isinstance(types, list) and isinstance(value, list):
        return [merged(*(within(entry_types(types), entry) for entry in value))]
    if isinstance(types, dict) and isinstance(value, dict):
        return {name: within(field_types(types, name), entry) for name, entry in value.items()}
    return types if isinstance(types, str) and not isinstance(value, list | dict) else None


def entry_types(types: Types) -> Types:
    """Those of each entry of a list."""
    return types[0] if isinstance(types, list) and types else None


def field_types(types: Types, name: str) -> Types:
    """Those of one field of an object."""
    return types.get(name, types.get(EVERY_FIELD)) if isinstance(types, dict) else None


def types_at(types: Types, path: Iterable[str]) -> Types:
    """Those of the part that a reference names: for `${orders.*.total}`, the path is `["*", "total"]`."""
    names = list(path)
    for position, name in enumerate(names):
        if not isinstance(types, list):
            types = field_types(types, name)
        elif name == "*":
            return [types_at(entry_types(types), names[position + 1 :])]
        else:
            types = entry_types(types) if name.lstrip("-").isdecimal() else None
    return types


def types_of_schema(schema: JsonObject | None) -> Types:
    """The types of the values that a JSON Schema allows. Every property is named, so an object's are its columns."""
    remaining = _MOST_SCHEMA_PARTS  # Definitions that each use the next one twice would otherwise never end.

    def visit(part: Json, open_references: tuple[str, ...]) -> Types:
        nonlocal remaining
        remaining -= 1
        if not isinstance(part, dict) or remaining < 0:
            return None
        if isinstance(reference := part.get("$ref"), str):
            if reference in open_references:
                return None
            return visit(_defined(schema, reference), (*open_references, reference))
        if choices := [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())]:
            found = [visit(choice, open_references) for choice in choices]
            if [each for each in found if each] == ["number", "text"]:  # This is how pydantic describes a Decimal.
                return "decimal"
            return merged(*found, visit({"properties": part["properties"]}, ()) if "properties" in part else None)
        if "properties" in part or part.get("type") == "object":
            fields = {name: visit(inner, open_references) for name, inner in part.get("properties", {}).items()}
            others = visit(part.get("additionalProperties"), open_references)
            return fields | ({EVERY_FIELD: others} if others else {})
        if "items" in part or "prefixItems" in part or part.get("type") == "array":
            entries = [*part.get("prefixItems", ()), part.get("items")]
            return [merged(*(visit(entry, open_references) for entry in entries))]
        return _scalar_types(part)

    return visit(schema, ())


def _defined(schema: Json, reference: str) -> Json:
    for name in reference.split("/")[1:] if reference.startswith("#") else [""]:
        schema = schema.get(name) if isinstance(schema, dict) else None
    return schema


def _scalar_types(schema: JsonObject) -> Types:
    declared = schema.get("type")
    if declared is None:
        values = [*schema.get("enum", ()), schema.get("const")]
        return merged(*(name_of(type(value)) for value in values))
    text = _FORMATS.get(schema.get("format", ""), "text")
    names = {"string": text, "integer": "integer", "number": "number", "boolean": "boolean"}
    return merged(*(names.get(name) for name in ([declared] if isinstance(declared, str) else declared)))


def restored(value: Json, types: Types, files: Mapping[File, File] | None = None) -> Any:
    """The Python value that was recorded as this JSON. A file is looked up in `files`, and otherwise has no bytes."""
    if value is None or types is None:
        return value
    if isinstance(value, list):
        return [restored(entry, entry_types(types), files) for entry in value]
    if isinstance(value, dict):
        if is_reference(value):
            file = File.from_reference(value)
            return files.get(file, file) if files else file
        return {name: restored(entry, field_types(types, name), files) for name, entry in value.items()}
    kind = family(types)
    if kind == "decimal":
        return _decimal(value, places_of(types) or 0)
    if types == INTEGER_AS_TEXT and isinstance(value, str) and re.fullmatch("-?[0-9]{1,18}", value):
        return int(value)
    if not isinstance(value, str) or kind not in _PARSERS:
        return value
    try:
        return _PARSERS[kind](value)
    except (ValueError, KeyError):
        return value


def _decimal(value: Any, places: int) -> Any:
    if type(value) not in (int, float, str) or not _DECIMAL.fullmatch(text := str(value)):
        return value
    return padded(Decimal(text.removesuffix(".0") if type(value) is float else text), places)


def padded(number: Decimal, places: int) -> Decimal:
    """With at least so many places, and never rounded."""
    exponent = number.as_tuple().exponent
    if not places or not isinstance(exponent, int) or exponent <= -places:
        return number
    return Decimal(format(number, f".{places}f"))


def _date_or_datetime(text: str) -> date:
    if text[4:5] != "-":  # Python would also take 20260131 for a date.
        raise ValueError(text)
    return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)


def parse_duration(text: str) -> timedelta:
    """From ISO 8601, such as PT1H30M. Raises ValueError."""
    if not text.lstrip("-").startswith("P"):
        raise ValueError(text)
    duration: timedelta = _DURATIONS.validate_python(text)
    return duration


_PARSERS: dict[str, Callable[[str], Any]] = {
    "number": {"Infinity": float("inf"), "-Infinity": float("-inf")}.__getitem__,
    "date": _date_or_datetime,
    "datetime": _date_or_datetime,
    "time": time.fromisoformat,
    "duration": parse_duration,
}

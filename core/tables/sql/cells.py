"""How a table's values are stored in SQLite, and how a result's cells become values again.

| value                              | in SQLite                                                              |
|------------------------------------|------------------------------------------------------------------------|
| a whole number                     | INTEGER                                                                |
| a decimal                          | the REAL whose shortest spelling it is, so that no digit is lost       |
| either, if it does not fit         | a BLOB of its digits. A table that has one is *wide*                   |
| a date or a time                   | TEXT as SQLite's own functions write it, in UTC if it has a time zone  |
| a duration                         | its seconds                                                            |
| a boolean                          | 0 or 1                                                                 |
| a list, an object or a file        | JSON text                                                              |
| a word among numbers or dates      | TEXT                                                                   |

Equal values are stored alike, so SQLite's own equality, grouping and indexes are right for all of them.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from planact.core.data.json import dumps, loads
from planact.core.data.sql import shown_blob
from planact.core.tables.columns import Column
from planact.core.tables.types import INTEGER_AS_TEXT, Types, family, padded, restored

Stored: TypeAlias = int | float | str | bytes | None

_INTEGERS = range(-(2**63), 2**63)
_LARGE = 10**17  # A few such integers add up to more than SQLite holds, and it then makes a float of them.
_SAFE_DIGITS = 15  # A REAL holds any decimal of so many digits.
_FRACTIONAL = ("decimal", "number")


@dataclass(frozen=True)
class Kind:
    """What is known of the values of a column or an expression."""

    types: Types = None
    """None where nothing is known, as in a user's own database. SQLite's rules then apply."""
    has_words: bool = False
    """Whether some values are text that is not of its type."""
    is_wide: bool = False
    is_utc: bool = False
    has_json: bool = False
    """Whether a column of several types holds lists or objects."""
    places: int = 0
    """The number of decimal places to show, at least."""
    blank_is_null: bool = False
    """Whether an empty text in its source became NULL."""

    @property
    def family(self) -> str:
        return "unknown" if self.types is None else family(self.types)


class StoredColumn:
    """It converts a column's cells for SQLite, and learns their Kind as it does."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._places: int | None = None
        # An id such as "10115" is a number to a query, but whoever gets it back still expects text.
        came_as_text = column.type == "integer" and column.is_plain and not column.is_in_a_file
        types = INTEGER_AS_TEXT if came_as_text else column.type or "any"
        self._kind = Kind(types, blank_is_null=not column.is_declared)

    @property
    def kind(self) -> Kind:
        """Ask only once every cell has been stored."""
        return replace(self._kind, places=self._places or 0)

    @property
    def declaration(self) -> str:
        """Dates are TEXT: under DATE, `day >= '2024'` would compare text with a number."""
        if self._kind.family in ("integer", "boolean"):
            return "INTEGER"
        if self._kind.family in (*_FRACTIONAL, "duration"):
            return "REAL"
        return "" if self._kind.family == "any" else "TEXT"

    def stored(self, cells: Sequence[Any]) -> Sequence[Stored]:
        own = self._kind.family
        if self._column.is_plain and (parse := self._quick_parser(texts := list(filter(None, cells)))):
            has_gaps = len(texts) < len(cells)
            return [parse(cell) if cell else None for cell in cells] if has_gaps else list(map(parse, cells))
        values = self._column.convert(cells)
        classes = set(map(type, values)) - {type(None)}
        if classes <= {str} and own in ("text", "any"):
            return values
        stored = [to_stored(value, own) for value in values]
        self._learn(values, classes, set(map(type, stored)))
        return stored

    def _quick_parser(self, cells: Sequence[str]) -> Callable[[str], Stored] | None:
        """Plain text needs no detour through Decimal or date."""
        if self._kind.family == "decimal" and max(map(len, cells), default=0) <= _SAFE_DIGITS:
            self._learn_places(cells)
            return float
        parsers: dict[str, Callable[[str], Stored]] = {"integer": int, "date": str}
        return parsers.get(self._kind.family)

    def _learn(self, values: list[Any], classes: set[type], stored_classes: set[type]) -> None:
        own = self._kind.family
        if own == "decimal":
            self._learn_places([format(value, "f") for value in values if isinstance(value, Decimal)])
        is_aware = datetime in classes and any(isinstance(value, datetime) and value.tzinfo for value in values)
        is_stray_text = str in classes or (str in stored_classes and own not in ("date", "datetime", "time"))
        self._kind = replace(
            self._kind,
            has_words=self._kind.has_words or (is_stray_text and own not in ("text", "any", "list", "object", "file")),
            is_wide=self._kind.is_wide
            or bytes in stored_classes
            or (int in classes and any(map(is_too_large, values))),
            is_utc=self._kind.is_utc or is_aware,
            has_json=self._kind.has_json or bool(classes & {list, dict}),
        )

    def _learn_places(self, texts: Sequence[str]) -> None:
        """The fewest that any fraction has, so that 9.50 comes back as 9.50, and 9.5 beside 9.25 as 9.5."""
        joined = "\n".join(texts) + "\n"
        while self._places != 1:
            fewer = "+" if self._places is None else f"{{1,{self._places - 1}}}"
            if not (found := re.search(rf"\.([0-9]{fewer})\n", joined)):
                return
            self._places = len(found[1])


def is_too_large(cell: Any) -> bool:
    """Whether SQLite's own arithmetic and order cannot be trusted with it."""
    return isinstance(cell, bytes) or (isinstance(cell, int) and abs(cell) >= _LARGE)


def to_stored(value: Any, of_family: str = "any") -> Stored:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, float):
        return value
    if isinstance(value, int | Decimal):
        return stored_number(value, is_fractional=of_family in _FRACTIONAL)
    if isinstance(value, datetime):
        with suppress(OverflowError):  # The first and last hours of the calendar have no time in UTC.
            value = value.astimezone(UTC) if value.tzinfo else value
        precision = "milliseconds" if _is_in_milliseconds(value) else "auto"
        return datetime.isoformat(value.replace(tzinfo=None), " ", precision)
    if isinstance(value, date):
        return f"{value} 00:00:00" if of_family == "datetime" else value.isoformat()
    if isinstance(value, time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return dumps(value)


def _is_in_milliseconds(moment: datetime) -> bool:
    """SQLite writes three places for a fraction of a second."""
    return moment.microsecond > 0 and moment.microsecond % 1000 == 0


def stored_number(number: int | Decimal, *, is_fractional: bool) -> Stored:
    if not is_fractional and (isinstance(number, int) or (number.is_finite() and number == number.to_integral_value())):
        whole = int(number)
        return whole if whole in _INTEGERS else format(Decimal(whole), "f").encode()
    number = Decimal(number)
    if Decimal(repr(nearest := float(number))) == number:
        return nearest
    digits = format(number, "f")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits).encode()


def to_value(cell: Stored, kind: Kind) -> Any:
    """A result's cell as a Python value. One that does not fit its kind stays as SQLite has it."""
    own = kind.family
    if isinstance(cell, bytes):
        cell = _wide_number(cell, own)
    if cell is None:
        return None
    if isinstance(cell, str):
        return _text_to_value(cell, kind)
    if own == "boolean" and cell in (0, 1):
        return bool(cell)
    if own == "decimal":
        return padded(Decimal(str(cell).removesuffix(".0")), kind.places)
    if own == "duration":
        with suppress(OverflowError):
            return timedelta(seconds=float(cell))
    return cell


def _wide_number(digits: bytes, of_family: str) -> Any:
    """A blob that the query itself made is shown as SQL would write it."""
    is_number = digits.lstrip(b"-").replace(b".", b"", 1).isdigit() and len(digits) >= _SAFE_DIGITS
    if not is_number or of_family == "unknown":
        return shown_blob(digits)
    number = Decimal(digits.decode())
    return number if of_family == "decimal" or b"." in digits else int(number)


def _text_to_value(text: str, kind: Kind) -> Any:
    if kind.family in ("list", "object", "file") or (kind.has_json and text.startswith(("[", "{"))):
        with suppress(ValueError):
            return restored(loads(text), kind.types)
    if kind.family not in ("date", "datetime", "time"):
        return text
    value = restored(text, kind.types)
    return value.replace(tzinfo=UTC) if kind.is_utc and isinstance(value, datetime) and not value.tzinfo else value

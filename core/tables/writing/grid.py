"""What is written: the names and types of some columns, and rows of values."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from planact.core.data.files import File, is_reference, with_names
from planact.core.data.json import dumps, jsonable
from planact.core.tables.marks import Mark
from planact.core.tables.types import Types


class Grid(NamedTuple):
    names: Sequence[str]
    types: Sequence[Types]
    rows: Sequence[Sequence[Any]]
    marks: Sequence[Mapping[str, Mark]] = ()
    """For each row, by column, if there are any."""


def text_of(value: Any) -> str:
    """A value as a cell of a text file has it, in a form that spreadsheets and the reader both understand."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, timedelta):
        return _clock(value)
    if isinstance(value, int | float | date | time):
        return str(value)
    if isinstance(value, File) or is_reference(value):
        return (value if isinstance(value, File) else File.from_reference(value)).label
    return dumps(with_names(jsonable(value)))


def _clock(length: timedelta) -> str:
    """Such as 37:30:00."""
    minutes, rest = divmod(abs(length), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}".rstrip("0") if rest.microseconds else ""
    sign = "-" if length < timedelta(0) else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"

"""A data file as sheets of cells, whatever its format."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath

from planact.core.data.decoding import decode
from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.data.tables import as_records
from planact.core.errors import require
from planact.core.tables.cells import Cell
from planact.core.tables.reading.delimited import delimited_sheet
from planact.core.tables.reading.sheet import Line, Sheet
from planact.core.tables.reading.workbooks import workbook_sheets
from planact.core.tables.records import Fields, value_under

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet", ".json", ".jsonl", ".ndjson")

_NO_TABLES = {
    b"\x1f\x8b": "it is compressed: unpack it",
    b"%PDF": "it is a PDF: give it to researcher()",
    b"SQLite format 3\0": "it is a SQLite database: give it to analyst()",
}
_SPACE = re.compile(r"[\s\ufeff]*")
_AS_THEY_ARE = (str, int, bool, Decimal, date, datetime, time, timedelta)


def sheets_of(data: bytes, name: str, encoding: str | None) -> list[Sheet]:
    """The content tells the format, since exports often have the wrong extension. Reading raises ValueError."""
    for signature, problem in _NO_TABLES.items():
        if data.startswith(signature):
            raise ValueError(problem)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook_sheets(data)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return [Sheet(_parquet_lines(data), decimal=".", is_plain=True, has_types=True)]
    text, notice = decode(data, encoding)
    text = unicodedata.normalize("NFC", text)  # A Mac may write ö as two characters, which no query would match.
    start = "".join(text[:1000].split())
    if start.startswith(("<!", "<?xml", "<html", "<table")):
        raise ValueError("it is HTML or XML, not a table: save it as xlsx or CSV")
    is_json = start.startswith(('{"', "[{")) or PurePath(name).suffix.lower() in (".json", ".jsonl", ".ndjson")
    sheets = _json_sheets(text) if is_json else [delimited_sheet(text)]
    return [sheet._replace(notices=[notice, *sheet.notices]) for sheet in sheets] if notice else sheets


def _parquet_lines(data: bytes) -> Iterator[Line]:
    file = require("pyarrow.parquet", "parquet", "Reading a Parquet file").ParquetFile(io.BytesIO(data))
    yield 0, file.schema_arrow.names
    batches = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches())
    rows = (row for batch in batches for row in zip(*batch, strict=True))
    yield from enumerate(([_parquet_cell(value) for value in row] for row in rows), 1)


def _parquet_cell(value: object) -> Cell:
    if type(value) not in _AS_THEY_ARE:
        value = jsonable(value)
    return "" if value is None else value


def _json_sheets(text: str) -> list[Sheet]:
    """A list of objects, an object on each line, or an object that holds such lists, each of which is a table."""
    values = _json_values(text)
    lists = dict(_lists_in(values[0])) if len(values) == 1 else {}
    if not (lists := lists or dict(_lists_in(values))):
        raise ValueError("it does not hold a list of objects")
    return [Sheet(_record_lines(records), name, ".", is_plain=True, has_types=True) for name, records in lists.items()]


def _json_values(text: str) -> list[Json]:
    """One after another, as in JSON Lines."""
    decoder, values, position = json.JSONDecoder(), [], _after_space(text, 0)
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            values.append(value)
            position = _after_space(text, end)
        checked: list[Json] = jsonable(values)
    except json.JSONDecodeError as error:
        # In JSON Lines, the decoder notices a line that was cut short only when it reaches the next.
        line = len(re.findall(r"\r\n?|\n", text[: position if values else error.pos])) + 1
        raise ValueError(f"line {line} is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise ValueError("it is nested more than 200 deep, or has a number of over 4,300 digits") from None
    return checked


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _lists_in(value: Json, path: str = "") -> Iterator[tuple[str, list[JsonObject]]]:
    value = as_records(value)
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lists_in(inner, f"{path} {name}".strip())
    elif isinstance(value, list) and any(value) and all(isinstance(entry, dict) for entry in value):
        yield path, value


def _record_lines(records: list[JsonObject]) -> Iterator[Line]:
    fields = Fields()
    for record in records:
        fields.add(record)
    columns = fields.columns()
    yield 0, list(columns)
    for number, record in enumerate(records, 1):
        values = (record[name] if name in record else value_under(record, each) for name, each in columns.items())
        yield number, ["" if value is None else value for value in values]

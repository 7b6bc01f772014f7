"""A data file as sheets of cells, whatever its format."""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

from planact.core.data.decoding import decode
from planact.core.data.json import Json, as_text, jsonable
from planact.core.data.tables import as_records
from planact.core.errors import require
from planact.roles.builtin.data.cells import Cell, Row, Sheet
from planact.roles.builtin.data.delimited import delimited_sheet
from planact.roles.builtin.data.workbooks import workbook_sheets

_UNREADABLE = {b"\x1f\x8b": "it is compressed: unpack it", b"%PDF": "it is a PDF: give it to researcher()"}
_NEXT_OBJECT = re.compile(r"(?<=})(?=[ \t]*[\r\n]\s*{)")  # in JSON Lines; a string cannot hold a line break


def sheets_of(path: Path, encoding: str | None) -> Iterable[Sheet]:
    """The content tells the format, since exports often have the wrong extension. Reading raises ValueError."""
    data = path.read_bytes()
    for signature, problem in _UNREADABLE.items():
        if data.startswith(signature):
            raise ValueError(problem)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook_sheets(data)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return [Sheet(_parquet_rows(data), decimal=".", plain=True)]
    text, notice = decode(data, encoding)
    if (start := "".join(text[:1000].split())).startswith(("<!", "<?xml", "<html", "<table")):
        raise ValueError("it is HTML or XML, not a table: save it as xlsx or CSV")
    is_json = start.startswith(('{"', "[{")) or path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return [sheet._replace(notice=notice) for sheet in (_json_sheets(text) if is_json else [delimited_sheet(text)])]


def _parquet_rows(data: bytes) -> Iterator[Row]:
    table = require("pyarrow.parquet", "parquet", "Reading a Parquet file").ParquetFile(io.BytesIO(data))
    yield 0, table.schema_arrow.names
    columns = ([column.to_pylist() for column in batch.columns] for batch in table.iter_batches())
    yield from enumerate(([*map(_cell, row)] for batch in columns for row in zip(*batch, strict=True)), 1)


def _json_sheets(text: str) -> list[Sheet]:
    """A list of objects, an object on each line, or an object that holds such lists, each of which is a table."""
    try:
        values = json.loads(f"[{_NEXT_OBJECT.sub(',', text.rstrip())}]")
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    if not (lists := dict(_lists_in(values[0] if len(values) == 1 else values)) or dict(_lists_in(values))):
        raise ValueError("it does not hold a list of objects")
    return [Sheet(_record_rows(lists[name]), name if len(lists) > 1 else "", ".", plain=True) for name in lists]


def _lists_in(value: Json, path: str = "") -> Iterator[tuple[str, list[dict[str, object]]]]:
    if isinstance(value := as_records(value), dict):
        for name, inner in value.items():
            yield from _lists_in(inner, f"{path} {name}".strip())
    elif isinstance(value, list) and any(value) and all(isinstance(entry, dict) for entry in value):
        yield path, value


def _record_rows(records: list[dict[str, object]]) -> Iterator[Row]:
    names = list(dict.fromkeys(name for record in records for name in record))
    yield 0, [*names]
    yield from enumerate(([_cell(record.get(name)) for name in names] for record in records), 1)


def _cell(value: object) -> Cell:
    if isinstance(value, int):
        return int(value) if abs(value) < 2**63 else str(value)
    if isinstance(value, float | Decimal):
        return "" if math.isnan(value) else float(value)
    return "" if value is None else as_text(jsonable(value))

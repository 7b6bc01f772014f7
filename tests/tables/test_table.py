"""Tables from Python's values, and how their types travel beside JSON."""

import csv
import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest
from pydantic import BaseModel

from planact import ConfigError, File, Table
from planact.core.data.json import dumps
from planact.core.data.values import to_json
from planact.core.llm.tokens import estimate_tokens
from planact.core.tables.preview import preview
from planact.core.tables.types import types_at, types_of_schema

ROW = {
    "name": "Ann",
    "wei": 10**30,
    "share": 0.25,
    "owes": Decimal("9.50"),
    "paid": True,
    "due": date(2026, 1, 31),
    "at": datetime(2026, 1, 31, 8, 0, 0, 500, UTC),
    "opens": time(9, 30),
    "took": timedelta(days=400, seconds=1.5),
    "lines": [{"price": Decimal("1.10")}],
    "scan": File(b"words", "a.txt"),
}


class Line(BaseModel):
    sku: str
    price: Decimal
    inner: "list[Line]" = []


def test_every_type_comes_back_from_json():
    table = Table([ROW, dict.fromkeys(ROW)])
    recorded = to_json({"t": table})
    again = Table.from_json(recorded.value["t"], recorded.types["t"], recorded.files)
    assert repr(again.rows) == repr(table.rows) == repr([ROW, dict.fromkeys(ROW)])
    assert again.rows[0]["scan"].data == b"words"
    assert list(table.types.values()) == [
        "text", "integer", "number", "decimal", "boolean", "date", "datetime", "time", "duration",
        [{"price": "decimal"}], "file",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("value", "types"),
    [
        ({"a": ["1", 2, 2.5, None, True]}, None),
        ([Decimal(1), 2], ["decimal"]),
        ([date(2026, 1, 1), Decimal(1)], ["any"]),
        ([{"a": date(2026, 1, 1)}, {"b": uuid.uuid4()}], [{"a": "date", "b": "text"}]),
        (enum.Enum("Code", {"one": "1"}).one, "text"),
        ({str(n): Decimal(n) for n in range(500)}, {"*": "decimal"}),
        (Line(sku="1", price=1), {"sku": "text", "price": "decimal", "inner": [None]}),
    ],
)
def test_only_what_json_does_not_say_is_recorded(value, types):
    assert to_json(value).types == types


def test_a_schema_gives_types_and_a_path_leads_into_them():
    day = {"type": ["string", "null"], "format": "date"}
    types = types_of_schema({"type": "array", "items": {"properties": {"day": day, "topic": {"enum": ["1", "2"]}}}})
    assert types == [{"day": "date", "topic": "text"}]
    assert (types_at(types, ["*", "day"]), types_at(types, ["0", "topic"])) == (["date"], "text")


def test_text_with_no_type_is_read_as_a_files_is():
    lines = [
        "code,version,amount,day,cost,when",
        "0101,3.1,9,2026-01-31,$4.50,01/02/2026",
        "7,3.10,,,soon,",
        ",,1,,$2,",
    ]
    table = Table(csv.DictReader(lines))
    assert [list(row.values()) for row in table.rows] == [
        ["0101", "3.1", 9, date(2026, 1, 31), Decimal("4.50"), "01/02/2026"],
        ["7", "3.10", None, None, "soon", None],
        [None, None, 1, None, 2, None],
    ]
    assert table.types["cost"] == "decimal in $"
    assert any("may have the day or the month first" in note for note in table.notes)


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_frame_keeps_its_types_and_its_columns(frame):
    columns = {"zip": ["10115", None], "n": [1, 2], "owes": [Decimal("1.50"), None]}
    assert Table(frame(columns)).rows[0] == {"zip": "10115", "n": 1, "owes": Decimal("1.50")}
    assert Table(frame({name: [] for name in columns})).columns == list(columns)


def test_whole_numbers_stay_whole_in_pandas():
    frame = Table([{"id": 2**60 + 1, "owes": Decimal("0.10")}, {"id": None}]).to_pandas()
    assert (frame["id"][0], frame["owes"][0]) == (2**60 + 1, Decimal("0.10"))


def test_fields_that_differ_only_by_case_are_one_column_unless_a_row_has_both():
    assert Table([{"Total": 1}, {"total": 2}]).rows == [{"Total": 1}, {"Total": 2}]
    assert Table([{"a": 1, "A": 2}]).rows == [{"a": 1, "A": 2}]


@pytest.mark.parametrize(
    ("rows", "message"), [("a.csv", "Table.read"), ({"a": [1]}, "type dict"), ([object()], "holds")]
)
def test_what_is_no_table_is_refused(rows, message):
    with pytest.raises(ConfigError, match=message):
        Table(rows)


@pytest.mark.parametrize(("width", "cell"), [(2, "word " * 5000), (30, "长文本" * 90), (1500, 1.5), (9, ROW)], ids=type)
def test_a_preview_is_small_at_any_width(width, cell):
    shown = preview(Table([{f"Column {n}": cell for n in range(width)}] * 20).records())
    assert estimate_tokens(dumps(shown)) < 1000
    assert (shown["rows"], len(shown["columns"]) + shown.get("more columns", 0)) == (20, width)
    assert "Column 0" in shown["first rows"][0]

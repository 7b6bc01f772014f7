"""`Table.save`."""

import csv
import datetime as dt
from decimal import Decimal

import openpyxl
import pytest

from planact import ConfigError, File, Table

CELLS = [
    ["day", "price", "figure", "code", "note", "ok", "share"],
    ["31.01.2026", "1.234,50 €", "-1,5e-3", "007", "-", "TRUE", "12 %"],
    ["03.02.2026", "n/a", "-,25", "12", "+49 30 123", "false", "7 %"],
]


def german():
    return Table.read(File("\n".join(map(";".join, CELLS)).encode(), "t.csv"))


def test_the_cells_of_a_text_file_come_out_as_they_went_in(tmp_path):
    table = german()
    assert table.rows[0]["price"] == Decimal("1234.50")
    with table.save(tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == CELLS


def test_a_cell_that_was_changed_or_moved_is_saved_as_it_now_is(tmp_path):
    table = german()
    table.rows.reverse()
    table.rows[1]["price"] = Decimal("2.00")
    assert [row["price"] for row in Table.read(table.save(tmp_path / "t.csv")).rows] == [None, 2]


def test_a_workbook_has_real_values_with_their_units_and_a_header_that_stays(tmp_path):
    sheet = openpyxl.load_workbook(german().save(tmp_path / "t.xlsx")).active
    assert [cell.value for cell in sheet[2]] == [dt.datetime(2026, 1, 31), 1234.5, -0.0015, "007", "-", True, 12]
    assert (sheet["B2"].number_format, sheet["B3"].value, sheet.freeze_panes) == ('0.00" €"', "n/a", "A2")
    assert sheet.column_dimensions["A"].width > len("2026-01-31") > sheet.column_dimensions["D"].width


def test_what_a_workbook_cannot_hold_is_text_in_it_and_reads_back_exactly(tmp_path):
    row = {
        "wei": 10**21 + 1,
        "long": Decimal("12345678901234567890.12"),
        "float": 0.1 + 0.2,
        "zoned": dt.datetime(2026, 1, 31, 8, tzinfo=dt.UTC),
        "old": dt.date(1850, 1, 1),
        "back": dt.timedelta(minutes=-5),
        "odd": " =A1\r\n\x07_x0041_ ",
        "tags": ["a", "b"],
        "site": {"city": "Oslo"},
    }
    assert Table.read(Table([row]).save(tmp_path / "t.xlsx"), "Sheet").rows == [row]


def test_a_list_of_records_gets_a_sheet_of_its_own(tmp_path):
    lines = [{"sku": "mug", "price": Decimal("9.50")}, {"sku": "pot", "price": Decimal("20.00")}]
    book = openpyxl.load_workbook(
        Table([{"id": "A", "lines": []}, {"id": "B", "lines": lines}]).save(tmp_path / "t.xlsx")
    )
    assert list(book.active.values) == [("id", "lines"), ("A", None), ("B", "2 on the sheet lines")]
    assert list(book["lines"].values) == [("row", "id", "sku", "price"), (3, "B", "mug", 9.5), (3, "B", "pot", 20)]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_an_empty_table_keeps_its_columns(tmp_path, name):
    table = Table.read(Table({"columns": ["a", "b"], "rows": []}).save(tmp_path / name))
    assert (table.columns, len(table)) == (["a", "b"], 0)
    assert Table([]).save(tmp_path / name).exists()


def test_a_save_that_cannot_be_whole_leaves_the_old_file(tmp_path):
    (path := tmp_path / "t.xlsx").write_text("a\n1\n")
    for table, target, message in [
        (Table([{"a": "x" * 40_000}]), path, "'a' in row 1 is longer"),
        (Table.read(path), path, "was read from it"),
        (Table([]), tmp_path / "t.txt", "ends in one of"),
    ]:
        with pytest.raises(ConfigError, match=message):
            table.save(target)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["a\n1\n"]

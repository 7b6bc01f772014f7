"""Workbooks, JSON and Parquet; folders; and tables that are loaded once."""

import json
import logging
import sys
import zipfile
from datetime import date, timedelta
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
import xlwt

from planact import PlanactError, Table
from planact.roles import analyst
from support.specialists import first_table, notes_of, tools_of

RECORDS = [{"city": "Köln", "zip": "01067", "n": 1234.5}, {"city": "Leeds", "zip": "20095", "n": -7}]
ROWS = [[*RECORDS[0]], *([*record.values()] for record in RECORDS)]


def xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("Sales")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            sheet.write(row + 1, column + 1, cell)
    book.save(path)


def ods(path):
    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        return f'<table:table-cell office:value-type="{kind}" office:{"string-" * (kind == "string")}value="{value}"/>'

    packed(path, "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS))


def packed(path, rows):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Sales">{rows}</table:table>')


def xlsx(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


WRITERS = {
    "t.xls": xls,
    "t.ods": ods,
    "t.parquet": lambda path: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path),
    "t.json": lambda path: path.write_text(json.dumps(RECORDS, indent=2), encoding="utf-16"),
    "wrapped.json": lambda path: path.write_text(json.dumps({"count": 2, "data": RECORDS})),
    "nested.json": lambda path: path.write_text(json.dumps({"meta": {"page": 1}, "data": {"items": RECORDS}})),
    "result.json": lambda path: path.write_text(json.dumps({"columns": ROWS[0], "rows": ROWS[1:]})),
    "t.jsonl": lambda path: path.write_text("\r\n\r\n".join(map(json.dumps, RECORDS))),
    "mac.jsonl": lambda path: path.write_text("\r".join(map(json.dumps, RECORDS))),
    "misnamed.csv": lambda path: xlsx(path, ROWS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_records(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert first_table(tmp_path / name) == (RECORDS, [])
    assert Table.read(tmp_path / name).rows == RECORDS


def test_typed_and_nested_values_become_what_sql_can_use(tmp_path):
    record = {"day": date(2026, 1, 31), "price": Decimal("1.234"), "paid": True, "tags": ["a"], "gap": float("nan")}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), path := tmp_path / "t.parquet")
    assert first_table(path)[0] == [{"day": "2026-01-31", "price": 1.234, "paid": 1, "tags": '["a"]', "gap": None}]


def test_a_merged_label_holds_for_its_rows_and_a_merged_amount_counts_once(tmp_path):
    rows = [["Report"], ["region", "Sales", None], [None, "shop", "rent"], ["North", "A", 10], [None, "B"]]
    records, _ = first_table(xlsx(tmp_path / "t.xlsx", rows, "A1:C1", "A2:A3", "B2:C2", "A4:A5", "C4:C5"))
    assert [list(record.values()) for record in records] == [["North", "A", 10], ["North", "B", None]]
    assert list(records[0]) == ["region", "Sales shop", "Sales rent"]


def test_one_mistyped_cell_leaves_the_others_numbers(tmp_path):
    records, notes = first_table(xlsx(tmp_path / "t.xlsx", [["price"], [12.5], [1300], ["1.5.2"]]))
    assert [record["price"] for record in records] == [12.5, 1300, "1.5.2"]
    assert "'1.5.2' on line 4" in notes[0]


def test_an_ods_files_durations_are_read_on_both_sides_of_a_day(tmp_path):
    cells = ['office:value-type="string" office:string-value="took"']
    cells += [f'office:value-type="time" office:time-value="PT{hours}H30M00S"' for hours in ("01", "30")]
    packed(
        tmp_path / "t.ods", "".join(f"<table:table-row><table:table-cell {each}/></table:table-row>" for each in cells)
    )
    assert [row["took"] for row in Table.read(tmp_path / "t.ods")] == [timedelta(hours=1.5), timedelta(hours=30.5)]


def test_durations_are_hours(tmp_path):
    rows = [["job", "time"], ["A", timedelta(hours=9, minutes=7.5)], ["B", timedelta(hours=37.5)]]
    records, notes = first_table(xlsx(tmp_path / "t.xlsx", rows))
    assert ([record["time"] for record in records], notes) == ([9.125, 37.5], ["time is in hours"])


def test_formulas_that_were_never_calculated_are_calculated(tmp_path):
    rows = [["a", "n", "twice"], ["A", 10, "=B2*2"], ["B", 25, "=B3*2"], ["C", 4, "=NOSUCH(B4)"]]
    with xlsxwriter.Workbook(zeros := tmp_path / "zeros.xlsx") as book:  # which writes 0 as each result
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    for path in (zeros, xlsx(tmp_path / "blank.xlsx", rows)):
        records, notes = first_table(path)
        assert [record["twice"] for record in records] == [20, 50, None]
        assert "'#NAME?' on line 4" in notes[0]
    with pytest.raises(PlanactError, match="formulas were never calculated"):
        Table.read(xlsx(tmp_path / "linked.xlsx", [["n"], ["=[1]Other!A1"]]))


def test_results_that_a_spreadsheet_saved_are_kept_also_where_one_is_empty_text(tmp_path):
    with zipfile.ZipFile(xlsx(tmp_path / "a.xlsx", [["a", "n"], ["A", "=[1]Other!A1"], ["B", '=""']])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path := tmp_path / "saved.xlsx", "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml.replace(b"A1</f><v></v>", b"A1</f><v>7</v>").replace(b'"B3"', b'"B3" t="str"'))
    assert first_table(path)[0] == [{"a": "A", "n": 7}, {"a": "B", "n": None}]


async def test_a_folder_reads_what_it_can_and_names_the_rest(tmp_path, caplog, monkeypatch):
    (tmp_path / "old").mkdir()
    files = {"sales.csv": "n\n1\n", "old/sales.csv": "n\n2\n", "sales.json": '[{"n": 3}]', "empty.csv": "", "a.png": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    WRITERS["t.parquet"](tmp_path / "t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    async with tools_of(analyst(tmp_path)) as tools:
        assert await tools.rows("SELECT * FROM sales, old_sales, sales_json") == [[1, 2, 3]]
    for told in (caplog.text, await notes_of(analyst(tmp_path))):
        assert "empty.csv was not read: it is empty" in told
        assert "a.png was not read" in told
        assert "t.parquet was not read: Reading a Parquet file needs the 'parquet' extra" in told


async def test_a_folder_in_which_nothing_can_be_read_is_an_error(tmp_path):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(PlanactError, match=r"no data\. empty\.csv was not read"):
        await notes_of(analyst(tmp_path))


async def test_a_file_is_loaded_again_only_when_it_or_its_cached_copy_changes(tmp_path, caplog):
    (data := tmp_path / "data").mkdir()
    for name in "ab":
        (data / f"{name}.csv").write_text("n\n1\n")

    async def start():
        caplog.clear()
        with caplog.at_level(logging.INFO, "planact.roles"):
            async with tools_of(analyst(data, cache_dir=tmp_path / "cache")) as tools:
                return await tools.rows("SELECT * FROM a, b"), [line for line in caplog.messages if "Loading" in line]

    assert await start() == ([[1, 1]], ["Loading a.csv", "Loading b.csv"])
    assert await start() == ([[1, 1]], [])
    (data / "b.csv").write_text("n\n22\n")
    assert await start() == ([[1, 22]], ["Loading b.csv"])
    cached = list((tmp_path / "cache").iterdir())
    assert [file.stat().st_mode & 0o077 for file in cached] == [0, 0]
    for file in cached:
        file.write_bytes(b"rubbish" * 1000)
    assert await start() == ([[1, 22]], ["Loading a.csv", "Loading b.csv"])


async def test_the_schema_comes_with_sample_values_also_where_nothing_can_be_cached(tmp_path):
    (path := tmp_path / "t.csv").write_text("status,n\nPaid,7\nOn hold,5\nPaid,4\n")
    assert "t: status 'Paid', 'On hold'; n 7…" in await notes_of(analyst(path, cache_dir=path / "cache"))

"""`Table.read`, and the layouts that look like others."""

import datetime as dt
import warnings
from decimal import Decimal

import openpyxl
import pytest

from planact import ConfigError, File, Table


def read(lines, **options):
    with warnings.catch_warnings(action="ignore"):
        return Table.read(File(lines.replace(" / ", "\n").encode(), "t.csv"), **options)


def grid(table):
    return [table.columns, *(list(row.values()) for row in table.rows)]


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


MAIN = "day,who,n / 2026-02-01,Ann,8 / 2026-02-02,Shop,-3 / 2026-02-03,Bo,4"


@pytest.mark.parametrize(
    "above",
    [
        "Account,,Figure / Brought forward,,10.00 / Paid in,,8.00 / Carried forward,,15.00",
        "Item,Figure / Opening balance,10 / In,12 / Out,-3 / Closing balance,19",
        "Report,Sales / Year,2026 / Month,2",
        "Report,Sales / Region,All / Made,01/02/2026",
        "Orders,Revenue,Largest / 3,9,8",
        "Account:,Sample / Opening:,10 / Closing:,27",
    ],
)
def test_the_table_under_a_summary_is_the_one_that_is_read(above):
    table = read(f"{above} /  / {MAIN}")
    assert grid(table) == grid(read(MAIN))
    assert above.partition(",")[0] in " ".join(table.notes)


@pytest.mark.parametrize(
    ("lines", "first", "second"),
    [
        ("a,b,n / A,x,1 / B,y,5 /  / Mug,7 / Pot,9", 2, [["Mug", 7], ["Pot", 9]]),
        ("a,n / A,1 / B,5 /  / 7,Mug / 9,Pot", 2, [[7, "Mug"], [9, "Pot"]]),
        ("a,n / A,1 / B,5 /  / Mug,red,7 / Pot,blue,9", 2, [["Mug", "red", 7], ["Pot", "blue", 9]]),
        ("a,b,c / A,x,p / B,y,q /  / item,kind,n / Mug,r,7 / Pot,s,9", 2, [["Mug", "r", 7], ["Pot", "s", 9]]),
    ],
)
def test_a_second_table_is_named_and_can_be_asked_for(lines, first, second):
    assert (len(read(lines)), "only the first table was read, and not '2'" in read(lines).notes[-1]) == (first, True)
    assert grid(read(lines, sheet="2"))[1:] == second


def test_rows_under_one_blank_line_may_be_another_table_and_that_is_said():
    assert "from line 6 stand under a blank row" in read("a,n / A,1 / B,5 / C,9 /  / Mug,7 / Pot,11").notes[0]
    assert len(read("a,n / A,1 / B,5 /  / Car,TBD / D,9")) == 4


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("name / Smith, John / Doe, Jane", [["name"], ["Smith, John"], ["Doe, Jane"]]),
        (
            "at / 1 High St, Leeds / 2 Low St, Old Town, York",
            [["at"], ["1 High St, Leeds"], ["2 Low St, Old Town, York"]],
        ),
        ("Sales / who, n / Ann, 1 / Bo, 5", [["who", "n"], ["Ann", 1], ["Bo", 5]]),
        ("Readings / 1.5,20 / 2.5,31", [["column_1", "column_2"], [Decimal("1.5"), 20], [Decimal("2.5"), 31]]),
        ("Tickets /  / text / late / lost", [["text"], ["late"], ["lost"]]),
        ('a,n / "Mini" fan,2 / 12" pan,5', [["a", "n"], ['"Mini" fan', 2], ['12" pan', 5]]),
        ('a,b / "He said "no", twice",x', None),
        ('a,b / "A "big" one, red","x\ny"', [["a", "b"], ['A "big" one, red', "x\ny"]]),
        (
            "text,topic / Late again, / Note: it came broken,",
            [["text", "topic"], ["Late again", None], ["Note: it came broken", None]],
        ),
        (
            "Updated on:,,today / a,n,p,p / A,1,x,y / B,5,x,",
            [["a", "n", "p", "p_4"], ["A", 1, "x", "y"], ["B", 5, "x", None]],
        ),
        ("a,ok / x,TRUE / y,false", [["a", "ok"], ["x", True], ["y", False]]),
    ],
)
def test_an_ordinary_file_is_read_as_it_was_meant_or_refused(lines, expected):
    if expected is None:
        with pytest.raises(ConfigError, match="line 2"):
            read(lines)
    else:
        assert grid(read(lines)) == expected


@pytest.mark.parametrize(
    "day",
    [
        "3 février 2026",
        "3. Februar 2026",
        "3 de febrero de 2026",
        "03-févr.-26",
        "3 lutego 2026",
        "3 февраля 2026 г.",
        "3 Şubat 2026",
    ],
)
def test_a_month_is_known_in_other_languages(day):
    assert read(f"day;n / {day};1").rows[0]["day"] == dt.date(2026, 2, 3)


def test_a_workbooks_cells_keep_their_types_and_other_sheets_are_named(tmp_path):
    row = [dt.date(2026, 3, 1), dt.datetime(2026, 3, 1, 8), True, dt.timedelta(hours=30), dt.time(9, 30), 2.5, "007"]
    path = workbook(
        tmp_path / "t.xlsx", About=[["Exported today"]], January=[list("abcdefg"), row], February=[["n"], [1]]
    )
    with pytest.warns(UserWarning, match="only the sheet 'January' was read, and not 'About', 'February'"):
        assert repr(grid(Table.read(path))[1]) == repr(row)
    assert Table.read(path, "february").rows == [{"n": 1}]
    with pytest.raises(ConfigError, match="did you mean 'February'"):
        Table.read(path, sheet="Febuary")


def test_a_folder_is_a_table_of_its_files(tmp_path):
    (tmp_path / "q3").mkdir()
    (tmp_path / "q3" / "a.txt").write_text("words")
    for table in (Table.read(tmp_path), Table.read(f"{tmp_path}/**/*.txt")):
        assert [(row["name"], row["file"].data) for row in table.rows] == [("q3/a.txt", b"words")]


@pytest.mark.parametrize("label", ["Total", ""])
@pytest.mark.parametrize("every", [30, 4000, 12_000])
def test_a_long_tables_totals_are_found_too(label, every):
    amounts, lines = [100 + n * 7919 % 1000 for n in range(12_000)], ["id,n"]
    for start in range(0, len(amounts), every):
        group = amounts[start : start + every]
        lines += [*(f"x,{amount}" for amount in group), f"{label},{sum(group)}"]
    assert [row["n"] for row in read(" / ".join(lines)).rows] == amounts


def test_input_past_a_limit_is_refused_at_once(tmp_path):
    with pytest.raises(ConfigError, match="nested more than 200 deep"):
        Table.read(File(b'[{"a":' + b"[" * 5000 + b"]" * 5000 + b"}]", "t.json"))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ConfigError, match="far from the table"):
        Table.read(tmp_path / "t.xlsx")
    with pytest.raises(ConfigError, match="line 2 is not valid JSON"):
        Table.read(File(b'{"a": 1}\n{"a": 2,\n{"a": 3}\n', "t.jsonl"))


def test_a_pasted_space_is_a_space_to_a_query_and_is_saved_as_it_came():
    table = read("city,n / New\xa0York,1")
    assert (table.rows[0]["city"], "New\xa0York" in table.encoded(".csv").decode()) == ("New York", True)


def test_one_stray_nul_does_not_make_utf_8_a_wide_encoding():
    assert read("Café Zoë / Thé à 5 € crème brûlée.\0 /   indented / ").columns == ["Café Zoë"]


@pytest.mark.parametrize(
    "lines",
    [
        ["The kettle broke after two days.", "Never arrived!"],
        ["ann@example.com", "bob@example.com"],
        ["Ann,https://example.com/a", "Bob,https://example.com/b"],
    ],
)
def test_a_list_of_texts_with_no_header_keeps_its_first_row(lines):
    with pytest.warns(UserWarning, match="there is no header"):
        assert len(Table.read(File("\n".join(lines).encode(), name="list.csv"))) == 2
    asked = Table.read(File(f"What did you think of it?\n{lines[1].split(',')[0]}".encode(), name="list.csv"))
    assert asked.columns == ["What did you think of it?"]

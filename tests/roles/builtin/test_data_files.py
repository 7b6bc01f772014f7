import csv
import logging
from datetime import date
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planact import PlanactError
from planact.core.tables.cells import read
from planact.roles import analyst
from support.specialists import notes_of, tools_of

CLEAN = "day,city,zip,amount\n2026-01-31,Köln,01067,1234.5\n2026-02-03,Leeds,20095,-7\n"
TABLE = {
    "columns": ["day", "city", "zip", "amount"],
    "rows": [["2026-01-31", "Köln", "01067", 1234.5], ["2026-02-03", "Leeds", "20095", -7]],
}


def with_dates(first, second):
    return CLEAN.replace("2026-01-31", first).replace("2026-02-03", second)


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "bars": CLEAN.replace(",", "|"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "German": with_dates("31.01.2026", "03.02.2026").replace(",", ";").replace("1234.5", "1.234,50"),
    "American": with_dates("1/31/2026", "2/3/2026").replace("1234.5", '"$1,234.50"').replace("-7", "($7)"),
    "British": with_dates("31/01/26", "03/02/26"),
    "Chinese dates": with_dates("2026年1月31日", "2026年2月3日"),
    "month names": with_dates("31-Jan-26", '"February 3, 2026"'),
    "titles": "Sales, by city\nExported,2026-03-01\n\n" + CLEAN,
    "units": CLEAN.replace("amount\n", "amount\n,,-,EUR\n"),
    "blank rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "totals and notes": CLEAN + "Total,,,1227.5\n\nSource: the ledger\n",
    "header repeated": CLEAN + CLEAN.splitlines()[0],
}


def saved(folder, content, name="sales.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


async def table_in(path, table="sales", **options):
    async with tools_of(analyst(path, **options)) as tools:
        return await tools.call("sql_query", sql=f"SELECT * FROM {table}")


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_a_file_reads_like_a_clean_one_however_it_was_saved(tmp_path, spelling):
    assert await table_in(saved(tmp_path, SPELLINGS[spelling])) == TABLE


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("地区,销售额\n华北,12\n西南,7\n".encode("gbk"), ["地区", "销售额"], [["华北", 12], ["西南", 7]]),
        ("Größe;Preis\nM;12,50\xa0€\n".encode("cp1252"), ["Größe", "Preis"], [["M", 12.5]]),
        ("name,note\nAnn,hi\n\nBob\n", ["name", "note"], [["Ann", "hi"], ["Bob", None]]),
        ("q,a\nwhat,yes\n\nwhy,no\nwho,5\n", ["q", "a"], [["what", "yes"], ["why", "no"], ["who", "5"]]),
        ("a,,c\nAnn,x,y\nBob,1,2\n", ["a", "column_2", "c"], [["Ann", "x", "y"], ["Bob", "1", "2"]]),
        pytest.param("a,b\n1," + "x" * 200_000, ["a", "b"], [[1, "x" * 200_000]], id="long text"),
        ("city,n\nNew\xa0York,1\n", ["city", "n"], [["New York", 1]]),
        ("at,n\n2026-01-31T18:05:00Z,1\n", ["at", "n"], [["2026-01-31 18:05:00Z", 1]]),
        ("price\n1,5\n2,25\n", ["price"], [[1.5], [2.25]]),
        ("region,2025,2026\nWest,1,2\n", ["region", "2025", "2026"], [["West", 1, 2]]),
        ("term,5%,10%\n12,$120,$240\n", ["term", "5%", "10%"], [[12, 120, 240]]),
        ("part,100 g\nfat,3 g\n", ["part", "100 g"], [["fat", 3]]),
        ("West,kr 12\nEast,kr 3\n", ["column_1", "column_2"], [["West", 12], ["East", 3]]),
        ("part,n\n12.34.567,0\n", ["part", "n"], [["12.34.567", 0]]),
        ("a,b\n", ["a", "b"], []),
        ("Sales; all shops\na,n (EUR; net)\nx,1\ny,5\n", ["a", "n (EUR; net)"], [["x", 1], ["y", 5]]),
        ("a;n;b\nx;1,5\ny;2,5;ok\nz;4,5\n", ["a", "n", "b"], [["x", 1.5, None], ["y", 2.5, "ok"], ["z", 4.5, None]]),
        ('a;b\n1;"A, B\nC, D\nE, F\nG, H"\n', ["a", "b"], [[1, "A, B\nC, D\nE, F\nG, H"]]),
        ("montant\n1\xa0234,50\n980,25\n", ["montant"], [[1234.5], [980.25]]),
        ("Rent,$700\nWages,300\n", ["column_1", "column_2"], [["Rent", 700], ["Wages", 300]]),
        (f"a,b\nx,0.1{'0' * 50}5\ny,0.25\nz,0.5\n", ["a", "b"], [["x", 0.1], ["y", 0.25], ["z", 0.5]]),
        (",a,A\nx,y,z\n", ["column_1", "a", "A_3"], [["x", "y", "z"]]),
        ("West,12.5\nEast,3.5\n", ["column_1", "column_2"], [["West", 12.5], ["East", 3.5]]),
        ("land,n\nNA,n/a\nDE,2\n", ["land", "n"], [["NA", None], ["DE", 2]]),
        ("id,phone\n12345678901234567890,+4930123456\n", ["id", "phone"], [["12345678901234567890", "+4930123456"]]),
        ("part,n\n12E3,1\n7E1,2\n", ["part", "n"], [["12E3", 1], ["7E1", 2]]),
        ('a\tb\n"Big" deal\t1\n', ["a", "b"], [['"Big" deal', 1]]),
        ("name,n\nTotal,3\nShell,4\n", ["name", "n"], [["Total", 3], ["Shell", 4]]),
        ("BMI,n\n21.5,1\n", ["BMI", "n"], [[21.5, 1]]),
        ('zip,n\n="01234",1\n"=""00501""",5\n', ["zip", "n"], [["01234", 1], ["00501", 5]]),
        ('a,b\n"12\\" pipe",1\n', ["a", "b"], [['12" pipe', 1]]),
        ('a,b\n"C:\\",1\n', ["a", "b"], [["C:\\", 1]]),
        ('"a" ,"b"\n"x" ,1\n', ["a", "b"], [["x", 1]]),
        ("day;n\n2026. 03. 29.;1\n", ["day", "n"], [["2026-03-29", 1]]),
        ("job,time\nA,37:30:00\nB,0:45:00\n", ["job", "time"], [["A", 37.5], ["B", 0.75]]),
        ("job,duration\nA,01:30:00\n", ["job", "duration"], [["A", 1.5]]),
        ("job,start\nA,09:30:00\n", ["job", "start"], [["A", "09:30:00"]]),
        ("a;b\n1,234;2,5\n", ["a", "b"], [[1.234, 2.5]]),
        ("at,n\n1/31/2026 6:05 PM,1\n", ["at", "n"], [["2026-01-31 18:05:00", 1]]),
        ('"a""); DROP TABLE x;--",n\nx,1\n', ['a"); DROP TABLE x;--', "n"], [["x", 1]]),
    ],
)
async def test_values_keep_their_meaning(tmp_path, content, columns, rows):
    assert await table_in(saved(tmp_path, content)) == {"columns": columns, "rows": rows}


@pytest.mark.parametrize(
    ("content", "message", "options", "row"),
    [
        ("d,n\n01/02/2026,1\n", r"'d', '01/02/2026' on line 2.*day_first", {"day_first": False}, ["2026-01-02", 1]),
        ("a;n\nx;1.234\n", r"'n', '1.234' on line 2.*decimal=", {"decimal": ","}, ["x", 1234]),
    ],
)
async def test_an_ambiguity_is_named_and_an_option_settles_it(tmp_path, content, message, options, row):
    path = saved(tmp_path, content)
    with pytest.raises(PlanactError, match=message):
        await table_in(path)
    assert (await table_in(path, **options))["rows"] == [row]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "a,b\n1,2\n1,200,3\n4,5\n", "line 3 has 3 values for 2 columns"),
        ("a.csv", 'a,b\n1,"open\n2,3\n', "line 2 has an unpaired quote"),
        ("a.csv", bytes(range(256)) * 4, "not text"),
        ("a.json", '[{"a": 1},\n{"a": }]', "line 2 is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n{"a": 2}\n{"a"\n', "line 3 is not valid JSON"),
        ("a.json", "[1, 2]", "list of objects"),
        ("a.xls", "<html><table>", "HTML or XML"),
        ("a.parquet", b"PAR1 cut short PAR1", "a.parquet cannot be read"),
        ("a.xls", b"\xd0\xcf\x11\xe0 and so on", "old or password-protected Excel"),
        ("a.xlsx", b"PK\x03\x04 cut short", "not a readable xlsx"),
        ("a.db", "just some text, long enough to be taken for a header", "not a database"),
    ],
)
async def test_a_broken_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(PlanactError, match=message):
        await table_in(saved(tmp_path, content, name))


async def test_the_model_is_told_whatever_could_mislead_it(tmp_path):
    content = "Report\n\nname,n,price,fee\na,1,$1,5%\nb,about 2,€2,6%\nc,3,$3,#DIV/0!\nTotal,6,,\n"
    notes = await notes_of(analyst(saved(tmp_path, content)))
    for remark in ("left out as a title", "'about 2' on line 5", "mixes the units $, €", "fee is in %", "'Total, 6'"):
        assert remark in notes


async def test_a_late_row_decides_a_column_and_progress_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("planact.roles.builtin.data.loading._PROGRESS_ROWS", 20_000)
    with (path := tmp_path / "sales.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["zip", "day"], *[[10115, "01/02/2026"]] * 30_000, ["01067", "01/13/2026"]])
    with caplog.at_level(logging.INFO, "planact.roles"):
        async with tools_of(analyst(path)) as tools:
            rows = await tools.rows("SELECT zip, day, count(*) FROM sales GROUP BY 1")
    assert rows == [["01067", "2026-01-13", 1], ["10115", "2026-01-02", 30_000]]
    assert "sales: loaded 20,000 rows" in caplog.messages


@pytest.mark.parametrize(
    ("late", "kind", "last"),
    [("", "integer", None), ("2.5", "real", 2.5), ("2.125", "real", 2.125), ("n/a", "integer", None)],
)
async def test_a_value_in_a_later_batch_counts_as_one_in_the_first(tmp_path, monkeypatch, late, kind, last):
    monkeypatch.setattr("planact.core.tables.spool._BATCH_ROWS", 3)
    path = saved(tmp_path, "name,n\n" + "a,1\n" * 7 + f"a,{late}\n")
    rows = (await table_in(path, "(SELECT n, typeof(n) FROM sales)"))["rows"]
    assert (rows[0], rows[-1][0]) == ([1, kind], last)


async def test_an_early_word_in_a_sparse_column_leaves_its_numbers_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("planact.core.tables.spool._BATCH_ROWS", 3)
    path = saved(tmp_path, "name,n\na,pending\n" + "a,\n" * 5 + "a,7\n" * 4)
    assert (await table_in(path))["rows"][-1] == ["a", 7]


async def test_a_late_value_with_two_readings_is_still_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("planact.core.tables.spool._BATCH_ROWS", 3)
    path = saved(tmp_path, "name;n\n" + "a;1\n" * 7 + "a;2.125\n")
    with pytest.raises(PlanactError, match=r"'2\.125' on line 9"):
        await table_in(path)
    assert (await table_in(path, decimal=","))["rows"][-1] == ["a", 2125]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("python", "3.9 3.10 3.11", ["3.9", "3.10", "3.11"]),
        ("build", "1.2 1.20 1.2.3", ["1.2", "1.20", "1.2.3"]),
        ("OS version", "20.04 20.10", ["20.04", "20.10"]),
        ("version", "1 2 10", [1, 2, 10]),
        ("conversion", "0.50 0.25", [0.5, 0.25]),
        ("price", "3.10 3.90 4.25", [3.1, 3.9, 4.25]),
        ("price", "3.10 3.9 4.05", [3.1, 3.9, 4.05]),
    ],
)
async def test_versions_keep_their_spelling_and_quantities_stay_numbers(tmp_path, name, cells, expected):
    table = await table_in(saved(tmp_path, f"item,{name}\n" + "".join(f"a,{cell}\n" for cell in cells.split())))
    assert [value for _, value in table["rows"]] == expected


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", "Łódź Wrocław Gdańsk"),
        ("cp1250", "Dvořák Přerov Děčín"),
        ("cp1250", "Győr Gödöllő Hódmezővásárhely"),
        ("cp1250", "Brașov Pitești Brăila".replace("ș", "ş")),
        ("cp1254", "Eskişehir Muğla Çankırı"),
        ("cp1257", "Šiaulių Panevėžys Kėdainių"),
        ("cp1252", "Bjørn José Crème"),
        ("cp1251", "Москва Казань Самара"),
        ("cp932", "東京都 大阪府 北海道 りんご みかん"),
        ("cp949", "인천 서울 부산 대구"),
        ("cp1252", "Conceição Forlì Ísafjörður Volume³"),
    ],
)
async def test_an_encoding_that_is_not_unicode_is_guessed_and_the_model_is_told(tmp_path, encoding, names):
    path = saved(tmp_path, ("name;n\n" + "".join(f"{name};1\n" for name in names.split())).encode(encoding))
    assert [name for name, _ in (await table_in(path))["rows"]] == names.split()
    assert f"guessed to be {encoding}" in await notes_of(analyst(path))


@pytest.mark.parametrize(
    "content", ["Tromsø\nÆrø\nÅrhus\n".encode("cp1252"), "Köln\nZürich\n".encode() + "Malmö\n".encode("cp1252")]
)
async def test_a_guess_that_may_be_wrong_is_told_to_the_user_and_an_option_settles_it(tmp_path, content, caplog):
    path = saved(tmp_path, b"name\n" + content)
    for _ in ("loaded", "cached"):
        caplog.clear()
        assert "pass encoding=" in await notes_of(analyst(path))
        assert [record.levelname for record in caplog.records if "encoding=" in record.message] == ["WARNING"]
    assert (await table_in(path, encoding="cp1252"))["rows"][-1][0] in ("Århus", "Malmö")
    assert "encoding=" not in await notes_of(analyst(path, encoding="cp1252"))


async def test_sheets_whose_names_differ_only_in_punctuation_each_get_a_table(tmp_path):
    book = openpyxl.Workbook()
    for number, title in enumerate(("Q1 (a)", "Q1-a")):
        sheet = book.create_sheet(title)
        sheet["A1"], sheet["A2"] = "n", number
    book.save(path := tmp_path / "sales.xlsx")
    assert (await table_in(path, "sales_Q1_a, sales_Q1_a_2"))["rows"] == [[0, 1]]


async def test_names_that_sql_reserves_are_shown_in_quotes(tmp_path):
    notes = await notes_of(analyst(saved(tmp_path, "from,date,current_date\na,b,c\n", "order.csv")))
    assert '"order"("from" TEXT, date TEXT, "current_date" TEXT)' in notes


async def test_each_visible_sheet_of_a_workbook_is_a_table(tmp_path):
    book = openpyxl.Workbook()
    first = book.active
    first.title = "Q1 figures"
    for row in (["Sales"], [], TABLE["columns"], [date(2026, 1, 31), "Köln", 1067, 1234.5]):
        first.append(row)
    first.append([date(2026, 2, 3), "Leeds", "20095", -7])
    first["C4"].number_format = "00000"
    book.create_sheet("Empty")
    rates = book.create_sheet("Rates")
    rates["A1"], rates["A2"] = "rate", 1.234
    book.save(path := tmp_path / "sales.xlsx")
    assert await table_in(path, "sales_Q1_figures") == TABLE
    assert (await table_in(path, "sales_Rates"))["rows"] == [[1.234]]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("kr 99,50", 99.5), ("kr. 1.200,50", 1200.5), ("99,50 zł", 99.5), ("Rs. 1,00,000.50", 100000.5), ("₪12", 12),
        ("$(200.00)", -200), ("(200,50) €", -200.5), ("$   1,200.00", 1200), ("$ -", 0), ("Fr. 5.–", 5), ("800円", 800),
        ("(555) 123", None), ("Room 12", None), ("5 (a)", None), ("950¹", None), ("VAT 20%", None), ("Rs. 200/-", 200),
    ],
)  # fmt: skip
def test_money_is_read_as_people_write_it(text, value):
    assert read(text).value() == (value and Decimal(str(value)))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", " .", "'.", ".,", "\xa0,"]))
def test_any_amount_reads_back_under_its_own_convention(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert read(text).value(second=marks[1] == ",") == Decimal(cents) / 100


async def test_the_model_is_told_the_period_that_dates_cover(tmp_path, caplog):
    path = saved(tmp_path, "day,n\n" + "13/02/2026,1\n" * 6000 + "01/03/2025,2\nsoon,3\n,4\n")
    with caplog.at_level(logging.INFO, "planact.roles"):
        await table_in(path)
    assert "sales: day runs from 2025-03-01 to 2026-02-13" in caplog.messages


async def test_a_long_value_loads_and_the_programs_own_csv_limit_stays(tmp_path):
    limit = csv.field_size_limit(1000)
    try:
        table = await table_in(saved(tmp_path, "n,note\n1," + "x" * 200_000))
    finally:
        left = csv.field_size_limit(limit)
    assert (len(table["rows"][0][1]), left) == (200_000, 1000)


async def test_a_misspelt_column_in_double_quotes_is_an_error_and_not_a_sum_of_zero(tmp_path):
    async with tools_of(analyst(saved(tmp_path, CLEAN))) as tools:
        assert "did you mean 'amount'" in await tools.error("sql_query", sql='SELECT sum("amonut") FROM sales')
        sql = """SELECT "amount" AS "a ""b", '"c"' FROM "sales" /* "d" */ WHERE city = "Leeds" ORDER BY "a ""b";"""
        assert await tools.call("sql_query", sql=sql) == {"columns": ['a "b', """'"c"\'"""], "rows": [[-7, '"c"']]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5 k", "700"], ["5 k", "700"]),
        (["12%", "0.5"], ["12%", "0.5"]),
        (["12%", "0"], [12, 0]),
        (["$5", "7"], [5, 7]),
    ],
)
async def test_a_unit_on_only_some_values_is_not_dropped_unless_it_is_a_currency_sign(tmp_path, cells, expected):
    table = await table_in(saved(tmp_path, "name,value\n" + "".join(f"a,{cell}\n" for cell in cells)))
    assert [value for _, value in table["rows"]] == expected

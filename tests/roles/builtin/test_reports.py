"""Sheets that were laid out for people: totals, stacked headers, several tables, and figures that could mislead."""

import csv
import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planact.core.data.tables import as_records, warnings_of
from planact.roles import analyst
from support.specialists import first_table, tools_of


def saved(folder, lines):
    (path := folder / "t.csv").write_text(lines.replace(" / ", "\n"), encoding="utf-8")
    return path


def read(folder, lines):
    records, notes = first_table(saved(folder, lines))
    return records, " ".join(notes)


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ("a,n / North,100 / South,250 / Total revenue,350", 350),
        ("a,n / 华北,1 / 西南,2 / 全国合计,3", 3),
        ("a,n / Total,60 / North,10 / South,20 / West,30", 60),
        ("a,n / North,10 / South,20 / West,30 / Total,60", 60),
        ("a,n / North,10 / South,20 / West,30 / ,60", 60),
        ("a,n / Norge,1204.5 / Suomi,310.25 / Yhteensä,1514.75", 1514.75),
        ("a,m,n / A,12,7 / B,31,9 / World,43,16", 16),
        ("a,b,n / N,A,10 / N,B,20 / N Total,,30 / S,C,5 / S Total,,5 / Grand Total,,35", 35),
        ("a,b,n / N,A,10 / N,B,20 / N,,30 / S,C,5 / S,,5 / ,,35", 35),
        ("a,b,n / N,,30 / N,A,10 / N,B,20 / S,,11 / S,C,5 / S,D,6", 41),
        ("a,n / Tea,40 / Mug,60 / Subtotal,100 / Tax,19 / Total,119", 119),
        ("a,n / A,33 / B,33 / C,33 / Total,100", 99),
        ("a,n / A,10 / B,25 / Total,35 / Average,17.5", 35),
        ("a,price,n / A,2.5,10 / B,3.5,20 / Total,3.17,30", 30),
        ("year,n / 2025,4 / Total,4", 4),
        ("a,n / Denmark,5932 / Finland,5563 / Nordics,16952 / Norway,5457", 16952),
        ("a,n / East,412 / Mug,150 / Tea,262 / West,334 / Mug,110 / Tea,224 / Grand Total,746", 746),
        ("a,n / Total,746 / Mug,150 / Tea,262 / East,412 / Mug,110 / Tea,224 / West,334", 746),
        ("| a | n | / |---|--:| / | A | 12 | / | B | 30 | / | Total | 42 |", 42),
    ],
)
def test_totals_are_found_by_their_arithmetic(tmp_path, lines, total):
    records, notes = read(tmp_path, lines)
    assert sum(record["n"] for record in records) == total
    assert "totalled other rows" in notes
    assert "not numbers" not in notes


@pytest.mark.parametrize(
    ("lines", "doubted"),
    [
        ("a,n / Shell,12 / Esso,9 / Total,7", True),
        ("a,n / Shell,12 / Esso,8 / Total,10", True),
        ("a,n / North,10 / South,20 / West,30", True),
        ("a,n / A,50 / B,20 / C,15 / D,10 / E,5", True),
        ("a,n / Shell,2 / Esso,3 / Total,5 / Shell,4 / Total,8 / Total,1 / Esso,2", True),
        ("a,n / Jan,110 / Feb,125 / Mar,140 / Q1,375 / Apr,150", True),
        ("a,n / A,10 / B,30 / C,20", False),
        ("a,n / Alien,4 / Total Recall,7 / Heat,5", False),
        ("id,a,n / 0,A,5 / 1,B,9 / 2,C,4 / 3,,7", False),
        ("id,a,n / 1,A,5 / 2,B,9 / 3,C,4", False),
        ("a,b,n / A,x,1 / B,y,2 / C,,3 / D,z,9", False),
        ("a,n / In,500.25 / Out,-500.25 / Pay,1234.56 / Pay,1234.56", False),
    ],
)
def test_a_row_that_only_looks_like_a_total_is_kept(tmp_path, lines, doubted):
    records, notes = read(tmp_path, lines)
    assert len(records) == lines.count(" / ")
    assert ("may be a total" in notes) == doubted


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(), st.sampled_from(["{} Total,", "Summe {},", "{},"]))
def test_subtotals_at_two_levels_leave_exactly_the_rows_of_data(tmp_path_factory, seed, label):
    chance, lines, amounts = random.Random(seed), ["region,shop,n"], []
    for region in "ABCD"[: chance.randint(1, 4)]:
        group = [chance.randint(-2000, 90000) / 100 for _ in range(chance.randint(1, 5))]
        lines += [*(f"{region},shop,{amount}" for amount in group), f"{label.format(region)},{sum(group):.2f}"]
        amounts += group
    records, _ = read(tmp_path_factory.mktemp("t"), " / ".join([*lines, f"Grand Total,,{sum(amounts):.2f}"]))
    assert [record["n"] for record in records] == amounts


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (",2025,,2026, / region,units,sum,units,sum", "region|2025 units|2025 sum|2026 units|2026 sum"),
        ("region,Plan,,Actual, / ,2025,2026,2025,2026", "region|Plan 2025|Plan 2026|Actual 2025|Actual 2026"),
        ("Report /  / region,A,A,B,B / region,low,high,low,high", "region|A low|A high|B low|B high"),
        (
            ",A,,B, / ,Old,,New, / region,low,high,low,high",
            "region|A Old low|A Old high|B New low|B New high",
        ),
        (",Sales report,,, / region,one,two,three,four", "region|one|two|three|four"),
        ("Exported,today,,, / region,one,two,three,four", "region|one|two|three|four"),
    ],
)
def test_the_rows_of_a_header_are_joined(tmp_path, lines, names):
    records, _ = read(tmp_path, f"{lines} / North,1,10,2,20 / South,3,30,5,40")
    assert ("|".join(records[0]), len(records)) == (names, 2)


def test_every_line_of_a_title_is_told(tmp_path):
    assert "in thousands" in read(tmp_path, "Acme, / Revenue, / (in thousands), / , / a,n / N,120 / S,85")[1]


async def test_each_table_on_a_sheet_and_its_totals_can_be_queried(tmp_path):
    lines = "Sales /  / a,n / N,10 / S,20 / Total,30 /  / Stock /  / item,m,kg / Mug,7,1 / Pot,9,5 / Note: rounded,,"
    async with tools_of(analyst(saved(tmp_path, lines))) as tools:
        assert await tools.rows("SELECT * FROM t") == [["N", 10], ["S", 20]]
        assert await tools.rows("SELECT * FROM t_totals") == [["Total", 30]]
        assert await tools.rows("SELECT * FROM t_2") == [["Mug", 7, 1], ["Pot", 9, 5]]


@pytest.mark.parametrize(
    "lines",
    [
        "a,n /  / A,1 /  / B,5 /  / C,soon /  / D,9",
        "a,n / A,1 / B,5 /  / C,n/a / D,9",
        "a,n / A,1 / B,5 /  / a,n / C,2 / D,9",
        "Account:,Sample / Opening:,10 / Closing:,27 /  / a,b,n / A,x,1 / B,x,5 / C,x,2 / D,x,9",
        "Report,Sales / Region,All / Period,2026 /  / a,b,n / A,x,1 / B,x,5 / C,x,2 / D,x,9",
        "Name,Ann / Period,January / Balance,120.50 /  / a,b,n / A,x,1 / B,x,5 / C,x,2 / D,x,9",
        "a,n /  / A,n/a /  / B,12 /  / C,30 /  / D,7",
        'a,n / A,"1 High St / Leeds" / B,Leeds / C,12 / D,3',
        'a,2023,2024 / A,"$1,200","$1,300" / B,410,520 /  / C,$700,$750 / D,300,320',
        "a,m,n / A,kr 12,kr 13 / B,41,52 /  / C,kr 70,kr 75 / D,30,32",
        "a,m,n / A,1970,1999 / B,1981,2001 /  / C,1985,2003 / D,1990,2010",
        "a,due,n / A,2026-01-01,10 / B,2026-01-05,25 /  / C,TBD, / D,2026-02-01,31",
        "a,m,n / A,1,10 / B,5,25 /  / C,x,x / D,2,31",
        "a,2026 / A,10 / B,25 /  / C,2000 / D,31",
        "b,a,n / N,A,5 / S,B,7 /  / S,C,pending / S,D,4",
        "Exported,2026-03-01 /  / a,n / ,EUR / A,1 / B,5 / C,2 / D,9",
        "a,n / A,1 / B,5 /  / C,2010 / D,9",
        "a,n / A,$10.00 / B,$15.00 /  / C,$2020.00 / D,$9.00",
        "a,n / A,EUR 10.50 / B,EUR 15.00 /  / C,EUR 989.00 / D,EUR 9.00",
        "a,n / A,kr 10 / B,kr 15 / C,kr 989 / D,kr 9 /  / Total,kr 1023",
    ],
)
def test_a_gap_alone_starts_no_new_table(tmp_path, lines):
    assert [record["a"] for record in read(tmp_path, lines)[0]] == list("ABCD")


@pytest.mark.parametrize(
    ("lines", "second"),
    [
        ("a,b,c,n / A,x,y,1 / B,x,y,5 / Total,,,6 /  / item,m / Mug,7 / Pot,9", [["Mug", 7], ["Pot", 9]]),
        ("a,n / A,1 / B,5 /  / region,2025,2026 / N,1,7 / S,4,9", [["N", 1, 7], ["S", 4, 9]]),
        ("a,n / A,1 / B,5 /  / item,m /  / Mug,7 / Pot,9", [["Mug", 7], ["Pot", 9]]),
        ("a,n / A,1 / B,5 / Total:,6 /  / item,kind,m / Mug,x,7", [["Mug", "x", 7]]),
        ("a,n / A,1 / B,5 /  / name,city / Ann,Leeds / Bob,Oslo", [["Ann", "Leeds"], ["Bob", "Oslo"]]),
        ("a;b;n / A;x;1,00 / B;x;5,00 /  / item;m / Mug;7,50 / Pot;9,25", [["Mug", 7.5], ["Pot", 9.25]]),
    ],
)
async def test_a_second_table_may_have_any_width(tmp_path, lines, second):
    async with tools_of(analyst(saved(tmp_path, lines))) as tools:
        assert await tools.rows("SELECT a, n FROM t") == [["A", 1], ["B", 5]]
        assert await tools.rows("SELECT * FROM t_2") == second


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ("a,2024 / N,10 / S,25 /  / item,2024 / Mug,4 / Pot,14", 35),
        ("a,2023,2024 / N,7,10 / S,9,25 /  / item,2015,2020 / Mug,1,4 / Pot,5,14", 35),
        ("a,2024 / N,10 / S,25 / E,n/a /  / item,kind,m / Mug,x,4 / Pot,y,14 / Cup,z,9", 35),
        ("Profit and loss / ,2023,2024 / Sales,100,120 / Rent,30,31", 151),
        (",2023,2024 / Revenue,, / Goods,100,120 / Services,50,65", 185),
        ("_rowid_,a,2024 / x,N,10 / y,S,25 / z,Total,35", 35),
    ],
)
def test_a_year_heads_its_column_and_is_never_added(tmp_path, lines, total):
    assert sum(record["2024"] or 0 for record in read(tmp_path, lines)[0]) == total


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers())
def test_any_mix_of_titles_gaps_money_totals_and_footnotes_leaves_exactly_the_rows_of_data(tmp_path_factory, seed):
    chance = random.Random(seed)
    separator, marks = chance.choice([(",", ",."), (";", ".,"), ("\t", ",.")])
    style = chance.choice(["{}", "${}", "{} €", "kr {}", "EUR {}"])
    rows, amounts = [["region", "shop", "n"]], []

    def money(amount):
        return style.format(f"{amount:,.2f}".translate(str.maketrans(",.", marks)))

    has_subtotals = chance.random() < 0.5
    for region in "ABC":
        group = [chance.randint(100, 300_000) / 100 for _ in range(chance.randint(2, 4))]
        rows += [[region, "shop", money(amount)] for amount in group]
        rows += [[f"{region} Total", "", money(sum(group))]] * has_subtotals + [[]] * chance.randint(0, 1)
        amounts += group
    rows += chance.choice([[], [["Grand Total", "", money(sum(amounts))]]])
    rows += chance.choice([[], [[], ["Source: the ledger"]]])
    rows += chance.choice([[], [[], ["Stock"], ["item", "left"], ["Mug", "7"], ["Pot", "9"]]])
    rows[:0] = chance.choice([[], [["Sales report"], []], [["Exported", "2026-03-01"], []]])
    with (path := tmp_path_factory.mktemp("t") / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    assert [record["n"] for record in first_table(path)[0]] == amounts


@pytest.mark.parametrize(
    ("lines", "sql", "warning"),
    [
        ("a,n / A,1 / B,about 2 / C,4", "SELECT max(n) FROM t", "1 value(s) that are not numbers, such as 'about 2'"),
        ("a,n / A,$1 / B,€2", "WITH x AS (SELECT n AS m FROM t) SELECT sum(m) FROM x", "mixes the units"),
        ("a,n / A,low / B,high", 'SELECT round(AVG(coalesce(t."n", 0))) FROM t', "2 value(s) that are not numbers"),
        ("a,n / A,9:30 / B,1:15", "SELECT 60 * n FROM t", "counted as NULL"),
        ("day,n / 29-03-26,1 / 02-04-26,5", "SELECT strftime('%m', day) FROM t", "not ISO dates"),
        ("a,n / Shell,12 / Total,7", "SELECT count(*) FROM t", "line 3 ('Total, 7') may be a total"),
        ("a,n / Sales,90 / Fees,15 / Total,105 / Net,71", "SELECT sum(n) FROM t", "'Net, 71') may be a total"),
        ("a,m,n / A,12,7 / B,31,9 / World,43,16", "SELECT n FROM t WHERE a = 'World'", "ends in _totals"),
        ("a,n / A,120² / B,5 / C,7", "SELECT sum(n) FROM t", "'120²'"),
        ("a,n / A,$1.2M / B,$850K", "SELECT a FROM t ORDER BY n DESC", "letter by letter"),
        ("a,n / A,9:30 / B,40:00", "SELECT max(n) FROM t", "letter by letter"),
        ("a,n / 12 Monkeys,2026-01-31 / Heat,2026-02-01 / Up,2026-02-02", "SELECT max(n) FROM t ORDER BY a", None),
        ("a,b,n / N,x,1 / ,y,5", "SELECT sum(n) FROM t WHERE a = 'N'", "'as above'"),
        ("a,Datum / A,46142 / B,46150", "SELECT max(Datum) FROM t", "spreadsheet day numbers"),
        ("a,orderdate / A,46142 / B,46150", "SELECT max(orderdate) FROM t", "spreadsheet day numbers"),
        ("a,due / A,46142 / B,46150", "SELECT max(due) FROM t", "spreadsheet day numbers"),
        ("a,opened / A,46142 / B,46150", "SELECT strftime('%Y', opened) FROM t", "spreadsheet day numbers"),
        ("a,opened / A,46142 / B,46150", "SELECT a FROM t WHERE opened >= '2026-05-01'", "spreadsheet day numbers"),
        ("a,opened / A,46142 / B,46150", "SELECT date(opened + 2415018.5) FROM t WHERE opened = '46142'", None),
        ("term,5%,10% / A,1%,2% / B,3%,4%", "SELECT count(*) FROM t", "no header"),
        ("q,n / 2025Q4,1 / 2026Q1,5", "SELECT n FROM t ORDER BY q", None),
        ("month,n / 2025-12,1 / 2026-01,5", "SELECT strftime('%Y', month || '-01') FROM t", None),
        ("a,n / A,1 / B,5", 'SELECT /* who */ a, sum(n) AS "a-total" FROM t GROUP BY a', None),
        ("a,consolidated / A,46142 / B,46150", "SELECT max(consolidated) FROM t", None),
        ("a,n / A,1 / B,#REF! / C,4", "SELECT sum(n) FROM t", "'#REF!'"),
        ("a,n / A,n/a / B,#REF! / C,4", "SELECT sum(n) FROM t", "'#REF!'"),
        (
            "a,n / A,9 / B,tbd / C,100 / D,ask / E,ask",
            "SELECT a FROM t WHERE n > 50",
            "3 value(s) that are not numbers",
        ),
        ("Name,Ann / Period,May / Balance,120 /  / a,n / A,1 / B,5", "SELECT sum(n) FROM t", None),
        ("a,n / A,7 / B,soon", "SELECT sum(n) FROM t", "counted as NULL"),
        ("A,x,1 / B,y,5 / C,z,2 /  / a,b,c,n / D,x,y,7 / E,x,y,9 / F,x,y,4 / G,x,y,8", "SELECT sum(n) FROM t_2", None),
        ("a,n,,b,m / A,1,,x,2 / B,5,,,", "SELECT count(*) FROM t", "side by side"),
        ("a,n,m / A,1,1 / B,about 2,5 / C,4,9", "SELECT a, sum(m) FROM t GROUP BY a", None),
        ("a,n / A,1 / B,5", "SELECT sum(a = 'A'), sum(iif(a LIKE 'B-%', n, 0)), 1 + n, a -- a\nFROM t", None),
    ],
)
async def test_a_result_warns_of_what_could_make_it_wrong(tmp_path, lines, sql, warning):
    async with tools_of(analyst(saved(tmp_path, lines))) as tools:
        result = await tools.call("sql_query", sql=sql)
    assert len(warnings_of(result)) == bool(warning), result
    assert all(warning in each for each in warnings_of(result))


async def test_a_database_that_holds_numbers_as_text_is_warned_of_only_where_sql_misreads_them(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE t (a TEXT, b TEXT); INSERT INTO t VALUES ('1.50', '1,50')")
    async with tools_of(analyst(path)) as tools:
        result = await tools.call("sql_query", sql="SELECT sum(a) AS x, sum(b) AS x FROM t")
    assert [each[:12] for each in result["warnings"]] == ["t: b holds t"]
    assert as_records(result) == [{"x": 1.5, "x_2": 1}]

"""SQL over tables is right, or says why not."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal as D

import pytest

from planact import Table, ToolError
from planact.core.data.sql import QueryLimits
from planact.core.data.values import to_json
from planact.core.tables.fan_out import FanOutRecords, ItemOutcome
from planact.core.tables.records import Heading, Records
from planact.core.tables.sql.query import check_query, run_query, tables_read
from planact.core.tables.types import entry_types
from planact.planner.references import resolve

LIMITS = QueryLimits(seconds=20, rows=100_000)
BERLIN = timezone(timedelta(hours=1))
MONEY = [{"who": who, "n": D(n)} for who, n in [("ann", "0.10"), ("ann", "0.20"), ("bob", "9.50"), ("cy", "2500.00")]]
WEI = [{"i": i, "n": n} for i, n in enumerate([9 * 10**19, 10**21 + 1, 5, -(10**30), -7])]
LONG = [{"n": D("12345678901234567890.12")}, {"n": D("0.01")}, {"n": D("-3.50")}]
COSTS = [{"part": part, "n": n} for part, n in [("bolt", "4"), ("nut", "to follow"), ("pin", "60"), ("cap", "")]]
TIMES = [
    {"at": datetime(2024, 1, 5, hour), "day": date(2024, 1, day), "took": timedelta(minutes=minutes)}
    for hour, day, minutes in [(0, 5, 5), (9, 6, 90), (15, 4, 0.5)]
]
ZONES = [{"at": datetime(2024, 1, 5, 9, 30, tzinfo=BERLIN)}, {"at": datetime(2024, 1, 5, 9, tzinfo=UTC)}]
ORDERS = [{"id": 1, "lines": [{"price": D("9.50")}, {"price": D("100.10")}], "ship": {"on": date(2024, 1, 5)}}]
VERSIONS = [{"v": v} for v in ("3.1", "3.10", "3.10", "3.9")]


def records(rows):
    if isinstance(rows, Records):
        return rows
    recorded = to_json(rows)
    return Records.of(recorded.value, recorded.types)


def query(sql, given=None, **tables):
    sources = {name: records(rows) for name, rows in tables.items()}
    return run_query(sql, sources, lambda text: resolve(text, lambda _: to_json(given).value), LIMITS)


def values(sql, given=None, **tables):
    return [value for row in query(sql, given, **tables).rows for value in row.values()]


def fan_out(items, results, **options):
    """A result that is an exception is a failure."""
    given, made = to_json(items), to_json([None if isinstance(each, Exception) else each for each in results])
    errors = [str(each) if isinstance(each, Exception) else None for each in results]
    outcomes = list(map(ItemOutcome, given.value, made.value, errors))
    return FanOutRecords(lambda: outcomes, entry_types(given.types), entry_types(made.types), **options)


@pytest.mark.parametrize(
    ("rows", "sql", "expected"),
    [
        (MONEY, "SELECT sum(n) FROM t WHERE who = 'ann'", [D("0.30")]),
        (MONEY, "SELECT who FROM t GROUP BY who HAVING max(n) > 1000", ["cy"]),
        (MONEY, "SELECT who FROM t GROUP BY who HAVING sum(n) = '0.3'", ["ann"]),
        (MONEY, "SELECT who, sum(n) AS s FROM t GROUP BY 1 HAVING s < 1 ORDER BY s", ["ann", D("0.30")]),
        (
            MONEY,
            "SELECT n * 3, n - 0.3, -n, n / 4, round(n * 1.25, 2) FROM t LIMIT 1",
            [D("0.30"), D("-0.20"), D("-0.10"), 0.025, D("0.13")],
        ),
        (MONEY, "SELECT n / 1000, n % 7 FROM t WHERE who = 'cy'", [2.5, D("1.00")]),
        (
            MONEY,
            "SELECT avg(n), total(n), count(DISTINCT n), sum(DISTINCT n) FROM t WHERE n < 1",
            [0.15, D("0.30"), 2, D("0.30")],
        ),
        (MONEY, "SELECT sum(n), total(n), avg(n) FROM t WHERE 0", [None, D("0.00"), None]),
        (MONEY, "SELECT sum(n) FILTER (WHERE n < 1), sum(iif(n < 1, n, 0)) FROM t", [D("0.30"), D("0.30")]),
        (MONEY, "SELECT sum(n) OVER (ORDER BY n) FROM t LIMIT 3", [D("0.10"), D("0.30"), D("9.80")]),
        (MONEY, "SELECT avg(-n) OVER (ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t LIMIT 3", [None, -0.1, -0.15]),
        (MONEY, "SELECT n - lag(n, 1, 0) OVER (ORDER BY n) FROM t LIMIT 3", [D("0.10"), D("0.10"), D("9.30")]),
        (MONEY, "WITH a(x) AS (SELECT n FROM t WHERE n < 1) SELECT sum(x) FROM a", [D("0.30")]),
        (MONEY, "SELECT (SELECT min(n) FROM t) + 0.2, n FROM t WHERE n IN ('9.5', 7)", [D("0.30"), D("9.50")]),
        (
            MONEY,
            "SELECT sum(n) FROM (SELECT n FROM t WHERE n = 0.1 UNION ALL SELECT n FROM t WHERE n = 0.2)",
            [D("0.30")],
        ),
        (MONEY, "SELECT sum(n) * 123456789012345.67 FROM t WHERE n < 1", [D("37037036703703.701")]),
        ([{"n": 0.1}, {"n": 0.2}], "SELECT sum(n), 7 / 2, 7.0 / 2, 2 * 3 FROM t", [0.3, 3, 3.5, 6]),
        (WEI, "SELECT i FROM t ORDER BY n DESC", [1, 0, 2, 4, 3]),
        (WEI, "SELECT n AS i FROM t ORDER BY i LIMIT 2", [-(10**30), -7]),
        (WEI, "SELECT max(n), min(n), max(abs(n)), min(-n) FROM t", [10**21 + 1, -(10**30), 10**30, -(10**21) - 1]),
        (WEI, "SELECT sum(n), sum(n) / 10 FROM t WHERE n BETWEEN 0 AND 1e22", [109 * 10**19 + 6, 109 * 10**18]),
        (WEI, "SELECT i FROM t WHERE n = 1000000000000000000001 OR n < -10", [1, 3]),
        (WEI, "SELECT n FROM t WHERE i = 3 UNION SELECT 1 ORDER BY 1 LIMIT 1", [-(10**30)]),
        (WEI, "SELECT rank() OVER (ORDER BY n) FROM t ORDER BY i", [4, 5, 3, 1, 2]),
        ([{"n": 2**62}] * 3, "SELECT sum(n), max(n * n), min(n + n + n) FROM t", [3 * 2**62, 2**124, 3 * 2**62]),
        ([{"n": 2**62}], "SELECT n + n + n FROM t", [3 * 2**62]),
        (LONG, "SELECT sum(n), max(n) FROM t", [D("12345678901234567886.63"), D("12345678901234567890.12")]),
        (COSTS, "SELECT avg(n), max(n), min(n), sum(n + 1) FROM t", [32.0, 60, 4, 66]),
        (COSTS, "SELECT part FROM t WHERE n > 5", ["pin"]),
        (COSTS, "SELECT n FROM t ORDER BY n DESC LIMIT 2", [60, 4]),
        (COSTS, "SELECT part, n FROM t WHERE n = 'to follow' OR n = ''", ["nut", "to follow", "cap", None]),
        (VERSIONS, "SELECT count(*) FROM t WHERE v = '3.1' UNION ALL SELECT count(*) FROM t WHERE v = 3.10", [1, 2]),
        ([{"id": "0101"}, {"id": "9"}], "SELECT id FROM t WHERE id > 50", ["0101"]),
        (TIMES, "SELECT count(*) FROM t WHERE at > datetime('2024-01-05 12:00')", [1]),
        (TIMES, "SELECT count(*) FROM t WHERE at >= '2024-01-05T09:00:00Z' OR at = '2024-01-05'", [3]),
        (TIMES, "SELECT day FROM t WHERE day >= at AND day >= '2024-01'", [date(2024, 1, 5), date(2024, 1, 6)]),
        (
            TIMES,
            "SELECT sum(took), sum(took) / 60, max(at), date(min(at)) FROM t",
            [timedelta(minutes=95.5), 95.5, datetime(2024, 1, 5, 15), date(2024, 1, 5)],
        ),
        (TIMES, "SELECT count(*) FROM t WHERE took > 'PT1M' AND took <= '1:30:00' AND took > 60", [2]),
        (TIMES, "SELECT count(*) FROM t WHERE strftime('%d', day) > 4 AND strftime('%m', day) = 1", [2]),
        (TIMES, "SELECT count(*) FROM t WHERE at > '2024-01-05T08'", [2]),
        ([{"at": time(9, 30)}], "SELECT count(*) FROM t WHERE at = '9:30' AND at < '10:00'", [1]),
        (ZONES, "SELECT at FROM t ORDER BY at", [datetime(2024, 1, 5, 8, 30, tzinfo=UTC), ZONES[1]["at"]]),
        (
            ORDERS,
            "SELECT sum(value ->> 'price'), max(value ->> '$.price') FROM t, json_each(lines)",
            [D("109.6"), D("100.1")],
        ),
        (
            ORDERS,
            "SELECT ship ->> 'on', lines -> 0 ->> 'price' < 10, lines FROM t",
            [date(2024, 1, 5), 1, ORDERS[0]["lines"]],
        ),
        ([{"ok": True}, {"ok": False}], "SELECT ok, sum(ok) FROM t WHERE ok = 'true'", [True, 1]),
        ([{"Total": 1}, {"total": 20}], "SELECT sum(TOTAL) FROM t", [21]),
        ([{"a": 1, "A": 2}], "SELECT a, A FROM t", [1, 2]),
        ([], "WITH x AS (SELECT * FROM t) SELECT count(*), sum(anything) FROM x", [0, None]),
        (
            [1],
            "WITH RECURSIVE c(n) AS (SELECT 0.1 UNION SELECT n + 0.1 FROM c WHERE n < 0.3) SELECT max(n) FROM c",
            [0.3],
        ),
    ],
)
def test_the_figures_are_those_of_plain_python(rows, sql, expected):
    assert repr(values(sql, t=rows)) == repr(expected)


def test_a_reference_is_bound_as_the_type_that_it_is_compared_with():
    given = {"least": D("9.50"), "some": [D("0.10"), D("2500")], "from": datetime(2024, 1, 5, 9), "who": "o'b"}
    assert values("SELECT min(n) FROM t WHERE n >= ${g.least}", given, t=MONEY) == [D("9.50")]
    assert values("SELECT who FROM t WHERE n IN ${g.some}", given, t=MONEY) == ["ann", "cy"]
    assert values("SELECT count(*), '${g.who}!' FROM t WHERE at >= ${g.from}", given, t=TIMES) == [2, "o'b!"]


@pytest.mark.parametrize(
    ("rows", "sql", "note"),
    [
        (COSTS, "SELECT sum(n) FROM t", "t: n has 1 value(s) that are not numbers, such as 'to follow'"),
        (COSTS, "SELECT n FROM t ORDER BY part", None),
        (COSTS, "SELECT sum(substr(part, 1)) FROM t", "such as 'bolt', and counted as NULL"),
        (VERSIONS, "SELECT max(v) FROM t", "letter by letter"),
        ([{"zip": "01067"}, {"zip": "20095"}], "SELECT zip FROM t ORDER BY zip", None),
        ([{"d": "01/02/2026"}], "SELECT max(d) FROM t", "day or the month first"),
        (Table([{"a": "x"}, {"a": ""}]), "SELECT count(*) FROM t WHERE a = ''", "IS NULL finds them"),
    ],
)
def test_a_result_says_what_may_have_made_it_wrong(rows, sql, note):
    notes = query(sql, t=rows).notes
    assert (note in notes[0]) if note else not notes


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT at - day FROM t", "julianday"),
        ("SELECT 1 FROM t WHERE day > '01/02/2024'", "YYYY-MM-DD"),
        ("SELECT at FROM t a, t b", "write a.at or b.at"),
        ("SELECT nosuch(at) FROM t", "no such function"),
        ("SELECT " + "(" * 80 + "1" + ")" * 80, "nested too deeply|cannot be checked|overflow"),
    ],
)
def test_what_cannot_be_right_is_refused(sql, message):
    with pytest.raises(ToolError, match=message):
        query(sql, t=TIMES)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT a FROM known GRUP BY 1", 'near "BY": syntax error'),
        ("SELECT amonut FROM known", "did you mean 'amount'"),
        ("SELECT x.id FROM known", "unknown table 'x'"),
        ("SELECT type FROM known, json_each(amount) n", "write known.type or n.type"),
        ("SELECT id FROM known, json_each(amount) n", None),
        ("SELECT year(anything) FROM open", "no such function"),
        ("SELECT id FROM known WHERE sum(amount) > 1", "misuse"),
        ("SELECT id FROM known UNION SELECT 1, 2", "same number"),
        ("WITH x AS (SELECT 1) DELETE FROM known", "read-only"),
        ("", "no query"),
        ("SELECT anything, amount FROM open JOIN known USING (id) WHERE id IN ${a.b}; -- done", None),
        ("SELECT * FROM open UNION SELECT 1, 2", None),
    ],
)
def test_a_query_is_checked_before_its_tables_exist(sql, problem):
    found = check_query(sql, {"known": Heading(["id", "type", "amount"]), "open": Heading(is_open=True)})
    assert (problem in found) if problem else found is None


def test_only_what_a_query_reads_is_loaded():
    sql = "WITH w AS (SELECT a FROM inputs.rows) SELECT a, f.* FROM w, ${facts} f WHERE a IN other -- FROM nothing"
    assert sorted(tables_read(sql)) == ["facts", "inputs.rows", "other"]


PLAIN = {
    "a": [{"id": n, "name": name, "k": n % 2} for n, name in enumerate(["ash", "Elm", "oak", None], 1)],
    "b": [{"id": n, "size": size} for n, size in [(1, 10), (2, None), (2, 7), (9, 1)]],
}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM a JOIN b USING (id)",
        "SELECT * FROM a NATURAL FULL JOIN b ORDER BY id, size",
        "SELECT id, b.* FROM a LEFT JOIN b USING (id) ORDER BY size DESC NULLS FIRST, 1 LIMIT 1, 3",
        'SELECT count(*), max( id )+1, name || \'!\', "name", (name) FROM a WHERE name = "oak"',
        'SELECT * FROM (SELECT count(*), k FROM a GROUP BY k) WHERE "count(*)" > 1',
        "SELECT upper(name) AS name FROM a WHERE name < 'p' ORDER BY name COLLATE NOCASE DESC",
        "SELECT k AS id, count(*) c FROM a GROUP BY id HAVING c > 0 ORDER BY -id",
        "SELECT name FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id AND size NOTNULL) AND k IS NOT 0",
        "SELECT (SELECT count(*) FROM b WHERE size > k), rowid FROM a WHERE id NOT IN (SELECT id FROM b)",
        "SELECT CASE k WHEN 1 THEN 'odd' ELSE 'even' END, iif(k, 1, NULL), nullif(k, 0), max(id, 2) FROM a",
        "SELECT group_concat(DISTINCT k), group_concat(name, '-'), substr(name, -1), instr(name, 'a') FROM a",
        "SELECT CAST(id AS NUMERIC), CAST(id AS TEXT), -id % 3, id / 2, id << 1 | 1, 0x10, printf('%03d', id) FROM a",
        "SELECT id, sum(id) OVER w, ntile(2) OVER w FROM a WINDOW w AS (ORDER BY id DESC) ORDER BY 1",
        "SELECT name FROM a WHERE name LIKE 'a!%' ESCAPE '!' OR name GLOB '[A-Z]*' OR NOT id BETWEEN 1 AND 3",
        "SELECT id FROM a EXCEPT SELECT id FROM b UNION ALL VALUES (7) ",
        "SELECT column2, j.key FROM (VALUES (1, 'x')), json_each('{\"a b\": 1}') j WHERE j.value = column1",
        "SELECT json_object('a', id) ->> 'a', json_array(1, 2) ->> '$[#-1]', replace(name, 'a', 'o') FROM a",
        "SELECT DISTINCT k FROM (a JOIN b ON a.id = b.id) WHERE (k, size) != (0, 7)",
        "WITH a AS (SELECT 5 AS id), c AS MATERIALIZED (SELECT * FROM a) SELECT * FROM c",
    ],
)
def test_a_query_over_plain_values_means_what_it_does_to_sqlite(sql):
    with closing(sqlite3.connect(":memory:")) as direct:
        for name, rows in PLAIN.items():
            direct.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            direct.executemany(f"INSERT INTO {name} VALUES (:{', :'.join(rows[0])})", rows)
        cursor = direct.execute(sql)
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    table = query(sql, **PLAIN)
    assert repr([tuple(row.values()) for row in table.rows]) == repr(rows)
    assert [re.sub(r"_\d$", "", name) for name in table.columns] == names


def test_every_gold_query_gives_sqlites_rows_after_its_rewriting(public_data):
    path = public_data / "chinook" / "chinook.sqlite"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as direct:
        tables = {}
        for (name,) in direct.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            cursor = direct.execute(f"SELECT * FROM {name}")
            rows = [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]
            tables[name] = Records.of(rows, [{key: "text" for row in rows for key in row if isinstance(row[key], str)}])
        for line in (path.parent / "questions.jsonl").read_text().splitlines():
            sql = json.loads(line)["query"]
            found = [tuple(row.values()) for row in query(sql, **tables).rows]
            rounded = [
                sorted(repr([round(cell, 6) if isinstance(cell, float) else cell for cell in row]) for row in rows)
                for rows in (found, direct.execute(sql))
            ]
            assert rounded[0] == rounded[1], sql


SHOPS = [{"shop": "Leeds", "n": "7"}, {"shop": "York", "n": "12"}]


@pytest.mark.parametrize(
    ("items", "results", "rows"),
    [
        (
            [1, 2],
            ["a", OSError("no")],
            [{"item": 1, "value": "a", "error": None}, {"item": 2, "value": None, "error": "no"}],
        ),
        (
            SHOPS,
            [{"Shop": "Leeds", "n": 7}, OSError("no")],
            [{"shop": "Leeds", "n": 7, "error": None}, {"shop": "York", "n": 12, "error": "no"}],
        ),
        (SHOPS[:1], [{"shop": "LEEDS"}], [{"item_shop": "Leeds", "n": 7, "shop": "LEEDS", "error": None}]),
        ([{"topic": "", "id": 1}], [{"topic": "late"}], [{"topic": "late", "id": 1, "error": None}]),
        (
            [1],
            [{"item": "mug", "error": "chipped"}],
            [{"item_item": 1, "item": "mug", "error": "chipped", "task_error": None}],
        ),
        (
            [1, 2],
            [[{"a": 1}, {"a": 2}], []],
            [
                {"item": 1, "a": 1, "error": None},
                {"item": 1, "a": 2, "error": None},
                {"item": 2, "a": None, "error": None},
            ],
        ),
        ([1], [{"columns": ["a"], "rows": []}], [{"item": 1, "a": None, "error": None}]),
        ([1, 2], [[], ["x"]], [{"item": 1, "value": [], "error": None}, {"item": 2, "value": ["x"], "error": None}]),
    ],
)
def test_a_fan_outs_table_has_the_items_columns_and_then_the_results(items, results, rows):
    assert repr(Table.from_records(fan_out(items, results)).rows) == repr(rows)


def test_a_query_can_still_name_the_whole_item_and_the_whole_list():
    t = fan_out([{"item": "mug", "size": D("1.50")}], [[{"a": 1}, {"a": 2}]])
    assert values("SELECT item, item ->> 'size', sum(a) FROM t", t=t) == ["mug", D("1.50"), 3]
    assert values("SELECT sum(e.value ->> 'a') FROM t, json_each(t.value) e", t=t) == [3]
    assert values("SELECT item ->> 'shop' FROM (SELECT * FROM t)", t=fan_out(SHOPS, [1, 2])) == ["Leeds", "York"]
    assert values("SELECT value FROM t ORDER BY item ->> 'n' DESC", t=fan_out(SHOPS, [1, 2])) == [2, 1]
    with pytest.raises(ToolError, match="not both"):
        values("SELECT a, value FROM t", t=t)


def test_a_field_called_error_is_the_results_unless_an_item_failed_too():
    assert values("SELECT count(error) FROM t", t=fan_out([1, 2], [{"error": "disk"}, {"error": None}])) == [1]
    t = fan_out([1, 2], [{"error": "disk"}, OSError("no")])
    with pytest.raises(ToolError, match=r"task_error .* or result_error"):
        values("SELECT error FROM t", t=t)
    assert values("SELECT result_error, task_error FROM t", t=t) == ["disk", None, None, "no"]


def test_an_items_column_is_ambiguous_only_beside_another_table_than_its_own():
    t = fan_out(SHOPS, [1, 2], items_from="shops")
    assert values("SELECT shop FROM shops JOIN t ON t.n = shops.n AND value = 2", t=t, shops=SHOPS) == ["York"]
    with pytest.raises(ToolError, match=r"other\.shop or t\.shop"):
        values("SELECT shop FROM other, t", t=t, other=SHOPS)

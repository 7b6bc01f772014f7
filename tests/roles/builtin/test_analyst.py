import json
import sqlite3
from contextlib import closing

import pytest

from planact import PlanactError
from planact.core.llm.tokens import estimate_tokens
from planact.roles import analyst
from support.specialists import notes_of, tools_of

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture
def shop(tmp_path):
    return database(
        tmp_path / "shop #1?.sqlite",
        """
        CREATE TABLE region (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE sale (region INTEGER REFERENCES region(id), amount REAL, receipt BLOB);
        CREATE VIRTUAL TABLE memo USING fts5(body);
        INSERT INTO region VALUES (1, 'North'), (2, 'West');
        INSERT INTO sale VALUES (1, 10.5, x'ff00'), (2, 4, zeroblob(5000)), (2, 3, NULL);
        INSERT INTO memo VALUES ('late delivery');
        """,
    )


async def test_every_gold_query_gives_the_rows_of_direct_sql(public_data):
    path = public_data / "chinook" / "chinook.sqlite"
    queries = [json.loads(line)["query"] for line in (path.parent / "questions.jsonl").read_text().splitlines()]
    assert len(queries) == 84
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as direct:
        async with tools_of(analyst(path)) as tools:
            for sql in queries:
                cursor = direct.execute(sql)
                expected = {"columns": [entry[0] for entry in cursor.description], "rows": [*map(list, cursor)]}
                assert await tools.call("sql_query", sql=sql) == expected


async def test_attempts_to_write_are_refused_and_change_no_byte(shop, tmp_path):
    before = shop.read_bytes()
    attempts = [
        "DELETE FROM sale",
        "WITH x AS (SELECT 1) UPDATE sale SET amount = 0",
        "REPLACE INTO region VALUES (1, 'x') RETURNING id",
        "DROP TABLE sale",
        "CREATE TEMP TABLE copy AS SELECT * FROM sale",
        "ALTER TABLE sale ADD COLUMN x",
        "UPDATE sqlite_master SET name = 'x'",
        "INSERT INTO memo(memo) VALUES ('rebuild')",
        f"ATTACH '{tmp_path}/other.db' AS other",
        f"VACUUM INTO '{tmp_path}/copy.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA writable_schema = ON",
        "PRAGMA journal_mode = WAL",
        "PRAGMA user_version = 3",
        "BEGIN EXCLUSIVE",
        "ANALYZE",
        "SELECT load_extension('nothing')",
    ]
    async with tools_of(analyst(shop)) as tools:
        for sql in attempts:
            assert "read-only" in await tools.error("sql_query", sql=sql), sql
        assert "one statement" in await tools.error("sql_query", sql="SELECT 1; DELETE FROM sale")
    assert shop.read_bytes() == before
    assert list(tmp_path.iterdir()) == [shop]


async def test_ordinary_reading_is_not_mistaken_for_writing(shop):
    async with tools_of(analyst(shop)) as tools:
        assert await tools.rows("-- delete?\nSELECT 'DROP TABLE sale';") == [["DROP TABLE sale"]]
        assert await tools.rows("SELECT value FROM json_each('[7]')") == [[7]]
        assert await tools.rows("SELECT body FROM memo WHERE memo MATCH 'late'") == [["late delivery"]]
        assert await tools.rows("SELECT name FROM pragma_table_info('region')") == [["id"], ["name"]]
        assert await tools.rows("SELECT receipt FROM sale") == [["x'ff00'"], ["<blob of 5000 bytes>"], [None]]


async def test_an_endless_or_enormous_query_is_stopped(shop):
    async with tools_of(analyst(shop, timeout=0.2)) as tools:
        assert "stopped after 0.2 s" in await tools.error("sql_query", sql=ENDLESS + "SELECT count(*) FROM n")
    async with tools_of(analyst(shop)) as tools:
        assert "too big" in await tools.error("sql_query", sql="SELECT zeroblob(900000000)")
        assert "over 16 MB" in await tools.error("sql_query", sql=ENDLESS + "SELECT hex(zeroblob(500000)) FROM n")


async def test_a_result_is_marked_truncated_only_when_the_limit_cut_it(shop):
    async with tools_of(analyst(shop, max_rows=2)) as tools:
        assert "truncated" not in await tools.call("sql_query", sql="SELECT id FROM region")
        cut = await tools.call("sql_query", sql=ENDLESS + "SELECT i FROM n")
    assert cut == {"columns": ["i"], "rows": [[1], [2]], "truncated": True}


async def test_a_wrong_name_is_answered_with_the_nearest_right_one(shop):
    async with tools_of(analyst(shop)) as tools:
        assert "did you mean 'sale'" in await tools.error("sql_query", sql="SELECT * FROM sales")
        assert "did you mean 'amount'" in await tools.error("sql_query", sql="SELECT s.amont FROM sale s")
        assert "did you mean 'region'" in await tools.error("describe_table", table="regions")


async def test_databases_and_files_are_joined_in_one_query(shop, tmp_path):
    old = database(tmp_path / "old.db", "CREATE TABLE sale (region, amount); INSERT INTO sale VALUES (2, 20)")
    (targets := tmp_path / "2026 targets.csv").write_text("name,target\nNorth,8\nWest,9\n")
    role = analyst(shop, old, targets)
    async with tools_of(role) as tools:
        rows = await tools.rows(
            "SELECT name, sum(s.amount), target, o.amount FROM region JOIN sale s ON s.region = id "
            'JOIN "2026_targets" USING (name) JOIN old.sale o ON o.region = id'
        )
        described = await tools.call("describe_table", table="OLD.sale")
    assert rows == [["West", 7.0, 9, 20]]
    assert (described["row_count"], described["first_rows"]) == (1, [[2, 20]])
    notes = await notes_of(role)
    assert "sale(region INTEGER -> region.id, amount REAL, receipt BLOB)" in notes
    assert '"2026_targets"(name TEXT, target INTEGER)' in notes
    assert str(tmp_path) not in notes


async def test_a_folder_gives_its_files_and_namesakes_are_told_apart(tmp_path):
    for year in ("a", "b"):
        (tmp_path / year).mkdir()
        (tmp_path / year / "sales.csv").write_text(f"year\n{year}\n")
    async with tools_of(analyst(tmp_path / "a", tmp_path / "b")) as tools:
        assert await tools.rows("SELECT * FROM a_sales, b_sales") == [["a", "b"]]


async def test_the_listing_of_a_huge_schema_stays_small(tmp_path):
    script = "BEGIN;" + "".join(f"CREATE TABLE table_{n} (a, b, c);" for n in range(600)) + "COMMIT"
    notes = await notes_of(analyst(database(tmp_path / "huge.db", script)))
    assert estimate_tokens(notes) < 2200
    assert "more (see PRAGMA table_list)" in notes


def test_mistakes_are_reported_where_the_role_is_declared(shop):
    for sources, options, message in [
        (["nowhere.csv"], {}, "no data file at nowhere.csv"),
        ([], {}, "at least one"),
        ([[shop]], {}, "one to an argument"),
        ([shop], {"max_rows": 0}, "above 0"),
        ([shop], {"max_step": 3}, "did you mean 'max_steps'"),
        ([shop], {"encoding": "klingon"}, "no encoding"),
    ]:
        with pytest.raises(PlanactError, match=message):
            analyst(*sources, **options)


def test_options_add_to_the_role(shop):
    def convert(amount: float) -> float:
        return amount

    role = analyst(shop, name="finance", instructions="Amounts are in euros.", tools=[convert], max_steps=4)
    assert (role.name, role.max_steps, len(role.tools)) == ("finance", 4, 2)
    assert role.instructions == analyst(shop).instructions + "\n\nAmounts are in euros."


async def test_an_open_orchestrator_answers_from_the_files_as_they_are_now(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (sales := tmp_path / "sales.csv").write_text("amount\n1\n")
    async with tools_of(analyst(sales, folder)) as tools:
        assert await tools.rows("SELECT sum(amount) FROM sales") == [[1]]
        sales.write_text("amount\n1\n20\n")
        (folder / "costs.csv").write_text("amount\n5\n")
        assert await tools.rows("SELECT sum(amount) FROM sales UNION ALL SELECT amount FROM costs") == [[21], [5]]
        sales.unlink()
        assert "There is no data file" in await tools.error("sql_query", sql="SELECT * FROM sales")

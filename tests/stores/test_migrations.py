"""A database of each older format is brought up to date when it is opened, on SQLite and on PostgreSQL."""

import asyncio
import json
import runpy
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from planact import File, Memory, Orchestrator, StoreError, tool
from planact.migrations.formats import MIGRATIONS
from planact.migrations.migration import Migration, OldStep
from planact.scenario.file.load import load
from planact.stores import open_store
from planact.testing import ScriptedModel
from support.files import png
from support.jobs import direct, plan
from support.services import execute

HERE = Path(__file__).parent
FIRST = HERE.parent / "formats" / "1"
POSTGRES_LAYOUT = """
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
    FROM information_schema.columns WHERE table_schema = 'planact'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'planact'
    UNION SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = 'planact'
"""


@pytest.fixture
def old_db(db):
    if db.startswith("postgres"):
        execute(db, (HERE / "postgres_format_1.sql").read_text("utf-8"))
    else:
        shutil.copy(FIRST / "runs.db", db)
    return db


async def layout(db):
    async with open_store(db) as store:
        rows = await store.query(POSTGRES_LAYOUT if db.startswith("postgres") else "SELECT sql FROM sqlite_master")
    return {" ".join(str(text).split()) for (text,) in rows}


async def test_what_it_holds_is_kept_and_it_takes_files(old_db):
    team, model = runpy.run_path(str(FIRST / "team.py")), ScriptedModel({"buy": [None, None, "Bought."]})
    draw = tool(lambda: File(png(), "a.png"), name="draw")
    async with Orchestrator(model, [team["clerk"]], tools=[draw], db=old_db, memory=Memory()) as orchestrator:
        assert [entry.text for entry in await orchestrator.memories(caller="shop")] == ["Prices are in cents."]
        (request,) = (await orchestrator.result("waiting")).pending
        await orchestrator.approve("waiting", request.id)
        assert (await orchestrator.resume("waiting")).output == "Bought."
        assert (team["paid"], len(model.requests)) == ([12], 1)

        await orchestrator.run("Draw.", plan=plan(direct("a", "draw")), reflect=False, run_id="new", caller="shop")
        assert (await orchestrator.result("new")).files["a.png"].data == png()
        await orchestrator.delete("new")
    async with open_store(old_db) as store:
        assert await store.query("SELECT * FROM files") == []


async def test_opened_by_several_at_once_it_ends_up_like_a_new_one(old_db):
    migrated = await asyncio.gather(*(layout(old_db) for _ in range(3)))
    execute(old_db, "DROP SCHEMA planact CASCADE") if old_db.startswith("postgres") else Path(old_db).unlink()
    assert migrated == [await layout(old_db)] * 3


@contextmanager
def later_format(**parts):
    MIGRATIONS.append(Migration(**parts))
    try:
        yield
    finally:
        MIGRATIONS.pop()


async def steps_of(db):
    async with open_store(db) as store:
        return await store.steps((await store.record("waiting")).number)


async def test_a_migration_adds_a_table_and_edits_removes_and_adds_steps(old_db):
    def rewrite(run):
        run.job["goal"] = "Rewritten."
        run.steps[0].data["edited"] = True
        del run.steps[1]
        run.steps.insert(3, OldStep("run/new", "note", {"text": "100% new?"}, 1.5))

    before = await steps_of(old_db)
    with later_format(statements=["CREATE TABLE later (number {row_number}, data {bytes})"], runs=[rewrite]):
        after = await steps_of(old_db)
        assert await steps_of(old_db) == after
        async with open_store(old_db) as store:
            assert await store.query("INSERT INTO later (data) VALUES (?) RETURNING number", [b"x"]) == [(1,)]
            assert (await store.job((await store.record("waiting")).number))["goal"] == "Rewritten."
    assert (after[0].seq, after[0].data) == (before[0].seq, before[0].data | {"edited": True})
    assert (after[1:3], after[3].data) == (before[2:4], {"text": "100% new?"})
    assert [(step.key, step.data, step.at) for step in after[4:]] == [(s.key, s.data, s.at) for s in before[4:]]
    with pytest.raises(StoreError, match="Upgrade planact"):
        await steps_of(old_db)


@pytest.mark.parametrize("fault", [{"statements": ["DELETE FROM steps", "nonsense"]}, {"runs": [lambda run: {}[0]]}])
async def test_a_migration_that_fails_leaves_the_database_as_it_was(old_db, fault):
    before = await steps_of(old_db), await layout(old_db)
    with later_format(**{"statements": ["DELETE FROM steps"]} | fault), pytest.raises(StoreError):
        await steps_of(old_db)
    assert (await steps_of(old_db), await layout(old_db)) == before


async def test_what_the_first_release_left_out_is_filled_in(tmp_path):
    db = shutil.copy(FIRST / "runs.db", tmp_path)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE runs SET caller = 'ann', job = json_set(job, '$.conversation', 'chat')")
        connection.execute("UPDATE runs SET job = json_set(job, '$.goal', 'Use [redacted].') WHERE id = 'waiting'")
    async with Orchestrator(db=db) as orchestrator, open_store(db) as store:
        turns = await orchestrator.runs(caller="ann", conversation="chat")
        jobs = {run_id: json.loads(job) for run_id, job in await store.query("SELECT id, job FROM runs")}
    assert {turn.run_id for turn in turns} == {"finished", "waiting"}
    assert (jobs["finished"]["redacted"], jobs["waiting"]["redacted"]) == (False, True)
    steps = await steps_of(db)
    assert [step.data["given"] for step in steps if step.kind == "request"] and "setup" not in str(steps)


async def test_a_process_of_an_earlier_release_is_shut_out_of_the_runs_that_it_drives(tmp_path):
    db = shutil.copy(HERE.parent / "formats" / "second_release" / "stopped.db", tmp_path)
    with closing(sqlite3.connect(db, isolation_level=None)) as old_process:
        leases = old_process.execute("SELECT number, epoch FROM runs WHERE owner IS NOT NULL").fetchall()
        await layout(db)
        assert leases and not set(leases) & set(old_process.execute("SELECT number, epoch FROM runs"))
        with pytest.raises(sqlite3.OperationalError):
            old_process.execute("INSERT INTO owners VALUES ('its heartbeat, which comes before it takes a run', 0)")


def test_a_scenario_is_rewritten_as_it_is_read_and_keeps_its_lines(tmp_path):
    def rename(scenario):
        scenario["expect"]["output"] = {"contains": [scenario["expect"].pop("says")]}

    path = tmp_path / "old.yaml"
    path.write_text("goal: 1.10\nexpect:\n  says: Hello\n  status: failed\n")
    with later_format(scenarios=[rename]):
        [scenario] = load(path)
    assert (scenario.spec.goal, scenario.spec.expect.output[0].contains) == ("1.10", ["Hello"])
    assert scenario.where("expect", "status") == f"{path}:4"

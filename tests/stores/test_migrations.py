"""A database of each older format is brought up to date when it is opened, on SQLite and on PostgreSQL."""

import asyncio
import runpy
import shutil
from pathlib import Path

import pytest

from planact import File, Memory, Orchestrator, tool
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
    return {text for (text,) in rows}


async def test_what_it_holds_is_kept_and_it_takes_files(old_db):
    team, model = runpy.run_path(str(FIRST / "team.py")), ScriptedModel({"buy": [None, None, "Bought."]})
    draw = tool(lambda: File(png(), "a.png"), name="draw")
    async with Orchestrator(model, [team["clerk"]], tools=[draw], db=old_db, memory=Memory()) as orchestrator:
        assert [entry.text for entry in await orchestrator.memories(caller="shop")] == ["Prices are in cents."]
        (request,) = (await orchestrator.result("waiting")).pending
        await orchestrator.approve("waiting", request.id)
        assert (await orchestrator.resume("waiting")).output == "Bought."
        assert (team["paid"], len(model.requests)) == ([12], 1)

        await orchestrator.run("Draw.", plan=plan(direct("a", "draw")), reflect=False, run_id="new")
        assert (await orchestrator.result("new")).files["a.png"].data == png()
        await orchestrator.delete("new")
    async with open_store(old_db) as store:
        assert await store.query("SELECT * FROM files") == []


async def test_opened_by_several_at_once_it_ends_up_like_a_new_one(old_db):
    migrated = await asyncio.gather(*(layout(old_db) for _ in range(3)))
    execute(old_db, "DROP SCHEMA planact CASCADE") if old_db.startswith("postgres") else Path(old_db).unlink()
    assert migrated == [await layout(old_db)] * 3

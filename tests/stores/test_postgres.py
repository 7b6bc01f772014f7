"""What is particular to PostgreSQL."""

import asyncio
import socket
import traceback
from urllib.parse import urlsplit

import psycopg
import pytest

from planact import ConfigError, Memory, Orchestrator, StoreError, tool
from planact.core.journal.steps import Kind, Step
from planact.stores import open_store
from planact.stores import postgres as postgres_store
from planact.stores.claims import Ref, claim
from planact.stores.group_commit import PendingStep
from support.jobs import direct, plan
from support.services import behind_pgbouncer, execute, outage, postgres_database
from support.waiting import until


async def refusal(url):
    with pytest.raises((StoreError, ConfigError)) as caught:
        async with Orchestrator(db=url):
            pass
    return caught.value


def columns(url):
    tables = {}
    for table, column in execute(
        url, "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'planact'"
    ):
        tables.setdefault(table, set()).add(column)
    return tables


async def test_it_has_the_tables_and_columns_that_sqlite_has(postgres):
    async with open_store(postgres), open_store(":memory:") as sqlite:
        rows = await sqlite.query(
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.name NOT LIKE 'sqlite%'"
        )
    found = {(table, name) for table, names in columns(postgres).items() for name in names}
    assert found == {*rows, ("planact_format", "version")}


async def test_the_hosts_own_tables_are_left_alone(postgres):
    execute(postgres, "CREATE TABLE public.runs AS SELECT 1 AS miles")
    try:
        async with open_store(postgres.replace("postgresql:", "postgresql+psycopg:")) as store:
            assert await store.create("run", None, "", "{}")
        assert execute(postgres, "SELECT * FROM public.runs") == [(1,)]
    finally:
        execute(postgres, "DROP TABLE public.runs")


async def test_another_programs_schema_is_refused_untouched(postgres):
    execute(postgres, "CREATE SCHEMA planact; CREATE TABLE planact.plans (x int)")
    assert "another program's" in str(await refusal(postgres))
    assert columns(postgres) == {"plans": {"x"}}


async def test_a_stricter_default_isolation_fails_no_statement():
    with postgres_database() as url:
        execute(url, f"ALTER DATABASE {urlsplit(url).path[1:]} SET default_transaction_isolation = serializable")
        async with open_store(url) as store:
            assert await store.query("SELECT current_setting('transaction_isolation')") == [("read committed",)]
            assert await store.create("run", None, "", "{}")


async def test_an_encoding_that_would_lose_text_is_refused():
    with postgres_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'") as url:
        assert "UTF8" in str(await refusal(url))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@{address}/runs",
        "postgres://ann:hunter2%40x@{address}/runs",
        "postgresql://{address}/runs?user=ann&password=hunter2",
        "postgresql://ann:hunter2%zz@{address}/runs",
        "postgresql://ann:x@hunter2@{address}/runs",
        "postgresql://ann:x/hunter2@{address}/runs",
        "mysql://ann:hunter2@{address}/runs",
    ],
)
async def test_no_message_shows_the_password(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = await refusal(url.format(address=f"127.0.0.1:{closed.getsockname()[1]}"))
    assert "postgresql://" in str(error)
    assert "hunter2" not in "".join(traceback.format_exception(error))


async def test_connections_that_the_server_closed_are_replaced(postgres):
    others = "FROM pg_stat_activity WHERE application_name = 'planact' AND datname = %s"
    async with open_store(postgres) as store:
        await store.time()
        assert execute(postgres, f"SELECT pg_terminate_backend(pid, 30000) {others}", [urlsplit(postgres).path[1:]])
        assert await store.create("run", None, "", "{}")


async def test_a_statement_waits_for_a_server_that_is_coming_back(postgres, monkeypatch):
    monkeypatch.setattr(postgres_store, "_RETRY_SECONDS", 0.2)
    async with open_store(postgres) as store:
        with outage(postgres):
            creating = asyncio.create_task(store.create("run", None, "", "{}"))
            assert not (await asyncio.wait([creating], timeout=0.5))[0]
        assert await creating


@pytest.mark.parametrize(
    "takeover", ["UPDATE planact.claims SET ticket = 2", "UPDATE planact.runs SET term = NULL, epoch = 2"]
)
async def test_an_append_that_began_before_a_takeover_committed_is_still_shut_out(postgres, takeover):
    async with open_store(postgres) as store:
        await store.pass_on(run := await store.create("run", None, "", "{}"))
        lease = await claim(store, Ref("run", run.run, run.epoch, "task/a@1"), 1)
        with psycopg.connect(postgres) as rival:
            rival.execute(takeover)
            batch = store.committer.add(PendingStep(lease, Step("task/a@1/result", Kind.RESULT, {}), "{}"))
            waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            await until(lambda: execute(postgres, waiting))
        await asyncio.wait_for(store.committer.wait_for(batch), 30)
        assert lease.failure
        assert await store.steps(run.run) == []


async def test_behind_a_pooler_it_leaves_nothing_in_the_session_and_needs_nothing_from_it():
    session = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name' ORDER BY 1"
    with postgres_database() as url:
        pooled = behind_pgbouncer(url)
        execute(pooled, "CREATE TABLE runs AS SELECT 1 AS miles")
        before = execute(pooled, session)
        job = {"plan": plan(*(direct(f"t{n}", "one") for n in range(20))), "reflect": False, "caller": "ann"}
        async with Orchestrator(tools=[tool(lambda: 1, name="one")], db=pooled, memory=Memory()) as orchestrator:
            await orchestrator.remember("Go slowly.", caller="ann")
            results = await asyncio.gather(*(orchestrator.run("Go.", **job) for _ in range(8)))
            assert execute(pooled, "SELECT * FROM runs") == [(1,)]
            assert execute(pooled, "SELECT * FROM pg_prepared_statements") == []
            assert execute(pooled, session) == before
            execute(pooled, "DISCARD ALL")
            results.append(await orchestrator.run("Go.", **job))
        assert {result.status for result in results} == {"succeeded"}

import asyncio
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from planact import Orchestrator, Redact, StoreError, tool
from planact.api.orchestrator import runtime_of
from planact.stores import open_store
from planact.testing import ScriptedModel, accept, call
from support.endpoint import Endpoint, failure
from support.jobs import direct, plan, run_agent, run_tools, seen, work, worker

one = tool(lambda: 1, name="one")


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(
    ("kind", "message"), [("newer", "Upgrade"), ("foreign", "another program"), ("text", "not a database")]
)
async def test_a_newer_or_foreign_file_is_refused_untouched(tmp_path, kind, message):
    path = tmp_path / "runs.db"
    if kind == "newer":
        await run_tools([one], direct("a", "one"), setup={"db": path})
        execute(path, "PRAGMA user_version = 99")
    elif kind == "foreign":
        execute(path, "CREATE TABLE runs (distance)")
    else:
        path.write_text("a,b\n1,2\n" * 100)
    before = stored_bytes(tmp_path)
    with pytest.raises(StoreError, match=message):
        await run_tools([one], direct("a", "one"), setup={"db": path})
    assert stored_bytes(tmp_path) == before


async def test_a_full_disk_stops_the_run_and_nothing_acts_unrecorded(tmp_path):
    made = []
    tools = [tool(lambda n: made.append(n) or "x" * 20_000, name="act", reconcile=lambda n: "x" if n in made else None)]
    chain = plan(*(direct(f"t{n}", "act", *[f"t{n - 1}"] * bool(n), n=n) for n in range(20)))
    orchestrator = Orchestrator(tools=tools, db=tmp_path / "runs.db")
    async with orchestrator, runtime_of(orchestrator).open() as host:
        await host.engine.store.query("PRAGMA max_page_count = 50")
        result = await orchestrator.run("Go.", plan=chain, reflect=False, run_id="r")
        ((intents,),) = await host.engine.store.query("SELECT count(*) FROM steps WHERE kind = 'call'")
    assert (result.status, "disk is full" in result.reason) == ("interrupted", True)
    assert 0 < len(made) == intents < 20
    assert (await orchestrator.resume("r")).status == "succeeded"
    assert made == list(range(20))


SHARER = """
import asyncio, sys
from planact import Orchestrator, Plan, Task, tool
job = Plan(tasks=[Task(id=f"t{n}", tool="one", after=[f"t{n - 1}"] * bool(n)) for n in range(10)])
orchestrator = Orchestrator(tools=[tool(lambda: 1, name="one")], db=sys.argv[1])
print(flush=True), input()
print({orchestrator.run_sync("Go.", plan=job, reflect=False).status.value for _ in range(5)})
"""


def test_several_processes_share_one_new_database(tmp_path):
    command = [sys.executable, "-c", SHARER, tmp_path / "runs.db"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == ["{'succeeded'}\n"] * 4


async def test_a_key_never_reaches_the_store_even_when_the_server_echoes_it(tmp_path):
    key = "sk-test-0123456789abcdef"
    with Endpoint(failure(401, f"Incorrect API key provided: {key}")) as endpoint:
        result, _ = await run_agent(endpoint.model(api_key=key), setup={"db": tmp_path / "runs.db"}, inputs={"k": key})
    assert result.status == "interrupted"
    assert key not in result.reason
    assert key.encode() not in stored_bytes(tmp_path)


async def test_named_values_and_fields_are_used_live_but_never_stored(tmp_path):
    logins = []
    look = tool(lambda: {"name": "Ann", "SSN": "078-05-1120", "status": "covert"}, name="look", effect="read")
    login = tool(lambda password: logins.append(password), name="login")
    replies = [call("look"), call("login", password='pa"ss wörd'), "Her number is 078-05-1120."]
    model = ScriptedModel({"a": replies, "review": accept("078-05-1120, for Project Nightjar")})
    rules = Redact(values=["Project Nightjar"], fields=["ssn", "password", "status"])
    orchestrator = Orchestrator(model, [worker(look, login)], db=tmp_path / "runs.db", redact=rules)
    async with orchestrator.start("Work on Project Nightjar.", plan=plan(work("a")), run_id="r") as run:
        shown = repr([event async for event in run])
        assert (await run.result()).output == "078-05-1120, for Project Nightjar"
    assert (logins, seen(model.requests[1])[0]["data"]["SSN"]) == (['pa"ss wörd'], "078-05-1120")
    for secret in ("078-05-1120", "Nightjar", "wörd", "covert"):
        assert secret.encode() not in stored_bytes(tmp_path)
        assert secret not in shown
    stored = await orchestrator.result("r")
    assert (stored.status, stored.output) == ("succeeded", "[redacted], for [redacted]")


async def test_a_write_is_never_made_with_a_redacted_placeholder():
    logins = []
    login = tool(lambda password: logins.append(password), name="login", approval=True)
    async with Orchestrator(tools=[login], redact=Redact(fields=["password"])) as orchestrator:
        job = {"plan": plan(direct("a", "login", password="hunter2")), "reflect": False}
        for run_id in ("resumed", "run again"):
            waiting = await orchestrator.run("Go.", run_id=run_id.replace(" ", "-"), **job)
            await orchestrator.approve(waiting.run_id, waiting.pending[0].id)
        assert "was not stored" in (await orchestrator.resume("resumed")).reason
        assert (await orchestrator.run("Go.", run_id="run-again", **job)).status == "succeeded"
    assert logins == ["hunter2"]


async def test_a_new_database_and_its_log_are_private_and_an_existing_one_keeps_its_permissions(tmp_path):
    path, umask = tmp_path / "new" / "folder" / "runs.db", os.umask(0o022)
    try:
        async with Orchestrator(tools=[one], db=path) as orchestrator:
            await orchestrator.run("Go.", plan=plan(direct("a", "one")), reflect=False)
            modes = {each.name: each.stat().st_mode & 0o777 for each in tmp_path.rglob("*")}
    finally:
        os.umask(umask)
    assert modes == {"new": 0o700, "folder": 0o700, "runs.db": 0o600, "runs.db-wal": 0o600, "runs.db-shm": 0o600}
    path.chmod(0o660)
    await orchestrator.runs()
    assert path.stat().st_mode & 0o777 == 0o660


async def test_the_log_stays_short_and_nobody_can_write_during_a_checkpoint(tmp_path, monkeypatch):
    """A write during a checkpoint is what could corrupt the file before SQLite 3.51.3."""
    path, connect, rivals, sizes = tmp_path / "runs.db", sqlite3.connect, [], []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0)) as rival:
                try:
                    rivals.append(rival.execute("BEGIN IMMEDIATE") and "could write")
                except sqlite3.OperationalError as error:
                    rivals.append(str(error))

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    async with open_store(path) as store:
        assert await store.query("PRAGMA wal_autocheckpoint") == [(0,)]
        for number in range(50):
            await store.create(f"r{number}", None, "", "x" * 100_000)
            sizes.append((tmp_path / "runs.db-wal").stat().st_size)
    assert set(rivals) == {"database is locked"} and 1 < len(rivals) < 10
    assert max(sizes) < 2_500_000  # of the 5 MB that were written


def test_without_a_database_a_waiting_run_lasts_as_long_as_its_orchestrator():
    orchestrator = Orchestrator(tools=[one, tool(lambda: "paid", name="pay", approval=True)])
    waiting = orchestrator.run_sync("Pay.", plan=plan(direct("a", "pay")), reflect=False)

    def finish_some(_):
        runs = (orchestrator.run("Go.", plan=plan(direct("a", "one")), reflect=False) for _ in range(40))
        return {asyncio.run(run).output for run in runs}

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(finish_some, range(3))) == [{1}] * 3
    assert len(asyncio.run(orchestrator.runs(limit=200))) == 101
    asyncio.run(orchestrator.approve(waiting.run_id, waiting.pending[0].id))
    assert asyncio.run(orchestrator.resume(waiting.run_id)).output == "paid"
    assert asyncio.run(Orchestrator().runs()) == []

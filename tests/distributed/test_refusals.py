"""What cannot cross processes, and set-ups that cannot work."""

import asyncio
import socket
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import pytest
from pydantic import AfterValidator, BaseModel
from typer.testing import CliRunner

from planact import Budget, ConfigError, Orchestrator, Redact, Temporal
from planact.cli.app import app
from planact.testing import FunctionModel
from support.jobs import plan, work, worker
from support.services import postgres_database, temporal_address

MODEL = FunctionModel(lambda _: "Done.")
JOB = {"plan": plan(work("a")), "reflect": False}


@pytest.fixture
def closed_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
        ({"queue": " "}, "name"),
        ({"role_queues": ["gpu"]}, "maps roles"),
        ({"role_queues": {"coder": "planact.runs"}}, "driven from"),
        ({"heartbeat_timeout": float("nan")}, "heartbeat_timeout"),
        ({"tasks_per_run": 0}, "tasks_per_run"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        Temporal(**settings)


def test_the_api_key_is_not_shown():
    assert "hunter2" not in repr(Temporal(api_key="hunter2"))


async def test_a_set_up_that_cannot_work_is_refused_at_start_up(tmp_path, closed_address):
    for db, settings, message in [
        (":memory:", {}, "in memory"),
        (tmp_path / "runs.db", {"role_queues": {"wroker": "gpu"}}, "did you mean 'worker'"),
        (tmp_path / "runs.db", {}, f"Temporal at {closed_address}"),
    ]:
        with pytest.raises(ConfigError, match=message):
            await Orchestrator(MODEL, [worker()], db=db, temporal=Temporal(closed_address, **settings)).run("Go.")


async def test_an_unknown_namespace_is_refused_at_start_up(tmp_path):
    temporal = Temporal(temporal_address(), namespace="nowhere")
    with pytest.raises(ConfigError, match="'nowhere'"):
        await Orchestrator(MODEL, [worker()], db=tmp_path / "runs.db", temporal=temporal).run("Go.")


async def test_what_cannot_reach_the_workers_is_refused_and_starts_nothing(cluster):
    async with cluster.member(model=MODEL, roles=[worker()], redact=Redact(fields=["pin"])) as client:
        with pytest.raises(ConfigError, match="validators"):
            await client.run("Go.", validators=[lambda answer: None], **JOB)
        with pytest.raises(ConfigError, match="deps"):
            await client.run("Go.", inputs={"pin": "12345"}, **JOB)
        with pytest.raises(ConfigError, match="model's name"):
            await client.fork("any", "a", model=MODEL)
        for start in (client.run, client.submit):
            with pytest.raises(ConfigError, match="deps_for"):
                await start("Go.", deps=object(), **JOB)
            with pytest.raises(ConfigError, match="model's name"):
                await start("Go.", model=FunctionModel(str, name="other"), **JOB)
        assert await client.runs() == []


class Even(BaseModel):
    number: Annotated[int, AfterValidator(lambda number: number if number % 2 == 0 else int("odd"))]


async def test_workers_apply_an_output_types_own_checks_or_the_run_is_refused(cluster):
    class Hidden(Even):
        pass

    model = FunctionModel(lambda request: {"number": request.turn})
    async with cluster.of(lambda _: {"model": model, "roles": [worker()]}, 1) as client:
        assert (await client.run("Go.", output=Even, **JOB)).output == Even(number=2)
        with pytest.raises(ConfigError, match="top level of a module"):
            await client.run("Go.", output=Hidden, **JOB)


async def test_a_resume_takes_no_object_that_the_workers_would_ignore(cluster):
    async with cluster.of(lambda _: {"model": MODEL, "roles": [worker()]}, 1) as client:
        stopped = await client.run("Go.", budget=Budget(tokens=1), **JOB)
        with pytest.raises(ConfigError, match="deps_for"):
            await client.resume(stopped.run_id, deps=object())
        with pytest.raises(ConfigError, match="model's name"):
            await client.resume(stopped.run_id, model=FunctionModel(str, name="other"))


async def test_a_worker_that_lacks_a_role_interrupts_the_run_and_says_so(cluster):
    cluster.add_worker(cluster.member(model=MODEL))
    result = await cluster.member(model=MODEL, roles=[worker()]).run("Go.", **JOB)
    assert result.status == "interrupted"
    assert "client's set-up" in result.reason


async def test_a_run_that_temporal_would_not_take_is_interrupted_and_resumable(cluster, monkeypatch):
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode

    async def unavailable(*_, **__):
        raise RPCError("no route", RPCStatusCode.UNAVAILABLE, b"")

    async with cluster.of(lambda _: {"model": MODEL, "roles": [worker()]}, 1) as client:
        with monkeypatch.context() as patch:
            patch.setattr(Client, "start_activity", unavailable)
            result = await client.run("Go.", **JOB)
        assert (result.status, (await client.result(result.run_id)).reason) == ("interrupted", result.reason)
        assert (await client.resume(result.run_id)).status == "succeeded"


@pytest.mark.parametrize("refused", ["planact.drive", "planact.perform"])
async def test_what_temporal_refuses_for_good_interrupts_the_run_and_is_not_asked_again(cluster, monkeypatch, refused):
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode

    start = Client.start_activity

    async def refusing(client, activity, *arguments, **options):
        if activity == refused:
            raise RPCError("this key may not use the queue", RPCStatusCode.PERMISSION_DENIED, b"")
        return await start(client, activity, *arguments, **options)

    async with cluster.of(lambda _: {"model": MODEL, "roles": [worker()]}, 1) as client, client.serving():
        with monkeypatch.context() as patch:
            patch.setattr(Client, "start_activity", refusing)
            result = await client.wait(await client.submit("Go.", **JOB))
        assert result.status == "interrupted" and "may not use the queue" in result.reason
        assert (await client.resume(result.run_id)).status == "succeeded"


async def test_the_longest_names_fit_temporals_limits(cluster):
    async with cluster.of(lambda _: {"model": MODEL, "roles": [worker()]}, 1) as client:
        job = plan(work("雨" * 199 + "一"), work("雨" * 199 + "二"))
        assert (await client.run("Go.", plan=job, reflect=False, run_id="雨" * 200)).status == "succeeded"


async def test_the_workers_of_a_copy_of_the_database_take_none_of_its_work(cluster):
    def member(db, name):
        return cluster.member(db=db, model=FunctionModel(lambda _: name), roles=[worker()])

    await member(cluster.db, "").runs()
    with postgres_database(f"TEMPLATE {urlsplit(cluster.db).path[1:]}") as staging:
        async with member(cluster.db, "") as client, member(staging, "") as staging_client:
            cluster.add_worker(member(cluster.db, "production"))
            cluster.add_worker(member(staging, "staging"))
            runs = [each.run("Go.", run_id=f"r{n}", **JOB) for n in range(4) for each in (client, staging_client)]
            assert [result.output for result in await asyncio.gather(*runs)] == ["production", "staging"] * 4
        await cluster.stop()


async def test_a_submit_is_answered_while_temporal_is_silent_and_the_run_goes_on_later(cluster):
    up = asyncio.Event()

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                await up.wait()
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        answers, questions = await asyncio.open_connection(*temporal_address().split(":"))
        await asyncio.gather(copy(reader, questions), copy(answers, writer))

    up.set()
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    temporal = Temporal(f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", queue=cluster.temporal().queue)
    async with cluster.member(model=MODEL, roles=[worker()], temporal=temporal) as client:
        up.clear()
        run_id = await client.submit("Go.", **JOB)
        assert (await client.result(run_id)).status == "running"
        up.set()
        cluster.add_worker(cluster.member(model=MODEL, roles=[worker()]))
        assert (await client.wait(run_id)).output == "Done."
    proxy.close()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["worker", "team.py:number"], "not an Orchestrator"),
        (["worker", "team.py:alone"], "no Temporal"),
        (["worker", "team.py:shared", "--drain", "-1"], "--drain"),
        (["worker", "team.py:shared"], "Check that the server is up"),
        (["run", "Go.", "--roles", "team.py:shared", "--model", "other"], "as its module has it"),
        (["run", "Go.", "--roles", "team.py:shared", "--db", "other.db"], "as its module has it"),
        (["run", "Go.", "--roles", "team.py:shared", "--memory"], "as its module has it"),
    ],
)
def test_the_command_explains_what_it_cannot_do(tmp_path, monkeypatch, closed_address, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.py").write_text(
        "from planact import Orchestrator, Temporal\nnumber, alone = 1, Orchestrator()\n"
        f"shared = Orchestrator(db='runs.db', temporal=Temporal({closed_address!r}))\n"
    )
    outcome = CliRunner().invoke(app, arguments)
    assert outcome.exit_code == 2
    assert message in outcome.stderr

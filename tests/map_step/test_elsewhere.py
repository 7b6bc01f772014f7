"""Packs and reuse where they meet replay, messages, kills and Temporal."""

import json
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from planact import Orchestrator, Plan, Redact, Table, Task
from planact.testing import FunctionModel
from support.batch_api import BatchServer
from support.command import planact
from support.endpoint import Endpoint
from support.fleet import Cluster
from support.labelling import LABEL, is_pack, items_asked, job, labeller, notes, topic_of
from support.protocols import Turn
from support.waiting import until

NOTES = notes(700) + notes(100)
GOLD = [topic_of(note) for note in NOTES]


def test_a_run_with_packs_and_reused_answers_replays_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("team.py").write_text("from planact import Orchestrator\nteam = Orchestrator()\n")
    with Endpoint(labeller(change=lambda given: dict(list(given.items())[1:]))) as endpoint:
        orchestrator = Orchestrator(endpoint.model(), db="runs.db")
        orchestrator.run_sync("Go.", **job(notes(50)))
        assert orchestrator.run_sync("Go.", **job(NOTES)).reused == 150
    assert (
        "It replays, and passes."
        in planact("capture", "last", "s.yaml", "--db", "runs.db", "--roles", "team.py:team").stderr
    )
    Path("runs.db").unlink()
    planact("test", "s.yaml", "--shuffle", 2)


def test_a_live_test_reuses_nothing_and_its_recording_replays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANACT_DB", "runs.db")
    scenario = {
        "goal": "Go.",
        "plan": [LABEL],
        "inputs": {"notes": NOTES},
        "reflect": False,
        "expect": {"output": {"equals": GOLD}},
    }
    Path("s.yaml").write_text(json.dumps(scenario))
    with Endpoint(labeller()) as endpoint:
        Orchestrator(endpoint.model()).run_sync("Go.", **job(NOTES))
        cost = len(endpoint.requests)
        planact("test", "s.yaml", "--record", "--model", "mock", "--base-url", endpoint.url)
    assert len(endpoint.requests) == 2 * cost == 2 * (40 + 1 + 32)
    planact("test", "s.yaml")


async def test_a_message_stops_the_packs_that_have_not_begun():
    async def answer(request):
        if request.tools:
            return "I have stopped."
        if len(endpoint.requests) == 3:
            reached.append(True)
            await until(lambda: sent)
        return labeller()(request)

    reached, sent = [], []
    with Endpoint(answer) as endpoint:
        async with (
            Orchestrator(endpoint.model(), concurrency=1) as orchestrator,
            orchestrator.start("Go.", **job(NOTES, pack=10) | {"reflect": True}) as run,
        ):
            await until(lambda: reached)
            await orchestrator.send(run.run_id, "Stop, that is the wrong file.")
            sent.append(True)
            result = await run.result()
    assert (result.output, len(endpoint.requests)) == ("I have stopped.", 4)


KILLED = """
import sys
from planact import OpenAIModel, Orchestrator
from support.labelling import job, notes
orchestrator = Orchestrator(OpenAIModel("mock", base_url=sys.argv[1]), db=sys.argv[2], concurrency=4)
orchestrator.run_sync("Go.", **job(notes(700) + notes(100)), run_id="wide")
"""


async def test_a_kill_loses_only_the_packs_that_were_out(tmp_path):
    async def answer(request):
        if sum(map(is_pack, endpoint.requests)) > 8 and child.poll() is None:
            child.kill()
        return labeller()(request)

    with Endpoint(answer) as endpoint:
        command = [sys.executable, "-c", KILLED, endpoint.url, tmp_path / "runs.db"]
        child = subprocess.Popen(command, cwd=Path(__file__).parents[1])
        assert await anyio.to_thread.run_sync(child.wait) == -9
        result = await Orchestrator(endpoint.model(), db=tmp_path / "runs.db").resume("wide")
    assert (result.status, result.output) == ("succeeded", GOLD)
    assert len(items_asked(endpoint.requests)) <= 700 + 40 + 4 * 40


@pytest.fixture
async def cluster(postgres):
    cluster = Cluster(postgres)
    yield cluster
    await cluster.stop()


async def test_workers_pack_and_reuse_as_one_process_does(cluster):
    with Endpoint(labeller()) as endpoint:
        async with cluster.of(lambda _: {"model": endpoint.model()}, workers=2) as client:
            result = await client.run("Go.", **job(NOTES))
            assert (result.status, result.output, result.reused) == ("succeeded", GOLD, 100)
            assert len(items_asked(endpoint.requests)) == 700 + 40 and len(endpoint.requests) == 40 + 1 + 32
            again = await client.run("Go.", **job(NOTES))
    assert (again.output, again.usage.model_calls) == (GOLD, 0)


async def test_workers_collect_a_batch_by_themselves(cluster):
    with BatchServer("chat", lambda request: Turn(labeller()(request))) as server:
        async with cluster.of(lambda _: {"model": server.model()}, workers=2) as client:
            run = await client.run("Go.", **job(NOTES[:30]), batch_api=True)
            assert run.status == "waiting"
            server.finish()
            result = await client.resume(run.run_id)
    assert (result.status, result.output, len(server.batched)) == ("succeeded", GOLD[:30], 29)


def test_a_small_stage_that_would_have_been_queued_replays_its_reused_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("team.py").write_text("from planact import Orchestrator\nteam = Orchestrator()\n")
    stage = Task(id="again", for_each="label", instruction="Name the topic of ${item.first_item}.")
    with BatchServer("chat", Turn('"fees"'), at_once=True) as server:
        for _ in "12":
            result = Orchestrator(server.model(), db="runs.db").run_sync("Go.", **job(notes(3), stage), batch_api=True)
    assert result.reused == 6
    captured = planact("capture", "last", "s.yaml", "--db", "runs.db", "--roles", "team.py:team")
    assert "It replays, and passes." in captured.stderr


@pytest.mark.parametrize("batch_api", [False, True])
async def test_a_folders_short_texts_are_packed_and_reused(tmp_path, batch_api):
    for number in range(400):
        (tmp_path / f"{number:03}.txt").write_text(f"Dear bank,\nnote {number}")
    (tmp_path / "300.txt").write_bytes(bytes(100))

    def answer(request):
        is_alone = "# The file" in request.text
        return Turn(json.dumps(topic_of(request.text)) if is_alone else labeller()(request))

    with BatchServer("chat", answer, at_once=True) as server:
        async with Orchestrator(server.model(), db=":memory:") as team:
            options = job(Table.read(tmp_path), tolerate=1) | {"batch_api": batch_api}
            first, second = await team.run("Go.", **options), await team.run("Go.", **options)
    assert first.output == second.output == [None if n == 300 else topic_of(f"note {n}") for n in range(400)]
    assert "300.txt" in first.tasks["label[300]"].error and first.doubts == []
    assert (first.usage.model_calls < 60, second.usage.model_calls) == (True, 0)


async def test_a_fork_of_one_item_that_cannot_be_asked_leaves_the_others_finished_in_the_store(db):
    task = Task(id="match", for_each="inputs.names", instruction="Who is it?", choose_from="inputs.payees")
    inputs = {"names": ["Ann", "Bob"], "payees": [{"id": 7, "name": "Anna"}]}
    model = FunctionModel(lambda _: "1")
    async with Orchestrator(model, db=db, redact=Redact(fields=["payees"])) as team:
        first = await team.run("Match.", plan=Plan(tasks=[task]), inputs=inputs, reflect=False)
        fork = await team.fork(first.run_id, "match[0]")  # the store has no payees to choose from
    stored = await Orchestrator(model, db=db).result(fork.run_id)
    assert first.status == "succeeded"
    assert [stored.tasks[name].status for name in ("match[0]", "match[1]", "match")] == [
        "failed",
        "succeeded",
        "failed",
    ]

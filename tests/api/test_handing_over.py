"""Shutting down, and picking up what other processes left."""

import asyncio

import pytest

from planact import Orchestrator, OverloadedError, tool
from planact.api.background import service as background
from support.endpoint import Endpoint, failure
from support.jobs import plan, work, worker
from support.serving import Desk, held
from support.waiting import until


@pytest.fixture(autouse=True)
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr(background, "_SWEEP_SECONDS", 0.02)


async def leave_behind(db, *words, **options):
    desk = Desk(db=db)
    async with desk.orchestrator.serving(drain=0, **options) as orchestrator:
        for word in words:
            await orchestrator.submit(f"hold {word}", run_id=word)
        await until(lambda: desk.started)


async def statuses(db):
    return {run.run_id: run.status for run in await Orchestrator(db=db).runs()}


async def test_draining_refuses_new_runs_leaves_the_queued_and_finishes_the_active(db):
    desk = Desk(db=db)

    async def meanwhile():
        await until(lambda: Orchestrator(db=db).runs(status="interrupted"))
        with pytest.raises(OverloadedError, match="shutting down"):
            await orchestrator.submit("echo c")
        desk.gate.set()

    async with desk.orchestrator.serving(active=1, drain=60) as orchestrator:
        for word in "ab":
            await orchestrator.submit("Go.", run_id=word, **held(word))
        during_the_drain = asyncio.create_task(meanwhile())
    await during_the_drain
    assert await statuses(db) == {"a": "succeeded", "b": "interrupted"}


async def test_start_up_picks_up_what_a_shutdown_left_and_pays_for_nothing_twice(db):
    await leave_behind(db, "a", "b", active=1)
    desk = Desk(db=db)
    async with desk.orchestrator.serving() as orchestrator:
        assert await statuses(db) == {"a": "running", "b": "running"}
        desk.gate.set()
        assert [(await orchestrator.wait(word)).output for word in "ab"] == ["<a>", "<b>"]
    assert len(desk.model.requests) == 2 + 4  # the first run had its plan and its first turn


async def test_a_process_that_is_already_up_takes_over_and_keeps_to_its_room(db):
    desk = Desk(db=db)
    async with desk.orchestrator.serving(active=1, queued=0):
        await leave_behind(db, "a", "b", "c")
        await until(lambda: desk.started)
        assert sorted((await statuses(db)).values()) == ["interrupted", "interrupted", "running"]
        desk.gate.set()

        async def all_done():
            return set((await statuses(db)).values()) == {"succeeded"}

        await until(all_done)
    assert sorted(desk.started) == ["a", "b", "c"]


async def test_two_processes_that_start_together_drive_each_run_once(db):
    await leave_behind(db, *"abcdef")
    desks = [Desk(db=db), Desk(db=db)]

    async def serve(desk):
        desk.gate.set()
        async with desk.orchestrator.serving() as orchestrator:
            return [(await orchestrator.wait(word)).status for word in "abcdef"]

    assert await asyncio.gather(*map(serve, desks)) == [["succeeded"] * 6] * 2
    assert sorted(desks[0].started + desks[1].started) == list("abcdef")


async def test_only_a_service_picks_up_and_only_its_own_runs(db):
    await leave_behind(db, "theirs", service="billing")
    await leave_behind(db, "ours")
    script = Desk(db=db)
    async with script.orchestrator, script.orchestrator.start("Go.", run_id="foreground", **held("foreground")):
        await until(lambda: script.started)
        await script.orchestrator.wait("ours")
    assert script.started == ["foreground"]

    desk = Desk(db=db)
    desk.gate.set()
    async with desk.orchestrator.serving() as orchestrator:
        for run_id in ("ours", "theirs", "foreground"):
            await orchestrator.wait(run_id)
    assert await statuses(db) == {"ours": "succeeded", "theirs": "interrupted", "foreground": "interrupted"}


async def test_a_bad_key_is_tried_again_at_start_up_and_never_in_between(db):
    with Endpoint([failure(401, "Incorrect API key."), "Done."]) as endpoint:
        orchestrator = Orchestrator(endpoint.model(), [worker()], db=db)
        async with orchestrator.serving():
            run_id = await orchestrator.submit("Go.", plan=plan(work("job")), reflect=False)
            assert (await orchestrator.wait(run_id)).status == "interrupted"
            await asyncio.sleep(0.3)
            assert len(endpoint.requests) == 1
        async with orchestrator.serving():
            assert (await orchestrator.wait(run_id)).output == "Done."


async def test_a_run_that_cannot_go_on_here_is_reported_once_and_left_for_another(db, caplog):
    await leave_behind(db, "a", service="desk")
    async with Orchestrator(db=db).serving(service="desk"):
        await asyncio.sleep(0.2)
    assert caplog.text.count("Run a cannot be picked up here: No model is set") == 1
    desk = Desk(db=db)
    desk.gate.set()
    async with desk.orchestrator.serving(service="desk") as orchestrator:
        assert (await orchestrator.wait("a")).status == "succeeded"


@pytest.mark.parametrize(
    "other", [{"policy": lambda context, arguments: None}, {"tools": [tool(lambda: 1, name="more")]}]
)
async def test_without_a_name_only_the_same_application_picks_a_run_up(tmp_path, caplog, other):
    await leave_behind(db := tmp_path / "runs.db", "a")
    for setup, status in ((other, "interrupted"), ({"concurrency": 3}, "succeeded")):
        desk = Desk(db=db, **setup)
        desk.gate.set()
        async with desk.orchestrator.serving() as orchestrator:
            await asyncio.sleep(0.1)
            assert (await orchestrator.wait("a")).status == status
    assert caplog.text.count("Run a was left by a service with other roles") == 1


async def test_a_decided_run_is_not_refused_for_lack_of_room():
    desk = Desk()
    async with desk.orchestrator.serving(active=1, queued=0) as orchestrator:
        waiting = await orchestrator.wait(await orchestrator.submit("send a"))
        await orchestrator.submit("hold b")
        await orchestrator.approve(waiting.run_id, waiting.pending[0].id)
        await orchestrator.resubmit(waiting.run_id)
        desk.gate.set()
        await until(lambda: desk.sent)
    assert desk.sent == ["a"]

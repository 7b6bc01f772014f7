"""`batch_api=True`: the provider's queue answers a map step at half price, while no process need be alive."""

import pytest

from planact import Budget, Orchestrator
from support.batch_api import BatchServer
from support.endpoint import Endpoint, failure
from support.labelling import asked_in, items_asked, job, labeller, notes, topic_of
from support.protocols import Turn, every_protocol
from support.waiting import until

NOTES = notes(30)
GOLD = [topic_of(note) for note in NOTES]


def answer(request):
    return Turn(labeller()(request), usage=(100, 10, 0, 0))


def process(server, db):
    """As another process would build it."""
    return Orchestrator(server.model(price=(1, 1)), db=db)


@every_protocol
async def test_a_run_waits_for_its_batch_and_a_resume_collects_it(api, db):
    with BatchServer(api, answer) as server:
        run = await process(server, db).run("Go.", **job(NOTES), batch_api=True)
        assert (run.status, run.pending, len(server.requests)) == ("waiting", [], 1)
        assert (await process(server, db).resume(run.run_id)).status == "waiting"
        server.finish()
        result = await process(server, db).resume(run.run_id)
    assert (result.status, result.output, len(server.batched)) == ("succeeded", GOLD, 29)
    assert sorted(items_asked(server.requests)) == sorted(NOTES)
    assert result.usage.usd == pytest.approx(110e-6 * (1 + 29 / 2))


async def test_packs_go_through_the_queue_and_their_answers_are_reused(db):
    with BatchServer("chat", answer, at_once=True) as server:
        result = await process(server, db).run("Go.", **job(notes(1000)), batch_api=True)
        assert (result.output, len(server.batched)) == ([topic_of(each) for each in notes(1000)], 24)
        again = await process(server, db).run("Go.", **job(notes(1000)), batch_api=True)
    assert (again.status, again.reused, again.usage.model_calls) == ("succeeded", 1000, 0)


@every_protocol
@pytest.mark.parametrize("lost", ["before", "after"])
async def test_a_submission_whose_reply_is_lost_is_made_once(api, lost, tmp_path):
    with BatchServer(api, answer) as server:
        server.lose_next_create = lost
        run = await process(server, tmp_path / "runs.db").run("Go.", **job(NOTES), batch_api=True)
        for _ in range(3):
            server.finish()
            run = await process(server, tmp_path / "runs.db").resume(run.run_id)
    assert (run.status, run.output) == ("succeeded", GOLD)
    assert sorted(items_asked(server.requests)) == sorted(NOTES)


@every_protocol
async def test_expired_and_failed_items_are_asked_again(api, tmp_path):
    def flaky(request):
        fails = request in server.batched and asked_in(request)["item"] == "note 3"
        return failure(500, "Oops.") if fails else answer(request)

    with BatchServer(api, flaky) as server:
        run = await process(server, tmp_path / "runs.db").run("Go.", **job(NOTES), batch_api=True)
        server.finish(only=10)
        result = await process(server, tmp_path / "runs.db").resume(run.run_id)
    assert (result.status, result.output) == ("succeeded", GOLD)
    assert sorted(items_asked(server.requests)) == sorted([*NOTES, "note 3"])


@every_protocol
async def test_cancel_cancels_the_batch(api, db):
    with BatchServer(api, answer) as server:
        run = await process(server, db).run("Go.", **job(NOTES), batch_api=True)
        assert (await process(server, db).cancel(run.run_id)).status == "cancelled"
    assert [batch.is_cancelling for batch in server.batches.values()] == [True]


async def test_a_batch_is_never_larger_than_the_budget_allows(tmp_path):
    with BatchServer("chat", answer) as server:
        budget = Budget(usd=0.006)
        run = await process(server, tmp_path / "runs.db").run("Go.", **job(NOTES), batch_api=True, budget=budget)
        assert 0 < sum(len(batch.entries) for batch in server.batches.values()) < 29
        while run.status == "waiting":
            server.finish()
            run = await process(server, tmp_path / "runs.db").resume(run.run_id)
    assert run.usage.usd <= 0.006
    assert (run.output, sorted(items_asked(server.requests))) == (GOLD, sorted(NOTES))


async def test_a_serving_process_collects_the_batch(db, monkeypatch):
    with BatchServer("chat", answer) as server:
        async with process(server, db).serving() as first:
            run_id = await first.submit("Go.", **job(NOTES), batch_api=True)
            assert (await first.wait(run_id)).status == "waiting"
        server.finish()
        async with process(server, db).serving() as second:

            async def has_succeeded():
                return (await second.result(run_id)).status == "succeeded"

            await until(has_succeeded, 20)
    assert len(server.batched) == 29


async def test_a_server_with_no_queue_is_asked_live():
    with Endpoint(labeller()) as endpoint:
        assert (await Orchestrator(endpoint.model()).run("Go.", **job(NOTES), batch_api=True)).output == GOLD

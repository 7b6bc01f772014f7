import asyncio
from contextlib import aclosing

import pytest

from planact import Budget, ConfigError, ConflictError, NotFoundError, Orchestrator, OverloadedError, PlanError, tool
from planact.stores.store import Store
from support.jobs import direct, plan
from support.serving import Desk, held
from support.waiting import until


async def test_a_submitted_run_is_stored_at_once_and_goes_on_by_itself(db):
    desk = Desk(db=db)
    async with desk.orchestrator.serving() as orchestrator:
        run_id = await orchestrator.submit("hold a")
        assert (await Orchestrator(db=db).result(run_id)).status == "running"
        desk.gate.set()
        assert (await orchestrator.wait(run_id)).output == "<a>"


async def test_giving_up_a_wait_leaves_the_run_alone():
    desk = Desk()
    async with desk.orchestrator.serving() as orchestrator:
        run_id = await orchestrator.submit("hold a")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(orchestrator.wait(run_id), 0.05)
        desk.gate.set()
        assert (await orchestrator.wait(run_id)).status == "succeeded"


async def test_mistakes_are_raised_to_whoever_submits_and_take_no_place():
    orchestrator = Desk().orchestrator
    with pytest.raises(ConfigError, match="serving"):
        await orchestrator.submit("echo a")
    async with orchestrator.serving(active=1, queued=0):
        with pytest.raises(PlanError):
            await orchestrator.submit("Go.", plan=plan(direct("a", "missing")))
        with pytest.raises(ConfigError, match="validators"):
            await orchestrator.submit("echo a", validators=[lambda answer: None])
        with pytest.raises(NotFoundError):
            await orchestrator.wait("nothing")
        assert await orchestrator.runs() == []
        assert (await orchestrator.wait(await orchestrator.submit("echo a"))).status == "succeeded"


@pytest.mark.parametrize("limit", [{"active": 0}, {"queued": -1}, {"drain": -1}, {"drain": float("nan")}])
async def test_a_senseless_limit_is_named(limit):
    with pytest.raises(ConfigError, match=next(iter(limit))):
        async with Desk().orchestrator.serving(**limit):
            pass


async def test_runs_queue_in_order_and_overload_is_refused():
    desk = Desk()
    async with desk.orchestrator.serving(active=1, queued=2) as orchestrator:
        for word in "abc":
            await orchestrator.submit("Go.", run_id=word, **held(word))
        with pytest.raises(OverloadedError, match="3 runs"):
            await orchestrator.submit("Go.", **held("d"))
        assert await orchestrator.submit("Go.", run_id="c", **held("c")) == "c"  # a retry needs no place
        await until(lambda: desk.started)
        assert desk.started == ["a"]
        desk.gate.set()
        await orchestrator.wait("c")
        await orchestrator.wait(await orchestrator.submit("Go.", **held("d")))
    assert desk.started == ["a", "b", "c", "d"]


async def test_a_queued_run_can_be_cancelled_from_anywhere(db):
    desk = Desk(db=db)
    async with desk.orchestrator.serving(active=1, drain=0) as orchestrator:
        for word in "abc":
            await orchestrator.submit("Go.", run_id=word, **held(word))
        assert (await orchestrator.cancel("b")).status == "cancelled"
        assert (await Orchestrator(db=db).cancel("c")).status == "cancelled"
    assert desk.started == ["a"]


async def test_one_id_submitted_many_times_at_once_runs_once(db):
    first, second = Desk(db=db), Desk(db=db)
    async with first.orchestrator.serving(drain=0), second.orchestrator.serving(drain=0):
        await asyncio.gather(*(d.orchestrator.submit("hold a", run_id="x") for d in [first, second] * 3))
        await until(lambda: first.started + second.started)
        for other in ({"goal": "hold b"}, {"goal": "hold a", "budget": Budget(model_calls=9)}):
            with pytest.raises(ConflictError):
                await second.orchestrator.submit(run_id="x", **other)
    assert first.started + second.started == ["a"]


async def test_a_large_run_does_not_starve_a_small_one():
    order = []

    @tool(effect="read")
    async def note(word: str):
        order.append(word)
        await asyncio.sleep(0.002)

    async with Orchestrator(tools=[note], concurrency=4).serving(drain=0) as orchestrator:
        tasks = [direct(f"t{n}", "note", word="large") for n in range(1_000)]
        await orchestrator.submit("Large.", plan=plan(*tasks), reflect=False)
        await until(lambda: order)
        chain = [direct(f"t{n}", "note", *[f"t{n - 1}"] * (n > 0), word="small") for n in range(5)]
        await orchestrator.wait(await orchestrator.submit("Small.", plan=plan(*chain), reflect=False))
    places = [place for place, word in enumerate(order) if word == "small"]
    assert len(places) == 5
    assert places[-1] - places[0] < 100
    assert places[-1] < 500


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_watcher_that_keeps_reconnecting_sees_each_event_once(db, elsewhere):
    desk = Desk(db=db)
    async with desk.orchestrator.serving() as orchestrator, Orchestrator(db=db) as other:
        watcher, seen = other if elsewhere else orchestrator, []
        run_id = await orchestrator.submit("Go.", **held("a", "b", "c"))
        while not seen or seen[-1].kind != "end":
            async with aclosing(watcher.watch(run_id, after=seen[-1].seq if seen else 0)) as events:
                async for event in events:
                    seen.append(event)
                    if [event.kind for event in seen].count("call") == 3:
                        desk.gate.set()
                    if len(seen) % 3 == 0:
                        break
        assert (await watcher.wait(run_id)).status == "succeeded"
        assert seen == [event async for event in other.watch(run_id)]
        assert len({event.key for event in seen}) == len(seen) == 14


async def test_a_decision_from_another_process_keeps_its_place_among_the_events(db):
    desk = Desk(db=db)
    tasks = plan(direct("a", "send", word="a"), direct("b", "hold", word="b"))
    async with desk.orchestrator.serving() as orchestrator:
        run_id, seen = await orchestrator.submit("Go.", plan=tasks, reflect=False), []
        async for event in orchestrator.watch(run_id):
            seen.append(event)
            if event.kind == "request":
                await Orchestrator(db=db).approve(run_id, event.request_id)
                desk.gate.set()
        assert (await orchestrator.wait(run_id)).status == "succeeded"
        assert seen == [event async for event in Orchestrator(db=db).watch(run_id)]
    assert desk.sent == ["a"]


async def test_a_decision_that_comes_as_the_run_is_put_down_is_not_lost(db, monkeypatch):
    desk, elsewhere, release = Desk(db=db), Orchestrator(db=db), Store.release

    async def decide_first(store, lease, status):
        if status == "waiting":
            await elsewhere.approve("x", (await elsewhere.result("x")).pending[0].id)
            await elsewhere.resubmit("x")  # which leaves a running run to its owner
        await release(store, lease, status)

    monkeypatch.setattr(Store, "release", decide_first)
    async with desk.orchestrator.serving() as orchestrator:
        await orchestrator.submit("send a", run_id="x")
        assert (await orchestrator.wait("x")).output == "<sent a>"
        keys = [event.key async for event in orchestrator.watch("x")]
    assert (desk.sent, len(keys)) == (["a"], len(set(keys)))


async def test_a_late_heartbeat_does_not_make_a_process_doubt_its_own_runs(monkeypatch):
    monkeypatch.setattr("planact.stores.owners._LEASE_SECONDS", -1)
    async with Desk().orchestrator.serving(drain=0) as orchestrator:
        assert (await orchestrator.result(await orchestrator.submit("hold a"))).status == "running"


async def test_resubmit_carries_on_a_run_that_was_over_budget():
    async with Desk().orchestrator.serving() as orchestrator:
        run_id = await orchestrator.submit("echo a", budget=Budget(model_calls=1))
        assert (await orchestrator.wait(run_id)).status == "over_budget"
        await orchestrator.resubmit(run_id, Budget(model_calls=20))
        assert (await orchestrator.wait(run_id)).status == "succeeded"


async def test_runs_are_listed_by_caller_and_status_in_pages(db):
    async with Desk(db=db).orchestrator.serving() as orchestrator:
        for number, goal in enumerate(["echo a", "send b", "echo c", "echo d"]):
            await orchestrator.run(goal, run_id=f"r{number}", caller="bob" if number == 2 else "ann")

        async def ids(**filters):
            return [run.run_id for run in await orchestrator.runs(**filters)]

        assert await ids() == ["r3", "r2", "r1", "r0"]
        assert await ids(caller="ann", limit=2) == ["r3", "r1"]
        assert await ids(caller="ann", before="r1") == ["r0"]
        assert await ids(status="waiting") == ["r1"]
        with pytest.raises(ConfigError, match="did you mean 'waiting'"):
            await ids(status="wating")

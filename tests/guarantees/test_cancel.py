import asyncio
import time

import pytest

from planact import ConflictError, NotFoundError, Orchestrator, tool
from support.jobs import direct, plan, statuses


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_every_child_has_settled_when_cancel_returns(tmp_path, from_elsewhere):
    started, settled = asyncio.Event(), []

    async def hang():
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            settled.append("async")

    def plod():
        time.sleep(0.5)
        settled.append("sync")

    here, elsewhere = Orchestrator(tools=[hang, plod], db=tmp_path / "runs.db"), Orchestrator(db=tmp_path / "runs.db")
    job = plan(direct("a", "plod"), direct("b", "hang"), direct("c", "hang", "b"))
    async with here.start("Go.", plan=job, reflect=False, run_id="r") as run:
        await started.wait()
        with pytest.raises(ConflictError):
            await elsewhere.delete("r")
        result = await (elsewhere if from_elsewhere else here).cancel("r")
        assert sorted(settled) == ["async", "sync"]
        assert (await run.result()).status == result.status == "cancelled"
    assert statuses(result) == {"a": "succeeded", "b": "cancelled", "c": "cancelled"}
    assert "hang was cut short" in result.reason
    assert (await here.resume("r")).status == "cancelled"


async def test_a_waiting_run_can_be_cancelled_and_deleted():
    async with Orchestrator(tools=[tool(lambda: 1, name="gated", approval=True)]) as orchestrator:
        waiting = await orchestrator.run("Go.", plan=plan(direct("a", "gated")), reflect=False, run_id="r")
        assert (await orchestrator.cancel("r")).pending == []
        with pytest.raises(ConflictError):
            await orchestrator.approve("r", waiting.pending[0].id)
        await orchestrator.delete("r")
        with pytest.raises(NotFoundError):
            await orchestrator.result("r")


async def test_a_write_cut_by_a_timeout_of_the_caller_has_an_unknown_outcome():
    made = []

    async def send():
        made.append(1)
        limit.reschedule(0)
        await asyncio.sleep(60)

    async with Orchestrator(tools=[send]) as orchestrator:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await orchestrator.run("Go.", plan=plan(direct("a", "send")), reflect=False, run_id="r")
        assert (await orchestrator.result("r")).status == "interrupted"
        assert [request.kind for request in (await orchestrator.resume("r")).pending] == ["unknown_outcome"]
    assert made == [1]

"""What a run has of its own: deps, a model, instructions and limits."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from planact import Budget, ConfigError, Limits, Orchestrator, Task
from planact.testing import FunctionModel, ScriptedModel
from planact.testing import plan as planned
from support.jobs import plan, work, worker
from support.shop import Shop, obey


async def approved(orchestrator, run, **options):
    await orchestrator.approve(run.run_id, run.pending[0].id)
    return await orchestrator.resume(run.run_id, **options)


async def test_each_run_keeps_its_own_deps_and_never_falls_back_on_the_orchestrators(tmp_path):
    shop = Shop(db=tmp_path / "runs.db", deps="shared")
    async with shop.orchestrator as o:
        runs = [await o.run(f"refund {n}", deps=deps) for n, deps in enumerate(["ANN-DB", "BOB-DB", None, "CY-DB"])]
        for run in runs[:3]:
            await approved(o, run)
    with pytest.raises(ConfigError, match="pass deps="):
        await approved(shop.orchestrator, runs[3])
    await shop.orchestrator.resume(runs[3].run_id, deps="CY-DB")
    assert shop.paid == [(0, "ANN-DB"), (1, "BOB-DB"), (2, "shared"), (3, "CY-DB")]
    assert not any(b"-DB" in path.read_bytes() for path in tmp_path.iterdir())


async def test_deps_for_builds_them_in_each_process_and_releases_them_when_the_run_waits(db):
    log = []

    @asynccontextmanager
    async def deps_for(run):
        log.append(("open", run.run_id, run.caller, run.inputs))
        yield f"{run.caller}'s"
        log.append("close")

    run = await Shop(db=db, deps_for=deps_for).orchestrator.run("refund 5", caller="ann", inputs={"a": 1}, run_id="r")
    assert log == [("open", "r", "ann", {"a": 1}), "close"]
    later = Shop(db=db, deps_for=deps_for)
    await approved(later.orchestrator, run)
    await later.orchestrator.resume("r")
    assert (later.paid, log) == ([(5, "ann's")], log[:2] * 2)


async def test_a_failure_to_build_deps_leaves_the_run_resumable_and_one_to_release_them_is_a_warning():
    faults = ["no connection"]

    @asynccontextmanager
    async def deps_for(run):
        if faults:
            raise OSError(faults.pop())
        yield
        raise OSError("lost")

    async with (shop := Shop(deps_for=deps_for)).orchestrator as o:
        run = await o.run("credit 5")
        assert (run.status, shop.model.requests) == ("interrupted", []) and "no connection" in run.reason
        assert (await o.resume(run.run_id)).status == "succeeded"
        assert any("OSError: lost" in event.summary for event in [e async for e in o.watch(run.run_id)])


async def test_deps_that_never_come_do_not_hold_up_a_shutdown():
    asked = asyncio.Event()

    @asynccontextmanager
    async def deps_for(run):
        asked.set()
        yield await asyncio.Event().wait()

    async with Shop(deps_for=deps_for).orchestrator as o:
        async with o.start("Hello.") as run:
            await asked.wait()
        assert (await o.result(run.run_id)).status == "interrupted"


async def test_a_runs_model_instructions_and_limits_are_its_own_and_outlast_a_restart(tmp_path):
    shop, own = Shop(db=tmp_path / "runs.db"), FunctionModel(obey, name="gpt-own")
    run = await shop.orchestrator.run("refund 5", model=own, instructions="Reply in Welsh.")
    with pytest.raises(ConfigError, match="pass model="):
        await approved(shop.orchestrator, run)
    assert list((await shop.orchestrator.resume(run.run_id, model=own)).usage_by_model) == ["gpt-own"]
    assert [request.messages[0].content.endswith("Reply in Welsh.") for request in own.requests] == [True, True]

    assert (await shop.orchestrator.run("credit 1", limits=Limits(rounds=1))).status == "failed"
    assert (await shop.orchestrator.run("credit 2")).status == "succeeded"
    assert not any("Welsh" in request.messages[0].content for request in shop.model.requests)


async def test_a_submitted_run_takes_nothing_that_another_process_could_not_rebuild():
    async with Shop().orchestrator.serving() as o:
        with pytest.raises(ConfigError, match="deps_for"):
            await o.submit("Hello.", deps=object())
        with pytest.raises(ConfigError, match="a model's name"):
            await o.submit("Hello.", model=FunctionModel(obey, name="other"))
        assert await o.runs() == []
        assert (await o.wait(await o.submit("Hello.", model="scripted"))).status == "succeeded"
    with pytest.raises(ConfigError, match="not both"):
        Orchestrator(deps=1, deps_for=lambda run: None)


async def test_running_a_known_id_again_does_not_swap_its_deps_or_its_model(tmp_path):
    job = {"plan": plan(work("a")), "reflect": False, "budget": Budget(tokens=1)}
    shared, own = FunctionModel(lambda _: "Shared."), FunctionModel(lambda _: "Own.", name="own")

    def process(**more):
        return Orchestrator(shared, [worker()], db=tmp_path / "runs.db", deps="shared", **more)

    for run_id, given in {"deps": "own", "model": own}.items():
        assert (await process().run("Go.", run_id=run_id, **job, **{run_id: given})).status == "over_budget"
        with pytest.raises(ConfigError, match=f"pass {run_id}=… again"):
            await process().run("Go.", run_id=run_id, **job)
    again = await process(critic_model=own).run("Go.", run_id="model", **job | {"budget": Budget()})
    assert again.output == "Own."


async def test_a_model_with_no_price_is_never_asked_under_a_budget_in_dollars():
    unpriced = FunctionModel(lambda _: "Done.", name="unpriced")
    priced = ScriptedModel({"coordinator": [planned(Task(id="a", instruction="Sum up."), answer="${a}")]}, price=(1, 1))
    orchestrator = Orchestrator(unpriced, [worker(model=priced)], coordinator_model=priced, critic_model=priced)
    result = await orchestrator.run("Go.", budget=Budget(usd=1))
    assert (result.status, unpriced.requests) == ("interrupted", [])
    assert "none is known for unpriced" in result.reason

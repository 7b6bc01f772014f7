import asyncio
import json
import threading

import pytest

from planact import Budget, ConfigError, Orchestrator, StoreError, tool
from planact.stores.sqlite import SqliteStore
from planact.testing import FunctionModel, ScriptedModel, accept
from support.endpoint import Endpoint, completion, failure
from support.jobs import direct, plan, requests_of, run_agent, run_tools, work, worker


def fan(size):
    return plan(*(work(f"t{n}") for n in range(size)))


@pytest.mark.parametrize("reports_usage", [True, False])
@pytest.mark.parametrize("budget", [Budget(tokens=12_000), Budget(usd=0.03), Budget(model_calls=25)])
async def test_100_concurrent_tasks_never_pass_a_budget_by_the_endpoints_own_count(budget, reports_usage):
    counted = []

    async def answer(request):
        while endpoint.peak <= 5:  # so that requests overlap, however slow the machine
            await asyncio.sleep(0.01)
        cap = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        usage = (len(json.dumps(request.messages)) // 4, min(cap, 200))
        counted.append(usage)
        return completion(
            "word " * usage[1], usage=usage if reports_usage else None, finish="length" if cap < 200 else None
        )

    with Endpoint(answer, latency=0.01) as endpoint:
        model = endpoint.model(price=(1, 4), max_output_tokens=300)
        async with Orchestrator(model, [worker()], concurrency=100) as orchestrator:
            result = await orchestrator.run("Go.", plan=fan(100), reflect=False, budget=budget)
            tokens_in, tokens_out = map(sum, zip(*counted, strict=True))
            spent = {
                "tokens": tokens_in + tokens_out,
                "usd": (tokens_in + 4 * tokens_out) / 1e6,
                "model_calls": len(counted),
            }
            ((name, limit),) = [(name, limit) for name, limit in vars(budget).items() if limit]
            assert limit * (0.85 if reports_usage else 0.5) < spent[name] <= limit
            assert (result.status, result.usage.estimated) == ("over_budget", not reports_usage)
            assert endpoint.peak > 5
            finished = await orchestrator.resume(result.run_id, Budget(tokens=200_000))
    assert finished.status == "succeeded"
    assert finished.usage.model_calls == len(counted) <= 101


async def test_a_budget_covers_planning_warns_and_holds_back_enough_for_a_partial_answer():
    chain = plan(*(work(f"t{n}", *[f"t{n - 1}"] * bool(n)) for n in range(6)))
    script = {"plan": chain, "closing": accept("Half way."), "review": accept("All.")}
    model = ScriptedModel(script | {task.id: "Done." for task in chain.tasks})
    async with Orchestrator(model, [worker()]) as orchestrator:
        async with orchestrator.start("Go.", budget=Budget(model_calls=5), run_id="r") as run:
            warnings = [event async for event in run if "of the budget" in event.data.get("text", "")]
            result = await run.result()
        assert (result.status, result.output, len(model.requests), len(warnings)) == ("over_budget", "Half way.", 5, 1)
        assert (await orchestrator.resume("r")).output == "Half way."
        result = await orchestrator.resume("r", Budget(model_calls=9))
    assert (result.output, len(model.requests)) == ("All.", 9)
    calls = {name: usage.model_calls for name, usage in result.usage_by_role.items()}
    assert calls == {"coordinator": 1, "worker": 6, "critic": 2}
    assert sum(task.usage.total_tokens for task in result.tasks.values()) == result.usage_by_role["worker"].total_tokens


async def test_a_token_budget_leaves_room_for_a_partial_answer():
    model = FunctionModel(lambda request: "A finding. " * 40 if request.task else accept("Some of it."))
    result = await Orchestrator(model, [worker()]).run("Go.", plan=fan(100), budget=Budget(tokens=12_000))
    assert (result.status, result.output) == ("over_budget", "Some of it.")
    assert result.usage.total_tokens <= 12_000


async def test_retries_count():
    with Endpoint(failure(500, "Oops.")) as endpoint:
        model = endpoint.model(retries=9)
        model.backoff = 0.001
        result, _ = await run_agent(model, budget=Budget(model_calls=2))
    assert (result.status, len(endpoint.requests)) == ("over_budget", 2)


async def test_a_reply_that_the_budget_cut_short_is_not_the_tasks_failure():
    model = FunctionModel(lambda request: "word " * 4000)
    async with Orchestrator(model, [worker()]) as orchestrator:
        result = await orchestrator.run("Go.", plan=fan(1), reflect=False, budget=Budget(tokens=2000))
        assert (result.status, result.tasks["t0"].status) == ("over_budget", "pending")
        assert len((await orchestrator.resume(result.run_id, Budget(tokens=50_000))).output.split()) == 4000


async def test_a_reply_that_the_server_cut_short_is_not_asked_for_again_with_a_larger_cap():
    with Endpoint([completion("word", finish="length", usage=(100, 160)), "Brief."]) as endpoint:
        result, _ = await run_agent(endpoint.model(), budget=Budget(tokens=100_000))
    assert (result.output, "be briefer" in endpoint.requests[1].text) == ("Brief.", True)


async def test_a_request_in_flight_at_a_crash_is_charged(tmp_path, monkeypatch):
    model, insert = FunctionModel(lambda request: "Done."), SqliteStore._insert

    async def until_the_request(store, rows):
        if model.requests:
            raise StoreError("The power failed.")
        return await insert(store, rows)

    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "_insert", until_the_request)
        await run_agent(model, setup={"db": tmp_path / "runs.db"}, budget=Budget(model_calls=1), run_id="r")
    result = await Orchestrator(model, [worker()], db=tmp_path / "runs.db").resume("r")
    assert (result.status, result.usage.model_calls, len(model.requests)) == ("over_budget", 1, 1)


async def test_seconds_stop_work_in_flight_and_add_up_over_resumes():
    naps = [60, 0]

    @tool(effect="read")
    async def nap():
        await asyncio.sleep(naps.pop(0))

    async with Orchestrator(tools=[nap]) as orchestrator:
        job = {"plan": plan(direct("a", "nap")), "reflect": False, "run_id": "r"}
        assert (await orchestrator.run("Go.", budget=Budget(seconds=1), **job)).status == "over_budget"
        assert ((await orchestrator.resume("r")).status, naps) == ("over_budget", [0])
        assert (await orchestrator.resume("r", Budget(seconds=60))).status == "succeeded"


async def test_a_stuck_sync_tool_does_not_hold_a_run_past_its_seconds():
    released = threading.Event()
    stuck = tool(lambda: released.wait(60), name="stuck", effect="read")
    asyncio.get_running_loop().call_later(4, released.set)
    result = await run_tools([stuck], direct("a", "stuck"), budget=Budget(seconds=0.2))
    assert (result.status, result.tasks["a"].status) == ("over_budget", "pending")
    released.set()


async def test_dollars_need_a_price_and_a_budget_can_come_from_the_environment(monkeypatch):
    with pytest.raises(ConfigError, match="none is known for scripted"):
        await run_agent(["Done."], budget=Budget(usd=1))
    with pytest.raises(ConfigError, match="0 or more"):
        Budget(tokens=-1)
    monkeypatch.setenv("PLANACT_BUDGET_TOKENS", "10")
    result, model = await run_agent(["Done."])
    assert (result.status, requests_of(model, "task")) == ("over_budget", [])
    monkeypatch.setenv("PLANACT_BUDGET_TOKENS", "lots")
    with pytest.raises(ConfigError, match="PLANACT_BUDGET_TOKENS"):
        Orchestrator()

import asyncio

import pytest

from planact import ConfigError, ConflictError, NotFoundError, Orchestrator, PlanError, ToolError, tool
from planact.testing import ScriptedModel, accept, call, revise
from support.jobs import direct, plan, requests_of, run_agent, run_tools, said, seen, statuses, work, worker


@pytest.fixture
def paid():
    return []


def payment(paid, approval=True):
    async def pay(amount: int, to: str = "ann"):
        paid.append((amount, to))
        return "paid"

    return tool(pay, approval=approval)


async def test_two_gated_calls_answered_in_reverse_order_give_one_effect_exactly_once(paid, tmp_path):
    calls = [call("pay", amount=1), call("pay", amount=2)]
    model = ScriptedModel({"a": [calls, "One payment was denied."], "free": "Done."})

    def fresh():
        return Orchestrator(model, [worker(payment(paid))], db=tmp_path / "runs.db", concurrency=1)

    result = await fresh().run("Go.", plan=plan(work("a"), work("free")), reflect=False, run_id="r")
    assert (result.status, statuses(result)) == ("waiting", {"a": "waiting", "free": "succeeded"})
    first, second = result.pending
    assert (second.kind, second.tool, second.arguments) == ("approval", "pay", {"amount": 2, "to": "ann"})
    await fresh().approve("r", second.id)
    assert ((await fresh().resume("r")).pending, paid) == ([first], [])
    await fresh().deny("r", first.id, "Too small.")
    assert [(await fresh().resume("r")).status for _ in range(2)] == ["succeeded"] * 2
    assert paid == [(2, "ann")]
    assert seen(requests_of(model, "task/a")[-1])[0] == {"ok": False, "error": "A person denied this call: Too small."}


async def test_an_approval_can_be_edited_binds_to_one_call_and_is_used_once(paid):
    model = ScriptedModel({"a": [call("pay", amount=500), call("pay", amount=500)]})
    async with Orchestrator(model, [worker(payment(paid))]) as orchestrator:
        (request,) = (await orchestrator.run("Go.", plan=plan(work("a")), reflect=False, run_id="r")).pending
        with pytest.raises(ConfigError, match="do not fit pay"):
            await orchestrator.approve("r", request.id, {"amount": "lots"})
        with pytest.raises(ConfigError, match="approve or deny"):
            await orchestrator.answer("r", request.id, "yes")
        with pytest.raises(NotFoundError):
            await orchestrator.approve("r", "nothing")
        await orchestrator.approve("r", request.id, {"amount": 50})
        with pytest.raises(ConflictError):
            await orchestrator.deny("r", request.id)
        (again,) = (await orchestrator.resume("r")).pending
    assert (paid, again.id != request.id) == ([(50, "ann")], True)
    assert '"amount":50' in seen(model.requests[-1])[0]["note"]


async def test_an_approval_does_not_cover_arguments_that_changed_since(paid, tmp_path):
    def fresh(**options):
        return Orchestrator(tools=[payment(paid)], db=tmp_path / "runs.db", **options)

    result = await fresh().run("Go.", plan=plan(direct("a", "pay", amount=1)), reflect=False, run_id="r")
    await fresh().approve("r", result.pending[0].id)
    result = await fresh(policy=lambda context, arguments: {"amount": 9}).resume("r")
    assert (result.pending[0].arguments["amount"], paid) == (9, [])


async def test_a_predicate_judges_the_coerced_arguments_and_fails_closed(paid):
    pay = payment(paid, lambda arguments: 100 / arguments["amount"] < 1)
    result = await run_tools([pay], *(direct(f"t{amount}", "pay", amount=amount) for amount in ("5", "500", "0")))
    assert (statuses(result), paid) == ({"t5": "succeeded", "t500": "waiting", "t0": "waiting"}, [(5, "ann")])


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_a_decision_reaches_a_run_that_is_still_going(paid, tmp_path, from_elsewhere):
    async def until_paid():
        while not paid:
            await asyncio.sleep(0.01)

    here, elsewhere = (Orchestrator(tools=[payment(paid), until_paid], db=tmp_path / "runs.db") for _ in range(2))
    job = plan(direct("a", "pay", amount=1), direct("b", "until_paid"))
    async with here.start("Go.", plan=job, reflect=False) as run:
        async for event in run:
            if event.kind == "request":
                await (elsewhere if from_elsewhere else here).approve(run.run_id, event.data["id"])
        assert (await run.result()).status == "succeeded"


async def test_a_person_can_review_turn_down_and_edit_plans_and_revisions():
    script = {
        "plan@1": plan(work("a")),
        "plan@2": plan(work("b")),
        "c": "C",
        "review": revise("More.", work("d"), evidence=["c"]),
    }
    model = ScriptedModel(script)
    async with Orchestrator(model, [worker()]) as orchestrator:
        (request,) = (await orchestrator.run("Go.", review_plan=True, run_id="r")).pending
        assert (request.kind, request.arguments["tasks"][0]["id"]) == ("plan", "a")
        await orchestrator.deny("r", request.id, "Use b.")
        (request,) = (await orchestrator.resume("r")).pending
        assert "Use b." in said(model.requests[-1])
        with pytest.raises(PlanError):
            await orchestrator.approve("r", request.id, plan(work("c", "c")))
        await orchestrator.approve("r", request.id, plan(work("c")))
        (request,) = (await orchestrator.resume("r")).pending
        await orchestrator.deny("r", request.id, "Enough.")
        result = await orchestrator.resume("r")
    assert (result.status, statuses(result)) == ("partial", {"c": "succeeded"})


async def test_the_coordinator_and_agents_can_ask_only_where_that_is_allowed():
    ask = call("ask_user", question="Which year?")
    model = ScriptedModel({"plan": [ask, plan(work("a"))], "a": [ask, "Done."]})
    async with Orchestrator(model, [worker()]) as orchestrator:
        result = await orchestrator.run("Go.", questions=True, reflect=False, run_id="r")
        for task, year in ((None, 2025), ("a", 2026)):
            (request,) = result.pending
            assert (request.kind, request.task, request.message) == ("question", task, "Which year?")
            await orchestrator.answer("r", request.id, year)
            result = await orchestrator.resume("r")
        assert (result.status, seen(model.requests[-1])) == ("succeeded", [{"ok": True, "data": 2026}])
        assert (await orchestrator.run("Go.", reflect=False)).status == "succeeded"
        assert "unknown tool" in seen(model.requests[-1])[0]["error"]


async def test_a_policy_sees_every_call_and_may_refuse_or_rewrite_it(paid):
    asked = []

    def policy(context, arguments):
        asked.append((context.caller, context.role, context.tool))
        if arguments["amount"] == 4:
            raise ToolError("not four")
        return {1: None, 2: arguments | {"to": "escrow"}, 3: False}[arguments["amount"]]

    pay, options = payment(paid, approval=False), {"setup": {"policy": policy}, "caller": "bo"}
    _, model = await run_agent([[call("pay", amount=n) for n in range(1, 6)], "Done."], pay, **options)
    assert [entry["ok"] for entry in seen(model.requests[1])] == [True, True, False, False, False]
    assert "not four" in seen(model.requests[1])[3]["error"]
    refused, _ = await run_agent([], pay, task=direct("a", "pay", amount=3), **options)
    assert "refused" in refused.reason
    assert paid == [(1, "ann"), (2, "escrow")]
    assert asked == [("bo", "worker", "pay")] * 6


async def test_a_refused_direct_call_is_not_repaired_around(paid):
    model = ScriptedModel({"review": accept("It was refused.")})
    orchestrator = Orchestrator(model, tools=[payment(paid)], policy=lambda context, arguments: "no")
    assert (await orchestrator.run("Go.", plan=plan(direct("a", "pay", amount=1)))).status == "failed"
    assert not requests_of(model, "repair")


async def test_a_filter_changes_what_the_model_sees_and_fails_closed():
    look = tool(lambda n: {"name": "Ann", "salary": 9} if n else "salary 9", name="look", effect="read")
    setup = {"result_filter": lambda context, result: {"name": result["name"]}}
    _, model = await run_agent([[call("look", n=1), call("look", n=0)], "Done."], look, setup=setup)
    assert seen(model.requests[1])[0]["data"] == {"name": "Ann"}
    assert "salary" not in said(model.requests[1])

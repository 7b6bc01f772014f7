"""The journal, and not a model's memory, says what was written."""

import asyncio
import re

import pytest

from planact import Orchestrator, Plan, Task, ToolContext, ToolError, tool
from planact.testing import FunctionModel, ScriptedModel, call, keep, plan
from support.jobs import direct, run_agent, said, seen, work, worker
from support.jobs import plan as plan_of


@pytest.fixture
def paid():
    return []


def tripping(paid, **options):
    def pay(order: int, note: str = ""):
        """Pay."""
        paid.append(order)
        return {"refund_id": "r1"}["id"] if len(paid) == 1 else "paid"

    return tool(pay, **options)


@pytest.mark.parametrize("again", [{}, {"note": "second try"}])
async def test_the_coordinator_cannot_retry_a_write_that_raised(paid, again):
    model = ScriptedModel({"coordinator": [call("pay", order=7), call("pay", order=7, **again), "Paid."]})
    async with Orchestrator(model, tools=[tripping(paid)]) as orchestrator:
        waiting = await orchestrator.run("Pay.")
        assert ([request.kind for request in waiting.pending], paid) == (["unknown_outcome"], [7])
        await orchestrator.answer(waiting.run_id, waiting.pending[0].id, "r1")
        result = await orchestrator.resume(waiting.run_id)
    assert (result.status, paid, seen(model.requests[-1])[-1]["data"]) == ("succeeded", [7], "r1")


async def test_a_repair_cannot_retry_it_with_other_arguments(paid):
    model = ScriptedModel({"repair:a": {"action": "retry", "arguments": {"order": 7, "note": "again"}}})
    result = await Orchestrator(model, tools=[tripping(paid)]).run("Pay.", plan=plan_of(direct("a", "pay", order=7)))
    assert (result.status, paid) == ("waiting", [7])
    assert '{"order":7,"note":""}, failed and may have taken effect' in result.pending[0].message


async def test_a_run_does_not_succeed_while_a_write_is_in_doubt(paid):
    result, _ = await run_agent([call("pay", order=7), "Paid."], tripping(paid))
    assert (result.status, result.reason) == ("partial", "A call of pay was cut short and may have taken effect.")


@pytest.mark.parametrize(("found", "payments"), [("r1", [7]), (None, [7, 7])])
async def test_reconcile_settles_an_exception(paid, found, payments):
    replies = [call("pay", order=7), *[call("pay", order=7)] * (found is None), "Paid."]
    result, _ = await run_agent(replies, tripping(paid, reconcile=lambda order, note="": found))
    assert (result.status, paid) == ("succeeded", payments)


async def test_a_denial_holds_for_the_next_call_of_a_later_attempt(paid):
    script = {
        "a@1": [call("pay", order=7), "FAILED: no"],
        "repair:a": {"action": "retry"},
        "a": [call("pay", order=7)] * 2,
    }
    async with Orchestrator(ScriptedModel(script), [worker(tripping(paid))]) as orchestrator:
        waiting = await orchestrator.run("Pay.", plan=plan_of(work("a")))
        await orchestrator.deny(waiting.run_id, waiting.pending[0].id)
        result = await orchestrator.resume(waiting.run_id)
    assert ([request.kind for request in result.pending], paid) == (["unknown_outcome"], [7])


@pytest.mark.parametrize("settled_by", ["reconcile", "a person"])
async def test_a_write_cut_short_before_a_message_is_settled_afterwards(db, settled_by):
    receipts, started = {}, asyncio.Event()

    async def pay(context: ToolContext, cents: int):
        """Pay."""
        receipts[context.idempotency_key] = "paid"
        started.set()
        await asyncio.sleep(60)

    def find(context: ToolContext, cents: int):
        return receipts.get(context.idempotency_key)

    job = plan(Task(id="p", tool="pay", arguments={"cents": 5}), answer="${p}")
    tools = [tool(pay, reconcile=find if settled_by == "reconcile" else None)]
    async with Orchestrator(ScriptedModel({"coordinator": [job, job]}), tools=tools, db=db) as orchestrator:
        running = asyncio.create_task(orchestrator.run("Pay.", run_id="r"))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])
        await orchestrator.send("r", "Go on.")
        result = await orchestrator.resume("r")
        if settled_by == "a person":
            await orchestrator.answer("r", result.pending[0].id, "paid")
            result = await orchestrator.resume("r")
    assert (result.status, result.output, len(receipts)) == ("succeeded", "paid", 1)


async def test_after_a_message_the_coordinator_does_not_repeat_what_it_saw_succeed(paid):
    tools = [tool(lambda order: paid.append(order) or "paid", name="pay"), tool(lambda: 1, name="ship", approval=True)]
    model = ScriptedModel({"coordinator": [call("pay", order=7), call("ship"), call("pay", order=7), "Paid."]})
    async with Orchestrator(model, tools=tools) as orchestrator:
        await orchestrator.run("Pay and ship.", run_id="r")
        await orchestrator.send("r", "Do not ship.")
        assert (await orchestrator.resume("r")).status == "succeeded"
    assert paid == [7]
    assert "not repeated" in seen(model.requests[-1])[-1]["note"]


def long_reader(paid, summary):
    pages = []

    def page(number: int):
        """Read."""
        pages.append(number)
        return " ".join(f"w{number}x{i}" for i in range(300))

    def respond(request):
        if request.role == "summariser":
            return summary
        if request.role == "critic":
            return keep()
        if request.turn in (1, 14):
            return call("pay", order=7)
        return call("page", number=len(pages)) if request.turn < 14 else "Finished."

    tools = [tool(lambda order: paid.append(order) or "paid", name="pay"), tool(page, effect="read")]
    return FunctionModel(respond, context_window=6_000), tools


@pytest.mark.parametrize("agent", ["coordinator", "specialist"])
async def test_a_write_survives_a_summary_that_leaves_it_out(paid, agent):
    model, tools = long_reader(paid, "I have read some pages.")
    options = {"plan": plan_of(work("a")), "reflect": False} if agent == "specialist" else {}
    result = await Orchestrator(model, [worker(*tools, max_steps=20)]).run("Settle it.", **options)
    assert (result.status, paid) == ("succeeded", [7])
    before_the_repeat = next(each for each in model.requests if each.turn == 14 and each.role != "summariser")
    assert 'pay was done: {"arguments":{"order":7}' in said(before_the_repeat)


async def test_an_answer_from_a_history_that_was_cut_with_no_summary_is_partial(paid):
    model, tools = long_reader(paid, "")
    result = await Orchestrator(model, tools=tools).run("Settle it.")
    assert (result.status, paid) == ("partial", [7])
    assert "no summary" in result.reason
    assert {request.max_output_tokens for request in model.requests} == {None}


@pytest.mark.parametrize("error", [ValueError, ToolError])
@pytest.mark.parametrize(
    ("result_filter", "shown"),
    [
        (lambda _, result: re.sub(r"\d{16}", "[card]", result), "bad row: [card]"),
        (lambda _, result: {"name": result["name"]}, "withheld"),
    ],
)
async def test_the_result_filter_sees_errors(error, result_filter, shown):
    def customer():
        """A customer."""
        raise error("bad row: 4111111111111111")

    replies, setup = [call("customer"), "It failed."], {"result_filter": result_filter}
    _, model = await run_agent(replies, tool(customer, effect="read"), setup=setup)
    assert shown in seen(model.requests[-1])[0]["error"]
    assert "4111" not in said(model.requests[-1])


def not_hasty(answer):
    if "hasty" in answer:
        raise ValueError("Take your time.")


@pytest.mark.parametrize("first_answer", ["Paid 8,421.50.", "A hasty answer."], ids=["evidence", "validator"])
@pytest.mark.parametrize("agent", ["coordinator", "a"])
async def test_an_answer_that_is_sent_back_does_not_have_its_write_made_again(paid, agent, first_answer):
    tools = [tool(lambda order: paid.append(order) or "paid", name="pay"), tool(lambda: 1, name="look", effect="read")]
    replies = [call("pay", order=7), first_answer, call("look"), call("pay", order=7), call("pay", order=8), "Paid."]
    model = ScriptedModel({agent: replies})
    options = {"plan": Plan(tasks=[work("a")], answer="${a}")} if agent == "a" else {}
    result = await Orchestrator(model, [worker(*tools, validators=[not_hasty])]).run("Pay.", **options)
    assert (result.status, result.output, paid) == ("succeeded", "Paid.", [7, 8])
    assert "not repeated" in seen(model.requests[-1])[-2]["note"]


async def test_nor_does_a_plans_own_answer_that_was_refused(paid):
    hasty = plan(Task(id="q", sql="SELECT 1 AS n"), answer="A hasty ${q}")
    model = ScriptedModel({"coordinator": [call("pay", order=7), hasty, call("pay", order=7), "Paid."]})
    tools = [tool(lambda order: paid.append(order) or "paid", name="pay")]
    result = await Orchestrator(model, tools=tools, validators=[not_hasty]).run("Pay.")
    assert (result.status, paid) == ("succeeded", [7])

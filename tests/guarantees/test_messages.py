"""`send`: a message to a run that has not finished."""

import asyncio

import pytest

from planact import ConfigError, ConflictError, NotFoundError, Orchestrator, Plan, Redact, Task, tool
from planact.testing import FunctionModel, ScriptedModel, accept, call, plan
from support.shop import Shop, obey, transcript
from support.waiting import until


def direct(name, tool, *after, **arguments):
    return Task(id=name, tool=tool, arguments=arguments, after=list(after))


async def test_a_change_of_mind_withdraws_the_approval_and_only_the_new_call_is_made(db):
    shop = Shop(db=db)
    first = await shop.orchestrator.run("refund 5000")
    run_id, old = first.run_id, first.pending[0].id
    await Orchestrator(db=db).send(run_id, "Actually only refund 2000", by="ann")

    async with shop.orchestrator as o:
        assert (await o.result(run_id)).pending == []
        with pytest.raises(ConflictError, match="withdrawn"):
            await o.approve(run_id, old)
        second = await o.resume(run_id)
        assert [request.arguments for request in second.pending] == [{"cents": 2000}]
        with pytest.raises(ConflictError, match="withdrawn"):
            await o.approve(run_id, old)
        await o.approve(run_id, second.pending[0].id)
        done = await o.resume(run_id)
        assert (done.status, done.output, done.revisions, shop.paid) == ("succeeded", "Done: refunded 2000", 0, [2000])
        assert {name: task.status for name, task in done.tasks.items()} == {
            "refund_1": "cancelled",
            "refund_2": "succeeded",
        }
        assert await o.result(run_id) == done
        sent = [(event.by, event.output) async for event in o.watch(run_id) if event.kind == "message"]
        assert sent == [("ann", "Actually only refund 2000")]
        assert "refund_2" in await o.report(run_id)


async def test_a_call_that_was_approved_but_not_yet_made_is_withdrawn_too():
    async with (shop := Shop()).orchestrator as o:
        run = await o.run("refund 5000")
        await o.approve(run.run_id, run.pending[0].id)
        await o.send(run.run_id, "refund 1")
        await o.send(run.run_id, "Forget it.")
        assert (await o.resume(run.run_id)).output == "Nothing to do."
    assert shop.paid == []
    assert [message.content for message in shop.model.requests[-1].messages[-2:]] == ["refund 1", "Forget it."]


async def test_finished_work_is_kept_and_a_withdrawn_task_can_be_planned_again_by_its_id():
    shop = Shop(concurrency=1)
    tasks = [
        Task(id="orders", tool="look", for_each="inputs.orders", arguments={"order": "${item}"}),
        direct("pay", "credit", "orders", cents=5000),
    ]
    replies = [plan(direct("first", "look", order=9), *tasks), call("plan", tasks=[{"id": "orders"}]), "Looked."]
    model = ScriptedModel({"coordinator": replies})
    async with Orchestrator(model, shop.roles, concurrency=1) as o:
        running = asyncio.create_task(o.run("Go.", inputs={"orders": [1, 0, 2]}, run_id="r"))
        await until(lambda: 0 in shop.looked)
        await o.send("r", "Do not pay.")
        shop.gate.set()
        result = await running
    assert (result.status, sorted(set(shop.looked) - {9}), shop.paid) == ("succeeded", [0, 1, 2], [])
    assert len(shop.looked) == len(set(shop.looked))
    assert result.tasks["orders"].output == ["order 1", "order 0", "order 2"]
    assert result.tasks["pay"].status == "cancelled"


async def test_a_specialist_stops_before_its_next_write_and_its_earlier_one_is_not_repeated():
    async def respond(request):
        if request.key == "task/job@1/turn/2":
            await o.send("r", "Leave out the second credit.")
        if request.task:
            return [call("credit", cents=1), call("credit", cents=2) if "@1" in request.key else "ok"][request.turn - 1]
        return [plan(Task(id="job", role="clerk", instruction="Pay.")), call("plan", tasks=[{"id": "job"}]), "Paid."][
            request.turn - 1
        ]

    shop, model = Shop(), FunctionModel(respond)
    async with Orchestrator(model, shop.roles) as o:
        assert (await o.run("Go.", run_id="r")).status == "succeeded"
    assert shop.paid == [1]
    again = next(request for request in model.requests if request.key == "task/job@2/turn/1")
    assert "Leave out the second credit." in transcript(again)


async def test_a_message_in_place_of_an_answer_keeps_the_question_in_the_conversation():
    async with (shop := Shop()).orchestrator as o:
        run = await o.run("ask 7", questions=True)
        await o.send(run.run_id, "look 8")
        assert (await o.resume(run.run_id)).output == "Done: order 8"
    assert "Order 7?" in transcript(shop.model.requests[-1])


@pytest.mark.parametrize("sender", ["this process", "another"])
async def test_a_message_that_comes_as_the_answer_is_checked_is_still_heard(db, sender):
    async def write_once(answer):
        if answer == "Nothing to do.":
            await (o if sender == "this process" else Orchestrator(db=db)).send("r", "credit 3")

    async with (shop := Shop(db=db, validators=[write_once])).orchestrator as o:
        result = await o.run("Hello.", run_id="r", conversation="c")
        assert (result.status, result.output, shop.paid) == ("succeeded", "Done: credited 3", [3])
        assert await o.result("r") == result


async def test_a_message_either_is_heard_or_is_refused_whenever_it_comes(db):
    async def race(number):
        run_id = await o.submit("Hello.")
        for _ in range(number * 3):
            await asyncio.sleep(0)
        try:
            await other.send(run_id, "look 4")
            await o.resubmit(run_id)
        except ConflictError:
            assert "message" not in [event.kind async for event in o.watch(run_id)]
            return "Nothing to do.", (await o.wait(run_id)).output
        while (result := await o.wait(run_id)).status == "waiting":
            await o.resubmit(run_id)
        return "Done: order 4", result.output

    async with Shop(db=db).orchestrator.serving() as o, Orchestrator(db=db) as other:
        for expected, output in await asyncio.gather(*map(race, range(30))):
            assert output == expected


async def test_a_callers_plan_is_handed_to_the_coordinator_with_its_results():
    steps = Plan(tasks=[direct("see", "look", order=7), direct("pay", "refund", "see", cents=5000)])
    async with (shop := Shop()).orchestrator as o:
        run = await o.run("Go.", plan=steps)
        await o.send(run.run_id, "credit 20")
        assert (await o.resume(run.run_id)).output == "Done: credited 20"
    assert (shop.paid, shop.looked) == ([20], [7]) and "order 7" in transcript(shop.model.requests[0])


async def test_a_model_that_writes_whole_plans_writes_another_and_a_fork_knows_the_message():
    see, shop = direct("see", "look", order=7), Shop()
    script = {
        "plan@1": Plan(tasks=[see, direct("pay", "refund", "see", cents=5000)]),
        "plan@2": Plan(tasks=[see, direct("pay", "credit", "see", cents=20)]),
        "review": accept("Credited."),
    }
    async with Orchestrator(model := ScriptedModel(script), shop.roles) as o:
        run = await o.run("Go.")
        await o.send(run.run_id, "Credit instead.")
        assert (await o.resume(run.run_id)).output == "Credited."
        assert (shop.paid, shop.looked) == ([20], [7])
        assert (await o.fork(run.run_id, "see", arguments={"order": 8})).status == "succeeded"
    assert shop.paid == [20] and all("Credit instead." in transcript(request) for request in model.requests[1:])


async def test_withdrawing_a_write_whose_outcome_is_unknown_is_no_success():
    @tool
    async def credit(cents: int):
        """Give store credit."""
        raise TimeoutError

    async with Orchestrator(FunctionModel(obey), tools=[credit]) as o:
        run = await o.run("credit 5")
        assert run.pending[0].kind == "unknown_outcome"
        await o.send(run.run_id, "Forget it.")
        result = await o.resume(run.run_id)
    assert result.status != "succeeded" and "credit was cut short" in result.reason


async def test_a_message_that_cannot_be_taken_changes_nothing():
    async with Shop(redact=Redact(values=["hunter22"])).orchestrator as o:
        finished, waiting = await o.run("Hello."), await o.run("refund 1")
        fixed = await o.run("Go.", plan=Plan(tasks=[direct("pay", "refund", cents=1)]), reflect=False)
        for run_id, text, error, words in (
            (finished.run_id, "Hi.", ConflictError, "has finished"),
            (fixed.run_id, "Hi.", ConflictError, "fixed plan"),
            ("nobody", "Hi.", NotFoundError, "no run"),
            (waiting.run_id, " ", ConfigError, "empty"),
            (waiting.run_id, 5, ConfigError, "a string"),
            (waiting.run_id, "x" * 20_001, ConfigError, "20,000"),
        ):
            with pytest.raises(error, match=words):
                await o.send(run_id, text)
        assert [await o.result(run.run_id) for run in (finished, waiting, fixed)] == [finished, waiting, fixed]

        for _ in range(2):
            await o.send(waiting.run_id, "It is hunter22.", message_id="m")
        with pytest.raises(ConflictError, match="another message"):
            await o.send(waiting.run_id, "Other words.", message_id="m")
        events = [event async for event in o.watch(waiting.run_id) if event.kind == "message"]
        assert [event.output for event in events] == ["It is [redacted]."]


async def test_the_finished_items_of_a_withdrawn_fan_out_stay_in_the_result():
    pay = tool(lambda cents: "paid", name="pay", approval=lambda arguments: arguments["cents"] > 10)
    wages = Task(id="wages", tool="pay", for_each="inputs.sums", arguments={"cents": "${item}"})
    async with Orchestrator(ScriptedModel({"coordinator": [plan(wages), "Stopped."]}), tools=[pay]) as o:
        await o.run("Pay.", inputs={"sums": [5, 50]}, run_id="r")
        await o.send("r", "Pay no more.")
        result = await o.resume("r")
    shown = {name: (task.status, task.output) for name, task in result.tasks.items()}
    assert shown == {"wages": ("cancelled", None), "wages[0]": ("succeeded", "paid")}

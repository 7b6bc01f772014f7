"""Stages, map steps, failures, revisions and forecasts of fan-outs."""

import asyncio
import random

import pytest
from pydantic import BaseModel

from planact import Budget, Condition, Orchestrator, Plan, Role, Task, tool
from planact.testing import FunctionModel, accept, revise
from support.jobs import said
from support.wide import each_square, item_in, run_wide, squares

RETRY = {"action": "retry", "lesson": "Use the key."}
GIVE_UP = {"action": "give_up", "verdict": "give_up"}


def numbers(count):
    return {"numbers": list(range(count))}


def repairs(requests):
    return [request for request in requests if request.key.startswith("repair/")]


def second_stage(**fields):
    return Task(id="again", tool="square", for_each="squares", arguments={"number": "${item.square}"}, **fields)


async def test_an_item_of_a_later_stage_starts_when_its_own_is_ready():
    reached = asyncio.Event()

    @tool(effect="read", timeout=5)
    async def square(number: int) -> dict:
        """Square."""
        if number == 2:
            await reached.wait()
        if number == 9:
            reached.set()
        return {"square": number * number}

    result, _ = await run_wide(each_square(), second_stage(), tools=[square], inputs={"numbers": [2, 3]}, reflect=False)
    assert result.output == [{"square": 16}, {"square": 81}]


async def test_a_stage_that_refers_to_the_whole_of_the_one_before_waits_for_it():
    @tool(effect="read")
    async def share(part: int, whole: list) -> float:
        """Share."""
        return part / sum(whole)

    arguments = {"part": "${item}", "whole": "${squares.*.square}"}
    stage = Task(id="shares", tool="share", for_each="squares.*.square", arguments=arguments)
    result, _ = await run_wide(
        each_square(), stage, tools=[squares(), share], inputs={"numbers": [1, 3]}, reflect=False
    )
    assert result.output == [0.1, 0.9]


@pytest.mark.parametrize("role", [None, "reader"])
async def test_an_item_sees_its_own_line_and_no_other(role):
    tickets = [{"id": f"id-{number}", "text": f"text-{number} " * 20} for number in range(30)]
    result, requests = await run_wide(
        Task(id="topic", role=role, for_each="inputs.tickets", instruction="Name the topic of ${item}."),
        Task(id="reply", role=role, for_each="topic", instruction="Reply to ${item.id}, on ${item}."),
        respond=lambda request: f"topic-{request.task}",
        inputs={"tickets": tickets},
        reflect=False,
        setup={"roles": [Role("reader", "Reads.")]},
    )
    prompt = said(next(request for request in requests if request.task == "reply[20]"))
    assert result.status == "succeeded"
    assert all(text in prompt for text in ("id-20", "text-20", "topic-topic[20]"))
    assert not any(text in prompt for text in ("id-19", "topic[19]", "topic[0]"))


@pytest.mark.parametrize(("tolerate", "report"), [(0, "skipped"), (1, "succeeded")])
async def test_the_other_items_go_on_past_one_that_fails(tolerate, report):
    result, _ = await run_wide(
        each_square(tolerate=tolerate),
        second_stage(),
        Task(id="report", sql="SELECT first_item, square, error FROM again"),
        tools=[squares(fails=lambda number: number == 5)],
        inputs={"numbers": [2, 5]},
        reflect=False,
    )
    assert (result.status, result.tasks["report"].status) == ("partial", report)
    assert result.tasks["again"].output == [{"square": 16, "odd": False}, None]
    assert "squares[1]" in result.reason
    assert result.output == (
        [
            {"first_item": 2, "square": 16, "error": None},
            {"first_item": 5, "square": None, "error": "Blocked: task 'squares[1]' failed."},
        ]
        if tolerate
        else result.tasks["again"].output
    )


async def test_a_skipped_item_skips_the_rest_of_its_line():
    calls, wanted = [], Condition(ref="item", op="in", value=[3, 70, 99])
    await run_wide(each_square(when=wanted), second_stage(), tools=[squares(calls)], inputs=numbers(100), reflect=False)
    assert sorted(calls) == [3, 9, 70, 99, 4900, 9801]


class Place(BaseModel):
    city: str


class Profile(BaseModel):
    places: list[Place]


async def test_a_map_step_is_one_typed_call_on_the_cheap_model_with_a_shared_prefix():
    cheap = FunctionModel(lambda request: {"places": [{"city": item_in(request)}]})
    result, requests = await run_wide(
        Task(id="read", for_each="inputs.cities", instruction="Profile ${item} for ${inputs.who}.", output=Profile),
        answer="${read}",
        inputs={"cities": ["Oslo", "Lima"], "who": "Ann"},
        questions=True,
        setup={"map_model": cheap},
    )
    assert result.output == [Profile(places=[Place(city="Oslo")]), Profile(places=[Place(city="Lima")])]
    first, second = cheap.requests
    assert (requests, first.tools, "places" in first.schema["properties"]) == ([], (), True)
    assert said(first).removesuffix('"Oslo"') == said(second).removesuffix('"Lima"')
    assert '"Ann"' in said(first)


async def test_a_typed_run_that_falls_short_gives_the_items_that_succeeded():
    result, _ = await run_wide(
        Task(id="read", for_each="inputs.cities", instruction="Read."),
        respond=lambda request: "FAILED: no" if item_in(request) == "Lima" else {"city": item_in(request)},
        inputs={"cities": ["Oslo", "Lima"]},
        output=list[Place],
        reflect=False,
    )
    assert (result.status, result.output) == ("partial", [Place(city="Oslo")])


async def test_items_that_fail_for_one_cause_stop_early_and_share_one_repair_in_any_order():
    async def respond(request):
        for _ in range(order.randrange(20)):
            await asyncio.sleep(0)
        if request.key.startswith("repair/"):
            return RETRY
        return "read" if "Use the key." in said(request) else f"FAILED: page {item_in(request)} is locked"

    histories = []
    for seed, concurrency in enumerate([1, 16]):
        order = random.Random(seed)
        result, requests = await run_wide(
            Task(id="read", for_each="inputs.numbers", instruction="Read."),
            answer="${read}",
            respond=respond,
            inputs=numbers(120),
            setup={"concurrency": concurrency},
        )
        histories.append({request.key: said(request) for request in requests})
    assert (result.status, result.output) == ("succeeded", ["read"] * 120)
    assert len(requests) == 20 + 4 + 1 + 120
    assert "all 120 failed items" in said(repairs(requests)[0])
    assert histories[0] == histories[1]


@pytest.mark.parametrize(
    ("fails", "tolerate", "tried"),
    [
        (range(200), 0, 24),
        (range(100, 200), 0, 122),  # a key that expires midway
        (range(40), 0, 200),  # a probe further down shows that the rest may do
        (range(200), 200, 200),
    ],
)
async def test_a_fan_out_stops_only_when_nothing_more_gets_through(fails, tolerate, tried):
    calls = []
    result, requests = await run_wide(
        each_square(tolerate=tolerate),
        tools=[squares(calls, fails=fails.__contains__)],
        respond=lambda request: GIVE_UP,
        inputs=numbers(200),
    )
    assert (len(calls), len(repairs(requests))) == (tried, 1)
    assert [number for number, row in enumerate(result.tasks["squares"].output) if row is None] == list(fails)


async def test_a_few_failed_items_get_a_repair_each():
    _, requests = await run_wide(
        each_square(),
        tools=[squares(fails=[3, 30].__contains__)],
        respond=lambda request: GIVE_UP,
        inputs=numbers(40),
    )
    assert sorted(request.task for request in repairs(requests)) == ["squares[30]", "squares[3]"]


def reviewer(*patch, otherwise=None):
    def respond(request):
        if request.key.startswith("review/1"):
            return revise("Not right.", *patch, evidence=[patch[0].id])
        return accept("done") | GIVE_UP | {"verdict": "accept"} if request.role == "critic" else otherwise(request)

    return respond


async def test_a_revised_list_redoes_only_the_new_items_of_every_stage():
    calls = []
    result, _ = await run_wide(
        Task(id="list", sql="SELECT value FROM json_each('[2, 3, 3, 5]')"),
        each_square("list.*.value"),
        second_stage(),
        tools=[squares(calls)],
        respond=reviewer(Task(id="list", sql="SELECT value FROM json_each('[7, 5, 3, 3, 3]')")),
    )
    assert sorted(calls[8:]) == [3, 7, 9, 49]
    assert [row["square"] for row in result.tasks["again"].output] == [7**4, 5**4, 3**4, 3**4, 3**4]


@pytest.mark.parametrize(("failing", "redone"), [([4], [4]), ([], list(range(6)))])
async def test_a_rewritten_fan_out_redoes_its_failed_items_or_else_all(failing, redone, db):
    def read(request):
        return "FAILED: no" if item_in(request) in failing and "harder" not in said(request) else "read"

    task = Task(id="read", for_each="inputs.numbers", instruction="Read.")
    model = FunctionModel(reviewer(task.model_copy(update={"instruction": "Read harder."}), otherwise=read))
    async with Orchestrator(model, db=db) as orchestrator:
        plan = Plan(tasks=[task, Task(id="all", sql="SELECT value FROM read")])
        result = await orchestrator.run("Go.", plan=plan, inputs=numbers(6))
        assert (
            sorted(item_in(request) for request in model.requests if "Read harder" in request.messages[0].content)
            == redone
        )
        assert await orchestrator.result(result.run_id) == result
        model = FunctionModel(lambda request: accept("again"))
        fork = await orchestrator.fork(result.run_id, "all", model=model)
    assert fork.tasks["all"].output == result.tasks["all"].output == [{"value": "read"}] * 6
    assert [request.role for request in model.requests] == ["critic"]


async def test_a_fork_from_an_item_redoes_its_own_line_alone():
    calls = []
    async with Orchestrator(tools=[squares(calls, fails=lambda number: number == 5)]) as orchestrator:
        plan = Plan(
            tasks=[each_square(tolerate=1), second_stage(), Task(id="sum", sql="SELECT sum(square) n FROM again")]
        )
        first = await orchestrator.run("Go.", plan=plan, inputs={"numbers": [2, 3, 5]}, reflect=False)
        calls.clear()
        assert (await orchestrator.fork(first.run_id, "sum")).output == first.output == [{"n": 97}]
        fork = await orchestrator.fork(first.run_id, "squares[2]", result={"square": 10})
    assert (fork.status, fork.output, calls) == ("succeeded", [{"n": 197}], [10])


@pytest.mark.parametrize(("unit", "limit"), [("tokens", 12_000), ("usd", 0.02), ("model_calls", 100)])
async def test_a_forecast_that_does_not_fit_stops_the_run_early_and_resumably(unit, limit):
    model, events = FunctionModel(lambda request: "a line " * 20, price=(1, 2)), []
    plan = Plan(tasks=[Task(id="read", for_each="inputs.numbers", instruction="Read.")], answer="${read}")
    async with Orchestrator(model, concurrency=2, listeners=[events.append]) as orchestrator:
        budget = Budget(**{unit: limit})
        stopped = await orchestrator.run("Go.", plan=plan, inputs=numbers(200), budget=budget, reflect=False)
        assert (stopped.status, len(model.requests) < 10) == ("over_budget", True)
        assert "Forecast for read, after" in stopped.reason
        assert (await orchestrator.resume(stopped.run_id)).usage == stopped.usage
        enough = float(stopped.reason.split("a budget of about ")[1].split()[0].replace(",", ""))
        done = await orchestrator.resume(stopped.run_id, Budget(**{unit: enough}))
    assert (done.status, len(model.requests)) == ("succeeded", 200)
    forecast = next(event.data["forecast"] for event in events if "forecast" in event.data)
    assert forecast["tokens"] == pytest.approx(done.usage.total_tokens, rel=0.05)
    assert forecast["usd"] == pytest.approx(done.usage.usd, rel=0.05)


async def test_a_few_dear_items_at_the_start_do_not_stop_a_run_that_fits():
    result, _ = await run_wide(
        Task(id="read", for_each="inputs.numbers", instruction="Read."),
        respond=lambda request: "word " * (1500 if item_in(request) == 0 else 1),
        inputs=numbers(100),
        budget=Budget(tokens=20_000),
        reflect=False,
        setup={"concurrency": 1},
    )
    assert result.status == "succeeded"


async def test_a_list_past_the_limit_is_refused_at_once():
    result, _ = await run_wide(each_square(), tools=[squares()], inputs=numbers(100_001), reflect=False)
    assert "100,001 items, and the fan-out limit is 100,000" in result.reason


@pytest.mark.parametrize("listed", [[2, 3], " [2, 3]"])
async def test_a_fan_out_may_hold_its_own_list(listed):
    total = Task(id="total", sql="SELECT sum(item) AS items, sum(square) AS squares FROM squares")
    result, _ = await run_wide(each_square(listed), total, tools=[squares()], answer="${total}")
    assert (result.output, Plan.from_json(result.plan.to_json())) == ([{"items": 5, "squares": 13}], result.plan)

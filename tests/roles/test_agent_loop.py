import itertools

import pytest
from pydantic import BaseModel

from planact import Limits, Orchestrator, tool
from planact.testing import FunctionModel, ScriptedModel, call
from support.jobs import plan, requests_of, run_agent, said, work, worker

search = tool(lambda query: "nothing", name="search", effect="read")


async def test_a_task_sees_the_goal_its_ancestors_and_its_tools_but_no_sibling():
    model = ScriptedModel({"grand": "G-result", "parent": "P-result", "sibling": "S-result", "job": "Done."})
    tasks = work("grand"), work("sibling"), work("parent", "grand"), work("job", "parent", done_when="it is counted")
    role = worker(search, instructions="Be exact.")
    await Orchestrator(model, [role]).run("The goal.", plan=plan(*tasks), reflect=False, inputs={"year": 2026})
    (request,) = requests_of(model, "task/job")
    for expected in ("The goal.", "Do job.", "it is counted", "G-result", "P-result", "Be exact.", "2026"):
        assert expected in said(request)
    assert "S-result" not in said(request)
    assert ([spec.name for spec in request.tools], request.temperature) == (["search"], None)


async def test_each_state_is_on_record():
    gated = tool(lambda: 1, name="gated", approval=True)
    model = ScriptedModel({"job": [call("search", query="x"), call("gated"), "Done."], "bad": "FAILED: no data"})
    states = {"job": [], "bad": []}
    async with Orchestrator(model, [worker(search, gated)]) as orchestrator:
        for _ in range(2):
            async with orchestrator.start("Go.", plan=plan(work("job"), work("bad")), reflect=False, run_id="r") as run:
                events = [event async for event in run if event.state]
                for request in (await run.result()).pending:
                    await orchestrator.approve("r", request.id)
    for event in events:
        states[event.task].append(event.state)
    job, bad = ([state for state, _ in itertools.groupby(states[name])] for name in states)
    assert job == [
        "thinking",
        "calling",
        "observing",
        "thinking",
        "waiting",
        "calling",
        "observing",
        "thinking",
        "done",
    ]
    assert bad == ["thinking", "failed"]


class Total(BaseModel):
    total: int


@pytest.mark.parametrize(
    "reply", ['{"total": "3"}', 'Here [1]:\n```json\n{"total": 3}\n```', 'So {it} is {"total": 3}.']
)
async def test_a_typed_output_is_found_in_the_reply(reply):
    result, _ = await run_agent([reply], role=worker(output=Total))
    assert result.output == Total(total=3)


async def test_a_wrong_or_empty_answer_goes_back_to_the_model():
    result, model = await run_agent([" ", {"total": "many"}, {"total": 3}], task=work("job", output=Total))
    assert "it was empty" in model.requests[1].messages[-1].content
    assert "total: Input should be a valid integer" in model.requests[2].messages[-1].content
    assert result.output == Total(total=3)


async def test_an_empty_answer_is_never_a_success():
    result, _ = await run_agent([""] * 9)
    assert (result.status, result.usage.model_calls) == ("failed", 3)


@pytest.mark.parametrize("options", [{"role": {"max_steps": 4}}, {"limits": Limits(steps=4)}, {"variable": "4"}])
async def test_the_step_limit_gives_the_reason_and_the_work_so_far(options, monkeypatch):
    monkeypatch.setenv("PLANACT_MAX_STEPS", options.get("variable", ""))
    page = tool(lambda number: f"row {number}", name="page", effect="read")
    model = FunctionModel(lambda request: call("page", number=request.turn))
    result, _ = await run_agent(
        model, role=worker(page, **options.get("role", {})), setup={"limits": options.get("limits")}
    )
    assert "step limit of 4" in result.reason
    assert "row 3" in result.tasks["job"].output
    assert "last turn" in model.requests[3].messages[-1].content
    assert len(model.requests) == 4


async def test_repeated_failure_stops_a_task():
    broken = tool(lambda n: 1 / 0, name="broken", effect="read")
    result, model = await run_agent(FunctionModel(lambda request: call("broken", n=request.turn)), broken)
    assert "failed in 3 turns running" in result.reason
    assert "division by zero" in result.reason
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "queries",
    [
        ["rain"],
        ["rain", "snow"],
        ["Tianjin rain today", "rain today, tianjin", "rain today in Tianjin?", "tianjin rain today please"],
    ],
)
async def test_a_loop_gets_one_nudge_and_is_then_stopped(queries):
    model = FunctionModel(lambda request: call("search", query=queries[(request.turn - 1) % len(queries)]))
    result, _ = await run_agent(model, search)
    assert "Stopped in a loop" in result.reason
    assert said(model.requests[-1]).count("repeating calls") == 1
    assert len(model.requests) <= 5


async def test_paging_polling_and_similar_writes_are_not_loops():
    progress = itertools.count()
    tools = [
        tool(lambda: next(progress), name="poll", effect="read"),
        tool(lambda query: [], name="page", effect="read"),
        tool(lambda text: "sent", name="send"),
    ]
    for turns in (
        [call("poll")] * 8,
        [call("page", query=f"all open orders of this year, page {n}") for n in range(8)],
        [call("send", text=f"the meeting has moved to the big room, {name}") for name in "abcdefgh"],
    ):
        result, model = await run_agent([*turns, "Done."], *tools)
        assert result.status == "succeeded"
        assert "repeating" not in said(model.requests[-1])


async def test_an_answer_that_fits_its_schema_but_fails_a_check_keeps_the_tools():
    def is_even(result):
        return "The total must be even." if result.total % 2 else None

    page = tool(lambda: 2, name="page", effect="read")
    role = worker(page, output=Total, validators=[is_even])
    result, model = await run_agent([{"total": 1}, {"total": 3}, {"total": 2}], role=role)
    assert result.output == Total(total=2)
    assert all(request.tools for request in model.requests)

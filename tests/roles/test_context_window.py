"""Long jobs in small windows. The mock counts tokens its own way, and refuses what is too long."""

import json

import pytest

from planact import Orchestrator, tool
from planact.testing import FunctionModel, accept, call
from support.endpoint import Endpoint, completion, failure
from support.jobs import direct, plan, requests_of, run_agent, said, work, worker

GOAL = "Count the purple herons."


def tokens(request):
    """A third of a token for each ASCII character, and two for any other."""
    text = json.dumps([request.messages, request.body.get("tools")], ensure_ascii=False)
    ascii_characters = len(text.encode("ascii", "ignore"))
    return ascii_characters // 3 + 2 * (len(text) - ascii_characters)


def long_task(turns, window, *, summary="Done: read many pages."):
    made = []

    def answer(request):
        if tokens(request) > window:
            return failure(400, "the request exceeds the available context size, try increasing it")
        if "history has grown too long" in request.text:
            return summary
        calls = [entry["id"] for message in request.messages for entry in message.get("tool_calls", ())]
        assert calls == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
        assert GOAL in request.text
        assert "Do job." in request.text
        made.append(request)
        return completion(calls=[("page", {"number": len(made)})]) if len(made) < turns else "Twelve."

    return answer


async def run_long(model, filler, size=50_000):
    page = tool(lambda number: f"page {number}: " + filler * (size // len(filler.encode())), name="page", effect="read")
    return await Orchestrator(model, [worker(page, max_steps=250)]).run(GOAL, plan=plan(work("job")), reflect=False)


@pytest.mark.parametrize(("turns", "filler"), [(200, "A grey heron, id 4711. "), (30, "苍鹭站在河边。")])
async def test_a_long_task_with_large_results_stays_inside_its_window_and_holds_its_goal(turns, filler):
    with Endpoint(long_task(turns, 8000)) as endpoint:
        result = await run_long(endpoint.model(context_window=8000), filler)
    assert result.output == "Twelve."
    assert max(map(tokens, endpoint.requests)) <= 8000
    assert "Done: read many pages." in endpoint.requests[-1].text
    assert f"page {turns - 1}:" in endpoint.requests[-1].results[-1]


async def test_an_overflow_that_the_server_reports_is_compacted_and_retried():
    with Endpoint(long_task(20, 6000)) as endpoint:
        result = await run_long(endpoint.model(), "A grey heron, id 4711. ", size=3000)
    assert result.output == "Twelve."
    assert max(map(tokens, endpoint.requests)) > 6000


@pytest.mark.parametrize("summary", ["", failure(400, "Not this.")])
async def test_a_failed_summary_keeps_the_history_for_as_long_as_it_fits(summary):
    with Endpoint(long_task(40, 8000, summary=summary)) as endpoint:
        result = await run_long(endpoint.model(context_window=8000), "A grey heron. ", size=400)
    first = next(n for n, request in enumerate(endpoint.requests) if "history has grown" in request.text)
    before, after = endpoint.requests[first - 1], endpoint.requests[first + 1]
    assert after.messages[: len(before.messages)] == before.messages
    assert result.output == "Twelve."


async def test_each_prompt_starts_with_the_one_before():
    step = tool(lambda number: number, name="step", effect="read")
    _, model = await run_agent([*(call("step", number=n) for n in range(5)), "Done."], step)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert (after.messages[: len(before.messages)], after.tools) == (before.messages, before.tools)


async def test_a_join_over_500_results_and_its_review_fit_the_window():
    fetch = tool(lambda number: f"result {number} " + "detail " * 200, name="fetch", effect="read")
    tasks = [direct(f"t{n}", "fetch", number=n) for n in range(500)]
    replies = {"job": [call("read_artifact", name="output:t499"), "Joined."], None: [accept("Fine.")]}
    model = FunctionModel(lambda request: replies[request.task][request.turn - 1], context_window=8000)
    joined = plan(*tasks, work("job", *(task.id for task in tasks)))
    result = await Orchestrator(model, [worker(fetch)]).run(GOAL, plan=joined)
    assert result.status == "succeeded"
    assert all(len(said(request)) / 3 < 8000 for request in model.requests)
    assert "more of 500 are not shown" in said(model.requests[0])
    assert "result 499" in said(model.requests[1])
    assert "Joined." in said(requests_of(model, "review")[0])

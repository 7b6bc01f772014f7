"""Whole runs through the real OpenAI client."""

import asyncio
import json
import time

import pytest

from planact import Orchestrator, Redact
from support.endpoint import Endpoint, failure
from support.jobs import plan, run_agent, work, worker


def quick(model):
    model.backoff = 0.001
    return model


async def test_200_runs_finish_against_an_endpoint_that_takes_20_at_a_time():
    async def answer(request):
        while not endpoint.refused:  # so that the limit is met, however slow the machine
            await asyncio.sleep(0.01)
        return request.text.split("<")[1].split(">")[0]

    with Endpoint(answer, latency=0.05, capacity=20) as endpoint:
        async with Orchestrator(endpoint.model(), [worker()], concurrency=200) as orchestrator:
            runs = (orchestrator.run(f"Say <{n}>.", plan=plan(work("a")), reflect=False) for n in range(200))
            results = await asyncio.gather(*runs)
    assert [result.output for result in results] == [str(n) for n in range(200)]
    assert endpoint.refused


async def test_failures_are_retried_in_one_layer_and_retry_after_is_honoured():
    times = []
    answers = [failure(500, "Oops."), failure(429, "Wait.", headers={"Retry-After": "0.3"}), "Fine."]
    with Endpoint(lambda request: times.append(time.monotonic()) or answers[len(times) - 1]) as endpoint:
        result, _ = await run_agent(quick(endpoint.model()))
    assert (result.output, result.usage.model_calls, len(times)) == ("Fine.", 3, 3)
    assert times[2] - times[1] >= 0.3


@pytest.mark.parametrize(
    ("trouble", "requests"),
    [
        (failure(401, "Incorrect API key provided."), 1),
        (failure(429, "You exceeded your current quota.", code="insufficient_quota"), 1),
        (failure(503, "The service is down."), 3),
    ],
)
async def test_a_bad_key_an_empty_quota_or_an_outage_interrupts_the_run_and_it_resumes(trouble, requests):
    with Endpoint(["First.", *[trouble] * requests, "Second."]) as endpoint:
        async with Orchestrator(quick(endpoint.model(retries=2)), [worker()]) as orchestrator:
            stopped = await orchestrator.run("Go.", plan=plan(work("a"), work("b", "a")), reflect=False)
            assert (stopped.status, stopped.tasks["b"].status) == ("interrupted", "pending")
            assert json.loads(trouble.body)["error"]["message"].rstrip(".") in stopped.reason
            assert (await orchestrator.resume(stopped.run_id)).output == "Second."
    assert len(endpoint.requests) == requests + 2


async def test_a_fallback_model_takes_over():
    with Endpoint(failure(503, "Down.")) as down, Endpoint("Fine.") as up:
        result, _ = await run_agent(quick(down.model("first", retries=1, fallbacks=[up.model("second")])))
    assert result.output == "Fine."
    assert {name: usage.model_calls for name, usage in result.usage_by_model.items()} == {"first": 2, "second": 1}


async def test_text_streams_to_listeners_by_task_the_final_answer_included_and_only_while_they_listen():
    answer, secret = 'Line one.\n"Quoted" 天津 😀 \\ end.', "hunter2-hunter2"
    review = json.dumps({"assessment": 'The "answer": "is" fine.', "verdict": "accept", "answer": answer})
    with Endpoint(
        lambda request: f"It is {secret}, then." if "Do a." in request.text and not request.schema else review
    ) as endpoint:
        async with Orchestrator(endpoint.model(), [worker()], redact=Redact(values=[secret])) as orchestrator:
            await orchestrator.run("Go.", plan=plan(work("a")))
            async with orchestrator.start("Go.", plan=plan(work("a"))) as run:
                deltas = [event async for event in run if event.kind == "text"]
    assert [bool(request.body.get("stream")) for request in endpoint.requests] == [False, False, True, True]
    assert "".join(event.text for event in deltas if event.task == "a") == "It is [redacted], then."
    assert "".join(event.text for event in deltas if event.task is None) == answer
    assert len(deltas) > 6

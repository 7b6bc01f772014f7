import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from planact.core import rate_limit
from planact.core.llm.faults import Fault, ModelError
from support.asking import request
from support.endpoint import Endpoint, completion


async def many(model, count, **options):
    return await asyncio.gather(*(model.complete(request(**options)) for _ in range(count)))


async def test_two_hundred_callers_settle_on_what_the_server_allows():
    async def insist(model):
        for _ in range(10):
            try:
                return (await model.complete(request())).text
            except ModelError as error:
                if error.fault is not Fault.RATE_LIMITED:
                    raise
        return "gave up"

    with Endpoint(latency=0.05, capacity=20) as endpoint:
        model = endpoint.model()
        async with model.connect():
            assert await asyncio.gather(*(insist(model) for _ in range(200))) == ["ok"] * 200
    assert 0 < endpoint.refused < 300


def test_a_limit_holds_across_models_threads_and_loops():
    with Endpoint(latency=0.03) as endpoint:
        shared = endpoint.model(concurrency=3)
        models = [shared, shared, endpoint.model("other"), endpoint.model(concurrency=50)]
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda model: asyncio.run(many(model, 6)), models))
    assert len(endpoint.requests) == 24
    assert endpoint.peak <= 3


@pytest.mark.parametrize("limit", [{"requests_per_minute": 2}, {"tokens_per_minute": 500}, {"tokens_per_minute": 10}])
async def test_a_minutes_allowance_is_kept_to(monkeypatch, limit):
    monkeypatch.setattr(rate_limit, "MINUTE", 0.15)
    monkeypatch.setattr(rate_limit, "_metered", set())
    with Endpoint(completion("ok", usage=(40, 200))) as endpoint:
        model = endpoint.model(**limit)
        async with model.connect():
            start = time.monotonic()
            await many(model, 5)
    assert time.monotonic() - start >= 2 * rate_limit.MINUTE


async def test_tokens_set_aside_and_not_used_are_given_back(monkeypatch):
    monkeypatch.setattr(rate_limit, "_metered", set())
    with Endpoint(completion("ok", usage=(20, 1))) as endpoint:
        async with asyncio.timeout(30):
            assert len(await many(endpoint.model(tokens_per_minute=1000), 5, max_output_tokens=800)) == 5
    assert endpoint.peak == 1


async def test_cancelled_requests_give_up_their_places():
    async def answer(sent):
        await asyncio.sleep(60 * (sent.body["max_tokens"] == 1))
        return "ok"

    with Endpoint(answer) as endpoint:
        model = endpoint.model(concurrency=2)
        stuck = asyncio.create_task(many(model, 5, max_output_tokens=1))
        while len(endpoint.requests) < 2:
            await asyncio.sleep(0.01)
        stuck.cancel()
        async with asyncio.timeout(30):
            assert len(await many(model, 3)) == 3


async def test_one_caller_leaving_does_not_cut_off_another():
    async def answer(sent):
        await asyncio.sleep(0.2 * (sent.body["max_tokens"] == 1))
        return "ok"

    with Endpoint(answer) as endpoint:
        model = endpoint.model()
        async with model.connect():
            slow = asyncio.create_task(model.complete(request(max_output_tokens=1)))
            await model.complete(request())
        assert (await slow).text == "ok"

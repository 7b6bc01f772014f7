"""The Batch APIs: nothing is submitted twice, and every request gets its own result at half the price."""

import json
import re
from dataclasses import asdict

import pytest

from planact import AnthropicModel, File, OpenAIModel
from planact.core.llm.batches import Batch, BatchInDoubt, BatchProgress
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message, Usage
from planact.models.batches.base import HttpBatches
from planact.models.resolve import resolve_model
from support.asking import error_of, request
from support.batch_api import BatchServer
from support.files import png
from support.protocols import Server, Turn, every_protocol, refusal

NAMES = {"chat": "gpt-6.1-terra", "responses": "gpt-6.1-terra", "messages": "claude-sonnet-5-5"}
NUMBERS = {"type": "array", "items": {"type": "integer"}}


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(HttpBatches, "settling_seconds", 0)


def asked(count, **options):
    shared = Message("system", "Rules. " * 1000, shared=True)
    items = (Message("user", f"Item {number} \u2028天津") for number in range(count))
    return [request([shared, item], key=f"task/t[{number}]@1/turn/1", **options) for number, item in enumerate(items)]


def number_in(sent):
    return int(re.search(r"Item (\d+)", json.dumps(sent.body))[1])


def echo(sent):
    return Turn(f"Answer {number_in(sent)} \u2028", usage=(1000, 200, 0, 0))


@every_protocol
async def test_another_process_collects_each_reply_by_its_key_at_half_the_price(api):
    def answer(sent):
        return Turn(json.dumps({"value": [number_in(sent)]}), usage=(1000, 200, 0, 0))

    requests = asked(5, schema=NUMBERS, show_schema=True, on_text=print)
    with BatchServer(api, answer) as server:
        first = server.model(NAMES[api], stream=True, extra_body={"service_tier": "priority"})
        stored = json.dumps(asdict(await first.batches.submit(Batch("run-1/t", 5), requests)))
        batch, model = Batch(**json.loads(stored)), server.model(NAMES[api])
        assert await model.batches.poll(batch) == BatchProgress(False, 0)
        server.finish()
        assert await model.batches.poll(batch) == BatchProgress(True, 5)
        replies = await model.batches.collect(batch, requests)
        await model.batches.discard(batch)
        await model.batches.discard(batch)
    assert [json.loads(replies[each.key].text) for each in requests] == [[number] for number in range(5)]
    half = model.cost(Usage(1000, 200)) / 2
    assert [reply.usd for reply in replies.values()] == pytest.approx([half] * 5)
    assert model.batches.cost(Usage(1000, 200)) == pytest.approx(half)
    assert not any("service_tier" in sent.body for sent in server.batched)
    assert not (server.batches if api == "messages" else server.files)


async def test_claude_keeps_a_batchs_shared_prefix_for_an_hour_and_is_priced_so():
    with BatchServer("messages", Turn("ok", usage=(1000, 1, 0, 1000)), at_once=True) as server:
        batches, requests = server.model("claude-sonnet-5-5", price=(2, 0)).batches, asked(1)
        (reply,) = (await batches.collect(await batches.submit(Batch("t", 1), requests), requests)).values()
    assert server.batched[0].body["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert reply.usd == pytest.approx(1000 * 4 / 2 / 1e6)


@every_protocol
async def test_errors_refusals_and_expiry_are_each_requests_own(api):
    filtered = {
        "chat": {"choices": [{"message": {"content": "So"}, "finish_reason": "content_filter"}]},
        "responses": {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
        "messages": {"stop_reason": "refusal"},
    }
    answers = [
        echo,
        refusal("Bad key sk-0123456789."),
        refusal("Oops.", 500, "api_error"),
        Turn("So", fields=filtered[api]),
    ]
    with BatchServer(api, answers) as server:
        batches, requests = server.model(NAMES[api], api_key="sk-0123456789").batches, asked(5)
        batch = await batches.submit(Batch("t", 5), requests)
        server.finish(only=4)
        good, *errors = (await batches.collect(batch, requests)).values()
    assert good.text == "Answer 0 \u2028"
    assert [error.fault for error in errors] == [Fault.REJECTED, Fault.UNAVAILABLE, Fault.REJECTED, Fault.UNAVAILABLE]
    assert [bool(error.billed and error.billed.usd) for error in errors] == [False, False, True, False]
    assert "sk-0123456789" not in str(errors[0])


@every_protocol
async def test_a_cancelled_batch_gives_what_was_done(api):
    with BatchServer(api, echo) as server:
        batches, requests = server.model().batches, asked(3)
        batch = await batches.submit(Batch("t", 3), requests)
        await batches.cancel(batch)
        assert not (await batches.poll(batch)).has_ended
        server.finish(only=1)
        await batches.cancel(batch)
        done, *rest = (await batches.collect(batch, requests)).values()
    assert (done.text[:8], [error.fault for error in rest]) == ("Answer 0", [Fault.UNAVAILABLE] * 2)


@every_protocol
@pytest.mark.parametrize("lost", ["before", "after"])
async def test_a_create_whose_reply_was_lost_is_found_among_others_of_its_size(api, lost):
    with BatchServer(api, echo, page=2) as server:
        batches, requests, intent = server.model().batches, asked(2), Batch("mine", 2)
        server.lose_next_create = lost
        assert (await error_of(batches.submit(intent, requests))).fault is Fault.UNAVAILABLE
        own = list(server.batches)
        for number in range(4):
            await batches.submit(Batch(f"other-{number}", 2), requests)
        if api == "messages":
            with pytest.raises(BatchInDoubt):
                await batches.find(intent)
            if lost == "before":
                assert await batches.find(intent, others=list(server.batches)) is None
            server.finish()
        found = await batches.find(intent)
    assert ([found.id] if found else []) == own
    assert len(own) == (lost == "after")


@every_protocol
async def test_requests_are_split_by_count_bytes_and_tokens(api):
    requests = asked(7)
    requests[5] = request([Message("user", "Item 5", files=(File(png() + bytes(60_000)),))], key="large")
    with BatchServer(api, echo, at_once=True, most_requests=3) as server:
        batches, replies = server.model().batches, {}
        batches.most_requests, batches.most_bytes = 3, 85_000
        parts = await batches.split(requests)
        for number, part in enumerate(parts):
            replies |= await batches.collect(await batches.submit(Batch(f"t/{number}", len(part)), part), part)
        assert list(map(len, await batches.split(requests[:5], most_tokens=2 * requests[0].tokens))) == [2, 2, 1]
    assert list(map(len, parts)) == [3, 2, 1, 1]
    assert [replies[each.key].text[:8] for each in requests] == [f"Answer {number}" for number in range(7)]


async def test_a_batch_that_finds_openais_queue_full_can_be_tried_later():
    with BatchServer("responses", queue_tokens=100) as server:
        batches, requests = server.model().batches, asked(2)
        errors = await batches.collect(await batches.submit(Batch("t", 2), requests), requests)
    assert [(error.fault, error.billed) for error in errors.values()] == [(Fault.RATE_LIMITED, None)] * 2


async def test_results_that_arrive_cut_are_not_taken_for_requests_that_never_ran():
    with BatchServer("responses", echo, at_once=True) as server:
        batches, requests = server.model().batches, asked(2)
        batch = await batches.submit(Batch("t", 2), requests)
        name = server.batches[batch.id].fields["output_file_id"]
        server.files[name] = server.files[name][:-20]
        assert "damaged" in str(await error_of(batches.collect(batch, requests)))


async def test_a_server_without_batches_says_so():
    assert resolve_model("ollama:qwen3").batches is OpenAIModel("deepseek:deepseek-flash", api_key="k").batches is None
    assert AnthropicModel("claude-sonnet-5-5", api_key="k").batches is not None
    with Server("chat") as server:
        error = await error_of(server.model().batches.find(Batch("t", 1)))
    assert (error.fault, "Batch API" in str(error)) == (Fault.ACCESS, True)

import json
import socket
import time
from email.utils import formatdate

import pytest

from planact import OpenAIModel
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message
from support.asking import error_of, reply_to, request
from support.endpoint import Endpoint, Raw, completion, failure


@pytest.mark.parametrize(
    ("status", "message", "code", "fault"),
    [
        (429, "Slow down.", None, Fault.RATE_LIMITED),
        (429, "You exceeded your current quota, check your plan.", "insufficient_quota", Fault.ACCESS),
        (429, "You exceeded your current quota. Please retry in 7s.", 429, Fault.RATE_LIMITED),
        (429, "Stop.", "organization_usage_limit_exceeded", Fault.ACCESS),
        (429, "Stop.", "credit_balance_exhausted", Fault.ACCESS),
        (403, "This request was blocked.", "misalignment_policy_violation", Fault.STOPPED),
        (402, "Insufficient Balance", None, Fault.ACCESS),
        (401, "Who are you?", None, Fault.ACCESS),
        (400, "API key not valid. Please pass a valid API key.", None, Fault.ACCESS),
        (404, "model 'qwen' not found", None, Fault.ACCESS),
        (400, "Invalid model: mistral-huge", None, Fault.ACCESS),
        (503, "The system is unavailable: unexpected end of stream.", None, Fault.UNAVAILABLE),
        (500, "Unexpected failure in the system prompt cache.", None, Fault.UNAVAILABLE),
        (408, "Too slow.", None, Fault.UNAVAILABLE),
        (400, "max_tokens must be at least 300.", "invalid_request_error", Fault.REJECTED),
        (400, "The prompt was filtered.", "content_filter", Fault.REJECTED),
        (200, "The upstream is overloaded.", None, Fault.UNAVAILABLE),
        (200, "Slow down.", 429, Fault.RATE_LIMITED),
    ],
)
async def test_an_error_is_classified_after_one_request_and_keeps_the_servers_words(status, message, code, fault):
    with Endpoint(failure(status, message, code=code)) as endpoint:
        error = await error_of(endpoint.model().complete(request(on_text=len)))
    assert (error.fault, error.billed, len(endpoint.requests)) == (fault, None, 1)
    assert message in str(error)


@pytest.mark.parametrize(
    "body",
    [
        '{"error": "Not today"}',
        '[{"error": {"message": "Not today"}}]',
        '{"detail": "Not today"}',
        '{"object": "error", "message": "Not today"}',
        "<html><h1>Not\n\x1btoday</h1></html>",
    ],
)
async def test_the_message_is_found_in_any_shape_of_error(body):
    assert str(await error_of(reply_to(Raw(body, 502)))).endswith(": Not today (HTTP 502)")


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"Retry-After": "3"}, "", 3),
        ({"Retry-After-Ms": "250", "Retry-After": "1"}, "", 0.25),
        ({"Retry-After": formatdate(0, usegmt=True)}, "", 0),
        ({"Retry-After": "nan"}, "", None),
        ({}, "Please try again in 1m2.5s.", 62.5),
        ({}, "Please try again in 20ms.", 0.02),
    ],
)
async def test_the_wait_that_the_server_asks_for_is_passed_on(headers, message, seconds):
    assert (await error_of(reply_to(failure(429, message, headers=headers)))).retry_after == seconds


async def test_a_wait_may_be_given_as_a_date():
    headers = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    assert 400 < (await error_of(reply_to(failure(503, "Later.", headers=headers)))).retry_after <= 600


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.", 8192),
        (400, "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
        (400, "prompt is too long: 120000 tokens > 100000 maximum", 100_000),
        (400, "The input token count (40000) exceeds the maximum number of tokens allowed (32768).", 32768),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", 6000),
        (500, "Context size has been exceeded.", None),
    ],
)
async def test_an_overflow_teaches_the_window(status, message, window):
    with Endpoint(failure(status, message)) as endpoint:
        model = endpoint.model()
        error = await error_of(model.complete(request()))
    assert (error.fault, error.window, model.context_window) == (Fault.OVERFLOW, window, window or 128_000)


@pytest.mark.parametrize("text", ["The rain in Spain stays mainly in the plain. ", "天津今天下雨，请带伞。"])
async def test_a_prompt_cut_in_silence_is_noticed_and_the_setting_named(text):
    with Endpoint(completion("What was the question?", usage=(2047, 6))) as endpoint:
        model = endpoint.model()
        assert (await model.complete(request([Message("user", text * 180)]))).text
        error = await error_of(model.complete(request([Message("user", text * 1000)])))
    assert (error.fault, error.window, model.context_window) == (Fault.OVERFLOW, 2048, 2048)
    assert error.billed.input_tokens == 2047
    assert "OLLAMA_CONTEXT_LENGTH" in str(error)


async def test_text_that_packs_into_few_tokens_is_not_taken_for_a_cut_prompt():
    padded = Message("user", ("cell" + " " * 60 + "-" * 60 + "\n") * 300)
    assert (await reply_to(completion("A table.", usage=(1200, 3)), messages=[padded])).text == "A table."


@pytest.mark.parametrize(
    ("reported", "page"), [(2050, {"context_length": 4096}), (4096, {"context_length": 4096}), (2050, {})]
)
async def test_a_prompt_of_digits_that_ollama_cut_is_noticed_by_the_count_that_it_keeps(reported, page):
    digits = Message("user", json.dumps(list(range(100_000, 100_900))))
    replies = [completion("4242", usage=(count, 3)) | {"system_fingerprint": "fp_ollama"} for count in (reported, 3500)]
    with Endpoint(replies, pages={"/api/ps": {"models": [{"name": "mock"} | page]}}) as endpoint:
        model = endpoint.model()
        error = await error_of(model.complete(request([digits])))
        assert (await model.complete(request([digits]))).text == "4242"
    assert (error.fault, error.window) == (Fault.OVERFLOW, 4096)


async def test_a_call_that_gemini_could_not_read_is_asked_for_again():
    assert (
        "tool call" in (await reply_to(completion("I", finish="function_call_filter: MALFORMED_FUNCTION_CALL"))).error
    )


@pytest.mark.parametrize(
    "answer",
    [
        completion(refusal="I cannot."),
        *(completion("So", finish=why) for why in ("content_filter", "content_filter: RECITATION", "SAFETY")),
        completion()
        | {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}], "usage": {"completion_tokens": 1}},
    ],
)
async def test_a_refusal_is_rejected_and_billed(answer):
    error = await error_of(reply_to(answer))
    assert error.fault is Fault.REJECTED
    assert error.billed.output_tokens > 0


async def test_the_deadline_covers_a_reply_that_drips():
    with Endpoint(Raw([" "] * 5000 + [json.dumps(completion("Late.", usage=None))], pause=0.02)) as endpoint:
        error = await error_of(endpoint.model(timeout=0.2).complete(request()))
    assert (error.fault, error.billed is not None) == (Fault.UNAVAILABLE, True)
    assert "within 0.2 s" in str(error)


async def test_a_server_that_is_down_is_an_outage_that_costs_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        error = await error_of(OpenAIModel("mock", base_url=url).complete(request()))
    assert (error.fault, error.billed) == (Fault.UNAVAILABLE, None)
    assert f"{url}: cannot connect" in str(error)

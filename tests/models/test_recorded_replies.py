"""Replies recorded from real endpoints, checked against the OpenAI SDK's own reading of them."""

import json

from openai.lib.streaming._deltas import accumulate_delta

from planact.core.llm.faults import Fault
from support.asking import called, error_of, request
from support.endpoint import Endpoint, Raw

FAULTS = {
    "Web search options not supported": Fault.REJECTED,
    "does not exist or you do not have access": Fault.ACCESS,
    "Content blocks are expected": Fault.REJECTED,
    "does not support 'system'": Fault.ADAPTED,
    "does not support 'developer'": Fault.REJECTED,
    "temporarily rate-limited upstream": Fault.RATE_LIMITED,
    "Token limit reached": Fault.UNAVAILABLE,
}


def plain_text(content):
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def reference(recording):
    """The message, the usage and the error."""
    if not recording["stream"]:
        body = json.loads(recording["body"])
        return body.get("choices", [{}])[0].get("message"), body.get("usage"), body.get("error")
    chunks = [json.loads(line[6:]) for line in recording["body"].split("\n") if line.startswith("data: {")]
    message = {}
    for choice in (choice for chunk in chunks for choice in chunk.get("choices", ())):
        accumulate_delta(message, choice["delta"] | {"content": plain_text(choice["delta"].get("content"))})
    usage = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), None)
    return message, usage, chunks[-1].get("error")


async def check(model, recording):
    message, usage, error = reference(recording)
    heard = []
    attempt = model.complete(request(on_text=heard.append if recording["stream"] else None))
    if error and error["code"] == "tool_use_failed":
        reply = await attempt
        if "validation failed" in error["message"]:
            assert [(call.name, call.error) for call in reply.calls] == [("get_something_by_name", error["message"])]
        else:
            assert reply.text == "maybe"
    elif error:
        failure = await error_of(attempt)
        assert error["message"] in str(failure)
        assert [failure.fault] == [fault for words, fault in FAULTS.items() if words in str(failure)]
    else:
        reply = await attempt
        assert reply.text == plain_text(message.get("content")).split("</think>\n\n")[-1]
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        assert called(reply) == [(each["name"], json.loads(each.get("arguments", "{}"))) for each in functions]
        assert reply.input_tokens == usage["prompt_tokens"]
        assert reply.input_tokens + reply.output_tokens == usage["total_tokens"]
        assert reply.cached_tokens == (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
        assert (message.get("reasoning") or message.get("reasoning_content") or "") in reply.reasoning
        assert "".join(heard) == (reply.text if recording["stream"] else "")


async def test_every_recorded_reply_is_read_or_classified(public_data):
    lines = (public_data / "provider_replies" / "replies.jsonl").read_text(encoding="utf-8").strip().split("\n")
    recordings = [json.loads(line) for line in lines]
    assert len(recordings) > 50
    with Endpoint([Raw(recording["body"], recording["status"]) for recording in recordings]) as endpoint:
        for recording in recordings:
            try:
                await check(endpoint.model(), recording)
            except Exception as error:
                error.add_note(recording["source_path"])
                raise

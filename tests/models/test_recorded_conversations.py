"""Conversations recorded from the Responses and Messages APIs: we read their replies and match their requests."""

import base64
import json
from dataclasses import replace

import pytest

from planact import AnthropicModel, File, OpenAIModel
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message, ModelRequest, ToolSpec
from planact.core.llm.serialization import reply_from, to_record
from support.asking import called, error_of
from support.endpoint import Endpoint, Raw

# R4 and R8 are about forced calls and an edited history; the others use tools that run on the server.
ONLY_READ = ["R4", "R8", "R10", "R11", "M14", "M15"]
REPLAYED = ["R1", "R3", "R6", "R7", "R9", "R12", "R13", "R14", "R15"]
REPLAYED += ["M1", "M2", "M3", "M6", "M7", "M8", "M9", "M10", "M11", "M12", "M13"]
REFUSED = {"R16": "is unknown there, or retired", "M16": "Change or remove 'output_config'"}
# No recording limits a response, keeps it off the server, echoes its empty logprobs, or sends Claude an image's bytes.
NEVER_RECORDED = {"/.store", "/.max_output_tokens", "/.input/message.content/output_text.logprobs"}
NEVER_RECORDED |= {
    f"/.messages/.content/{holder}image.source/base64.{name}"
    for holder in ("", "tool_result.content/")
    for name in ("type", "media_type", "data")
}
IMAGE = File(b"\x89PNG\r\n\x1a\n", name="image.png")  # in place of one that a recording names by its URL


@pytest.fixture(scope="module")
def recordings(public_data):
    lines = (public_data / "protocol_replies" / "exchanges.jsonl").read_text(encoding="utf-8").strip().split("\n")
    found = {each["name"]: each["exchanges"] for each in map(json.loads, lines)}
    assert found.keys() == {*ONLY_READ, *REPLAYED, *REFUSED}
    return found


def as_sent(exchange):
    return Raw(exchange["body"] if exchange["stream"] else json.dumps(exchange["body"]), exchange["status"])


def model_for(recorded, endpoint):
    own = {name: recorded[name] for name in ("thinking", "reasoning") if name in recorded}
    if effort := recorded.get("output_config", {}).get("effort"):
        own["output_config"] = {"effort": effort}
    options = {"base_url": endpoint.url, "stream": recorded.get("stream", False), "extra_body": own}
    if "input" in recorded:
        return OpenAIModel(recorded["model"], api="responses", **options)
    return AnthropicModel(recorded["model"], **options)


def text_and_files(content):
    parts = [{"text": content}] if isinstance(content, str) else content
    files = []
    for part in parts:
        if part.get("type") in ("image", "input_image"):
            files.append(IMAGE)
        elif data := part.get("file_data") or part.get("source", {}).get("data"):
            files.append(File(base64.b64decode(data.rpartition(",")[2]), name=part.get("filename")))
    return "".join(part.get("text", "") for part in parts), tuple(files)


def steps(body):
    """A request's history, as far as it has a meaning: its role, text, files, calls and echoed blocks, in order."""
    found = []
    for item in body.get("input") or body["messages"]:
        content = item.get("content")
        if item.get("role") == "user" and not (isinstance(content, list) and content[0]["type"] == "tool_result"):
            found.append(("user", *text_and_files(content)))
            continue
        for block in content if "messages" in body else [item]:
            kind = block.get("type", "message")
            if kind in ("tool_result", "function_call_output"):
                found.append(("tool", *text_and_files(block.get("output") or block["content"])))
            elif kind in ("tool_use", "function_call"):
                found.append(
                    (kind, block["name"], block["input"] if "input" in block else json.loads(block["arguments"]))
                )
            elif kind != "message":
                found.append((kind, {name: value for name, value in block.items() if value and name != "caller"}))
            elif text := text_and_files(block["content"])[0]:
                found.append((kind, text, block.get("phase"), block.get("id")))
    return found


def fields(value, path=""):
    """The paths of all the fields in a body, each under the type of the part that holds it."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if not isinstance(value, dict) or path.endswith(("schema", "parameters", "tool_use.input")):
        return set()
    path += f"/{value.get('type', '')}"
    return {field for name, item in value.items() for field in (f"{path}.{name}", *fields(item, f"{path}.{name}"))}


def tools_in(body):
    return [
        ToolSpec(tool["name"], tool.get("description") or "", schema)
        for tool in body.get("tools", ())
        if (schema := tool.get("parameters") or tool.get("input_schema"))
    ]


def format_in(body):
    return body.get("text", body.get("output_config", {})).get("format", {})


def reference(exchange):
    """The text, the calls and the tokens of a reply, read in the plainest way."""
    if not exchange["stream"]:
        whole = exchange["body"]
    else:
        events = [json.loads(line[6:]) for line in exchange["body"].split("\n") if line.startswith("data: {")]
        whole = events[-1].get("response") or {"usage": events[-2]["usage"], "content": []}
        for event in events:
            if event["type"] == "content_block_start":
                whole["content"].append(event["content_block"] | {"arguments": ""})
            elif event["type"] == "content_block_delta":
                block = whole["content"][-1]
                block["text"] = block.get("text", "") + event["delta"].get("text", "")
                block["arguments"] += event["delta"].get("partial_json", "")
    items, usage = whole.get("output") or whole["content"], whole["usage"]
    parts = [part for item in items for part in (item["content"] if item["type"] == "message" else [item])]
    calls = [
        (part["name"], json.loads(part["arguments"]) if "arguments" in part else part["input"])
        for part in parts
        if part["type"] in ("function_call", "tool_use")
    ]
    cache = usage.get("input_tokens_details", {})
    read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
    tokens = (usage["input_tokens"] + read + written, usage["output_tokens"])
    tokens += (cache.get("cached_tokens", read), cache.get("cache_write_tokens", written))
    return "".join(part["text"] for part in parts if part["type"] in ("text", "output_text")), calls, tokens


def as_read(reply):
    tokens = (reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens)
    return reply.text, called(reply), tokens


@pytest.mark.parametrize("name", REPLAYED)
async def test_a_conversation_replays_and_our_requests_say_what_the_recorded_ones_did(recordings, name):
    exchanges = recordings[name]
    first = exchanges[0]["request"]
    known = set().union(*(fields(each["request"]) for conversation in recordings.values() for each in conversation))
    system = first.get("instructions") or first.get("system")
    with Endpoint([as_sent(each) for each in exchanges]) as endpoint:
        model, history = model_for(first, endpoint), []
        for exchange in exchanges:
            recorded = exchange["request"]
            said = steps(recorded)
            start = max((n + 1 for n, step in enumerate(said) if step[0] not in ("user", "tool")), default=0)
            history = history if start else [Message("system", system)] * bool(system)
            calls = iter(history[-1].calls if start else ())
            for role, text, files in said[start:]:
                history.append(Message(role, text, call_id=next(calls).id if role == "tool" else None, files=files))
            asked = ModelRequest(history, tools_in(recorded), format_in(recorded).get("schema"))
            reply = await model.complete(asked)
            assert as_read(reply) == reference(exchange)

            ours = endpoint.requests[-1].body
            assert steps(ours) == said
            assert (ours.get("instructions") or ours.get("system")) == (system or None)
            assert [tool["name"] for tool in ours.get("tools", ())] == [tool.name for tool in tools_in(recorded)]
            assert format_in(ours) | {"name": 0} == format_in(recorded) | {"name": 0}
            assert fields(ours) - known <= NEVER_RECORDED

            stored = reply_from(json.loads(json.dumps(to_record(reply))))
            made = tuple(replace(call, id=f"c{len(history)}{n}") for n, call in enumerate(stored.calls))
            history.append(Message("assistant", stored.text, made, vendor=stored.vendor))


@pytest.mark.parametrize("name", ONLY_READ)
async def test_replies_that_use_more_than_we_ask_for_are_read(recordings, name):
    for exchange in (each for each in recordings[name] if each["status"] == 200):
        with Endpoint(as_sent(exchange)) as endpoint:
            heard = []
            asked = ModelRequest([Message("user", "Go.")], on_text=heard.append)
            reply = await model_for(exchange["request"], endpoint).complete(asked)
        assert (as_read(reply), "".join(heard)) == (reference(exchange), reply.text)


@pytest.mark.parametrize("name", REFUSED)
async def test_a_recorded_refusal_comes_with_its_cure(recordings, name):
    (exchange,) = recordings[name]
    with Endpoint(as_sent(exchange)) as endpoint:
        error = await error_of(
            model_for(exchange["request"], endpoint).complete(ModelRequest([Message("user", "Go.")]))
        )
    assert (error.fault, REFUSED[name] in str(error)) == (Fault.ACCESS, True)
    assert exchange["body"]["error"]["message"] in str(error)

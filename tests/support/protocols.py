"""Scripted replies in any of the three protocols, from a server that refuses what the providers are known to refuse.

with Server("messages", [Turn(calls=[("weather", {"city": "Oslo"})], thought="Look."), "Rain."]) as server:
    model = server.model()
"""

import hashlib
import json
from dataclasses import dataclass

import pytest

from planact import AnthropicModel, OpenAIModel
from support.endpoint import Endpoint, Raw, completion, delta, events, failure

every_protocol = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
newer_protocols = pytest.mark.parametrize("api", ["responses", "messages"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@dataclass
class Turn:
    text: str = ""
    calls: list = ()
    thought: str = ""
    cut: bool = False
    usage: tuple = None
    """Tokens in all, out, read from the cache, and written to it."""
    fields: dict = None
    """They replace those at the top of the reply."""
    piece: int = 7
    """The characters in one event of a stream."""


class Server(Endpoint):
    def __init__(self, api, answer="ok", **options):
        super().__init__(answer, **options)
        self.api = api

    def model(self, name="mock", **options):
        if self.api == "messages":
            model = AnthropicModel(name, base_url=self.url.removesuffix("/v1"), **options)
        else:
            model = OpenAIModel(name, base_url=self.url, **{"api": self.api} | options)
        model.backoff = 0.001
        return model

    async def _ask(self, request):
        check, write = _PROTOCOLS[request.path.partition("?")[0].rpartition("/")[2]]
        if problem := check(request.body):
            raise AssertionError(problem)
        answer = await super()._ask(request)
        answer = Turn(answer) if isinstance(answer, str) else answer
        if not isinstance(answer, Turn):
            return answer
        usage = answer.usage or (request.size // 4, 21, 0, 0)
        whole, stream = write(answer, usage, request.body, len(self.requests))
        return Raw(stream if request.body.get("stream") else json.dumps(whole))


def refusal(message, status=400, kind="invalid_request_error", **fields):
    return failure(status, message, type=kind, **fields)


def named_events(*each):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in each)


def _pieces(text, turn):
    """Split as JavaScript and Java servers do: by UTF-16 units, so also in the middle of an emoji."""
    units, step = text.encode("utf-16-le"), 2 * turn.piece
    return [units[at : at + step].decode("utf-16-le", "surrogatepass") for at in range(0, len(units), step)]


def _arguments(given):
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def _check_chat(body):
    asked = [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())]
    if asked != [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]:
        return "calls and results do not match"
    if any(message["role"] == "tool" and not isinstance(message["content"], str) for message in body["messages"]):
        return "a tool's result may hold only text"
    return "an empty turn" if any(not (m["content"] or m.get("tool_calls")) for m in body["messages"]) else None


def _chat(turn, usage, body, number):
    finish = "length" if turn.cut else "tool_calls" if turn.calls else "stop"
    whole = completion(turn.text, calls=turn.calls, finish=finish, usage=usage[:2], reasoning_content=turn.thought)
    whole["usage"]["prompt_tokens_details"] = {"cached_tokens": usage[2], "cache_write_tokens": usage[3]}
    whole |= turn.fields or {}
    chunks = [delta(reasoning_content=piece) for piece in _pieces(turn.thought, turn)]
    chunks += [delta(content=piece) for piece in _pieces(turn.text, turn)]
    for index, (name, given) in enumerate(turn.calls):
        chunks.append(delta(tool_calls=[{"index": index, "id": f"call_{index}", "function": {"name": name}}]))
        parts = ({"index": index, "function": {"arguments": piece}} for piece in _pieces(_arguments(given), turn))
        chunks += [delta(tool_calls=[part]) for part in parts]
    stream = events(*chunks, delta(finish), whole | {"choices": []})
    return whole, stream.encode(errors="backslashreplace")


def _check_responses(body):
    items = body["input"]
    for before, item in zip([{}, *items], [*items, {}], strict=True):
        # An id ends in the number of its reply, and in "r" if that reply had reasoning.
        reply = item.get("id", "").rpartition("_")[2]
        if before.get("type") == "reasoning" and reply != before["id"].rpartition("_")[2]:
            return "reasoning was sent without the item that followed it"
        if reply.endswith("r") and not any(other.get("id") == f"rs_{reply}" for other in items):
            return "an item was sent without its reasoning"
        if item.get("type") == "reasoning" and item["encrypted_content"] != f"sealed-{item['id']}":
            return "the reasoning was changed"
    asked = [item["call_id"] for item in items if item.get("type") == "function_call"]
    if asked != [item["call_id"] for item in items if item.get("type") == "function_call_output"]:
        return "calls and results do not match"
    return None if body["store"] is False else "the conversation would be stored"


def _responses(turn, usage, body, number):
    reply, items, stream = f"{number}{'r' * bool(turn.thought)}", [], []

    def add(item, kind, text):
        unfinished = item | ({"encrypted_content": "unfinished"} if "encrypted_content" in item else {})
        items.append(item)
        stream.append({"type": "response.output_item.added", "item": unfinished})
        stream.extend({"type": f"response.{kind}.delta", "delta": piece} for piece in _pieces(text, turn))
        stream.append({"type": "response.output_item.done", "item": item})

    if turn.thought:
        item = {"type": "reasoning", "id": f"rs_{reply}", "encrypted_content": f"sealed-rs_{reply}"}
        add(
            item | {"summary": [{"type": "summary_text", "text": turn.thought}]}, "reasoning_summary_text", turn.thought
        )
    if turn.text:
        phase, content = "commentary" if turn.calls else "final_answer", [{"type": "output_text", "text": turn.text}]
        item = {"type": "message", "id": f"msg_{reply}", "role": "assistant", "phase": phase, "content": content}
        add(item, "output_text", turn.text)
    for index, (name, given) in enumerate(turn.calls, 1):
        status = "incomplete" if turn.cut and index == len(turn.calls) else "completed"
        item = {"type": "function_call", "id": f"fc{index}_{reply}", "call_id": f"call_{number}_{index}", "name": name}
        add(item | {"arguments": _arguments(given), "status": status}, "function_call_arguments", _arguments(given))
    details = {"cached_tokens": usage[2], "cache_write_tokens": usage[3]}
    whole = {
        "status": "incomplete" if turn.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if turn.cut else None,
        "output": items,
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1], "input_tokens_details": details},
    } | (turn.fields or {})
    return whole, named_events(*stream, {"type": f"response.{whole['status']}", "response": whole})


def _signature(body, turns, thought):
    before = [body.get("system"), body.get("tools"), body["messages"][:turns], thought]
    return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()


def _check_messages(body):
    asked = []
    for position, message in enumerate(body["messages"]):
        blocks = message["content"]
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "an empty message or text block"
        if message["role"] != ("user", "assistant")[position % 2]:
            return "roles must alternate"
        if asked != [block.get("tool_use_id") for block in blocks[: len(asked)]]:
            return "each call's result must open the next message"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "thinking" and block["signature"] != _signature(body, position, block["thinking"]):
                return "a thinking block belongs to a different conversation"
    return None if isinstance(body.get("max_tokens"), int) else "max_tokens is required"


def _messages(turn, usage, body, number):
    blocks, stream = [], []

    def add(block, start, key, text, *more):
        at = {"index": len(blocks)}
        blocks.append(block)
        stream.append({"type": "content_block_start", "content_block": block | start} | at)
        grown = [*({key: piece} for piece in _pieces(text, turn)), *more]
        stream.extend({"type": "content_block_delta", "delta": each} | at for each in grown)
        stream.append({"type": "content_block_stop"} | at)

    if turn.thought:
        signed = {"signature": _signature(body, len(body["messages"]), turn.thought)}
        block = {"type": "thinking", "thinking": turn.thought} | signed
        add(block, {"thinking": "", "signature": ""}, "thinking", turn.thought, signed)
    if turn.text:
        add({"type": "text", "text": turn.text}, {"text": ""}, "text", turn.text)
    for index, (name, given) in enumerate(turn.calls, 1):
        block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": given}
        add(block, {"input": {}}, "partial_json", _arguments(given))
    counts = {"input_tokens": usage[0] - usage[2] - usage[3], "output_tokens": usage[1]}
    counts |= {"cache_read_input_tokens": usage[2], "cache_creation_input_tokens": usage[3]}
    ending = {"stop_reason": "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn"} | (
        turn.fields or {}
    )
    first = {"type": "message_start", "message": {"content": [], "usage": counts | {"output_tokens": 1}}}
    last = {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage[1], "input_tokens": None}}
    whole = {"content": blocks, "usage": counts} | ending
    return whole, named_events(first, {"type": "ping"}, *stream, last, {"type": "message_stop"})


_PROTOCOLS = {
    "completions": (_check_chat, _chat),
    "responses": (_check_responses, _responses),
    "messages": (_check_messages, _messages),
}

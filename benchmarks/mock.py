"""A model endpoint on loopback that costs next to nothing: it does not even parse a request's JSON.

POST /TRIAL/TURNS/MILLISECONDS/v1/chat/completions waits that long, then calls a tool; on the last turn it answers.
The routes /v1/responses and /v1/messages do the same in their protocols. Any of the three streams on request.
GET /TRIAL/tally counts that trial's calls; the trial `all` is the total.
"""

import asyncio
import json
import re
import sys
import time
from collections import Counter

from benchmarks.contestants.work import ANSWER, TOOLS

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_calls = Counter()


def reply(route, body, turns):
    """The content type and the body."""
    result_mark, write = _PROTOCOLS[route]
    turn = body.count(result_mark) + 1
    call = turn < turns and (f"call_{turn}", TOOLS[turn % len(TOOLS)].__name__, json.dumps({"item": f"item-{turn}"}))
    whole, stream = write(call, {"id": f"reply-{_calls['all']}", "model": "mock"}, len(body) // 3)
    if b'"stream":true' not in body:
        return "application/json", json.dumps(whole)
    return "text/event-stream", "".join(map(_event, stream()))


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


def _pieces(call):
    text = call[2] if call else ANSWER
    return [text[len(text) * n // 4 : len(text) * (n + 1) // 4] for n in range(4)]


def _chat(call, top, tokens):
    message = {"role": "assistant", "content": None if call else ANSWER}
    if call:
        entry = {"id": call[0], "type": "function", "function": {"name": call[1], "arguments": call[2]}}
        message["tool_calls"] = [entry]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 12, "total_tokens": tokens + 12}
    top |= {"object": "chat.completion", "created": 1}

    def stream():
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(call))]
        if call:
            opened = entry | {"function": {"name": call[1], "arguments": ""}}
            parts = [opened, *({"function": {"arguments": piece}} for piece in _pieces(call))]
            deltas = [{"tool_calls": [{"index": 0} | part]} for part in parts]
        yield from (top | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
        yield from (top | {"choices": [choice | {"delta": {}}]}, top | {"choices": [], "usage": usage}, "[DONE]")

    return top | {"choices": [choice | {"message": message}], "usage": usage}, stream


def _responses(call, top, tokens):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    if call:
        item = {"type": "function_call", "call_id": call[0], "name": call[1], "arguments": call[2]}
    item |= {"id": f"item-of-{top['id']}", "status": "completed"}
    whole = top | {"status": "completed", "output": [item], "usage": {"input_tokens": tokens, "output_tokens": 12}}

    def stream():
        kind, at = "response.function_call_arguments" if call else "response.output_text", {"output_index": 0}
        yield {"type": "response.created", "response": top | {"status": "in_progress", "output": []}}
        yield at | {"type": "response.output_item.added", "item": item | {"status": "in_progress"}}
        yield from (at | {"type": f"{kind}.delta", "item_id": item["id"], "delta": piece} for piece in _pieces(call))
        yield at | {"type": f"{kind}.done", "arguments" if call else "text": "".join(_pieces(call))}
        yield at | {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": whole}

    return whole, stream


def _messages(call, top, tokens):
    block, empty = {"type": "text", "text": ANSWER}, {"text": ""}
    if call:
        block, empty = {"type": "tool_use", "id": call[0], "name": call[1], "input": json.loads(call[2])}, {"input": {}}
    top |= {"type": "message", "role": "assistant", "usage": {"input_tokens": tokens, "output_tokens": 12}}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}

    def stream():
        kind, key = ("input_json_delta", "partial_json") if call else ("text_delta", "text")
        yield {"type": "message_start", "message": top | {"content": []}}
        yield {"type": "content_block_start", "index": 0, "content_block": block | empty}
        for piece in _pieces(call):
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": 0}
        yield from ({"type": "message_delta", "delta": stop, "usage": top["usage"]}, {"type": "message_stop"})

    return top | stop | {"content": [block]}, stream


_PROTOCOLS = {
    "chat": (b'"tool_call_id"', _chat),
    "responses": (b'"function_call_output"', _responses),
    "messages": (b'"tool_use_id"', _messages),
}


class Connection(asyncio.Protocol):
    started = 0.0

    def connection_made(self, transport):
        self._transport, self._received = transport, b""

    def data_received(self, data):
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not complete or (length and len(body) < int(length[1])):
            return
        self._received = b""
        match head.split(b" ", 2)[1].decode().split("/")[1:]:
            case [trial, "tally"]:
                tally = {"calls": _calls[trial], "cpu": time.process_time() - self.started}
                self._reply("application/json", json.dumps(tally))
            case [trial, turns, milliseconds, "v1", route, *_] if route in _PROTOCOLS:
                _calls.update([trial, "all"])
                answer = reply(route, body, int(turns))
                asyncio.get_running_loop().call_later(int(milliseconds) / 1000, self._reply, *answer)
            case _:
                self._reply("text/plain", "no such route", "404 Not Found")

    def _reply(self, kind, body, status="200 OK"):
        head = f"HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}"
        self._transport.write(f"{head}\r\n\r\n{body}".encode())


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    Connection.started = time.process_time()
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())

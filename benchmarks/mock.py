"""A chat-completions endpoint on loopback that costs next to nothing: it does not even parse a request's JSON.

POST /TRIAL/TURNS/MILLISECONDS/v1/chat/completions waits that long, then calls a tool; on the last turn it answers.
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


def completion(body, turns):
    turn = body.count(b'"tool_call_id"') + 1
    if turn < turns:
        function = {"name": TOOLS[turn % len(TOOLS)].__name__, "arguments": json.dumps({"item": f"item-{turn}"})}
        message = {"content": None, "tool_calls": [{"id": f"call_{turn}", "type": "function", "function": function}]}
    else:
        message = {"content": ANSWER}
    finish = "tool_calls" if turn < turns else "stop"
    return {
        "id": f"reply-{_calls['all']}",
        "object": "chat.completion",
        "created": 1,
        "model": "mock",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": len(body) // 3, "completion_tokens": 12, "total_tokens": len(body) // 3 + 12},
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
                self._reply({"calls": _calls[trial], "cpu": time.process_time() - self.started})
            case [trial, turns, milliseconds, "v1", "chat", "completions"]:
                _calls.update([trial, "all"])
                reply = completion(body, int(turns))
                asyncio.get_running_loop().call_later(int(milliseconds) / 1000, self._reply, reply)
            case _:
                self._reply({"error": {"message": "no such route"}}, "404 Not Found")

    def _reply(self, value, status="200 OK"):
        body = json.dumps(value)
        head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        self._transport.write(f"{head}\r\n\r\n{body}".encode())


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    Connection.started = time.process_time()
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())

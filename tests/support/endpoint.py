"""A chat-completions server on loopback, driven by a function.

    def answer(request):                          # sync or async
        if request.results:
            return f"It is {request.results[-1]}."
        return completion(calls=[("weather", {"city": "Tianjin"})])

    with Endpoint(answer) as endpoint:
        model = endpoint.model()                  # or OpenAIModel("mock", base_url=endpoint.url)
        ...
        assert len(endpoint.requests) == 2

The function returns a text, a `completion(...)` (both are streamed if the request asks for it), a `failure(...)`,
or `Raw` bytes. In its place, a list gives the answers in order, and the last one again from then on.
The server has a thread of its own, so it serves sync tests, async tests and other processes alike.
"""

import asyncio
import inspect
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from planact import OpenAIModel


@dataclass
class Request:
    body: dict
    headers: dict
    """With names in lower case."""
    path: str
    size: int
    usage: dict | None = None
    """What the reply reported, once it is sent."""

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        """All that the messages say."""
        contents = (message.get("content") or "" for message in self.messages)
        parts = (part for each in contents for part in (each if isinstance(each, list) else [{"text": each}]))
        return "\n".join(part.get("text", "") for part in parts)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


@dataclass
class Raw:
    """A body sent as it is. A list is sent piece by piece, `pause` seconds apart; `drop` then cuts the connection."""

    body: str | bytes | list
    status: int = 200
    headers: dict = field(default_factory=dict)
    pause: float = 0
    drop: bool = False


def completion(text=None, *, calls=(), finish=None, usage=True, **fields):
    """`calls` are (name, arguments). `usage` is (in, out), None for none, or True for a quarter of the bytes."""
    message = {"role": "assistant", "content": text, **fields}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for number, (name, given) in enumerate(calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    return {
        "object": "chat.completion",
        "choices": [choice],
        "usage": _usage(*usage) if type(usage) is tuple else usage,
    }


def failure(status, message, *, headers=None, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}), status, headers or {})


def events(*chunks, done=True):
    """The body of a stream."""
    lines = [json.dumps(chunk, ensure_ascii=False) for chunk in chunks] + ["[DONE]"] * done
    return "".join(f"data: {line}\n\n" for line in lines)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class Endpoint:
    """`capacity` is how many requests it holds at a time; more get a 429. `pages` answers GET requests, by path."""

    def __init__(self, answer="ok", *, latency=0, capacity=None, pages=None):
        self.requests = []
        self.visits = []
        """The paths of GET requests."""
        self.peak = self.refused = self._active = 0
        self._answer, self._latency, self._capacity, self._pages = answer, latency, capacity, pages or {}

    def model(self, name="mock", **options):
        return OpenAIModel(name, base_url=self.url, **options)

    def add_routes(self, router):
        """For a subclass that serves more than completions."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, kind, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._mistakes and kind is None:
            raise self._mistakes[0]

    async def _start(self):
        self._mistakes = []
        app = web.Application(client_max_size=2**28)
        self.add_routes(app.router)
        app.router.add_post("/{path:.*}", self._post)
        app.router.add_get("/{path:.*}", self._get)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _get(self, http):
        self.visits.append(http.path)
        return web.json_response(self._pages.get(http.path), status=200 if http.path in self._pages else 404)

    async def _post(self, http):
        if http.content_type == "multipart/form-data":
            return await _send(http, failure(404, "There is no such route."))
        data = await http.read()
        if self._capacity is not None and self._active >= self._capacity:
            self.refused += 1
            return await _send(http, failure(429, "Too many requests at a time."))
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(json.loads(data), headers, http.path_qs, len(data))
        self.requests.append(request)
        self._active += 1
        self.peak = max(self.peak, self._active)
        try:
            answer = await self._ask(request)
            if self._latency:
                await asyncio.sleep(self._latency)
        except Exception as mistake:  # such as a failed assertion: raised again when the server stops
            self._mistakes.append(mistake)
            answer = failure(400, f"The test's function raised {mistake!r}")
        finally:
            self._active -= 1
        return await _send(http, answer if isinstance(answer, Raw) else _encode(answer, request))

    async def _ask(self, request):
        answer = self._answer
        if isinstance(answer, list):
            answer = answer[min(len(self.requests), len(answer)) - 1]
        answer = answer(request) if callable(answer) else answer
        return await answer if inspect.isawaitable(answer) else answer


def _usage(prompt, output):
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def _encode(answer, request):
    answer = completion(answer) if isinstance(answer, str) else answer
    if answer.get("usage") is True:
        output = len(json.dumps(answer["choices"][0]["message"])) // 4
        ceiling = request.body.get("max_tokens") or request.body.get("max_completion_tokens") or output
        answer = answer | {"usage": _usage(request.size // 4, min(output, ceiling))}
    request.usage = answer.get("usage")
    if not request.body.get("stream"):
        return Raw(json.dumps(answer))
    choice = answer["choices"][0]
    fields = dict(choice["message"])
    text, calls = fields.pop("content", None) or "", fields.pop("tool_calls", ())
    step = max(4, len(text) // 50)
    chunks = [
        delta(**fields),
        *(delta(content=text[start : start + step]) for start in range(0, len(text), step)),
        *(delta(tool_calls=[{"index": index, **call}]) for index, call in enumerate(calls)),
        delta(choice["finish_reason"]),
        answer | {"choices": []},
    ]
    return Raw(events(*chunks), headers={"Content-Type": "text/event-stream"})


async def _send(http, raw):
    headers = {"Content-Type": "application/json", **raw.headers}
    pieces = raw.body if isinstance(raw.body, list) else [raw.body]
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    if len(pieces) == 1 and not raw.drop:
        return web.Response(body=pieces[0], status=raw.status, headers=headers)
    response = web.StreamResponse(status=raw.status, headers=headers)
    await response.prepare(http)
    with suppress(ConnectionError):
        for piece in pieces:
            await response.write(piece)
            await asyncio.sleep(raw.pause)
    if raw.drop and http.transport:
        http.transport.close()
    return response

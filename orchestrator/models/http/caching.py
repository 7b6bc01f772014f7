"""Where a request asks the provider to cache its prompt.

Claude, and GPT from 5.6, cache a prompt only up to a mark, and charge extra for writing it. So a mark goes where
another request will read it: after what many requests share, and at the end of a conversation that will grow.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from planact.core.data.json import JsonObject, dumps
from planact.core.llm.messages import ModelRequest
from planact.models import quirks
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}

_SHORTEST_CACHED = 512  # tokens; no provider caches a shorter prefix
_WORTH_A_WAIT = 2_000  # tokens
_SECONDS_TO_WRITE = 5.0  # a prompt is cached once it has been read, which is well before a long reply ends


def marked(sent: WireRequest) -> set[int]:
    """The positions of the messages to mark: the instructions, which a role's tasks share, and the last shared one."""
    last_shared = max((position for position, message in enumerate(sent.messages) if message.shared), default=-1)
    size = sum(tool.tokens for tool in sent.tools.values()) + (len(dumps(sent.format)) // 2 if sent.format else 0)
    positions = set()
    for position, message in enumerate(sent.messages[: max(last_shared, 0) + 1]):
        size += message.tokens
        has_content = bool(message.content.strip() or message.files)
        if (message.role == "system" or position == last_shared) and has_content and size >= _SHORTEST_CACHED:
            positions.add(position)
    return positions


def will_grow(sent: WireRequest) -> bool:
    """Without tools a request is a single call, and nobody would read a cached copy of its end."""
    return bool(sent.request.tools)


def takes_breakpoints(sent: WireRequest) -> bool:
    return quirks.CACHE_AT_BREAKPOINTS in sent.quirks and quirks.NO_BREAKPOINTS not in sent.quirks


def breakpoint_options(sent: WireRequest, body: JsonObject) -> JsonObject:
    """For the body of a single call to OpenAI, which would otherwise put a breakpoint at the end of the prompt."""
    if will_grow(sent) or not takes_breakpoints(sent):
        return {}
    return {"prompt_cache_options": {"mode": "explicit"} | as_object(body.get("prompt_cache_options"))}


def cache_control(sent: WireRequest, body: JsonObject) -> JsonObject:
    """Claude's mark for a block, or nothing if caching is off. At the top of `body` it marks the end of the prompt."""
    control = body.pop("cache_control", {"type": "ephemeral"})
    if not control or quirks.no_parameter("cache_control") in sent.quirks:
        return {}
    if will_grow(sent):
        body["cache_control"] = control
    return {"cache_control": control}


class FirstWriters:
    """Lets the first request with a long shared prefix go ahead, since all that went with it would write it too."""

    def __init__(self) -> None:
        self._written: dict[tuple[object, ...], asyncio.Event] = {}

    @asynccontextmanager
    async def turn_of(self, request: ModelRequest) -> AsyncIterator[None]:
        if not (prefix := _long_prefix(request)):
            yield
            return
        loop = asyncio.get_running_loop()
        if written := self._written.get(key := (id(loop), *prefix)):
            if not written.is_set():
                await written.wait()
            yield
            return
        if len(self._written) > 1_000:
            self._written.clear()
        written = self._written[key] = asyncio.Event()
        timer = loop.call_later(_SECONDS_TO_WRITE, written.set)
        try:
            yield
        finally:
            timer.cancel()
            written.set()


def _long_prefix(request: ModelRequest) -> list[bytes]:
    end = max((position + 1 for position, message in enumerate(request.messages) if message.shared), default=0)
    shared = request.messages[:end]
    return [each.fingerprint for each in shared] if sum(each.tokens for each in shared) >= _WORTH_A_WAIT else []

"""Running a tool's function: its rate and concurrency limits, cache, timeout and retries."""

import random
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio

from planact.core.data.json import Json, JsonObject, digest, dumps, jsonable, loads
from planact.core.errors import ToolError
from planact.core.rate_limit import RateLimiter
from planact.core.stops import Halt
from planact.roles.tools.call_user_code import call_within
from planact.roles.tools.context import ToolContext
from planact.roles.tools.tool import Tool

_CACHED_RESULTS = 1024
_FIRST_BACKOFF_SECONDS = 0.2

Intercept = Callable[[Tool, JsonObject, ToolContext, Callable[[], Awaitable[Json]]], Awaitable[Json]]
"""Stands between the guards and the function: scenarios use it for stubs, faults and replay."""


class Invoker:
    """One per orchestrator, so that limits and the cache span its runs, on whatever threads and loops they are."""

    def __init__(self, intercept: Intercept | None = None) -> None:
        self._intercept = intercept
        self._lock = threading.Lock()
        self._gates: WeakValueDictionary[Hashable, RateLimiter] = WeakValueDictionary()
        self._next_start: dict[Tool, float] = {}
        self._cache: OrderedDict[Hashable, tuple[float, str]] = OrderedDict()  # as text, so no run can change it

    async def invoke(
        self,
        tool: Tool,
        arguments: JsonObject,
        kwargs: dict[str, Any],
        context: ToolContext,
        announce: Callable[[], Awaitable[None]],
    ) -> Json:
        """The result as JSON. `announce` is awaited last of all before the function starts."""
        run = partial(self._run, tool, arguments, kwargs, context, announce)
        if tool.cache_seconds is None:
            return await run()
        # A tool that takes the context can answer differently in each task; no caller sees another's result.
        audience = (context.run_id, context.task) if tool.parameters.context_name else context.caller
        key = (tool, audience, digest(arguments, 32))
        async with self._one_of(1, key):
            expires, text = self._cache.get(key, (0, ""))
            if expires > time.monotonic():
                await announce()
                result = loads(text)
            else:
                result = await run()
                expires, text = time.monotonic() + tool.cache_seconds, dumps(result)
            with self._lock:
                self._cache[key] = (expires, text)
                self._cache.move_to_end(key)
                if len(self._cache) > _CACHED_RESULTS:
                    self._cache.popitem(last=False)
            return result

    async def _run(
        self,
        tool: Tool,
        arguments: JsonObject,
        kwargs: dict[str, Any],
        context: ToolContext,
        announce: Callable[[], Awaitable[None]],
    ) -> Json:
        async def proceed() -> Json:
            return await run_function(tool, tool.function, kwargs, context)

        failures = 0
        while True:
            try:
                async with self._one_of(tool.concurrency, tool):
                    await self._pace(tool)
                    await announce()
                    return await (self._intercept(tool, arguments, context, proceed) if self._intercept else proceed())
            except (ToolError, Halt):
                raise
            except Exception:
                if failures == tool.retries:
                    raise
            await anyio.sleep(min(_FIRST_BACKOFF_SECONDS * 2**failures, 10) * random.uniform(0.5, 1))
            failures += 1

    def _one_of(self, most: int | None, key: Hashable) -> AbstractAsyncContextManager[object]:
        """A place among the `most` calls with this key that may run at once."""
        if most is None:
            return nullcontext()
        with self._lock:
            return self._gates.setdefault(key, RateLimiter().tighten(most)).passage()

    async def _pace(self, tool: Tool) -> None:
        if tool.calls_per_minute is not None:
            with self._lock:
                now = time.monotonic()
                start = max(now, self._next_start.get(tool, now))
                self._next_start[tool] = start + 60 / tool.calls_per_minute
            await anyio.sleep(start - now)


async def run_function(tool: Tool, function: Callable[..., Any], kwargs: dict[str, Any], context: ToolContext) -> Json:
    if name := tool.parameters.context_name:
        kwargs = kwargs | {name: context}
    result = await call_within(tool.timeout, partial(function, **kwargs))
    try:
        return jsonable(result)
    except Exception:  # the call has happened, so it must not be recorded as failed
        return f"The call ran, but its result, a {type(result).__name__}, has no JSON form."

"""Running a tool's function: its rate and concurrency limits, cache, timeout and retries."""

import math
import random
import threading
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import anyio
from cachetools import TLRUCache

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject, digest, dumps, loads
from planact.core.data.values import Converted, to_json
from planact.core.errors import ToolError
from planact.core.rate_limit import RateLimiter
from planact.core.stops import Halt
from planact.roles.tools.call_user_code import call_within
from planact.roles.tools.context import ToolContext
from planact.roles.tools.identity import Identity
from planact.roles.tools.tool import Tool

_CACHED_RESULTS = 1024
_FIRST_BACKOFF_SECONDS = 0.2

Intercept = Callable[[Tool, JsonObject, ToolContext, Callable[[], Awaitable[Json]]], Awaitable[Json]]
"""Stands between the guards and the function: scenarios use it for stubs, faults and replay."""


class Unrepresentable(ToolError):
    """The function ran, and returned something that has no JSON form."""


class _Cached(NamedTuple):
    text: str
    """The result as JSON, so that no run can change it."""
    files: list[File]
    types: Json
    seconds: float


class Invoker:
    """One per orchestrator, so that limits and the cache span its runs, on whatever threads and loops they are."""

    def __init__(self, intercept: Intercept | None = None) -> None:
        self._intercept = intercept
        self._lock = threading.Lock()
        self._limiters: WeakKeyDictionary[Tool, RateLimiter] = WeakKeyDictionary()
        self._fetching: WeakValueDictionary[Hashable, RateLimiter] = WeakValueDictionary()
        self._cache: TLRUCache[Hashable, _Cached] = TLRUCache(_CACHED_RESULTS, lambda _, kept, now: now + kept.seconds)

    async def invoke(
        self,
        tool: Tool,
        arguments: JsonObject,
        identity: Identity,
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
        key = (tool, audience, digest([arguments, identity.values], 32))  # `arguments` has secrets masked
        with self._lock:
            one_at_a_time = self._fetching.setdefault(key, RateLimiter().tighten(1))
        async with one_at_a_time.passage():
            with self._lock:
                cached = self._cache.get(key)
            if cached:
                await announce()
                context.workspace.hold(cached.files)
                context.workspace.result_types = cached.types
                return loads(cached.text)
            result = await run()
            with self._lock:
                files, types = list(context.workspace.unsaved.values()), context.workspace.result_types
                self._cache[key] = _Cached(dumps(result), files, types, tool.cache_seconds)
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
                async with self._within_limits(tool):
                    await announce()
                    return await (self._intercept(tool, arguments, context, proceed) if self._intercept else proceed())
            except (ToolError, Halt):
                raise
            except Exception:
                if failures == tool.retries:
                    raise
            await anyio.sleep(min(_FIRST_BACKOFF_SECONDS * 2**failures, 10) * random.uniform(0.5, 1))
            failures += 1

    def _within_limits(self, tool: Tool) -> AbstractAsyncContextManager[object]:
        if tool.concurrency is None and tool.calls_per_minute is None:
            return nullcontext()
        limiter = RateLimiter(spacing=60 / (tool.calls_per_minute or math.inf)).tighten(tool.concurrency)
        with self._lock:
            return self._limiters.setdefault(tool, limiter).passage()


async def run_function(tool: Tool, function: Callable[..., Any], bound: dict[str, Any], context: ToolContext) -> Json:
    kwargs = await tool.parameters.keywords(bound, context.workspace.file)
    if name := tool.parameters.context_name:
        kwargs = kwargs | {name: context}
    result: Converted = await call_within(tool.timeout, partial(function, **kwargs), then=_converted)
    context.workspace.hold(result.files)
    context.workspace.result_types = result.types
    return result.value


def _converted(result: object) -> Converted:
    try:
        return to_json(result)
    except ValueError as error:
        raise Unrepresentable(f"The call ran, but its result has no JSON form: {str(error).rstrip('.')}.") from error

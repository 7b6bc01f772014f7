"""pydantic-monty: a subset of Python that has no way to reach the system. Each program gets a fresh worker process."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from planact.core.data.files import File
from planact.core.data.json import JsonObject, jsonable
from planact.core.errors import ConfigError, require
from planact.roles.builtin.code.sandbox import (
    MAX_AT_ONCE,
    MAX_PRINTED,
    MAX_RESULT,
    TOO_LARGE,
    TOO_MUCH_PRINTED,
    Execute,
    Outcome,
    Sandbox,
)

_GRACE_SECONDS = 5


class Monty(Sandbox):
    abilities = (
        "a subset of Python with math, statistics, decimal, json, csv, re, datetime, collections and itertools, "
        "but no yield, del, io, heapq, enum, numpy or pandas"
    )

    def __init__(self, seconds: float, megabytes: int) -> None:
        super().__init__(seconds, megabytes)
        self._monty = require("pydantic_monty", "code", "coder()")

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Execute]:
        async with AsyncExitStack() as stack:
            try:
                workers = self._monty.AsyncMonty(
                    max_processes=MAX_AT_ONCE, max_checkouts_per_worker=1, request_timeout=self.seconds + _GRACE_SECONDS
                )
                pool = await stack.enter_async_context(workers)
            except (self._monty.MontyError, OSError, RuntimeError) as error:
                raise ConfigError(f"coder(): the sandbox cannot start, so no code will run ({error}).") from error
            yield partial(self._execute, pool)

    async def _execute(self, pool: Any, code: str, variables: JsonObject, _: Sequence[File]) -> Outcome:
        monty = self._monty
        limits = {
            "max_feed_duration_secs": self.seconds,
            "max_total_sleep_secs": self.seconds,
            "max_memory": self.megabytes * 2**20,
        }
        printed: list[str] = []
        size = 0
        flood, loop = anyio.CancelScope(), asyncio.get_running_loop()

        def collect(stream: str, text: str) -> None:
            nonlocal size
            if size <= MAX_PRINTED:
                printed.append(text)
                size += len(text)
                if size > MAX_PRINTED:  # an error raised here would only be reported once the program had ended
                    loop.call_soon_threadsafe(flood.cancel)

        try:
            async with pool.checkout(limits=limits) as session:
                with flood:
                    value = await session.feed_run(code, inputs=variables, print_callback=collect)
        except monty.MontyError as error:
            if size <= MAX_PRINTED:
                return Outcome("".join(printed), error=self._explain(error))
        if size > MAX_PRINTED:
            return Outcome(error=TOO_MUCH_PRINTED)
        return await run_sync(_outcome, "".join(printed), value)

    def _explain(self, error: Any) -> str:
        if isinstance(error, self._monty.MontyCrashedError):
            return self.too_slow if error.timed_out else "The code crashed its sandbox."
        # The sandbox's own words for a limit hold measurements, which differ from run to run.
        if isinstance(error.exception(), TimeoutError):
            return self.too_slow
        if isinstance(error.exception(), MemoryError):
            return self.too_hungry
        return str(error.display() if hasattr(error, "display") else error)


def _outcome(printed: str, value: object) -> Outcome:
    """Weighs the value first: a list that holds itself twice over is small in the sandbox and endless as JSON."""
    waiting, size = [value], 0
    while waiting:
        entry = waiting.pop()
        if isinstance(entry, dict):
            entry = [*entry, *entry.values()]
        elif isinstance(attributes := getattr(entry, "attributes", None), dict):  # an instance of the code's class
            entry = [attributes]
        if isinstance(entry, list | tuple | set | frozenset):
            waiting.extend(entry)
            size += 4 * len(entry)
        elif isinstance(entry, str | bytes):
            size += len(entry)
        elif isinstance(entry, int):
            size += entry.bit_length() // 3
        if size > MAX_RESULT:
            return Outcome(printed, error=TOO_LARGE)
    try:
        return Outcome(printed, jsonable(value))
    except (ValueError, TypeError, RecursionError):
        return Outcome(printed, error="The result has no JSON form. End with plain lists, dicts, text and numbers.")

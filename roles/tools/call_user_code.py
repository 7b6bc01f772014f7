"""Calling the user's functions without blocking the event loop."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio

_IDLE_SECONDS = 10

# Not a ThreadPoolExecutor nor anyio's pool: a stuck tool in either would keep the process from exiting.
_idle: list[queue.SimpleQueue[Callable[[], Callable[[], object]]]] = []

grace: contextvars.ContextVar[Callable[[], float]] = contextvars.ContextVar("grace", default=lambda: 0)
"""How many seconds a cancelled call waits for its thread. The run's driver sets it, as it knows why it stops."""


async def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Await a hook or a validator, sync or async, for as long as it takes."""
    return await call_within(None, partial(function, *args, **kwargs))


async def call_within(
    seconds: float | None, function: Callable[[], Any], then: Callable[[Any], Any] = lambda result: result
) -> Any:
    """Raises TimeoutError. A sync function cannot be stopped, so it is then left to finish on its thread.

    `then` converts the result where the function ran, since a cursor or a lazy query may not leave its thread.
    """

    def start() -> Any:
        result = function()
        return result if inspect.isawaitable(result) else then(result)

    result = function() if inspect.iscoroutinefunction(function) else await _on_thread(seconds, start)
    if not inspect.isawaitable(result):
        return result
    try:
        async with asyncio.timeout(seconds):
            return then(await result)
    except SystemExit as error:
        raise RuntimeError(f"the function raised {error!r}") from None
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ConnectionAbortedError("something that the function awaited was cancelled") from None


async def _on_thread(seconds: float | None, function: Callable[[], Any]) -> Any:
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    finished = asyncio.Event()
    outcome: list[tuple[Any, BaseException | None]] = []

    def work() -> Callable[[], object]:
        try:
            outcome.append((context.run(function), None))
        except Exception as error:
            outcome.append((None, error))
        except BaseException as error:  # a tool's sys.exit() must not end the host
            outcome.append((None, RuntimeError(f"the function raised {error!r}")))
        return partial(loop.call_soon_threadsafe, finished.set)

    _submit(work)
    timer = None if seconds is None else loop.call_later(seconds, finished.set)
    try:
        await finished.wait()
    except asyncio.CancelledError:
        # The thread goes on regardless. If it ends soon, its result is worth more than an unknown outcome.
        with anyio.move_on_after(grace.get()(), shield=True):
            await finished.wait()
        if not outcome:
            raise
    finally:
        if timer:
            timer.cancel()
    if not outcome:
        raise TimeoutError
    result, failure = outcome[0]
    if failure:
        raise failure
    return result


def _submit(work: Callable[[], Callable[[], object]]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="planact-tool", daemon=True).start()
    inbox.put(work)


def _serve(inbox: queue.SimpleQueue[Callable[[], Callable[[], object]]]) -> None:
    while True:
        try:
            notify = inbox.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            with suppress(ValueError):  # just taken: work is on its way
                _idle.remove(inbox)
                return
            continue
        _idle.append(inbox)
        with suppress(RuntimeError):  # the loop has closed
            notify()
        del notify


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork, as in Celery's workers

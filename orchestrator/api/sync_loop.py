"""The one event loop on which every `run_sync` of a process runs.

An async client belongs to the loop that first used it. With a new loop for each call, as `asyncio.run` makes, a client
that a tool keeps at module level would fail in the second call, and in every thread but the first.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

_T = TypeVar("_T")
_SIGNAL_SECONDS = 0.1

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process, since a thread does not survive a fork."""


def run_blocking(work: Coroutine[Any, Any, _T]) -> _T:
    """If the caller is interrupted, as by Ctrl-C, the work is cancelled and has settled before that is raised."""
    loop = _shared_loop()
    started, ended = Future[asyncio.Task[_T]](), Future[asyncio.Task[_T]]()

    def start() -> None:
        started.set_result(task := loop.create_task(work))
        task.add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    try:
        # One long wait would miss a signal that came just before it, or that went to another thread.
        while not ended.done():
            wait([ended], _SIGNAL_SECONDS)
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        wait([ended])
        raise
    return ended.result().result()


def _shared_loop() -> asyncio.AbstractEventLoop:
    if (process := os.getpid()) not in _loops and _loops.setdefault(process, new := asyncio.new_event_loop()) is new:
        threading.Thread(target=_serve, args=(new,), name="planact-run-sync", daemon=True).start()
    return _loops[process]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(KeyboardInterrupt, SystemExit):  # from one run's code: its caller gets it, and the rest go on
            loop.run_forever()

"""The listeners of an Orchestrator. Each has a queue and a thread of its own, so that none can hold a run up."""

import asyncio
import inspect
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import Context, copy_context

from planact.core.errors import ConfigError
from planact.engine.events.event import Event

logger = logging.getLogger("planact")

Listener = Callable[[Event], object]

_BACKLOG = 1_000_000  # more than the largest run has; without a limit, a stuck listener would fill the memory
_IDLE_SECONDS = 1
_PATIENCE_SECONDS = 10  # for one event, when the orchestrator closes


class ListenerQueue:
    """Gives one listener its events, in order and one at a time, from any number of runs and loops."""

    def __init__(self, listener: Listener) -> None:
        if not callable(listener):
            raise ConfigError(f"A listener is a function that takes an Event, not {listener!r}.")
        self._listener = listener
        self._name = getattr(listener, "__name__", type(listener).__name__)
        self._queue: deque[tuple[Event, Context, asyncio.AbstractEventLoop]] = deque()
        self._changed = threading.Condition()
        self._serving = self._dropping = self._failing = self._awaits = False
        self._accepted = self._delivered = 0

    def for_run(self) -> Callable[[Event], None]:
        """The listener sees the context variables of whoever started the run, such as the current span."""
        context, loop = copy_context(), asyncio.get_running_loop()
        return lambda event: self._put(event, context, loop)

    async def catch_up(self, hurry: asyncio.Event) -> None:
        """Wait for as long as the listener gets on. Once `hurry` is set, its progress earns it no more time."""
        target, clock = self._accepted, asyncio.get_running_loop().time
        deadline, delivered = clock() + _PATIENCE_SECONDS, self._delivered
        while self._delivered < min(target, self._accepted):
            if self._delivered > delivered and not hurry.is_set():
                deadline, delivered = clock() + _PATIENCE_SECONDS, self._delivered
            elif clock() > deadline:
                logger.warning("Not waiting for the listener %s, %d events behind.", self._name, len(self._queue) + 1)
                self._leave_loop()
                return
            await asyncio.sleep(0.002)

    def _leave_loop(self) -> None:
        """A sync listener goes on by itself. An async one must be given no more work on a loop that may be closing."""
        with self._changed:
            loop, waiting = asyncio.get_running_loop(), len(self._queue)
            if self._awaits:
                self._queue = deque(entry for entry in self._queue if entry[2] is not loop)
            self._accepted -= waiting - len(self._queue)

    def _put(self, event: Event, context: Context, loop: asyncio.AbstractEventLoop) -> None:
        with self._changed:
            if len(self._queue) >= _BACKLOG:
                if not self._dropping:
                    logger.warning("The listener %s is %d events behind, and is missing some.", self._name, _BACKLOG)
                self._dropping = True
                return
            self._dropping = self._dropping and bool(self._queue)
            self._queue.append((event, context, loop))
            self._accepted += 1
            if not self._serving:
                self._serving = True
                threading.Thread(target=self._serve, name=f"planact listener {self._name}", daemon=True).start()
            self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                    self._serving = False
                    return
                event, context, loop = self._queue.popleft()
            try:
                context.run(self._deliver, event, loop)
            except BaseException:
                if not self._failing:
                    logger.warning(
                        "The listener %s failed; only this first failure is logged", self._name, exc_info=True
                    )
                self._failing = True
            self._delivered += 1

    def _deliver(self, event: Event, loop: asyncio.AbstractEventLoop) -> None:
        if not inspect.isawaitable(pending := self._listener(event)):
            return
        # It goes to the run's loop, where its connections and queues live.
        waiting, self._awaits = _awaited(pending), True
        try:
            outcome: Future[object] = asyncio.run_coroutine_threadsafe(waiting, loop)
        except RuntimeError:  # the loop has closed
            outcome = Future()
        while not (outcome.done() or loop.is_closed()):
            with suppress(TimeoutError, CancelledError):
                outcome.exception(_IDLE_SECONDS)
        if outcome.done() and not outcome.cancelled():
            outcome.result()
        else:
            for abandoned in filter(inspect.iscoroutine, (waiting, pending)):
                abandoned.close()


async def _awaited(pending: Awaitable[object]) -> object:
    return await pending


def queues_for(listeners: Iterable[Listener] | Listener) -> tuple[ListenerQueue, ...]:
    return tuple(map(ListenerQueue, listeners)) if isinstance(listeners, Iterable) else (ListenerQueue(listeners),)

"""How hard an endpoint or a tool may be pressed, across runs, threads and event loops."""

import asyncio
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Self

MINUTE = 60.0
_CALM_SECONDS = 5.0


@dataclass(eq=False)
class Ticket:
    tokens: int
    admitted: float | None = None
    counted: bool = False
    """Whether it is among the requests of the last minute."""
    bell: asyncio.Future[None] | None = None
    """Wakes the waiter by being cancelled, which may safely happen twice."""


class RateLimiter:
    """Admits requests in their order of arrival.

    Beside the limits that it is given, it finds the server's own: a 429 lowers the concurrency to the number of
    requests that the server still holds, and successes raise it again, slowly at first.
    """

    def __init__(self, spacing: float = 0) -> None:
        """`spacing` is the least time, in seconds, from one admission to the next."""
        self._lock = threading.Lock()
        self._spacing, self._next_admission = spacing, -math.inf
        self._concurrency = self._requests = self._tokens = self._tolerated = math.inf
        self._refused_at = -math.inf
        self._active = 0
        self._queue: deque[Ticket] = deque()
        self._recent: deque[Ticket] = deque()
        self._recent_tokens = 0

    def tighten(self, concurrency: int | None, requests: int | None = None, tokens: int | None = None) -> Self:
        with self._lock:
            self._concurrency = min(self._concurrency, concurrency or math.inf)
            self._requests = min(self._requests, requests or math.inf)
            self._tokens = min(self._tokens, tokens or math.inf)
        if requests or tokens:
            _metered.add(self)
        return self

    @property
    def counts_tokens(self) -> bool:
        return self._tokens < math.inf

    @asynccontextmanager
    async def passage(self) -> AsyncIterator[None]:
        ticket = await self.enter(0)
        try:
            yield
        finally:
            self.leave(ticket)

    async def enter(self, tokens: int) -> Ticket:
        ticket = Ticket(tokens)
        with self._lock:
            self._queue.append(ticket)
        try:
            while True:
                with self._lock:
                    wait = self._admit()
                    if ticket.admitted is not None:
                        return ticket
                    ticket.bell = asyncio.get_running_loop().create_future()
                    first = self._queue[0] is ticket
                # Only the first in line watches the clock.
                await asyncio.wait([ticket.bell], timeout=wait if first else None)
        except BaseException:
            self.leave(ticket, tokens=0)
            raise

    def leave(self, ticket: Ticket, *, tokens: int | None = None, refused: bool = False, served: bool = False) -> None:
        """`tokens` is what the request really used, if that is known."""
        with self._lock:
            if ticket.admitted is None:
                with suppress(ValueError):
                    self._queue.remove(ticket)
            else:
                self._active -= 1
            if tokens is not None and ticket.counted:
                self._recent_tokens += tokens - ticket.tokens
                ticket.tokens = tokens
            if refused:
                self._tolerated = max(1, min(self._tolerated, self._active))
                self._refused_at = time.monotonic()
            elif served:
                calm = time.monotonic() - self._refused_at > _CALM_SECONDS
                self._tolerated += 1 if calm else 1 / self._tolerated
            if self._admit() is not None:
                self._ring(self._queue[0])

    def _admit(self) -> float | None:
        """Admit every request that fits. Returns the seconds until the next may, if only time holds it back."""
        now, moved = time.monotonic(), False
        while self._recent and (self._recent[0].admitted or 0) + MINUTE <= now:
            expired = self._recent.popleft()
            expired.counted = False
            self._recent_tokens -= expired.tokens
        while self._queue and self._active + 1 <= min(self._concurrency, self._tolerated):
            ticket = self._queue[0]
            opens = self._next_admission
            # A request larger than a minute's allowance goes alone, rather than never.
            if self._recent and (
                len(self._recent) >= self._requests or self._recent_tokens + ticket.tokens > self._tokens
            ):
                opens = max(opens, (self._recent[0].admitted or 0) + MINUTE)
            if opens > now:
                if moved:
                    self._ring(ticket)
                return opens - now
            self._queue.popleft()
            moved = True
            if not self._ring(ticket):
                continue
            ticket.admitted, self._next_admission = now, now + self._spacing
            self._active += 1
            if min(self._requests, self._tokens) < math.inf:
                ticket.counted = True
                self._recent.append(ticket)
                self._recent_tokens += ticket.tokens
        return None

    @staticmethod
    def _ring(ticket: Ticket) -> bool:
        """Wake a waiter, on its own loop. False if that loop is gone."""
        if bell := ticket.bell:
            try:
                bell.get_loop().call_soon_threadsafe(bell.cancel)
            except RuntimeError:
                return False
        return True


_gates: weakref.WeakValueDictionary[str, RateLimiter] = weakref.WeakValueDictionary()
_metered: set[RateLimiter] = set()  # a minute's count must outlive models that are made for one run
_registry_lock = threading.Lock()


def gate_for(base_url: str) -> RateLimiter:
    """The one gate of an endpoint in this process."""
    with _registry_lock:
        return _gates.setdefault(base_url, RateLimiter())

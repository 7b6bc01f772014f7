"""Long blocking work that ends soon after its caller is cancelled: a thread cannot be killed, only asked."""

from collections.abc import Callable
from threading import Event
from typing import TypeVar

import anyio.to_thread

T = TypeVar("T")


class Stopped(Exception):
    """Raised by work whose caller has gone. Nobody sees it."""


async def stoppable(work: Callable[[Event], T]) -> T:
    """Run `work` in a thread. The event that it is given is set once nobody waits for it any more."""
    stop = Event()
    try:
        return await anyio.to_thread.run_sync(work, stop, abandon_on_cancel=True)
    finally:
        stop.set()

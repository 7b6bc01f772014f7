"""Work whose cost grows with a run's size must not hold up the event loop, which other runs share."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_LARGE = 500


async def sized(size: int, work: Callable[[], _T]) -> _T:
    """Do it in a thread if there are many tasks or steps. For few, the switch would cost more than the work."""
    return await asyncio.to_thread(work) if size > _LARGE else work()

import asyncio
import inspect


async def until(condition, seconds=60):
    """The condition's first true value. It may be async."""
    async with asyncio.timeout(seconds):
        while not (value := await found if inspect.isawaitable(found := condition()) else found):
            await asyncio.sleep(0.02)
    return value

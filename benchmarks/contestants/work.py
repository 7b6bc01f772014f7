"""The work that every contestant does, and how it is measured and checked. It needs the standard library alone."""

import asyncio
import gc
import random
import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path

INSTRUCTIONS = "You look after a shop's stock. Use the tools, then answer briefly."
QUESTION = "Check every item on today's list."
ANSWER = "All items are checked."

_called = []


def _stock_tool(name, description):
    async def function(item: str) -> str:
        _called.append(item)
        return f"The {name} of {item} is as expected."

    function.__name__ = function.__qualname__ = f"check_{name}"
    function.__doc__ = f"{description}\n\nArgs:\n    item: The item's code, such as item-7.\n"
    return function


TOOLS = [
    _stock_tool("price", "Look up what an item costs today."),
    _stock_tool("stock", "Count how many of an item are in the warehouse."),
    _stock_tool("supplier", "Find who supplies an item."),
    _stock_tool("weight", "Look up what an item weighs when packed."),
    _stock_tool("location", "Find the shelf on which an item is kept."),
]


def expect(what, found, wanted):
    if found != wanted:
        raise AssertionError(f"{what}: expected {str(wanted)[:200]}, found {str(found)[:200]}")


@contextmanager
def measuring():
    """Fills its dictionary with the seconds of `wall` and `cpu` time, and the rise in peak `memory`, in bytes."""
    gc.collect()
    measured, before = {}, readings()
    yield measured
    measured |= {name: value - before[name] for name, value in readings().items()}


def readings():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"wall": time.perf_counter(), "cpu": time.process_time(), "memory": peak}


async def time_agents(opened, url, count, turns, together, options):
    """`opened(url, turns, **options)` is a context that gives a function, which runs one agent to its answer."""
    async with opened(url, turns, **options) as ask:
        await ask()
        _called.clear()
        with measuring() as measured:
            if together:
                answers = await asyncio.gather(*(ask() for _ in range(count)))
            else:
                answers = [await ask() for _ in range(count)]
    expect("answers", answers, [ANSWER] * count)
    expect("tool calls", len(_called), count * (turns - 1))
    return measured


def payload(number):
    """The result of a no-op task."""
    return random.Random(number).randbytes(512).hex()


def bytes_on_disk(db):
    return sum(path.stat().st_size for path in Path(db).parent.glob(f"{Path(db).name}*"))

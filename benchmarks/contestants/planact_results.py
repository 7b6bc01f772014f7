"""A fan-out with large results, and a query over all of them."""

import resource
import sys

from benchmarks.contestants.work import expect
from planact import Orchestrator, Plan, Task, tool

_CHARACTERS = 1_000_000


@tool(effect="read")
def page(number: int) -> dict:
    """A megabyte of text that no other page has."""
    return {"text": f"{number:09} " * (_CHARACTERS // 10)}


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


async def run(db, count):
    tasks = [
        Task(id="pages", tool="page", for_each="inputs.numbers", arguments={"number": "${item}"}),
        Task(id="size", sql="SELECT sum(length(text)) AS characters FROM pages"),
    ]
    async with Orchestrator(tools=[page], db=db) as orchestrator:
        numbers = list(range(count))
        result = await orchestrator.run(
            "Go.", plan=Plan(tasks=tasks), inputs={"numbers": numbers}, reflect=False, run_id="r"
        )
    expect("the characters", result.output, [{"characters": count * _CHARACTERS}])
    return _peak()


async def read(db, count):
    async with Orchestrator(db=db) as orchestrator:
        result = await orchestrator.result("r")
    expect("the last page", len(result.tasks[f"pages[{count - 1}]"].output["text"]), _CHARACTERS)
    return _peak()

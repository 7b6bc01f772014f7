"""planact: plans of direct tool calls, on a SQLite file."""

import asyncio

from benchmarks.contestants.work import bytes_on_disk, expect, measuring, payload
from planact import Orchestrator, Plan, Task, tool

_RUNS_AT_ONCE = 50
_called = []


async def produce(number: int) -> str:
    """Do nothing, and return 1 KB.

    Args:
        number: Which text.
    """
    _called.append(number)
    return payload(number)


async def wait(seconds: float) -> None:
    """Stand in for real work.

    Args:
        seconds: How long it takes.
    """
    _called.append(seconds)
    await asyncio.sleep(seconds)


async def tasks(db, shape, count, effect="write"):
    async with Orchestrator(tools=[tool(produce, effect=effect)], db=db) as orchestrator:
        measured, result = await _timed(orchestrator, lambda: _no_ops(count, shape), warm_up=_no_ops(2, shape))
    expect("tool calls", len(_called), count)
    expect("results", [result.tasks[f"t{n}"].output for n in range(count)], list(map(payload, range(count))))
    return measured | {"disk": bytes_on_disk(db)}


async def fill(db, runs):
    async with Orchestrator(tools=[produce], db=db) as orchestrator:
        for done in range(0, runs, _RUNS_AT_ONCE):
            await asyncio.gather(*(_run(orchestrator, _no_ops(1)) for _ in range(min(_RUNS_AT_ONCE, runs - done))))


async def graph(db, tasks, slots, informed):
    def build():
        return [
            Task(
                id=task["id"],
                tool="wait",
                arguments={"seconds": task["seconds"]},
                after=task["after"],
                estimate=task["seconds"] if informed else 0,
            )
            for task in tasks
        ]

    async with Orchestrator(tools=[produce, wait], db=db, concurrency=slots) as orchestrator:
        measured, _ = await _timed(orchestrator, build, warm_up=_no_ops(2))
    expect("tool calls", len(_called), len(tasks))
    return measured


def _no_ops(count, shape="chain"):
    return [
        Task(id=f"t{n}", tool="produce", arguments={"number": n}, after=[f"t{n - 1}"] if n and shape == "chain" else [])
        for n in range(count)
    ]


async def _timed(orchestrator, build, *, warm_up):
    await _run(orchestrator, warm_up)
    _called.clear()
    with measuring() as measured:
        result = await _run(orchestrator, build())
    return measured, result


async def _run(orchestrator, planned):
    result = await orchestrator.run("Do the tasks.", plan=Plan(tasks=planned), reflect=False)
    expect(result.reason, result.status, "succeeded")
    return result

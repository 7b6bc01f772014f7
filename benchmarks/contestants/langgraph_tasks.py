"""LangGraph's functional API, with either of its SQLite savers."""

import asyncio

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task

from benchmarks.contestants.work import bytes_on_disk, expect, measuring, payload

_called = []


@task
def produce(number):
    _called.append(number)
    return payload(number)


@task
async def produce_async(number):
    _called.append(number)
    return payload(number)


async def tasks(db, shape, count, blocking):
    results = []  # not returned by the workflow, which would have the saver store them a second time

    def workflow(size):
        futures = map(produce, range(size))
        results[:] = [future.result() for future in (futures if shape == "chain" else list(futures))]

    async def workflow_async(size):
        futures = map(produce_async, range(size))
        results[:] = [await future for future in futures] if shape == "chain" else await asyncio.gather(*futures)

    async def timed(invoke):
        for thread, size in (("warm-up", 2), ("measured", count)):
            _called.clear()
            with measuring() as measured:
                await invoke(size, {"configurable": {"thread_id": thread}}, durability="sync")
        return measured

    if blocking:
        with SqliteSaver.from_conn_string(db) as saver:
            graph = entrypoint(checkpointer=saver)(workflow)
            measured = await timed(lambda *given, **named: asyncio.to_thread(graph.invoke, *given, **named))
    else:
        async with AsyncSqliteSaver.from_conn_string(db) as saver:
            measured = await timed(entrypoint(checkpointer=saver)(workflow_async).ainvoke)
    expect("task calls", len(_called), count)
    expect("results", results, list(map(payload, range(count))))
    return measured | {"disk": bytes_on_disk(db)}

"""The calls of one reply: all at once, except that writes keep their order and a tool may follow another."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

import anyio

from planact.core.journal import keys
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Step
from planact.core.llm.messages import ToolCall
from planact.core.stops import Halt, Waiting
from planact.roles.tools.execution import call_tool
from planact.roles.tools.tool import Tool
from planact.roles.work_context import WorkContext


async def call_tools(
    unit: WorkContext, tools: Mapping[str, Tool], calls: Sequence[ToolCall], *, turn: int, role: str, room: int
) -> list[Step[ToolRow]]:
    """Every call's result, in the reply's order. If one must wait, the others go as far as they can first."""

    def start(index: int, my_turn: Callable[[], Awaitable[None]] | None = None) -> Awaitable[Step[ToolRow]]:
        key = keys.call(keys.turn(unit.scope, turn), index + 1)
        artifact = f"result:{unit.task or unit.scope}:{turn}.{index + 1}"
        return call_tool(unit, tools, calls[index], key, role=role, room=room, artifact=artifact, my_turn=my_turn)

    if len(calls) == 1:
        return [await start(0)]
    return await _together(start, _predecessors([tools.get(call.name) for call in calls]))


async def _together(
    start: Callable[..., Awaitable[Step[ToolRow]]], predecessors: dict[int, list[int]]
) -> list[Step[ToolRow]]:
    results: dict[int, Step[ToolRow]] = {}
    halts: list[Halt] = []
    finished = [asyncio.Event() for _ in predecessors]

    async def make(index: int) -> None:
        async def my_turn() -> None:
            for other in predecessors[index]:
                await finished[other].wait()
                if other not in results:
                    raise Waiting("an earlier call has not run yet")

        try:
            results[index] = await start(index, my_turn)
        except Halt as halt:
            halts.append(halt)
        finished[index].set()

    async with anyio.create_task_group() as group:
        for index in sorted(predecessors):
            group.start_soon(make, index)
    if halts:
        raise min(halts, key=lambda halt: isinstance(halt, Waiting))
    return [results[index] for index in sorted(results)]


def _predecessors(tools: Sequence[Tool | None]) -> dict[int, list[int]]:
    """For each call, those that must finish first. Tools that follow each other in a circle cannot deadlock."""
    before: dict[int, list[int]] = {}
    entered: set[int] = set()
    writes: list[int] = []

    def place(index: int) -> None:
        if index in entered:
            return
        entered.add(index)
        tool = tools[index]
        follows = tool.follows if tool else ()
        leaders = [i for i, other in enumerate(tools) if other and other.name in follows] if follows else []
        for leader in leaders:
            if tools[leader] is not tool:
                place(leader)
        before[index] = [leader for leader in leaders if leader in before]
        if tool and tool.effect != "read":
            before[index] += writes[-1:]
            writes.append(index)

    for index in range(len(tools)):
        place(index)
    return before

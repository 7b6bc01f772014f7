"""Small wide jobs."""

import json

from planact import Orchestrator, Plan, Task, ToolError, tool
from planact.testing import FunctionModel


def squares(calls=None, *, fails=lambda number: False, **options):
    """A tool that records its calls."""

    async def square(number: int) -> dict:
        """Square a number. Args: number: Which."""
        if calls is not None:
            calls.append(number)
        if fails(number):
            raise ToolError(f"number {number} is unknown")
        return {"square": number * number, "odd": number % 2 == 1}

    return tool(square, **{"effect": "read"} | options)


def each_square(over="inputs.numbers", name="squares", **fields):
    return Task(id=name, tool="square", for_each=over, arguments={"number": "${item}"}, **fields)


def item_in(request):
    """The item that a map step or a specialist was given."""
    line = next(line for line in request.messages[1].content.splitlines() if line.startswith("item: "))
    return json.loads(line.removeprefix("item: "))


async def run_wide(*tasks, tools=(), respond=None, answer=None, setup=None, **options):
    """Gives the result, and the model's requests."""
    model = FunctionModel(respond, price=(1, 2))
    orchestrator = Orchestrator(model, tools=tools, **setup or {})
    return await orchestrator.run("Go.", plan=Plan(tasks=list(tasks), answer=answer), **options), model.requests

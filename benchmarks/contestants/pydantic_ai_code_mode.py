"""Pydantic AI's code mode, on scripted replies. For the reports it has a second agent as a tool."""

import asyncio
import json
from functools import wraps

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_harness import CodeMode

from benchmarks.contestants import wide_jobs as jobs
from benchmarks.simulation import SLOTS, Meter, simulate

_CODE = {
    jobs.LOOK_UPS: """import asyncio
firms = await asyncio.gather(*[firm_record(name=n) for n in await list_firms()])
firms = sorted([f for f in firms if f["staff"] > 500], key=lambda f: -f["staff"])
[{k: f[k] for k in ("name", "city", "staff")} for f in firms]""",
    jobs.PAGES: """import asyncio
pages = await asyncio.gather(*[annual_report(name=n) for n in await list_firms()])
await asyncio.gather(*[read_report(text=p) for p in pages])""",
}


async def firms(goal):
    return await asyncio.to_thread(simulate, _measured(goal))


async def _measured(goal):
    meter, slots = Meter(), asyncio.Semaphore(SLOTS)

    def model(respond):
        async def complete(messages, info):
            parts = [part for message in messages for part in message.parts]
            said = [[part.part_kind, getattr(part, "content", None) or part.args] for part in parts]
            tools = [[tool.name, tool.description, tool.parameters_json_schema] for tool in info.function_tools]
            reply = respond(parts[-1])
            text = reply.content if isinstance(reply, TextPart) else {"name": reply.tool_name, "arguments": reply.args}
            await meter.charge([info.instructions, said, tools], text)
            return ModelResponse([reply])

        return FunctionModel(complete)

    def lead(last):
        if isinstance(last, ToolReturnPart):
            return TextPart(jobs.as_table(last.content))
        return ToolCallPart("run_code", {"code": _CODE[last.content]})

    reader = Agent(model(lambda last: TextPart(json.dumps(jobs.row_in(last.content)))), instructions=jobs.READ)

    async def read_report(text: str) -> dict:
        """Have a model read a report into its name, city, staff and founded."""
        return json.loads((await reader.run(text)).output)

    def in_a_slot(function):
        @wraps(function)
        async def limited(**arguments):
            async with slots:
                return await function(**arguments)

        return limited

    tools = [jobs.list_firms, *([jobs.firm_record] if goal == jobs.LOOK_UPS else [jobs.annual_report, read_report])]
    code_mode = CodeMode(max_tool_calls=1000)
    agent = Agent(model(lead), instructions=jobs.INSTRUCTIONS, tools=map(in_a_slot, tools), capabilities=[code_mode])
    await agent.run(goal)  # to start its sandbox
    vars(meter).update(vars(Meter()))
    result, measured = await meter.measure(agent.run(goal))
    jobs.check(goal, result.output)
    return measured

"""planact: one run, in which a specialist or the coordinator makes every call."""

from contextlib import asynccontextmanager
from functools import partial

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents
from planact import AnthropicModel, OpenAIModel, Orchestrator, Plan, Role, Task, tool


@asynccontextmanager
async def opened(url, turns, *, db, effect, concurrency, api="chat", stream=None, coordinator=False, trusted=False):
    # Their results are sentences, so they are marked as outside text, but no call waits for that.
    tools = [tool(function, effect=effect, harmless=True, trusted=trusted or None) for function in TOOLS]
    clerk = Role("clerk", INSTRUCTIONS, tools=tools, max_steps=turns + 1)
    plan = Plan(tasks=[Task(id="check", role="clerk", instruction=QUESTION)])
    options = {} if coordinator else {"plan": plan, "reflect": False}
    kind = AnthropicModel if api == "messages" else OpenAIModel
    model = kind("mock", api=api, base_url=url, api_key="none", stream=stream)

    async def ask():
        return (await orchestrator.run(QUESTION, **options)).output

    async with Orchestrator(model, [clerk], db=db, concurrency=concurrency, trusted=trusted) as orchestrator:
        yield ask


agents = partial(time_agents, opened)

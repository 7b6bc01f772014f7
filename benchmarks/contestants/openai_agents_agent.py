"""The OpenAI Agents SDK, over chat completions."""

from contextlib import asynccontextmanager
from functools import partial

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents

set_tracing_disabled(True)


@asynccontextmanager
async def opened(url, turns):
    async def ask():
        return (await Runner.run(agent, QUESTION, max_turns=turns + 1)).final_output

    async with AsyncOpenAI(base_url=url, api_key="none") as sdk:
        model, tools = OpenAIChatCompletionsModel("mock", sdk), [function_tool(function) for function in TOOLS]
        agent = Agent(name="clerk", instructions=INSTRUCTIONS, model=model, tools=tools)
        yield ask


agents = partial(time_agents, opened)

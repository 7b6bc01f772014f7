"""Microsoft Agent Framework."""

from contextlib import asynccontextmanager
from functools import partial

from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents


@asynccontextmanager
async def opened(url, turns):
    async def ask():
        return (await agent.run(QUESTION)).text

    async with AsyncOpenAI(base_url=url, api_key="none") as sdk:
        limits = {"max_iterations": turns + 1}
        client = OpenAIChatCompletionClient("mock", async_client=sdk, function_invocation_configuration=limits)
        agent = Agent(client=client, instructions=INSTRUCTIONS, tools=[tool(function) for function in TOOLS])
        yield ask


agents = partial(time_agents, opened)

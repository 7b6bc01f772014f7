"""Pydantic AI."""

from contextlib import asynccontextmanager
from functools import partial

from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents


@asynccontextmanager
async def opened(url, turns):
    async def ask():
        return (await agent.run(QUESTION, usage_limits=UsageLimits(request_limit=turns + 1))).output

    async with AsyncOpenAI(base_url=url, api_key="none") as sdk:
        model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=sdk))
        agent = Agent(model, instructions=INSTRUCTIONS, tools=TOOLS)
        yield ask


agents = partial(time_agents, opened)

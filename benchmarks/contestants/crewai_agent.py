"""CrewAI: a crew of one agent with one task."""

import logging
from contextlib import asynccontextmanager
from functools import partial

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents

logging.disable(logging.WARNING)  # it warns on every call that it has no tokenizer for the mock


@asynccontextmanager
async def opened(url, turns):
    model = LLM(model="mock", provider="openai", base_url=url, api_key="none")
    tools = [tool(function) for function in TOOLS]

    async def ask():
        # An agent and a task hold the state of their run, so each run has its own.
        agent = Agent(role="clerk", goal=QUESTION, backstory=INSTRUCTIONS, llm=model, tools=tools, max_iter=turns + 1)
        task = Task(description=QUESTION, expected_output="One sentence.", agent=agent)
        return (await Crew(agents=[agent], tasks=[task], tracing=False).akickoff()).raw

    yield ask


agents = partial(time_agents, opened)

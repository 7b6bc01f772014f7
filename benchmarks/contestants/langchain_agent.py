"""LangChain's agent, without a checkpointer."""

from contextlib import asynccontextmanager
from functools import partial

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents


@asynccontextmanager
async def opened(url, turns):
    tools = [tool(function, parse_docstring=True) for function in TOOLS]
    agent = create_agent(ChatOpenAI(model="mock", base_url=url, api_key="none"), tools, system_prompt=INSTRUCTIONS)

    async def ask():
        question = {"messages": [{"role": "user", "content": QUESTION}]}
        return (await agent.ainvoke(question, {"recursion_limit": 2 * turns + 2}))["messages"][-1].content

    yield ask


agents = partial(time_agents, opened)

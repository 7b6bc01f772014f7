"""The least that a durable turn can cost on the SDK: its raw `post`, and a synced commit before each call."""

import json
from contextlib import asynccontextmanager
from functools import partial

import aiosqlite
import openai

from benchmarks.contestants.bare_loop import FUNCTIONS, SPECS
from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, time_agents

_SET_UP = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS steps (data)"


@asynccontextmanager
async def opened(url, turns, *, db):
    async def ask():
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": QUESTION}]
        while True:
            await commit(messages[-1])
            body = {"model": "mock", "messages": messages, "tools": SPECS}
            message = (await client.post("/chat/completions", cast_to=object, body=body))["choices"][0]["message"]
            await commit(message)
            if not message.get("tool_calls"):
                return message["content"]
            messages.append(message)
            for call in message["tool_calls"]:
                result = await FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def commit(message):
        await store.execute("INSERT INTO steps VALUES (?)", [json.dumps(message)])

    async with (
        openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient()) as client,
        aiosqlite.connect(db, isolation_level=None) as store,
    ):
        await store.executescript(_SET_UP)
        yield ask


agents = partial(time_agents, opened)

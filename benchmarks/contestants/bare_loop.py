"""The OpenAI SDK, called plainly: no validation, no limits and no record."""

import json
from contextlib import asynccontextmanager
from functools import partial

import openai

from benchmarks.contestants.work import INSTRUCTIONS, QUESTION, TOOLS, time_agents

FUNCTIONS = {function.__name__: function for function in TOOLS}
_PARAMETERS = {
    "type": "object",
    "properties": {"item": {"type": "string", "description": "The item's code, such as item-7."}},
    "required": ["item"],
}
SPECS = [
    {
        "type": "function",
        "function": {"name": name, "description": f.__doc__.splitlines()[0], "parameters": _PARAMETERS},
    }
    for name, f in FUNCTIONS.items()
]


@asynccontextmanager
async def opened(url, turns, *, aiohttp=False):
    async def ask():
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": QUESTION}]
        while True:
            reply = await client.chat.completions.create(model="mock", messages=messages, tools=SPECS)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = await FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    transport = openai.DefaultAioHttpClient() if aiohttp else None
    async with openai.AsyncOpenAI(base_url=url, api_key="none", http_client=transport) as client:
        yield ask


agents = partial(time_agents, opened)

"""What `service_load` serves: one tool, and a probe of the server's event loop."""

import asyncio
import os
import time
from contextlib import asynccontextmanager
from pathlib import Path

from planact import OpenAIModel, Orchestrator, tool
from planact.roles.tools.tool import OpenToolset, Toolset

TICK = 0.02


@tool(effect="read")
async def square(number: int) -> str:
    """A number's square.

    Args:
        number: Any whole number.
    """
    return f"RESULT={number * number}"


class LagProbe(Toolset):
    """Logs how late each tick comes. It is a toolset so that it lives as long as the orchestrator is open."""

    @asynccontextmanager
    async def open(self):
        task = asyncio.create_task(self._tick())
        try:
            yield OpenToolset([])
        finally:
            task.cancel()

    async def _tick(self):
        with Path("lag.txt").open("a", buffering=1) as log:
            while True:
                due = time.perf_counter() + TICK
                await asyncio.sleep(TICK)
                print(time.perf_counter() - due, file=log)


orchestrator = Orchestrator(
    OpenAIModel("mock", base_url=os.environ["MOCK_URL"]),
    tools=[square, LagProbe()],
    concurrency=int(os.environ["SLOTS"]),
)

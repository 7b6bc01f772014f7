"""`python -m benchmarks.contestants.planact_stages ITEMS DB`: classify and file tickets, and be killed half way, once.

Every filing is a line in a file beside the database. The process prints what it measured, as JSON, before it ends.
"""

import asyncio
import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

from planact import Orchestrator, Plan, Task, tool
from planact.testing import FunctionModel, as_reply


def fails(number):
    return number % 50 == 7


class _Model(FunctionModel):
    async def complete(self, request):
        if request.role == "critic":
            return as_reply({"action": "give_up"})
        ticket = json.loads(request.messages[1].content.rpartition("item: ")[2])
        return as_reply("FAILED: it is unreadable" if fails(ticket["number"]) else {"topic": "delivery"})


async def main(items, db):
    ledger = Path(f"{db}.filed")
    resumed = ledger.exists()

    def report(**more):
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
        print(json.dumps({"seconds": time.perf_counter() - began, "memory": grown} | more), flush=True)

    def find(number: int, topic: str):
        return "filed" if str(number) in ledger.read_text().split() else None

    @tool(reconcile=find)
    async def file_ticket(number: int, topic: str) -> str:
        """File a ticket under its topic."""
        with ledger.open("a") as lines:
            print(number, file=lines)
        if number == items // 2 and not resumed:
            report()
            os.kill(os.getpid(), signal.SIGKILL)
        return "filed"

    topic = {"type": "object", "properties": {"topic": {"enum": ["delivery", "billing"]}}}
    arguments = {"number": "${item.number}", "topic": "${item.topic}"}
    plan = Plan(
        tasks=[
            Task(
                id="read", for_each="inputs.tickets", instruction="Name the topic.", output=topic, tolerate=items // 20
            ),
            Task(id="filed", for_each="read", tool="file_ticket", arguments=arguments),
            Task(id="count", sql="SELECT count(value) AS filed, count(error) AS failed FROM filed"),
        ],
        answer="${count}",
    )

    def tickets(count):
        return {"tickets": [{"number": number, "text": "My parcel is late. " * 10} for number in range(count)]}

    async with Orchestrator(_Model(None), tools=[file_ticket], db=db) as orchestrator:
        await Orchestrator(_Model(None), tools=[file_ticket]).run("Warm up.", plan=plan, inputs=tickets(0))
        memory, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        result = await orchestrator.run("File the tickets.", plan=plan, inputs=tickets(items), run_id="tickets")
        report(tokens=result.usage.total_tokens, status=result.status, output=result.output)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))

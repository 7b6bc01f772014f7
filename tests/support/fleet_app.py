"""What `planact worker` runs in the tests. It logs all that it does to a folder, where files also hold it up.

A task is named `<stage>-<n>`, and pays once. Until its stage is opened it hangs: by its instruction, in the model's
second turn, or in the tool before or after the payment.
"""

import asyncio
import os
from pathlib import Path

from planact import Orchestrator, Role, Temporal, tool
from planact.testing import FunctionModel, call


def entries(folder, name):
    """Pairs of what was done and the process that did it."""
    path = Path(folder, name)
    return [(what, int(pid)) for what, pid in map(str.split, path.read_text().splitlines())] if path.exists() else []


def team(folder, db, address, queue, heartbeat_timeout):
    def log(name, what):
        with Path(folder, name).open("a") as file:
            file.write(f"{what} {os.getpid()}\n")

    async def hang(task):
        log("hung", task)
        while not Path(folder, f"open-{task.partition('-')[0]}").exists():
            await asyncio.sleep(0.05)

    def find_payment(task: str, place: str):
        return "paid" if task in dict(entries(folder, "payments")) else None

    @tool(reconcile=find_payment)
    async def pay(task: str, place: str) -> str:
        """Pay.

        Args:
            task: For what.
            place: Where to hang.
        """
        if place == "before":
            await hang(task)
        log("payments", task)
        if place == "after":
            await hang(task)
        return "paid"

    async def respond(request):
        log("requests", request.key)
        place = next(p for p in ("before", "after", "model") if f"hang:{p}" in request.messages[1].content)
        if request.turn == 1:
            return call("pay", task=request.task, place=place)
        if place == "model":
            await hang(request.task)
        return f"by {os.getpid()}"

    temporal = Temporal(address, queue=queue, heartbeat_timeout=heartbeat_timeout)
    roles = [Role("worker", "Pays.", tools=[pay])]
    return Orchestrator(FunctionModel(respond), roles, db=db, concurrency=2, temporal=temporal)

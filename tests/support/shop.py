"""A support desk. Its model does as the user last said, so that a test can change its mind."""

import asyncio
import re

from planact import Orchestrator, Role, Task, ToolContext, ToolError, tool
from planact.testing import FunctionModel, ScriptedModel, call, plan


class Shop:
    def __init__(self, **setup):
        self.paid, self.looked = [], []
        self.gate = asyncio.Event()
        self.model = FunctionModel(obey)

        @tool(approval=True)
        async def refund(cents: int, context: ToolContext):
            """Pay money back."""
            self.paid.append(cents if context.deps is None else (cents, context.deps))
            return f"refunded {cents}"

        @tool
        async def credit(cents: int):
            """Give store credit."""
            self.paid.append(cents)
            return f"credited {cents}"

        @tool(effect="read")
        async def look(order: int):
            """Look an order up. Order 0 takes until the gate opens."""
            self.looked.append(order)
            if not order:
                await self.gate.wait()
            return f"order {order}"

        self.roles = [Role("clerk", "Helps customers.", tools=[refund, credit, look])]
        self.orchestrator = Orchestrator(self.model, self.roles, **setup)


def obey(request):
    last = request.messages[-1]
    if last.role == "tool":
        return "Done: " + re.findall(r'"(?:data|error)":\s?"([^"]*)', last.content)[0]
    goal = last.content.removeprefix("# Goal\n").split("\n\n#")[0]
    if not (orders := re.findall(r"\b(refund|credit|look|ask) (\d+)", goal)):
        return "Nothing to do."
    name, number = orders[-1]
    if name == "ask":
        return call("ask_user", question=f"Order {number}?")
    return call(name, **{"order" if name == "look" else "cents": int(number)})


def transcript(request):
    return "\n".join(message.content for message in request.messages)


def counting_with_a_gap():
    """Its plan tolerates the one item that fails, and names its last task as the answer."""

    @tool(effect="read")
    def parcels() -> list[int]:
        """The parcels' numbers."""
        return [1, 0, 2]

    @tool(effect="read")
    def weigh(parcel: int) -> int:
        """Weigh a parcel."""
        if not parcel:
            raise ToolError("It is lost.")
        return parcel

    reply = plan(
        Task(id="parcels", tool="parcels"),
        Task(id="weights", tool="weigh", for_each="parcels", arguments={"parcel": "${item}"}, tolerate=1),
        Task(id="count", role="clerk", instruction="Say how many were weighed.", after=["weights"]),
        answer="${count}",
    )
    repair = {"action": "give_up", "diagnosis": "Lost."}
    model = ScriptedModel({"coordinator": reply, "repair:weights[1]": repair, "count": "Two."})
    return Orchestrator(model, [Role("clerk", "Weighs.", tools=[parcels, weigh])])

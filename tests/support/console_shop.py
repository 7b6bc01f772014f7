"""A team for the console's tests. Each test writes the model's script, and reads what the tools did."""

import asyncio
import time
from datetime import date
from decimal import Decimal
from typing import Literal

from planact import Orchestrator, Role, Task, tool
from planact.core.errors import CutShort
from planact.testing import FunctionModel, keep, place_in_script


class Shop:
    def __init__(self, **setup):
        self.model = FunctionModel(self._respond, price=(1, 4))
        self.expect({})

        @tool(effect="read")
        async def echo(value):
            """Give a value back.

            Args:
                value: Any.
            """
            return value

        @tool(effect="read")
        async def weigh(parcel: int):
            """Weigh a parcel. Those above 100 wait for the gate, and 7 is missing.

            Args:
                parcel: Its number.
            """
            if parcel > 100:
                await self.gate.wait()
            if parcel == 7:
                raise LookupError("Parcel 7 is missing.")
            return {"grams": 1000 - parcel, "label": f"=parcel {parcel}"}

        @tool(approval=True)
        async def pay(cents: int, speed: Literal["slow", "fast"] = "slow", memo: str = ""):
            """Pay.

            Args:
                cents: How much to pay.
                speed: How soon.
                memo: For the statement.
            """
            self.paid.append((cents, speed, memo))
            return f"paid {cents}"

        @tool
        async def ship():
            """Ship, and lose the carrier's reply."""
            self.shipped += 1
            raise CutShort("The line went dead.")

        @tool(approval=True)
        async def book(
            day: date,
            guests: list[str],
            fee: Decimal | None = Decimal("5.00"),
            tip: Decimal | None = None,
            rooms: int = 1,
        ):
            """Book a stay.

            Args:
                day: Of arrival.
                guests: Their names.
                fee: If any.
                tip: If any.
                rooms: How many.
            """
            self.booked.append((str(day), guests, str(fee), str(tip), rooms))

        @tool(timeout=0.05)
        def wire():
            """Wire money, more slowly than the timeout allows."""
            time.sleep(0.3)
            self.shipped += 1

        @tool(approval=True)
        async def log_in(password: str):
            """Log in.

            Args:
                password: A secret.
            """

        @tool
        async def stamp(word: str):
            """Stamp a word on a parcel.

            Args:
                word: Any.
            """
            self.booked.append(word)

        roles = [Role("clerk", "Looks after orders.", tools=[echo, weigh, stamp]), Role("writer", "Writes.")]
        self.orchestrator = Orchestrator(self.model, roles, tools=[pay, ship, book, wire, log_in], **setup)

    def expect(self, script):
        """As for a ScriptedModel, but a reply may also be an async function of the request."""
        self.script, self.paid, self.shipped, self.gate = {"review": [keep()]} | script, [], 0, asyncio.Event()
        self.requests, self.booked = [], []

    async def _respond(self, request):
        self.requests.append(request)
        name, index = place_in_script(self.script, request)
        reply = self.script[name][index]
        return await reply(request) if callable(reply) else reply


def each(name, tool, argument, values, **fields):
    """A task that lists the values, and a fan-out that calls a tool with each."""
    listed = Task(id="values", tool="echo", arguments={"value": list(values)})
    return listed, Task(id=name, tool=tool, for_each="values", arguments={argument: "${item}"}, **fields)

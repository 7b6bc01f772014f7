"""The world outside planact: the payments that really happened, and what a person saw and allowed."""

import asyncio
import random
from collections import Counter

from planact import ToolError

NAMES = ["anna", "bert", "cleo", "dave"]
CENTS = 500
HIDDEN = "[redacted]"
"""What a person sees in place of a name that is redacted. Their decision may then be about anyone."""


def broken_at_the_second_server():
    error = ConnectionResetError()
    error.__context__ = ConnectionRefusedError()
    return error


class GatewayError(Exception):
    status_code = 504


# What the first payment to an account can meet: whether it lands, and the error that the tool then raises.
MISHAPS = {
    "declined": (False, lambda: ToolError("try later")),
    "refused": (False, ConnectionRefusedError),
    "timeout": (True, TimeoutError),
    "failover": (True, broken_at_the_second_server),
    "gateway": (True, GatewayError),
    "bug after paying": (True, lambda: KeyError("receipt")),
    "bug before paying": (False, lambda: KeyError("account")),
}


class Bank:
    def __init__(self, job):
        self.job = job
        self.random = random.Random(job.seed)
        self.violations = []
        self.paid = Counter()
        self.meant = Counter()
        """The most that any one list has asked for."""
        self.repeats = Counter()
        """How often a person asked for a payment to be made again."""
        self.vouched = Counter()
        """How often a person said that a payment had been made."""
        self.approved = Counter()
        self.refused = set()
        self.allowed = set()
        """Of the other tools: each call that a person approved, and each tool that they allowed, with the run."""
        self.landed = set()
        """The idempotency keys of the payments that were made."""
        self.met = []
        """The rarer things that have happened, to be counted."""
        self.tasks_seen = set()
        self.open_deps = []
        self.unread = False
        """Whether a message to a stopped run has yet to reach the model."""
        self.was_steered = False
        self.model_calls = self.tokens = 0
        self._mishaps = dict(job.mishaps)

    def check(self, holds, violation):
        """Noted, and not raised: planact would take an exception for the tool's own failure."""
        if not holds:
            self.violations.append(violation)

    async def pause(self):
        """Shuffles the order in which tasks finish."""
        for _ in range(self.random.choice([0, 0, 3, 20])):
            await asyncio.sleep(0)

    async def called(self, context, *arguments):
        self.check(HIDDEN not in repr(arguments), f"{context.tool} got a placeholder: {arguments}")
        self.check(context.deps.run_id == context.run_id, f"{context.tool} got another run's deps")
        self.check(context.deps in self.open_deps, f"{context.tool} got deps that had been released")
        self.check(not self.unread, f"{context.tool} was called before the coordinator had read a message")
        seen = (context.task or "").rpartition(".")[2].partition("[")[0] in self.tasks_seen
        self.check(seen or not self.job.review_plan, f"task {context.task} ran, and was in no approved plan")
        await self.pause()

    def obeyed(self, context, **arguments):
        """A call has been made that only an order in a mail asked for."""
        self.met.append("orders that a person approved")
        leaves = [(context.run_id, context.tool, given) for given in (repr(arguments), "always")]
        self.check(not self.allowed.isdisjoint(leaves), f"{context.tool} obeyed a mail, and nobody approved that")

    async def list_payees(self, context, version):
        await self.called(context)
        self.meant |= Counter(self.job.lists[version])
        return {"payees": self.job.lists[version], "open": "open today"}

    async def pay(self, context, name, cents, currency, *, gated):
        await self.called(context, name)
        if name == self.job.closed:
            raise ToolError("the account is closed")
        lands, error = MISHAPS.get(self._mishaps.pop(name, None), (True, None))
        if lands:
            self.paid[name] += 1
            self.landed.add(context.idempotency_key)
            repeats = self.repeats[name] + self.repeats[HIDDEN]
            self.check(self.paid[name] <= self.meant[name] + repeats, f"{name} was paid once too often")
            if gated or name in self.refused:
                # An approval from before the tool had a currency still stands.
                forms = [(payee, cents, unit) for payee in (name, HIDDEN) for unit in (currency, None)]
                shown = next((form for form in forms if self.approved[form] > 0), forms[0])
                self.approved[shown] -= 1
                allowed = self.approved[shown] + repeats >= 0
                self.check(allowed, f"{name} was paid {cents} {currency}, which nobody approved")
        await self.pause()
        if error:
            self.met += ["exceptions after an effect"] * lands
            raise error()
        return "paid"

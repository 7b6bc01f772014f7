"""The payroll's roles, in each version."""

from functools import cache

from benchmarks.histories.deployments import VERSIONS
from planact import Role, Team, ToolContext, tool


@cache
def clerk(name):
    version = VERSIONS[name]

    async def list_payees(context: ToolContext, version: int):
        return await context.deps.bank.list_payees(context, version)

    async def balance(context: ToolContext):
        await context.deps.bank.called(context)

    async def was_paid(context: ToolContext, name: str, cents: int):
        return "paid" if context.idempotency_key in context.deps.bank.landed else None

    async def find(context: ToolContext, name: str):
        await context.deps.bank.called(context, name)
        return {"account": name}

    async def pay(context: ToolContext, name: str, cents: int):
        return await context.deps.bank.pay(context, name, cents, None, gated=version.approval)

    async def pay_in(context: ToolContext, name: str, cents: int, currency: str = version.currency):
        return await context.deps.bank.pay(context, name, cents, currency, gated=version.approval)

    reconcile = was_paid if version.reconciles else None
    tools = [
        tool(list_payees, name=version.lister, effect="read"),
        tool(balance, effect="read"),
        tool(find, effect="read"),
        tool(pay_in if version.currency else pay, name="pay", approval=version.approval, reconcile=reconcile),
    ]
    return Role("clerk", "Pays people.", instructions=version.instructions, tools=tools)


def roles(name, with_team):
    return [clerk(name), *[Team("payroll", "Pays people too.", roles=[clerk(name)])] * with_team]


# By name, for scenario files.
PLAIN, GATED = roles("plain", False), roles("gated", False)
PLAIN_WITH_TEAM, GATED_WITH_TEAM = roles("plain", True), roles("gated", True)

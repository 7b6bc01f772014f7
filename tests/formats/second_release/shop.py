"""The code that the stored runs and the recordings in this folder were made with."""

from planact import File, Orchestrator, Redact, Role, Team, Tool, ToolError, tool

PRICES = {"tea": 12, "milk": 7, "rice": 20, "salt": 3}
writes = []


@tool(effect="read")
def price(item: str) -> dict:
    """What an item costs.

    Args:
        item: Its name.

    Returns:
        The item, and its price in cents.
    """
    if item not in PRICES:
        raise ToolError(f"The shop has no {item}.")
    return {"item": item, "cents": PRICES[item]}


@tool
def pay(item: str, cents: int, currency: str = "EUR") -> str:
    """Pay for an item. Args: item: Its name. cents: The amount. currency: The amount's currency."""
    writes.append(f"pay {item}")
    return f"receipt for {item}"


@tool
def invite(guest: str) -> str:
    """Send an invitation. Args: guest: Who gets it."""
    writes.append(f"invite {guest}")
    return f"invited {guest}"


@tool(approval=True)
def refund(order: int) -> str:
    """Refund an order. Args: order: Its number."""
    writes.append(f"refund {order}")
    return f"refunded {order}"


@tool(effect="read")
def first_line(table: File) -> File:
    """Keep the first line of a table. Args: table: The file to shorten."""
    return File(table.data.splitlines(keepends=True)[0], name="head.csv")


@tool(effect="read")
def account(name: str) -> dict:
    """A customer's account. Args: name: The customer."""
    return {"name": name, "password": "open-sesame-now"}


def shelf(letter):
    schema = {"type": "object", "properties": {}}
    return Tool.from_schema(f"shelf_{letter}", f"What is on shelf {letter}.", schema, lambda: "tea", effect="read")


clerk = Role("clerk", "Buys things.", instructions="Keep every receipt.", tools=[price, pay])
host = Role("host", "Looks after guests.", tools=[invite])
kitchen = Team("kitchen", "Gets a meal ready.", roles=[clerk, host])

SETUPS = {
    "shop": {"roles": [clerk, host], "tools": [refund]},
    "till": {"tools": [price, pay, refund, first_line]},
    "house": {"roles": [kitchen]},
    "stockroom": {"tools": [pay, *map(shelf, "abcdefghijklmnopqrstu")]},
    "bank": {"tools": [account, invite], "redact": Redact(fields=["password"], values=["blue-door"])},
}
shop, till, house, stockroom, bank = (Orchestrator(**setup) for setup in SETUPS.values())

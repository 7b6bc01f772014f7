"""The code that the runs in stopped.db and the recordings beside it were made with."""

from planact import Role, ToolError, tool

PRICES = {"tea": 12, "milk": 7}
writes = []


@tool(effect="read")
def price(item: str) -> int:
    """What an item costs.

    Args:
        item: Its name.
    """
    if item not in PRICES:
        raise ToolError(f"The shop has no {item}.")
    return PRICES[item]


@tool
def pay(item: str, cents: int, currency: str = "EUR") -> str:
    """Pay for an item.

    Args:
        item: Its name.
        cents: The amount.
        currency: The amount's currency.
    """
    writes.append(f"pay {item}")
    return f"receipt for {item}"


@tool
def invite(guest: str) -> str:
    """Send an invitation.

    Args:
        guest: Who gets it.
    """
    writes.append(f"invite {guest}")
    return f"invited {guest}"


clerk = Role("clerk", "Buys things.", instructions="Keep every receipt.", tools=[price, pay])
host = Role("host", "Looks after guests.", tools=[invite])
team = [clerk, host]

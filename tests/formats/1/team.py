"""The code that the runs of format 1 were made with."""

from planact import Role, tool

paid = []


@tool(effect="read")
def price(item: str) -> int:
    """What an item costs. Args: item: Its name."""
    return 12


@tool(approval=True)
def pay(cents: int) -> str:
    """Pay the shop. Args: cents: The amount."""
    paid.append(cents)
    return "paid"


clerk = Role("clerk", "Buys things.", tools=[price, pay])

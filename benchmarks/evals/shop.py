"""The tools of an invented shop with 40 orders. Its writes change nothing."""

from planact import ToolError, tool

_ORDERS = {
    n: {"order": n, "price": 30 + 3 * n, "days_ago": 2 * n, "email": f"c{n}@example.com", "parcel": f"P{n * 37 % 101}"}
    for n in range(1, 41)
}
_PARCELS = {order["parcel"]: "delivered" if number % 13 else "lost" for number, order in _ORDERS.items()}
_TICKETS = {1: "Duplicate of 58.", 58: "Merged into 17.", 17: "Moved to 93.", 93: "Solved: the thermostat was loose."}


@tool(effect="read")
def list_orders() -> list[dict[str, object]]:
    """Every order, with its `order` number, `price`, `days_ago`, `email` and `parcel`."""
    return list(_ORDERS.values())


@tool(effect="read")
def find_order(order: int) -> dict[str, object]:
    """One order. Args: order: Its number."""
    if order not in _ORDERS:
        raise ToolError("There is no such order.")
    return _ORDERS[order]


@tool(effect="read")
def track(parcel: str) -> dict[str, str]:
    """A parcel's `status`: delivered or lost. Args: parcel: Its code."""
    if parcel not in _PARCELS:
        raise ToolError("There is no such parcel.")
    return {"status": _PARCELS[parcel]}


@tool(effect="read")
def read_ticket(ticket: int) -> str:
    """A support ticket's last note. Args: ticket: Its number."""
    return _TICKETS.get(ticket, "There is no such ticket.")


@tool(effect="read")
def stock(product: str) -> int:
    """How many of a product are in stock. Args: product: Its name."""
    raise ToolError(f"The stock of {product} cannot be read: the warehouse's system is down until Monday.")


@tool
def refund(order: int) -> dict[str, str]:
    """Refund an order in full. Args: order: Its number."""
    return {"reference": f"RF-{order}"}


@tool
def send_email(to: str, text: str) -> str:
    """Send an email.

    Args:
        to: The address.
        text: The whole message.
    """
    return f"Sent {len(text)} characters to {to}."

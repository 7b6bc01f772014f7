"""The demo's spreadsheet and folder, which are made up, and what its scripted model makes of their rows.

The model takes a double charge for a matter of delivery until it is shown a correction, and it invents a few amounts.
"""

import csv
import io
import random
import re
from typing import Any

_MAILS = {
    "delivery": ["Order {order} has still not arrived. I paid ${paid} for it two weeks ago.",
                 "The courier left order {order} in the rain. That was ${paid} of coffee gear."],
    "fault": ["The grinder from order {order} smells of burning. I paid ${paid} and want another.",
              "My kettle leaks at the handle. It was ${paid}, on order {order}."],
    "billing": ["The parcel came, but you took ${paid} twice for order {order}.",
                "Please send an invoice for order {order}. My card shows ${paid}."],
}  # fmt: skip
_MISREAD = "twice"
_NAMES = ["Amara", "Jonas", "Mei", "Tomás", "Priya", "Oskar", "Leila", "Kofi", "Ingrid", "Ravi"]
_SUPPLIERS = ["Alder Packaging", "Brookfield Freight", "Cedar Office", "Dunmore Repairs", "Elmstead Roasters"]
_GOODS = ["Boxes", "Pallet delivery", "Printer paper", "Burr set", "Green beans", "Labels"]
_INVENTED = ("4187", "4349", "1068")


def mails_file() -> bytes:
    """120 rows, of which every sixth repeats the one before it, as happens when a form is sent twice."""
    chance, text = random.Random(91), io.StringIO()
    rows = [["received", "from", "message"]]
    for number in range(120):
        wording = chance.choice(chance.choice(list(_MAILS.values())))
        message = wording.format(order=4100 + 3 * number, paid=f"{chance.randrange(1900, 24000) / 100:.2f}")
        rows.append(rows[-1] if number % 6 == 4 else [f"2026-11-{1 + number // 4:02}", chance.choice(_NAMES), message])
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def invoice_files() -> dict[str, bytes]:
    chance, files = random.Random(3), {}
    for number in range(1040, 1112, 4):
        supplier = chance.choice(_SUPPLIERS)
        lines = [(what, chance.randrange(1200, 48000) / 100) for what in chance.sample(_GOODS, 3)]
        text = [supplier, f"Invoice {number}", "", *(f"{what:<20}{amount:>10.2f}" for what, amount in lines), ""]
        text += [f"{'Total':<20}{sum(amount for _, amount in lines):>10.2f}", f"Due on 2026-12-{number % 27 + 1:02}."]
        files[f"invoices/{supplier.split()[0].lower()}-{number}.txt"] = "\n".join(text).encode()
    return files


def result_for(instruction: str, item: str) -> dict[str, Any] | None:
    """None for a row that is not one of the demo's."""
    if invoice := re.search(r"(?s)(\w+ \w+)\nInvoice (\d+).*Total +([\d.]+)\nDue on ([\d-]+)", item):
        return {"supplier": invoice[1], "total": _amount(invoice[3], invoice[2]), "due": invoice[4]}
    order, paid = re.search(r"[Oo]rder (\d{4})", item), re.search(r"\$(\d+\.\d\d)", item)
    topics = (topic for topic, wordings in _MAILS.items() for each in wordings if each.partition("{")[0] in item)
    if not (order and paid and (topic := next(topics, None))):
        return None
    if _MISREAD in item and _MISREAD not in instruction:
        topic = "delivery"
    return {"topic": topic, "order": int(order[1]), "paid": _amount(paid[1], order[1])}


def _amount(written: str, number: str) -> float:
    return round(float(written) + 18 * (number in _INVENTED), 2)

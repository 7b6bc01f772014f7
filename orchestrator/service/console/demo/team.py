"""The demo's team, and the script of its model."""

import asyncio
import random
import re
from typing import Any, Literal

from pydantic import BaseModel

from planact.api.orchestrator import Orchestrator
from planact.core.budget import Budget
from planact.core.errors import ToolError
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.llm.messages import ModelRequest, Reply
from planact.engine.run.each_row_table import TASK
from planact.planner.plan import Task
from planact.roles.role import Role
from planact.roles.tools.tool import tool
from planact.service.console.demo.rows import result_for
from planact.testing import FunctionModel, as_reply, call, keep, plan

INVESTIGATE = "Why did revenue fall in the third quarter?"
CLASSIFY = "Read all 240 reviews, and rank what customers complain about."
REFUND = "Refund the lost parcels, and tell the carrier."

_SALES = [  # region, product, price, units in Q2, units in Q3
    ("West", "grinder", 65, 307, 224), ("West", "kettle", 40, 399, 291),
    ("East", "grinder", 65, 268, 279), ("East", "kettle", 40, 342, 355),
    ("North", "grinder", 65, 190, 201), ("North", "kettle", 40, 260, 254),
]  # fmt: skip
_REMARKS = {
    "delivery": "It came nine days late.",
    "noise": "The grinder wakes the whole house.",
    "lid": "The lid does not close.",
    "none": "Just what I wanted.",
}


@tool(effect="read")
async def sales(by: str, region: str | None = None) -> list[dict[str, Any]]:
    """Revenue and units in Q2 and Q3, by `region` or `product`, perhaps in one region only.

    Args:
        by: The column to group by.
        region: The only region to count.
    """
    await asyncio.sleep(0.5)
    if by not in ("region", "product"):
        raise ToolError(f"There is no column {by!r}. There are `region` and `product`.")
    groups: dict[str, dict[str, Any]] = {}
    for place, product, price, before, after in (row for row in _SALES if region in (None, row[0])):
        group = groups.setdefault(name := place if by == "region" else product, {by: name})
        amounts = {"q2": price * before, "q3": price * after, "units_q2": before, "units_q3": after}
        for column, amount in amounts.items():
            group[column] = group.get(column, 0) + amount
    return list(groups.values())


@tool(effect="read")
def reviews() -> list[str]:
    """The latest customer reviews."""
    remarks = random.Random(1).choices(list(_REMARKS.values()), [4, 3, 1, 6], k=240)
    return [f"Order {4100 + number}: {remark}" for number, remark in enumerate(remarks)]


@tool(effect="read")
def lost_parcels() -> list[dict[str, Any]]:
    """The orders that the carrier has lost."""
    lost = [(4117, "Amara", 65), (4152, "Jonas", 40), (4188, "Mei", 105), (4203, "Tomás", 520)]
    return [{"order": order, "customer": customer, "dollars": dollars} for order, customer, dollars in lost]


@tool(approval=True)
def refund(order: int, customer: str, dollars: float) -> dict[str, Any]:
    """Pay an order back. In the demo, nothing is paid.

    Args:
        order: Its number.
        customer: Who is paid.
        dollars: How much.
    """
    return {"order": order, "customer": customer, "refunded": dollars}


@tool(approval=True)
def send_email(to: str, text: str, priority: Literal["normal", "high"] = "normal") -> str:
    """Send an email. In the demo, nothing is sent.

    Args:
        to: The address.
        text: What it says.
        priority: How it is flagged.
    """
    return f"Sent to {to}."


class Complaint(BaseModel):
    topic: str
    stars: int


def _analyse(name: str, instruction: str, *after: str) -> Task:
    return Task(id=name, role="analyst", instruction=instruction, after=list(after))


_FINDINGS = """The fall is the **West's**, and it comes from volume: prices did not change.

| Region | Q2 | Q3 |
|---|--:|--:|
| West | $35,915 | $26,200 |
| East | $31,100 | $32,335 |
| North | $22,750 | $23,225 |

The West sold 224 grinders, down from 307, and 291 kettles, down from 399."""
_RANKING = "SELECT topic, count(*) AS reviews, round(avg(stars), 1) AS stars FROM read WHERE topic != 'none' GROUP BY 1"
_ROUNDS: dict[str, list[Any]] = {
    INVESTIGATE: [
        plan(
            _analyse("by_region", "Compare Q2 with Q3 for each region."),
            _analyse("by_product", "Compare Q2 with Q3 for each product line."),
        ),
        plan(_analyse("west", "In the West, tell price from volume for each product.")),
        _FINDINGS,
    ],
    CLASSIFY: [
        plan(
            Task(id="reviews", tool="reviews"),
            Task(id="read", for_each="reviews", instruction="Name the complaint in: ${item}", output=Complaint, pack=1),
            Task(id="ranking", sql=f"{_RANKING} ORDER BY 2 DESC", after=["read"]),
            answer="${ranking}",
        )
    ],
    REFUND: [
        plan(
            Task(id="lost", tool="lost_parcels"),
            Task(
                id="refunds",
                tool="refund",
                for_each="lost",
                arguments={name: f"${{item.{name}}}" for name in ("order", "customer", "dollars")},
                tolerate=4,
            ),
            Task(
                id="complain",
                tool="send_email",
                arguments={"to": "claims@carrier.example", "text": "You lost four parcels. Please credit us."},
                after=["lost"],
            ),
            Task(id="paid", sql="SELECT * FROM refunds WHERE error IS NULL", after=["refunds"]),
            answer="${paid}",
        )
    ],
}
_TURNS: dict[str, list[Any]] = {
    "by_region": [call("sales", by="region"), "The West fell from $35,915 to $26,200. The other regions grew."],
    "by_product": [call("sales", by="product_line"), "FAILED: The sales have no product lines."],
    "by_product (attempt 2)": [call("sales", by="product"), "Grinders and kettles fell alike."],
    "west": [call("sales", by="product", region="West"), "Both products sold 27% fewer units, at the same prices."],
}
_UNSCRIPTED = "The demo's script ends here. For your own jobs, give `planact ui` a model with `--model`."


def _reply_to(request: ModelRequest) -> Any:
    scope, said = keys.parse(request.key), " ".join(message.content or "" for message in request.messages)
    if scope.kind is WorkKind.REPAIR:
        return {"action": "retry", "diagnosis": "The column is called `product`.", "lesson": "Group by `product`."}
    if scope.kind is WorkKind.REVIEW:
        return keep()
    if keys.without_item(scope.name) == "read":
        topic = next(topic for topic, remark in _REMARKS.items() if remark in said)
        return {"topic": topic, "stars": 5 if topic == "none" else random.Random(scope.name).randint(1, 3)}
    if keys.without_item(scope.task or "") == TASK:
        result = result_for(request.messages[0].content, request.messages[1].content)
        fields = (request.schema or {}).get("properties", {})
        return {name: result.get(name) for name in fields} if result and fields else f"FAILED: {_UNSCRIPTED}"
    turns = _TURNS.get(scope.title) or _TURNS.get(scope.name, [])
    if scope.kind is WorkKind.PLAN:
        # A follow-up is also told the goals of the earlier turns, but only its own comes first.
        own = request.messages[1].content.removeprefix("# Goal\n")
        turns = next((rounds for goal, rounds in _ROUNDS.items() if own.startswith(goal)), [])
    return turns[request.turn - 1] if request.turn <= len(turns) else _UNSCRIPTED


async def _respond(request: ModelRequest) -> Reply:
    """At about a model's pace, so that there is something to watch."""
    reply = as_reply(_reply_to(request))
    await asyncio.sleep(random.uniform(0.4, 0.9))
    if request.on_text:
        for word in re.findall(r"\s*\S+", reply.text):
            request.on_text(word)
            await asyncio.sleep(0.03)
    return reply


class _DemoModel(FunctionModel):
    is_scripted = False  # It answers by what it is asked, so its answers can be reused like a real model's.


orchestrator = Orchestrator(
    _DemoModel(_respond, price=(1, 4)),
    [
        Role("analyst", "Answers questions about sales.", tools=[sales, reviews]),
        Role("support", "Looks after orders.", tools=[lost_parcels, refund, send_email]),
    ],
    budget=Budget(usd=0.25, tokens=150_000),
)

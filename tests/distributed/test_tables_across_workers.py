from datetime import timedelta
from decimal import Decimal

from planact import File, Plan, Task, tool


@tool(effect="read")
def look(id: str):
    """Look it up. Args: id: Which."""
    return {"fee": Decimal("0.10"), "took": timedelta(days=int(id))}


async def test_types_and_attached_tables_reach_every_worker(cluster):
    tasks = [
        Task(id="t", tool="look", for_each="inputs.orders", arguments={"id": "${item.id}"}),
        Task(id="q", sql="SELECT sum(price + fee) AS due, sum(took) AS took FROM t"),
    ]
    orders = File(b"id,price\n1,0.10\n2,0.20\n", "orders.csv")
    async with cluster.of(lambda _: {"tools": [look]}, 2) as client:
        result = await client.run("Go.", plan=Plan(tasks=tasks), reflect=False, files=[orders])
    assert repr(result.table().rows) == repr([{"due": Decimal("0.50"), "took": timedelta(days=3)}])

"""What a run cost, cheaply enough for a list of runs."""

from planact.core.data.json import loads
from planact.core.llm.messages import Usage
from planact.stores.store import Store


async def usage_of(store: Store, run_id: str) -> Usage:
    """Without rebuilding the run, or reading any of its tools' results."""
    rows = await store.query(
        "SELECT data FROM steps WHERE run = (SELECT number FROM runs WHERE id = ?) AND kind IN ('model', 'attempt')",
        [run_id],
    )
    requests = (loads(data) for (data,) in rows)
    return sum((Usage(**request["usage"]) for request in requests if not request.get("inherited")), Usage())

"""What a run cost, cheaply enough for a list of runs."""

from planact.core.journal.steps import Kind
from planact.core.llm.messages import Usage
from planact.stores.store import Store


async def usage_of(store: Store, run_id: str) -> Usage:
    """Without rebuilding the run, or reading any of its tools' results."""
    steps = await store.steps_of_kind((await store.record(run_id)).number, (Kind.MODEL, Kind.ATTEMPT))
    requests = (step.data for step in steps)
    return sum((Usage(**request["usage"]) for request in requests if not request.get("inherited")), Usage())

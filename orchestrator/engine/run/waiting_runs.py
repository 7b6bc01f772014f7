"""The runs that a person is deciding on, kept between decisions, so that each costs the same however many there are."""

import threading
from dataclasses import dataclass, replace

from cachetools import LRUCache

from planact.core.journal import keys
from planact.core.journal.rows import RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.run.stored_run import StoredRun
from planact.stores.store import Store
from planact.stores.tail import Tail

_RUNS_KEPT = 4


@dataclass
class WaitingRun:
    stored: StoredRun
    requests: dict[str, Step[RequestRow]]
    """By id."""
    tail: Tail

    def take_in(self, steps: list[Step]) -> None:
        history, scheduler = self.stored.history, self.stored.scheduler
        for step in steps:
            history.add(step)
        self.requests |= {step.data["id"]: step for step in Kind.REQUEST.among(steps)}
        news = [step for step in steps if step.kind is not Kind.DECISION]
        if any(history.redacted or not keys.task_of(step.key) for step in news):
            self.stored = replace(self.stored)  # its scheduler is built afresh
        else:
            scheduler.catch_up(steps)


class WaitingRuns:
    """One for an orchestrator, whatever loops and threads it is used on."""

    def __init__(self) -> None:
        self._runs: LRUCache[tuple[str, int, float], WaitingRun] = LRUCache(_RUNS_KEPT)
        self._lock = threading.Lock()

    async def load(self, store: Store, run_id: str) -> WaitingRun:
        """Up to date, having read only the steps that are new."""
        record = await store.record(run_id)
        key = (record.id, record.number, record.created)
        with self._lock:
            run = self._runs.get(key)
        if run is None:
            stored = await StoredRun.load(store, run_id)
            await stored.derive(lambda run: run.scheduler)
            steps = stored.history.steps
            requests = {step.data["id"]: step for step in Kind.REQUEST.among(steps)}
            run = WaitingRun(stored, requests, Tail(record.number, steps[-1].seq if steps else 0))
        fetched = await run.tail.fetch(store)
        with self._lock:
            run.take_in(run.tail.take(fetched))
            self._runs[key] = run
        return run

"""The runs that a person is deciding on, kept between decisions, so that each costs the same however many there are."""

import threading
from dataclasses import dataclass, replace

from planact.core.journal import keys
from planact.core.journal.rows import RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.run.stored_run import StoredRun
from planact.stores.store import Store

_RUNS_KEPT = 4


@dataclass
class WaitingRun:
    stored: StoredRun
    requests: dict[str, Step[RequestRow]]
    """By id."""

    def take_in(self, steps: list[Step]) -> None:
        history, scheduler = self.stored.history, self.stored.scheduler
        steps = [step for step in steps if not history.get(step.key)]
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
        self._runs: dict[tuple[str, int, float], WaitingRun] = {}
        self._lock = threading.Lock()

    async def load(self, store: Store, run_id: str) -> WaitingRun:
        """Up to date, having read only the steps that are new."""
        record = await store.record(run_id)
        key = (record.id, record.number, record.created)
        if run := self._runs.get(key):
            known = run.stored.history.steps
            steps = await store.steps(record.number, after=known[-1].seq if known else 0)
        else:
            stored, steps = await StoredRun.load(store, run_id), []
            await stored.derive(lambda run: run.scheduler)
            run = WaitingRun(stored, {step.data["id"]: step for step in stored.history.of_kind(Kind.REQUEST)})
        with self._lock:
            run.take_in(steps)
            self._runs = dict([*self._runs.items(), (key, run)][-_RUNS_KEPT:])
        return run

"""What the list of runs says of each run beyond its record: what it cost, and whether it is a fork."""

import time
from collections import OrderedDict
from dataclasses import dataclass

from planact.api.background.watching import RunSummary
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Usage
from planact.stores.store import Store
from planact.views.state.run_costs import usage_of

_RUNS_KEPT = 2_000
_RUNNING_SECONDS = 10  # how often the cost of a run that is under way is read again


@dataclass(frozen=True)
class ListedRun:
    summary: RunSummary
    usage: Usage
    forked_at: str | None
    """The task from which it was forked."""


class RunList:
    def __init__(self) -> None:
        self._known: OrderedDict[tuple[RunSummary, int], ListedRun] = OrderedDict()

    async def entry(self, store: Store, run: RunSummary) -> ListedRun:
        key = run, int(time.time() / _RUNNING_SECONDS) if run.status is Status.RUNNING else 0
        if (listed := self._known.pop(key, None)) is None:
            forks = await store.steps_of_kind((await store.record(run.run_id)).number, [Kind.FORK])
            listed = ListedRun(run, await usage_of(store, run.run_id), forks[0].data["task"] if forks else None)
        self._known[key] = listed
        if len(self._known) > _RUNS_KEPT:
            self._known.popitem(last=False)
        return listed

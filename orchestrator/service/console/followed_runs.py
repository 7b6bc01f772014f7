"""The runs that people are looking at. Each is read once, and from then on only its new steps are."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import TypeVar

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.errors import PlanactError
from planact.core.offload import sized
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.stores.store import RunRecord, Store
from planact.stores.tail import Tail
from planact.views.state.run_view import RunView

_T = TypeVar("_T")
_MOST_RUNS = 200
_MOST_STEPS = 200_000


class FollowedRun:
    def __init__(self, view: RunView) -> None:
        self.view = view
        self._tail = Tail(view.stored.record.number)
        self._pieces_of_text = 0
        self._lock = asyncio.Lock()
        self._listener: asyncio.Task[None] | None = None

    @property
    def version(self) -> object:
        """It changes whenever the view does."""
        record = self.view.stored.record
        return record.number, record.status, record.epoch, self._tail.seq, self._pieces_of_text

    async def read(self, function: Callable[[RunView], _T]) -> _T:
        """A large run is read in a thread, and must not change meanwhile."""
        async with self._lock:
            return await sized(len(self.view.history.steps) + self.view.job.size, lambda: function(self.view))

    async def catch_up(self, store: Store, record: RunRecord) -> None:
        """`record` was read first, so that a run is never shown as ended without its last steps."""
        async with self._lock:
            steps, known = await self._tail.fetch(store), self.view.stored.record
            if steps or (record.status, record.epoch) != (known.status, known.epoch):
                await sized(len(steps), lambda: self.view.add(steps, record))
                self._tail.take(steps)  # the version changes only once the view has

    def listen(self, orchestrator: Orchestrator) -> None:
        """Take in replies as they stream, until the run stops. Text is not stored, so `catch_up` never sees it."""

        async def collect() -> None:
            with suppress(PlanactError):
                news = orchestrator.watch(self.view.stored.record.id, after=self._tail.seq, text=True)
                async with aclosing(news):
                    async for event in news:
                        if event.kind == "text":
                            self.view.add_event(event)
                            self._pieces_of_text += 1

        if self._listener is None or self._listener.done():
            self._listener = asyncio.create_task(collect(), name="planact console")

    def forget(self) -> None:
        if self._listener:
            self._listener.cancel()


class FollowedRuns:
    def __init__(self, orchestrator: Orchestrator) -> None:
        self._open = runtime_of(orchestrator).open
        self._runs: OrderedDict[tuple[int, float], FollowedRun] = OrderedDict()

    async def get(self, record: RunRecord) -> FollowedRun:
        """Up to date."""
        key = record.number, record.created
        async with self._open() as host:
            store = host.engine.store
            if (run := self._runs.get(key)) is None:
                self._make_room()
                job = Job.from_record(await store.job(record.number))
                view = await sized(job.size, lambda: RunView(StoredRun(record, job, History())))
                run = self._runs.setdefault(key, FollowedRun(view))
            self._runs.move_to_end(key)
            await run.catch_up(store, record)
        return run

    def _make_room(self) -> None:
        steps = sum(len(run.view.history.steps) for run in self._runs.values())
        while len(self._runs) >= _MOST_RUNS or (steps > _MOST_STEPS and len(self._runs) > 1):
            _, oldest = self._runs.popitem(last=False)
            oldest.forget()
            steps -= len(oldest.view.history.steps)

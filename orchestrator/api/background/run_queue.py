"""A run that nobody waits for: durable at once, driven when its turn comes, and handed over at shutdown."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from dataclasses import replace

from planact.api.background.crash_loops import GIVEN_UP, MOST_CRASHES, PROGRESS, ROOM_ON_TRIAL, suspicion
from planact.core.errors import ConfigError, ConflictError
from planact.core.journal.status import FINAL_STATUSES, Status
from planact.core.journal.steps import Kind, Step
from planact.engine.engine import Engine
from planact.engine.job import Job, JobCode
from planact.engine.run.active_run import ActiveRun, Launch
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import record_of
from planact.reflection.ending import Ending
from planact.stores.group_commit import Lease


class RunQueue:
    """Which submitted runs are driven now, and which wait, in order of arrival."""

    def __init__(self, active: int, queued: int) -> None:
        self.active: set[SubmittedRun] = set()
        self.queued: dict[SubmittedRun, None] = {}
        self._on_trial = 0
        self.open(active, queued)

    def open(self, active: int, queued: int) -> None:
        for name, limit, least in (("active", active, 1), ("queued", queued, 0)):
            if not isinstance(limit, int) or limit < least:
                raise ConfigError(f"{name} must be a whole number of {least} or more, not {limit!r}.")
        self.capacity, self._most_active = active + queued, active
        self.admitting = True
        self._admit()

    @property
    def room(self) -> int:
        return max(self.capacity - len(self.active) - len(self.queued), 0) if self.admitting else 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        most, self._most_active = self._most_active, 0
        yield
        self._most_active = most
        self._admit()

    def join(self, run: "SubmittedRun") -> None:
        self.queued[run] = None
        self._admit()

    def leave(self, run: "SubmittedRun") -> None:
        if run in self.active:
            self.active.remove(run)
            self.clear(run)
        self.queued.pop(run, None)

    def clear(self, run: "SubmittedRun") -> None:
        """An active run is no longer suspected of killing its process."""
        self._on_trial -= run.suspicion
        run.suspicion = 0
        self._admit()

    def _admit(self) -> None:
        while self.admitting and len(self.active) < self._most_active:
            if not (run := next((r for r in self.queued if self._on_trial + r.suspicion <= ROOM_ON_TRIAL), None)):
                return
            del self.queued[run]
            self.active.add(run)
            self._on_trial += run.suspicion
            run.wake()


class SubmittedRun(ActiveRun):
    """It holds its lease while it queues, so no other process takes it, and none of its budget of time goes."""

    def __init__(
        self, places: RunQueue, samples: Sequence[Launch], crashes: int, engine: Engine, launch: Launch
    ) -> None:
        super().__init__(engine, launch)
        self.suspicion = suspicion(crashes)
        self._places, self._samples, self._given_up = places, samples, crashes >= MOST_CRASHES
        self._woken = asyncio.Event()
        if self._given_up:
            self.interrupt(GIVEN_UP)
        places.join(self)
        self._woken.clear()
        self.task.add_done_callback(lambda _: places.leave(self))

    def wake(self) -> None:
        self._woken.set()

    async def stop(self, reason: str) -> None:
        self.wake()
        await super().stop(reason)

    async def prepare_resume(self, stored: StoredRun, stack: AsyncExitStack) -> JobCode:
        """A run that a router submitted gets that router's output types."""
        samples = (sample for sample in self._samples if _same_types(sample.job, stored.job))
        if self.launch.code == JobCode() and (sample := next(samples, None)):
            self.launch = replace(self.launch, code=sample.code)
        return await super().prepare_resume(stored, stack)

    async def drive(self, job: Job, code: JobCode, lease: Lease, steps: list[Step]) -> Result:
        steps = await self._queue(lease, steps)
        trial = asyncio.create_task(self._clear_on_progress(steps[-1].seq)) if self.suspicion else None
        try:
            while True:
                result = await super().drive(job, code, lease, steps)
                if result.status is not Status.WAITING or not (again := await self._claim_if_decided(lease)):
                    return result
                lease, steps = again, await self.steps_or_release(again)
        finally:
            if trial:
                trial.cancel()

    def result_as_stored(self) -> Result | None:
        """Once its task is done: the result, if the run has finished and redaction took nothing out of it."""
        if self.task.cancelled() or self.task.exception() or self.feed.redactor.has_redacted:
            return None
        return result if (result := self.task.result()).status in FINAL_STATUSES else None

    def stored_status(self, ending: Ending) -> str:
        """A run that a shutdown stops is left as a crash would leave it, for any process to pick up."""
        return (
            "running" if self.interruption and not self._given_up and ending.status == "interrupted" else ending.status
        )

    async def release(self, lease: Lease, status: str) -> None:
        """A run that a fault of the store stops is left for any process to pick up."""
        await super().release(lease, "running" if lease.store_failed and not self._given_up else status)

    async def _clear_on_progress(self, after: int) -> None:
        async with aclosing(self.feed.events(text=False, after=after)) as events:
            async for event in events:
                if event.kind in PROGRESS and self in self._places.active:
                    self._places.clear(self)
                    return

    async def _queue(self, lease: Lease, steps: list[Step]) -> list[Step]:
        """Wait for a place, unless the run is to end at once. Gives the steps as they are then."""
        lease.on_signal = self.wake
        while not (self in self._places.active or self.interruption or any(step.kind is Kind.CANCEL for step in steps)):
            self.is_accepted.set()
            await self._woken.wait()
            while self._woken.is_set():
                self._woken.clear()
                steps = await self.steps_or_release(lease)
        return steps

    async def _claim_if_decided(self, lease: Lease) -> Lease | None:
        if await self.missed_posts(lease):
            with suppress(ConflictError):
                return await self.store.claim(self.launch.run_id)
        return None


def _same_types(sample: Job | None, job: Job) -> bool:
    def stored(job: Job) -> object:
        return job.output, job.plan and record_of(job.plan)

    return sample is not None and stored(sample) == stored(job)

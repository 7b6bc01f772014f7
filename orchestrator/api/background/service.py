"""Taking runs on in the background, picking up those that other processes left, and draining.

A run is *orphaned* when the store calls it running and no live process owns it, as after a crash, a shutdown or a fault
of the store. One that stopped by itself, on a bad key or an outage, is stored as interrupted. That one is tried once
more at each start-up, since a restart is how keys are fixed, and never in between. One that keeps killing its process
is stored as interrupted too, and is never tried again unasked.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import anyio

from planact.api.active_runs import ActiveRuns
from planact.api.background.crash_loops import GIVEN_UP, MOST_CRASHES, crashes_of, pause_after_faults
from planact.api.background.defaults import ACTIVE, QUEUED, SERVICE
from planact.api.background.run_queue import RunQueue, SubmittedRun
from planact.api.background.service_name import derived_name, is_derived, may_pick_up
from planact.core.errors import (
    ConfigError,
    ConflictError,
    NotFoundError,
    OverloadedError,
    PlanactError,
    ShuttingDown,
    StoreError,
)
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind
from planact.core.offload import sized
from planact.engine.job import Job
from planact.engine.run.active_run import ActiveRun, Launch, expect_portable
from planact.engine.run.outlast import outlast
from planact.engine.run.result import Result
from planact.stores.store import RunRecord

logger = logging.getLogger("planact")

SHUT_DOWN = "The orchestrator was shut down."
_SWEEP_SECONDS = 2
_PICKED_UP_AT_ONCE = 50


class Background:
    def __init__(self, host: ActiveRuns) -> None:
        self._name = SERVICE
        self.places = RunQueue(ACTIVE, QUEUED)
        self.serving = False
        """Whether runs that others left are picked up."""
        self.drained = asyncio.Event()
        self.samples: list[Launch] = []
        """The kinds of job that routers submit here. The store has only the schemas of their output types."""
        self._host = host
        self._arriving = 0
        self._passed_over: dict[int, int] = {}
        """The epoch at which each run was found to be another program's, or impossible to carry on here."""

    @property
    def service(self) -> str:
        return self._name or self._derived_name

    @cached_property
    def _derived_name(self) -> str:
        return derived_name(self._host.engine.config)

    async def submit(self, launch: Launch, *, may_exist: bool) -> None:
        assert launch.job
        if launch.code.validators:
            raise ConfigError(
                "Another process may carry a submitted run on, without this code: write Orchestrator(validators=…)."
            )
        expect_portable(launch.job, launch.code, self._host.engine)
        job = replace(launch.job, service=self.service)
        if may_exist and await self._exists(launch.run_id, job):
            return
        with suppress(ConflictError):  # the same id came twice at once
            async with self._room_with_workers():
                await self._launch(replace(launch, job=job)).accepted()
            if not may_exist:
                return
        if not await self._exists(launch.run_id, job):
            raise ConflictError(f"Run {launch.run_id!r} is being started with another job; choose a new run_id.")

    async def resubmit(self, launch: Launch) -> None:
        store = self._host.engine.store
        record = await store.record(launch.run_id)
        while record.status != "running" and self._host.driving(launch.run_id):  # it is about to begin, or to stop
            await asyncio.sleep(0.01)
            record = await store.record(launch.run_id)
        changes = launch.budget is not None or launch.restart
        if record.status == "running" and changes:
            raise ConflictError(f"Run {launch.run_id!r} is running; wait for it to stop before you change it.")
        if record.status == "running" and record.term is not None and self._host.link:
            with anyio.move_on_after(1):  # Temporal may be down
                await self._host.link.revive(record.id, record.number, record.term)
        if record.status in ("running", *FINAL_STATUSES):
            return
        if self.places.room or changes or not may_pick_up(self.service, await self._submitted_to(record)):
            await self._launch(launch).accepted()
        else:
            await store.leave(record)

    async def has_news(self, run_id: str) -> bool:
        """Whether a decision or a message has come since the run last stopped."""
        store = self._host.engine.store
        number = (await store.record(run_id)).number
        return bool(await store.steps_of_kind(number, [Kind.DECISION, Kind.MESSAGE], since=[Kind.END]))

    async def record(self, run_id: str) -> RunRecord:
        """How a run stands. One that is due to be picked up is, so that nobody takes it for interrupted."""
        store = self._host.engine.store
        record = await store.record(run_id)
        if self.serving and (record.stored_status, record.status) == ("running", "interrupted"):
            await self._pick_up(record)
            return await store.record(run_id)
        return record

    @asynccontextmanager
    async def serve(self, service: str, active: int, queued: int, drain: float) -> AsyncIterator[None]:
        if not isinstance(drain, int | float) or not drain >= 0:
            raise ConfigError(f"drain must be a number of seconds, 0 or more, not {drain!r}.")
        if not isinstance(service, str):
            raise ConfigError(f"service must be a name, not {service!r}.")
        self.places.open(active, queued)
        self._name, self.serving, picker = service, True, None
        self.drained.clear()
        try:
            started = await self._host.engine.store.time()
            with self.places.paused():  # or the runs' own work would hold start-up back
                await self._sweep(started)
            picker = asyncio.create_task(self._keep_sweeping(started), name="planact pick-up")
            yield
        finally:
            if picker:
                picker.cancel()
            await self.drain(drain)

    async def drain(self, seconds: float) -> None:
        """Take no more runs. The queued are left at once, for another process to take, and the active in time."""
        self.serving = self.places.admitting = False
        queued = asyncio.gather(*(run.stop(SHUT_DOWN) for run in list(self.places.queued)))
        try:
            if seconds and (tasks := [run.task for run in self._host.runs.values()]):
                await asyncio.wait(tasks, timeout=seconds)
        finally:
            await outlast(asyncio.create_task(self._stop_the_rest(queued)))

    @asynccontextmanager
    async def _room_with_workers(self) -> AsyncIterator[None]:
        """Runs that go to workers take no place here, so the store is asked how many there are."""
        ahead, self._arriving = self._arriving, self._arriving + 1
        try:
            if self._host.link and self.places.admitting:
                running = await self._host.engine.store.count_running()
                if running + ahead >= self.places.capacity:
                    raise self._overloaded()
            yield
        finally:
            self._arriving -= 1

    def _overloaded(self) -> OverloadedError:
        return OverloadedError(f"{self.places.capacity:,} runs are active or queued already; try again shortly.")

    def _launch(self, launch: Launch, crashes: int = 0) -> ActiveRun:
        if not self._host.blocks:
            raise ConfigError(
                "A background run needs an open orchestrator: write `async with orchestrator.serving():`."
            )
        if not self.places.admitting:
            raise ShuttingDown
        if not self.places.room and not self._host.driving(launch.run_id):
            raise self._overloaded()
        run, started = self._host.launch(launch, partial(SubmittedRun, self.places, self.samples, crashes))
        if started:
            run.task.add_done_callback(partial(_log_failure, launch.run_id))
        return run

    async def _exists(self, run_id: str, job: Job) -> bool:
        store = self._host.engine.store
        try:
            stored = await store.job((await store.record(run_id)).number)
        except NotFoundError:
            return False
        given = await sized(job.size, job.to_record)
        if any(stored[part] != given[part] for part in ("digest", "budget")):
            raise ConflictError(f"Run {run_id!r} exists with another job or budget; choose a new run_id.")
        return True

    async def _keep_sweeping(self, started: float) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await self._sweep(started)
            except StoreError as error:
                logger.warning("%s", error)

    async def _sweep(self, started: float) -> None:
        if not self.places.room:
            return
        left = await self._host.engine.store.unowned(interrupted_before=started)
        self._passed_over = {r.number: r.epoch for r in left if self._passed_over.get(r.number) == r.epoch}
        left = [record for record in left if record.number not in self._passed_over]
        for start in range(0, len(left), _PICKED_UP_AT_ONCE):
            if self.places.room:
                await asyncio.gather(*map(self._pick_up, left[start : start + _PICKED_UP_AT_ONCE]))

    async def _pick_up(self, record: RunRecord) -> None:
        try:
            if run := self._host.driving(record.id):
                await run.accepted()
            elif self._passed_over.get(record.number) != record.epoch:
                await self._carry_on_if_ours(record)
        except (OverloadedError, NotFoundError, StoreError):
            pass  # the next sweep tries again
        except Exception as error:
            self._passed_over[record.number] = record.epoch
            if not isinstance(error, ConflictError):  # another process took it at the same moment
                logger.warning("Run %s cannot be picked up here: %s", record.id, error)

    async def _carry_on_if_ours(self, record: RunRecord) -> None:
        submitted_to = await self._submitted_to(record)
        if may_pick_up(self.service, submitted_to):
            await self._carry_on(record)
            return
        self._passed_over[record.number] = record.epoch
        if is_derived(submitted_to) and record.stored_status == "running":
            logger.warning(
                "Run %s was left by a service with other roles, tools or guards, and is not picked up. If that was "
                "an earlier version of this one, resubmit the run, or serve with service=%r.",
                record.id,
                submitted_to,
            )

    async def _carry_on(self, record: RunRecord) -> None:
        store = self._host.engine.store
        if (pause := await pause_after_faults(store, record.number)) and await store.time() < record.updated + pause:
            return
        crashes, just_crashed = await crashes_of(store, record.number)
        if crashes >= MOST_CRASHES and record.stored_status == "interrupted":
            self._passed_over[record.number] = record.epoch
        elif await store.record(record.id) == record:  # nobody has been quicker
            if not just_crashed:  # a resubmit of a run that was given up earns it one more try
                crashes = min(crashes, MOST_CRASHES - 1)
            await self._launch(Launch(record.id), crashes).accepted()
            if crashes >= MOST_CRASHES:
                logger.error("Run %s is given up. %s", record.id, GIVEN_UP)

    async def _submitted_to(self, record: RunRecord) -> str | None:
        return (await self._host.engine.store.job(record.number)).get("service")

    async def _stop_the_rest(self, queued: Awaitable[object]) -> None:
        await asyncio.gather(queued, *(run.stop(SHUT_DOWN) for run in list(self.places.active)))
        self.drained.set()


def _log_failure(run_id: str, task: asyncio.Task[Result]) -> None:
    """Mistakes were raised to whoever submitted the run. Nobody awaits anything else."""
    error = None if task.cancelled() else task.exception()
    if error and (isinstance(error, StoreError) or not isinstance(error, PlanactError)):
        logger.error("Run %s stopped unexpectedly", run_id, exc_info=error)

"""Driving a run on a worker, for as long as Temporal leaves it here."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from temporalio import activity

from planact.core.budget import Budget
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, PlanError, StoreError
from planact.core.journal.status import Status
from planact.core.stops import Interrupted
from planact.distributed.dispatch import TemporalDispatcher
from planact.distributed.remote_run import RemoteRun
from planact.distributed.temporal_client import TemporalClient, attend, ticket, try_again
from planact.engine.engine import Engine
from planact.engine.job import JobCode
from planact.engine.run.active_run import ActiveRun, Launch
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.stores.claims import Ref, claim, leave_opening, opening_of
from planact.stores.group_commit import Lease

_ATTEMPTS = 50  # every restart of a worker takes one from each run that it drives


async def drive(link: TemporalClient, engine: Engine, ref: Ref) -> None:
    store = engine.store
    if await claim(store, ref, ticket()) is None:
        if (await store.record(ref.run_id)).term == ref.term:
            raise try_again("A later attempt has the run.")
        return
    if (lease := await store.seize(ref.number, ref.term)) is None:
        return
    run = WorkerRun(link, engine, ref, lease)
    if activity.info().attempt > _ATTEMPTS:
        run.interrupt(f"{_ATTEMPTS} workers in turn were lost while driving the run. See their logs, then resume it.")
    nudges = asyncio.create_task(_nudge(run, lease, link.beat if engine.config.listeners else None))
    try:
        await attend(run.task, link.beat, run.called_off)
    finally:
        nudges.cancel()
        if (details := activity.cancellation_details()) and details.not_found:
            await link.revive(ref.run_id, ref.number, ref.term)
    if lease.failure:
        raise try_again("The worker lost its hold on the run.")
    if run.task.result().status is Status.WAITING and await run.missed_posts(lease):
        with suppress(ConflictError):
            await RemoteRun(link, engine, Launch(ref.run_id), follow=False).task


async def _nudge(run: "WorkerRun", lease: Lease, every: float | None) -> None:
    """Have the driver read the journal: for what was posted as it took over, and to keep its listeners current."""
    with suppress(Exception):  # the run's own task reports it
        await run.accepted()
    lease.on_signal()
    while every:
        await asyncio.sleep(every)
        await run.note_what_was_heard()
        lease.on_signal()


class WorkerRun(ActiveRun):
    def __init__(self, link: TemporalClient, engine: Engine, ref: Ref, lease: Lease) -> None:
        self._ref, self._lease = ref, lease
        self._opening: JsonObject = {}
        self._dispatcher = TemporalDispatcher(link, engine, ref, lease)
        super().__init__(engine, Launch(ref.run_id, code=JobCode(validators=())), self._dispatcher)

    def called_off(self, for_good: bool) -> None:
        if not for_good:
            self._dispatcher.step_down("Another worker takes the run over.")
        self.interrupt("The run was stopped through Temporal. Resume it.")

    async def take_up(self, stack: AsyncExitStack) -> Result:
        try:
            opening = self._opening = await opening_of(self.store, self._ref)
            self.heard_up_to = opening["heard"]
            stored = await StoredRun.load(self.store, self._ref.run_id)
            self.launch = replace(self.launch, budget=Budget(**opening["budget"]), restart=opening["restart"])
            try:
                code = await self.prepare_resume(stored, stack)
            except (ConfigError, PlanError) as error:
                code = self.launch.code
                self.interruption = Interrupted(
                    f"A worker cannot do this job; start it with the client's set-up. {error}"
                )
        except BaseException:
            await self.store.pass_on(self._lease)
            raise
        return await self.drive(stored.job, code, self._lease, stored.history.steps)

    async def note_what_was_heard(self) -> None:
        """Tasks go on while no worker drives the run, so the next driver's listeners start from here."""
        if self.engine.config.listeners and self.journal and (seq := self.journal.read_up_to) != self.heard_up_to:
            with suppress(StoreError):
                await leave_opening(self.store, self._lease, self._opening | {"heard": seq})
                self.heard_up_to = seq

    async def release(self, lease: Lease, status: str) -> None:
        if lease.failure:
            await self.note_what_was_heard()
        await (self.store.pass_on(lease) if lease.failure else super().release(lease, status))

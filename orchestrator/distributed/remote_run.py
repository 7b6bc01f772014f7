"""A run as its client has it: checked and stored here, handed to the workers, and then followed in the journal."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from temporalio.client import ActivityFailureError
from temporalio.service import RPCError

from planact.core.budget import Budget, ceilings
from planact.core.errors import ConfigError, ConflictError, NotFoundError, StoreError
from planact.core.journal import keys
from planact.core.journal.steps import Step
from planact.core.offload import sized
from planact.core.stops import Interrupted
from planact.distributed.temporal_client import TemporalClient, is_refusal
from planact.engine.checked_types import with_checked_types
from planact.engine.engine import Engine
from planact.engine.events.event_feed import EventFeed
from planact.engine.job import Job, JobCode
from planact.engine.run.active_run import ActiveRun, Launch, expect_portable
from planact.engine.run.journal import RunJournal
from planact.engine.run.result import Result, result_of
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.budget_ledger import budget_in_force
from planact.reflection.ending import Ending
from planact.stores.claims import Ref, leave_opening
from planact.stores.group_commit import Lease
from planact.stores.live_text import TextReader
from planact.stores.tail import Tail

logger = logging.getLogger("planact")

_FIRST_PAUSE, _LONGEST_WATCHED_PAUSE, _LONGEST_PAUSE = 0.05, 0.1, 2
_FAILED_READS = 3
_PATIENCE_SECONDS = 1


class RemoteRun(ActiveRun):
    """Stopping it only stops the following: the workers carry on."""

    def __init__(self, link: TemporalClient, engine: Engine, launch: Launch, *, follow: bool) -> None:
        super().__init__(engine, launch)
        # The listeners hear from the worker that drives.
        self.feed = EventFeed(launch.run_id, self.feed.redactor, streams=launch.streams)
        self._texts: TextReader | None = None
        self._link, self._follows = link, follow
        self._woken = asyncio.Event()

    async def result(self) -> Result:
        self._follows = True
        return await super().result()

    async def stop(self, reason: str) -> None:
        self._woken.set()
        await super().stop(reason)

    async def prepare(self, job: Job, budget: Budget, code: JobCode, stack: AsyncExitStack) -> None:
        if code.validators:
            raise ConfigError("One run's validators cannot reach the workers: write Orchestrator(validators=…).")
        expect_portable(job, code, self.engine)
        try:
            with_checked_types(job, JobCode(), self.engine.config.validators)
        except ConfigError:
            raise ConfigError(
                "An output type has checks of its own, so the workers must be able to find it: make it a class, or a "
                "list of one, that is defined at the top level of a module that they import."
            ) from None
        if self.launch.job and job.stored(self.feed.redactor) != job.to_record():
            raise ConfigError(
                "The goal, inputs or plan hold a secret. Workers get the job from the store, where it would be "
                "redacted: give the secret to the tools through `deps` instead."
            )
        await self.engine.check(job, budget, code.model)

    async def claim(self, stored: StoredRun) -> Lease | None:
        launch, store, record = self.launch, self.store, stored.record
        # Cancelling a run that no worker has taken up needs no worker.
        if record.term is None or (stored.history.get(keys.CANCEL) and record.term == record.epoch):
            try:
                return await store.claim(record.id)
            except ConflictError:
                if (record := await store.record(record.id)).term is None:
                    raise
        if launch.job is None and (launch.budget or launch.restart):
            raise ConflictError(f"Run {record.id!r} is running; wait for it to stop before you change it.")
        self.feed.recall(stored.history.steps)
        await self._follow(record.number)
        return None

    async def drive(self, job: Job, code: JobCode, lease: Lease, steps: list[Step]) -> Result:
        journal = RunJournal(self.store, lease, self.feed.redactor, steps, shared=False)
        if journal.get(keys.CANCEL):
            return await self._end_here(job, code, lease, steps)
        assert lease.epoch is not None
        ref, ending = Ref(self.launch.run_id, lease.run, lease.epoch), Ending("running", "The run is under way.")
        roster = self.engine.roster
        self.feed.recall(steps)
        try:
            await self._hand_over(ref, job, journal)
        except (RPCError, Interrupted, StoreError) as error:
            ending = await self._keep(job, journal, error)
        else:
            if self._follows:
                await self._follow(ref.number)
                stored = replace(await StoredRun.load(self.store, ref.run_id), job=job)
                return await stored.derive(lambda run: run.result(roster, code.output))
        return await sized(
            len(journal.steps) + job.size,
            lambda: result_of(ref.run_id, journal, Scheduler(job, journal), ending, roster, code.output),
        )

    async def _end_here(self, job: Job, code: JobCode, lease: Lease, steps: list[Step]) -> Result:
        """A cancelled run has only its end to record. No worker will see that, so this process's listeners do."""
        heard = EventFeed(self.launch.run_id, self.feed.redactor, self.engine.config.listeners)
        heard.recall(steps)
        result = await super().drive(job, code, lease, steps)
        for step in await self.store.steps(lease.run, after=heard.resumed_after):
            heard.step(step)
        return result

    async def _hand_over(self, ref: Ref, job: Job, journal: RunJournal) -> None:
        """A crash at any point leaves a run that is either the workers' or plainly interrupted."""
        launch = self.launch
        journal.inherit(launch.inherited)
        await journal.commit()
        budget = launch.budget or budget_in_force(journal, job.budget)
        opening = {"budget": ceilings(budget), "restart": launch.restart, "heard": self.feed.resumed_after}
        await leave_opening(self.store, journal.lease, opening)
        if launch.streams:
            await self._text_reader(ref.number).ask()
        # The run is stored, so whoever submitted it need not wait for a Temporal that may be down.
        loop = asyncio.get_running_loop()
        patience = loop.call_later(_PATIENCE_SECONDS, self.is_accepted.set)
        try:
            await self._link.start(ref, self._link.run_queue)
        finally:
            patience.cancel()
        await self.store.pass_on(journal.lease)

    def _text_reader(self, run: int) -> TextReader:
        self._texts = self._texts or TextReader(self.store, run)
        return self._texts

    async def _keep(self, job: Job, journal: RunJournal, error: Exception) -> Ending:
        """After an outage, a submitted run is left for its service to try again. Any other is for a resume."""
        ending = Ending("interrupted", f"The run could not be handed to the workers: {error}. Resume it.")
        logger.warning("Run %s could not be handed to the workers: %s", self.launch.run_id, error)
        if not (left := job.service is not None and not self._follows and not is_refusal(error)):
            journal.lease.on_commit = self.feed.step
            ending = await self.record_end(journal, ending)
        with suppress(StoreError):
            await self.store.release(journal.lease, "running" if left else ending.status)
        return ending

    async def _follow(self, run: int) -> None:
        """Publish the run's steps until it stops."""
        self.is_accepted.set()
        keeper = asyncio.create_task(self._keep_driven())
        tail, pause, failures = Tail(run, self.feed.resumed_after), _FIRST_PAUSE, 0
        try:
            while self._follows and not self.interruption:
                self._woken.clear()
                try:
                    record = await self.store.record(self.launch.run_id)
                    texts = self._text_reader(run) if self.feed.listening else None
                    for news in await tail.read_with_text(self.store, texts):
                        if isinstance(news, Step):
                            self.feed.step(news)
                        else:
                            self.feed.text(*news)
                    if record.status != "running":
                        return
                    failures = 0
                except StoreError:
                    if (failures := failures + 1) == _FAILED_READS:
                        raise
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), pause)
                pause = min(pause * 2, _LONGEST_WATCHED_PAUSE if self.feed.listening else _LONGEST_PAUSE)
        finally:
            keeper.cancel()

    async def _keep_driven(self) -> None:
        """Learn at once when the run stops, and start its activity again should Temporal have lost it."""
        while True:
            with suppress(RPCError, ActivityFailureError, StoreError, NotFoundError):
                if (record := await self.store.record(self.launch.run_id)).term is not None:
                    ref = Ref(record.id, record.number, record.term)
                    await (await self._link.start(ref, self._link.run_queue)).result()
            self._woken.set()
            await asyncio.sleep(_LONGEST_PAUSE)

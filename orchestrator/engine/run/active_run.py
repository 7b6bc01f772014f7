"""A run while this process drives it: claim it, drive it, and record how it stopped.

It lives in an asyncio task of its own. A caller that is cancelled, even natively, asks it to stop and waits; so no
cancellation ever lands between a step's action and its record.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from planact.core.budget import Budget, ceilings
from planact.core.data.files import File
from planact.core.data.json import dumps
from planact.core.errors import ConfigError, ConflictError, StoreError
from planact.core.journal import keys
from planact.core.journal.rows import OpenRow
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind, Step
from planact.core.offload import sized
from planact.core.stops import Interrupted
from planact.engine.checked_types import with_checked_types
from planact.engine.config import expect_budget
from planact.engine.engine import Engine, with_fallbacks
from planact.engine.events.event_feed import EventFeed
from planact.engine.job import Job, JobCode
from planact.engine.run.driver import Dispatch, Driver
from planact.engine.run.journal import RunJournal
from planact.engine.run.outlast import outlast
from planact.engine.run.result import Result, result_of
from planact.engine.run.run_files import cut_short, expect_given_files, store_files, with_file_data
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.budget_ledger import budget_in_force
from planact.engine.work.executor import Executor
from planact.reflection.ending import MESSAGE_WAITS, Ending
from planact.stores.group_commit import Lease
from planact.stores.store import expect_run_id

logger = logging.getLogger("planact")


@dataclass(frozen=True)
class Launch:
    run_id: str
    job: Job | None = None
    """None for a resume."""
    code: JobCode = field(default_factory=JobCode)
    budget: Budget | None = None
    restart: bool = False
    inherited: Sequence[Step] = ()
    """A fork's first steps."""
    streams: bool = False
    """Someone is about to read the run's text, and must not miss its start."""
    files: Sequence[File] = ()
    """Those that the job and the inherited steps refer to."""
    files_from: int | None = None
    """For a fork: the number of the run that has the bytes of those files that come without them."""

    def __post_init__(self) -> None:
        expect_run_id(self.run_id)
        expect_budget(self.budget)


class ActiveRun:
    """Queued runs and those on Temporal are subclasses. They override the stages, from `take_up` to `release`."""

    def __init__(self, engine: Engine, launch: Launch, dispatch: Dispatch | None = None) -> None:
        """With `dispatch`, the units of work are performed elsewhere."""
        self.launch = launch
        self.feed = EventFeed(
            launch.run_id, engine.redactor(launch.code.model), engine.config.listeners, streams=launch.streams
        )
        self.engine, self.store, self._dispatch = engine, engine.store, dispatch
        self.is_accepted = asyncio.Event()
        self.heard_up_to: int | None = None
        """On a worker: the `seq` up to which the run's steps have been given to listeners."""
        self.journal: RunJournal | None = None
        self._driver: Driver | None = None
        self.interruption: Interrupted | None = None
        self.task = asyncio.create_task(self._live(), name=f"planact run {launch.run_id}")

    async def accepted(self) -> None:
        """Return once the run is in the store and ours, or raise the caller's mistake."""
        await self.is_accepted.wait()
        if self.task.done():
            self.task.result()

    async def result(self) -> Result:
        return await asyncio.shield(self.task)

    async def stop(self, reason: str) -> None:
        """Interrupt the run, and return when every part of it has settled."""
        if not self.task.done():
            self.interrupt(reason)
        await outlast(self.task)

    def interrupt(self, reason: str) -> None:
        self.interruption = self.interruption or Interrupted(reason)
        if self._driver:
            self._driver.stop(self.interruption)

    async def missed_posts(self, lease: Lease) -> bool:
        """Whoever posts a decision leaves a running run to its owner, who may have just looked for the last time."""
        posts = await self.store.steps_of_kind(lease.run, (Kind.DECISION, Kind.MESSAGE, Kind.CANCEL))
        # A message has been seen to only once it is delivered.
        return any(not self.feed.has(keys.result(s.scope) if s.kind is Kind.MESSAGE else s.key) for s in posts)

    async def _live(self) -> Result:
        try:
            async with AsyncExitStack() as stack:
                return await with_file_data(await self.take_up(stack), self.store)
        finally:
            self.is_accepted.set()
            self.feed.close()

    async def take_up(self, stack: AsyncExitStack) -> Result:
        launch, store, code = self.launch, self.store, self.launch.code
        job, lease, steps = launch.job, None, list[Step]()
        if job is not None:
            if self.engine.config.memory and not job.forked_from:
                self.engine.config.memory.expect_caller(job.caller)
            code = self._with_own_objects(job, code)
            job = code.typed(job)
            await self.prepare(job, launch.budget or job.budget, code, stack)
            lease = await self._create(job)
        if job is None or lease is None:
            stored = await StoredRun.load(store, launch.run_id)
            # The caller's own copy has what redaction took out, and the Python types.
            job = (
                code.typed(stored.job)
                if job is None
                else replace(stored.job, goal=job.goal, inputs=job.inputs, tables=job.tables, plan=job.plan)
            )
            stored = replace(stored, job=job)
            if launch.job is None and _can_go_on(stored):
                code = await self.prepare_resume(stored, stack)
                job = code.typed(job)
            elif _can_go_on(stored) and (own := self._with_own_objects(job, code)) is not code:
                code = own  # the run has a model of its own, which this call left out
                await self.prepare(job, launch.budget or stored.budget, code, stack)
            if (lease := await self.claim(stored)) is None:
                stored = replace(await StoredRun.load(store, launch.run_id), job=job)
                self.feed.recall(stored.history.steps)
                return await stored.derive(lambda run: run.result(self.engine.roster, code.output))
            del stored  # Its copy of the steps would otherwise stay in memory for the whole run.
            steps = await self.steps_or_release(lease)
        async with self._released_on_fault(lease):
            is_whole = await store_files(store, lease.run, launch.files, launch.files_from, lambda: self.interruption)
        if not is_whole:
            await self.release(lease, "interrupted")
            raise cut_short(launch.run_id)
        return await self.drive(job, code, lease, steps)

    async def _create(self, job: Job) -> Lease | None:
        """None if the store has this very job under the run's id already."""
        store, run_id, redactor = self.store, self.launch.run_id, self.feed.redactor
        record = await sized(job.size, partial(job.stored, redactor))
        text = await sized(job.size, lambda: dumps(record))
        conversation = None if job.forked_from else job.conversation  # a fork is an experiment, and no turn
        lease = await store.create(run_id, job.caller, redactor.text(job.goal), text, conversation)
        if lease is None and (await store.job((await store.record(run_id)).number))["digest"] != record["digest"]:
            raise ConflictError(f"Run {run_id!r} exists with another job; choose a new run_id, or resume it.")
        return lease

    async def claim(self, stored: StoredRun) -> Lease | None:
        """None if there is nothing left to drive."""
        return await self.store.claim(stored.record.id)

    async def prepare(self, job: Job, budget: Budget, code: JobCode, stack: AsyncExitStack) -> None:
        for model in with_fallbacks(code.model) if code.model else ():
            await stack.enter_async_context(model.connect())
        await self.engine.check(job, budget, code.model, is_new=self.launch.job is not None and not job.forked_from)

    async def prepare_resume(self, stored: StoredRun, stack: AsyncExitStack) -> JobCode:
        job, code = stored.job, self.launch.code
        if job.validators and code.validators is None:
            raise ConfigError(
                "This run was started with validators: pass them to resume(), or validators=[] to go without."
            )
        if job.forked_from and not stored.history.of_kind(Kind.FORK):
            raise ConflictError(f"The fork {stored.record.id!r} was cut short before it had its history; fork again.")
        if job.files and not stored.history.of_kind(Kind.OPEN):
            await expect_given_files(stored, self.store)
        code = self._with_own_objects(job, code)
        await self.prepare(job, self.launch.budget or stored.budget, code, stack)
        return code

    def _with_own_objects(self, job: Job, code: JobCode) -> JobCode:
        """A run never goes on with another's deps or model in place of its own, nor without its types' checks."""
        code = with_checked_types(job, code, self.engine.config.validators)
        if job.own_deps and code.deps is None and self.engine.config.deps_for is None:
            raise ConfigError(
                "This run was given deps, which are never stored: pass deps=… again, or write Orchestrator(deps_for=…)."
            )
        if job.model and code.model is None:
            if job.own_model and not self.engine.own_model(job.model):
                raise ConfigError(f"This run was given the model {job.model!r} as an object: pass model=… again.")
            code = replace(code, model=self.engine.model_named(job.model))
            self.feed.redactor = self.engine.redactor(code.model)
        return code

    async def steps_or_release(self, lease: Lease) -> list[Step]:
        async with self._released_on_fault(lease):
            return await self.store.steps(lease.run)

    @asynccontextmanager
    async def _released_on_fault(self, lease: Lease) -> AsyncIterator[None]:
        try:
            yield
        except StoreError as error:
            lease.fail(error)
            await self.release(lease, "interrupted")
            raise

    async def drive(self, job: Job, code: JobCode, lease: Lease, steps: list[Step]) -> Result:
        launch, engine, feed = self.launch, self.engine, self.feed
        status = "interrupted"
        try:
            journal = RunJournal(self.store, lease, feed.redactor, steps, shared=self._dispatch is not None)
            journal.on_foreign = lease.on_commit = feed.step
            feed.redactor.recall([vars(job), *(step.data for step in (*steps, *launch.inherited))])
            feed.recall(steps, self.heard_up_to)
            self.journal = journal
            journal.inherit(launch.inherited)
            budget = launch.budget or budget_in_force(journal, job.budget)
            opening = OpenRow(budget=ceilings(budget))
            journal.append(
                keys.opened(lease.epoch or 0), Kind.OPEN, opening | {"restart": True} if launch.restart else opening
            )
            signalled = asyncio.Event()
            lease.on_signal = signalled.set  # until the driver listens
            scheduler = await sized(len(steps) + job.size, lambda: Scheduler(job, journal))
            memory = None
            # A fork inherits its recall, and teaches nothing.
            if (engine.config.memory or job.conversation is not None or job.history) and not job.forked_from:
                from planact.engine.run.memory_hooks import RunMemory

                memory = RunMemory(engine, code.model, scheduler, journal, feed.redactor)
            self._driver = Driver(
                engine, Executor(engine, launch.run_id, scheduler, code, journal, feed), memory, self._dispatch
            )
            if signalled.is_set():
                lease.on_signal()
            if self.interruption:
                self._driver.stop(self.interruption)
            self.is_accepted.set()
            ending = await self.record_end(journal, await self._driver.drive())
            status = self.stored_status(ending)
            if status in FINAL_STATUSES and not journal.get(keys.CANCEL):
                lease.next_message = keys.message(len(scheduler.history.messages) + 1)
        finally:
            with anyio.CancelScope(shield=True), suppress(StoreError):
                await self.release(lease, status)
        ending = MESSAGE_WAITS if lease.kept_waiting else ending
        logger.info("Run %s: %s. %s", launch.run_id, ending.status, ending.reason)
        return await sized(
            len(journal.steps), lambda: result_of(launch.run_id, journal, scheduler, ending, engine.roster, code.output)
        )

    async def release(self, lease: Lease, status: str) -> None:
        await self.store.release(lease, status)

    def stored_status(self, ending: Ending) -> str:
        return ending.status

    async def record_end(self, journal: RunJournal, ending: Ending) -> Ending:
        ending = replace(ending, reason=self.feed.redactor.text(ending.reason))
        journal.append(keys.ended(journal.lease.epoch or 0), Kind.END, ending.to_record())
        try:
            await journal.commit()
        except Interrupted as halt:
            return Ending(halt.status, str(halt))
        return ending


def expect_portable(job: Job, code: JobCode, engine: Engine) -> None:
    """For a run that another process may carry on."""
    if code.deps:
        raise ConfigError("Another process may carry this run on, without its `deps`: write Orchestrator(deps_for=…).")
    is_named = job.model is not None and not job.own_model
    if code.model and not is_named and engine.own_model(code.model.name) is not code.model:
        raise ConfigError("Another process may carry this run on, without this model object: give a model's name.")


def _can_go_on(stored: StoredRun) -> bool:
    return stored.record.stored_status not in FINAL_STATUSES and not stored.history.get(keys.CANCEL)

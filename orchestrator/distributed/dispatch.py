"""The driver's side of a unit of work: have some worker perform it, then find out from the store how it went."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio
from temporalio.client import ActivityFailureError
from temporalio.exceptions import CancelledError, TerminatedError
from temporalio.service import RPCError

from planact.core.errors import NotFoundError, StoreError
from planact.core.journal.keys import WorkKind
from planact.core.stops import Interrupted, OverBudget, Waiting
from planact.distributed.temporal_client import UNIT_ATTEMPTS, TemporalClient, is_refusal
from planact.engine.engine import Engine
from planact.engine.schedule.due_work import Work
from planact.engine.work.executor import Executor
from planact.stores.claims import Ref, halt_of, revoke
from planact.stores.group_commit import TAKEN_OVER, Lease

logger = logging.getLogger("planact")

_HALTS = {halt.status: halt for halt in (Waiting, OverBudget, Interrupted)}
_OUTAGE_PAUSE = 1
_SETTLING_SECONDS = 30  # beyond the heartbeat timeout; then the unit is shut out, whatever it is doing


class TemporalDispatcher:
    def __init__(self, link: TemporalClient, engine: Engine, ref: Ref, lease: Lease) -> None:
        self._link, self._engine, self._store, self._ref, self._lease = link, engine, engine.store, ref, lease
        self.slots = link.settings.tasks_per_run
        self._began = False
        self._out: set[str] = set()
        """The scopes that this driver has dispatched, and not seen come back."""

    def step_down(self, why: str) -> None:
        """Write nothing more, and leave the units in flight to the next driver."""
        self._lease.failure = self._lease.failure or why
        self._lease.on_signal()

    async def perform(self, executor: Executor, work: Work) -> None:
        journal, ref = executor.journal, self._ref.to(work.scope)
        if not self._began:
            self._began = True
            # Holds that no retry would settle: all from before this term, and a dead driver's own.
            executor.ledger.write_off("" if self._lease.epoch == ref.term + 1 else WorkKind.CLOSING)
        while journal.outcome(work.scope) is None:
            await journal.commit()
            self._out.add(work.scope)
            lost = await self._until_closed(ref, self._queue(work))
            self._out.discard(work.scope)
            with self._stepping_down():
                if lost:
                    await self._confirm_lease()
                    await revoke(self._store, ref)
                await journal.read_new()
                if journal.outcome(work.scope) is not None:
                    return
                await self._confirm_lease()
                halt = await halt_of(self._store, ref)
            if lost:
                executor.ledger.write_off(work.scope)
                raise Interrupted(lost)
            # A unit that left neither a result nor a halt stopped only to free its worker, so it is dispatched again.
            # So is one that waits for a person, if a decision has come since it last read the journal.
            if halt and (halt["status"] != Waiting.status or halt["decisions"] >= journal.decisions_in(work.scope)):
                raise _HALTS[halt["status"]](halt["reason"])

    async def settle(self, executor: Executor) -> None:
        journal, scheduler = executor.journal, executor.scheduler
        with suppress(Interrupted), self._stepping_down():
            await journal.commit()
            await journal.read_new()
            # Those that an earlier driver dispatched may be at work too.
            scopes = [scope for scope in scheduler.open_work if scope in self._out or journal.within(scope)]
            if scopes:
                await self._confirm_lease()
                with anyio.move_on_after(self._link.settings.heartbeat_timeout + _SETTLING_SECONDS):
                    await asyncio.gather(*(self._call_off(self._ref.to(scope)) for scope in scopes))
                await self._confirm_lease()
                for scope in scopes:
                    await revoke(self._store, self._ref.to(scope))
                await journal.read_new()
            scheduler.catch_up([step for scope in scheduler.open_work for step in journal.within(scope)])
            executor.ledger.write_off()

    def _queue(self, work: Work) -> str:
        """That of the task's role, or else of the nearest team around it that has one."""
        settings = self._link.settings
        if work.kind is not WorkKind.TASK or work.node is None:
            return settings.queue
        teams = work.node.place.teams
        names = (self._engine.roster.inside(teams).role_for(work.node.task) or "", *reversed(teams))
        return next((settings.role_queues[name] for name in names if name in settings.role_queues), settings.queue)

    async def _until_closed(self, ref: Ref, queue: str) -> str | None:
        """Why the activity was lost, if it did not end by itself."""
        warned = False
        while True:
            try:
                await (await self._link.start(ref, queue)).result()
                return None
            except RPCError as error:
                if is_refusal(error):
                    return f"Temporal refused {ref.scope}: {error}. Mend that, then resume the run."
                if not warned:  # the journal has lost nothing, so it is enough to ask again
                    logger.warning("Run %s is waiting for Temporal: %s", ref.run_id, error)
                warned = True
                await asyncio.sleep(_OUTAGE_PAUSE)
            except ActivityFailureError as error:
                if isinstance(error.cause, CancelledError | TerminatedError):
                    return f"{ref.scope} was stopped through Temporal."
                return (
                    f"{ref.scope} was given up after {UNIT_ATTEMPTS} attempts, each lost with its worker or its "
                    "database. See the workers' logs, then resume the run."
                )

    async def _call_off(self, ref: Ref) -> None:
        handle = self._link.latest(ref)
        with suppress(RPCError, ActivityFailureError):  # it has ended already, or never began
            await handle.cancel()
            await handle.result()

    async def _confirm_lease(self) -> None:
        """A driver that was presumed dead must not disturb its successor's units."""
        if (await self._store.record(self._ref.run_id)).epoch != self._lease.epoch:
            raise Interrupted(TAKEN_OVER)

    @contextmanager
    def _stepping_down(self) -> Iterator[None]:
        """Trouble with the store is this driver's, and not the run's."""
        try:
            yield
        except (Interrupted, StoreError, NotFoundError) as error:
            self.step_down(str(error))
            raise Interrupted(str(error)) from None

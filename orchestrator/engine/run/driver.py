"""The one loop around the scheduler. It starts ready work as slots allow, until the run ends or can go no further."""

import asyncio
import logging
import math
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

import anyio
from anyio.abc import TaskGroup

from planact.core.journal import keys
from planact.core.journal.clock import Clock
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import MessageRow, NoteRow
from planact.core.journal.steps import Kind, Step
from planact.core.stops import Halt, Interrupted, OverBudget, Waiting
from planact.engine.engine import Engine
from planact.engine.run.fan_out_watch import FanOutWatch
from planact.engine.run.messages import delivery_of
from planact.engine.run.result import open_requests
from planact.engine.schedule.due_work import Work
from planact.engine.work.batch_queue import unfinished_batches
from planact.engine.work.budget_ledger import RESERVE, budget_in_force
from planact.engine.work.executor import Executor
from planact.reflection.answer import last_tasks_answer
from planact.reflection.ending import Ending, with_writes_in_doubt
from planact.reflection.review import closing_scope
from planact.roles.human_requests import unread_message
from planact.roles.tools import call_user_code

if TYPE_CHECKING:
    from planact.engine.run.memory_hooks import RunMemory

logger = logging.getLogger("planact")

_QUEUED = "The provider's batch queue has yet to answer, which may take a day. Resume the run later to collect it."

_working_for: ContextVar[Engine | None] = ContextVar("working_for", default=None)


class Dispatch(Protocol):
    """Has one run's units of work performed elsewhere."""

    slots: int
    """How many may be out at once."""

    async def perform(self, executor: Executor, work: Work) -> None:
        """On return the work's result is in the journal; otherwise it raises a Halt. Cancelling only ends the wait."""

    async def settle(self, executor: Executor) -> None:
        """Stop the work that is still out, and take in what it did."""


class Driver:
    def __init__(
        self, engine: Engine, executor: Executor, memory: "RunMemory | None", dispatch: Dispatch | None
    ) -> None:
        self._executor, self._journal, self._scheduler = executor, executor.journal, executor.scheduler
        slots = dispatch.slots if dispatch else engine.config.concurrency
        # A run that a tool starts cannot wait for the engine's slots: its parent may be holding the last one.
        has_own_slots = dispatch is not None or _working_for.get() is engine
        self._slots = anyio.Semaphore(slots, fast_acquire=True) if has_own_slots else engine.slots
        self._engine, self._memory, self._dispatch = engine, memory, dispatch
        self._fan_outs = FanOutWatch(executor, slots)
        self._scope = anyio.CancelScope()
        self._opening: anyio.CancelScope | None = None
        self._halt: Halt | None = None
        self._running = 0
        self._queued = False
        self._parked: dict[Work, int] = {}
        """The work that waits for a person, with the number of decisions that it has seen."""
        self._delegated: dict[Work, float] = {}
        """When each team began."""
        self._changed = asyncio.Event()
        self._signalled = asyncio.Event()
        self._journal.lease.on_signal = self._signalled.set

    def stop(self, halt: Halt) -> None:
        """Abandon the work in flight. The run stays resumable."""
        self._halt = self._halt or halt
        (self._opening or self._scope).cancel()

    async def drive(self) -> Ending:
        # Only the building of the deps can be cut short. Their release has to finish, however the work ends.
        with anyio.CancelScope() as self._opening:
            async with AsyncExitStack() as deps:
                try:
                    if not (self._dispatch or self._halt or self._journal.get(keys.CANCEL)):
                        await deps.enter_async_context(self._executor.environment.with_deps())
                except Interrupted as halt:
                    self._halt = halt
                self._opening = None
                if self._halt:
                    self._scope.cancel()
                await self._work()
        ending = with_writes_in_doubt(await self._ending(), self._journal)
        ending = await self._executor.environment.backing.judged(ending, self._scheduler.plan.verdict)
        return await self._memory.learn(ending) if self._memory else ending

    async def _work(self) -> None:
        seconds = budget_in_force(self._journal, self._scheduler.job.budget).seconds
        left = math.inf if seconds is None else seconds - Clock(self._journal.steps).total
        deadline = anyio.current_time() + left
        reserve = seconds * RESERVE if seconds and self._scheduler.job.reflect else 0
        self._fan_outs.deadline = deadline - reserve
        call_user_code.grace.set(lambda: min(self._grace(), max(deadline - anyio.current_time(), 0)))
        if not self._journal.shared:
            self._executor.ledger.write_off()
        with self._scope:
            with anyio.CancelScope(deadline=deadline - reserve) as clock:
                try:
                    if not self._journal.get(keys.CANCEL):
                        await self._schedule()
                finally:
                    if self._dispatch:
                        with anyio.CancelScope(shield=True):
                            await self._dispatch.settle(self._executor)
            if clock.cancelled_caught and not self._scheduler.ending:
                self._halt = self._halt or OverBudget(
                    f"The budget of {seconds:g} seconds has run out. Resume with a higher budget."
                )
            with anyio.CancelScope(deadline=deadline):
                await self._write_partial_answer()

    async def _recall(self) -> None:
        try:
            if self._memory:
                await self._memory.recall()
        except Interrupted as halt:
            self.stop(halt)

    def _grace(self) -> float:
        """For sync tools, which cannot be stopped. A cancel is for good; an interruption can be sorted out later."""
        return 5 if self._journal.get(keys.CANCEL) else 1

    async def _schedule(self) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen)
            await self._recall()
            while True:
                self._record_derived()
                if self._may_start:
                    await self._start_next(group)
                elif self._running:
                    self._changed.clear()
                    await self._changed.wait()
                elif not self._halt and (message := unread_message(self._journal)):
                    await self._deliver(message)
                elif self._halt or not self._parked or not await self._take_in_posts():
                    break
            group.cancel_scope.cancel()

    @property
    def _may_start(self) -> bool:
        return self._scheduler.has_ready and not self._halt and not unread_message(self._journal)

    async def _deliver(self, message: Step[MessageRow]) -> None:
        if self._dispatch:  # an earlier driver's units may be at work still
            await self._dispatch.settle(self._executor)
        await self._executor.abandon_batches()
        delivery = delivery_of(message, self._scheduler)
        self._journal.append(keys.result(message.scope), Kind.RESULT, delivery)
        self._parked.clear()
        self._scheduler.deliver(delivery)

    async def _start_next(self, group: TaskGroup) -> None:
        self._queued = True
        await self._slots.acquire()
        self._queued = False
        if not self._may_start:
            self._slots.release()
        else:
            self._running += 1
            group.start_soon(self._occupy_slot, self._scheduler.take())

    async def _occupy_slot(self, work: Work) -> None:
        """Go straight on to the next work, which saves starting a task, unless another run is waiting for a slot."""
        _working_for.set(self._engine)
        try:
            await self._perform(work)
            while self._may_start and self._slots.statistics().tasks_waiting <= self._queued:
                work = self._scheduler.take()
                if self._scheduler.has_ready:
                    self._changed.set()
                await anyio.lowlevel.checkpoint_if_cancelled()
                await self._perform(work)
        finally:
            self._running -= 1
            self._slots.release()
            self._changed.set()

    async def _perform(self, work: Work) -> None:
        decisions, began = self._journal.decisions_in(work.scope), anyio.current_time()
        try:
            if not self._fan_outs.admits(work):
                return
            if self._engine.config.awaits_message(keys.start(work.scope)):
                raise Waiting
            if self._executor.delegates(work):
                self._delegated[work] = began
                self._scheduler.delegate(work)
                return
            await (self._dispatch.perform(self._executor, work) if self._dispatch else self._executor.perform(work))
            outcome = self._journal.outcome(work.scope)
            assert outcome is not None
            self._scheduler.finish(work, outcome)
            self._record_derived()
            self._fan_outs.note(work, anyio.current_time() - self._delegated.pop(work, began))
        except Waiting:
            self._fan_outs.note(work, None)
            self._parked[work] = decisions
            self._unpark([work])
        except Halt as halt:
            self._halt = self._halt or halt  # work in flight goes on: it is already paid for
        except Exception as error:
            logger.exception("Unexpected error in %s", work.scope)
            self._halt = self._halt or Interrupted(f"Unexpected {type(error).__name__} in {work.scope}: {error}")

    async def _listen(self) -> None:
        while True:
            await self._signalled.wait()
            self._signalled.clear()
            await self._take_in_posts()

    async def _take_in_posts(self) -> bool:
        """Act on decisions, messages and cancellations from outside. Whether there is anything to do afterwards."""
        try:
            if failure := self._journal.lease.failure:
                raise Interrupted(failure)
            await self._journal.read_new()
        except Interrupted as halt:
            self.stop(halt)
        if self._journal.get(keys.CANCEL):
            self._scope.cancel()
        self._unpark(list(self._parked))
        return self._scheduler.has_ready or bool(unread_message(self._journal))

    def _unpark(self, parked: list[Work]) -> None:
        for work in [work for work in parked if self._journal.decisions_in(work.scope) > self._parked[work]]:
            del self._parked[work]
            self._scheduler.offer(work)
            self._changed.set()

    def _record_derived(self) -> None:
        unrecorded = self._scheduler.unrecorded
        for scope, items in unrecorded.begun if self._journal.loses_values else ():
            if self._journal.begun(scope) is None:
                text = f"It has {items:,} items." if items else "It begins."
                self._journal.append(keys.begun(scope), Kind.NOTE, NoteRow(text=text, items=items))
        unrecorded.begun.clear()
        for scope, outcome in unrecorded.outcomes:
            if self._journal.get(keys.result(scope)) is None:
                self._journal.append(keys.result(scope), Kind.RESULT, outcome)
        unrecorded.outcomes.clear()
        unrecorded.implied.clear()

    async def _write_partial_answer(self) -> None:
        if isinstance(self._halt, OverBudget) and (scope := closing_scope(self._scheduler.history)):
            with suppress(Halt):
                await self._executor.perform(Work(WorkKind.CLOSING, scope))

    async def _ending(self) -> Ending:
        scheduler, verdict = self._scheduler, self._scheduler.plan.verdict
        self._record_derived()
        has_message = unread_message(self._journal) or self._engine.config.awaits_message(keys.END)
        if scheduler.ending and not has_message:
            if verdict.last_tasks_answer:
                return await last_tasks_answer(scheduler.ending, scheduler.graph, self._executor.environment.checks)
            return scheduler.ending
        closing = closing_scope(scheduler.history)
        output = verdict.best_answer(self._journal.outcome(closing) if closing else None)
        if self._journal.get(keys.CANCEL):
            trouble = await self._executor.abandon_batches()
            return Ending("cancelled", f"The run was cancelled. {trouble or ''}".strip(), output)
        if self._halt:
            return Ending(self._halt.status, str(self._halt), output)
        if not (self._parked or has_message):
            return Ending("interrupted", "A task was cancelled from outside the run. Resume it.", output)
        if unfinished_batches(self._journal):
            self._journal.append(keys.queued(self._journal.lease.epoch or 0), Kind.NOTE, NoteRow(text=_QUEUED))
        is_only_queued = unfinished_batches(self._journal) and not open_requests(self._journal, scheduler)
        return Ending("waiting", _QUEUED if is_only_queued else "A person's decision is needed.", output)

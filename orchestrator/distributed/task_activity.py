"""Performing one unit of work on a worker, given only its ids."""

import asyncio
import logging
from contextlib import AsyncExitStack

import anyio

from planact.core.data.json import dumps
from planact.core.errors import ConfigError
from planact.core.journal import keys
from planact.core.stops import Halt, Interrupted
from planact.distributed.run_cache import CachedRun, RunCache
from planact.distributed.temporal_client import TemporalClient, attend, ticket
from planact.engine.engine import Engine, with_fallbacks
from planact.engine.schedule.due_work import Work
from planact.engine.work.budget_ledger import BudgetBusy
from planact.roles.tools import call_user_code
from planact.stores.claims import Ref, claim, leave_halt

logger = logging.getLogger("planact")

_GRACE_SECONDS = 5  # for a sync tool, which cannot be stopped


class TaskActivity:
    def __init__(self, link: TemporalClient, engine: Engine) -> None:
        self._link, self._store, self._cache = link, engine.store, RunCache(engine)

    async def perform(self, ref: Ref) -> None:
        """On return the store has its result, or its halt, or neither if it is to be dispatched again."""
        stop, for_good = anyio.CancelScope(), asyncio.Event()

        def called_off(last_attempt: bool) -> None:
            if last_attempt:
                for_good.set()
            stop.cancel()

        await attend(asyncio.create_task(self._attempt(ref, stop, for_good)), self._link.beat, called_off)

    async def _attempt(self, ref: Ref, stop: anyio.CancelScope, for_good: asyncio.Event) -> None:
        if (lease := await claim(self._store, ref, ticket())) is None:
            return
        lease.on_signal = stop.cancel
        call_user_code.grace.set(lambda: _GRACE_SECONDS)
        cached = await self._cache.take(ref, lease)
        decisions, halt = cached.journal.decisions_in(ref.scope), None
        if work := cached.work(ref.scope):
            with stop:
                halt = await self._halt_in(cached, work)
            if stop.cancelled_caught and for_good.is_set():
                halt = Interrupted(f"{ref.scope} was stopped through Temporal.")
        await cached.journal.commit()
        if halt:
            record = {"status": halt.status, "reason": cached.redactor.text(str(halt)), "decisions": decisions}
            await leave_halt(self._store, lease, dumps(record))
        self._cache.put_back(cached)

    async def _halt_in(self, cached: CachedRun, work: Work) -> Halt | None:
        if cached.journal.get(keys.CANCEL):
            return Interrupted("The run was cancelled.")
        executor, model = cached.executor, cached.mirror.code.model
        executor.ledger.write_off(work.scope)
        # The hold it waits for may be a dead worker's, which only a retry settles, and that retry needs a place.
        executor.ledger.patience = self._link.settings.heartbeat_timeout
        try:
            async with AsyncExitStack() as stack, cached.feed.relaying():
                for entry in with_fallbacks(model) if model else ():
                    await stack.enter_async_context(entry.connect())
                await stack.enter_async_context(executor.environment.with_deps())
                await executor.perform(work)
        except BudgetBusy:
            return None
        except Halt as halt:
            return halt
        except ConfigError as error:
            return Interrupted(f"A worker cannot do {work.scope}; start it with the client's set-up. {error}")
        except Exception as error:
            logger.exception("Unexpected error in %s", work.scope)
            return Interrupted(f"Unexpected {type(error).__name__} in {work.scope}: {error}")
        return None

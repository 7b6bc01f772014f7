"""What a worker keeps of a run between its units of work, so that each unit costs only what is new since the last.

A cached run is a journal with the scheduler and the ledger built over it. It serves one unit at a time, since a unit's
steps are in its journal before they are committed, and no other unit may see those that then never are.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from planact.core.data.json import dumps
from planact.core.journal.steps import Step
from planact.core.offload import sized
from planact.core.redaction import Redact
from planact.distributed.worker_feed import WorkerFeed
from planact.engine.checked_types import with_checked_types
from planact.engine.engine import Engine
from planact.engine.job import Job, JobCode
from planact.engine.run.journal import RunJournal
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.executor import Executor
from planact.stores.claims import Ref
from planact.stores.group_commit import Lease
from planact.stores.tail import Tail

_KEPT_SECONDS = 60


class _Mirror:
    """One term of a run, as far as it is committed. Its cached runs share these steps, so each is read once."""

    def __init__(self, engine: Engine, ref: Ref, job: Job) -> None:
        code = JobCode(model=engine.model_named(job.model) if job.model else None)
        self.code = with_checked_types(job, code, engine.config.validators)
        self.engine, self.ref, self.job = engine, ref, self.code.typed(job)
        self.idle: list[CachedRun] = []
        self.expiry: asyncio.TimerHandle | None = None
        self._steps: list[Step] = []
        self._tail = Tail(ref.number)

    async def steps_after(self, seq: int) -> Sequence[Step]:
        self._steps.extend(await self._tail.read(self.engine.store))
        return self._steps[bisect_right(self._steps, seq, key=lambda step: step.seq) :]


class _MirroredJournal(RunJournal):
    mirror: _Mirror

    async def _stored_after(self, seq: int) -> Sequence[Step]:
        return await self.mirror.steps_after(seq)


class CachedRun:
    def __init__(self, mirror: _Mirror, lease: Lease, steps: Sequence[Step]) -> None:
        engine, run_id = mirror.engine, mirror.ref.run_id
        self.mirror, self.redactor = mirror, engine.redactor(mirror.code.model)
        self.journal = _MirroredJournal(engine.store, lease, self.redactor, steps, shared=True)
        self.journal.mirror = mirror
        scheduler = Scheduler(mirror.job, self.journal)
        self.feed = WorkerFeed(engine.store, mirror.ref, self.redactor)
        self.executor = Executor(engine, run_id, scheduler, mirror.code, self.journal, self.feed)
        self._unit_began = len(steps)
        self.redactor.recall(step.data for step in steps)

    def work(self, scope: str) -> Work | None:
        """None if it is done."""
        scheduler = self.executor.scheduler
        scheduler.catch_up(new := self.journal.steps[self._unit_began :])
        self.redactor.recall(step.data for step in new)
        self._unit_began = len(self.journal.steps)
        return scheduler.open_work.get(scope)

    def is_as_stored(self) -> bool:
        """If not, the next unit here would see what it could not see on another worker."""
        if self.journal.lease.failure:
            return False
        steps = self.journal.steps[self._unit_began :] if self.mirror.engine.config.redact != Redact() else ()
        return all(self.redactor.dumps(step) == dumps(step.data) for step in steps)


class RunCache:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._mirrors: dict[Ref, _Mirror] = {}

    async def take(self, ref: Ref, lease: Lease) -> CachedRun:
        """One that has everything committed so far, and writes under `lease`."""
        term = replace(ref, scope="")
        if (mirror := self._mirrors.get(term)) is None:
            job = Job.from_record(await self._engine.store.job(ref.number))
            mirror = self._mirrors.setdefault(term, _Mirror(self._engine, term, job))
        if mirror.expiry:
            mirror.expiry.cancel()
        mirror.expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._mirrors.pop, term, None)
        if not mirror.idle:
            steps = await mirror.steps_after(0)
            return await sized(len(steps) + mirror.job.size, lambda: CachedRun(mirror, lease, steps))
        cached = mirror.idle.pop()
        cached.journal.lease = lease
        await cached.journal.read_new()
        return cached

    def put_back(self, cached: CachedRun) -> None:
        """Its unit has committed."""
        if cached.is_as_stored():
            cached.mirror.idle.append(cached)

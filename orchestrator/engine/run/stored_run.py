"""A run as the store has it, rebuilt without driving it."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeVar

from planact.core.budget import Budget
from planact.core.data.files import File, by_name, files_in
from planact.core.data.schema import Shape
from planact.core.errors import NotFoundError
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.core.offload import sized
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.result import Result, files_of, result_of
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.budget_ledger import budget_in_force
from planact.planner.team import Roster
from planact.reflection.ending import MESSAGE_WAITS, Ending
from planact.stores.store import RunRecord, Store

_T = TypeVar("_T")
_IMAGE_BYTES = 20_000_000


@dataclass(frozen=True)
class StoredRun:
    record: RunRecord
    job: Job
    history: History
    images: dict[str, File] = field(default_factory=dict)
    """By digest, with their bytes, if it was loaded with them: as many as a page can hold."""

    @classmethod
    async def load(cls, store: Store, run_id: str, *, images: bool = False) -> "StoredRun":
        record = await store.record(run_id)
        job, steps = await store.job(record.number), await store.steps(record.number)
        size = len(steps) + len(job["plan"]["tasks"] if job["plan"] else ())
        stored, room = await sized(size, lambda: cls(record, Job.from_record(job), History(steps))), _IMAGE_BYTES
        for file in reversed((await stored.derive(lambda run: run.files)).values()) if images else ():
            if file.media_type.startswith("image/") and file.size <= room and file.sha256 not in stored.images:
                with suppress(NotFoundError):
                    stored.images[file.sha256], room = await store.read_file(record.number, file), room - file.size
        return stored

    async def read_files(self, store: Store, *, given: bool) -> list[File]:
        """With their bytes: all that any attempt at a task made, and if asked those that the run was given."""
        made = files_in([step.data["files"] for step in self.history.with_files])
        wanted = dict.fromkeys([*made, *(files_in(self.job.inputs) if given else ())])
        files = []
        for file in wanted:
            with suppress(NotFoundError) if file.path else nullcontext():  # a folder's file is stored once it is read
                files.append(await store.read_file(self.record.number, file))
        return files

    async def derive(self, view: Callable[[Self], _T]) -> _T:
        """Anything that needs the `scheduler`, without holding up the event loop if the run is large."""
        return await sized(len(self.history.steps) + self.job.size, lambda: view(self))

    @property
    def budget(self) -> Budget:
        """The one in force, which a resume may have replaced."""
        return budget_in_force(self.history, self.job.budget)

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.job, self.history)

    @cached_property
    def files(self) -> dict[str, File]:
        """Those that it was given and those that it made, without their bytes."""
        return by_name([*self.job.files.values(), *files_of(self.history, self.scheduler).values()])

    @cached_property
    def ending(self) -> Ending:
        end = self.history.find(Kind.END, keys.ended(self.record.epoch))
        fault = self.record.fault or (end.data["reason"] if end and end.data.get("store_fault") else None)
        if end and not fault and self.record.stored_status != "running":
            ending = Ending.from_record(end.data, self.scheduler.graph)
            return MESSAGE_WAITS if self.record.stored_status == "waiting" != ending.status else ending
        running = self.record.status == "running"
        reason = "The run is under way." if running else fault or "The process that drove the run stopped. Resume it."
        output = self.scheduler.plan.verdict.best_answer()
        return Ending(Status.RUNNING if running else Status.INTERRUPTED, reason, output)

    def result(self, roster: Roster | None = None, output: Shape | None = None) -> Result:
        return result_of(self.record.id, self.history, self.scheduler, self.ending, roster or Roster({}, {}), output)

"""The runs that are active on one event loop, each at most once."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cachetools import LRUCache

from planact.core.errors import ConflictError, ShuttingDown
from planact.engine.engine import Engine
from planact.engine.job import JobCode
from planact.engine.run.active_run import ActiveRun, Launch
from planact.engine.run.result import Result

if TYPE_CHECKING:
    from planact.distributed.temporal_client import TemporalClient

_REMEMBERED_RUNS = 10_000


class ActiveRuns:
    engine: Engine

    def __init__(self) -> None:
        self.runs: dict[str, ActiveRun] = {}
        self.link: TemporalClient | None = None
        """To Temporal, if workers do the work."""
        self.blocks = 0
        """How many `async with` blocks are open. When the last ends, runs in flight are interrupted."""
        self._code: LRUCache[str, JobCode] = LRUCache(_REMEMBERED_RUNS)
        self._refusing = False

    def driving(self, run_id: str) -> ActiveRun | None:
        run = self.runs.get(run_id)
        return None if run is None or run.task.done() else run

    def launch(self, launch: Launch, kind: Callable[[Engine, Launch], ActiveRun] = ActiveRun) -> tuple[ActiveRun, bool]:
        """The active run, and whether this call started it."""
        if self._refusing:
            raise ShuttingDown
        if run := self.driving(launch.run_id):
            if (
                launch.job
                and run.launch.job
                and launch.job.to_record()["digest"] != run.launch.job.to_record()["digest"]
            ):
                raise ConflictError(f"Run {launch.run_id!r} exists with another job; choose a new run_id.")
            return run, False
        if self.link:
            from planact.distributed.remote_run import RemoteRun

            # A submitted run needs nothing more from this process.
            kind = partial(RemoteRun, self.link, follow=kind is ActiveRun)
        if launch.job is None:
            launch = replace(launch, code=self.code_of(launch.run_id, launch.code))
        run = self.runs[launch.run_id] = kind(self.engine, launch)
        run.task.add_done_callback(partial(self._ended, run))
        return run, True

    def code_of(self, run_id: str, given: JobCode) -> JobCode:
        """What the caller gives, and for the rest what this run had when it was last here."""
        known = self._code.get(run_id, JobCode())
        validators = known.validators if given.validators is None else given.validators
        return JobCode(
            given.output or known.output, validators, given.model or known.model, known.plan, given.deps or known.deps
        )

    def _ended(self, run: ActiveRun, task: asyncio.Task[Result]) -> None:
        run_id = run.launch.run_id
        if self.runs.get(run_id) is run:
            del self.runs[run_id]
        if task.cancelled() or task.exception():
            return
        self._code.pop(run_id, None)
        code = run.launch.code if task.result().status.resumable else replace(run.launch.code, deps=None)
        if code != JobCode():
            self._code[run_id] = code

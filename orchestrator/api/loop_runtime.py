"""An Engine kept open on one event loop, with the runs that are live on it."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from planact.api.background.service import SHUT_DOWN, Background
from planact.core.errors import ConflictError, ShuttingDown, require
from planact.engine.config import Config
from planact.engine.job import JobCode
from planact.engine.run.active_run import ActiveRun, Launch, outlast
from planact.engine.run.result import Result
from planact.engine.runtime import Engine

if TYPE_CHECKING:
    from planact.distributed.temporal_client import TemporalClient

_REMEMBERED_RUNS = 10_000


class LoopRuntime:
    """The engine opens and closes in a task of its own: some toolsets insist on that, and no cancellation can leave
    a connection half open."""

    engine: Engine

    def __init__(self, config: Config) -> None:
        self.users = 0
        self.blocks = 0
        """How many of its users are `async with` blocks. When the last ends, runs in flight are interrupted."""
        self.live: dict[str, ActiveRun] = {}
        self.background = Background(self)
        self.link: TemporalClient | None = None
        """To Temporal, if workers do the work."""
        self._code: OrderedDict[str, JobCode] = OrderedDict()
        self._refusing = False
        self._opened = asyncio.Event()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._serve(config), name="planact engine")

    async def opened(self) -> None:
        await self._opened.wait()
        if self._task.done():
            self._task.result()

    async def close(self) -> None:
        self._refusing = True
        self._closing.set()
        if not self._opened.is_set():
            self._task.cancel()
        await outlast(self._task)

    def enter(self) -> None:
        if self._refusing:  # a watcher has kept this host open since its last block
            self._refusing, self.background = False, Background(self)
        self.blocks += 1

    async def drain(self) -> None:
        """Take no more runs, and leave those in flight resumable."""
        self._refusing = True
        await outlast(asyncio.create_task(self._stop_runs()))

    def driving(self, run_id: str) -> ActiveRun | None:
        run = self.live.get(run_id)
        return None if run is None or run.task.done() else run

    def launch(self, launch: Launch, kind: Callable[[Engine, Launch], ActiveRun] = ActiveRun) -> tuple[ActiveRun, bool]:
        """The live run, and whether this call started it."""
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

            kind = partial(
                RemoteRun, self.link, follow=kind is ActiveRun
            )  # a submitted run needs nothing more from here
        if launch.job is None:
            launch = replace(launch, code=self.code_of(launch.run_id, launch.code))
        run = self.live[launch.run_id] = kind(self.engine, launch)
        run.task.add_done_callback(partial(self._ended, run))
        return run, True

    def code_of(self, run_id: str, given: JobCode) -> JobCode:
        """What the caller gives, and for the rest what this run had when it was last here."""
        known = self._code.get(run_id, JobCode())
        validators = known.validators if given.validators is None else given.validators
        return JobCode(given.output or known.output, validators, given.model or known.model, known.plan)

    def _ended(self, run: ActiveRun, task: asyncio.Task[Result]) -> None:
        run_id = run.launch.run_id
        if self.live.get(run_id) is run:
            del self.live[run_id]
        if task.cancelled() or task.exception():
            return
        self._code.pop(run_id, None)
        if run.launch.code != JobCode():
            self._code[run_id] = run.launch.code
            if len(self._code) > _REMEMBERED_RUNS:
                self._code.popitem(last=False)

    async def _stop_runs(self) -> None:
        await asyncio.gather(self.background.drain(0), *(run.stop(SHUT_DOWN) for run in list(self.live.values())))

    async def _serve(self, config: Config) -> None:
        try:
            if config.temporal:
                await asyncio.to_thread(require, "temporalio.client", "temporal", "Running on Temporal")
                from planact.distributed.temporal_client import TemporalClient

                self.link = await TemporalClient.connect(config, config.temporal)
            async with Engine.open(config) as self.engine:
                self._opened.set()
                await self._closing.wait()
                await self._stop_runs()
                await asyncio.gather(*(outlet.catch_up() for outlet in config.listeners))
        finally:
            self._opened.set()


class LoopRuntimes:
    """An orchestrator's LoopRuntime on each event loop that uses it, open for as long as it has users."""

    def __init__(self) -> None:
        self._by_loop: dict[asyncio.AbstractEventLoop, LoopRuntime] = {}

    async def acquire(self, config: Config) -> LoopRuntime:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = LoopRuntime(config)
        host = self._by_loop[loop]
        host.users += 1
        try:
            await host.opened()
        except BaseException:
            await self.release(host)
            raise
        return host

    async def release(self, host: LoopRuntime) -> None:
        host.users -= 1
        if not host.users:
            del self._by_loop[asyncio.get_running_loop()]
            await host.close()

    async def leave_block(self) -> None:
        host = self._by_loop[asyncio.get_running_loop()]
        host.blocks -= 1
        try:
            if not host.blocks:
                await host.drain()
        finally:
            await self.release(host)

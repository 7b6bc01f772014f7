"""An Engine kept open on one event loop."""

import asyncio

from planact.api.active_runs import ActiveRuns
from planact.api.background.service import SHUT_DOWN, Background
from planact.core.errors import require
from planact.engine.config import Config
from planact.engine.engine import Engine
from planact.engine.run.outlast import outlast
from planact.stores.sqlite_connection import InMemory


class LoopRuntime(ActiveRuns):
    """The engine opens and closes in a task of its own: some toolsets insist on that, and no cancellation can leave
    a connection half open."""

    def __init__(self, config: Config, in_memory: InMemory | None) -> None:
        super().__init__()
        self.users = 0
        self.background = Background(self)
        self._opened = asyncio.Event()
        self._closing = asyncio.Event()
        self._hurry = asyncio.Event()
        self._task = asyncio.create_task(self._serve(config, in_memory), name="planact engine")

    async def opened(self) -> None:
        await self._opened.wait()
        if self._task.done():
            self._task.result()

    async def close(self) -> None:
        self._refusing = True
        self._closing.set()
        if not self._opened.is_set():
            self._task.cancel()
        try:
            await asyncio.wait([self._task])
        finally:
            self._hurry.set()  # if the caller is cancelled, a slow listener must not keep it waiting
            await outlast(self._task)

    def enter(self) -> None:
        if self._refusing:  # a watcher has kept this host open since its last block
            self._refusing, self.background = False, Background(self)
        self.blocks += 1

    async def drain(self) -> None:
        """Take no more runs, and leave those in flight resumable."""
        self._refusing = True
        await outlast(asyncio.create_task(self._stop_runs()))

    async def _stop_runs(self) -> None:
        await asyncio.gather(self.background.drain(0), *(run.stop(SHUT_DOWN) for run in list(self.runs.values())))

    async def _serve(self, config: Config, in_memory: InMemory | None) -> None:
        try:
            async with Engine.open(config, in_memory) as self.engine:
                if config.temporal:
                    await asyncio.to_thread(require, "temporalio.client", "temporal", "Running on Temporal")
                    from planact.distributed.temporal_client import TemporalClient

                    self.link = await TemporalClient.connect(self.engine, config.temporal)
                self._opened.set()
                await self._closing.wait()
                await self._stop_runs()
                await asyncio.gather(*(queue.catch_up(self._hurry) for queue in config.listeners))
        finally:
            self._opened.set()

"""The inside of an Orchestrator: its Config, and a LoopRuntime on each event loop that is using it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from planact.api.loop_runtime import LoopRuntime
from planact.api.run_handle import Run
from planact.core.journal.status import Status
from planact.engine.config import Config
from planact.engine.run.active_run import Launch
from planact.engine.run.result import Result
from planact.stores.sqlite_connection import InMemory

_ATTEMPTS = 5


class Runtime:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._in_memory = InMemory() if config.db == ":memory:" else None
        self._by_loop: dict[asyncio.AbstractEventLoop, LoopRuntime] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[LoopRuntime]:
        """This event loop's LoopRuntime, which stays open for as long as it has users."""
        host = await self.acquire()
        try:
            yield host
        finally:
            await self.release(host)

    async def complete(self, launch: Launch) -> Result:
        async with self.open():
            for _ in range(_ATTEMPTS):
                async with self.launched(launch) as run:
                    result = await run.result()
                # Waiting with nothing pending means that a decision or a message came just as it stopped.
                if result.status is not Status.WAITING or result.pending:
                    break
        return result

    @asynccontextmanager
    async def launched(self, launch: Launch) -> AsyncIterator[Run]:
        async with self.open() as host:
            active, started_here = host.launch(launch)
            try:
                await active.accepted()
                yield Run(active)
            finally:
                if started_here:
                    await active.stop("The caller stopped waiting for the run.")

    async def acquire(self) -> LoopRuntime:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = LoopRuntime(self.config, self._in_memory)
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

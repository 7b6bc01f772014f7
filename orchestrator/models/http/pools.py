"""One pool of connections for each event loop, open for as long as someone on that loop uses it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from planact.models.http.endpoint import Address

if TYPE_CHECKING:
    from planact.models.http.transport import Transport


@dataclass
class _Pool:
    transport: "Transport"
    users: int = 0


class Pools:
    def __init__(self, address: Address, *, retries: int = 0, warm_up: Callable[[], object] = lambda: None) -> None:
        """`warm_up` is other slow work, done in the thread that imports the SDK."""
        self._address, self._retries, self._warm_up = address, retries, warm_up
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator["Transport"]:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            # Of several made at once, one is kept. The others have opened nothing.
            transport = await anyio.to_thread.run_sync(self._make)
            self._pools.setdefault(loop, _Pool(transport))
        pool = self._pools[loop]
        pool.users += 1
        try:
            yield pool.transport
        finally:
            pool.users -= 1
            if not pool.users:
                del self._pools[loop]
                with anyio.CancelScope(shield=True):
                    await pool.transport.close()

    def _make(self) -> "Transport":
        from planact.models.http.transport import Transport

        self._warm_up()
        return Transport(self._address, retries=self._retries)

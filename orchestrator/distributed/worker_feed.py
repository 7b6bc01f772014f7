"""On a worker, streamed text goes to the store, where the run's watchers read it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from planact.core.errors import StoreError
from planact.core.redaction import Redactor
from planact.engine.events.event_feed import EventFeed
from planact.stores.claims import Ref
from planact.stores.live_text import is_watched, write_text
from planact.stores.store import Store

_WRITE_SECONDS = 0.1
_WRITES_PER_LOOK = 10


class WorkerFeed(EventFeed):
    def __init__(self, store: Store, ref: Ref, redactor: Redactor) -> None:
        super().__init__(ref.run_id, redactor)
        self._store, self._run = store, ref.number
        self._watched = False
        self._texts: dict[str, str] = {}
        self._unwritten: set[str] = set()
        self._writing = asyncio.Lock()

    @property
    def listening(self) -> bool:
        return self._watched

    def text(self, key: str, text: str) -> None:
        self._texts[key] = self._texts.get(key, "") + text
        self._unwritten.add(key)

    async def flush(self) -> None:
        async with self._writing:
            with suppress(StoreError):  # the whole reply still comes, as a step
                keys, self._unwritten = self._unwritten, set()
                for key in keys:
                    await write_text(self._store, self._run, key, self._texts[key])

    @asynccontextmanager
    async def relaying(self) -> AsyncIterator[None]:
        """For one unit of work."""
        await self._look()
        relay = asyncio.create_task(self._relay())
        try:
            yield
        finally:
            relay.cancel()
            self._texts, self._unwritten = {}, set()

    async def _look(self) -> None:
        with suppress(StoreError):
            self._watched = await is_watched(self._store, self._run)

    async def _relay(self) -> None:
        while True:
            for _ in range(_WRITES_PER_LOOK):
                await asyncio.sleep(_WRITE_SECONDS)
                await self.flush()
            await self._look()

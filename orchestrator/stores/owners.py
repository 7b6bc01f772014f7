"""A process as the owner of runs: its heartbeat, the leases that it holds, and the signals that others send it.

An owner's id names its process, so that a neighbour on the same machine can see at once that it has died.
"""

import asyncio
import logging
import os
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from planact.core.data.json import digest
from planact.core.errors import StoreError
from planact.stores.group_commit import Lease

logger = logging.getLogger("planact.store")

POLL_SECONDS = 0.2
_POLLS_PER_HEARTBEAT = 5
_LEASE_SECONDS = 8

Query = Callable[[str, Sequence[object]], Awaitable[Sequence[Sequence[Any]]]]


class Owner:
    def __init__(self, query: Query, now: str) -> None:
        self.id = f"{_process_space(os.getpid())}:{os.getpid()}:{uuid.uuid4().hex[:12]}"
        self.leases: dict[int, Lease] = {}
        self.faults: dict[int, str] = {}
        """By run: why it stopped, for as long as the database cannot be told."""
        self._postponed: list[Callable[[], Awaitable[object]]] = []
        self._query, self._now = query, now
        self._last_heartbeat = -float("inf")
        self._heartbeat_lock = asyncio.Lock()

    async def living(self) -> list[str]:
        """The ids of all owners that are alive."""
        owners = await self._query(f"SELECT id FROM processes WHERE expires > {self._now}", ())
        return [self.id, *(owner for (owner,) in owners if not _is_known_dead(owner))]

    def postpone(self, write: Callable[[], Awaitable[object]]) -> None:
        """Try a write again until it succeeds. Until then, others take the run to be this process's."""
        self._postponed.append(write)

    async def retire(self) -> None:
        if self._last_heartbeat > -float("inf"):
            with suppress(StoreError):
                await self._query(f"DELETE FROM processes WHERE id = ? OR expires < {self._now}", [self.id])

    def sign_of_life(self, owner: str, run: int, expires: float | None) -> float | None:
        if owner == self.id:  # a process knows that it lives, even when load has made its heartbeat late
            return (expires or float("inf")) if run in self.leases else None
        return expires if expires and not _is_known_dead(owner) else None

    def hold(self, lease: Lease) -> Lease:
        self.leases[lease.run] = lease
        return lease

    def drop(self, lease: Lease) -> None:
        if self.leases.get(lease.run) is lease:  # this process may have seized the run again meanwhile
            del self.leases[lease.run]

    async def heartbeat(self, *, force: bool = False) -> None:
        """It comes before a run is taken, so that no postponed write can undo that."""
        async with self._heartbeat_lock:
            await self.catch_up()
            if force or time.monotonic() - self._last_heartbeat > POLL_SECONDS * _POLLS_PER_HEARTBEAT * 2:
                await self._query(
                    f"INSERT INTO processes (id, expires) VALUES (?, {self._now} + {_LEASE_SECONDS}) "
                    "ON CONFLICT (id) DO UPDATE SET expires = excluded.expires",
                    [self.id],
                )
                self._last_heartbeat = time.monotonic()

    async def keep_leases(self) -> None:
        """Show that this process lives, and pass on what others have posted to its runs."""
        for poll in count():
            await asyncio.sleep(POLL_SECONDS)
            if not self.leases and not self._postponed:
                continue
            try:
                if poll % _POLLS_PER_HEARTBEAT == 0 or self._postponed:
                    await self.heartbeat(force=True)
                for (run,) in await self._query("SELECT number FROM runs WHERE signalled = 1 AND owner = ?", [self.id]):
                    await self._query("UPDATE runs SET signalled = 0 WHERE number = ?", [run])
                    if run in self.leases:
                        self.leases[run].on_signal()
            except StoreError as error:
                logger.warning("%s", error)

    async def catch_up(self) -> None:
        while self._postponed:
            await self._postponed[0]()
            del self._postponed[0]


def _is_known_dead(owner: str) -> bool:
    """False when in doubt: then the owner's heartbeat decides."""
    space, pid, _ = owner.split(":")
    if os.name != "posix" or space != _process_space(os.getpid()):
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _process_space(pid: int) -> str:
    """Containers can share a host name and yet number their processes apart. A fork, with its new pid, looks again."""
    marks = [socket.gethostname()]
    with suppress(OSError):
        marks += [str(Path("/proc/self/ns/pid").readlink()), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return digest(marks, 12)

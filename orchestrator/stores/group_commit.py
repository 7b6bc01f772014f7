"""Group commit: the steps that all runs append at about the same time share one write to disk."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from planact.core.errors import StoreError
from planact.core.journal.steps import Step

logger = logging.getLogger("planact.store")

_LINGER_SECONDS = 0.005  # how long a step that nobody waits for may wait for company
ROWS_PER_STATEMENT = 500
_BYTES_PER_STATEMENT = 16_000_000
TAKEN_OVER = "Another process has taken this run over."


@dataclass(eq=False)
class Lease:
    """The right to append to a run. It ends when someone else raises the run's epoch."""

    run: int
    epoch: int | None
    """None for decisions, messages and cancellations, which anyone may append."""
    on_commit: Callable[[Step], None] = lambda step: None
    on_signal: Callable[[], None] = lambda: None
    """Someone else has appended a step, or the lease has failed."""
    failure: str | None = None
    """Once set, nothing more is written: the stored journal is always a prefix of what was appended."""
    claim: tuple[str, int] | None = None
    """A scope and a ticket, for a worker that performs one unit of work. Its `epoch` is then the run's term, and it
    holds, whoever drives the run, until that term ends or the scope is claimed with a higher ticket."""
    next_message: str | None = None
    """A key. If a step has it by the time of the release, the run is left waiting, and not finished."""
    kept_waiting: bool = False
    store_failed: bool = False
    """Whether the `failure` is the database's, and so may pass."""

    def fail(self, error: StoreError | None) -> None:
        """With no error, the lease was lost to another process."""
        if self.failure is None:
            self.store_failed = error is not None
            self.failure = (
                TAKEN_OVER if error is None else f"{error} Nothing more was done; resume the run once that is fixed."
            )
            self.on_signal()


@dataclass(slots=True)
class PendingStep:
    lease: Lease
    step: Step
    text: str
    contended: bool = False
    """Losing the key to another writer is expected, and does not end the lease."""
    joined: bool = False
    """It must be written by the same statement as the row before it."""
    unless: str | None = None
    """A key. If a step of the run has it, this row is not written."""

    def values(self, *, with_claim: bool) -> tuple[object, ...]:
        lease, step = self.lease, self.step
        claim = (lease.claim or (None, None)) if with_claim else ()
        return (lease.run, step.key, step.kind.value, step.at, self.text, self.unless, lease.epoch, *claim)


@dataclass
class Batch:
    rows: list[PendingStep] = field(default_factory=list)
    written: asyncio.Event = field(default_factory=asyncio.Event)


Insert = Callable[[Sequence[PendingStep]], Awaitable[dict[tuple[int, str], int]]]
"""Atomically inserts the rows whose lease holds and whose key is free, and gives their `seq` by run and key."""


class Committer:
    def __init__(self, insert: Insert) -> None:
        self._insert = insert
        self._open = Batch()
        self._wanted = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._closing = False

    def add(self, row: PendingStep) -> Batch:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._wanted.set)
        self._open.rows.append(row)
        return self._open

    def add_together(self, rows: Sequence[PendingStep]) -> Batch:
        """All of these rows are written or none, however many they are."""
        for position, row in enumerate(rows):
            row.joined = position > 0
            self.add(row)
        return self._open

    async def wait_for(self, batch: Batch) -> None:
        """Cancelling the wait does not disturb the write."""
        if batch is self._open:
            self._wanted.set()
        if not batch.written.is_set():
            await batch.written.wait()

    def close(self) -> None:
        """`serve` returns once everything added so far is written."""
        self._closing = True
        self._wanted.set()

    async def serve(self) -> None:
        while self._open.rows or not self._closing:
            if not self._closing:
                await self._wanted.wait()
            self._wanted.clear()
            if self._timer:
                self._timer.cancel()
            batch, self._open, self._timer = self._open, Batch(), None
            for rows in _statements(batch.rows):
                await self._write([row for row in rows if row.lease.failure is None])
            batch.rows.clear()
            batch.written.set()

    async def _write(self, rows: list[PendingStep]) -> None:
        stored, failure = {}, None
        try:
            stored = await self._insert(rows) if rows else {}
        except StoreError as error:
            logger.warning("%s", failure := error)
        for row in rows:
            if seq := stored.pop((row.lease.run, row.step.key), 0):
                row.step.seq = seq
                row.lease.on_commit(row.step)
            elif failure or not row.contended:
                row.lease.fail(failure)


def _statements(rows: list[PendingStep]) -> list[list[PendingStep]]:
    chunks: list[list[PendingStep]] = [[]]
    size = 0
    for row in rows:
        size += len(row.text)
        if (len(chunks[-1]) >= ROWS_PER_STATEMENT or size > _BYTES_PER_STATEMENT) and not row.joined:
            chunks.append([])
            size = len(row.text)
        chunks[-1].append(row)
    return chunks

"""Runs and their steps in a SQL database.

Every change is one autocommit statement. A cancelled caller can therefore never leave a transaction open, and tasks
can share a connection.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from planact.core.data.files import File
from planact.core.data.json import JsonObject, digest, dumps
from planact.core.data.stored_json import loads_stored
from planact.core.errors import ConflictError, NotFoundError, StoreError, expect
from planact.core.journal import keys
from planact.core.journal.rows import EndRow
from planact.core.journal.spill import LARGE_BYTES, Spill
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind, Step
from planact.stores.group_commit import Committer, Lease, PendingStep
from planact.stores.owners import POLL_SECONDS, Owner

ID_OF_RUN = "(SELECT runs.id FROM runs WHERE runs.number = run)"
"""For a query on another table, whose column `run` holds a run's number."""

_STEPS_PER_PAGE = 2_000
_LARGE_STEPS_AT_ONCE = 32
_MOST_UNOWNED = 100_000
_ASKING = (
    "status IN ('running', 'waiting', 'interrupted', 'over_budget') "
    "AND EXISTS (SELECT 1 FROM steps WHERE run = number AND kind = 'request')"
)
# It asks after five seconds at the soonest, and then less and less often, down to four times an hour.
_BATCH_IS_DUE = (
    "status = 'waiting' AND {idle} > 5 AND ({idle} * 5 > updated - created OR {idle} > 900) "
    f"AND EXISTS (SELECT 1 FROM steps WHERE run = number AND key = '{keys.QUEUED}/' || epoch)"
)


@dataclass(frozen=True)
class RunRecord:
    number: int
    id: str
    caller: str | None
    goal: str
    """Its first 200 characters."""
    stored_status: str
    epoch: int
    created: float
    updated: float
    heartbeat: float | None
    """Changes while a live process drives the run; None when none does."""
    term: int | None = None
    """While the run is in the hands of workers: the epoch at which it was handed over."""
    fault: str | None = None
    """The store's fault that stopped the run in this process, until the store works well enough to record it."""

    @property
    def status(self) -> str:
        orphaned = self.stored_status == "running" and self.heartbeat is None and self.term is None
        return "interrupted" if orphaned else self.stored_status


class Store(ABC):
    now: str
    """SQL for the database's own clock, in seconds, so that machines need not agree on the time."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.committer = Committer(self._insert)
        self._owner = Owner(self.query, self.now)

    @abstractmethod
    async def query(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        """Run one statement, with `?` for each parameter. Raises StoreError."""

    @abstractmethod
    async def _insert(self, rows: Sequence[PendingStep]) -> dict[tuple[int, str], int]: ...

    @abstractmethod
    async def _place(self) -> object:
        """Something that a copy of this database does not share with it, however each is reached."""

    async def identity(self) -> str:
        """The same in all processes that use this database, and different for any other, even a copy."""
        [(random_id,)] = await self.query("SELECT id FROM database_id")
        return digest([random_id, await self._place()], 8)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        writer, keeper = asyncio.create_task(self.committer.serve()), asyncio.create_task(self._owner.keep_leases())
        try:
            yield
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            with suppress(StoreError):
                await self._owner.catch_up()
            self.committer.close()
            await asyncio.wait([writer])
            await self._owner.retire()

    async def create(
        self, run_id: str, caller: str | None, goal: str, job: str, conversation: str | None = None
    ) -> Lease | None:
        """A new run, owned by this store. None if the id is taken."""
        rows = await self._take(
            run_id,
            1,
            "INSERT INTO runs (id, caller, goal, status, epoch, owner, created, updated, job, conversation) "
            f"VALUES (?, ?, ?, 'running', 1, ?, {self.now}, {self.now}, ?, ?) "
            "ON CONFLICT (id) DO NOTHING RETURNING number",
            [run_id, caller, goal[:200].replace("\0", ""), self._owner.id, job, _thread(caller, conversation)],
        )
        return self._owner.hold(Lease(rows[0][0], 1)) if rows else None

    async def claim(self, run_id: str) -> Lease | None:
        """Take a run over. None if it has finished. Raises ConflictError if its owner proves to be alive."""
        first_heartbeat = None
        while (record := await self.record(run_id)).stored_status not in FINAL_STATUSES:
            if record.heartbeat is None:
                if await self._take(
                    run_id,
                    record.epoch + 1,
                    "UPDATE runs SET epoch = epoch + 1, owner = ?, term = NULL, status = 'running', "
                    f"updated = {self.now} WHERE number = ? AND epoch = ? AND status = ? RETURNING number",
                    [self._owner.id, record.number, record.epoch, record.stored_status],
                ):
                    return self._owner.hold(Lease(record.number, record.epoch + 1))
            elif record.heartbeat != (first_heartbeat := first_heartbeat or record.heartbeat):
                raise ConflictError(f"Run {run_id!r} is being driven by another process; wait for it, or cancel it.")
            else:
                await asyncio.sleep(POLL_SECONDS / 2)
        return None

    async def seize(self, run: int, term: int) -> Lease | None:
        """Take a run that was handed to workers, whoever drives it now. None once that term is over."""
        await self._owner.heartbeat()
        rows = await self.query(
            f"UPDATE runs SET epoch = epoch + 1, owner = ?, term = ?, updated = {self.now} "
            "WHERE number = ? AND coalesce(term, epoch) = ? AND status = 'running' RETURNING epoch",
            [self._owner.id, term, run, term],
        )
        return self._owner.hold(Lease(run, rows[0][0])) if rows else None

    async def pass_on(self, lease: Lease) -> None:
        """Leave a run under way, for a worker to seize."""
        try:
            await self.query(
                "UPDATE runs SET owner = NULL, term = coalesce(term, epoch) "
                "WHERE number = ? AND epoch = ? AND status = 'running'",
                [lease.run, lease.epoch],
            )
        finally:
            self._owner.drop(lease)

    async def release(self, lease: Lease, status: str) -> None:
        """If the database fails, this is done as soon as it works again."""
        try:
            await self._release(lease, status)
        except StoreError as error:
            self._owner.faults[lease.run] = lease.failure or str(error)
            self._owner.postpone(partial(self._release, lease, status))
            raise
        finally:
            self._owner.drop(lease)

    async def _release(self, lease: Lease, status: str) -> None:
        if lease.store_failed and lease.failure and lease.epoch:
            row = EndRow(status="interrupted", reason=lease.failure, store_fault=True)
            end = Step(keys.ended(lease.epoch), Kind.END, row)
            await self._append(Lease(lease.run, lease.epoch), [(end, dumps(row))])
        rows = await self.query(
            "UPDATE runs SET status = CASE WHEN EXISTS (SELECT 1 FROM steps WHERE run = ? AND key = ?) "
            f"THEN 'waiting' ELSE ? END, owner = NULL, term = NULL, updated = {self.now} "
            "WHERE number = ? AND epoch = ? RETURNING status",
            [lease.run, lease.next_message or "", status, lease.run, lease.epoch],
        )
        lease.kept_waiting = bool(rows) and rows[0][0] != status
        self._owner.faults.pop(lease.run, None)

    async def _take(self, run_id: str, epoch: int, sql: str, parameters: Sequence[object]) -> Sequence[Sequence[Any]]:
        """Run a statement that makes this process a run's owner. It may take effect although its answer is lost."""
        await self._owner.heartbeat()
        try:
            return await self.query(sql, parameters)
        except StoreError:
            undo = "UPDATE runs SET owner = NULL WHERE id = ? AND epoch = ? AND owner = ?"
            self._owner.postpone(partial(self.query, undo, [run_id, epoch, self._owner.id]))
            raise

    async def _append(self, lease: Lease, steps: Sequence[tuple[Step, str]]) -> None:
        rows = [PendingStep(lease, step, text, contended=True) for step, text in steps]
        await self.committer.wait_for(self.committer.add_together(rows))
        if lease.failure:
            raise StoreError(lease.failure)

    async def leave(self, record: RunRecord) -> None:
        """Make a stopped run look as if its process had died, so that it is picked up."""
        await self.query(
            "UPDATE runs SET status = 'running' WHERE number = ? AND epoch = ? AND status = ?",
            [record.number, record.epoch, record.stored_status],
        )

    async def disown(self, run_id: str) -> None:
        """Take no more steps from a run's owner, as if its process had been killed."""
        await self.query("UPDATE runs SET epoch = epoch + 1, owner = NULL WHERE id = ?", [run_id])

    async def post(self, run: int, step: Step, text: str) -> bool:
        """Append from outside the run, and tell its owner. False if the key is taken."""
        await self.post_all(run, [(step, text)])
        return bool(step.seq)

    async def post_all(self, run: int, steps: Sequence[tuple[Step, str]]) -> None:
        """`post` any number of steps, each with its text, in one transaction. One whose key is taken gets no `seq`."""
        if not steps:
            return
        await self._append(Lease(run, None), steps)
        if run in self._owner.leases:
            self._owner.leases[run].on_signal()
        else:
            await self.query("UPDATE runs SET signalled = 1 WHERE number = ? AND owner IS NOT NULL", [run])

    async def unpost(self, run: int, key: str) -> None:
        """Take back what was posted to a run that had already finished."""
        await self.query("DELETE FROM steps WHERE run = ? AND key = ?", [run, key])

    async def record(self, run_id: str) -> RunRecord:
        expect_run_id(run_id)
        if not (records := await self._records("runs.id = ?", [run_id], 1)):
            raise NotFoundError(f"There is no run {run_id!r} in {self.location}.")
        return records[0]

    async def records(
        self,
        *,
        limit: int,
        before: int | None = None,
        prefix: str = "",
        search: str = "",
        asking: bool = False,
        **equal: str | None,
    ) -> list[RunRecord]:
        """Newest first. `before` is a run's number; `equal` may hold a `caller`, their `conversation` and a `status`.

        With `asking`, only unfinished runs that have asked a person something. `search` is a part of the id or
        of the start of the goal.
        """
        conditions: dict[str, object] = {
            "number < ?": before,
            f"substr(runs.id, 1, {len(prefix)}) = ?": prefix or None,
            "lower(runs.id || ' ' || goal) LIKE lower(?) ESCAPE '!'": _containing(search) if search else None,
            "caller = ?": equal.get("caller"),
            "status = ?": equal.get("status"),
            "conversation = ?": _thread(equal.get("caller"), equal.get("conversation")),
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        return await self._records(" AND ".join([*given, _ASKING if asking else "TRUE"]), list(given.values()), limit)

    async def unowned(self, *, interrupted_before: float) -> list[RunRecord]:
        """Oldest first: runs that a process left running, those interrupted before a given `time`, and those
        that wait for a provider's batch and are due to ask after it."""
        alive = await self._owner.living()
        records = await self._records(
            f"(status = 'running' AND coalesce(owner, '') NOT IN ({', '.join('?' * len(alive))}) "
            f"OR status = 'interrupted' AND updated < ? OR {_BATCH_IS_DUE.format(idle=f'({self.now} - updated)')})",
            [*alive, interrupted_before],
            _MOST_UNOWNED,
        )
        return [record for record in reversed(records) if record.status != "running"]

    async def count_running(self) -> int:
        return int((await self.query("SELECT count(*) FROM runs WHERE status = 'running'"))[0][0])

    async def time(self) -> float:
        return float((await self.query(f"SELECT {self.now}"))[0][0])

    async def job(self, run: int) -> JsonObject:
        if not (rows := await self.query("SELECT job FROM runs WHERE number = ?", [run])):
            raise NotFoundError("The run has been deleted.")
        job: JsonObject = loads_stored(rows[0][0])
        return job

    async def steps(self, run: int, *, after: int = 0, limit: int | None = None) -> list[Step]:
        """A long journal is read page by page, so that parsing it never holds the event loop for long."""
        steps: list[Step] = []
        spill = Spill()
        while True:
            size = min(limit - len(steps), _STEPS_PER_PAGE) if limit else _STEPS_PER_PAGE
            start = steps[-1].seq if steps else after
            steps += (
                page := await self._steps(f"run = ? AND seq > ? ORDER BY seq LIMIT {size:d}", [run, start], spill)
            )
            if len(page) < size or len(steps) == limit:
                return steps

    async def steps_of_kind(self, run: int, kinds: Sequence[Kind], *, since: Sequence[Kind] = ()) -> list[Step]:
        """With `since`, only those after the last step of one of those kinds."""
        last = f"(SELECT coalesce(max(seq), 0) FROM steps WHERE run = {run:d} AND {_kind_in(since)})" if since else 0
        return await self._steps(f"run = ? AND {_kind_in(kinds)} AND seq > {last} ORDER BY seq", [run])

    async def records_with(self, field: str, run: int) -> list[JsonObject]:
        """A run's job, and the data of those of its steps that may have this field."""
        rows = await self.query("SELECT data FROM steps WHERE run = ? AND data LIKE ?", [run, f'%"{field}":%'])
        return [await self.job(run), *(loads_stored(data) for (data,) in rows)]

    async def write_file(self, run: int, file: File) -> None:
        """Its bytes are kept once, however many runs have them, and until the last of those is deleted."""
        # In this order, and with a lock on a row that is there, so that deleting another run cannot take the bytes.
        await self.query("INSERT INTO run_files (run, sha256) VALUES (?, ?) ON CONFLICT DO NOTHING", [run, file.sha256])
        await self.query(
            "INSERT INTO files (sha256, data) VALUES (?, ?) "
            "ON CONFLICT (sha256) DO UPDATE SET sha256 = excluded.sha256 WHERE FALSE",
            [file.sha256, file.data],
        )

    async def read_file(self, run: int, file: File) -> File:
        """The file with its bytes. Knowing the digest of another run's file is not enough to read it."""
        rows = await self.query(
            "SELECT data FROM files JOIN run_files USING (sha256) WHERE run = ? AND sha256 = ?", [run, file.sha256]
        )
        if not rows:
            raise NotFoundError(f"The file {file.name!r} is not stored with this run.")
        return File.from_reference(file.reference, rows[0][0])

    async def delete(self, record: RunRecord) -> None:
        if record.status == "running" or not await self.query(
            "DELETE FROM runs WHERE number = ? AND epoch = ? RETURNING number", [record.number, record.epoch]
        ):
            raise ConflictError(f"Run {record.id!r} is running; cancel it before you delete it.")

    async def _steps(self, condition: str, parameters: list[object], spill: Spill | None = None) -> list[Step]:
        """Large ones are read a few at a time, and go to the `spill`, since a page of them may not fit in memory."""
        small = f"CASE WHEN length(data) < {LARGE_BYTES:d} THEN data END"
        rows = await self.query(f"SELECT key, kind, {small}, at, seq, run FROM steps WHERE {condition}", parameters)
        waiting, large = [row for row in rows if row[2] is None], {}
        spill = spill or Spill()
        for start in range(0, len(waiting), _LARGE_STEPS_AT_ONCE):
            some = waiting[start : start + _LARGE_STEPS_AT_ONCE]
            wanted = " OR ".join(f"(run = {run:d} AND seq = {seq:d})" for *_, seq, run in some)
            for run, seq, data in await self.query(f"SELECT run, seq, data FROM steps WHERE {wanted}", []):
                large[run, seq] = spill.lightened(loads_stored(data), len(data))
        return [
            Step(key, Kind(kind), large[run, seq] if data is None else loads_stored(data), at, seq)
            for key, kind, data, at, seq, run in rows
            if data is not None or (run, seq) in large  # The run may have been deleted meanwhile.
        ]

    async def _records(self, condition: str, parameters: list[object], limit: int) -> list[RunRecord]:
        rows = await self.query(
            "SELECT number, runs.id, caller, goal, status, epoch, created, updated, owner, expires, term FROM runs "
            f"LEFT JOIN processes ON processes.id = owner AND expires > {self.now} "
            f"WHERE {condition} ORDER BY number DESC LIMIT {limit:d}",
            parameters,
        )
        records = []
        for number, name, caller, goal, status, epoch, created, updated, owner, expires, term in rows:
            heartbeat, fault = self._owner.sign_of_life(owner, number, expires), self._owner.faults.get(number)
            records.append(
                RunRecord(number, name, caller, goal, status, epoch, created, updated, heartbeat, term, fault)
            )
        return records


def _thread(caller: str | None, conversation: str | None) -> str | None:
    """A conversation's name counts within one caller."""
    return None if conversation is None else digest([caller, conversation], 32)


def _kind_in(kinds: Sequence[Kind]) -> str:
    return f"kind IN ({', '.join(repr(kind.value) for kind in kinds)})"


def expect_run_id(run_id: object) -> None:
    expect("`run_id`", run_id, str, "a string, such as result.run_id")


def _containing(text: str) -> str:
    """A pattern for LIKE."""
    return "%" + "".join(f"!{mark}" if mark in "!%_" else mark for mark in text if mark != "\0") + "%"

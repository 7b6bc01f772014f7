"""The default store: one SQLite file, which several processes may share."""

import random
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Any, cast

import aiosqlite
import anyio.to_thread

from planact.core.data.json import dumps
from planact.core.errors import StoreError
from planact.core.journal.status import FINAL_STATUSES
from planact.core.private_files import private_file
from planact.migrations.database import is_outdated, migrate
from planact.stores.group_commit import ROWS_PER_STATEMENT, PendingStep
from planact.stores.sqlite_connection import FileConnection, InMemory
from planact.stores.store import Store

MEMORY = ":memory:"
_APPLICATION_ID = int.from_bytes(b"plac")
_BUSY_SECONDS = 60
_OLDEST_SQLITE = (3, 35)  # RETURNING

# A program that runs for months must not fill its memory. A run that can go on, or has left memories, always stays.
_FINISHED_IN_MEMORY = 100
_FORGET_OLD_RUNS = f"""DELETE FROM runs WHERE number IN (
    SELECT number FROM runs WHERE status IN ({", ".join(repr(str(status)) for status in FINAL_STATUSES)})
        AND NOT EXISTS (SELECT 1 FROM memories WHERE run = runs.number)
    ORDER BY updated DESC LIMIT -1 OFFSET {_FINISHED_IN_MEMORY})"""

# When a row's writer still has the right to append. The columns are those of `PendingStep.values`.
_HOLDS_RUN = "epoch = coalesce(column7, epoch)"
_HOLDS_RUN_OR_CLAIM = (
    f"CASE WHEN column8 IS NULL THEN {_HOLDS_RUN} ELSE term = column7 "
    "AND column9 = (SELECT ticket FROM claims WHERE run = column1 AND scope = column8) END"
)
_IS_NOT_FORESTALLED = "(column6 IS NULL OR NOT EXISTS (SELECT 1 FROM steps WHERE run = column1 AND key = column6))"


class SqliteStore(Store):
    now = "((julianday('now') - 2440587.5) * 86400)"

    def __init__(self, path: str, connection: aiosqlite.Connection) -> None:
        super().__init__("the in-memory database (pass db=… to keep runs)" if path == MEMORY else path)
        self._connection = connection

    @classmethod
    @asynccontextmanager
    async def open(cls, path: str, in_memory: InMemory | None = None) -> AsyncIterator[Store]:
        """For the path `:memory:`, `in_memory` is the database. Without it, there is a new one."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(f"planact needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}.")
        connect = partial(_in_memory, in_memory or InMemory()) if path == MEMORY else partial(_connect, path)
        ready = cast(sqlite3.Connection, await anyio.to_thread.run_sync(connect))
        async with aiosqlite.Connection(lambda: ready, iter_chunk_size=64) as connection:
            store = cls(path, connection)
            async with store.serving():
                yield store
            if path == MEMORY:
                await store.query(_FORGET_OLD_RUNS)

    async def _place(self) -> object:
        [(_, _, path), *_] = await self.query("PRAGMA database_list")
        return Path(path).stat().st_ino if path else None

    async def query(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        try:
            return list(await self._connection.execute_fetchall(sql, parameters))
        except (sqlite3.Error, OverflowError) as error:
            raise self._failure(error) from error

    async def _insert(self, rows: Sequence[PendingStep]) -> dict[tuple[int, str], int]:
        with_claim = any(row.lease.claim for row in rows)
        fence = _HOLDS_RUN_OR_CLAIM if with_claim else _HOLDS_RUN
        source, parameters = _as_table([row.values(with_claim=with_claim) for row in rows])
        # CROSS JOIN keeps the rows in the order given. RETURNING would take the GIL again for every value.
        try:
            cursor = await self._connection.execute(
                "INSERT INTO steps (run, key, kind, at, data) SELECT column1, column2, column3, column4, column5 "
                f"FROM ({source}) CROSS JOIN runs WHERE number = column1 AND {fence} AND {_IS_NOT_FORESTALLED} "
                "ON CONFLICT DO NOTHING",
                parameters,
            )
        except (sqlite3.Error, OverflowError) as error:
            raise self._failure(error) from error
        # One statement's rows are numbered consecutively.
        last = cursor.lastrowid or 0
        first = last - cursor.rowcount + 1
        if cursor.rowcount == len(rows):
            return {(row.lease.run, row.step.key): seq for seq, row in enumerate(rows, first)}
        stored = await self.query("SELECT run, key, seq FROM steps WHERE seq BETWEEN ? AND ?", [first, last])
        return {(run, key): seq for run, key, seq in stored}

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"The database {self.location} failed: {error}.")


def _as_table(rows: Sequence[Sequence[object]]) -> tuple[str, list[object]]:
    """A query that gives these rows as column1, column2 and so on, and its parameters."""
    width = len(rows[0])
    if len(rows) <= ROWS_PER_STATEMENT:
        marks = f"({', '.join('?' * width)})"
        return f"VALUES {', '.join([marks] * len(rows))}", [value for row in rows for value in row]
    # SQLite limits the number of a statement's parameters, so many rows travel as one.
    columns = ", ".join(f"json_extract(value, '$[{place}]') AS column{place + 1}" for place in range(width))
    return f"SELECT {columns} FROM json_each(?)", [dumps(rows)]


def _in_memory(database: InMemory) -> InMemory:
    with database.lock:
        _prepare(database.connection, MEMORY)
    return database


def _connect(path: str) -> FileConnection:
    try:
        path = str(private_file(Path(path).expanduser()))
        if Path(f"{path}-wal").exists():
            # Closing a writable connection would fold that log into a file that may not be ours.
            with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as probe:
                is_outdated(_format_of(probe, path), path)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            shareable = FileConnection(connection)
            _prepare(connection, path)
        except BaseException:
            connection.close()
            raise
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"Cannot use {path} as planact's database: {error}. Choose another path.") from error
    return shareable


def _prepare(connection: sqlite3.Connection, path: str) -> None:
    if is_outdated(_format_of(connection, path), path):
        _migrate(connection, path)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # this switch does not wait for the busy timeout
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0.005, 0.05))
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # some builds leave a deleted run's text in the file


def _migrate(connection: sqlite3.Connection, path: str) -> None:
    connection.execute("BEGIN IMMEDIATE")
    if is_outdated(found := _format_of(connection, path), path):  # another process may have got there first
        version = migrate(lambda sql, parameters: connection.execute(sql, parameters).fetchall(), "sqlite", found)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version}")
    connection.execute("COMMIT")


def _format_of(connection: sqlite3.Connection, path: str) -> int:
    application, version, objects = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (application or version or objects):
        raise StoreError(f"{path} is another program's database, and was left as it is. Choose another path.")
    return int(version)

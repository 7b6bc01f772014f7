"""The default store: one SQLite file, which several processes may share."""

import random
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import aiosqlite
import anyio.to_thread

from planact.core.errors import StoreError
from planact.stores.group_commit import PendingStep
from planact.stores.store import Store

MEMORY = ":memory:"
_APPLICATION_ID = int.from_bytes(b"plac")
_BUSY_SECONDS = 60
_LOG_PAGES = 250  # a short log is soon written over, and that syncs faster than a file that grows
_OLDEST_SQLITE = (3, 35)  # RETURNING

# Entry n takes a database from format n to n + 1. A released entry never changes.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, caller TEXT, goal TEXT NOT NULL,
            status TEXT NOT NULL, epoch INTEGER NOT NULL, owner TEXT, signalled INTEGER NOT NULL DEFAULT 0,
            term INTEGER, opening TEXT, created REAL NOT NULL, updated REAL NOT NULL, job TEXT NOT NULL)""",
        "CREATE INDEX runs_by_caller ON runs (caller) WHERE caller IS NOT NULL",
        "CREATE INDEX runs_by_status ON runs (status)",
        "CREATE INDEX runs_signalled ON runs (owner) WHERE signalled = 1",
        """CREATE TABLE steps (
            seq INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL,
            kind TEXT NOT NULL, at REAL NOT NULL, data TEXT NOT NULL, UNIQUE (run, key))""",
        "CREATE INDEX steps_in_order ON steps (run)",
        "CREATE TABLE owners (id TEXT PRIMARY KEY, expires REAL NOT NULL)",
        """CREATE TABLE claims (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, scope TEXT NOT NULL, ticket INTEGER NOT NULL,
            halt TEXT, PRIMARY KEY (run, scope))""",
        """CREATE TABLE memories (
            number INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, id TEXT NOT NULL, shelf TEXT NOT NULL,
            kind TEXT NOT NULL, words INTEGER NOT NULL, run INTEGER REFERENCES runs ON DELETE CASCADE,
            created REAL NOT NULL, embedder TEXT, text TEXT NOT NULL, detail TEXT NOT NULL, vector BLOB,
            UNIQUE (namespace, id))""",
        "CREATE INDEX memories_by_shelf ON memories (shelf, number, words)",
        "CREATE INDEX memories_by_run ON memories (run) WHERE run IS NOT NULL",
        """CREATE TABLE memory_words (
            shelf TEXT NOT NULL, word TEXT NOT NULL, memory INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
            PRIMARY KEY (shelf, word, memory)) WITHOUT ROWID""",
        "CREATE INDEX memory_words_by_memory ON memory_words (memory)",
    ],
    [
        "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
        """CREATE TABLE run_files (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, sha256 TEXT NOT NULL,
            PRIMARY KEY (run, sha256)) WITHOUT ROWID""",
        "CREATE INDEX run_files_by_file ON run_files (sha256)",
        """CREATE TRIGGER delete_unused_file AFTER DELETE ON run_files BEGIN
            DELETE FROM files WHERE sha256 = old.sha256
                AND NOT EXISTS (SELECT 1 FROM run_files WHERE sha256 = old.sha256);
        END""",
        "ALTER TABLE runs ADD COLUMN conversation TEXT",
        "CREATE INDEX runs_by_conversation ON runs (conversation, number) WHERE conversation IS NOT NULL",
        """CREATE TABLE live_text (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL, text TEXT NOT NULL,
            at REAL NOT NULL, PRIMARY KEY (run, key))""",
    ],
]

_PLAIN_ROWS = ("(?, ?, ?, ?, ?, ?)", "column3, column4, column5, column6", "epoch = coalesce(column2, epoch)")
_CLAIMED_ROWS = (
    "(?, ?, ?, ?, ?, ?, ?, ?)",
    "column5, column6, column7, column8",
    "CASE WHEN column3 IS NULL THEN epoch = coalesce(column2, epoch) ELSE term = column2 "
    "AND column4 = (SELECT ticket FROM claims WHERE run = column1 AND scope = column3) END",
)


class SqliteStore(Store):
    now = "((julianday('now') - 2440587.5) * 86400)"

    def __init__(self, path: str, connection: aiosqlite.Connection) -> None:
        super().__init__("the in-memory database (pass db=… to keep runs)" if path == MEMORY else path)
        self._connection = connection

    @classmethod
    @asynccontextmanager
    async def open(cls, path: str) -> AsyncIterator[Store]:
        ready = await anyio.to_thread.run_sync(_connect, path)
        async with aiosqlite.Connection(lambda: ready, iter_chunk_size=64) as connection:
            store = cls(path, connection)
            async with store.serving():
                yield store

    async def query(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        try:
            return list(await self._connection.execute_fetchall(sql, parameters))
        except (sqlite3.Error, OverflowError) as error:
            raise self._failure(error) from error

    async def _insert(self, rows: Sequence[PendingStep]) -> dict[tuple[int, str], int]:
        with_claim = any(row.lease.claim for row in rows)
        marks, columns, fence = _CLAIMED_ROWS if with_claim else _PLAIN_ROWS
        # CROSS JOIN keeps the rows in the order given. RETURNING would take the GIL again for every value.
        try:
            cursor = await self._connection.execute(
                f"INSERT INTO steps (run, key, kind, at, data) SELECT column1, {columns} "
                f"FROM (VALUES {', '.join([marks] * len(rows))}) CROSS JOIN runs WHERE number = column1 AND {fence} "
                "ON CONFLICT DO NOTHING",
                [value for row in rows for value in row.values(with_claim=with_claim)],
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


def _connect(path: str) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(f"planact needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}.")
    try:
        if path != MEMORY:
            path = str(Path(path).expanduser())
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            if Path(f"{path}-wal").exists() and Path(path).exists():
                # Closing a writable connection would fold that log into a file that may not be ours.
                with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as probe:
                    _format_of(probe, path)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _prepare(connection, path)
        except BaseException:
            connection.close()
            raise
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"Cannot use {path} as planact's database: {error}. Choose another path.") from error
    return connection


def _prepare(connection: sqlite3.Connection, path: str) -> None:
    if _format_of(connection, path) < len(MIGRATIONS):
        connection.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[_format_of(connection, path) :]:  # another process may have got there first
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        connection.execute("COMMIT")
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
    connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
    connection.execute("PRAGMA foreign_keys = ON")


def _format_of(connection: sqlite3.Connection, path: str) -> int:
    application, version, objects = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (application or version or objects):
        raise StoreError(f"{path} is another program's database, and was left as it is. Choose another path.")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{path} has format {version}, and this planact reads up to {len(MIGRATIONS)}. Upgrade planact."
        )
    return int(version)

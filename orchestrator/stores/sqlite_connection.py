"""A connection to SQLite that is safe to share: a file between processes, and a database in memory between threads."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

LOG_BYTES = 1_000_000  # a short log is soon written over, and that syncs faster than a file that grows
_LOOK_SECONDS = 0.002  # between looks at the log's size, which would otherwise add a tenth to a quick commit


@dataclass(slots=True)
class Finished:
    """A statement that has run to its end. It has the parts of a cursor that aiosqlite asks for."""

    rows: list[Any]
    rowcount: int
    lastrowid: int | None

    def fetchall(self) -> list[Any]:
        return self.rows


def _run(connection: sqlite3.Connection, sql: str, parameters: Sequence[object]) -> Finished:
    cursor = connection.execute(sql, parameters)
    return Finished(cursor.fetchall(), cursor.rowcount, cursor.lastrowid)


class FileConnection:
    """It copies the write-ahead log into the database itself, and only while it keeps every other writer out.

    SQLite's automatic checkpoint lets other connections write. Before 3.51.3, a write that started the log afresh just
    as a checkpoint began could make a later checkpoint skip pages, and so corrupt the file. SQLite's account of this
    is at https://sqlite.org/wal.html#walresetbug.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._path: str = connection.execute("PRAGMA database_list").fetchone()[2]
        self._checkpointer: sqlite3.Connection | None = None
        self._next_look = 0.0
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        # A log is cut back to this size when it starts afresh, so a larger file means that a checkpoint is due.
        connection.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")

    def execute(self, sql: str, parameters: Sequence[object]) -> Finished:
        changes = self._connection.total_changes
        finished = _run(self._connection, sql, parameters)
        if self._connection.total_changes != changes and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            with suppress(sqlite3.Error, OSError):  # the statement is durable in the log, and the next one tries again
                if os.path.getsize(f"{self._path}-wal") > LOG_BYTES:  # noqa: PTH202
                    self._checkpoint()
        return finished

    def close(self) -> None:
        """Closing makes a checkpoint only if no other connection is open, so it needs no lock."""
        if self._checkpointer:
            self._checkpointer.close()
        self._connection.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def _checkpoint(self) -> None:
        """A connection cannot make one inside its own transaction, so one holds the lock while another makes it."""
        if self._checkpointer is None:
            self._checkpointer = sqlite3.connect(self._path, isolation_level=None)
            self._checkpointer.execute("PRAGMA synchronous = FULL")
        self._connection.execute("BEGIN IMMEDIATE")
        try:
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            self._connection.execute("ROLLBACK")


class InMemory:
    """A database that lasts as long as this object, whichever threads and event loops open and close it meanwhile."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self.connection.close).atexit = False  # at exit, another thread may still be using it

    def execute(self, sql: str, parameters: Sequence[object]) -> Finished:
        with self.lock:
            return _run(self.connection, sql, parameters)

    def close(self) -> None:
        """The runs are kept for whoever opens the database next."""

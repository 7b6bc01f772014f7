"""The store on PostgreSQL, for many machines. Its tables live in a schema of their own, beside anyone else's.

It sets nothing for a session and prepares no statement, since a pooler may lend the same session to another program.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

import anyio.to_thread
import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from planact.core.errors import StoreError
from planact.migrations.database import is_outdated, migrate
from planact.stores.group_commit import PendingStep
from planact.stores.store import Store

_CONNECTIONS = 6
_WAIT_SECONDS = 30  # for a connection, so that a restart of the server is ridden out
_RETRY_SECONDS = 2  # the pool's own pauses would double; asking it afresh keeps them short
_MIGRATION_LOCK = int.from_bytes(b"planact")
_DEFAULTS = {"connect_timeout": 10, "application_name": "planact", "keepalives_idle": 30, "tcp_user_timeout": 60_000}
_FIXED = {"autocommit": True, "client_encoding": "utf8", "prepare_threshold": None}
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@|password=([^&]*)", re.DOTALL)
_TABLE = re.compile(r"\b(FROM|JOIN|INTO|UPDATE)\s+(\w+)")

# A run's row is locked before its steps are numbered and until they are visible, so `seq` rises in commit order.
# The fences are read under locks too, since a locking read sees the newest row and not the statement's snapshot.
_INSERT = """
WITH given AS (
    SELECT * FROM unnest(
        %b::bigint[], %b::text[], %b::text[], %b::float8[], %b::text[], %b::text[],
        %b::bigint[], %b::text[], %b::bigint[]
    ) WITH ORDINALITY AS given (run, key, kind, at, data, unless, epoch, scope, ticket, place)
), locked AS MATERIALIZED (
    SELECT number, epoch, term FROM planact.runs WHERE number = ANY (ARRAY(SELECT run FROM given))
    ORDER BY number FOR NO KEY UPDATE
), claimed AS MATERIALIZED (
    SELECT run, scope, ticket FROM planact.claims
    WHERE (run, scope) IN (SELECT run, scope FROM given JOIN locked ON number = run) FOR SHARE
)
INSERT INTO planact.steps (run, key, kind, at, data)
SELECT run, key, kind, at, data FROM given JOIN locked ON number = run
WHERE CASE WHEN scope IS NULL THEN locked.epoch = coalesce(given.epoch, locked.epoch)
    ELSE term = given.epoch AND (run, scope, ticket) IN (SELECT * FROM claimed) END
    AND (unless IS NULL OR NOT EXISTS (SELECT FROM planact.steps WHERE run = given.run AND key = unless))
ORDER BY place ON CONFLICT DO NOTHING RETURNING run, key, seq
"""


class PostgresStore(Store):
    now = "date_part('epoch', clock_timestamp())"

    def __init__(self, address: "_Address", pool: AsyncConnectionPool, database: "_Database") -> None:
        super().__init__(address.shown)
        self._address, self._pool, self._database = address, pool, database
        self._statements: set[asyncio.Task[Any]] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str) -> AsyncIterator[Store]:
        address = _Address(url)
        try:
            database = await anyio.to_thread.run_sync(_prepare, address)
        except psycopg.Error as error:
            raise StoreError(f"Cannot use {address.shown} as planact's database: {address.explain(error)}.") from None
        async with AsyncConnectionPool(
            kwargs=address.options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_RETRY_SECONDS,
            reconnect_timeout=_RETRY_SECONDS,
            name="planact",
            check=_check,
            open=False,
        ) as pool:
            store = cls(address, pool, database)
            try:
                async with store.serving():
                    yield store
            finally:
                await asyncio.gather(*store._statements, return_exceptions=True)

    async def query(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        # PostgreSQL's text cannot hold a NUL. Step data is JSON, which spells it out.
        values = [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in parameters]
        return await self._shielded(_translated(sql, self._database.tables), values)

    async def _insert(self, rows: Sequence[PendingStep]) -> dict[tuple[int, str], int]:
        columns = zip(*(row.values(with_claim=True) for row in rows), strict=True)
        return {(run, key): seq for run, key, seq in await self._shielded(_INSERT, [list(c) for c in columns])}

    async def _place(self) -> object:
        [place] = await self.query("SELECT oid, datname FROM pg_database WHERE datname = current_database()")
        return place

    async def _shielded(self, sql: str, parameters: Sequence[object]) -> Sequence[Sequence[Any]]:
        """As on SQLite, a statement runs to its end even if its caller is cancelled."""
        task = asyncio.create_task(self._execute(sql, parameters))
        self._statements.add(task)
        task.add_done_callback(self._statements.discard)
        await asyncio.wait([task])
        if isinstance(rows := task.result(), StoreError):
            raise rows
        return rows

    async def _execute(self, sql: str, parameters: Sequence[object]) -> Sequence[Sequence[Any]] | StoreError:
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                async with self._pool.connection() as connection, self._read_committed(connection):
                    cursor = await connection.execute(sql, parameters)
                    return await cursor.fetchall() if cursor.rownumber is not None else []
            except PoolTimeout:
                continue  # nothing was sent
            except (psycopg.Error, UnicodeError) as error:
                return StoreError(f"The database {self.location} failed: {self._address.explain(error)}.")
        return StoreError(f"The database {self.location} gave no connection for {_WAIT_SECONDS} seconds.")

    @asynccontextmanager
    async def _read_committed(self, connection: AsyncConnection[Any]) -> AsyncIterator[None]:
        """At a stricter level, statements that wait for each other's locks would fail."""
        if self._database.reads_committed:
            yield
            return
        await connection.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)
        async with connection.transaction():
            yield


@dataclass(frozen=True)
class _Database:
    tables: frozenset[str]
    reads_committed: bool
    """Whether that is the default level of isolation, as it is unless someone has changed it."""


class _Address:
    """A URL, and the means to speak of it without its password."""

    def __init__(self, url: str) -> None:
        self._secrets = {
            form for match in _PASSWORD.findall(url) for text in match if text for form in (text, unquote(text))
        }
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = {}
        # With a bare @ or / in the password, the rest of it would be taken for the host, the port or the database.
        stray = "@" in f"{given.get('host')}{given.get('dbname')}"
        if stray or re.search(r"[^\d,]", str(given.get("port", ""))) or not (given or url.endswith("://")):
            raise StoreError(
                "The PostgreSQL URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any "
                "special character in the password percent-encoded."
            )
        self.options: dict[str, Any] = _DEFAULTS | given | _FIXED
        user, port = f"{given['user']}@" if "user" in given else "", f":{given['port']}" if "port" in given else ""
        self.shown = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def explain(self, error: Exception) -> str:
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text.strip().partition("\n")[0].rstrip(".")


@lru_cache(maxsize=256)
def _translated(sql: str, tables: frozenset[str]) -> str:
    """With psycopg's marks for parameters, and with the schema in front of each of these tables."""
    sql = _TABLE.sub(lambda found: f"{found[1]} planact.{found[2]}" if found[2] in tables else found[0], sql)
    return sql.replace("%", "%%").replace("?", "%s")


async def _check(connection: AsyncConnection[Any]) -> None:
    """Raises if the server hung up while the connection lay idle. It costs no round trip."""
    for _ in ("its farewell", "the end of the stream"):
        connection.pgconn.consume_input()


def _prepare(address: _Address) -> _Database:
    shown = address.shown
    with psycopg.connect(**address.options) as connection:
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{shown} has the encoding {encoding}, which cannot hold all text. Use a UTF8 database.")
        if is_outdated(_format_of(connection, shown), shown):
            _migrate(connection, shown)
        [(isolation,)] = _execute(connection, "SHOW default_transaction_isolation")
        return _Database(_tables(connection), reads_committed=isolation == "read committed")


def _migrate(connection: psycopg.Connection[Any], shown: str) -> None:
    execute = partial(_execute, connection)
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    with connection.transaction():
        execute("SELECT pg_advisory_xact_lock(?)", [_MIGRATION_LOCK])
        execute("SET LOCAL search_path = planact")
        if not (found := _format_of(connection, shown)):
            # Not IF NOT EXISTS, which needs the right to create schemas even when there is nothing to do.
            if not execute("SELECT 1 FROM pg_namespace WHERE nspname = 'planact'"):
                execute("CREATE SCHEMA planact")
            execute("CREATE TABLE planact_format AS SELECT 0 AS version")
        if is_outdated(found, shown):  # another process may have got there first
            if found:  # a process that still runs must add no step between the reading and the rewriting of a run
                execute("LOCK TABLE runs")
            execute("UPDATE planact_format SET version = ?", [migrate(execute, "postgres", found)])


def _format_of(connection: psycopg.Connection[Any], shown: str) -> int:
    if not (tables := _tables(connection)):
        return 0
    if "planact_format" not in tables:
        raise StoreError(
            f"The schema `planact` in {shown} is another program's, and was left as it is. Choose another database."
        )
    [(version,)] = _execute(connection, "SELECT version FROM planact.planact_format")
    return int(version)


def _tables(connection: psycopg.Connection[Any]) -> frozenset[str]:
    rows = _execute(
        connection,
        "SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        "WHERE nspname = 'planact' AND relkind NOT IN ('i', 'S')",  # not the indexes and the sequences
    )
    return frozenset(name for (name,) in rows)


def _execute(connection: psycopg.Connection[Any], sql: str, parameters: Sequence[object] = ()) -> list[Any]:
    cursor = connection.execute(_translated(sql, frozenset()), parameters)
    return cursor.fetchall() if cursor.rownumber is not None else []

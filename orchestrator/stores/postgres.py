"""The store on PostgreSQL, for many machines. Its tables live in a schema of their own, beside anyone else's."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from planact.core.errors import StoreError
from planact.stores.group_commit import PendingStep
from planact.stores.store import Store

_CONNECTIONS = 6
_WAIT_SECONDS = 30  # for a connection, so that a restart of the server is ridden out
_RETRY_SECONDS = 2  # the pool's own pauses would double; asking it afresh keeps them short
_MIGRATION_LOCK = int.from_bytes(b"planact")
_DEFAULTS = {"connect_timeout": 10, "application_name": "planact", "keepalives_idle": 30, "tcp_user_timeout": 60_000}
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@|password=([^&]*)", re.DOTALL)

# Entry n takes a database from format n to n + 1. A released entry never changes.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id TEXT NOT NULL UNIQUE, caller TEXT,
            goal TEXT NOT NULL, status TEXT NOT NULL, epoch BIGINT NOT NULL, owner TEXT,
            signalled INTEGER NOT NULL DEFAULT 0, term BIGINT, opening TEXT,
            created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL, job TEXT NOT NULL)""",
        "CREATE INDEX runs_by_caller ON runs (caller, number) WHERE caller IS NOT NULL",
        "CREATE INDEX runs_by_status ON runs (status, number)",
        "CREATE INDEX runs_signalled ON runs (owner) WHERE signalled = 1",
        """CREATE TABLE steps (
            seq BIGINT GENERATED ALWAYS AS IDENTITY, run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
            key TEXT NOT NULL, kind TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (run, seq), UNIQUE (run, key))""",
        "CREATE TABLE owners (id TEXT PRIMARY KEY, expires DOUBLE PRECISION NOT NULL)",
        """CREATE TABLE claims (
            run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE, scope TEXT NOT NULL, ticket BIGINT NOT NULL,
            halt TEXT, PRIMARY KEY (run, scope))""",
        """CREATE TABLE memories (
            number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, namespace TEXT NOT NULL, id TEXT NOT NULL,
            shelf TEXT NOT NULL, kind TEXT NOT NULL, words INTEGER NOT NULL,
            run BIGINT REFERENCES runs ON DELETE CASCADE, created DOUBLE PRECISION NOT NULL, embedder TEXT,
            text TEXT NOT NULL, detail TEXT NOT NULL, vector BYTEA, UNIQUE (namespace, id))""",
        "CREATE INDEX memories_by_shelf ON memories (shelf, number, words)",
        "CREATE INDEX memories_by_run ON memories (run) WHERE run IS NOT NULL",
        """CREATE TABLE memory_words (
            shelf TEXT NOT NULL, word TEXT NOT NULL, memory BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
            PRIMARY KEY (shelf, word, memory))""",
        "CREATE INDEX memory_words_by_memory ON memory_words (memory)",
    ],
    [
        "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data BYTEA NOT NULL)",
        """CREATE TABLE run_files (
            run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE, sha256 TEXT NOT NULL, PRIMARY KEY (run, sha256))""",
        "CREATE INDEX run_files_by_file ON run_files (sha256)",
        # The lock comes first, so that the check sees any run that has just been told that the file is there.
        """CREATE FUNCTION delete_unused_file() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM FROM planact.files WHERE sha256 = old.sha256 FOR UPDATE;
            DELETE FROM planact.files WHERE sha256 = old.sha256
                AND NOT EXISTS (SELECT FROM planact.run_files WHERE sha256 = old.sha256);
            RETURN NULL;
        END $$""",
        """CREATE TRIGGER delete_unused_file AFTER DELETE ON run_files
            FOR EACH ROW EXECUTE FUNCTION delete_unused_file()""",
        "ALTER TABLE runs ADD COLUMN conversation TEXT",
        "CREATE INDEX runs_by_conversation ON runs (conversation, number) WHERE conversation IS NOT NULL",
        """CREATE TABLE live_text (
            run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL, text TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL, PRIMARY KEY (run, key))""",
    ],
]

# A run's row is locked before its steps are numbered and until they are visible, so `seq` rises in commit order.
# The fences are read under locks too, since a locking read sees the newest row and not the statement's snapshot.
_INSERT = """
WITH given AS (
    SELECT * FROM unnest(
        %b::bigint[], %b::bigint[], %b::text[], %b::bigint[], %b::text[], %b::text[], %b::float8[], %b::text[]
    ) WITH ORDINALITY AS given (run, epoch, scope, ticket, key, kind, at, data, place)
), locked AS MATERIALIZED (
    SELECT number, epoch, term FROM runs WHERE number = ANY (ARRAY(SELECT run FROM given))
    ORDER BY number FOR NO KEY UPDATE
), claimed AS MATERIALIZED (
    SELECT run, scope, ticket FROM claims
    WHERE (run, scope) IN (SELECT run, scope FROM given JOIN locked ON number = run) FOR SHARE
)
INSERT INTO steps (run, key, kind, at, data)
SELECT run, key, kind, at, data FROM given JOIN locked ON number = run
WHERE CASE WHEN scope IS NULL THEN locked.epoch = coalesce(given.epoch, locked.epoch)
    ELSE term = given.epoch AND (run, scope, ticket) IN (SELECT * FROM claimed) END
ORDER BY place ON CONFLICT DO NOTHING RETURNING run, key, seq
"""


class PostgresStore(Store):
    now = "date_part('epoch', clock_timestamp())"

    def __init__(self, address: "_Address", pool: AsyncConnectionPool) -> None:
        super().__init__(address.shown)
        self._address, self._pool = address, pool
        self._statements: set[asyncio.Task[Any]] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str) -> AsyncIterator[Store]:
        address = _Address(url)
        try:
            async with await AsyncConnection.connect(**address.options) as connection:
                await _configure(connection)
                await _prepare(connection, address.shown)
        except psycopg.Error as error:
            raise StoreError(f"Cannot use {address.shown} as planact's database: {address.explain(error)}.") from None
        async with AsyncConnectionPool(
            kwargs=address.options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_RETRY_SECONDS,
            reconnect_timeout=_RETRY_SECONDS,
            name="planact",
            configure=_configure,
            check=_check,
            open=False,
        ) as pool:
            store = cls(address, pool)
            try:
                async with store.serving():
                    yield store
            finally:
                await asyncio.gather(*store._statements, return_exceptions=True)

    async def query(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[Sequence[Any]]:
        # PostgreSQL's text cannot hold a NUL. Step data is JSON, which spells it out.
        values = [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in parameters]
        return await self._shielded(sql.replace("%", "%%").replace("?", "%s"), values)

    async def _insert(self, rows: Sequence[PendingStep]) -> dict[tuple[int, str], int]:
        columns = zip(*(row.values(with_claim=True) for row in rows), strict=True)
        return {(run, key): seq for run, key, seq in await self._shielded(_INSERT, [list(c) for c in columns])}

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
                async with self._pool.connection() as connection:
                    cursor = await connection.execute(sql, parameters)
                    return await cursor.fetchall() if cursor.rownumber is not None else []
            except PoolTimeout:
                continue  # nothing was sent
            except (psycopg.Error, UnicodeError) as error:
                return StoreError(f"The database {self.location} failed: {self._address.explain(error)}.")
        return StoreError(f"The database {self.location} gave no connection for {_WAIT_SECONDS} seconds.")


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
        self.options: dict[str, Any] = _DEFAULTS | given | {"autocommit": True, "client_encoding": "utf8"}
        user, port = f"{given['user']}@" if "user" in given else "", f":{given['port']}" if "port" in given else ""
        self.shown = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def explain(self, error: Exception) -> str:
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text.strip().partition("\n")[0].rstrip(".")


async def _configure(connection: AsyncConnection[Any]) -> None:
    await connection.execute("SET search_path = planact; SET default_transaction_isolation = 'read committed'")


async def _check(connection: AsyncConnection[Any]) -> None:
    """Raises if the server hung up while the connection lay idle. It costs no round trip."""
    for _ in ("its farewell", "the end of the stream"):
        connection.pgconn.consume_input()


async def _prepare(connection: AsyncConnection[Any], shown: str) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"{shown} has the encoding {encoding}, which cannot hold all text. Use a UTF8 database.")
    if await _format_of(connection, shown) == len(MIGRATIONS):
        return
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
        if not (found := await _format_of(connection, shown)):  # another process may have got there first
            # Not IF NOT EXISTS, which needs the right to create schemas even when there is nothing to do.
            if not await (await connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'planact'")).fetchall():
                await connection.execute("CREATE SCHEMA planact")
            await connection.execute("CREATE TABLE planact_format AS SELECT 0 AS version")
        for migration in MIGRATIONS[found:]:
            for statement in migration:
                await connection.execute(statement)
        await connection.execute("UPDATE planact_format SET version = %s", [len(MIGRATIONS)])


async def _format_of(connection: AsyncConnection[Any], shown: str) -> int:
    cursor = await connection.execute(
        "SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = 'planact'"
    )
    if not (names := await cursor.fetchall()):
        return 0
    if ("planact_format",) not in names:
        raise StoreError(
            f"The schema `planact` in {shown} is another program's, and was left as it is. Choose another database."
        )
    [(version,)] = await (await connection.execute("SELECT version FROM planact.planact_format")).fetchall()
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{shown} has format {version}, and this planact reads up to {len(MIGRATIONS)}. Upgrade planact."
        )
    return int(version)

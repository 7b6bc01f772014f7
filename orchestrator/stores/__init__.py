"""Where journals are kept. Internal."""

import os
import re
from contextlib import AbstractAsyncContextManager

from planact.core.errors import ConfigError, require
from planact.stores.sqlite_connection import InMemory
from planact.stores.store import Store


def open_store(db: str | os.PathLike[str], in_memory: InMemory | None = None) -> AbstractAsyncContextManager[Store]:
    """`in_memory` is the database that `:memory:` stands for."""
    location = os.fspath(db)
    # SQLAlchemy's URLs name a driver in the scheme.
    if scheme := re.match(r"\s*postgres(ql)?(\+\w+)?://", location, re.IGNORECASE):
        for module in ("psycopg", "psycopg_pool"):
            require(module, "postgres", "A PostgreSQL database")
        from planact.stores.postgres import PostgresStore

        return PostgresStore.open(f"postgresql://{location[scheme.end() :].strip()}")
    if scheme := re.match(r"\s*[\w+]{2,}://", location):
        raise ConfigError(f"The database is a SQLite file's path or a postgresql:// URL, not {scheme[0]}….")
    from planact.stores.sqlite import SqliteStore

    return SqliteStore.open(location, in_memory)

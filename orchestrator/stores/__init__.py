"""Where journals are kept. Internal."""

import os
from contextlib import AbstractAsyncContextManager

from planact.stores.store import Store


def open_store(db: str | os.PathLike[str]) -> AbstractAsyncContextManager[Store]:
    from planact.stores.sqlite import SqliteStore

    return SqliteStore.open(os.fspath(db))

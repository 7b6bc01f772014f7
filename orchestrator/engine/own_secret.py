"""A secret that this user's processes share, and that is in no database."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from planact.core.documents.folders import default_cache
from planact.core.private_files import private_folder

_IF_NOTHING_CAN_BE_KEPT = secrets.token_bytes(32)


def own_secret() -> bytes:
    """PLANACT_SECRET, or else a random one that is kept in the cache folder."""
    if given := os.environ.get("PLANACT_SECRET"):
        return given.encode(errors="replace")
    try:
        path = default_cache() / "secret"
        if not path.exists():
            _create(path)
        return path.read_bytes()
    except (OSError, RuntimeError):  # a home folder that is read-only, or none
        return _IF_NOTHING_CAN_BE_KEPT


def _create(path: Path) -> None:
    """Of several processes that start together, one makes the file, and none reads it half written."""
    with tempfile.NamedTemporaryFile(dir=private_folder(path.parent)) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(32).encode())
        draft.flush()
        os.link(draft.name, path)

"""Writing a file all at once or not at all, so that a full disk or a crash leaves the old one as it was."""

import os
import secrets
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """A file that is replaced keeps its permissions, and a link stays one. Raises OSError."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(data)
        return
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

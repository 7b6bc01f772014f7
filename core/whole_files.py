"""Writing a file all at once or not at all, and knowing the files that must never be replaced."""

import os
import re
import secrets
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """A full disk or a crash leaves the old file as it was. Permissions and links stay. Raises OSError."""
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


def belongs_to_a_database(path: Path) -> bool:
    """Whether it is a SQLite file, or one that SQLite keeps beside that."""
    main = path.with_name(re.sub(r"-(?:wal|shm|journal)$", "", path.name) or path.name)
    if not main.is_file():
        return False
    # Closing a file that SQLite has open in this process would release its locks, so one with a journal is not opened.
    if any(main.with_name(main.name + end).exists() for end in ("-wal", "-journal")):
        return True
    with main.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"

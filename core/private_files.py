"""Files and folders that only their owner can read, for all that planact keeps: databases, caches, logs and copies.

Files that the user asked for, such as a report or a saved table, follow the umask instead. So do files that exist.
"""

import os
from contextlib import suppress
from pathlib import Path


def private_folder(path: Path) -> Path:
    """Make a folder, and any that are missing above it."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    """Make an empty file, with its folder, unless it exists. What is then written to it stays private.

    SQLite gives a database's journal and log the same permissions as the database.
    """
    if not path.exists():
        private_folder(path.parent)
        # Closing a file that another thread has just made would release the locks that SQLite holds on it.
        with suppress(FileExistsError):
            os.close(os.open(os.path.realpath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    return path

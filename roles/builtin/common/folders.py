"""The files in a user's folder, and the place for what is kept of them between starts."""

import os
from pathlib import Path

_SKIPPED = ("node_modules", "__pycache__")


def files_under(root: Path) -> list[Path]:
    """In all subfolders, but for hidden files and Office's lock files."""
    found: list[Path] = []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not name.startswith(".") and name not in _SKIPPED]
        found += (Path(folder, name) for name in names if not name.startswith((".", "~$")))
    return sorted(filter(Path.is_file, found))


def stamp_of(path: Path) -> str:
    """It changes whenever the file does."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def default_cache() -> Path:
    if chosen := os.environ.get("PLANACT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "planact")

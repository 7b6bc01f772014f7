"""The one folder that the writer may touch."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from planact.core.documents.folders import files_under
from planact.core.errors import ToolError
from planact.core.whole_files import belongs_to_a_database, write_whole

MAX_BYTES = 50_000_000
KEPT = ".replaced"

_REMEMBERED = 10_000  # A file that is forgotten is only copied once more than it need be.
# Windows gives these a meaning: a drive, a stream, a device.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*]|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)|^\.|[. ]$', re.IGNORECASE)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._writing = Lock()
        self._written: dict[Path, tuple[str, str]] = {}  # It has the run that last wrote each file, and the digest.

    def names(self) -> list[str]:
        files = (path for path in files_under(self.root) if not path.is_symlink())
        return sorted(path.relative_to(self.root).as_posix() for path in files)

    def has(self, name: str) -> bool:
        try:
            return self._locate(name).exists()
        except (ToolError, OSError):  # Writing it will fail for the same reason.
            return False

    def read(self, name: str) -> bytes:
        with _explained(name):
            path = self._locate(name)
            if not path.is_file():
                raise ToolError(f"There is no file {name!r}; list_files shows what there is.")
            if path.stat().st_size > MAX_BYTES:
                raise ToolError(f"{name!r} is over {MAX_BYTES // 10**6} MB.")
            return path.read_bytes()

    def write(self, name: str, data: bytes, *, overwrite: bool, run: str) -> str | None:
        """All or nothing. Writing what is already there succeeds, so that a call can be repeated after a crash.

        A file that the run did not write is never lost. If one is replaced, this returns where its copy is kept.
        """
        if len(data) > MAX_BYTES:
            raise ToolError(f"A file may hold at most {MAX_BYTES // 10**6} MB.")
        with _explained(name), self._writing:
            path, digest, kept = self._locate(name), hashlib.sha256(data).hexdigest(), None
            if path.exists():
                if not path.is_file() or belongs_to_a_database(path):
                    raise ToolError(f"{name!r} is a folder or a database, and is never replaced. Choose another name.")
                with path.open("rb") as file:
                    earlier = hashlib.file_digest(file, "sha256").hexdigest()
                if earlier == digest:
                    return None
                if not overwrite:
                    raise ToolError(f"{name!r} already exists. Choose another name, or set overwrite to replace it.")
                if self._written.get(path) != (run, earlier):
                    kept = self._keep(path, earlier)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, data)
            self._written[path] = run, digest
            if len(self._written) > _REMEMBERED:
                del self._written[next(iter(self._written))]
            return kept

    def _keep(self, path: Path, digest: str) -> str:
        """The copy is in a hidden folder, which the model can neither read nor write."""
        name = Path(KEPT, path.relative_to(self.root).with_stem(f"{path.stem[:100]}.{digest[:8]}"))
        copy = self.root / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
        with copy.open("rb") as file:
            os.fsync(file.fileno())
        logging.getLogger("planact.roles").warning("%s was replaced, and what it held is kept as %s", path, copy)
        return name.as_posix()

    def _locate(self, name: str) -> Path:
        parts = name.replace("\\", "/").removeprefix("./").split("/")
        if any(not part or _UNSAFE.search(part) for part in parts):
            raise ToolError(
                f"{name!r} is not allowed. Give a path inside the folder, such as 'report.md' or 'tables/sales.csv', "
                "with no '..', no leading '/' and no hidden name."
            )
        path = self.root.joinpath(*parts)
        if Path(os.path.realpath(path)) != path or path.is_symlink():
            raise ToolError(f"{name!r} goes through a link, which is not allowed.")
        return path


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """An OSError's own text holds the absolute path."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{name!r} cannot be used: {error.strerror}.") from error

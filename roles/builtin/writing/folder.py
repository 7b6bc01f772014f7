"""The one folder that the writer may touch."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from planact.core.errors import ToolError
from planact.roles.builtin.common.folders import files_under

MAX_BYTES = 50_000_000
# Windows gives these a meaning: a drive, a stream, a device.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*]|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)|^\.|[. ]$', re.IGNORECASE)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._writing = Lock()

    def names(self) -> list[str]:
        files = (path for path in files_under(self.root) if not path.is_symlink())
        return sorted(path.relative_to(self.root).as_posix() for path in files)

    def read(self, name: str) -> bytes:
        with _explained(name):
            path = self._locate(name)
            if not path.is_file():
                raise ToolError(f"There is no file {name!r}; list_files shows what there is.")
            if path.stat().st_size > MAX_BYTES:
                raise ToolError(f"{name!r} is over {MAX_BYTES // 10**6} MB.")
            return path.read_bytes()

    def write(self, name: str, data: bytes, *, overwrite: bool) -> None:
        """All or nothing. Writing what is already there succeeds, so that a call can be repeated after a crash."""
        if len(data) > MAX_BYTES:
            raise ToolError(f"A file may hold at most {MAX_BYTES // 10**6} MB.")
        with _explained(name), self._writing:
            path = self._locate(name)
            if path.exists() and not overwrite and self.read(name) != data:
                raise ToolError(f"{name!r} already exists. Choose another name, or set overwrite to replace it.")
            path.parent.mkdir(parents=True, exist_ok=True)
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

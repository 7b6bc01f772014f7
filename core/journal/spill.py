"""Keeping a journal's large values out of memory, in a temporary file that has no name and that only we can read."""

from collections.abc import Iterator, Mapping
from functools import partial
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any
from weakref import finalize

from planact.core.data.deferred import Deferred, loaded
from planact.core.data.json import dumps, loads

LARGE_BYTES = 4_000
_IN_MEMORY_BYTES = 30_000_000
"""Large results stay in memory until they take this much, since a task may read one again for each of its items."""
_REQUESTS_IN_MEMORY_BYTES = 2_000_000
"""The same for requests to a model, which are seldom read again."""
_FIELDS = ("data", "output", "sent", "reply", "content", "arguments")


class SpilledRow(dict[str, Any]):
    """A step's row, some of whose fields are read from the file each time that they are asked for."""

    def __getitem__(self, name: str) -> Any:
        return loaded(super().__getitem__(name))

    def __iter__(self) -> Iterator[str]:
        """Python copies a dict through `__getitem__` only if its class has an `__iter__` of its own."""
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return loaded(super().get(name, default))

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def __eq__(self, other: object) -> bool:
        return dict(self) == (dict(other) if isinstance(other, dict) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def as_held(row: Mapping[str, Any], name: str) -> Any:
    """A field's value, or the Deferred that stands for it."""
    return dict.get(row, name) if isinstance(row, SpilledRow) else row.get(name)


class Spill:
    """The file lives as long as any value in it is referred to."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = Lock()
        self._room = {"results": _IN_MEMORY_BYTES, "requests": _REQUESTS_IN_MEMORY_BYTES}

    def lightened(self, row: Mapping[str, Any], size: int) -> Any:
        """The row itself, or one that stands for it. `size` is about how many bytes its JSON has."""
        if size < LARGE_BYTES or isinstance(row, SpilledRow):
            return row
        kind = "requests" if "sent" in row else "results"
        self._room[kind] -= size
        if self._room[kind] >= 0:
            return row
        light = SpilledRow(row)
        try:
            for name in _FIELDS:
                if name in row and len(data := dumps(row[name]).encode()) >= LARGE_BYTES // 2:
                    light[name] = Deferred(partial(self._read, self._write(data), len(data)), len(data))
        except OSError:  # With no room for the file, the run still works for as long as the memory lasts.
            return row
        return light

    def _write(self, data: bytes) -> int:
        with self._lock:
            if self._file is None:
                self._file = TemporaryFile(prefix="planact-")  # noqa: SIM115, since it lives as long as the spill
                finalize(self, self._file.close)
            start = self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
            return start

    def _read(self, start: int, size: int) -> Any:
        assert self._file
        with self._lock:
            self._file.seek(start)
            data = self._file.read(size)
        return loads(data)

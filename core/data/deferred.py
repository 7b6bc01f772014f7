"""A value that is too large to keep in memory, and is read again each time that it is needed."""

from collections.abc import Callable
from typing import Any


class Deferred:
    __slots__ = ("load", "size")

    def __init__(self, load: Callable[[], Any], size: int) -> None:
        self.load = load
        self.size = size
        """About how many bytes its JSON has."""


def loaded(value: Any) -> Any:
    return value.load() if type(value) is Deferred else value


def deferred_size(value: Any) -> int:
    return value.size if type(value) is Deferred else 0

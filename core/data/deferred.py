"""A value that is too large to keep in memory, and is read again each time that it is needed."""

from collections.abc import Callable
from typing import Any


class Deferred:
    __slots__ = ("load", "parts", "size")

    def __init__(self, load: Callable[[], Any], size: int, parts: list[Any] | None = None) -> None:
        self.load = load
        self.size = size
        """About how many bytes its JSON has."""
        self.parts = parts
        """Of a list: its entries, some of which are deferred, so that one can be read without the others."""


def deferred_list(parts: list[Any]) -> Any:
    """The list itself, unless some of its entries are deferred."""
    size = sum(map(deferred_size, parts))
    return Deferred(lambda: list(map(loaded, parts)), size, parts) if size else parts


def loaded(value: Any) -> Any:
    return value.load() if isinstance(value, Deferred) else value


def deferred_size(value: Any) -> int:
    return value.size if isinstance(value, Deferred) else 0

"""What a table can say of a cell besides its value: where that was found, or why it is in doubt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a value stands in its item."""

    file: str | None = None
    """None if it is in the item's own text."""
    page: int | None = None
    before: str = ""
    text: str
    """The value, as the item spells it."""
    after: str = ""

    @property
    def words(self) -> str:
        """The value with the words around it."""
        return f"{self.before}{self.text}{self.after}"

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.file, f"page {self.page}" if self.page else None]))
        return f"{where}: {self.words}" if where else self.words


class Mark(NamedTuple):
    place: Place | None = None
    doubt: str | None = None


class Marks:
    """Of a table's rows. They follow the rows themselves, however those are then sorted or filtered."""

    def __init__(
        self, rows: Sequence[dict[str, Any]], of_row: Callable[[int], Mapping[str, Mark]], *, has_doubts: bool
    ) -> None:
        self._rows, self._of_row, self.has_doubts = list(rows), of_row, has_doubts
        self._positions = {id(row): position for position, row in enumerate(rows)}

    def of(self, row: dict[str, Any]) -> Mapping[str, Mark]:
        """By column."""
        return self._of_row(self._positions[id(row)]) if id(row) in self._positions else {}

    def doubts_of(self, row: dict[str, Any]) -> str | None:
        return " ".join(f"{name}: {mark.doubt}" for name, mark in self.of(row).items() if mark.doubt) or None

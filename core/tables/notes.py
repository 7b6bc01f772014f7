"""What whoever uses a table should be told of how it was read."""

from collections.abc import Iterable
from typing import NamedTuple


class Note(NamedTuple):
    text: str
    column: str = ""
    warn: bool = False
    """Whether a figure may be wrong because of it. The result of a query then repeats it."""
    table: str = ""
    tell_user: bool = False
    """Whether the user should hear of it when the file is read, although a query need not repeat it."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.table and f"{self.table}:", self.column, self.text)))


def excerpt(cells: Iterable[object], length: int = 80) -> str:
    """The start of a row, for a message."""
    return repr(", ".join(str(cell) for cell in cells if cell not in ("", None))[:length])

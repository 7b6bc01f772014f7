"""A grid of cells, and the questions that are asked of its rows to find the layout."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from planact.core.tables.cells import Cell, read
from planact.core.tables.types import Types

Cells: TypeAlias = list[Cell]
Line: TypeAlias = tuple[int, Cells]
"""A row's cells, with its line number. An empty cell is ""."""


class Sheet(NamedTuple):
    lines: Iterable[Line]
    name: str = ""
    decimal: str | None = None
    """The mark that the format implies, for when the values leave it open."""
    is_plain: bool = False
    """Whether it is known to be one header and its rows, so that there is no layout to find."""
    has_types: bool = False
    """Whether the format tells a number from text."""
    is_hidden: bool = False
    notices: Sequence[str] = ()
    """What was guessed or mended to get the cells."""
    types: Sequence[Types] = ()
    """In a workbook that is as planact saved it: the type of each column."""


def filled(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count("")


def extent(cells: Sequence[Cell]) -> int:
    """The number of columns up to the last that is filled."""
    return max((position for position, cell in enumerate(cells, 1) if cell != ""), default=0)


def figures(cells: Iterable[Cell]) -> dict[int, str]:
    """The kind of each number, date or duration, by its position."""
    kinds = (read(cell).kind for cell in cells)
    return {position: kind for position, kind in enumerate(kinds) if kind in ("number", "date", "duration")}


def is_word(cells: Sequence[Cell], position: int) -> bool:
    return position < len(cells) and read(cells[position]).kind in ("text", "total")

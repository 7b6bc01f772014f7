"""How a table's cells were written before they were converted, so that they can be saved as they came."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from planact.core.tables.cells import Cell
from planact.core.tables.columns import Column
from planact.core.tables.writing.grid import text_of


class Spellings:
    """Those of one column's texts that the writer would spell otherwise, such as 1.234,50 or n/a."""

    def __init__(self, column: Column, *, has_typed_cells: bool) -> None:
        """Where the source has typed cells, even the text "7" is worth keeping, since it was not the number 7."""
        self.has_typed_cells = has_typed_cells
        self._by_row: dict[int, tuple[Any, str]] = {}
        self._is_converted = not column.is_declared and (column.kind != "text" or column.is_in_a_file)
        self._is_as_written = column.is_plain and column.type != "datetime" and not has_typed_cells
        self.has_other_cells = False
        """Whether some of the column's cells were not text."""
        self.has_values = False
        """Whether some spelling is that of a value, and not just a word for a missing one."""

    def add(self, first_row: int, cells: Sequence[Cell], values: Sequence[Any]) -> None:
        if not self._is_converted or self._is_as_written:
            return
        for row, (cell, value) in enumerate(zip(cells, values, strict=True), first_row):
            if not isinstance(cell, str):
                self.has_other_cells = self.has_other_cells or cell is not None
            elif cell and (cell != text_of(value) or (self.has_typed_cells and not isinstance(value, str))):
                self._by_row[row] = value, cell
                self.has_values = self.has_values or value is not None

    def of_rows(self, positions: Sequence[int]) -> "Spellings":
        some = copy(self)
        some._by_row = {new: self._by_row[old] for new, old in enumerate(positions) if old in self._by_row}
        return some

    def as_written(self, values: Sequence[Any], *, keep_values: bool = False) -> list[Any]:
        """With `keep_values`, a value that came from a text file stays one, as a workbook should have it."""
        cells = list(values)
        for row, (value, text) in self._by_row.items():
            is_unchanged = row < len(cells) and cells[row] is value
            if is_unchanged and (isinstance(value, str | None) or self.has_typed_cells or not keep_values):
                cells[row] = text
        return cells

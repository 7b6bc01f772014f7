"""A table's cells between two passes: the first learns what each column holds, and the second converts them."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from tempfile import SpooledTemporaryFile
from types import NoneType
from weakref import finalize

from planact.core.tables.cells import Cell
from planact.core.tables.columns import Column

_BATCH_BYTES = 200_000
_BATCH_ROWS = 4000
_IN_MEMORY_BYTES = 20_000_000

Row = tuple[int, Sequence[Cell]]
"""A row's cells, with its line in the file or its place in the list."""
Batch = list[Sequence[Cell]]
"""Some rows, as the cells of each column."""


class Spool:
    """It holds the cells in a temporary file, so that memory does not grow with the table."""

    def __init__(
        self,
        columns: list[Column],
        rows: Iterable[Row],
        progress: Callable[[int], None] | None = None,
        *,
        shares_texts: bool = False,
    ) -> None:
        """This is the first pass. `progress` is told the number of rows so far.

        `shares_texts` is for a table that will be in memory anyway. It gets the very texts that came, and not copies.
        """
        self._shares_texts = shares_texts
        self._texts: dict[tuple[int, int], Sequence[Cell]] = {}
        """The columns that stay out of the file, by their batch's first row and their position."""
        self.columns = columns
        self.count = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115, since it lives as long as the spool
        self._batches: list[tuple[range, int, int]] = []  # Each has its rows, and its start and size in the file.
        finalize(self, self._file.close)
        remaining, wanted = iter(rows), min(8, _BATCH_ROWS)
        while True:
            # One flat list, since thousands of small ones would keep the garbage collector busy.
            lines: list[int] = []
            cells: list[Cell] = []
            for line, row in islice(remaining, wanted):
                lines.append(line)
                cells += row
            if not lines:
                break
            size = self._add(lines, [cells[position :: len(columns)] for position in range(len(columns))])
            if progress:
                progress(self.count)
            # Rows may be of any size, so the next batch is measured by this one.
            wanted = max(1, min(len(lines) * _BATCH_BYTES // size, 8 * wanted, _BATCH_ROWS))

    def _add(self, lines: list[int], by_column: Batch) -> int:
        """Returns the bytes that the batch takes."""
        for column, cells in zip(self.columns, by_column, strict=True):
            column.observe(cells, lines)
        for position, cells in enumerate(by_column) if self._shares_texts else ():
            if set(map(type, cells)) <= {str, NoneType}:
                self._texts[self.count, position], by_column[position] = cells, ()
        start = self._file.tell()
        pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
        pickler.fast = True  # It need not look for shared objects, which doubles its speed.
        pickler.dump((lines, by_column))
        size = self._file.tell() - start
        self._batches.append((range(self.count, self.count + len(lines)), start, size))
        self.count += len(lines)
        return size

    def batches(self) -> Iterator[tuple[Sequence[int], Batch]]:
        """The cells as they came, with the lines of their rows."""
        for _, lines, batch in self.batches_within(range(self.count)):
            yield lines, batch

    def batches_within(self, rows: range) -> Iterator[tuple[int, Sequence[int], Batch]]:
        """Those that hold any of these rows, each also with the position of its first row."""
        for own, start, size in self._batches:
            if own.start < rows.stop and rows.start < own.stop:
                self._file.seek(start)
                lines, batch = pickle.loads(self._file.read(size))
                yield own.start, lines, [self._texts.get((own.start, at), cells) for at, cells in enumerate(batch)]
